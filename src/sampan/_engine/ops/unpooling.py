"""Ops built around the two basic pools: power averages, and putting maxima back."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import composite, primitive
from sampan._engine.core.types import Array, Shape, TensorType
from sampan._engine.ops.activations import floating
from sampan._engine.ops.basic import cast_like, scalar_like, where
from sampan._engine.ops.logic import equal
from sampan._engine.ops.normalization import widened
from sampan._engine.ops.pooling import Sliding, Summing, avg_pool, by_channel, max_pool


def _harmonic(x: Any, window: Summing, p: float) -> Any:
    """For a negative p, the power of 0 is infinite. So a window's zeros are taken out of its sum as a factor."""
    zero = equal(x, scalar_like(x, value=0))
    others, zeros, hits = (
        avg_pool(terms, window=window)
        for terms in (where(zero, 0, where(zero, 1, x) ** p), where(zero, x, 0), cast_like(zero, x))
    )
    factor = zeros / where(hits > 0, hits, 1)
    weight = factor**-p if p <= -1 else 0  # otherwise its slope is infinite, and there is no second derivative
    total = where(hits > 0, hits + others * weight, others)
    empty = equal(total, scalar_like(total, value=0))
    return where(hits > 0, factor, 1) * where(empty, 0, where(empty, 1, total) ** (1 / p))


@composite()
def lp_pool(x: Any, *, window: Sliding, p: float) -> Any:
    """As in Paddle, no absolute values are taken. A window of zeros has a gradient of zero."""
    if p == math.inf:
        return max_pool(x, window=window)[0]
    wide = widened(floating("lp_pool", x))
    if p < 0:
        return cast_like(_harmonic(wide, Summing(window), p), x)
    total = avg_pool(wide**p, window=Summing(window))
    empty = equal(total, scalar_like(total, value=0))
    return cast_like(total if p == 1 else where(empty, 0, where(empty, 1, total) ** (1 / p)), x)


def _check_indices(shape: Shape, indices: TensorType) -> None:
    types.common_dtype("max_unpool", dtypes.INDICES, indices)
    if not types.same_shape(shape, indices.shape):
        raise errors.invalid_argument(
            "max_unpool", f"indices must be {list(shape)}, like x, not {list(indices.shape)}."
        )


@primitive()
def max_unpool(x: TensorType, indices: TensorType, *, extents: Shape) -> TensorType:
    """Zeros, with each of x at its flat position within its channel. Of several for one position, the last stays."""
    _check_indices(x.shape, indices)
    return TensorType(x.shape[:2] + extents, x.dtype)


@primitive()
def max_repool(x: TensorType, indices: TensorType) -> TensorType:
    """The elements of x at flat positions within their channels."""
    _check_indices(x.shape[:2] + indices.shape[2:], indices)
    return TensorType(indices.shape, x.dtype)


@primitive()
def max_repool_back(dy: TensorType, indices: TensorType, like: TensorType) -> TensorType:
    """The transpose of `max_repool`."""
    _check_indices(dy.shape, indices)
    _check_indices(like.shape[:2] + dy.shape[2:], indices)
    return TensorType(like.shape, dy.dtype)


max_unpool.fallible = max_repool.fallible = max_repool_back.fallible = True
# Overlapping windows may share a maximum. Each of them gets its gradient, as in Paddle.
max_unpool.derivative(lambda dy, *, indices: max_repool(dy, indices))
max_repool.derivative(lambda dy, *, x, indices: max_repool_back(dy, indices, x))
max_repool_back.derivative(lambda ddx, *, indices: max_repool(ddx, indices))


def _flat(indices: Array, shape: Shape) -> Array:
    """Positions within the whole of a tensor of `shape`."""
    size = math.prod(shape[2:])
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        bad = indices[(indices < 0) | (indices >= size)][0]
        raise errors.invalid_argument("max_unpool", f"each index must be in [0, {size}), but one is {bad}.")
    return (by_channel(indices) + size * np.arange(math.prod(shape[:2])).reshape(*shape[:2], 1)).ravel()


@max_unpool.reference
def _(x: Array, indices: Array, *, extents: Shape) -> Array:
    out = np.zeros(x.shape[:2] + extents, x.dtype)
    out.ravel()[_flat(indices, out.shape)] = x.ravel()
    return out


max_repool.reference(lambda x, indices: x.take(_flat(indices, x.shape)).reshape(indices.shape))


@max_repool_back.reference
def _(dy: Array, indices: Array, like: Array) -> Array:
    dx = np.zeros(like.shape, dy.dtype)
    np.add.at(dx.ravel(), _flat(indices, dx.shape), dy.ravel())
    return dx
