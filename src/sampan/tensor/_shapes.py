"""Functions that return a view: the same elements, seen in another arrangement."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine import ops
from sampan._engine.core import devices, errors, types, views
from sampan._engine.core.dispatch import apply
from sampan._engine.core.dtypes import DType
from sampan._engine.core.modes import mode
from sampan._engine.core.types import Shape
from sampan._engine.ops import matrices, shapes
from sampan._engine.ops.strides import reinterpret
from sampan.framework._mode import static_builder
from sampan.tensor._arguments import DTypeLike, Ints, as_axis, as_dtype, as_int, as_ints, known_extent
from sampan.tensor._calling import api, overloaded, reshaping, spread

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "flatten", "flatten_", "moveaxis", "narrow", "reshape", "reshape_", "slice", "squeeze", "squeeze_", "strided_slice",
    "transpose", "unbind", "unflatten", "unsqueeze", "unsqueeze_", "view", "view_as",
]  # fmt: skip


def shaped(x: Any, shape: Sequence[int]) -> Tensor:
    return apply(ops.reshape, (x,), (("shape", tuple(shape)),))


def permuted(x: Any, perm: Sequence[int]) -> Tensor:
    return apply(ops.transpose, (x,), (("perm", tuple(perm)),))


def moved(x: Any, source: int, destination: int) -> Tensor:
    """`x` with one axis moved, or `x` itself if it is in place already."""
    perm = [axis for axis in range(x.ndim) if axis != source]
    return x if source == destination else permuted(x, [*perm[:destination], source, *perm[destination:]])


def asserted_axis(call: str, axis: Any, ndim: int) -> int:
    """`as_axis`, for the functions in which Paddle refuses a bad axis with AssertionError."""
    try:
        return as_axis(call, axis, ndim)
    except ValueError as error:
        raise AssertionError(str(error)) from None


def target_shape(call: str, x: Tensor, shape: Any) -> Shape:
    """An extent of 0 copies that of `x`, unless `x` is empty."""
    extents, old = as_ints(call, "shape", shape), x._type.shape
    if 0 not in extents:
        return extents
    if 0 in old:  # what is left for a -1 is reckoned without the empty axes
        left = math.prod(filter(None, old)) // math.prod(abs(extent) for extent in extents if extent)
        return tuple(left if extent == -1 and extents.count(-1) == 1 else extent for extent in extents)
    if 0 in extents[len(old) :]:
        raise errors.invalid_argument(call, f"a 0 in {list(extents)} has no extent to copy from {list(old)}.")
    return tuple(extent or old[axis] for axis, extent in enumerate(extents))


@spread(1)
@api
def reshape(x: Tensor, shape: Ints, name: str | None = None) -> Tensor:
    """The same elements in another shape: a view where strides allow. -1 is whatever is left, and 0 is unchanged."""
    try:
        extents = target_shape("reshape", x, shape)
    except errors.NotKnownYet:
        if (builder := static_builder()) is None:
            raise
        return builder.reshaped(reshape, x, shape)  # variables of a Program give some extents
    return apply(ops.reshape, (x,), (("shape", extents),))


@api
def flatten(x: Tensor, start_axis: int = 0, stop_axis: int = -1, name: str | None = None) -> Tensor:
    """Merges the axes from `start_axis` to `stop_axis`, both included."""
    shape = x._type.shape
    start, stop = as_axis("flatten", start_axis, len(shape)), as_axis("flatten", stop_axis, len(shape)) + 1
    if start >= stop:
        raise errors.invalid_argument("flatten", f"start_axis {start_axis} comes after stop_axis {stop_axis}.")
    return apply(ops.reshape, (x,), (("shape", (*shape[:start], types.product(shape[start:stop]), *shape[stop:])),))


@api
def unflatten(x: Tensor, axis: int, shape: Ints, name: str | None = None) -> Tensor:
    """Splits one axis into several."""
    old, axis = x._type.shape, as_axis("unflatten", axis, x.ndim)
    return shaped(x, (*old[:axis], *as_ints("unflatten", "shape", shape), *old[axis + 1 :]))


@api
def squeeze(x: Tensor, axis: Ints | None = None, name: str | None = None) -> Tensor:
    """Removes the given axes, by default all, where their extent is 1."""
    shape = x._type.shape
    axes = () if axis is None else as_ints("squeeze", "axis", axis)
    if mode.tracer is None:  # an export's extents cannot be keys
        return apply(ops.subscript, (x,), (("index", _without_ones(shape, axes)),))
    axes = tuple([as_axis("squeeze", at, len(shape)) for at in axes])
    for at in axes if x._type.size == types.UNKNOWN else ():
        if shape[at] == types.UNKNOWN:  # a Program must know the rank, so it takes the caller's word, and checks later
            (x,) = shapes.split(x, sizes=(1,), axis=at)
            shape = (*shape[:at], 1, *shape[at + 1 :])
    return apply(ops.subscript, (x,), (("index", _without_ones.__wrapped__(shape, axes)),))


@functools.lru_cache(maxsize=1024)
def _without_ones(shape: Shape, given: Shape) -> shapes.Index:
    axes = [as_axis("squeeze", at, len(shape)) for at in given] or range(len(shape))
    return tuple([0 if extent == 1 and at in axes else shapes.EVERYTHING for at, extent in enumerate(shape)])


@api
def unsqueeze(x: Tensor, axis: Ints, name: str | None = None) -> Tensor:
    """Inserts an axis of extent 1 at each given position, one after another."""
    index: list[Any] = [shapes.EVERYTHING] * len(x._type.shape)
    for at in (axis,) if type(axis) is int else as_ints("unsqueeze", "axis", axis):
        index.insert(as_axis("unsqueeze", at, len(index) + 1), None)
    return apply(ops.subscript, (x,), (("index", tuple(index)),))


@api
def _swapped(x: Tensor, dim0: int, dim1: int) -> Tensor:
    a, b = as_axis("transpose", dim0, x.ndim), as_axis("transpose", dim1, x.ndim)
    return permuted(x, [b if axis == a else a if axis == b else axis for axis in range(x.ndim)])


def _names_two_axes(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return (len(args) == 3 and isinstance(args[2], int)) or "dim1" in kwargs or "axis1" in kwargs


@overloaded(_swapped, _names_two_axes)
@api
def transpose(x: Tensor, perm: Sequence[int], name: str | None = None) -> Tensor:
    """Axis i of the result is axis `perm[i]` of `x`."""
    axes = as_ints("transpose", "perm", perm)
    if axes and min(axes) < 0:
        axes = tuple([axis + x.ndim if axis < 0 else axis for axis in axes])
    return apply(ops.transpose, (x,), (("perm", axes),))


@spread(1)
@api
def permute(input: Tensor, dims: Sequence[int]) -> Tensor:
    """PyTorch's name for `transpose`."""
    return transpose(input, dims)


@api
def t(input: Tensor, name: str | None = None) -> Tensor:
    """A matrix transposed, or a vector or number as it is."""
    if (rank := len(input._type.shape)) > 2:
        raise errors.invalid_argument("t", f"shape {list(input.shape)} has more than 2 axes. Use transpose().")
    return permuted(input, (1, 0)[2 - rank :])


@api
def moveaxis(x: Tensor, source: Ints, destination: Ints, name: str | None = None) -> Tensor:
    """Moves axes to new positions. The others keep their order."""
    old, new = (
        [asserted_axis("moveaxis", at, x.ndim) for at in as_ints("moveaxis", "axes", axes)]
        for axes in (source, destination)
    )
    if not len(old) == len(new) == len(set(old)) == len(set(new)):
        raise AssertionError(f"moveaxis: source {old} and destination {new} must list equally many distinct axes.")
    placed, others = dict(zip(new, old)), (axis for axis in range(x.ndim) if axis not in old)
    return permuted(x, [placed[axis] if axis in placed else next(others) for axis in range(x.ndim)])


def slicing(call: str, x: Tensor, axes: Any, starts: Any, ends: Any, strides: Any) -> shapes.Index:
    columns = [as_ints(call, "axes, starts, ends and strides", column) for column in (axes, starts, ends, strides)]
    if len(set(map(len, columns))) > 1:
        raise errors.invalid_argument(call, f"each axis needs one start and one end, but the lists are {columns}.")
    index: list[Any] = [shapes.EVERYTHING] * max(x.ndim, 1)
    for axis, *bounds in zip(*columns):
        index[as_axis(call, axis, x.ndim)] = tuple(bounds)
    return tuple(index)


def _sliced(call: str, x: Tensor, *columns: Any) -> Tensor:
    return ops.subscript(x, index=slicing(call, x, *columns))


@api
def slice(input: Tensor, axes: Sequence[int], starts: Ints, ends: Ints) -> Tensor:
    """`input[start:end]` along each of `axes`."""
    return _sliced("slice", input, axes, starts, ends, [1] * len(as_ints("slice", "axes", axes)))


@api
def strided_slice(
    x: Tensor, axes: Sequence[int], starts: Ints, ends: Ints, strides: Ints, name: str | None = None
) -> Tensor:
    """`x[start:end:stride]` along each of `axes`."""
    return _sliced("strided_slice", x, axes, starts, ends, strides)


@api
def unbind(input: Tensor, axis: int = 0) -> list[Tensor]:
    """A view of each position along an axis."""
    axis = as_axis("unbind", axis, input.ndim)
    if input.ndim and known_extent(input, axis) == 0:
        return []
    return list(apply(shapes.unbind, (input,), (("axis", axis),)))


@api
def narrow(input: Tensor, dim: int, start: int | Tensor, length: int) -> Tensor:
    """`length` positions along an axis, from `start` on."""
    axis, first = as_axis("narrow", dim, input.ndim), as_int("narrow", "start", start)
    extent = input._type.shape[axis] if input.ndim else 0
    first += extent if first < 0 else 0
    if not 0 <= first <= first + length <= extent:
        raise AssertionError(f"narrow: {length} positions from {start} do not fit an axis of extent {extent}.")
    return _sliced("narrow", input, [axis], [first], [first + length], [1])


@api
def diagonal(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None) -> Tensor:
    """A diagonal of the matrices that two axes span, as the last axis."""
    pair = [as_axis("diagonal", axis, x.ndim) for axis in (axis1, axis2)]
    if pair[0] == pair[1]:
        raise errors.invalid_argument("diagonal", f"{axis1} and {axis2} must be distinct axes of {list(x.shape)}.")
    last = permuted(x, [axis for axis in range(x.ndim) if axis not in pair] + pair)
    return matrices.diagonal(last, offset=as_int("diagonal", "offset", offset))


def _reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    if dtype is x.dtype:
        return shaped(x, x._type.shape)
    data = views.pin(x)  # the bytes of an element are now tied to their place
    if dtype.itemsize != x.dtype.itemsize and data.ndim and data.size:
        steps = [step for step, extent in zip(data.strides[:-1], data.shape) if extent > 1]
        gaps = data.shape[-1] > 1 and data.strides[-1] != data.itemsize
        if gaps or any(place % dtype.itemsize for place in (devices.address_of(data), *steps)):
            raise errors.invalid_argument(
                "view", f"this {x._type} tensor is not laid out as {dtype.label}. Use clone()."
            )
    if dtype.kind == "b" and devices.on_host(data).view("uint8").max(initial=0) > 1:
        raise errors.invalid_argument("view", "only the bytes 0 and 1 are booleans. Use astype().")
    result: Tensor = reinterpret(x, dtype=dtype)
    result._base = None  # no gradient passes between the two
    return result


@spread(1)
@api
def view(x: Tensor, shape_or_dtype: Ints | DTypeLike, name: str | None = None) -> Tensor:
    """The same memory with another shape or dtype. Where `reshape` would copy, this is an error."""
    if isinstance(shape_or_dtype, str | type | DType | np.dtype):
        return _reinterpreted(x, as_dtype("view", shape_or_dtype))
    shape = target_shape("view", x, shape_or_dtype)
    if not views.may_view(x, ops.reshape, (("shape", shape),)):
        raise errors.invalid_argument(
            "view", f"shape {list(x.shape)} with strides {x.strides} cannot be viewed as {list(shape)}. Use reshape()."
        )
    return shaped(x, shape)


@api
def view_as(x: Tensor, other: Tensor, name: str | None = None) -> Tensor:
    """`view` with the shape of another tensor."""
    return view(x, other._type.shape)


reshape_, flatten_, t_ = reshaping(reshape), reshaping(flatten), reshaping(t)
squeeze_, unsqueeze_, transpose_ = reshaping(squeeze), reshaping(unsqueeze), reshaping(transpose)
