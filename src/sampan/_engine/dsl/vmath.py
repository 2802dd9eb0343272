"""Elementary functions. float32 has vector polynomials; float64 calls the C library lane by lane.

The coefficients, lowest power first, are minimax fits for relative error on the ranges named in each function.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from sampan._engine.core.dtypes import float32, float64, int32
from sampan._engine.dsl.values import V, fma, maximum, minimum, select, unify

_EXP = (0.49999994, 0.16666521, 0.041668277, 0.008368687, 0.0013819825)
_EXPM1 = (0.5, 0.16666672, 0.04166664, 0.008332652, 0.0013889929, 0.00020093776, 2.4821235e-05)
_LOG = (0.3333333, -0.2500082, 0.20001243, -0.1662341, 0.1420154, -0.1315955, 0.12762485, -0.076369405)
_TANH = (-0.3333328, 0.1333141, -0.053737137, 0.020630803, -0.00569578)
_ERF_NEAR = (0.12837917, -0.37612626, 0.11283579, -0.026853347, 0.0051871617, -0.0007997839, 7.806804e-05)
_ERF_FAR = (-1.8496056, -2.638963, -0.84316605, -0.041306876, 0.009569957, -0.001604124, 0.00013335577)
_SIN = (-0.16666655, 0.00833219, -0.0001951842)
_COS = (0.041666646, -0.0013887301, 2.4430658e-05)

_LN2_HIGH = 0.693359375  # has so few bits that its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_HALF_PI_HIGH, _HALF_PI_LOW = 1.5707963267341256, 6.077100506506192e-11
_ROUNDER = 1.5 * 2**23  # adding it leaves a float32's nearest integer in the low bits


def libm(name: str, *operands: V) -> V:
    """A function of the C library, called for each lane."""
    values = unify(*operands)
    result = values[0]
    name += "f" if result.dtype is float32 else ""
    for lane in range(result.lanes):
        result = result.with_lane(lane, result.f.call(name, *[x.lane(lane) for x in values], returns=result.dtype))
    return result


def _float32_only(function: Callable[[V], V]) -> Callable[[V], V]:
    @functools.wraps(function)
    def either(x: V) -> V:
        return function(x) if x.dtype is float32 else libm(function.__name__, x)

    return either


def _polynomial(x: V, coefficients: Sequence[float]) -> V:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = fma(result, x, coefficient)
    return result


def _exp_parts(x: V) -> tuple[V, V]:
    """m and n, where exp(x) = m * 2**n, from a polynomial on |r| <= ln(2) / 2."""
    shifted = fma(x, 1 / math.log(2), _ROUNDER)
    n = shifted - _ROUNDER
    r = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))
    return fma(r * r, _polynomial(r, _EXP), r) + 1, shifted.bits_as(int32) - x.like(_ROUNDER).bits_as(int32)


def _power_of_two(n: V) -> V:
    return ((n + 127) << 23).bits_as(float32)


def _moderate_exp(x: V) -> V:
    """For |x| < 87, or NaN."""
    mantissa, n = _exp_parts(x)
    return mantissa * _power_of_two(n)


@_float32_only
def exp(x: V) -> V:
    vanishes = x < -104  # kept out of the arithmetic, where underflow is slow on some processors
    mantissa, n = _exp_parts(select(vanishes, 0, minimum(89, x)))
    half = n >> 1  # two factors reach the subnormals and infinity
    return select(vanishes, 0, mantissa * _power_of_two(half) * _power_of_two(n - half))


def bounded_exp(x: V) -> V:
    """A quicker `exp` for x below 88, where a subnormal result may as well be 0."""
    return _moderate_exp(maximum(-88, x)) if x.dtype is float32 else exp(x)


@_float32_only
def expm1(x: V) -> V:
    near = fma(x * x, _polynomial(x, _EXPM1), x).intrinsic("copysign", x)
    return select(abs(x) < 0.7, near, exp(x) - 1)


@_float32_only
def log(x: V) -> V:
    """Splits x into 2**n * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2)."""
    subnormal = x < 2.0**-126
    lowest = x.like(math.sqrt(0.5)).bits_as(int32)
    bits = select(subnormal, x * 2.0**23, x).bits_as(int32) - lowest
    n = (bits >> 23).to(float32) - select(subnormal, x.like(23), 0)
    f = ((bits & 0x7FFFFF) + lowest).bits_as(float32) - 1
    small = fma(f * f, fma(f, _polynomial(f, _LOG), -0.5), n * _LN2_LOW)
    special = select(x.eq(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), fma(n, _LN2_HIGH, f + small), special)


@_float32_only
def log1p(x: V) -> V:
    rounded = x + 1
    lost = select((rounded > 0) & (rounded < 2.0**24), (x - (rounded - 1)) / rounded, 0)
    return select(rounded.eq(1), x, log(rounded) + lost)


@_float32_only
def tanh(x: V) -> V:
    size = minimum(10, abs(x))
    square = size * size
    near = fma(size * square, _polynomial(square, _TANH), size)
    return select(size < 0.625, near, 1 - 2 / (_moderate_exp(size + size) + 1)).intrinsic("copysign", x)


def sigmoid(x: V) -> V:
    decay = exp(-abs(x))
    return select(x < 0, decay, 1) / (decay + 1)


@_float32_only
def erf(x: V) -> V:
    """Beyond 1, the polynomial is for log(1 - erf(x))."""
    size = minimum(4, abs(x))
    near = fma(size, _polynomial(size * size, _ERF_NEAR), size)
    far = 1 - _moderate_exp(_polynomial(maximum(0, size - 1), _ERF_FAR))
    return select(size < 1, near, far).intrinsic("copysign", x)


def _sine(x: V, quarter_turns: int, name: str) -> V:
    """Reduces to |r| <= pi / 4 in float64, which is exact enough up to a million."""
    wide = x.to(float64)
    turns = fma(wide, 2 / math.pi, 1.5 * 2**52) - 1.5 * 2**52
    r = fma(turns, -_HALF_PI_LOW, fma(turns, -_HALF_PI_HIGH, wide)).to(float32)
    quadrant, square = turns.to(int32) + quarter_turns, r * r
    sine = fma(r * square, _polynomial(square, _SIN), r).intrinsic("copysign", r)
    cosine = fma(square, fma(square, _polynomial(square, _COS), -0.5), 1)
    value = select((quadrant & 1).eq(0), sine, cosine)
    result = x.f.variable(select((quadrant & 2).eq(0), value, -value))
    huge = abs(x) > 1e6
    with x.f.when(huge.any()):
        result.value = select(huge, libm(name, x), result.value)
    return result.value


@_float32_only
def sin(x: V) -> V:
    return _sine(x, 0, "sin")


@_float32_only
def cos(x: V) -> V:
    return _sine(x, 1, "cos")
