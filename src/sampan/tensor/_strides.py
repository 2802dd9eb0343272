"""Functions that address a tensor's memory directly."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sampan._engine import ops
from sampan._engine.autodiff.gradients import record
from sampan._engine.core import devices, errors, graph, tape, tracing, types, views
from sampan._engine.core.tensor import storage_of, wrap
from sampan._engine.ops import strides as windows
from sampan.tensor import _writing
from sampan.tensor._arguments import as_axis, as_int, as_ints, as_shape, check_tensor, known_extent, known_shape
from sampan.tensor._calling import api
from sampan.tensor._creation import zeros
from sampan.tensor._shapes import moved, shaped

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["as_strided", "unfold"]


def _memory(call: str, x: Any) -> Tensor:
    """All the memory that `x` is a view of, as a vector."""
    if graph.is_symbolic(x) or not x._chain:
        return shaped(x, (-1,) if x._type.size else (0,))
    if x._base is not None and not x._base._chain and x._base.stop_gradient == x.stop_gradient:
        return _memory(call, x._base)
    tracing.refuse("addresses the memory around a view")
    storage = storage_of(x)
    root = wrap(storage.root, types.TensorType.of(storage.root))
    storage.join(root)
    if root.dtype is not x.dtype:
        return _memory(call, root).view(x.dtype)
    if tape.mode.recording and not x.stop_gradient:  # of the memory, only what x shows has a history
        record(ops.replace_view, (("chain", x._chain),), (root, x), (root,), None)
    return _memory(call, root)


def byte_offset(x: Any) -> int:
    """How far into its memory a tensor starts, as a user sees it."""
    if not x._chain or not x._type.size:
        return 0
    if views.is_hidden(x):
        views.rearrange(x)
    tracing.refuse("asks where a view starts")
    return devices.start_of(x)


def _restrided(call: str, x: Tensor, shape: Any, stride: Any, offset: Any) -> Tensor:
    extents, steps = as_shape(call, shape), as_ints(call, "stride", stride)
    start, stray = divmod(as_int(call, "offset", offset), x.dtype.itemsize)
    if len(steps) != len(extents):
        raise errors.invalid_argument(call, f"shape {list(extents)} needs a stride per axis, not {list(steps)}.")
    if stray:
        raise errors.invalid_argument(
            call, f"offset counts bytes, so it must be a multiple of {x.dtype.itemsize}, but is {offset}."
        )
    return windows.strided(_memory(call, x), axis=0, shape=extents, steps=steps, start=start)


@api
def as_strided(
    x: Tensor, shape: Sequence[int], stride: Sequence[int], offset: int = 0, name: str | None = None
) -> Tensor:
    """A view with any strides, in elements. `offset` is in bytes, from the start of the memory that `x` is part of."""
    return _restrided("as_strided", x, shape, stride, offset)


@api
def unfold(x: Tensor, axis: int, size: int, step: int, name: str | None = None) -> Tensor:
    """A view of the windows along an axis, `step` apart. A new last axis holds the `size` positions of each."""
    axis, size, step = as_axis("unfold", axis, x.ndim), as_int("unfold", "size", size), as_int("unfold", "step", step)
    types.check_axes("unfold", [axis], x._type.shape)
    extent = known_extent(x, axis)
    if not 0 <= size <= extent or step < 1:
        raise errors.invalid_argument(
            "unfold", f"size must be from 0 to the extent, {extent}, and step positive, but they are {size} and {step}."
        )
    view = windows.strided(x, axis=axis, shape=((extent - size) // step + 1, size), steps=(step, 1), start=0)
    return moved(view, axis + 1, x.ndim)


def _dense_steps(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _move_onto(call: str, x: Tensor, view: Tensor) -> Tensor:
    if x.is_leaf and not x.stop_gradient:
        raise errors.invalid_argument(call, "a leaf with stop_gradient=False can't use inplace strategy. Use `data`.")
    _writing.share(x, view)
    x._node, x._slot = None, 0
    return x


@api
def set_(
    x: Tensor, source: Tensor | None = None, shape: Sequence[int] | None = None, stride: Sequence[int] | None = None,
    offset: int = 0, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Turns `x` into `as_strided` of `source`, with no history. With no source, `x` becomes empty."""
    if source is None:
        return _move_onto("set_", x, zeros([0], x.dtype))
    check_tensor("set_", "source", source)
    if stride is None:
        stride = source.strides if shape is None else _dense_steps(as_shape("set_", shape))
    return _move_onto(
        "set_", x, _restrided("set_", source.detach(), source.shape if shape is None else shape, stride, offset)
    )


@api
def resize_(x: Tensor, shape: Sequence[int], fill_zero: bool = False, name: str | None = None) -> Tensor:
    """Gives `x` any shape. It keeps as many of its elements as fit, in order, and further ones are zero."""
    if not isinstance(shape, list | tuple):
        raise errors.invalid_argument("resize_", f"shape must be a list or tuple, not {type(shape).__name__}.")
    extents, old = as_shape("resize_", shape), math.prod(known_shape(x))
    flat, new = shaped(x.detach(), (old,)), math.prod(extents)
    flat = flat[:new] if new <= old else ops.concat(flat, zeros([new - old], x.dtype), axis=0)
    return _move_onto("resize_", x, shaped(flat, extents))
