"""Views of raw memory: with any strides, in which one element may show many times, or as another element type."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, graph, types
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import composite, primitive
from sampan._engine.core.types import UNKNOWN, Array, Shape, TensorType
from sampan._engine.ops.basic import iota
from sampan._engine.ops.rows import add_rows
from sampan._engine.ops.shapes import Placement, transpose


@primitive()
def strided(x: TensorType, *, axis: int, shape: Shape, steps: Shape, start: int) -> TensorType:
    """Replaces an axis by several. Their position p is its position start + p . steps."""
    types.check_axes("as_strided", [axis], x.shape)
    reaches = [(extent - 1) * step for extent, step in zip(shape, steps, strict=True)]
    low, high = start + sum(min(reach, 0) for reach in reaches), start + sum(max(reach, 0) for reach in reaches)
    if 0 not in shape and (low < 0 or high >= x.shape[axis] != UNKNOWN):
        raise errors.invalid_argument(
            "as_strided",
            f"shape {list(shape)} with strides {list(steps)} reaches from element {low} to {high}, but there are only "
            f"{x.shape[axis]}.",
        )
    return TensorType((*x.shape[:axis], *shape, *x.shape[axis + 1 :]), x.dtype)


def _spliced(strides: Shape, axis: int, shape: Shape, steps: Shape) -> Shape:
    taken = (step * strides[axis] if extent > 1 and 0 not in shape else 0 for extent, step in zip(shape, steps))
    return (*strides[:axis], *taken, *strides[axis + 1 :])


@strided.reference
def _(x: Array, *, axis: int, shape: Shape, steps: Shape, start: int) -> Array:
    corner = x[(*[slice(None)] * axis, slice(0 if 0 in shape else start, None))]
    return with_strides(
        corner, (*x.shape[:axis], *shape, *x.shape[axis + 1 :]), _spliced(x.strides, axis, shape, steps)
    )


def with_strides(x: Array, shape: Shape, strides: Shape) -> Array:
    """NumPy's `as_strided`, which by itself loses an element type that is not NumPy's own."""
    return np.lib.stride_tricks.as_strided(x.view(f"V{x.itemsize}"), shape, strides).view(x.dtype)


def _placement(x: Any, *, axis: int, shape: Shape, steps: Shape, start: int) -> Placement:
    return _spliced(x.strides, axis, shape, steps), 0 if 0 in shape else start * x.strides[axis]


strided.restride = _placement


def _to_front(x: Any, first: int, count: int) -> Any:
    return transpose(x, perm=(*range(first, first + count), *range(first), *range(first + count, x.ndim)))


@composite()
def unstrided(x: Any, like: Any, *, axis: int, shape: Shape, steps: Shape, start: int) -> Any:
    """Zeros shaped as `like`, with each element of x added where `strided` would have read it."""
    ids = graph.emit(iota, shape=shape, steps=steps, dtype=dtypes.int64) + start
    return _to_front(add_rows(_to_front(x, axis, len(shape)), ids, _to_front(like, axis, 1)), 1, axis)


unstrided.type_rule(lambda x, like, **_: TensorType(like.shape, x.dtype))


@strided.derivative
def _(dy: Any, *, x: Any, axis: int, shape: Shape, steps: Shape, start: int) -> Any:
    return unstrided(dy, x, axis=axis, shape=shape, steps=steps, start=start)


@unstrided.derivative
def _(dy: Any, *, axis: int, shape: Shape, steps: Shape, start: int) -> Any:
    return strided(dy, axis=axis, shape=shape, steps=steps, start=start)


@primitive(differentiable=False)
def reinterpret(x: TensorType, *, dtype: DType) -> TensorType:
    """A view of the same bytes. With another width of element, the last axis must have no gaps."""
    if dtype.itemsize == x.dtype.itemsize:
        return TensorType(x.shape, dtype)
    if not x.shape or x.shape[-1] * x.dtype.itemsize % dtype.itemsize:
        raise errors.invalid_argument("view", f"the last axis of {x} does not hold whole {dtype.label} elements.")
    return TensorType((*x.shape[:-1], x.shape[-1] * x.dtype.itemsize // dtype.itemsize), dtype)


def _reinterpreted_strides(x: Any, *, dtype: DType) -> Placement:
    old, new = x.dtype.itemsize, dtype.itemsize
    return x.strides if old == new else (*[stride * old // new for stride in x.strides[:-1]], 1), 0


reinterpret.reference(lambda x, *, dtype: x.view(dtype.numpy))
reinterpret.restride = _reinterpreted_strides
