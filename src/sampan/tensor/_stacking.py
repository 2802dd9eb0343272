"""NumPy's ways to join, split and turn tensors, over those of `_joining`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine import ops
from sampan._engine.core import errors, types
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.ops import shapes
from sampan.tensor._arguments import Ints, as_axis, as_int, as_ints, as_shape, as_tensors, known_extent, known_shape
from sampan.tensor._calling import api, deferrable
from sampan.tensor._conversion import to_tensor
from sampan.tensor._joining import concat, flip, split
from sampan.tensor._shapes import flatten, permuted

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "block_diag", "column_stack", "crop", "dsplit", "dstack", "hsplit",
    "hstack", "ravel", "rot90", "row_stack", "tensor_split", "vsplit", "vstack",
]  # fmt: skip


def _raised(value: Any, rank: int) -> Tensor:
    """New axes come first, except the third."""
    x: Any = value if isinstance(value, EngineTensor) else to_tensor(value)
    if x.ndim >= rank:
        return x
    leading = (None,) * (min(rank, 2) - x.ndim)
    return ops.subscript(x, index=leading + (shapes.EVERYTHING,) * x.ndim + (None,) * (rank - 2))


def _at_least(inputs: Sequence[Any], rank: int) -> Any:
    if len(inputs) == 1 and isinstance(inputs[0], list | tuple) and any(isinstance(x, EngineTensor) for x in inputs[0]):
        inputs = inputs[0]
    results = [_raised(x, rank) for x in inputs]
    return results[0] if len(results) == 1 else results


def atleast_1d(*inputs: Any, name: str | None = None) -> Any:
    """Each input with at least one axis: a tensor for one input, and a list for several."""
    return _at_least(inputs, 1)


def atleast_2d(*inputs: Any, name: str | None = None) -> Any:
    """Each input with at least two axes. A vector becomes a row."""
    return _at_least(inputs, 2)


def atleast_3d(*inputs: Any, name: str | None = None) -> Any:
    """Each input with at least three axes. [n] becomes [1, n, 1], and [m, n] becomes [m, n, 1]."""
    return _at_least(inputs, 3)


def _all_raised(call: str, x: Any, rank: int) -> tuple[Tensor, ...]:
    listed = isinstance(x, list | tuple) or getattr(x, "ndim", 0) > 0
    return as_tensors(call, "x", [_raised(each, rank) for each in x] if listed else x)


@api
def hstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Joins vectors end to end, or other tensors along axis 1."""
    tensors = _all_raised("hstack", x, 1)
    return concat(tensors, int(tensors[0].ndim > 1))


@api
def vstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Joins along axis 0. Vectors count as rows."""
    return concat(_all_raised("vstack", x, 2), 0)


@api
def row_stack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The same as `vstack`."""
    return vstack(x)


@api
def dstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Joins along axis 2, after `atleast_3d`."""
    return concat(_all_raised("dstack", x, 3), 2)


@api
def column_stack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Joins along axis 1. Vectors count as columns."""
    return concat([each[:, None] if each.ndim == 1 else each for each in _all_raised("column_stack", x, 1)], 1)


@deferrable
def block_diag(inputs: Sequence[Tensor], name: str | None = None) -> Tensor:
    """A matrix of zeros with the inputs down its diagonal. Vectors count as rows."""
    blocks = _all_raised("block_diag", inputs, 2)
    if any(block.ndim > 2 for block in blocks):
        raise errors.invalid_argument("block_diag", f"shapes {[list(x.shape) for x in blocks]} exceed two axes.")
    ends = list(itertools.accumulate(known_shape(block)[1] for block in blocks))
    bands = []
    for block, end in zip(blocks, ends):
        height, width = block._type.shape
        before, after = block.new_zeros([height, end - width]), block.new_zeros([height, ends[-1] - end])
        bands.append(concat([before, block, after], 1))
    return concat(bands, 0)


def _cut(call: str, x: Tensor, where: Any, axis: int, rank: int) -> list[Tensor]:
    if x.ndim < rank:
        raise errors.invalid_argument(call, f"x needs at least {rank} axes, but its shape is {list(x.shape)}.")
    axis = as_axis(call, axis, x.ndim)
    if isinstance(where, list | tuple):
        bounds = [None, *as_ints(call, "num_or_indices", where), None]
        return [ops.subscript(x, index=shapes.along(axis, (*pair, 1))) for pair in itertools.pairwise(bounds)]
    if not isinstance(where, int | np.integer) or where < 1:
        raise errors.invalid_argument(call, f"num_or_indices must be a positive integer or a list, not {where!r:.80}.")
    size, longer = divmod(known_extent(x, axis), int(where))
    return split(x, [size + 1] * longer + [size] * (int(where) - longer), axis)


@api
def tensor_split(x: Tensor, num_or_indices: Ints, axis: int | Tensor = 0, name: str | None = None) -> list[Tensor]:
    """Cuts an axis into so many parts that differ in size by at most 1, or into views at the listed positions."""
    return _cut("tensor_split", x, num_or_indices, as_int("tensor_split", "axis", axis), 1)


@api
def hsplit(x: Tensor, num_or_indices: Ints, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along axis 1, or along a vector."""
    return _cut("hsplit", x, num_or_indices, int(x.ndim > 1), 1)


@api
def vsplit(x: Tensor, num_or_indices: Ints, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along axis 0 of a tensor with at least two."""
    return _cut("vsplit", x, num_or_indices, 0, 2)


@api
def dsplit(x: Tensor, num_or_indices: Ints, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along axis 2."""
    return _cut("dsplit", x, num_or_indices, 2, 3)


@api
def split_with_sizes(self: Tensor, split_sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    """Cuts an axis into views of the listed sizes."""
    sizes, axis = as_shape("split_with_sizes", split_sizes), as_axis("split_with_sizes", dim, self.ndim)
    if not sizes and self.ndim and self.shape[axis] == 0:
        return []
    return list(shapes.split(self, sizes=sizes or (0,), axis=axis))


@api
def ravel(input: Tensor) -> Tensor:
    """All the elements as a vector: a view where strides allow."""
    return flatten(input)


@api
def rot90(x: Tensor, k: int = 1, axes: Sequence[int] = [0, 1], name: str | None = None) -> Tensor:
    """Turns the plane of two axes by `k` quarters, from the first axis towards the second."""
    if not isinstance(axes, list | tuple):
        raise errors.invalid_type("rot90", f"axes must be a list or tuple, not {type(axes).__name__}.")
    plane = [as_axis("rot90", axis, x.ndim) for axis in axes]
    if len(plane) != 2 or plane[0] == plane[1]:
        raise errors.invalid_argument("rot90", f"{list(axes)} must be two distinct axes of shape {list(x.shape)}.")
    quarters, swap = as_int("rot90", "k", k) % 4, dict(zip(plane, plane[::-1]))
    if quarters % 2 == 0:
        return flip(x, plane) if quarters else x
    return flip(permuted(x, [swap.get(axis, axis) for axis in range(x.ndim)]), plane[quarters // 2])


@api
def crop(x: Tensor, shape: Ints | None = None, offsets: Ints | None = None, name: str | None = None) -> Tensor:
    """A copy of the box of a given shape that starts at `offsets`. An extent of -1 reaches to the end."""
    room = x._type.shape
    sizes = (-1,) * x.ndim if shape is None else as_ints("crop", "shape", shape)
    starts = (0,) * x.ndim if offsets is None else as_ints("crop", "offsets", offsets)
    fits = len(sizes) == len(starts) == x.ndim and all(
        start >= 0 and size >= -1 and (start + max(size, 0) <= known_extent(x, at) if start or size != -1 else True)
        for at, (start, size) in enumerate(zip(starts, sizes))
    )
    if not fits:
        raise errors.invalid_argument("crop", f"a box {list(sizes)} at {list(starts)} does not fit {list(room)}.")
    index = tuple((start, None if size == types.UNKNOWN else start + size, 1) for start, size in zip(starts, sizes))
    return ops.copy(ops.subscript(x, index=index))
