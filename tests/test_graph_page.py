"""`sampan view` and `paddle.utils.view_graph`: what the page holds, and how it behaves in a browser."""

import itertools
import json
import os
import random
import re
import shutil

import numpy as np
import pytest

import browser as chromium
import sampan as paddle
from paddle_scripts import DATA
from sampan import _cli, nn, static
from sampan._engine.backends.cpu import assemble
from sampan._formats import program_desc
from sampan._view import layout
from sampan.utils import view_graph

NET = DATA / "exported" / "paddle-2.6.2" / "net"
MARKUP = '</script><img src=x onerror="window.ran=1"><!-- {{script}} &amp; 名\u2028'


def data_of(path):
    return json.loads(re.search(r'application/json">(.*?)</script>', path.read_text(encoding="utf-8"))[1])


def boxes(data, fused, part=0):
    return [box for box in data["parts"][part]["sheets"][fused]["boxes"] if box["kind"] not in ("input", "output")]


def titles(*arguments):
    return [box["title"] for box in boxes(*arguments)]


def built(body):
    paddle.enable_static()
    try:
        with static.program_guard(main := static.Program(), static.Program()), paddle.utils.unique_name.guard():
            body()
    finally:
        paddle.disable_static()
    return main


def small(name="x"):
    return built(lambda: paddle.tanh(paddle.exp(static.data(name, [-1, 4096])) + 1).sum(axis=1))


@pytest.fixture
def page(tmp_path):
    return tmp_path / "page.html"


@pytest.fixture
def drawn(page):
    def draw(graph, **options):
        view_graph(graph, page, **options)
        return data_of(page)

    return draw


@pytest.fixture
def view(capsys, page):
    def run(*arguments, status=0):
        assert _cli.main(["view", *map(str, arguments), "-o", str(page)]) == status
        return "".join(capsys.readouterr())

    return run


def test_a_chain_of_ops_becomes_one_loop(drawn):
    data = drawn(small(), shapes={"x": [3, 4096]})
    (loop,), ops = boxes(data, 1), boxes(data, 0)
    assert {"exp", "tanh", "reduce_sum"} < set(loop["title"].split(" + ")) <= set(titles(data, 0))
    assert loop["inputs"] == [["x", "float32[3, 4096]", 0]]
    assert loop["label"][1].startswith("float32[3") and ops[-1]["label"] == ["reduce_sum", "float32[3]"]
    assert "paddle.tanh(paddle.exp(" in dict(ops[0]["facts"])["source"]
    assert data["notes"] == []


def test_unknown_extents_are_assumed_and_said(drawn):
    program = built(lambda: paddle.exp(static.data("x", [-1, 3, -1])))
    assert drawn(program)["notes"] == ["x is declared as float32[-1, 3, -1], and drawn as float32[1, 3, 64]."]


def test_only_what_is_fetched_gets_kernels(drawn):
    program = small()
    first = program.global_block().ops[0].output("Out")
    assert titles(drawn(static.CompiledProgram(program), fetch_list=first), 1) == ["exp"]


def test_drawing_changes_nothing(drawn, page):
    def body():
        loss = nn.functional.dropout(nn.Linear(4, 4)(static.data("x", [2, 4])) + paddle.rand([4])).mean()
        paddle.optimizer.SGD(paddle.optimizer.lr.StepDecay(0.1, 1)).minimize(loss)

    program = built(body)
    paddle.seed(1)
    text, expected = str(program), paddle.rand([2]).tolist()
    paddle.seed(1)
    data, first = drawn(program), page.read_bytes()
    assert (str(program), paddle.rand([2]).tolist()) == (text, expected)
    assert {box["kind"] for box in boxes(data, 0)} == {"op", "gradient", "update"}
    assert [box["label"][1] for box in data["parts"][0]["sheets"][0]["boxes"] if box["kind"] == "output"] == [
        "float32[]"
    ]
    drawn(program)
    assert page.read_bytes() == first


def test_an_op_that_cannot_be_traced_is_marked_and_the_rest_is_drawn(drawn):
    program = built(lambda: paddle.tanh(paddle.exp(static.data("x", [2, -1])) @ static.data("y", [5, 3])))
    data = drawn(program, shapes={"x": [2, 4]})
    assert [box["kind"] == "problem" for box in boxes(data, 1)] == [False, True, False]
    assert data["notes"][0].startswith("1 op could not be traced at these shapes. The first: in op matmul")


def test_ops_with_no_kernel_and_shapes_that_depend_on_values(drawn):
    data = drawn(built(lambda: paddle.nonzero(static.data("x", [6])).astype("float32").exp()))
    assert boxes(data, 1)[0]["kind"] == "python"
    assert (boxes(data, 0)[0]["label"][1], data["notes"]) == ("int64[-1, 1]", [])


def test_a_shape_that_is_taken_before_control_flow_and_used_after_it(drawn):
    def body():
        x = static.data("x", [-1, 6])
        block = x.block
        block.append_op("shape", {"Input": x.t()}, {"Out": (shape := block.create_var(name="shape"))})
        y = static.nn.cond(x.sum() > 0, lambda: x.exp(), lambda: x.sin())
        block.append_op("reshape2", {"X": y, "Shape": shape}, {"Out": block.create_var(name="z")}, {"shape": [-1]})

    data = drawn(built(body), shapes={"x": [5, 6]})
    (branch,) = [box for box in boxes(data, 1) if box["title"] == "if"]
    assert [titles(data, 0, part)[0] for part in branch["parts"]] == ["exp", "sin"]
    assert (boxes(data, 0)[-1]["label"][1], data["notes"]) == ("float32[6, 5]", [])


def test_a_compiled_step(drawn):
    net = nn.Linear(8, 8)
    optimizer = paddle.optimizer.SGD(parameters=net.parameters())

    @paddle.jit.to_static
    def step(x):
        (loss := net(x).tanh().mean()).backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    with pytest.raises(ValueError, match="step has no graph yet: call it a few times"):
        drawn(step)
    for _ in range(4):
        step(paddle.ones([4, 8]))
    data = drawn(step)
    assert data["parts"][0]["title"] == "Graph 1 (float32[4, 8])"
    product = boxes(data, 0)[0]
    assert [port[0] for port in product["inputs"]] == ["argument 0", net.weight.name, net.bias.name]
    assert "net(x).tanh()" in dict(product["facts"])["source"]
    assert {net.weight.name, net.bias.name} < {port[0] for box in boxes(data, 1) for port in box["outputs"]}
    assert any("mean_grad + tanh_grad" in title for title in titles(data, 1))


def test_a_compiled_layer_has_a_forward_and_a_backward_graph(drawn):
    net = paddle.jit.to_static(nn.Sequential(nn.Linear(8, 8), nn.Tanh()))
    for _ in range(3):
        net(paddle.ones([4, 8]))
    forward, backward = drawn(net)["parts"]
    assert (forward["title"], backward["title"]) == tuple(f"Graph 1 (float32[4, 8]), {x}ward" for x in ("for", "back"))
    results = {box["title"] for box in backward["sheets"][1]["boxes"] if box["kind"] == "output"}
    assert results == {f"{parameter.name}@GRAD" for parameter in net.parameters()}


def test_the_kernels_of_a_model_are_the_predictors(drawn, tmp_path, monkeypatch):
    net = nn.Sequential(nn.Conv2D(2, 4, 3), nn.BatchNorm2D(4), nn.ReLU(), nn.Softmax(1))
    paddle.jit.save(net, prefix := str(tmp_path / "net"), [static.InputSpec([1, 2, 8, 8], name="x")])
    fused, planned, lower = boxes(drawn(prefix), 1), [], assemble.lower
    assert re.fullmatch(r"conv2d \+ .*batch_norm \+ relu", fused[0]["title"])
    monkeypatch.setattr(assemble, "lower", lambda *arguments: planned.append(lower(*arguments)) or planned[-1])
    paddle.inference.create_predictor(paddle.inference.Config(prefix)).run(
        [paddle.to_tensor(np.ones([1, 2, 8, 8], "f"))]
    )
    kernels = [step.kernel.name for step in planned[-1][0]]
    assert [name for box in fused for name in dict(box["facts"])["kernels"].split(", ")] == kernels


@pytest.mark.parametrize("name", ["2.6.2/net", "2.6.2/net.pdiparams", "3.3.1/net.json"])
def test_the_command(view, page, name):
    said = view(DATA / "exported" / f"paddle-{name}", "--shape", "image=3,2,4,4")
    assert said == f"Wrote {page}. Open it in a browser.\n"
    data = data_of(page)
    assert data["parts"][0]["sheets"][0]["boxes"][0]["label"] == ["image", "float32[3, 2, 4, 4]"]
    (loop,) = [box for box in boxes(data, 1) if box["title"] == "while"]
    assert boxes(data, 1, loop["parts"][0])


def test_a_model_with_the_sequence_ops_of_fluid(drawn):
    data = drawn(DATA.parent / "fluid" / "stored")
    assert any("gru" in title for title in titles(data, 1))
    assert paddle.in_dynamic_mode() and "problem" not in {box["kind"] for box in boxes(data, 1)}


def test_a_model_with_no_weights_and_the_pages_usual_name(tmp_path, monkeypatch, capsys):
    shutil.copy(NET.with_suffix(".pdmodel"), tmp_path)
    monkeypatch.chdir(tmp_path)
    assert _cli.main(["view", "net.pdmodel"]) == 0
    assert "cannot load net.pdiparams: it does not exist" in capsys.readouterr().out
    assert any("conv2d" in title for title in titles(data_of(tmp_path / "net.html"), 1))


def test_the_page_does_not_replace_the_model(tmp_path, capsys):
    model = shutil.copy(NET.with_suffix(".pdmodel"), str(tmp_path))
    assert _cli.main(["view", model, "-o", model]) == 1
    assert "unlike a model's" in capsys.readouterr().err
    assert (tmp_path / "net.pdmodel").read_bytes() == NET.with_suffix(".pdmodel").read_bytes()


@pytest.fixture
def foreign(tmp_path):
    desc = program_desc.decode(NET.with_suffix(".pdmodel").read_bytes())
    next(op for op in desc.blocks[0].ops if op.type == "conv2d").type = MARKUP
    (path := tmp_path / "foreign.pdmodel").write_bytes(program_desc.encode(desc))
    return path


def test_a_model_with_an_unknown_op_is_still_drawn(view, page, foreign):
    assert "There is no fused view, since Sampan lacks these ops: </script>" in view(foreign)
    assert [box["title"] for box in boxes(data_of(page), 0) if box["kind"] == "problem"] == [MARKUP]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([NET.with_name("absent")], "there is no model at"),
        ([NET.with_name("training.pdparams")], "training.pdparams"),
        ([NET, "--shape", "x=1"], "a shape is given for 'x', but the inputs are ['image']"),
        ([NET, "--shape", "image=1,2"], "'image' is float32[-1, 2, 4, 4], so it cannot have shape [1, 2]"),
    ],
)
def test_the_command_refuses(view, page, arguments, message):
    assert message in view(*arguments, status=1)
    assert not page.exists()


@pytest.mark.parametrize(
    ("graph", "options", "error", "message"),
    [
        (lambda: nn.Tanh(), {}, TypeError, "a Program, what paddle.jit.to_static returned"),
        (small, {"shapes": {"x": [-1, 4]}}, ValueError, "none of them negative"),
        (small, {"fetch_list": ["y"]}, ValueError, "'y', which is not a variable"),
        (lambda: paddle.jit.to_static(paddle.exp), {"shapes": {"x": [1]}}, ValueError, "drawn as it was called"),
    ],
)
def test_the_call_refuses(drawn, graph, options, error, message):
    with pytest.raises(error, match=message):
        drawn(graph(), **options)


@pytest.mark.parametrize("seed", range(4))
def test_no_boxes_overlap_and_every_edge_runs_downwards(seed):
    rng = random.Random(seed)
    edges = sorted({(max(0, at - rng.choice([1, 2, 3, 9, 150])), at) for at in range(2, 200) for _ in range(at % 3)})
    widths = [rng.randrange(60, 340) for _ in range(200)]
    corners, routes, size = layout.place(widths, edges, 2)
    assert all(corners[source][1] + layout.HEIGHT < corners[target][1] for source, target in edges)
    spans = [(y, x, x + width) for (x, y), width in zip(corners, widths)]
    spans += [(y, x, x) for route in routes.values() for x, y in route]
    assert all(a[0] < b[0] or a[2] < b[1] for a, b in itertools.pairwise(sorted(spans)))
    assert all(0 <= left <= right <= size[0] + 1 and y < size[1] for y, left, right in spans)


def test_a_thousand_separate_ops_are_wrapped():
    assert layout.place([100] * 1000, [], 0).size[0] < 1200


# In a browser


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    if chromium.PROGRAM is None or os.name != "posix":
        pytest.skip("there is no chromium or google-chrome on PATH")
    browser = chromium.Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


@pytest.fixture
def browser(started, page):
    yield started
    assert started.seen("Runtime.exceptionThrown", "Log.entryAdded") == []
    assert [event["request"]["url"] for event in started.seen("Network.requestWillBeSent")] == [page.as_uri()]


def is_in_view(browser):
    point = browser.middle(".box.selected")
    return browser.value("!!document.elementFromPoint({x}, {y})?.closest('.box.selected')".format(**point))


def test_two_thousand_ops_can_be_searched_and_walked(browser, page):
    def body():
        x = static.data("x", [8, 512])
        for layer in range(700):
            x = x + (paddle.erf if layer == 650 else paddle.tanh)(paddle.abs(x))

    view_graph(built(body), page)
    browser.open(page)
    assert browser.texts("#before") == ["Before fusion: 2,100 ops"]
    assert browser.texts(".box").count("tanhfloat32[8, 512]") == 699
    browser.search("ERF [8,512]")
    browser.press("Enter")
    assert (browser.texts("#details h2"), is_in_view(browser)) == (["erf"], True)
    browser.click(".box.selected")
    browser.press("ArrowDown")
    assert browser.texts("#details h2") == ["elementwise_add"]
    browser.click("#details button", "erf")  # the input that it gives
    browser.click("#after")
    assert "erf" in browser.texts("#details h2")[0].split(" + ") and is_in_view(browser)
    browser.click("#details button", "erf")  # the op that it was made from
    assert (browser.texts("[aria-pressed=true]")[0][:6], browser.texts("#details h2")) == ("Before", ["erf"])
    browser.press("Escape")
    browser.click("#results button", "tanh")
    assert browser.texts("#count") == ["699 matches, the first 200 listed"]
    width = browser.value("graph.getBoundingClientRect().width")
    browser.click("#larger")
    assert browser.value("graph.getBoundingClientRect().width") > 1.3 * width and is_in_view(browser)


def test_a_loop_leads_to_its_block(browser, page):
    view_graph(NET, page)
    browser.open(page)
    browser.search('"while"')
    browser.press("Enter")
    browser.click("#details button", "Block")
    assert browser.texts("#parts :checked")[0].startswith("Block") and "abs" in browser.texts(".box text")


def test_names_stay_text(browser, page, foreign):
    for graph in (small(MARKUP), foreign):
        view_graph(graph, page)
        browser.open(page)
        browser.search("onerror")
        browser.press("Enter")
        assert browser.texts("#details h2") == [MARKUP] and MARKUP in browser.texts("#notes")[0]
        assert browser.value("[document.images.length, document.scripts.length, 'ran' in window]") == [0, 2, False]
