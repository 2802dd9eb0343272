"""What the comparison with Paddle cannot show: accuracy, and the places where Paddle is wrong or refuses."""

import importlib
import sys
import types

import numpy as np
import pytest
from scipy import special

import sampan as paddle
from ops.harness import running

RNG = np.random.default_rng(0)
SIGNED = np.concatenate([RNG.uniform(-30, 30, 2000), 10 ** RNG.uniform(-8, 1.9, 2000)])
POSITIVE = np.abs(SIGNED)
UNIT = np.concatenate([RNG.uniform(-1, 1, 2000), 1 - 10 ** RNG.uniform(-15, 0, 2000), [-1, 0, 1]])
SHAPES = 10 ** RNG.uniform(-3, 5.5, 2000)
LIMITS = np.abs(SHAPES + 1.2 * np.sqrt(SHAPES) * RNG.standard_normal(2000))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float64", 1e-14)])
@pytest.mark.parametrize(
    ("name", "points"), [("i0", SIGNED), ("i1e", SIGNED), ("erfinv", UNIT), ("digamma", POSITIVE), ("gammaln", SIGNED)]
)
def test_special_functions_are_accurate(name, points, dtype, tolerance):
    x = points.astype(dtype)
    found, wanted = getattr(paddle, name)(paddle.to_tensor(x)).numpy(), getattr(special, name)(x.astype(float))
    np.testing.assert_allclose(found, wanted, tolerance, tolerance * ("gamma" in name))


def test_high_polygammas_and_incomplete_gammas_are_accurate():
    with running("reference"):
        for n in (2, 5, 20):
            found = paddle.polygamma(paddle.to_tensor(SIGNED), n).numpy()
            np.testing.assert_allclose(found, special.polygamma(n, SIGNED), 1e-11)
        for name in ("gammainc", "gammaincc"):
            found = getattr(paddle, name)(paddle.to_tensor(SHAPES), paddle.to_tensor(LIMITS)).numpy()
            np.testing.assert_allclose(found, getattr(special, name)(SHAPES, LIMITS), 1e-7)
    huge = paddle.to_tensor([1e30], "float64")  # a series would take 1e15 steps
    assert paddle.gammainc(huge, huge).item() == pytest.approx(0.5)


@pytest.fixture
def t():
    with running("reference"):
        yield lambda values, dtype=None: paddle.to_tensor(values, dtype)


def test_extreme_operands_do_not_overflow(t):
    assert paddle.hypot(t([3e30]), t([4e30])).item() == pytest.approx(5e30)
    assert paddle.logaddexp(t([np.inf, -np.inf]), t([np.inf, -np.inf])).tolist() == [np.inf, -np.inf]
    assert paddle.lcm(t([2**40]), t([3 * 2**40])).item() == 3 * 2**40
    assert paddle.median(t([3e38, 3e38])).item() == pytest.approx(3e38)
    assert paddle.gammainc(t([9.0]), t([0.01])).item() == pytest.approx(special.gammainc(9, 0.01), rel=1e-5, abs=0)


def test_frexp_is_exact_and_ldexp_undoes_it(t):
    x = np.array([3.4e38, 1e-45, -(2.0**24) + 1, 2.0**24, 0, -np.inf], np.float32)
    mantissa, exponent = paddle.frexp(t(x))
    assert [mantissa.tolist(), exponent.tolist()] == [each.tolist() for each in np.frexp(x)]
    assert paddle.ldexp(mantissa, exponent).tolist() == x.tolist()


def test_a_long_sort_orders_nan_and_zeros_as_a_short_one(t):
    x = RNG.choice(np.array([np.nan, -np.nan, 0.0, -0.0, -np.inf, np.inf, -1.5, 1e-42], np.float32), 3000)
    ranks = np.nan_to_num(x.astype(float), nan=9, posinf=8, neginf=-8)
    assert paddle.argsort(t(x)).tolist() == np.argsort(ranks, kind="stable").tolist()
    assert paddle.argsort(t(x), descending=True).tolist() == np.argsort(-ranks, kind="stable").tolist()


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x: paddle.renorm(x, 3.0, 0, 1.2), "float64"),
        (lambda x: paddle.vander(x[0], 4), "float64"),
        (lambda x: paddle.lerp(x[0], x[1], x[0] * x[1]), "float64"),
        (lambda x: paddle.baddbmm(x[:1], x[None, :, :2], x[None]), "float64"),
        (lambda x: paddle.acosh(x * (1j - 1)).real(), "complex128"),
        (lambda x: paddle.prod(x * (1j - 1), 1).real(), "complex128"),
    ],
)
def test_gradients_that_paddle_cannot_vouch_for(t, function, dtype):
    point, move = np.random.default_rng(1).uniform(0.2, 1.5, (2, 2, 3)).astype(dtype)
    x = paddle.to_tensor(point, stop_gradient=False)
    function(x).sum().backward()
    rise = function(t(point + 1e-6 * move)).sum() - function(t(point - 1e-6 * move)).sum()
    assert np.vdot(x.grad.numpy(), move).real == pytest.approx(rise.item() / 2e-6, rel=1e-5)


@pytest.mark.parametrize("function", [paddle.amax, paddle.amin, paddle.argmax, paddle.argmin])
def test_an_empty_axis_has_no_extreme(function):
    with pytest.raises(ValueError, match="no element"):
        function(paddle.zeros([0, 3]), 0)


def test_the_torch_proxy_comes_and_goes(t, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", real := types.ModuleType("torch"))
    with paddle.use_compat_guard():
        torch, functional = map(importlib.import_module, ("torch", "torch.nn.functional"))
        assert torch.max(torch.tensor([[1.0, 4.0]]), dim=1).indices.tolist() == [1]
        assert torch.nn.Linear(3, 2).weight.shape == [2, 3]
        assert functional.relu is paddle.nn.functional.relu
        with pytest.raises(ModuleNotFoundError, match=r"torch\.nothing"):
            importlib.import_module("torch.nothing")
        with paddle.use_compat_guard(enable=False):
            assert importlib.import_module("torch") is real
    assert [name for name in sys.modules if name.split(".")[0] == "torch"] == ["torch"]
    assert sys.modules["torch"] is real
    with pytest.raises(NotImplementedError, match="scope"):
        paddle.enable_compat(scope="triton")
