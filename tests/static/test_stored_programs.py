"""Programs that real Paddle exported give its outputs and gradients. tests/data/make_stored_programs.py made them."""

import functools
from pathlib import Path

import numpy as np
import pytest

import paddle
from ops.harness import running

pytestmark = pytest.mark.usefixtures("programs")

FOLDER = Path(__file__).parent.parent / "data" / "stored"


@functools.cache
def recorded(release):
    with np.load(FOLDER / f"paddle-{release}.npz") as file:
        return dict(file)


def part(release, prefix):
    return {key.removeprefix(prefix): value for key, value in recorded(release).items() if key.startswith(prefix)}


def cases(marker):
    names = {
        (release, key.split("/")[0]) for release in ("1.8.5", "2.6.2") for key in recorded(release) if marker in key
    }
    return sorted(names)


def load(release, name):
    case, executor = part(release, name + "/"), paddle.static.Executor()
    files = {"model_filename": case["pdmodel"].tobytes(), "params_filename": bytes(case.get("pdiparams", b""))}
    program, feeds, fetches = paddle.static.load_inference_model(None, executor, **files)
    return executor, program, {name: recorded(release)["input/" + name] for name in feeds}, fetches


def assert_same(got, expected, label):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), label
    np.testing.assert_allclose(got, expected, rtol=2e-4, atol=2e-4, err_msg=label)


@pytest.mark.parametrize(("release", "name"), cases("/pdmodel"))
def test_outputs(release, name):
    executor, program, feed, fetches = load(release, name)
    with running("reference"):
        outputs = executor.run(program, feed, fetches)
    expected = part(release, name + "/output/")
    assert len(outputs) == len(expected)
    for at, output in enumerate(outputs):
        assert_same(output, expected[str(at)], f"output {at}")


@pytest.mark.parametrize(("release", "name"), cases("/gradient/"))
def test_gradients(release, name):
    executor, program, feed, fetches = load(release, name)
    expected = part(release, name + "/gradient/")
    inputs = list(map(program.global_block().var, expected))
    for variable in inputs:
        variable.stop_gradient = False
    with paddle.static.program_guard(program), running("reference"):
        terms = [out.sin() for out in fetches if out.dtype == paddle.float32]
        gradients = executor.run(program, feed, paddle.static.gradients(terms, inputs))
    for key, gradient in zip(expected, gradients, strict=True):
        assert_same(gradient, expected[key], key)


def written(folder, name, release="2.6.2"):
    for suffix, data in part(release, name + "/").items():
        if suffix.startswith("pd"):
            data.tofile(folder / f"model.{suffix}")
    return str(folder / "model")


@pytest.mark.parametrize(
    "name",
    [
        "expand",
        "gathering",
        "rearranging",
        "lstm",
        "gru",
        "loops",
        "arrays",
        "cell_in_a_loop",
        "data_dependent",
        "decoder",
        "lists_in_branches",
    ],
)
def test_gradients_of_a_loaded_layer_agree_with_finite_differences(name, tmp_path):
    feed = load("2.6.2", name)[2]
    paddle.disable_static()
    layer, rng = paddle.jit.load(written(tmp_path, name)), np.random.default_rng(0)
    steps = {key: rng.normal(size=x.shape).astype(x.dtype) for key, x in feed.items() if x.dtype == np.float32}

    def loss(distance):
        moved = {key: x + steps[key] * np.float32(distance) if key in steps else x for key, x in feed.items()}
        inputs = {key: paddle.to_tensor(x, stop_gradient=key not in steps) for key, x in moved.items()}
        outputs = paddle.utils.flatten(layer(*inputs.values()))
        return sum(out.astype("float64").sin().sum() for out in outputs if out.dtype == paddle.float32), inputs

    with running("reference"):
        value, inputs = loss(0)
        value.backward()
        slope = sum(
            (inputs[key].grad.numpy() * step).sum() for key, step in steps.items() if inputs[key].grad is not None
        )
        assert slope == pytest.approx(float(loss(1e-3)[0] - loss(-1e-3)[0]) / 2e-3, rel=5e-3, abs=5e-3)


def test_append_backward_refuses_tensor_arrays():
    _, program, _, fetches = load("2.6.2", "arrays")
    (x := program.global_block().var("m")).stop_gradient = False
    with paddle.static.program_guard(program), pytest.raises(NotImplementedError, match=r"jit\.load"):
        paddle.static.gradients(fetches[:1], [x])


@pytest.mark.parametrize("name", ["reshape", "interpolation", "transformer", "fill", "slices"])
def test_shapes_are_folded_so_that_each_input_shape_is_one_graph(name):
    executor, program, feed, fetches = load("2.6.2", name)
    with running("reference"):
        first = executor.run(program, feed, fetches)
        doubled = executor.run(
            program, {key: np.concatenate([x, x]) if x.ndim > 1 else x for key, x in feed.items()}, fetches
        )
    assert_same(doubled[0], np.concatenate([first[0]] * 2), "twice the batch")
    (plan,) = executor._plans.values()
    (stretch,) = plan.main._stretches.values()
    assert stretch.end == len(plan.main._descs) and len(stretch._compiled) == 2


def test_attributes_that_depend_on_data_are_read_in_every_run():
    executor, program, feed, fetches = load("2.6.2", "squeeze")
    with running("reference"):
        shapes = [executor.run(program, feed | {"n": np.int32([axis])}, fetches)[3].shape for axis in (2, 0, 1)]
    assert shapes == [(3, 4, 1), (1, 3, 4), (3, 1, 4)]


def test_a_fluid_folder_has_a_file_for_each_variable(tmp_path):
    executor, program, feed, _ = load("1.8.5", "fc")
    part("1.8.5", "fc/")["pdmodel"].tofile(tmp_path / "__model__")
    for parameter in program.all_parameters():
        paddle.save(parameter.get_value(), str(tmp_path / parameter.name), use_binary_format=True)
    with paddle.static.scope_guard(paddle.static.Scope()), running("reference"):
        program, _, fetches = paddle.static.load_inference_model(tmp_path, executor)
        assert_same(executor.run(program, feed, fetches)[0], part("1.8.5", "fc/output/")["0"], "fc")
    (tmp_path / "fc_0.w_0").unlink()
    with pytest.raises(ValueError, match=r"fc_0\.w_0"):
        paddle.static.load_inference_model(tmp_path, executor)
