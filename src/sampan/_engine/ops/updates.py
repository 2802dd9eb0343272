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
from sampan._engine.ops.arithmetic import abs_, maximum, minimum, remainder, sign
from sampan._engine.ops.basic import cast, cast_like, scalar_like, where
from sampan._engine.ops.logic import equal, not_equal
from sampan._engine.ops.reductions import reduce_max, reduce_sum
from sampan._engine.ops.shapes import reshape
from sampan._engine.ops.transcendental import exp, log, sqrt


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
    unbias1, unbias2 = (1 - _number(power, rate) for power in (power1, power2))
    w = w - rate * sqrt(unbias2) / unbias1 * (m / (sqrt(top) + epsilon * sqrt(unbias2)))
    powers = _flushed(power1 * beta1), _flushed(power2 * beta2)
    return [*_written((param, w), (master, w), (moment1, m), (moment2, v), (peak, top)), *powers]


@composite(updates=["param", "master", "moment1", "moment2", "power1", "power2"])
def early_adam(
    param: Any, grad: Any, rate: Any, master: Any, penalty: Any, moment1: Any, moment2: Any, power1: Any, power2: Any,
    *, norm: int, beta1: float, beta2: float, epsilon: float, ahead: bool,
) -> Any:  # fmt: skip
    """As in Paddle 1.x, `epsilon` joins the root before its bias is corrected: if `ahead`, by the next powers."""
    w, g, m, v = _read(param, grad, rate, master, moment1, moment2)
    g = _penalized(g, w, penalty, norm)
    m, v = _average(m, g, beta1), _average(v, g * g, beta2)
    powers = _flushed(power1 * beta1), _flushed(power2 * beta2)
    unbias1, unbias2 = (1 - _number(power, rate) for power in (powers if ahead else (power1, power2)))
    w = w - rate * sqrt(unbias2) / unbias1 * (m / (sqrt(v) + epsilon))
    return [*_written((param, w), (master, w), (moment1, m), (moment2, v)), *powers]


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


def _number(state: Any, like: Any) -> Any:
    """State of shape [1], as a 0-D operand of the arithmetic."""
    return cast_like(reshape(state, shape=()), like)


def _stored(*pairs: tuple[Any, Any]) -> list[Any]:
    """The reverse, for each (state, number)."""
    return [cast_like(reshape(number, shape=(1,)), state) for state, number in pairs]


@composite(updates=["param", "master", "mean_square", "mean_square_step"])
def adadelta(
    param: Any, grad: Any, rate: Any, master: Any, penalty: Any, mean_square: Any, mean_square_step: Any,
    *, norm: int, rho: float, epsilon: float,
) -> Any:  # fmt: skip
    w, g, square, steps = _read(param, grad, rate, master, mean_square, mean_square_step)
    g = _penalized(g, w, penalty, norm)
    square = _average(square, g * g, rho)
    step = sqrt((steps + epsilon) / (square + epsilon)) * g
    w, steps = w - rate * step, _average(steps, step * step, rho)
    return _written((param, w), (master, w), (mean_square, square), (mean_square_step, steps))


@composite(updates=["param", "master", "moment", "peak", "power1"])
def adamax(
    param: Any, grad: Any, rate: Any, master: Any, penalty: Any, moment: Any, peak: Any, power1: Any,
    *, norm: int, beta1: float, beta2: float, epsilon: float,
) -> Any:  # fmt: skip
    w, g, m, top = _read(param, grad, rate, master, moment, peak)
    g = _penalized(g, w, penalty, norm)
    m, top = _average(m, g, beta1), maximum(abs_(g), beta2 * top + epsilon)
    w = w - rate / (1 - _number(power1, rate)) * (m / top)
    return [*_written((param, w), (master, w), (moment, m), (peak, top)), _flushed(power1 * beta1)]


@composite(updates=["param", "master", "moment1", "moment2", "power1", "power2"])
def lamb(
    param: Any, grad: Any, rate: Any, master: Any, penalty: Any,
    moment1: Any, moment2: Any, power1: Any, power2: Any, decay: Any,
    *, norm: int, beta1: float, beta2: float, epsilon: float, always_adapt: bool,
) -> Any:  # fmt: skip
    """The step is scaled to the weight's norm if the 0-D `decay` is given, or with `always_adapt`."""
    w, g, m, v = _read(param, grad, rate, master, moment1, moment2)
    g = _penalized(g, w, penalty, norm)
    m, v = _average(m, g, beta1), _average(v, g * g, beta2)
    step = m / (1 - _number(power1, rate)) / (sqrt(v / (1 - _number(power2, rate))) + epsilon)
    if decay is not None:
        step = step + decay * w
    if decay is not None or always_adapt:
        size, length = (sqrt(reduce_sum(x * x, axes=tuple(range(w.ndim)))) for x in (w, step))
        rate = rate * where((size > 0) & (length > 0), size / length, 1)
    w = w - rate * step
    powers = _flushed(power1 * beta1), _flushed(power2 * beta2)
    return [*_written((param, w), (master, w), (moment1, m), (moment2, v)), *powers]


_NADAM_BASE = 0.96


@composite(updates=["param", "master", "moment1", "moment2", "decay_power", "power2", "product"])
def nadam(
    param: Any, grad: Any, rate: Any, master: Any, penalty: Any,
    moment1: Any, moment2: Any, decay_power: Any, power2: Any, product: Any,
    *, norm: int, beta1: float, beta2: float, epsilon: float, momentum_decay: float,
) -> Any:  # fmt: skip
    w, g, m, v = _read(param, grad, rate, master, moment1, moment2)
    g = _penalized(g, w, penalty, norm)
    m, v = _average(m, g, beta1), _average(v, g * g, beta2)
    base, power = _flushed(_number(decay_power, rate) * _NADAM_BASE), _flushed(_number(power2, rate) * beta2)
    # In float32 the first of these powers vanishes after 2,100 steps, and the second then tells the step.
    late = log(power) * (math.log(_NADAM_BASE) / math.log(max(beta2, 1e-30)))
    fading = exp(where(base > 0, log(base), late) * momentum_decay) if momentum_decay else scalar_like(rate, value=1)
    mu, following = beta1 * (1 - 0.5 * fading), beta1 * (1 - 0.5 * _NADAM_BASE**momentum_decay * fading)
    mus = _flushed(_number(product, rate) * mu)
    ahead = following / (1 - mus * following) * m + (1 - mu) / (1 - mus) * g
    w = w - rate * ahead / (sqrt(v / (1 - power)) + epsilon)
    numbers = _stored((decay_power, base), (power2, power), (product, mus))
    return [*_written((param, w), (master, w), (moment1, m), (moment2, v)), *numbers]


@composite(updates=["param", "master", "moment1", "moment2", "power1", "power2", "lag"])
def radam(
    param: Any, grad: Any, rate: Any, master: Any, penalty: Any,
    moment1: Any, moment2: Any, power1: Any, power2: Any, lag: Any,
    *, norm: int, beta1: float, beta2: float, epsilon: float,
) -> Any:  # fmt: skip
    """After t steps, `lag` is t * beta2 ** t / (1 - beta2 ** t)."""
    w, g, m, v = _read(param, grad, rate, master, moment1, moment2)
    g = _penalized(g, w, penalty, norm)
    m, v = _average(m, g, beta1), _average(v, g * g, beta2)
    first, second = _flushed(_number(power1, rate) * beta1), _flushed(_number(power2, rate) * beta2)
    behind = _flushed((_number(lag, rate) * (beta2 - second) + second) / (1 - second))
    longest = 2 / (1 - scalar_like(rate, value=beta2)) - 1
    length = longest - 2 * behind  # of the plain average that the second moment is worth
    trust = sqrt((length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length) * (1 - second))
    w = w - rate / (1 - first) * where(length > 5, trust * m / (sqrt(v) + epsilon), m)
    numbers = _stored((power1, first), (power2, second), (lag, behind))
    return [*_written((param, w), (master, w), (moment1, m), (moment2, v)), *numbers]


@composite(updates=["param", "master", "total", "oldest", "steps"])
def asgd(
    param: Any, grad: Any, rate: Any, master: Any, penalty: Any, total: Any, oldest: Any, steps: Any,
    *, norm: int, window: int,
) -> Any:  # fmt: skip
    """`total` sums the last `window` gradients, of which `oldest` makes way for this one."""
    w, g, d, y = _read(param, grad, rate, master, total, oldest)
    g = _penalized(g, w, penalty, norm)
    d = d - y + g
    w = w - rate / minimum(_number(steps + 1, rate), scalar_like(rate, value=window)) * d
    return [*_written((param, w), (master, w), (total, d), (oldest, g)), steps + 1]


@composite(updates=["param", "master", "previous", "sizes"])
def rprop(
    param: Any, grad: Any, rate: Any, master: Any, penalty: Any, previous: Any, sizes: Any,
    *, norm: int, shrink: float, grow: float, low: float, high: float,
) -> Any:  # fmt: skip
    """`rate` gives only the dtype: each element has a step size of its own."""
    w, g, last, size = _read(param, grad, rate, master, previous, sizes)
    g = _penalized(g, w, penalty, norm)
    agreement = sign(g) * sign(last)
    size = where(agreement > 0, size * grow, where(agreement < 0, size * shrink, size))
    size = minimum(maximum(size, scalar_like(w, value=low)), scalar_like(w, value=high))
    g = where(agreement < 0, 0, g)
    w = w - sign(g) * size
    return _written((param, w), (master, w), (previous, g), (sizes, size))


def _every(steps: Any, period: int) -> Any:
    return equal(remainder(steps, scalar_like(steps, value=period)), scalar_like(steps, value=0))


@composite(updates=["param", "master", "slow"])
def look_ahead(param: Any, master: Any, slow: Any, steps: Any, *, alpha: float, period: int) -> Any:
    """`slow` starts as the first step's weight. Once in a period it moves towards the weight, which joins it."""
    w, steps = cast_like(param if master is None else master, slow), reshape(steps, shape=())
    anchor = where(steps > 1, slow, w)
    due, between = _every(steps, period), alpha * w + (1 - alpha) * anchor
    w = where(due, between, w)
    return _written((param, w), (master, w), (slow, where(due, between, anchor)))


_SPILL = 16384  # steps after which a sum is set aside, before it grows so large that it loses new terms


@composite(updates=["recent", "spilt", "closed", "count", "closed_count", "steps"])
def average_accumulates(
    param: Any, recent: Any, spilt: Any, closed: Any, count: Any, closed_count: Any, steps: Any,
    *, share: float, shortest: int, longest: int,
) -> Any:  # fmt: skip
    """Adds the weight to the open window, which replaces the closed one when it holds `share` of all the steps."""
    total, n, t = recent + cast_like(param, recent), reshape(count, shape=()) + 1, reshape(steps, shape=()) + 1
    enough = cast(n, dtype=dtypes.float64) >= cast(t, dtype=dtypes.float64) * share
    closes, spills = (n >= shortest) & ((n >= longest) | enough), _every(t, _SPILL)
    sums = where(closes | spills, 0, total), where(closes, 0, where(spills, spilt + total, spilt))
    old = where(closes, n, reshape(closed_count, shape=()))
    counts = _stored((count, where(closes, 0, n)), (closed_count, old), (steps, t))
    return [*sums, where(closes, total + spilt, closed), *counts]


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


# The square of a gradient of 1e-20 is a denormal already.
for _op in (sgd, momentum, adam, early_adam, rmsprop, adagrad, adadelta, adamax, lamb, nadam, radam, asgd):
    _op.flushes = True
add_to_norm.flushes = scale_gradient.flushes = True
