"""Joining, splitting and repeating. The results are copies, as in Paddle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine import ops
from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.dispatch import apply
from sampan._engine.core.fusing import fused
from sampan._engine.core.modes import mode
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.tensor import from_array
from sampan._engine.ops import filling, shapes
from sampan._engine.ops.extents import fill_like
from sampan.tensor._arguments import (
    Ints,
    as_axis,
    as_int,
    as_ints,
    as_shape,
    as_tensors,
    check_tensor,
    known_extent,
    known_shape,
)
from sampan.tensor._calling import api, deferrable, spread
from sampan.tensor._gathering import index_select
from sampan.tensor._shapes import shaped

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "broadcast_tensors", "broadcast_to", "chunk", "concat", "expand", "expand_as", "flip", "repeat_interleave", "roll",
    "split", "stack", "tile", "unstack",
]  # fmt: skip


@api
def concat(
    x: Sequence[Tensor], axis: int | Tensor = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Joins tensors along an axis that they have. A 0-D tensor counts as a vector of one."""
    tensors = [
        each if each._type.shape != () else ops.reshape(each, shape=(1,)) for each in as_tensors("concat", "x", x)
    ]
    return apply(ops.concat, tensors, (("axis", as_axis("concat", axis, len(tensors[0]._type.shape))),))


cat = concat


@api
def stack(x: Sequence[Tensor], axis: int = 0, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    tensors = as_tensors("stack", "x", list(x) if getattr(x, "ndim", 0) else x)
    return apply(shapes.stack, tensors, (("axis", as_axis("stack", axis, len(tensors[0]._type.shape) + 1)),))


def _split(call: str, x: Tensor, sections: Any, axis: Any) -> list[Tensor]:
    axis = as_axis(call, axis, x.ndim)
    types.check_axes(call, [axis], x._type.shape)
    if isinstance(sections, list | tuple) or getattr(sections, "ndim", 0) > 0:
        sizes = as_ints(call, "num_or_sections", sections)
        if sizes.count(-1) == 1:
            sizes = tuple(known_extent(x, axis) - sum(sizes) - 1 if size == -1 else size for size in sizes)
    else:
        count, extent = as_int(call, "the number of parts", sections), known_extent(x, axis)
        if count < 1 or extent % count:
            raise errors.invalid_argument(
                call, f"axis {axis} of shape {list(x.shape)} does not divide into {count} equal parts. List the sizes."
            )
        sizes = (extent // count,) * count
    if not sizes:
        raise errors.invalid_argument(call, "the list of sizes is empty.")
    return list(apply(filling.split_copies, (x,), (("sizes", sizes), ("axis", axis))))


@deferrable
def split(x: Tensor, num_or_sections: Ints, axis: int | Tensor = 0, name: str | None = None) -> list[Tensor]:
    """Cuts an axis into so many equal parts, or into parts of the listed sizes, one of which may be -1."""
    check_tensor("split", "x", x)  # no PyTorch spellings, since there the number is a part's size
    return _split("split", x, num_or_sections, axis)


@api
def chunk(x: Tensor, chunks: int, axis: int | Tensor = 0, name: str | None = None) -> list[Tensor]:
    """Cuts an axis into equal parts."""
    return _split("chunk", x, chunks, axis)


@api
def unstack(x: Tensor, axis: int = 0, num: int | None = None) -> list[Tensor]:
    """A copy of each position along an axis."""
    axis = as_axis("unstack", axis, x.ndim)
    types.check_axes("unstack", [axis], x._type.shape)
    if num is not None and x.shape[axis] == types.UNKNOWN:
        return [piece.squeeze(axis) for piece in split(x, [1] * num, axis)]
    if num not in (None, known_extent(x, axis)):
        raise errors.invalid_argument("unstack", f"num is {num}, but axis {axis} of {list(x.shape)} differs.")
    return list(filling.unstack(x, axis=axis)) if x.shape[axis] else []


def _expanded(call: str, x: Tensor, shape: Any) -> Tensor:
    extents, old = as_ints(call, "shape", shape), x._type.shape
    added = len(extents) - len(old)
    if -1 in extents and added >= 0:
        extents = tuple(old[at - added] if n == -1 and at >= added else n for at, n in enumerate(extents))
    return apply(filling.fill, (x,), (("shape", as_shape(call, extents)),))


@spread(1)
@api
def expand(x: Tensor, shape: Ints, name: str | None = None) -> Tensor:
    """Repeats axes of extent 1, and adds leading ones, to fill a shape. An extent of -1 is unchanged."""
    return _expanded("expand", x, shape)


@api
def broadcast_to(x: Tensor, shape: Ints, name: str | None = None) -> Tensor:
    """The same as `expand`."""
    return _expanded("broadcast_to", x, shape)


@api
def expand_as(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """`expand` to the shape of another tensor."""
    if y._type.size == types.UNKNOWN:
        return fill_like(x, y)
    return _expanded("expand_as", x, y._type.shape)


@deferrable
def broadcast_tensors(input: Sequence[Tensor], name: str | None = None) -> list[Tensor]:
    """Each tensor expanded to the shape that they all broadcast to."""
    tensors = as_tensors("broadcast_tensors", "input", input)
    shape = types.broadcast_shapes("broadcast_tensors", *map(known_shape, tensors))
    return [filling.fill(x, shape=shape) for x in tensors]


@spread(1)
@api
def tile(x: Tensor, repeat_times: Ints, name: str | None = None) -> Tensor:
    """Repeats the whole tensor along each axis. The shorter of shape and counts is padded with leading ones."""
    return _tiled(x, counts=as_shape("tile", repeat_times))


@fused("tile")
def _tiled(x: Tensor, *, counts: types.Shape) -> Tensor:
    shape = x._type.shape
    rank = max(len(counts), len(shape))
    pairs = list(zip((1,) * (rank - len(counts)) + counts, (1,) * (rank - len(shape)) + shape))
    spaced = shaped(x, [n for _, extent in pairs for n in (1, extent)])
    tiles = filling.fill(spaced, shape=tuple(n for pair in pairs for n in pair))
    return shaped(tiles, [count * extent for count, extent in pairs])


@spread(1)
def repeat(input: Tensor, repeats: Ints) -> Tensor:
    """PyTorch's name for `tile`."""
    return tile(input, repeats)


def _counts(repeats: Any) -> tuple[Any, int]:
    """The counts and their sum. A long tensor of sound ones stays an array, since Python would take long over it."""
    if isinstance(repeats, EngineTensor) and repeats.ndim == 1 and repeats._type.size > 64 and mode.tracer is None:
        array = repeats._read()
        if repeats.dtype in dtypes.INDICES and 0 <= array.min() <= array.max() < 1 << 31:
            return array, int(array.sum(dtype=np.int64))
    counts = as_shape("repeat_interleave", repeats)
    return counts, sum(counts)


@api
def repeat_interleave(
    x: Tensor, repeats: int | Tensor, axis: int | None = None, name: str | None = None, *,
    output_size: int | None = None,
) -> Tensor:  # fmt: skip
    """Repeats each position along an axis, or each element of the flattened tensor, its own number of times."""
    if axis is None or x.ndim == 0:
        x, axis = shaped(x, (-1,)), axis or 0
    axis, (counts, total) = as_axis("repeat_interleave", axis, x.ndim), _counts(repeats)
    extent = x._type.shape[axis]
    total = total * extent if len(counts) == 1 else total
    if len(counts) not in (1, extent) or output_size not in (None, -1, total):
        raise errors.invalid_argument(
            "repeat_interleave",
            f"{len(counts)} counts that add up to {total} do not fit extent {extent} and output_size {output_size}.",
        )
    if len(counts) == 1 and mode.tracer is None:
        return _repeated(x, count=counts[0], axis=axis)
    types.check_allocation("repeat_interleave", types.TensorType((total,), dtypes.int64))
    return index_select(x, from_array(np.repeat(np.arange(extent), np.array(counts, np.int64))), axis)


@fused("repeat_interleave")
def _repeated(x: Tensor, *, count: int, axis: int) -> Tensor:
    before, (extent, *after) = x._type.shape[:axis], x._type.shape[axis:]
    spread = filling.fill(shaped(x, (*before, extent, 1, *after)), shape=(*before, extent, count, *after))
    return shaped(spread, (*before, extent * count, *after))


@api
def flip(x: Tensor, axis: Ints, name: str | None = None) -> Tensor:
    """Reverses the order along some axes."""
    return _flipped(x, given=as_ints("flip", "axis", axis))


@fused("flip")
def _flipped(x: Tensor, *, given: types.Shape) -> Tensor:
    axes = [as_axis("flip", at, x.ndim) for at in given]
    return ops.copy(ops.subscript(x, index=tuple((None, None, -1 if at in axes else 1) for at in range(x.ndim))))


@api
def roll(x: Tensor, shifts: Ints, axis: Ints | None = None, name: str | None = None) -> Tensor:
    """Shifts positions along some axes, or along the flattened tensor. What leaves one end enters at the other."""
    distances = as_ints("roll", "shifts", shifts)
    return _rolled(x, distances=distances, axes=None if axis is None else as_ints("roll", "axis", axis))


@fused("roll")
def _rolled(x: Tensor, *, distances: types.Shape, axes: types.Shape | None) -> Tensor:
    if axes is None or x.ndim == 0:
        return shaped(_rolled(shaped(x, (-1,)), distances=distances, axes=axes or (0,)), x._type.shape)
    if len(distances) != len(axes) or not axes:
        raise errors.invalid_argument("roll", f"shifts {list(distances)} need an axis each, not {list(axes)}.")
    for distance, given in zip(distances, axes):
        at = as_axis("roll", given, x.ndim)
        extent = x._type.shape[at]
        tail = distance % max(extent, 1)
        x = ops.concat(*shapes.split(x, sizes=(extent - tail, tail), axis=at)[::-1], axis=at)
    return x
