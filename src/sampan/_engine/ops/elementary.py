"""The less common elementwise functions, and short formulas that Paddle records as one op."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan._engine.core import dtypes
from sampan._engine.core.dtypes import FLOATS, INEXACT
from sampan._engine.core.op import Op, composite, elementwise
from sampan._engine.dsl import V, vmath
from sampan._engine.ops.arithmetic import abs_, maximum, minimum, sign
from sampan._engine.ops.basic import cast_like, scalar_like, select, stop_gradient, where
from sampan._engine.ops.complex import conjugate, modulus
from sampan._engine.ops.logic import equal, not_equal
from sampan._engine.ops.transcendental import log, sin, sqrt, tanh


def _from_libm(name: str, reference: np.ufunc, slope: Callable[[Any], Any]) -> Op:
    def element(x: V) -> V:
        return vmath.libm(name, x)

    element.__name__ = name
    op = elementwise(INEXACT, reference)(element)
    op.derivative(lambda dy, *, x: dy * conjugate(slope(x)))
    return op


def _atan_slope(x: Any) -> Any:
    if x.dtype.kind != "c":
        return 1 / (1 + x * x)
    far = modulus(x) >= math.inf  # whose square would be NaN
    return where(far, 0, 1 / (1 + where(far, 0, x) * where(far, 0, x)))


tan: Op = _from_libm("tan", np.tan, lambda x: 1 + tan(x) ** 2)
asin = _from_libm("asin", np.arcsin, lambda x: 1 / sqrt(1 - x * x))
acos = _from_libm("acos", np.arccos, lambda x: -1 / sqrt(1 - x * x))
atan = _from_libm("atan", np.arctan, _atan_slope)
sinh: Op = _from_libm("sinh", np.sinh, lambda x: cosh(x))
cosh: Op = _from_libm("cosh", np.cosh, sinh)
asinh = _from_libm("asinh", np.arcsinh, lambda x: 1 / sqrt(x * x + 1))
acosh = _from_libm("acosh", np.arccosh, lambda x: 1 / (sqrt(x - 1) * sqrt(x + 1)))
atanh = _from_libm("atanh", np.arctanh, lambda x: 1 / (1 - x * x))
# Not log(x) times a constant, since programs floor these and need them exact at powers.
log2 = _from_libm("log2", np.log2, lambda x: math.log2(math.e) / x)
log10 = _from_libm("log10", np.log10, lambda x: math.log10(math.e) / x)


@elementwise(FLOATS, np.arctan2)
def atan2(x: V, y: V) -> V:
    return vmath.libm("atan2", x, y)


@atan2.derivative
def _(dy: Any, *, x: Any, y: Any) -> Any:
    """Zero at the origin and at infinity. The operands are scaled, so that their squares stay in range."""
    size = stop_gradient(maximum(abs_(x), abs_(y)))
    flat = (size <= 0) | (size >= math.inf)
    size = where(flat, 1, size)
    x, y = where(flat, 1, x) / size, where(flat, 1, y) / size
    share = where(flat, 0, dy) / ((x * x + y * y) * size)
    return share * y, -share * x


@composite()
def logit(x: Any) -> Any:
    return log(x / (1 - x))


logit.derivative(lambda dy, *, x: dy / (x * (1 - x)))


@composite()
def sinc(x: Any) -> Any:
    """Near 0 it is the Taylor series, since the quotient's derivatives cancel badly there."""
    angle = x * math.pi
    near = abs_(angle) < (0.05 if x.dtype is dtypes.float64 else 0.5)
    square, safe = where(near, angle, 0) ** 2, where(near | isinf(x), 1, angle)
    series = 1 - square / 6 * (1 - square / 20 * (1 - square / 42 * (1 - square / 72)))
    return select(near, series, where(isinf(x), 0, sin(safe) / safe))


@composite()
def stanh(x: Any, inner: Any, outer: Any) -> Any:
    return tanh(x * inner) * outer


@composite()
def real_angle(x: Any) -> Any:
    return (abs_(direction := sign(x)) - direction) * (math.pi / 2)


@composite()
def heaviside(x: Any, y: Any) -> Any:
    return select(equal(x, scalar_like(x, value=0)), y, where(x > 0, sign(x), 0))


@composite()
def square(x: Any) -> Any:
    return x * x


square.derivative(lambda dy, *, x: dy * 2 * conjugate(x))


@composite()
def reciprocal(x: Any) -> Any:
    return 1 / x


reciprocal.derivative(lambda dy, *, out: -dy * conjugate(out * out))


@composite()
def rsqrt(x: Any) -> Any:
    return 1 / sqrt(x)


rsqrt.derivative(lambda dy, *, out: dy * -0.5 * conjugate(out * out * out))


@composite()
def scale(x: Any, factor: Any, bias: Any) -> Any:
    """The factor and the bias may be wider than x, since a half cannot hold every useful factor."""
    return cast_like(cast_like(x, factor) * factor + bias, x)


@composite()
def clip(x: Any, low: Any, high: Any) -> Any:
    """Either bound may be absent. An element on a bound keeps its whole gradient."""
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


@clip.derivative
def _(dy: Any, *, x: Any, low: Any, high: Any) -> Any:
    d_low = d_high = None
    if high is not None:
        above = (x if low is None else maximum(x, low)) > high
        dy, d_high = where(above, 0, dy), where(above, dy, 0)
    if low is not None:
        dy, d_low = where(x < low, 0, dy), where(x < low, dy, 0)
    return dy, d_low, d_high


clip.broadcasts = True


@composite()
def lerp(x: Any, y: Any, weight: Any) -> Any:
    """Measured from the nearer end, so that weights of 0 and 1 are exact."""
    return select(weight < 0.5, x + weight * (y - x), y - (1 - weight) * (y - x))


@composite(differentiable=False)
def isnan(x: Any) -> Any:
    return not_equal(x, x)


@composite(differentiable=False)
def isinf(x: Any) -> Any:
    return equal(abs_(x), scalar_like(x, value=math.inf)) if x.dtype in dtypes.FLOATS else isnan(x)


@composite(differentiable=False)
def isfinite(x: Any) -> Any:
    return abs_(x) < math.inf if x.dtype in dtypes.FLOATS else equal(x, x)
