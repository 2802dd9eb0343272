"""Activation functions. Each rule fixes the slope at a kink as Paddle does, and asks for `out` where that will do."""

from __future__ import annotations

import math
from typing import Any

from sampan._engine.core import dtypes, types
from sampan._engine.core.op import composite
from sampan._engine.ops.arithmetic import abs_, maximum, minimum
from sampan._engine.ops.basic import cast_like, scalar_like, stop_gradient, where
from sampan._engine.ops.complex import conjugate, modulus, real_part
from sampan._engine.ops.reductions import reduce_max, reduce_sum
from sampan._engine.ops.shapes import reshape
from sampan._engine.ops.transcendental import erf, exp, expm1, log, log1p, sigmoid, tanh


def floating(call: str, *tensors: Any) -> Any:
    """The first tensor, once all are known to have one float type."""
    types.common_dtype(call, dtypes.FLOATS, *[None if tensor is None else tensor._type for tensor in tensors])
    return tensors[0]


def per_channel(values: Any, rank: int, axis: int) -> Any:
    """A vector, shaped to broadcast along one axis."""
    return reshape(values, shape=tuple(values._type.size if at == axis else 1 for at in range(rank)))


def _clip(x: Any, low: float, high: float) -> Any:
    return where(x < low, low, where(x > high, high, x))


def _between(dy: Any, x: Any, low: float, high: float) -> Any:
    return where((x > low) & (x < high), dy, 0)


@composite()
def relu(x: Any) -> Any:
    return maximum(floating("relu", x), scalar_like(x, value=0))


relu.derivative(lambda dy, *, out: where(out > 0, dy, 0))


@composite()
def relu6(x: Any) -> Any:
    return _clip(floating("relu6", x), 0, 6)


relu6.derivative(lambda dy, *, out: _between(dy, out, 0, 6))


@composite()
def hardtanh(x: Any, *, low: float, high: float) -> Any:
    return _clip(floating("hardtanh", x), low, high)


hardtanh.derivative(lambda dy, *, x, low, high: _between(dy, x, low, high))


@composite()
def hardsigmoid(x: Any, *, slope: float, offset: float) -> Any:
    return _clip(floating("hardsigmoid", x) * slope + offset, 0, 1)


hardsigmoid.derivative(lambda dy, *, out, slope: _between(dy * slope, out, 0, 1))


@composite()
def hardswish(x: Any) -> Any:
    if x.dtype.kind == "c":
        return where(real_part(x) <= -3, 0, where(real_part(x) >= 3, x, x * (x + 3) * (1 / 6)))
    return floating("hardswish", x) * _clip(x + 3, 0, 6) * (1 / 6)


@hardswish.derivative
def _(dy: Any, *, x: Any) -> Any:
    return where(real_part(x) <= -3, 0, where(real_part(x) >= 3, dy, dy * conjugate(x * (1 / 3) + 0.5)))


@composite()
def leaky_relu(x: Any, *, slope: float) -> Any:
    return where(floating("leaky_relu", x) < 0, x * slope, x)


leaky_relu.derivative(lambda dy, *, x, slope: where(x < 0, dy * slope, dy))


@composite()
def prelu(x: Any, weight: Any, *, axis: int) -> Any:
    """The weight holds one slope, or one for each position along `axis`."""
    return where(floating("prelu", x, weight) > 0, x, x * per_channel(weight, x.ndim, axis))


@composite()
def thresholded_relu(x: Any, *, threshold: float, value: float) -> Any:
    return where(floating("thresholded_relu", x) <= threshold, value, x)


@composite()
def hardshrink(x: Any, *, threshold: float) -> Any:
    return where(abs_(floating("hardshrink", x)) < threshold, 0, x)


@composite()
def softshrink(x: Any, *, threshold: float) -> Any:
    return where(abs_(floating("softshrink", x)) <= threshold, 0, where(x > 0, x - threshold, x + threshold))


@composite()
def tanhshrink(x: Any) -> Any:
    return floating("tanhshrink", x) - tanh(x)


@composite()
def softsign(x: Any) -> Any:
    if x.dtype.kind == "c":
        return x / cast_like(1 + modulus(x), x)
    return floating("softsign", x) / (1 + abs_(x))


def _exponential_below_zero(x: Any, alpha: float, rate: float = 1) -> Any:
    # Positive values never reach the exponential: its overflow would turn their gradient into 0 * inf.
    return where(x > 0, x, alpha * expm1(where(x > 0, 0, x) * rate))


def _exponential_slope(dy: Any, x: Any, alpha: float, rate: float = 1) -> Any:
    return where(x > 0, dy, dy * (alpha * rate) * exp(where(x > 0, 0, x) * rate))


@composite()
def elu(x: Any, *, alpha: float) -> Any:
    return _exponential_below_zero(floating("elu", x), alpha)


elu.derivative(lambda dy, *, x, alpha: _exponential_slope(dy, x, alpha))


@composite()
def selu(x: Any, *, scale: float, alpha: float) -> Any:
    return scale * _exponential_below_zero(floating("selu", x), alpha)


selu.derivative(lambda dy, *, x, scale, alpha: _exponential_slope(dy * scale, x, alpha))


@composite()
def celu(x: Any, *, alpha: float) -> Any:
    return _exponential_below_zero(floating("celu", x), alpha, 1 / alpha)


celu.derivative(lambda dy, *, x, alpha: _exponential_slope(dy, x, alpha, 1 / alpha))

_CUBIC, _STEEPNESS = 0.044715, 2 * math.sqrt(2 / math.pi)


def _gelu_gate(x: Any, approximate: bool) -> Any:
    """The normal distribution function. (1 + tanh(u)) / 2 is sigmoid(2 u)."""
    if approximate:
        return sigmoid(x * (_STEEPNESS + _STEEPNESS * _CUBIC * (x * x)))
    return 0.5 + 0.5 * erf(x * math.sqrt(0.5))


@composite()
def gelu(x: Any, *, approximate: bool) -> Any:
    return floating("gelu", x) * _gelu_gate(x, approximate)


@gelu.derivative
def _(dy: Any, *, x: Any, approximate: bool) -> Any:
    gate = _gelu_gate(x, approximate)
    if approximate:
        square = where(x * x > 1e4, 0, x * x)  # the gate is flat out there, and an overflow would make 0 * inf
        density = gate * (1 - gate) * (_STEEPNESS + 3 * _STEEPNESS * _CUBIC * square)
    else:
        density = exp(-0.5 * (x * x)) * (1 / math.sqrt(2 * math.pi))
    return dy * (gate + x * density)


@composite()
def silu(x: Any) -> Any:
    return (x if x.dtype.kind == "c" else floating("silu", x)) * sigmoid(x)


@silu.derivative
def _(dy: Any, *, x: Any) -> Any:
    gate = sigmoid(conjugate(x))
    return dy * gate * (1 + conjugate(x) * (1 - gate))


@composite()
def log_sigmoid(x: Any) -> Any:
    if x.dtype.kind == "c":
        lower = where(real_part(x) < 0, x, 0)
        return lower - log1p(exp(2 * lower - x))
    return minimum(floating("log_sigmoid", x), scalar_like(x, value=0)) - log1p(exp(-abs_(x)))


log_sigmoid.derivative(lambda dy, *, x: dy * sigmoid(-conjugate(x)))


@composite()
def softplus(x: Any, *, beta: float, threshold: float) -> Any:
    if x.dtype.kind == "c":
        return where(real_part(x) * beta > threshold, x, log1p(exp(x * beta)) * (1 / beta))
    return where(floating("softplus", x) * beta > threshold, x, log_sigmoid(x * -beta) * (-1 / beta))


@softplus.derivative
def _(dy: Any, *, x: Any, beta: float, threshold: float) -> Any:
    return where(real_part(x) * beta > threshold, dy, dy * sigmoid(conjugate(x) * beta))


@composite()
def mish(x: Any) -> Any:
    return floating("mish", x) * tanh(softplus(x, beta=1, threshold=20))


def _peak(x: Any, axes: tuple[int, ...]) -> Any:
    """The shift that keeps exponentials finite. Results do not depend on it, so it needs no gradient."""
    return reduce_max(stop_gradient(x), axes=axes)


def _along(x: Any, axis: int) -> tuple[int, ...]:
    return (axis,) if x.ndim else ()


@composite()
def softmax(x: Any, *, axis: int) -> Any:
    powers = exp(floating("softmax", x) - _peak(x, _along(x, axis)))
    return powers * (1 / reduce_sum(powers, axes=_along(x, axis)))


softmax.derivative(lambda dy, *, out, axis: out * (dy - reduce_sum(dy * out, axes=_along(out, axis))))


@composite()
def floored_softmax(x: Any, *, axis: int) -> Any:
    """Paddle 1's. No result is 0, so a loss that takes its logarithm stays finite, and still has the right gradient."""
    shifted = floating("softmax", x) - _peak(x, _along(x, axis))
    powers = exp(maximum(shifted, scalar_like(x, value=-64)))
    return powers * (1 / reduce_sum(powers, axes=_along(x, axis)))


floored_softmax.derivative(lambda dy, *, out, axis: out * (dy - reduce_sum(dy * out, axes=_along(out, axis))))


@composite()
def log_softmax(x: Any, *, axis: int) -> Any:
    shifted = floating("log_softmax", x) - _peak(x, _along(x, axis))
    return shifted - log(reduce_sum(exp(shifted), axes=_along(x, axis)))


log_softmax.derivative(lambda dy, *, out, axis: dy - exp(out) * reduce_sum(dy, axes=_along(out, axis)))
