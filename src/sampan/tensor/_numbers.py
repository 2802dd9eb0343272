"""Elementwise functions on how numbers are made up: signs, angles, exponents, bits and divisors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sampan._engine import ops
from sampan._engine.core import dtypes, errors
from sampan._engine.core.fusing import fused
from sampan._engine.core.modes import mode
from sampan._engine.core.tensor import scalar
from sampan._engine.ops import arithmetic, basic, elementary, pairwise
from sampan._engine.ops import complex as parts
from sampan.framework._dtypes import default
from sampan.tensor._binary import Operand
from sampan.tensor._calling import api, inplace, named
from sampan.tensor._promotion import converted, floating, promote
from sampan.tensor._unary import direction, unary

if TYPE_CHECKING:
    from sampan.tensor import Tensor
    from sampan.tensor import Tensor as TypedTensor

__all__ = [
    "angle", "bitwise_left_shift", "bitwise_left_shift_", "bitwise_right_shift", "bitwise_right_shift_", "copysign",
    "copysign_", "deg2rad", "fmax", "fmin", "frexp", "gcd", "gcd_", "heaviside", "hypot", "hypot_", "isneginf",
    "isposinf", "isreal", "lcm", "lcm_", "ldexp", "ldexp_", "logaddexp", "negative", "nextafter", "positive", "rad2deg",
    "sgn", "signbit",
]  # fmt: skip


def _pairwise(call: str, compute: Callable[[Any, Any], Any], doc: str, floats: bool = False) -> Callable[..., Tensor]:
    def function(x: Tensor, y: Operand, name: str | None = None) -> Tensor:
        a, b = promote(call, x, y)
        return compute(floating(a), floating(b)) if floats else compute(a, b)

    return api(named(function, call, doc))


def _with_sign(x: Any, y: Any) -> Any:
    if x.dtype.inexact:
        return pairwise.copysign(x, y)
    return basic.select((x < 0) ^ (y < 0), -x, x) if x.dtype.kind == "i" else ops.copy(x)


def _least_multiple(x: Any, y: Any) -> Any:
    divisor = pairwise.gcd(x, y)
    return abs(x // basic.where(divisor == 0, 1, divisor) * y)


fmax = _pairwise("fmax", lambda x, y: basic.select((x >= y) | (y != y), x, y), "The larger of each pair, if not NaN.")
fmin = _pairwise("fmin", lambda x, y: basic.select((x <= y) | (y != y), x, y), "The smaller of each pair, if not NaN.")
heaviside = _pairwise("heaviside", elementary.heaviside, "1 where x is positive, y where it is 0, and otherwise 0.")
copysign = _pairwise("copysign", _with_sign, "The magnitude of x with the sign of y.")
nextafter = _pairwise("nextafter", pairwise.nextafter, "The next number that the dtype holds, from x towards y.")
hypot = _pairwise("hypot", pairwise.hypot, "sqrt(x * x + y * y), without overflow.", floats=True)
logaddexp = _pairwise("logaddexp", pairwise.logaddexp, "log(exp(x) + exp(y)), without overflow.", floats=True)
gcd = _pairwise("gcd", pairwise.gcd, "The greatest common divisor.")
lcm = _pairwise("lcm", _least_multiple, "The least common multiple.")

deg2rad = unary("deg2rad", lambda x: floating(x) * (math.pi / 180), "Degrees as radians.", False)
rad2deg = unary("rad2deg", lambda x: floating(x) * (180 / math.pi), "Radians as degrees.", False)


def _not_boolean(call: str, x: Tensor) -> Tensor:
    if x.dtype is dtypes.bool_:
        raise errors.invalid_type(call, "booleans have no sign. Use astype(), or logical_not to invert them.")
    return x


positive = unary("positive", lambda x: _not_boolean("positive", x), "The tensor itself.", False)
negative = unary("negative", lambda x: -_not_boolean("negative", x), "-x.", False)


@api
def signbit(x: TypedTensor, name: str | None = None) -> Tensor:
    """Which elements have their sign set, as -0.0 has."""
    return (pairwise.copysign(scalar(1, x.dtype), x) if x.dtype.inexact else x) < 0


@api
def isposinf(x: TypedTensor, name: str | None = None) -> Tensor:
    """Which elements are positive infinity."""
    return x >= math.inf


@api
def isneginf(x: TypedTensor, name: str | None = None) -> Tensor:
    """Which elements are negative infinity."""
    return x <= -math.inf


@api
def isreal(x: TypedTensor, name: str | None = None) -> Tensor:
    """Which elements have no imaginary part."""
    return parts.imag(x) == 0 if x.dtype.kind == "c" else ops.full_like(converted(x, dtypes.bool_), value=True)


@api
def sgn(x: Tensor, name: str | None = None) -> Tensor:
    """x over its magnitude, or 0. Unlike `sign`, it has a complex gradient, and takes no integers."""
    if not x.dtype.inexact:
        raise errors.invalid_type("sgn", f"x must be floating or complex, but is {x.dtype.label}. Use sign().")
    return direction(x) if x.dtype.kind == "c" else arithmetic.sign(x)


@api
def angle(x: Tensor, name: str | None = None) -> Tensor:
    """The argument of each number, in radians. That of a negative real number is pi."""
    if x.dtype.kind != "c":
        return elementary.real_angle(floating(x))
    x = basic.where(x == 0, 1, x)  # so that either zero has the angle 0, and no slope
    return elementary.atan2(parts.imag(x), parts.real(x))


@fused("ldexp")
def _times_power_of_two(x: Any, exponent: Any) -> Any:
    """In two steps, since the power alone may overflow where the product does not."""
    half = arithmetic.trunc(basic.stop_gradient(exponent).clip(-4096, 4096) * 0.5)
    return x * 2**half * 2 ** (exponent - half)


@fused("ldexp")
def _times_whole_power(x: Any, exponent: Any) -> Any:
    """For float32. The power is a product of repeated squares in float64, which is exact and calls no `pow`."""
    exponent = converted(converted(exponent, dtypes.float32).clip(-511, 511), dtypes.int32)
    size, base = exponent.abs(), basic.where(exponent < 0, 0.5, scalar(2, dtypes.float64))
    result = converted(x, dtypes.float64)
    for bit in range(9):
        result, base = result * basic.where(size & (1 << bit) != 0, base, 1), base * base
    return converted(result, dtypes.float32)


@api
def ldexp(x: TypedTensor, y: TypedTensor, name: str | None = None) -> Tensor:
    """x times 2 to the power y, in float64 if either is, and otherwise in the default dtype."""
    dtype = dtypes.float64 if dtypes.float64 in (x.dtype, y.dtype) else default.dtype
    if y.dtype in dtypes.INTEGERS and dtype is dtypes.float32 and mode.tracer is None:
        return _times_whole_power(converted(x, dtype), y)
    return _times_power_of_two(converted(x, dtype), converted(y, dtype))


@api
def frexp(x: Tensor, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The mantissa, of magnitude in [0.5, 1), and the exponent that `ldexp` makes x from."""
    if x.dtype not in (dtypes.float32, dtypes.float64):
        raise errors.invalid_type("frexp", f"x must be float32 or float64, but is {x.dtype.label}. Use astype().")
    size = abs(basic.stop_gradient(x))
    size = basic.where((size > 0) & (size < math.inf), size, 0.5)
    guess = arithmetic.floor(elementary.log2(size))  # one too many, just below a power of two
    exponent = guess + converted(_times_power_of_two(size, -guess) >= 1, x.dtype)
    return _times_power_of_two(x, -exponent), exponent


def shifted(call: str, x: Any, y: Any, kind: str) -> Tensor:
    if isinstance(x, float) or isinstance(y, float):
        raise errors.invalid_type(call, "only integers can be shifted, and only by integers, but one is a float.")
    return pairwise.shift(*promote(call, x, y), kind=kind)


@api
def bitwise_left_shift(
    x: Tensor, y: Operand, is_arithmetic: bool = True, out: Tensor | None = None, name: str | None = None
) -> Tensor:
    """x << y. To the left, arithmetic and logical shifts are the same."""
    return shifted("bitwise_left_shift", x, y, "left")


@api
def bitwise_right_shift(
    x: Tensor, y: Operand, is_arithmetic: bool = True, out: Tensor | None = None, name: str | None = None
) -> Tensor:
    """x >> y. An arithmetic shift brings in copies of the sign bit, and a logical one zeros."""
    return shifted("bitwise_right_shift", x, y, "arithmetic" if is_arithmetic else "logical")


@api
def bitwise_left_shift_(
    x: Tensor, y: Operand, is_arithmetic: bool = True, out: Tensor | None = None, name: str | None = None
) -> Tensor:
    """`bitwise_left_shift`, written into `x`."""
    return _left_in_place(x, y)


@api
def bitwise_right_shift_(
    x: Tensor, y: Operand, is_arithmetic: bool = True, out: Tensor | None = None, name: str | None = None
) -> Tensor:
    """`bitwise_right_shift`, written into `x`."""
    return _right_in_place(x, y, is_arithmetic)


_left_in_place, _right_in_place = inplace(bitwise_left_shift), inplace(bitwise_right_shift)
copysign_, hypot_, gcd_, lcm_, ldexp_ = map(inplace, (copysign, hypot, gcd, lcm, ldexp))
