import math

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.nn import initializer as init


def made(initializer, *shape, dtype="float32"):
    paddle.seed(0)
    return paddle.create_parameter(shape, dtype, default_initializer=initializer).astype("float64").numpy()


@pytest.mark.parametrize(
    ("initializer", "shape", "mean", "std", "bounded"),
    [
        (None, (100, 300), 0, math.sqrt(2 / 400), True),
        (init.XavierNormal(gain=2), (40, 60, 3, 3), 0, 2 * math.sqrt(2 / 900), False),
        (init.XavierUniform(fan_in=2, fan_out=6), (20000,), 0, 0.5, True),
        (init.KaimingNormal(), (100, 300), 0, math.sqrt(2 / 100), False),
        (init.KaimingNormal(mode="fan_out"), (40, 60, 3, 3), 0, math.sqrt(2 / 360), False),
        (init.KaimingUniform(negative_slope=1.0, nonlinearity="leaky_relu"), (40, 60, 3, 3), 0, 540**-0.5, True),
        (init.Normal(3, 0.5), (20000,), 3, 0.5, False),
        (init.Uniform(1, 4), (20000,), 2.5, math.sqrt(0.75), True),
    ],
)
def test_moments(initializer, shape, mean, std, bounded):
    values = made(initializer, *shape)
    assert values.mean() == pytest.approx(mean, abs=0.03 * std)
    assert values.std() == pytest.approx(std, rel=0.02)
    assert (abs(values - mean).max() <= 1.0001 * math.sqrt(3) * std) == bounded


@pytest.mark.parametrize(("a", "b"), [(-2, 2), (0.9, 1.2), (2.5, 9), (-30, -19)])
def test_truncated_normal(a, b):
    values = made(init.TruncatedNormal(1, 2, a, b), 20000)
    grid = np.linspace(a, b, 10001)
    mean = np.average(grid, weights=np.exp(-((grid - 1) ** 2) / 8))
    assert a - 1e-6 <= values.min() < values.max() <= b + 1e-6
    assert values.mean() == pytest.approx(mean, abs=0.03 * values.std())


def test_draws_follow_the_seed():
    first = made(init.Normal(), 5)
    assert (paddle.create_parameter([5], "float32", default_initializer=init.Normal()).numpy() != first).all()
    np.testing.assert_array_equal(made(init.Normal(), 5), first)
    np.testing.assert_allclose(made(init.Normal(), 5, dtype="bfloat16"), first, rtol=1e-2)


@pytest.mark.parametrize("shape", [(3, 2, 4), (7, 3)])
def test_orthogonal(shape):
    matrix = made(init.Orthogonal(2), *shape).reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-5)


def test_fixed_values():
    assert made(init.Assign([[1, 2], [3, 4]]), 2, 2).tolist() == [[1, 2], [3, 4]]
    assert made(init.Constant(7), dtype="int64") == 7
    ramp = [0.25, 0.75, 0.75, 0.25]
    np.testing.assert_allclose(made(init.Bilinear(), 2, 1, 4, 4)[1, 0], np.outer(ramp, ramp))
    assert np.argwhere(made(init.Dirac(2), 4, 3, 3)).tolist() == [[0, 0, 1], [1, 1, 1], [2, 0, 1], [3, 1, 1]]
    assert made(init.Assign([1, 2]), 3).tolist() == [1, 2]


def test_an_initializer_fills_an_existing_parameter():
    layer = nn.Linear(2, 2)
    init.Constant(4)(layer.weight)
    assert (layer.weight.tolist(), layer.weight.trainable) == ([[4, 4], [4, 4]], True)


def test_global_initializer_yields_to_param_attr():
    init.set_global_initializer(init.Constant(2), init.Constant(3))
    try:
        plain, chosen = nn.LayerNorm(1), nn.Linear(1, 1, init.Constant(5))
    finally:
        init.set_global_initializer(None)
    assert [p.item() for p in plain.parameters() + chosen.parameters()] == [2, 3, 5, 3]
    assert nn.LayerNorm(1).weight.item() == 1


def test_gain():
    assert [init.calculate_gain(name) for name in ("conv2d_transpose", "tanh", "selu")] == [1, 5 / 3, 0.75]
    assert init.calculate_gain("leaky_relu", 1.0) == 1
    with pytest.raises(ValueError, match="gelu"):
        init.calculate_gain("gelu")
