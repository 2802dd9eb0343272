"""FLAGS_check_nan_inf, tracebacks without Sampan's frames, and `sampan profile`."""

import json
import math
import re
import textwrap

import numpy as np
import pytest

import sampan as paddle
from ops.harness import running
from sampan import distribution as D
from sampan import nn, static
from sampan.framework import _tracebacks
from sampan.nn import functional as F
from test_alias_and_command import RUN, python


@pytest.fixture
def checking():
    with running("reference"):
        paddle.set_flags({"FLAGS_check_nan_inf": True})
        yield
        paddle.set_flags({"FLAGS_check_nan_inf": False, "FLAGS_check_nan_inf_level": 0})


def model(x):
    shifted = x - 1
    root = shifted.sqrt()
    return (root * 2).sum()


def eagerly(values, function=model):
    function(paddle.to_tensor(values, stop_gradient=False)).backward()


def compiled(values):
    function = paddle.jit.to_static(model)
    paddle.set_flags({"FLAGS_check_nan_inf": False})
    for _ in range(4):
        eagerly([2.0, 3.0], function)
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    eagerly(values, function)


def in_a_program(values):
    paddle.enable_static()
    try:
        with static.program_guard(main := static.Program(), static.Program()):
            (x := static.data("x", [None])).stop_gradient = False
            gradients = static.gradients(model(x), x)
    finally:
        paddle.disable_static()
    static.Executor().run(main, {"x": np.float32(values)}, gradients)


@pytest.mark.parametrize("run", [eagerly, compiled, in_a_program])
@pytest.mark.parametrize(("values", "op", "counts"), [([2.0, 0.0], "sqrt", (1, 0)), ([2.0, 1.0], "sqrt_grad", (0, 1))])
def test_the_first_bad_op_is_named_with_its_forward_line(checking, run, values, op, counts):
    run([2.0, 3.0])
    with pytest.raises(RuntimeError) as caught:
        run(values)
    message = str(caught.value)
    assert f"{op}: There are NAN or INF (num_nan={counts[0]}, num_inf={counts[1]})" in message
    assert message.count(f'File "{__file__}", line {model.__code__.co_firstlineno + 2}\n    root = shifted.sqrt()') == 1
    assert "The first is at [1] of a float32[2] tensor" in message
    assert message.endswith("(PreconditionNotMet)")


def test_the_inputs_are_described(checking):
    with pytest.raises(RuntimeError, match=r"inputs: bfloat16\[2\] from -2 to 4\.\n"):
        paddle.to_tensor([4.0, -2.0], "bfloat16").log()
    with pytest.raises(RuntimeError, match=r"(?s)from 1 to 1 with 1 NaN.*It was given NaN"):
        paddle.to_tensor([1.0, math.nan]).tanh()
    with pytest.raises(RuntimeError, match=r"complex64\[1\]"):
        paddle.to_tensor([0j]).reciprocal()


def test_a_bad_update_changes_no_weight(checking):
    weight = paddle.create_parameter([2], "float32", default_initializer=nn.initializer.Constant(3e38))
    optimizer = paddle.optimizer.Momentum(1.0, parameters=[weight])
    weight.grad = paddle.to_tensor([1.0, -3e38])
    with pytest.raises(RuntimeError, match=r"(?s)momentum.*optimizer.step\(\)"):
        optimizer.step()
    np.testing.assert_array_equal(weight, np.float32([3e38, 3e38]))


def test_data_can_be_cleaned_of_nan(checking):
    x = paddle.to_tensor([1.0, math.nan, 3.0], stop_gradient=False)
    results = x.nan_to_num(5).sum(), x.nansum(), x.nanmean()
    sum(results).backward()
    assert ([result.item() for result in results], x.grad.tolist()) == ([9, 4, 2], [2.5, 0, 2.5])


def test_infinities_that_are_meant_pass(checking):
    scores = paddle.zeros([2, 2])
    scores[:, 1] = -math.inf
    scores[0, 0] = 1
    assert scores.softmax().tolist() == [[1, 0], [1, 0]]
    assert F.pad(paddle.ones([1]), [0, 1], value=-math.inf).max() == 1
    for _ in range(3):  # its memory was NaN a moment ago
        np.full(64, np.nan, np.float32)
        paddle.empty([64])
    layer, mask = nn.TransformerEncoderLayer(4, 2, 4), paddle.full([3, 3], -math.inf).triu(1)
    layer(paddle.rand([1, 3, 4]), mask).sum().backward()
    logits = paddle.rand([4, 1, 3]).detach()
    logits.stop_gradient = False
    F.ctc_loss(logits, paddle.to_tensor([[1, 2]], "int32"), paddle.to_tensor([4]), paddle.to_tensor([2])).backward()


@pytest.mark.parametrize("run", [eagerly, in_a_program])
def test_a_warning_points_at_the_line(checking, run):
    paddle.set_flags({"FLAGS_check_nan_inf_level": 1})
    with pytest.warns(RuntimeWarning) as caught:
        run([2.0, 0.0])
    assert str(caught[0].message).startswith("sqrt: There are NAN")
    assert (caught[0].filename, caught[0].lineno) == (__file__, model.__code__.co_firstlineno + 2)


FAILING = """
    import sys, threading, traceback, paddle

    class Net(paddle.nn.Layer):
        @paddle.no_grad()
        def forward(self, x):
            return x @ x

    def fail():
        Net()(paddle.ones([2, 3]))

    def chained():
        try:
            fail()
        except ValueError as error:
            raise KeyError("mine") from error

    def unforeseen():
        paddle.nn.functional.relu = paddle._engine.core.dispatch.apply
        paddle.nn.functional.relu(None, [None])

    class Data(paddle.io.Dataset):
        __len__, __getitem__ = lambda _: 1, lambda *_: fail()

    def loading():
        list(paddle.io.DataLoader(Data(), num_workers=1))

    def asked():
        paddle.set_flags({"FLAGS_call_stack_level": 2})
        try:
            fail()
        except ValueError:
            sys.excepthook(*sys.exc_info())
        paddle.set_flags({"FLAGS_call_stack_level": 1})

    def kept():
        try:
            fail()
        except ValueError:
            sys.excepthook(*sys.exc_info())
            traceback.print_exc()

    for function in (fail, chained, unforeseen, loading, asked, kept, sys.exit):
        (thread := threading.Thread(target=function)).start()
        thread.join()
        print("=====", file=sys.stderr)
    fail()
"""


def test_tracebacks_show_the_users_frames(tmp_path):
    (tmp_path / "failing.py").write_text(textwrap.dedent(FAILING))
    result = python(*RUN, "failing.py", cwd=tmp_path, status=1, FLAGS_call_stack_level="", SAMPAN_KERNELS="reference")
    in_thread, chained, unforeseen, loading, asked, kept, exited, in_main = result.stderr.split("=====\n")
    ours = paddle.__path__[0]
    assert re.findall(r", in (.*)", in_main) == ["<module>", "fail", "forward"]
    assert in_main.startswith("Sampan's own frames are hidden. FLAGS_call_stack_level=2")
    assert in_main.splitlines()[-1].startswith("ValueError: matmul")
    for text in (in_thread, chained, loading):
        assert "return x @ x" in text
        assert ours not in text
    assert "KeyError: 'mine'" in chained
    assert "dispatch.py" in unforeseen
    assert "dispatch.py" in asked
    assert "hidden" not in asked + unforeseen
    assert ["dispatch.py" in part for part in kept.split("Traceback")] == [False, False, True]
    assert not exited


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: paddle.vision.datasets.DatasetFolder("no such folder"), "FileNotFoundError.*no such folder"),
        (lambda: paddle.to_tensor([[1, 2], [3]]), "ValueError: to_tensor: .*lists of equal length"),
    ],
)
def test_common_slips_show_no_frame_of_ours(call, said, monkeypatch):
    monkeypatch.setattr(_tracebacks, "level", 1)
    with pytest.raises((OSError, ValueError)) as caught:
        call()
    text = _tracebacks.formatted(caught.value)
    assert re.search(said, text)
    assert paddle.__path__[0] not in text


TRAINING = """
    import sys, paddle

    class Data(paddle.io.Dataset):
        __len__, __getitem__ = lambda _: 4, lambda *_: paddle.ones([3]).exp().numpy()

    if "ranks" in sys.argv:
        paddle.distributed.init_parallel_env()
    layer = paddle.nn.Linear(3, 2)
    for x in paddle.io.DataLoader(Data(), batch_size=2, num_workers=int("ranks" not in sys.argv)):
        layer(x).sum().backward()
        if "ranks" in sys.argv:
            paddle.distributed.all_reduce(layer.bias.grad)
    print(sys.argv[1:])
    sys.exit(3 * ("--rows" in sys.argv))
"""


def profile(folder, *arguments, status=0):
    (folder / "train.py").write_text(textwrap.dedent(TRAINING))
    return python("-m", "sampan", "profile", *arguments, cwd=folder, status=status, SAMPAN_KERNELS="reference")


def lanes(path):
    """The names of the ops in each process."""
    trace = json.loads(path.read_text())["traceEvents"]
    names = {event["pid"]: event["args"]["name"] for event in trace if event["name"] == "process_name"}
    ops = [event for event in trace if event.get("cat") == "Operator"]
    return {
        name.rpartition("process")[0]: {op["name"] for op in ops if op["pid"] == pid} for pid, name in names.items()
    }


def test_the_command_reports_on_a_program_and_its_workers(tmp_path):
    output = profile(tmp_path, "--rows", "3", "--trace=out/trace.json", "train.py", "--rows", "x", status=3).stdout
    assert output.startswith("['--rows', 'x']\n")
    assert output.count("Device Summary") == 1
    assert re.search(r"\ntrain.py:11 .* layer\(x\).sum\(\).backward\(\)\n", output)
    assert re.search(r"\n\(\d+ more\) ", output)
    assert all(word in output for word in ("GFLOP/s", "GB/s", "compiling", "Memory Summary", "out/trace.json"))
    found = lanes(tmp_path / "out" / "trace.json")
    assert "exp" in found["DataLoader worker 0, "] - found[""]
    assert "matmul_grad" in found[""]


def test_each_rank_has_a_lane(tmp_path):
    pytest.importorskip("mpi4py")
    output = profile(tmp_path, "-m", "paddle.distributed.launch", "--nproc_per_node=2", "train.py", "ranks").stdout
    assert re.findall(r"Device Summary of (rank \d)", output) == ["rank 0", "rank 1"]
    assert "all_reduce(float32[2]" in output
    found = lanes(tmp_path / "sampan_trace.json")
    assert found.keys() == {"rank 0, ", "rank 1, "}
    assert all("matmul" in names for names in found.values())


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "name a script"),
        (["--rows=0", "train.py"], 2, "must be positive"),
        (["--trace", ".", "train.py"], 1, "must name a file"),
        (["--trace", "train.py", "config.py"], 1, "would replace train.py"),
        (["absent.py"], 2, "nothing was recorded"),
    ],
)
def test_the_command_says_what_is_wrong(tmp_path, monkeypatch, capfd, arguments, status, message):
    from sampan import _cli

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_cli, "_interpreter_options", list)
    try:
        ending = _cli.main(["profile", *arguments])
    except SystemExit as error:
        ending = error.code
    assert (1 if isinstance(ending, str) else ending) == status
    assert message in f"{ending} {capfd.readouterr().err}"
    assert not list(tmp_path.iterdir())


def too_long_a_label(x):
    labels, logits = paddle.to_tensor([[1, 1, 1], [1, 0, 0]]), x * paddle.ones([3, 2, 2])
    return paddle.nn.functional.ctc_loss(logits, labels, paddle.to_tensor([3, 3]), paddle.to_tensor([3, 1]))


def masked_classes(x):
    logits = paddle.concat([x, paddle.full([1], -np.inf)])
    return D.Categorical(logits).kl_divergence(D.Categorical(logits * 2)) + D.Categorical(x - x).entropy()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: D.StudentT(x + 3, x, x).mean + D.StudentT(x + 3, x, x).variance,
        lambda x: D.Binomial(paddle.to_tensor([2, 5]), x).kl_divergence(D.Binomial(paddle.to_tensor([2, 5]), x / 2)),
        too_long_a_label,
        masked_classes,
    ],
)
def test_a_finite_result_of_valid_input_passes(checking, function):
    x = paddle.to_tensor([0.25, 0.5], stop_gradient=False)
    function(x).sum().backward()
    assert x.grad.isfinite().all()
