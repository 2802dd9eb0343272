"""Functions of one variable with few options, or none."""

from __future__ import annotations

from collections.abc import Callable

from sampan import tensor as _tensor
from sampan._checks import Arguments
from sampan.fluid.layers._calls import layer, legacy
from sampan.nn import functional
from sampan.tensor import Tensor
from sampan.tensor._calling import named

__all__ = [
    "abs", "acos", "asin", "atan", "ceil", "cos", "cumsum", "erf", "exp", "floor", "gelu", "hard_shrink", "logsigmoid",
    "reciprocal", "round", "rsqrt", "sigmoid", "sin", "softplus", "softshrink", "softsign", "sqrt", "square", "tanh",
    "tanh_shrink", "thresholded_relu",
]  # fmt: skip


def _unary(call: str, apply: Callable[[Tensor], Tensor] | None = None, doc: str = "") -> Callable[..., Tensor]:
    operation = apply or getattr(_tensor, call)

    def function(x: Tensor, name: str | None = None) -> Tensor:
        return operation(x)

    return layer(named(function, call, doc or f"{call} of each element."))


def _ties_away(x: Tensor) -> Tensor:
    whole = x.trunc()
    return _tensor.where((x - whole).abs() >= 0.5, whole + x.sign(), whole)


abs, ceil, floor, exp, reciprocal = map(_unary, ("abs", "ceil", "floor", "exp", "reciprocal"))
sqrt, rsqrt, square, tanh = map(_unary, ("sqrt", "rsqrt", "square", "tanh"))
sin, cos, asin, acos, atan = map(_unary, ("sin", "cos", "asin", "acos", "atan"))
sigmoid, logsigmoid = _unary("sigmoid", functional.sigmoid), _unary("logsigmoid", functional.log_sigmoid)
softplus, softsign = _unary("softplus", functional.softplus), _unary("softsign", functional.softsign)
tanh_shrink = _unary("tanh_shrink", functional.tanhshrink, "x - tanh(x).")
round = _unary("round", _ties_away, "The nearest whole number. A tie goes away from 0.")


@layer
def erf(x: Tensor) -> Tensor:
    """The error function."""
    return _tensor.erf(x)


@layer
def gelu(x: Tensor, approximate: bool = False) -> Tensor:
    """x times the normal distribution's function of x."""
    return functional.gelu(x, approximate)


@layer
def softshrink(x: Tensor, alpha: float | None = None) -> Tensor:
    """x moved towards 0 by `alpha`, by default 0.5."""
    return functional.softshrink(x, 0.5 if alpha is None else alpha)


@layer
def hard_shrink(x: Tensor, threshold: float | None = None) -> Tensor:
    """x, or 0 within `threshold` of 0. That is by default 0.5."""
    return functional.hardshrink(x, 0.5 if threshold is None else threshold)


@layer
def thresholded_relu(x: Tensor, threshold: float | None = None) -> Tensor:
    """x, or 0 up to `threshold`, by default 1."""
    return functional.thresholded_relu(x, 1.0 if threshold is None else threshold)


@layer
def cumsum(x: Tensor, axis: int | None = None, exclusive: bool | None = None, reverse: bool | None = None) -> Tensor:
    """Running sums along an axis, by default the last. `exclusive` leaves each element out of its own."""
    axis = -1 if axis is None else axis
    Arguments("cumsum").require(-x.ndim <= axis < x.ndim, "axis", axis, f"an axis of {list(x.shape)}")
    return legacy("cumsum", {"X": x}, axis=axis, exclusive=bool(exclusive), reverse=bool(reverse))
