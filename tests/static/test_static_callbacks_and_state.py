"""Ops that call Python, running metrics, averaged weights and the rarer layers."""

import numpy as np
import pytest

import sampan as paddle
from ops.harness import running
from sampan import static
from sampan.nn.initializer import Assign, Constant

VALUES = np.random.default_rng(0).standard_normal((4, 3)).astype("float32")


@pytest.fixture(autouse=True)
def _reference():
    with running("reference"):
        yield


@pytest.fixture
def x(programs):
    variable = static.data("x", [None, 3])
    variable.stop_gradient = False
    return variable


def declared(name, shape=(-1, 3)):
    return static.default_main_program().current_block().create_var(name=name, shape=shape, dtype="float32")


def test_py_func_is_called_once_a_run_and_has_a_gradient(x, run):
    calls = []
    y = static.py_func(lambda x: calls.append(1) or np.tanh(x), x, declared("y"), lambda y, dy: dy * (1 - y * y), [x])
    [dx] = static.gradients(y * 3, x)
    for values in (VALUES, VALUES[:2] + 1):
        np.testing.assert_allclose(run([y, dx], x=values), [np.tanh(values), 3 / np.cosh(values) ** 2], 1e-5)
    assert len(calls) == 2


def test_py_func_with_no_results_or_no_gradient(x, run):
    seen = []
    static.py_func(seen.append, x, None)
    y = static.py_func(lambda x: x + 1, x, declared("y"))
    np.testing.assert_allclose(run(static.gradients(y * x, x), x=VALUES)[0], VALUES + 1)
    np.testing.assert_array_equal(seen, [VALUES])


@pytest.mark.parametrize(
    ("function", "message"), [(lambda x: x.T, "but <lambda> gave"), (lambda x: (x, x), "1 arrays")]
)
def test_py_func_holds_results_to_their_declaration(x, run, function, message):
    y = static.py_func(function, x, declared("y"))
    with pytest.raises(ValueError, match=message):
        run([y], x=VALUES)


def test_print_shows_values_and_gradients_once_each(x, run, capsys):
    y = static.Print(x, first_n=2, message="seen", summarize=2, print_tensor_lod=False)
    [dx] = static.gradients(y * 5, x)
    for _ in range(3):
        assert run([dx], x=np.ones((2, 3), "float32"))[0].tolist() == [[5] * 3] * 2
    printed = capsys.readouterr().out
    assert [printed.count(text) for text in ("data: [1.0 1.0]", "data: [5.0 5.0]", "x@GRAD", "seen")] == [2, 2, 2, 4]
    assert "lod" not in printed


def test_static_pylayer_uses_its_own_gradient_with_what_that_captures(x, run):
    factor = x + 1
    y, z = static.nn.static_pylayer(lambda a, b: [a.exp(), b * 2], [x, x * 3], lambda dy, dz: [dy * factor, None])
    [dx] = static.gradients(y * 2 + z, x)
    stopped = static.nn.static_pylayer(paddle.exp, [x])
    assert stopped.stop_gradient
    np.testing.assert_allclose(run([y, z, dx], x=VALUES), [np.exp(VALUES), VALUES * 6, 2 * (VALUES + 1)], 1e-6)


def area(scores, labels):
    return np.mean(np.sign(scores[labels == 1][:, None] - scores[labels == 0]) / 2 + 0.5)


def test_auc_over_all_runs_and_over_a_window(run):
    scores, labels, weight = static.data("s", [None, 2]), static.data("l", [None, 1], "int64"), static.data("w", [1, 1])
    whole, recent, counts = static.auc(scores, labels, num_thresholds=8, slide_steps=2, ins_tag_weight=weight)
    numbers = np.random.default_rng(0)
    s, y = numbers.integers(0, 9, (4, 20)) / 8, numbers.integers(0, 2, (4, 20))
    for step, w in enumerate([1, 1, 0, 1]):
        feed = {"s": np.stack([1 - s[step], s[step]], 1), "l": y[step, :, None], "w": np.float32([[w]])}
        found = run([whole, recent, counts[2]], **feed | {"s": feed["s"].astype("float32")})
    np.testing.assert_allclose(found[:2], [area(s[[0, 1, 3]], y[[0, 1, 3]]), area(s[[1, 3]], y[[1, 3]])])
    assert found[2].sum() == y[[0, 1, 3]].sum()


def test_ctr_metric_bundle_accumulates(run):
    totals = static.ctr_metric_bundle(static.data("p", [None, 1]), static.data("l", [None, 1]))
    for _ in range(2):
        found = run(list(totals), p=np.float32([[0.0], [0.5]]), l=np.float32([[1], [1]]))
    np.testing.assert_allclose(np.concatenate(found, None), [2.5, 3, 1, 1 + 2 / (1 + np.exp(-0.5)), 4, 4], 1e-6)


@pytest.mark.parametrize(("steps", "decay"), [(None, 0.5), (2, 0.25)])
def test_moving_average_is_applied_and_restored(run, steps, decay):
    weight = static.create_parameter([1], "float32", default_initializer=Constant(0.0))
    paddle.optimizer.SGD(1.0).minimize(-weight.sum())
    average = static.ExponentialMovingAverage(0.5, steps and paddle.full([1], steps))
    average.update()
    for _ in range(3):
        run()
    with average.apply(static.Executor()):
        np.testing.assert_allclose(weight.get_value(), np.average([1, 2, 3], weights=decay ** np.arange(3)[::-1]), 1e-6)
    assert np.array(weight.get_value()) == 3


@pytest.mark.parametrize(("dim", "shape"), [(None, (1, 1)), (-1, (1, 4))])
def test_weight_norm_starts_as_the_plain_weight(x, run, dim, shape):
    y = static.nn.fc(x, 4, weight_attr=static.WeightNormParamAttr(dim, "w", Assign(VALUES.T)), bias_attr=False)
    pairs = static.append_backward(y.sum())
    assert {parameter.name: parameter.shape for parameter, _ in pairs} == {"w_v": (3, 4), "w_g": shape}
    found, dv = run([y, pairs[0][1]], x=VALUES)
    np.testing.assert_allclose(found, VALUES @ VALUES.T, 1e-5, 1e-6)
    assert abs((dv * VALUES.T).sum()) < 1e-5  # the direction's length does not matter


def test_row_conv_looks_ahead(run):
    y = static.nn.row_conv(static.data("x", [None, 4, 3]), 1, Assign(VALUES[:2]), "relu")
    expected = VALUES * VALUES[0] + np.pad(VALUES[1:], [(0, 1), (0, 0)]) * VALUES[1]
    np.testing.assert_allclose(run([y], x=VALUES[None])[0][0], expected.clip(0), 1e-5)


def test_bilinear_tensor_product(x, run):
    weight = np.arange(18, dtype="float32").reshape(2, 3, 3)
    y = static.nn.bilinear_tensor_product(x, x + 1, 2, param_attr=Assign(weight), bias_attr=Constant(1.0))
    np.testing.assert_allclose(run([y], x=VALUES)[0], np.einsum("bi,kij,bj->bk", VALUES, weight, VALUES + 1) + 1, 1e-4)


@pytest.mark.parametrize("dim", [0, 1])
def test_spectral_norm(run, dim):
    y = static.nn.spectral_norm(static.data("x", [4, 3]), dim, 30)
    np.testing.assert_allclose(run([y], x=VALUES)[0], VALUES / np.linalg.norm(VALUES, 2), 1e-4)


def test_deform_conv2d_with_no_offsets_is_a_convolution(run):
    image, options = static.data("x", [1, 1, 4, 3]), {"bias_attr": Constant(1.0), "padding": 1}
    y = static.nn.deform_conv2d(image, paddle.zeros([1, 8, 5, 4]), None, 2, 2, weight_attr=Constant(0.5), **options)
    found, expected = run([y, static.nn.conv2d(image, 2, 2, param_attr=Constant(0.5), **options)], x=VALUES[None, None])
    np.testing.assert_allclose(found, expected, 1e-5)


@pytest.mark.parametrize(("sampler", "chances"), [("uniform", None), ("custom_dist", [0.25, 0.75])])
def test_nce_has_the_expected_loss(x, run, sampler, chances):
    options = {"param_attr": Assign(VALUES[:2]), "num_neg_samples": 4000, "sampler": sampler, "custom_dist": chances}
    cost = static.nn.nce(x, static.data("l", [None, 1], "int64"), 2, paddle.full([4, 1], 2.0), **options)
    model, chances = 1 / (1 + np.exp(-VALUES @ VALUES[:2].T)), np.array(chances or [0.5, 0.5])
    expected = np.log1p(4000 * chances[1] / model[:, 1]) + 4000 * np.log1p(model / (4000 * chances)) @ chances
    np.testing.assert_allclose(run([cost], x=VALUES, l=np.ones((4, 1), "int64"))[0][:, 0], 2 * expected / 4001, 1e-2)


def test_the_check_for_nan_names_the_op(x, run):
    y = paddle.log(x) + 1
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    try:
        run([y], x=abs(VALUES))
        with pytest.raises(RuntimeError, match=r"(?s)in op log.*NAN or INF"):
            run([y], x=VALUES)
    finally:
        paddle.set_flags({"FLAGS_check_nan_inf": False})


def test_the_graph_of_a_program_keeps_names_as_text(programs, tmp_path):
    paddle.tanh(static.data('a"]\n\\', [1]))
    strategy = static.BuildStrategy()
    strategy.debug_graphviz_path = tmp_path / "graph"
    static.CompiledProgram(programs[0], strategy)
    lines = (tmp_path / "graph").read_text().splitlines()
    assert lines[1:3] == ['  0 [shape=box, label="tanh"]', r'  "%a\"]\n\\" -> 0']
