"""What the snippets cannot show: how the mode is chosen, what Paddle 1.8.5 gets wrong or lacks, and bad input."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

import sampan as paddle
from distributed.jobs import Job
from fluid import scripts
from ops.harness import assert_alike, running
from sampan import base, fluid
from sampan.base._program import program_guard
from sampan.fluid import layers


@pytest.fixture(autouse=True)
def as_a_script_starts():
    programs = program_guard(fluid.Program(), fluid.Program())
    with programs, fluid.unique_name.guard(), fluid.scope_guard(fluid.Scope()), running("reference"):
        yield
    paddle.disable_static()


@pytest.mark.parametrize(
    "first",
    [
        lambda: fluid.data("x", [1]),
        lambda: layers.data("x", [1]),
        lambda: layers.py_reader(1, [[1]], ["float32"]),
        lambda: fluid.Executor(fluid.CPUPlace()),
        lambda: fluid.optimizer.SGD(0.1),
        lambda: fluid.program_guard(fluid.default_main_program()).__enter__(),
    ],
)
def test_a_call_that_only_means_a_program_enters_static_mode(first):
    assert fluid.in_dygraph_mode()
    first()
    assert not fluid.in_dygraph_mode()


def test_nothing_leaves_dygraph_inside_its_guard():
    with fluid.dygraph.guard():
        fluid.Executor(fluid.CPUPlace())
        with fluid.program_guard(fluid.Program()):
            assert layers.ones([1], "float32").numpy() == 1
        with pytest.raises(AssertionError, match="does not work in dygraph"):
            fluid.data("x", [1])
        with pytest.raises(AttributeError, match="parameter_list"):
            fluid.optimizer.SGD(0.1)


@pytest.mark.parametrize(
    "script",
    [
        lambda: layers.While(layers.less_than(layers.zeros([1], "int64"), layers.ones([1], "int64"))),
        lambda: (lambda out: fluid.Executor().run(fetch_list=[out]))(layers.ones([1], "float32")),
        lambda: fluid.optimizer.SGD(layers.piecewise_decay([1], [0.1, 0.01])),
        lambda: (lambda array: layers.array_write(fluid.data("x", [1]), layers.zeros([1], "int64"), array))(
            layers.create_array("float32")
        ),
    ],
)
def test_a_script_that_began_ambiguously_is_told_the_switch(script):
    with pytest.raises((TypeError, ValueError), match=r"sampan run --paddle 1\.8"):
        script()


def test_a_program_of_paddle_3_keeps_its_operators():
    paddle.enable_static()
    count = paddle.static.data("count", [1], "int64")
    assert (count / 2).dtype == paddle.float32
    with pytest.raises(TypeError, match="no value yet"):
        bool(count)
    with fluid.program_guard(fluid.Program()):
        assert (fluid.data("count", [1], "int64") / 2).dtype == paddle.int64


def test_import_paddle_does_not_load_fluid_and_fluid_leaves_the_mode_alone():
    code = "import sys, sampan; assert 'sampan.fluid' not in sys.modules; from sampan.fluid import *; "
    subprocess.run([sys.executable, "-c", code + "assert sampan.ones([2]).sum().shape == []"], check=True)


@pytest.mark.parametrize("name", ["core", "framework"])
def test_core_and_framework_have_all_that_those_of_base_have(name):
    ours, theirs = getattr(fluid, name), getattr(base, name)
    own = {each for each in vars(theirs) if each[:2] != "__" and getattr(ours, each) is not getattr(theirs, each)}
    assert {each for each in own if each[0] != "_"} <= {"LoDTensor", "core", "program_guard"}


def test_a_switch_set_through_fluid_shows_through_base():
    fluid.core._set_prim_backward_enabled(True)
    try:
        assert base.core._is_bwd_prim_enabled()
    finally:
        base.core._set_prim_backward_enabled(False)


def test_there_is_no_accelerator_to_name():
    assert not fluid.is_compiled_with_xpu()
    assert fluid.core.get_cuda_device_count() == paddle.device.device_count()
    assert (fluid.CUDAPlace, fluid.XPUPlace) == (paddle.CUDAPlace, paddle.XPUPlace)


def test_what_is_out_of_scope_imports_and_is_refused_by_name():
    from paddle.fluid.incubate.fleet.parameter_server.distribute_transpiler import fleet
    from paddle.fluid.incubate.fleet.utils.hdfs import HDFSClient

    for use in (fleet.init, HDFSClient, fluid.DistributeTranspiler, fluid.transpiler.DistributeTranspilerConfig):
        with pytest.raises(NotImplementedError, match=r"paddle\.fluid\..* no support for parameter servers"):
            use()


def test_ftrl_uses_its_l2():
    weight = layers.create_parameter([1], "float32", default_initializer=fluid.initializer.Constant(0.0))
    (weight * 2).backward()
    fluid.optimizer.Ftrl(0.5, l1=0.5, l2=1.0, parameter_list=[weight]).minimize(weight)
    np.testing.assert_allclose(weight.numpy(), [(0.5 - 2) / (2 / 0.5 + 2 * 1.0)])


def test_set_gradient_clip_clips_just_the_chosen_parameters():
    loss = scripts.network()
    fluid.clip.set_gradient_clip(fluid.clip.GradientClipByValue(1e-3), ["fc_1.b_0"])
    fluid.optimizer.SGD(1.0).minimize(loss)
    ((first, second),) = scripts.steps(["fc_0.b_0", "fc_1.b_0"], 1)
    assert np.abs(first).max() > 0.01
    np.testing.assert_allclose(np.abs(second), [1e-3])


def test_applying_a_moving_average_twice_gives_the_same_weights():
    fluid.optimizer.SGD(0.1).minimize(scripts.network())
    (average := fluid.optimizer.ExponentialMovingAverage(0.9)).update()
    executor, found = scripts.started(), []
    scripts.steps([], executor=executor)
    for _ in range(2):
        with average.apply(executor):
            found.append(scripts.state("fc_0.w_0"))
    np.testing.assert_equal(*found)


def test_mixed_precision_follows_float32_training():
    def losses(wrap):
        with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.unique_name.guard():
            wrap(fluid.optimizer.Momentum(0.1, 0.9)).minimize(loss := scripts.network())
            return np.array(scripts.steps([loss]))

    mixed, plain = losses(fluid.contrib.mixed_precision.decorate), losses(lambda optimizer: optimizer)
    np.testing.assert_allclose(mixed, plain, rtol=1e-2)
    assert (mixed != plain).any()


def test_a_loop_that_never_assigns_its_condition_is_refused():
    at = fluid.data("at", [1])
    with pytest.raises(ValueError, match="never assigns its condition"), layers.While(at < 3).block():
        layers.increment(at)


def test_results_that_were_made_persistable_and_loops_over_arrays_are_exported(tmp_path):
    steps, start, rnn = fluid.data("steps", [None, 2, 3]), fluid.data("start", [2, 3]), layers.StaticRNN()
    with rnn.step():
        total = rnn.memory(start)
        rnn.update_memory(total, after := total + rnn.step_input(steps))
        rnn.step_output(after)
    out = rnn() * 2
    out.persistable = start.persistable = True
    fluid.io.save_inference_model(tmp_path, ["steps", "start"], [out], executor := scripts.started())
    program, _, fetches = fluid.io.load_inference_model(tmp_path, executor)
    values = np.arange(24, dtype="float32").reshape(4, 2, 3)
    (found,) = executor.run(program, {"steps": values, "start": values[0]}, fetches)
    np.testing.assert_array_equal(found, 2 * (values.cumsum(0) + values[0]))


def test_a_checkpoint_may_lack_a_result_that_was_made_persistable_but_not_a_weight(tmp_path):
    loss = scripts.network()
    fluid.io.save_persistables(executor := scripts.started(), tmp_path)
    loss.persistable = True
    fluid.io.load_persistables(executor, tmp_path)
    (tmp_path / "fc_0.w_0").unlink()
    with pytest.raises(RuntimeError, match=r"fc_0\.w_0"):
        fluid.io.load_persistables(executor, tmp_path)


def test_an_export_has_only_ops_and_shapes_that_paddle_1_8_knows(tmp_path):
    x, row = fluid.data("x", [None, 3]), fluid.data("row", [1, 3])
    spread = layers.reverse(paddle.expand(row, [2, 3]), 0)
    outs = [layers.mean(layers.matmul(x, spread, transpose_y=True)), layers.cast(layers.less_than(row, x), "float32")]
    fluid.io.save_inference_model(tmp_path, ["x", "row"], outs, executor := scripts.started())
    program, _, fetches = fluid.io.load_inference_model(tmp_path, executor)
    types = {op.type for op in program.global_block().ops}
    assert {"matmul", "reverse"} <= types
    assert not types & {"matmul_v2", "expand_v2", "flip"}
    feed = {"x": scripts.batch(0)["x"], "row": np.array([[1, -1, 0]], "float32")}
    for found, expected in zip(executor.run(program, feed, fetches), executor.run(None, feed, outs), strict=True):
        assert_alike(found, expected, rtol=1e-6)


def test_an_export_that_paddle_1_8_would_misread_warns(tmp_path):
    out = paddle.nn.functional.softplus(fluid.data("x", [2]), beta=2)
    with pytest.warns(UserWarning, match="1.8 would run softplus of this model wrongly"):
        fluid.io.save_inference_model(tmp_path, "x", out, scripts.started())


def test_an_export_divides_negative_integers_whichever_sign_a_remainder_has(tmp_path):
    """That of Paddle 1.8 has the dividend's, and that of later releases the divisor's."""
    x, y = fluid.data("x", [4], "int64"), fluid.data("y", [4], "int64")
    fluid.io.save_inference_model(tmp_path, ["x", "y"], [x / y], executor := scripts.started())
    program, _, fetches = fluid.io.load_inference_model(tmp_path, executor)
    feed = {"x": np.array([7, -7, 6, -6]), "y": np.array([2, 2, -4, -4])}
    assert executor.run(program, feed, fetches)[0].tolist() == [3, -3, -1, 1]
    types = [op.type.removeprefix("elementwise_") for op in program.global_block().ops]
    assert types[2:6] == ["mod", "add", "mod", "sub"]


def test_a_fetched_loss_passes_for_a_number_on_any_numpy():
    x = fluid.data("x", [2])
    (loss,) = (executor := scripts.started()).run(feed={"x": np.array([1, 4], "float32")}, fetch_list=[layers.mean(x)])
    assert "%.1f %d %.1f" % (loss, loss, (0 + loss) / 5) == "2.5 2 0.5"  # noqa: UP031
    assert (repr(loss), type(loss.mean())) == ("array([2.5], dtype=float32)", np.float32)
    assert type(pickle.loads(pickle.dumps(loss))) is type(loss * np.ones(2)) is np.ndarray
    assert executor.run(feed={"x": np.concatenate([loss, loss])}, fetch_list=[x])[0].tolist() == [2.5, 2.5]


def test_data_norm_refuses_to_train():
    loss = layers.mean(layers.fc(layers.data_norm(fluid.data("x", [None, 3])), 1))
    with pytest.raises(NotImplementedError, match="data_norm cannot be trained"):
        fluid.optimizer.SGD(0.1).minimize(loss)


def test_a_reader_hands_on_its_generators_error_after_the_good_batches():
    def batches():
        yield list(scripts.batch(0).values())
        raise KeyError("mine")

    loader = fluid.io.DataLoader.from_generator(given := scripts.inputs(), 4, iterable=False)
    loss, executor = scripts.network(given), scripts.started()
    with pytest.raises(RuntimeError, match=r"Call start\(\)"):
        executor.run(fetch_list=[loss])
    loader.set_batch_generator(batches).start()
    np.testing.assert_equal(executor.run(fetch_list=[loss]), executor.run(None, scripts.batch(0), [loss]))
    with pytest.raises(KeyError, match="mine"):
        executor.run(fetch_list=[loss])


def test_a_failure_on_one_place_changes_no_weight():
    label = fluid.data("label", [None, 1], "int64")
    loss = layers.mean(layers.softmax_with_cross_entropy(layers.batch_norm(layers.fc(scripts.inputs()[0], 2)), label))
    fluid.optimizer.SGD(0.1).minimize(loss)
    program = fluid.CompiledProgram(fluid.default_main_program()).with_data_parallel(places=fluid.cpu_places(2))
    executor, before = scripts.started(), scripts.state()
    with pytest.raises(IndexError):
        executor.run(program, {"x": scripts.batch(0, 4)["x"], "label": np.array([[0], [1], [0], [5]])})
    np.testing.assert_equal(scripts.state(), before)


def dataset_of(path, data, command="cat"):
    path.write_bytes(data)
    dataset = fluid.DatasetFactory().create_dataset()
    dataset.set_use_var([layers.data("ids", [1], dtype="int64", lod_level=1), layers.data("score", [1])])
    dataset.set_filelist([path])
    dataset.set_pipe_command(command)
    return [feed for (feed,) in fluid.io.DataLoader.from_dataset(dataset, fluid.CPUPlace())]


def test_a_dataset_reads_a_file_from_windows_and_ids_of_64_bits(tmp_path):
    _, feed = dataset_of(tmp_path / "part", b"\xef\xbb\xbf1 1 1 1\r2 7\t18446744073709551615 1 5e-1\r\n\r\n")
    assert (np.array(feed["ids"]).tolist(), np.array(feed["score"]).tolist()) == ([[7], [-1]], [[0.5]])


@pytest.mark.parametrize("line", [b"1 7", b"3 7 1 0.5", b"0 1 0.5", b"1 7.5 1 0.5", b"1 7 1 0,5", b"ids score"])
def test_a_bad_line_of_a_dataset_is_named(tmp_path, line):
    with pytest.raises(ValueError, match=r"line 2 of .*part"):
        dataset_of(tmp_path / "part", b"1 7 1 0.5\n" + line)


def test_a_pipe_command_that_fails_is_named(tmp_path):
    with pytest.raises(RuntimeError, match="`exit 3` ended with status 3"):
        dataset_of(tmp_path / "part", b"", "exit 3")


def test_a_data_generator_prints_what_a_dataset_reads(capsys):
    class Counts(fluid.incubate.data_generator.MultiSlotDataGenerator):
        def generate_sample(self, line):
            return lambda: ([("ids", [n, n]), ("score", [0.5])] for n in range(2))

    Counts().run_from_memory()
    assert capsys.readouterr().out == "2 0 0 1 0.5\n2 1 1 1 0.5\n"


def test_the_profiler_counts_the_runs_since_its_reset(tmp_path, capsys):
    loss, executor = scripts.network(), scripts.started()
    with fluid.profiler.profiler("CPU", "total", str(tmp_path / "trace")):
        scripts.steps([loss], 1, executor=executor)
        fluid.profiler.reset_profiler()
        scripts.steps([loss], 2, executor=executor)
    assert "matmul" in capsys.readouterr().out
    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    assert sum(event.get("cat") == "CompiledGraph" for event in events) == 2


def test_a_fleet_of_two_ranks_trains_as_one_process_does(tmp_path):
    job = Job(tmp_path)
    try:
        job.apart(2, scripts.__file__.replace("scripts.py", "fleet_rank.py")).succeeds()
    finally:
        job.close()
    expected = scripts.trained(fluid.optimizer.Adam(0.1))
    for rank in range(2):
        found = fluid.io.load_program_state(tmp_path / f"rank{rank}")
        assert found.keys() == expected.keys()
        for name, value in expected.items():
            np.testing.assert_allclose(found[name], value, rtol=1e-4, atol=1e-6)
