"""Sorting and choosing. Sorts are stable, and NaN counts as the largest value."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sampan._engine import ops
from sampan._engine.autodiff import inplace as writes
from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.dispatch import apply
from sampan._engine.core.dtypes import DType
from sampan._engine.core.fusing import fused
from sampan._engine.core.op import Op
from sampan._engine.core.tensor import Number, from_array
from sampan._engine.ops import basic, filling, ordering, points, summaries
from sampan._engine.runtime import aside
from sampan.tensor._arguments import DTypeLike, as_axis, as_dtype, as_int, check_tensor
from sampan.tensor._calling import api, deferrable, inplace
from sampan.tensor._points import grid, is_mask_of, picked
from sampan.tensor._promotion import converted, like, promote
from sampan.tensor._shapes import moved, shaped

if TYPE_CHECKING:
    from sampan.tensor import Tensor


class TopKRetType(NamedTuple):
    values: Tensor
    indices: Tensor


def index_dtype(call: str, dtype: DTypeLike) -> DType:
    if type(dtype) is str and dtype == "int64":
        return dtypes.int64
    if dtype is None or (kind := as_dtype(call, dtype)) not in dtypes.INDICES:
        raise errors.invalid_argument(call, f"the dtype of indices must be int32 or int64, but is {dtype}.")
    return kind


def _position(op: Op, x: Tensor, axis: Any, keepdim: bool, dtype: DTypeLike) -> Tensor:
    rank = len(x._type.shape)
    at = 0 if axis is None else as_axis(op.name, axis, rank)
    if rank != 1 and (axis is None or rank == 0):
        found = _position(op, shaped(x, (-1,)), 0, False, dtype)
        return shaped(found, (1,) * rank) if keepdim else found
    return apply(op, (x,), (("axis", at), ("keepdim", bool(keepdim)), ("dtype", index_dtype(op.name, dtype))))


@api
def argmax(
    x: Tensor, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64", name: str | None = None
) -> Tensor:
    """The first position of the largest element along an axis, or in the flattened tensor."""
    return _position(summaries.argmax, x, axis, keepdim, dtype)


@api
def argmin(
    x: Tensor, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64", name: str | None = None
) -> Tensor:
    """The first position of the smallest element along an axis, or in the flattened tensor."""
    return _position(summaries.argmin, x, axis, keepdim, dtype)


@fused("argsort")
def _ranking(x: Tensor, *, axis: int, count: int | None, descending: bool) -> Tensor:
    if (last := x.ndim - 1) < 0:
        return shaped(_ranking(shaped(x, (1,)), axis=0, count=count, descending=descending), ())
    places = ordering.ranking(moved(x, axis, last), count=count, descending=descending)
    return places if axis == last else ops.copy(moved(places, last, axis))


@fused("take_along_axis")
def values_at(x: Tensor, places: Tensor, *, call: str, axis: int) -> Tensor:
    """The elements at positions along an axis."""
    return picked(call, x, grid(call, x, places, axis, x._type.shape))


def ordered(call: str, x: Tensor, axis: Any, count: int | None, descending: bool) -> tuple[Tensor, Tensor]:
    """The first `count` (or all) values in order along an axis, and their positions."""
    axis = as_axis(call, axis, rank := len(x._type.shape))
    places = _ranking(x, axis=axis, count=count, descending=bool(descending))
    return values_at(x, places, call=call, axis=axis) if rank else ops.copy(x), places


@api
def argsort(
    x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False, name: str | None = None
) -> Tensor:
    """The positions that would sort an axis."""
    return _ranking(x, axis=as_axis("argsort", axis, len(x._type.shape)), count=None, descending=bool(descending))


@deferrable
def sort(x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False, name: str | None = None) -> Tensor:
    """The values in order along an axis."""
    check_tensor("sort", "x", x)  # no PyTorch spellings, since there it also returns indices
    return ordered("sort", x, axis, None, descending)[0]


@api
def topk(
    x: Tensor, k: int | Tensor, axis: int | None = None, largest: bool = True, sorted: bool = True,
    name: str | None = None, *, out: tuple[Tensor, Tensor] | None = None,
) -> TopKRetType:  # fmt: skip
    """The k largest or smallest values along an axis, in order, and their positions."""
    return TopKRetType(*ordered("topk", x, -1 if axis is None else axis, as_int("topk", "k", k), largest))


@api
def nonzero(x: Tensor, as_tuple: bool = False, *, out: Tensor | None = None) -> Any:
    """The coordinates of the elements that are not zero: a row for each element, or a vector for each axis."""
    if x._type.shape == ():
        raise errors.invalid_argument("nonzero", "a 0-D tensor has no coordinates. Use reshape([1]).")
    found = apply(ordering.nonzero, (x,))
    return tuple(filling.unstack(found, axis=1)) if as_tuple else found


@api
def where(
    condition: Tensor, x: Tensor | Number | None = None, y: Tensor | Number | None = None, name: str | None = None, *,
    out: Tensor | None = None,
) -> Any:  # fmt: skip
    """x where the condition holds and y elsewhere or, with neither given, `nonzero(condition, as_tuple=True)`."""
    if x is None and y is None:
        return nonzero(condition, True)
    if x is None or y is None:
        raise errors.invalid_argument("where", "give both x and y, or neither.")
    if condition._type.dtype is not dtypes.bool_:
        raise errors.invalid_argument("where", f"the condition must be boolean, but is {condition._type}.")
    return apply(basic.select, (condition, *promote("where", x, y)))


@api
def where_(condition: Tensor, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """`where`, written into x."""
    check_tensor("where_", "x", x)
    writes.update("where_", x, lambda x, y, condition: where(condition, x, y), y, condition)
    return x


@api
def masked_fill(x: Tensor, mask: Tensor, value: Tensor | Number, name: str | None = None) -> Tensor:
    """x with `value` wherever the mask holds."""
    return apply(basic.select, (converted(mask, dtypes.bool_), like("masked_fill", value, x), x))


masked_fill_ = inplace(masked_fill)


@api
def masked_select(x: Tensor, mask: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """A vector of the elements where the mask holds."""
    if is_mask_of(mask, x) and mask._type.shape == x._type.shape:
        return apply(points.masked, (x, mask))
    types.common_dtype("masked_select", dtypes.BOOL, mask._type)
    shape = types.broadcast_shapes("masked_select", x._type.shape, mask._type.shape)
    values, flags = (shaped(each if each._type.shape == shape else each.expand(shape), (-1,)) for each in (x, mask))
    return values[flags]


@deferrable
def unique(
    x: Tensor, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False,
    axis: int | None = None, dtype: DTypeLike = "int64", sorted: bool = True, name: str | None = None,
) -> Any:  # fmt: skip
    """The distinct elements, or slices along an axis, in order.

    On request also where each first appears, which one each of the input's is, and how often each appears.
    """
    check_tensor("unique", "x", x)
    kind = index_dtype("unique", dtype)
    at = None if axis is None or x.ndim == 0 else as_axis("unique", axis, x.ndim)
    data = x._read().astype(np.float32) if x.dtype in dtypes.HALVES else x._read()
    asked = (return_index, return_inverse, return_counts)
    if at is None and not any(asked) and data.size and data.dtype.kind in "iu":  # the usual call needs only a sort
        values = data.flatten()
        aside.call_if_large(values.size, values.sort)
        fresh = np.empty(values.size, bool)
        fresh[0], fresh[1:] = True, values[1:] != values[:-1]
        return from_array(values[fresh], x._type.device)
    values, *details = aside.call_if_large(data.size, np.unique, data, True, True, True, at)
    extras = [from_array(detail.ravel().astype(kind.numpy)) for detail, wanted in zip(details, asked) if wanted]
    result = from_array(np.ascontiguousarray(values, x.dtype.numpy))
    return (result, *extras) if extras else result
