"""Elementwise functions of one tensor."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import dtypes
from sampan._engine.core.dispatch import apply
from sampan._engine.core.fusing import fused
from sampan._engine.core.op import Op
from sampan._engine.ops import arithmetic, basic, elementary, special, transcendental
from sampan._engine.ops import complex as parts
from sampan.framework.dtype import finfo
from sampan.tensor._arguments import as_int
from sampan.tensor._calling import api, inplace, named, of_caller
from sampan.tensor._promotion import converted, floating

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "abs", "abs_", "acos", "acos_", "acosh", "acosh_", "asin", "asin_", "asinh", "asinh_", "atan", "atan_", "atanh",
    "atanh_", "ceil", "ceil_", "conj", "cos", "cos_", "cosh", "cosh_", "erf", "erf_", "erfinv", "erfinv_", "exp",
    "exp_", "expm1", "expm1_", "floor", "floor_", "frac", "frac_", "isfinite", "isinf", "isnan", "log", "log1p",
    "log1p_", "log2", "log2_", "log10", "log10_", "log_", "nan_to_num", "nan_to_num_", "neg", "neg_", "reciprocal",
    "reciprocal_", "round", "round_", "rsqrt", "rsqrt_", "sigmoid", "sigmoid_", "sign", "sin", "sin_", "sinh", "sinh_",
    "sqrt", "sqrt_", "square", "square_", "tan", "tan_", "tanh", "tanh_", "trunc", "trunc_",
]  # fmt: skip


def unary(call: str, compute: Callable[[Any], Any], doc: str, has_out: bool = True) -> Callable[..., Tensor]:
    def plain(x: Tensor, name: str | None = None) -> Tensor:
        return compute(x)

    def with_out(x: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
        return compute(x)

    function: Callable[..., Tensor] = with_out if has_out else plain
    return of_caller(api(named(function, call, doc)))


def _fractional(op: Op, doc: str, has_out: bool = True) -> Callable[..., Tensor]:
    return unary(op.name, lambda x: apply(op, (x if x._type.dtype.inexact else floating(x),)), doc, has_out)


def _whole(op: Op) -> Callable[[Any], Any]:
    """A rounding, which leaves integers as they are."""
    return lambda x: apply(op if x._type.dtype.inexact else ops.copy, (x,))


def _sigmoid(x: Any) -> Any:
    return (
        1 / (1 + transcendental.exp(-x)) if x._type.dtype.kind == "c" else apply(transcendental.sigmoid, (floating(x),))
    )


def direction(x: Any) -> Any:
    """A complex number over its magnitude, or 0."""
    size = parts.modulus(x)
    return x / basic.where(size == 0, math.inf, size)


def _sign(x: Any) -> Any:
    if x._type.dtype.kind != "c":
        return arithmetic.sign(x)
    unit = direction(basic.stop_gradient(x))
    return basic.select(ops.full_like(x == x, value=True), unit, x)  # a gradient of zeros, as for real numbers


def _test(op: Op, either: Callable[[Any, Any], Any], doc: str) -> Callable[..., Tensor]:
    def compute(x: Any) -> Any:
        return either(op(parts.real(x)), op(parts.imag(x))) if x._type.dtype.kind == "c" else apply(op, (x,))

    return unary(op.name, compute, doc, has_out=False)


exp = _fractional(transcendental.exp, "e to the power x.")
expm1 = _fractional(transcendental.expm1, "exp(x) - 1, accurate near 0.")
log = _fractional(transcendental.log, "The natural logarithm.")
log1p = _fractional(transcendental.log1p, "log(1 + x), accurate near 0.")
log2 = _fractional(elementary.log2, "The logarithm to base 2.")
log10 = _fractional(elementary.log10, "The logarithm to base 10.")
sqrt = _fractional(transcendental.sqrt, "The square root.")
rsqrt = _fractional(elementary.rsqrt, "1 / sqrt(x).")
reciprocal = _fractional(elementary.reciprocal, "1 / x.", has_out=False)
sigmoid = unary("sigmoid", _sigmoid, "1 / (1 + exp(-x)).")
erf = _fractional(transcendental.erf, "The error function.", has_out=False)
erfinv = _fractional(special.erfinv, "The inverse of the error function.", has_out=False)
sin = _fractional(transcendental.sin, "The sine.")
cos = _fractional(transcendental.cos, "The cosine.")
tan = _fractional(elementary.tan, "The tangent.", has_out=False)
asin = _fractional(elementary.asin, "The inverse sine.", has_out=False)
acos = _fractional(elementary.acos, "The inverse cosine.")
atan = _fractional(elementary.atan, "The inverse tangent.", has_out=False)
sinh = _fractional(elementary.sinh, "The hyperbolic sine.")
cosh = _fractional(elementary.cosh, "The hyperbolic cosine.")
tanh = _fractional(transcendental.tanh, "The hyperbolic tangent.")
asinh = _fractional(elementary.asinh, "The inverse hyperbolic sine.", has_out=False)
acosh = _fractional(elementary.acosh, "The inverse hyperbolic cosine.")
atanh = _fractional(elementary.atanh, "The inverse hyperbolic tangent.")

abs = unary("abs", lambda x: (parts.modulus if x._type.dtype.kind == "c" else arithmetic.abs_)(x), "The magnitude.")
sign = unary("sign", _sign, "-1, 0 or 1, or a complex number's direction.")
neg = unary("neg", arithmetic.negative, "-x.", has_out=False)
square = unary("square", lambda x: apply(elementary.square, (x,)), "x times x.", has_out=False)
floor = unary("floor", _whole(arithmetic.floor), "Rounds down.")
ceil = unary("ceil", _whole(arithmetic.ceil), "Rounds up.")
frac = unary("frac", lambda x: x - trunc(x), "What `trunc` leaves over.")
conj = unary("conj", lambda x: (parts.conj if x._type.dtype.kind == "c" else ops.copy)(x), "The conjugate.", False)
isnan = _test(elementary.isnan, lambda a, b: a | b, "Which elements are NaN.")
isinf = _test(elementary.isinf, lambda a, b: a | b, "Which elements are infinite.")
isfinite = _test(elementary.isfinite, lambda a, b: a & b, "Which elements are neither NaN nor infinite.")


@api
def trunc(input: Tensor, name: str | None = None) -> Tensor:
    """Rounds towards zero."""
    return _whole(arithmetic.trunc)(input)


@api
def round(x: Tensor, decimals: int = 0, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Rounds to the nearest number with so many decimals. Ties go to the even one."""
    decimals = as_int("round", "decimals", decimals)
    if x.dtype.kind == "c":
        return parts.complex_(round(parts.real(x), decimals), round(parts.imag(x), decimals))
    if decimals == 0 or (decimals > 0 and not x.dtype.inexact):
        return _whole(arithmetic.round_)(x)
    Arguments("round").require(-308 <= decimals <= 308, "decimals", decimals, "between -308 and 308")
    return _to_decimals(x, decimals=decimals)


@fused("round")
def _to_decimals(x: Tensor, *, decimals: int) -> Tensor:
    wide = x if x.dtype is dtypes.float32 and -38 <= decimals <= 38 else converted(x, dtypes.float64)
    unit = 10.0 ** math.fabs(decimals)
    if decimals < 0:
        return converted(arithmetic.round_(wide / unit) * unit, x.dtype)
    scaled = arithmetic.round_(wide * unit)  # a number that overflows here has no such decimals to lose
    return converted(basic.select(elementary.isinf(scaled), basic.stop_gradient(wide), scaled / unit), x.dtype)


@api
def nan_to_num(
    x: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None, name: str | None = None
) -> Tensor:
    """Replaces NaN and the infinities, these by default with the dtype's limits."""
    if x.dtype.kind == "c":
        return parts.complex_(*[nan_to_num(part(x), nan, posinf, neginf) for part in (parts.real, parts.imag)])
    if x.dtype.kind != "f":
        return ops.copy(x)
    limit = finfo(x.dtype).max
    result = x.masked_fill(isnan(x), nan)  # first, or FLAGS_check_nan_inf would stop at the steps before it
    result = result.masked_fill(x == math.inf, limit if posinf is None else posinf)
    return result.masked_fill(x == -math.inf, -limit if neginf is None else neginf)


exp_, expm1_, log_, log1p_, log2_, log10_ = map(inplace, (exp, expm1, log, log1p, log2, log10))
sqrt_, rsqrt_, reciprocal_, sigmoid_, erf_, erfinv_ = map(inplace, (sqrt, rsqrt, reciprocal, sigmoid, erf, erfinv))
sin_, cos_, tan_, asin_, acos_, atan_ = map(inplace, (sin, cos, tan, asin, acos, atan))
sinh_, cosh_, tanh_, asinh_, acosh_, atanh_ = map(inplace, (sinh, cosh, tanh, asinh, acosh, atanh))
abs_, neg_, square_, floor_, ceil_, frac_ = map(inplace, (abs, neg, square, floor, ceil, frac))
trunc_, round_, nan_to_num_ = inplace(trunc), inplace(round), inplace(nan_to_num)
