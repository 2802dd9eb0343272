"""Normalization. Statistics keep the reduced axes, and are float32 when the data is of half precision."""

from __future__ import annotations

import math
from typing import Any

from sampan._engine.core import dtypes, types
from sampan._engine.core.op import composite
from sampan._engine.core.types import Shape
from sampan._engine.ops.activations import floating, per_channel
from sampan._engine.ops.arithmetic import abs_
from sampan._engine.ops.basic import cast, cast_like, scalar_like, where
from sampan._engine.ops.logic import equal
from sampan._engine.ops.reductions import count, reduce_max, reduce_min, reduce_sum, sum_like
from sampan._engine.ops.shapes import expand_like, reshape, reshape_like, stack, unbind
from sampan._engine.ops.transcendental import sqrt


def widened(x: Any) -> Any:
    return cast(x, dtype=dtypes.float32) if x is not None and x.dtype in dtypes.HALVES else x


def _average(x: Any, axes: Shape) -> Any:
    return reduce_sum(x, axes=axes) / count(x, axes=axes)


def _moments(x: Any, axes: Shape) -> Any:
    """In two passes: a mean of squares would lose the variance of data that lies far from zero."""
    mean = _average(x, axes)
    centred = x - mean
    return centred, mean, _average(centred * centred, axes)


def _as_parameter(gradient: Any, parameter: Any) -> Any:
    return None if parameter is None else reshape_like(cast_like(gradient, parameter), parameter)


def _channel_factor(x: Any, variance: Any, weight: Any, axis: int, epsilon: float) -> Any:
    rstd = 1 / sqrt(variance + epsilon)
    return rstd if weight is None else rstd * widened(per_channel(weight, x.ndim, axis))


def _rescaled(x: Any, centred: Any, variance: Any, weight: Any, bias: Any, axis: int, epsilon: float) -> Any:
    floating("batch_norm", centred, variance, widened(weight), widened(bias))
    out = centred * _channel_factor(x, variance, weight, axis, epsilon)
    return cast_like(out if bias is None else out + widened(per_channel(bias, x.ndim, axis)), x)


def _all_but(x: Any, axis: int) -> Shape:
    return tuple(at for at in range(x.ndim) if at != axis)


@composite(("out", "mean", "variance"))
def batch_norm(x: Any, weight: Any, bias: Any, *, axis: int, epsilon: float) -> Any:
    """Normalizes each channel, along `axis`, by the batch's own statistics."""
    centred, mean, variance = _moments(widened(floating("batch_norm", x)), _all_but(x, axis))
    return _rescaled(x, centred, variance, weight, bias, axis, epsilon), mean, variance


@batch_norm.derivative
def _(dy: Any, *, x: Any, weight: Any, bias: Any, mean: Any, variance: Any, axis: int, epsilon: float) -> Any:
    axes, dy, centred = _all_but(x, axis), widened(dy), widened(x) - mean
    total, moment = reduce_sum(dy, axes=axes), reduce_sum(dy * centred, axes=axes)
    size = count(dy, axes=axes)
    residual = dy - total / size - centred * (moment / (size * (variance + epsilon)))
    dx = cast_like(residual * _channel_factor(x, variance, weight, axis, epsilon), x)
    return dx, _as_parameter(moment / sqrt(variance + epsilon), weight), _as_parameter(total, bias)


@composite()
def frozen_batch_norm(x: Any, mean: Any, variance: Any, weight: Any, bias: Any, *, axis: int, epsilon: float) -> Any:
    """Normalizes each channel by given statistics."""
    mean, variance = (widened(per_channel(values, x.ndim, axis)) for values in (mean, variance))
    centred = floating("batch_norm", widened(x), mean) - mean
    return _rescaled(x, centred, variance, weight, bias, axis, epsilon)


@composite()
def channel_moments(x: Any, *, axis: int) -> Any:
    """Each channel's count, sum and sum of squares, which add up over batches. float64 keeps the variance in them."""
    axes, x = _all_but(x, axis), widened(floating("batch_norm", x))
    size = count(x, axes=axes)
    mean = reduce_sum(x, axes=axes) / where(size > 0, size, 1)
    offset = x - mean
    size, mean, spread = (cast(y, dtype=dtypes.float64) for y in (size, mean, reduce_sum(offset * offset, axes=axes)))
    return stack(expand_like(size, mean), size * mean, spread + size * mean * mean, axis=0)


@composite(("out", "mean", "variance"))
def pooled_batch_norm(x: Any, moments: Any, weight: Any, bias: Any, *, axis: int, epsilon: float) -> Any:
    """Normalizes each channel by the sum of several batches' `channel_moments`."""
    size, total, squares = unbind(moments, axis=0)
    mean, wide = total / size, widened(x)
    variance = squares / size - mean * mean
    mean, variance = cast_like(mean, wide), cast_like(where(variance > 0, variance, 0), wide)
    return _rescaled(x, wide - mean, variance, weight, bias, axis, epsilon), mean, variance


@composite(updates=("running_mean", "running_variance"))
def track_statistics(running_mean: Any, running_variance: Any, mean: Any, variance: Any, momentum: Any) -> Any:
    """Moves each running value towards the batch's by 1 - momentum."""
    return [
        cast_like(widened(old) * momentum + reshape_like(new, old) * (1 - momentum), old)
        for old, new in ((running_mean, mean), (running_variance, variance))
    ]


track_statistics.once = True


def _standardize(call: str, x: Any, weight: Any, bias: Any, axes: Shape, shape: Shape, epsilon: float) -> Any:
    """Normalizes along `axes`, with parameters that are seen in `shape`."""
    weight, bias = (None if values is None else widened(reshape(values, shape=shape)) for values in (weight, bias))
    centred, mean, variance = _moments(floating(call, widened(x), weight, bias), axes)
    rstd = 1 / sqrt(variance + epsilon)
    out = centred * rstd if weight is None else centred * rstd * weight
    return cast_like(out if bias is None else out + bias, x), mean, rstd


def _unstandardize(dy: Any, x: Any, weight: Any, bias: Any, mean: Any, rstd: Any, axes: Shape, shape: Shape) -> Any:
    dy, unit = widened(dy), (widened(x) - mean) * rstd
    scaled = dy if weight is None else dy * widened(reshape(weight, shape=shape))
    dx = (scaled - _average(scaled, axes) - unit * _average(scaled * unit, axes)) * rstd
    return cast_like(dx, x), *[
        None if parameter is None else _as_parameter(sum_like(terms, reshape(parameter, shape=shape)), parameter)
        for terms, parameter in ((dy * unit, weight), (dy, bias))
    ]


def _last_axes(x: Any, shape: Shape) -> Shape:
    return tuple(range(x.ndim - len(shape), x.ndim))


@composite(("out", "mean", "rstd"))
def layer_norm(x: Any, weight: Any, bias: Any, *, shape: Shape, epsilon: float) -> Any:
    """Normalizes over the last axes, which have `shape`."""
    return _standardize("layer_norm", x, weight, bias, _last_axes(x, shape), shape, epsilon)


@layer_norm.derivative
def _(dy: Any, *, x: Any, weight: Any, bias: Any, mean: Any, rstd: Any, shape: Shape) -> Any:
    return _unstandardize(dy, x, weight, bias, mean, rstd, _last_axes(x, shape), shape)


@composite()
def in_groups(x: Any, *, axis: int, groups: int) -> Any:
    """Splits one axis in two, which is a view in any layout."""
    return reshape(x, shape=(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]))


def _grouping(x: Any, axis: int, groups: int) -> tuple[Shape, Shape]:
    """The axes of `in_groups(x)` that one statistic covers, and the shape of a parameter."""
    axes = tuple(at for at in range(1, x.ndim + 1) if at != axis)
    return axes, (groups, x.shape[axis] // groups, *[1] * (x.ndim - axis - 1))


@composite(("out", "mean", "rstd"))
def group_norm(x: Any, weight: Any, bias: Any, *, axis: int, groups: int, epsilon: float) -> Any:
    """Normalizes each sample over each group of channels."""
    grouped = in_groups(x, axis=axis, groups=groups)
    out, mean, rstd = _standardize("group_norm", grouped, weight, bias, *_grouping(x, axis, groups), epsilon)
    return reshape_like(out, x), mean, rstd


@group_norm.derivative
def _(dy: Any, *, x: Any, weight: Any, bias: Any, mean: Any, rstd: Any, axis: int, groups: int) -> Any:
    dy, grouped = in_groups(dy, axis=axis, groups=groups), in_groups(x, axis=axis, groups=groups)
    dx, *others = _unstandardize(dy, grouped, weight, bias, mean, rstd, *_grouping(x, axis, groups))
    return reshape_like(dx, x), *others


def _instance_layout(x: Any, axis: int) -> tuple[Shape, Shape]:
    """The axes that one statistic covers, and the shape of a parameter."""
    return _all_but(x, axis)[1:], (-1, *[1] * (x.ndim - axis - 1))


@composite(("out", "mean", "rstd"))
def instance_norm(x: Any, weight: Any, bias: Any, *, axis: int, epsilon: float) -> Any:
    """Normalizes each channel of each sample."""
    return _standardize("instance_norm", x, weight, bias, *_instance_layout(x, axis), epsilon)


@instance_norm.derivative
def _(dy: Any, *, x: Any, weight: Any, bias: Any, mean: Any, rstd: Any, axis: int) -> Any:
    return _unstandardize(dy, x, weight, bias, mean, rstd, *_instance_layout(x, axis))


@composite(("out", "rstd"))
def rms_norm(x: Any, weight: Any, *, shape: Shape, epsilon: float) -> Any:
    """x over its root mean square along the last axes, which have `shape`."""
    wide = widened(floating("rms_norm", x))
    rstd = 1 / sqrt(_average(wide * wide, _last_axes(x, shape)) + epsilon)
    out = wide * rstd if weight is None else wide * rstd * cast_like(reshape(weight, shape=shape), wide)
    return cast_like(out, x), rstd


# The square of 1e-20 is a denormal, on which many CPUs are a hundred times slower.
batch_norm.flushes = frozen_batch_norm.flushes = channel_moments.flushes = pooled_batch_norm.flushes = True
track_statistics.flushes = layer_norm.flushes = group_norm.flushes = instance_norm.flushes = rms_norm.flushes = True


def vector_norm(x: Any, axes: Shape, p: float) -> Any:
    """With the axes kept. At the origin its gradient is zero."""
    zero = scalar_like(x, value=0)
    if math.isinf(p):
        return (reduce_max if p > 0 else reduce_min)(abs_(x), axes=axes)
    if p == 0:
        return reduce_sum(where(equal(x, zero), zero, 1), axes=axes)
    total = reduce_sum(x * x if p == 2 else abs_(x) ** p, axes=axes)
    return where(equal(total, zero), 0, where(equal(total, zero), 1, total) ** (1 / p))


@composite()
def normalize(x: Any, *, axes: Shape, p: float, epsilon: float) -> Any:
    """x over its p-norm, or over epsilon if that is larger."""
    types.check_axes("normalize", axes, x.shape)
    norm = vector_norm(floating("normalize", x), axes, p)
    return x / where(norm < epsilon, epsilon, norm)


@composite()
def limit_norms(rows: Any, *, p: float, limit: float) -> Any:
    """Shrinks each row whose p-norm is over the limit."""
    norm = vector_norm(floating("embedding", rows), (1,), p)
    return where(norm > limit, rows * (limit / (norm + 1e-7)), rows)


@composite()
def divide_gradient(x: Any, divisor: Any) -> Any:
    """x itself, but its gradient is divided on the way back."""
    return x


divide_gradient.derivative(lambda dy, *, divisor: cast_like(widened(dy) / divisor, dy))
