"""The profiler's schedule, trace and tables, for eager ops, compiled steps and Programs."""

import inspect
import json
import re
import threading
import warnings

import numpy as np
import pytest

import sampan as paddle
from ops.harness import running
from sampan import nn, profiler, static
from sampan._engine.core import dispatch, timing
from sampan.nn import functional as F
from sampan.profiler import _trace


def events(path):
    return [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]


def quiet(**options):
    return profiler.Profiler(on_trace_ready=lambda _: None, **options)


def of_kind(profile, kind):
    return [event for event in profile.profiler_result.events if event.kind == kind]


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(at for at, line in enumerate(lines) if text in line)


def flops_by_line(profile):
    found = {}
    for (file, line, _), figures in profile.profiler_result.lines.items():
        assert file == __file__
        found[line] = found.get(line, 0) + figures.flops
    return found


def test_a_scheduler_cycles():
    state = profiler.make_scheduler(closed=1, ready=1, record=2, repeat=2, skip_first=1)
    assert [state(step).value for step in range(11)] == [0, 0, 1, 2, 3, 0, 1, 2, 3, 0, 0]
    with pytest.raises(AssertionError, match="record"):
        profiler.make_scheduler(closed=1, ready=1, record=0)


def test_only_the_scheduled_steps_are_traced(tmp_path):
    x, export = paddle.ones([2, 3]), profiler.export_chrome_tracing(tmp_path / "log", "me")
    with (
        running("reference"),
        profiler.Profiler(scheduler=(2, 4), on_trace_ready=export, record_shapes=True) as profile,
    ):
        for step in range(6):
            with profiler.RecordEvent(f"range {step}"):
                x.tanh()
            profile.step()
    [trace] = map(events, (tmp_path / "log").glob("me_time_*.paddle_trace.json"))
    names = ["tanh", "range 2", "ProfileStep#2", "tanh", "range 3", "ProfileStep#3"]
    assert [event["name"] for event in trace] == names
    place = f"{__file__}:{line_of(test_only_the_scheduled_steps_are_traced, 'x.tanh()')}"
    figures = {"flops": 6, "bytes": 48, "lines": [place], "input_shapes": [[2, 3]], "input_dtypes": ["float32"]}
    assert trace[0]["args"] == figures
    assert trace[2]["ts"] <= trace[1]["ts"] <= trace[0]["ts"]
    assert not (dispatch.observers or timing.listeners or timing.load_listeners or timing.progress.open)


def ones(*shape):
    return paddle.ones(shape)


@pytest.mark.parametrize(
    ("call", "name", "flops", "nbytes"),
    [
        (lambda: ones(3, 4, 5) @ ones(3, 5, 6), "matmul", 2 * 3 * 4 * 5 * 6, 4 * (60 + 90 + 72)),
        (lambda: F.conv2d(ones(2, 4, 5, 5), ones(6, 2, 3, 3), groups=2), "conv", 2 * 108 * 18, 4 * (200 + 108 + 108)),
        (lambda: ones(1, 4) * ones(3, 4), "multiply", 12, 4 * (4 + 12 + 12)),
        (lambda: F.embedding(paddle.zeros([2], "int64"), ones(100, 4)), "embedding", 0, 16 + 4 * (8 + 8)),
        (lambda: ones(3, 4).t(), "transpose", 0, 0),
        (lambda: ones(3).nonzero(), "nonzero", 0, 12),
    ],
)
def test_arithmetic_and_traffic_are_the_textbooks(call, name, flops, nbytes):
    with running("reference"), quiet() as profile:
        call()
    [event] = [event for event in of_kind(profile, "Operator") if event.name == name]
    assert (event.flops, event.nbytes) == (flops, nbytes)


def test_the_arithmetic_of_gradients_and_of_ops_that_are_kept_whole():
    image, query, lstm = ones(2, 4, 5, 5), ones(2, 8, 3, 4), nn.LSTM(3, 5)
    image.stop_gradient = False
    with running("reference"), quiet() as profile:
        nn.Conv2D(4, 6, 3, bias_attr=False)(image).sum().backward()
        F.scaled_dot_product_attention(query, query, query)
        lstm(ones(2, 7, 3))
    flops = {event.name: event.flops for event in of_kind(profile, "Operator")}
    assert flops["conv_grad"] == 2 * flops["conv"] == 2 * 2 * (2 * 6 * 3 * 3) * (4 * 3 * 3)
    assert flops["attention"] == 2 * 2 * (2 * 3 * 8 * 8 * 4)
    assert flops["lstm"] == 2 * (2 * 7) * (4 * 5) * (3 + 5)


class Model(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(32, 64, bias_attr=False), nn.Linear(64, 16, bias_attr=False)

    def forward(self, x):
        x = self.first(x)
        x = x.tanh()
        return self.second(x)


def trainer(how):
    paddle.seed(0)
    x = paddle.rand([64, 32])
    if how == "program":
        paddle.enable_static()
        try:
            with static.program_guard(main := static.Program(), startup := static.Program()):
                loss = Model()(static.data("x", [None, 32])).sum()
                paddle.optimizer.SGD().minimize(loss)
        finally:
            paddle.disable_static()
        executor, scope = static.Executor(), static.Scope()
        executor.run(startup, scope=scope)
        return lambda: float(executor.run(main, {"x": x.numpy()}, [loss], scope=scope)[0])
    model = paddle.jit.to_static(Model()) if how == "model" else Model()
    optimizer = paddle.optimizer.SGD(parameters=model.parameters())

    def step(x):
        with profiler.RecordEvent("mine"):
            loss = model(x).sum()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)
        return loss

    step = paddle.jit.to_static(step) if how == "step" else step
    return lambda: float(step(x))


@pytest.mark.filterwarnings("error:to_static")
@pytest.mark.parametrize("how", ["eager", "model", "step", "program"])
def test_work_goes_to_the_forward_line_and_changes_no_result(how, capsys):
    plain, step = trainer(how), trainer(how)
    with quiet(scheduler=profiler.make_scheduler(closed=0, ready=5, record=1, repeat=1), with_flops=True) as profile:
        losses = []
        for _ in range(7):
            losses.append(step())
            profile.step()
    assert losses == [plain() for _ in range(7)]
    flops = flops_by_line(profile)
    assert flops[line_of(Model.forward, "first")] == pytest.approx(2 * (2 * 64 * 32 * 64))  # x needs no gradient
    assert flops[line_of(Model.forward, "second")] == pytest.approx(3 * (2 * 64 * 64 * 16))
    assert flops[line_of(Model.forward, "tanh")] == pytest.approx(4 * 64 * 64)
    assert not of_kind(profile, "Planning")

    kernels, graphs = of_kind(profile, "Kernel"), of_kind(profile, "CompiledGraph")
    assert len(graphs) == {"eager": 0, "model": 2}.get(how, 1)
    for kernel in kernels:
        assert any(x.start <= kernel.start <= x.start + x.duration - kernel.duration for x in graphs)
    if how != "eager":
        assert any(re.fullmatch(r"matmul\w*\+tanh", kernel.owner) for kernel in kernels)
        assert sum(kernel.flops for kernel in kernels) >= 2 * 2 * 64 * 32 * 64 + 3 * 2 * 64 * 64 * 16
    profile.summary()
    output = capsys.readouterr().out
    assert re.search(r"Name +Calls +Total +Avg +Max +Min +Share +GFLOP +GFLOP/s +GB/s", output)
    assert re.search(r"test_profiler.py:\d+ .* x = self.first\(x\)\n", output)
    assert ("Kernel Summary" in output) == (how != "eager")


def test_a_graph_on_numpy_counts_as_one_op():
    with running("reference"):
        step = trainer("program")
        with quiet() as profile:
            step()
    [event] = [event for event in of_kind(profile, "Operator") if event.name == "Executor.run"]
    assert flops_by_line(profile)[line_of(Model.forward, "first")] == pytest.approx(2 * (2 * 64 * 32 * 64), 1e-3)
    assert event.net <= event.duration


def test_an_error_in_a_measured_graph_is_the_usual_one():
    compiled, table = paddle.jit.to_static(lambda ids, table: F.embedding(ids, table) * 2), ones(4, 2)
    with quiet():
        for _ in range(4):
            compiled(paddle.to_tensor([1]), table)
        with pytest.raises((ValueError, IndexError), match="9"):
            compiled(paddle.to_tensor([9]), table)
    assert not timing.progress.open


def test_the_phases_of_training_and_the_wait_for_data(capsys):
    with running("reference"):
        model = Model()
        optimizer = paddle.optimizer.SGD(parameters=model.parameters())
        loader = paddle.io.DataLoader(paddle.io.TensorDataset([ones(4, 32)]), batch_size=2)
        with quiet() as profile:
            for (x,) in loader:
                model(x).sum().backward()
                optimizer.step()
                profile.step(2)
    assert re.fullmatch(r" reader_cost: [\d.]+ s batch_cost: [\d.]+ s ips: [\d.]+ samples/s", profile.step_info())
    profile.summary(views=profiler.SummaryView.ModelView)
    rows = {tuple(line.split()[:3]) for line in capsys.readouterr().out.splitlines()[2:-1]}
    assert rows == {
        ("Dataloader:", "DataLoader", "3"), ("Forward:", "Model", "2"), ("Backward:", "backward", "2"),
        ("Optimization:", "SGD", "2"),
    }  # fmt: skip
    assert [event.name for event in of_kind(profile, "Forward")] == ["Linear", "Linear", "Model"] * 2


def test_planning_is_no_part_of_an_ops_time():
    x = ones(3, 1, 7, 1, 5)
    with quiet() as profile:
        x.exp()
    [planning], [op] = of_kind(profile, "Planning"), of_kind(profile, "Operator")
    assert planning.name == op.name == "exp"
    assert planning.start + planning.duration <= op.start


def test_memory_counts_results_for_as_long_as_a_view_holds_them(capsys):
    x = ones(1000)
    with running("reference"), quiet(profile_memory=True) as profile:
        view = x.exp()[:1]
        for _ in range(3):
            x.tanh()
        del view
        x.sin()
    assert [alive for _, alive in profile.profiler_result.alive] == [4000, 8000, 8000, 8000, 4000]
    profile.summary(views=[profiler.SummaryView.MemoryView])
    title, _, first, *_ = capsys.readouterr().out.splitlines()
    assert "8.0 kB in new tensors" in title
    assert first.split() == ["tanh", "3", "12.0", "kB", "4.0", "kB"]


def test_each_thread_has_a_lane(tmp_path, capsys):
    x = ones(2)
    with quiet() as profile:
        x.tanh()
        (thread := threading.Thread(target=lambda: x.tanh(), name="other")).start()
        thread.join()
    profile.export(tmp_path / "trace")
    trace = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in trace if event["name"] == "thread_name"}
    assert [names[event["tid"]] for event in trace if event.get("cat") == "Operator"] == ["MainThread", "other"]
    profile.summary(thread_sep=True, views=profiler.SummaryView.OperatorView)
    assert f"tanh (thread {thread.native_id})" in capsys.readouterr().out


def test_tables_outlast_the_trace(monkeypatch, capsys):
    monkeypatch.setattr(_trace, "MAX_EVENTS", 5)
    x = ones(2).tanh()
    with quiet() as profile:
        for _ in range(20):
            x.tanh()
    assert len(profile.profiler_result.events) == 5
    profile.summary()
    output = capsys.readouterr().out
    assert re.search(r"\ntanh +20 ", output)
    assert "later ones" in output


def test_profilers_can_overlap():
    x = ones(2)
    with quiet() as outer:
        with quiet() as inner:
            x.tanh()
        x.exp()
    assert [event.name for event in of_kind(inner, "Operator")] == ["tanh"]
    assert [event.name for event in of_kind(outer, "Operator")] == ["tanh", "exp"]


def test_names_stay_text(tmp_path, capsys):
    name = '"}]\n\x1b[2J</script>\ud800'

    @profiler.RecordEvent(name)
    def recurse(depth):
        return depth and recurse(depth - 1)

    with profiler.Profiler(on_trace_ready=lambda profile: profile.export(tmp_path / "trace")) as profile:
        recurse(2)
    assert [event["name"] for event in events(tmp_path / "trace")].count(name) == 3
    profile.summary(time_unit="us", views=profiler.SummaryView.UDFView)
    title, _, row, _ = capsys.readouterr().out.splitlines()
    assert title == "UserDefined Summary (time unit: us)"
    assert row.split()[:2] == [repr(name)[1:-1], "3"]


def test_protobuf_keeps_the_tree(tmp_path):
    x = ones(2).tanh()
    with profiler.Profiler(on_trace_ready=profiler.export_protobuf(tmp_path)), profiler.RecordEvent("范围"):
        x.tanh()
    [path] = tmp_path.glob("*.paddle_trace.pb")
    loaded = profiler.load_profiler_result(path)
    [root] = loaded.get_data().values()
    [step] = root.children_node
    [marked] = step.children_node
    assert (step.name, marked.name, marked.children_node[-1].name) == ("ProfileStep#0", "范围", "tanh")
    assert marked.type is profiler.TracerEventType.PythonUserDefined
    loaded.save(tmp_path / "again.json", "json")
    assert "范围" in [event["name"] for event in events(tmp_path / "again.json")]
    for damaged in (b"", path.read_bytes()[:-3], (tmp_path / "again.json").read_bytes()):
        (tmp_path / "bad").write_bytes(damaged)
        with pytest.raises(ValueError, match="no trace"):
            profiler.load_profiler_result(tmp_path / "bad")


def test_the_timer_alone_records_nothing(capsys):
    with profiler.Profiler(timer_only=True, on_trace_ready=pytest.fail) as profile:
        assert not profiler.utils.in_profiler_mode()
        profile.step(8)
        assert re.fullmatch(r" batch_cost: [\d.]+ s ips: [\d.]+ images/s", profile.step_info("images"))
        assert profile.step_info() == ""
        for _ in range(11):
            profile.step()
        assert profile.step_info().endswith("steps/s")
    title, _, *rows = capsys.readouterr().out.splitlines()
    assert title == "Perf Summary (times in s, ips in steps/s)"
    for row in rows:
        mean, most, least = map(float, row.split()[1:])
        assert least <= mean <= most


def test_asking_too_early_for_the_trace_warns(tmp_path):
    with profiler.Profiler(on_trace_ready=lambda _: None) as profile:
        with pytest.warns(UserWarning, match="export: there is no trace yet"):
            profile.export(tmp_path / "trace")
        with pytest.warns(UserWarning, match="summary: there is no trace yet"):
            profile.summary()
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_measured_is_named():
    with pytest.warns(UserWarning, match="ProfilerTarget.XPU, emit_nvtx"):
        profile = profiler.Profiler(targets=[profiler.ProfilerTarget.XPU], emit_nvtx=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        profiler.Profiler(targets=[profiler.ProfilerTarget.CPU], profile_memory=True, with_flops=True)
    with pytest.raises(NotImplementedError, match="'csv'"):
        profile.export("trace", "csv")
    with pytest.raises(RuntimeError, match=r"start\(\)"):
        profile.step()
    with pytest.raises(TypeError, match="sorted_by"):
        profile.summary("total")
    with pytest.raises(TypeError, match="views"):
        profile.summary(views=np.arange(2))
