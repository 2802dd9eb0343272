"""Optimizer updates and gradient clipping. Each update fuses into one pass over a parameter and its state.

Every update starts with the same five inputs. `rate` is the 0-D learning rate, whose dtype (float32 or float64) is
that of all the arithmetic. `master`, if given, is the float32 weight of which a half-precision `param` is the rounding.
`penalty`, if given, is the 0-D coefficient of an L1 or L2 regularizer, as the attribute `norm` says.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import composite
from sampan._engine.ops.arithmetic import abs_, maximum, minimum, sign
from sampan._engine.ops.basic import cast_like, scalar_like, where
from sampan._engine.ops.logic import not_equal
from sampan._engine.ops.reductions import reduce_max, reduce_sum
from sampan._engine.ops.shapes import reshape
from sampan._engine.ops.transcendental import sqrt


def _read(param: Any, grad: Any, rate: Any, master: Any, *state: Any) -> list[Any]:
    """The weight, the gradient and the state, in the dtype of the arithmetic."""
    types.common_dtype("step", dtypes.FLOATS, param._type)
    for other in (grad, master, *state):
        if other is not None and not types.same_shape(other.shape, param.shape):
            raise errors.invalid_argument(
                "step", f"a {param._type} parameter has a gradient or state of another shape, {list(other.shape)}."
            )
    return [None if x is None else cast_like(x, rate) for x in (param if master is None else master, grad, *state)]


def _written(*pairs: tuple[Any, Any]) -> list[Any]:
    """Each (target, new value) as a result, rounded to the target's dtype."""
    return [None if target is None else cast_like(value, target) for target, value in pairs]


def _penalized(g: Any, w: Any, penalty: Any, norm: int) -> Any:
    return g if penalty is None else g + penalty * (sign(w) if norm == 1 else w)


def _flushed(x: Any) -> Any:
    """Zero for a denormal. With no gradient a moment would decay into one and stay there, which slows many CPUs."""
    return where(abs_(x) < float(np.finfo(x.dtype.numpy).tiny), 0, x)


def _average(old: Any, new: Any, keep: float) -> Any:
    # The subtraction is done in the working precision, so that bias correction cancels its rounding.
    weight = scalar_like(old, value=keep)
    return _flushed(weight * old + (1 - weight) * new)


@composite(updates=["param", "master"])
def sgd(param: Any, grad: Any, rate: Any, master: Any, penalty: Any, *, norm: int) -> Any:
    w, g = _read(param, grad, rate, master)
    w = w - rate * _penalized(g, w, penalty, norm)
    return _written((param, w), (master, w))


@composite(updates=["param", "master", "velocity"])
def momentum(
    param: Any, grad: Any, rate: Any, master: Any, penalty: Any, velocity: Any,
    *, norm: int, mu: float, nesterov: bool, rescale: float,
) -> Any:  # fmt: skip
    w, g, v = _read(param, grad, rate, master, velocity)
    g = _penalized(g if rescale == 1 else g * rescale, w, penalty, norm)
    v = _flushed(mu * v + g)
    w = w - rate * (g + mu * v if nesterov else v)
    return _written((param, w), (master, w), (velocity, v))


@composite(updates=["param", "master", "moment1", "moment2", "peak", "power1", "power2"])
def adam(
    param: Any, grad: Any, rate: Any, master: Any, penalty: Any,
    moment1: Any, moment2: Any, peak: Any, power1: Any, power2: Any, decay: Any,
    *, norm: int, beta1: float, beta2: float, epsilon: float,
) -> Any:  # fmt: skip
    """AMSGrad if `peak` is given, and AdamW if the 0-D `decay` is. The powers of the betas have shape [1]."""
    w, g, m, v, top = _read(param, grad, rate, master, moment1, moment2, peak)
    g = _penalized(g, w, penalty, norm)
    m, v = _average(m, g, beta1), _average(v, g * g, beta2)
    top = v if top is None else maximum(top, v)
    if decay is not None:
        w = w * (1 - rate * decay)
    # Both bias corrections go into the scalars, which leaves one division and one root per element.
    unbias1, unbias2 = (1 - cast_like(reshape(power, shape=()), rate) for power in (power1, power2))
    w = w - rate * sqrt(unbias2) / unbias1 * (m / (sqrt(top) + epsilon * sqrt(unbias2)))
    powers = _flushed(power1 * beta1), _flushed(power2 * beta2)
    return [*_written((param, w), (master, w), (moment1, m), (moment2, v), (peak, top)), *powers]


@composite(updates=["param", "master", "velocity", "mean_square", "mean_grad"])
def rmsprop(
    param: Any, grad: Any, rate: Any, master: Any, penalty: Any, velocity: Any, mean_square: Any, mean_grad: Any,
    *, norm: int, rho: float, epsilon: float, mu: float,
) -> Any:  # fmt: skip
    """Centred if `mean_grad` is given."""
    w, g, v, square, mean = _read(param, grad, rate, master, velocity, mean_square, mean_grad)
    g = _penalized(g, w, penalty, norm)
    variance = square = _average(square, g * g, rho)
    if mean is not None:
        mean = _average(mean, g, rho)
        variance = maximum(square - mean * mean, scalar_like(w, value=0))  # a steady gradient can round it below zero
    v = _flushed(mu * v + rate * g / sqrt(variance + epsilon))
    w = w - v
    return _written((param, w), (master, w), (velocity, v), (mean_square, square), (mean_grad, mean))


@composite(updates=["param", "master", "moment"])
def adagrad(
    param: Any, grad: Any, rate: Any, master: Any, penalty: Any, moment: Any, *, norm: int, epsilon: float
) -> Any:
    w, g, total = _read(param, grad, rate, master, moment)
    g = _penalized(g, w, penalty, norm)
    total = total + g * g
    w = w - rate * g / (sqrt(total) + epsilon)
    return _written((param, w), (master, w), (moment, total))


@composite(differentiable=False)
def add_to_norm(total: Any, grad: Any, *, order: float) -> Any:
    """Takes one more gradient into a 0-D total: of squares (order 2), magnitudes (1), the largest magnitude (inf), or
    the count of gradients that are not all zero (0)."""
    g, axes = cast_like(grad, total), tuple(range(grad.ndim))
    if order == math.inf:
        return maximum(total, reshape(reduce_max(abs_(g), axes=axes), shape=()))
    part = reshape(reduce_sum(g * g if order == 2 else abs_(g), axes=axes), shape=())
    return total + (part if order else cast_like(not_equal(part, scalar_like(part, value=0)), total))


@composite(["norm", "factor"], differentiable=False)
def clip_factor(total: Any, limit: Any, *, order: float, margin: float) -> Any:
    """The norm that a total from `add_to_norm` stands for, and the factor that brings it down to `limit`."""
    norm = sqrt(total) if order == 2 else total
    return norm, where(norm + margin <= limit, 1, limit / (norm + margin))


@composite(updates=["grad"])
def scale_gradient(grad: Any, factor: Any) -> Any:
    return cast_like(cast_like(grad, factor) * factor, grad)


@composite(updates=["grad"])
def clamp_gradient(grad: Any, low: Any, high: Any) -> Any:
    return minimum(maximum(grad, low), high)
