"""Sorting, searching and running totals. Long sorts stay on NumPy, which is good at them."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import primitive
from sampan._engine.core.types import UNKNOWN, Array, TensorType
from sampan._engine.ops.scans import accumulated


@primitive(differentiable=False)
def ranking(x: TensorType, *, count: int | None, descending: bool) -> TensorType:
    """The first `count` (or all) positions along the last axis, in order of value. Ties keep their order.

    NaN counts as the largest value.
    """
    types.common_dtype("sort", dtypes.REALS | dtypes.BOOL, x)
    types.check_axes("sort", [x.ndim - 1], x.shape)
    if count is not None and (count < 0 or count > x.shape[-1] != UNKNOWN):
        raise errors.invalid_argument("topk", f"k must be from 0 to the axis's extent, {x.shape[-1]}, but is {count}.")
    return TensorType(x.shape if count is None else (*x.shape[:-1], count), dtypes.int64)


def _order_by_packing(x: Array, descending: bool) -> Array:
    """Sorts each value's bits and its position as one integer, which is stable and several times faster."""
    if x.dtype.kind == "f":
        bits = np.where(x != x, np.float32(np.nan), x + np.float32(0)).view(np.int32)  # one NaN, and one zero
        x = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    packed = (~x if descending else x).astype(np.int64, order="C")
    packed <<= 32
    packed |= np.arange(x.shape[-1])
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed


def _order(x: Array, descending: bool) -> Array:
    if x.size > 2048 and x.dtype in (np.float32, np.int32) and x.shape[-1] < 1 << 32:
        return _order_by_packing(x, descending)
    if not descending:
        return np.argsort(x, kind="stable")
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]


@ranking.reference
def _(x: Array, *, count: int | None, descending: bool) -> Array:
    extent = x.shape[-1]
    if count and x.size > 4096 and extent > 8 * count:  # sort only the chosen few, unless ties or NaN blur the cut
        at = extent - count if descending else count - 1
        cut = np.partition(x, at)[..., at : at + 1]
        chosen = ~(x < cut) if descending else x <= cut
        if (chosen.sum(-1) == count).all():
            places = np.nonzero(chosen)[-1].reshape(*x.shape[:-1], count)
            return np.take_along_axis(places, _order(np.take_along_axis(x, places, -1), descending), -1)
    return _order(x, descending)[..., :count]


def _one_per_line(call: str, x: TensorType, needed: int) -> TensorType:
    types.common_dtype(call, dtypes.REALS | dtypes.BOOL, x)
    types.check_axes(call, [x.ndim - 1], x.shape)
    if needed > x.shape[-1] != UNKNOWN:
        raise errors.invalid_argument(call, f"the axis must have at least {needed} elements, but has {x.shape[-1]}.")
    return TensorType((*x.shape[:-1], 1), dtypes.int64)


def _matches(x: Array, value: Array) -> Array:
    return (x == value) | ((x != x) & (value != value))


@primitive(differentiable=False)
def place_of_rank(x: TensorType, *, rank: int) -> TensorType:
    """Column `rank` of `ranking`, without the sort."""
    return _one_per_line("kthvalue", x, rank + 1)


@place_of_rank.reference
def _(x: Array, *, rank: int) -> Array:
    value = np.partition(x, rank)[..., rank : rank + 1]
    ties = x == value
    if (np.count_nonzero(ties, -1) == 1).all():
        return ties.argmax(-1, keepdims=True)
    earlier = np.count_nonzero(~(x >= value) & (x == x), -1, keepdims=True)
    return (_matches(x, value).cumsum(-1) > rank - earlier).argmax(-1, keepdims=True)


@primitive(differentiable=False)
def place_of_mode(x: TensorType) -> TensorType:
    """The last position of the smallest of the commonest values along the last axis, as a column."""
    return _one_per_line("mode", x, 1)


@place_of_mode.reference
def _(x: Array) -> Array:
    values, steps = np.sort(x), np.arange(x.shape[-1])
    starts = np.maximum.accumulate((values != np.roll(values, 1, -1)) * steps, -1)
    commonest = np.take_along_axis(values, (steps - starts).argmax(-1, keepdims=True), -1)
    return steps[-1] - _matches(x, commonest)[..., ::-1].argmax(-1, keepdims=True)


@primitive(differentiable=False)
def searchsorted(sequence: TensorType, values: TensorType, *, right: bool) -> TensorType:
    """How many elements of a sorted vector, or of the value's own row, lie below it (or, if `right`, not above)."""
    types.common_dtype("searchsorted", dtypes.REALS | dtypes.BOOL, sequence, values)
    if sequence.ndim == 0 or (sequence.ndim > 1 and not types.same_shape(sequence.shape[:-1], values.shape[:-1])):
        raise errors.precondition_not_met(
            "searchsorted",
            "the sequence must be a vector, or differ from the values only in its last extent, but the shapes are "
            f"{list(sequence.shape)} and {list(values.shape)}.",
        )
    return TensorType(values.shape, dtypes.int64)


@searchsorted.reference
def _(sequence: Array, values: Array, *, right: bool) -> Any:
    side: Any = "right" if right else "left"
    if sequence.ndim == 1:
        return np.searchsorted(sequence, values, side)
    places, extent = np.zeros(values.shape, np.int64), sequence.shape[-1]
    if values.shape[-1] >= 32:
        for row in np.ndindex(values.shape[:-1]):
            places[row] = sequence[row].searchsorted(values[row], side)
        return places
    for bit in reversed(range(extent.bit_length())):  # many short rows: bisect them all at once
        further = np.minimum(places + (1 << bit), extent)
        met = np.take_along_axis(sequence, further - 1, -1)
        passed = (met <= values) | (values != values) if right else ~(met >= values) & (met == met)
        places = np.where(passed, further, places)
    return places


@primitive(differentiable=False)
def isin(x: TensorType, members: TensorType) -> TensorType:
    types.common_dtype("isin", dtypes.ALL, x, members)
    return TensorType(x.shape, dtypes.bool_)


@isin.reference
def _(x: Array, members: Array) -> Array:
    if x.dtype.kind in "biu" or members.size < 32:
        return np.isin(x, members)
    ordered = np.unique(members)  # np.isin would sort x too
    return ordered.take(np.searchsorted(ordered, x), mode="clip") == x


@primitive(differentiable=False)
def nonzero(x: TensorType) -> TensorType:
    """A row of coordinates for each element that is not zero."""
    return TensorType((UNKNOWN, x.ndim), dtypes.int64)


@nonzero.reference
def _(x: Array) -> Array:
    if x.ndim > 0 and x.size <= 1024:
        return np.array(x.nonzero()).T
    places = np.flatnonzero(x)  # NumPy finds flat positions several times faster than coordinates
    found = np.empty((len(places), x.ndim), np.int64)
    for axis in reversed(range(x.ndim)):
        outer = places // max(x.shape[axis], 1)
        found[:, axis], places = places - outer * x.shape[axis], outer
    return found


@primitive(differentiable=False)
def progression(start: TensorType, stop: TensorType, step: TensorType) -> TensorType:
    """From a 0-D start, by steps, up to but not including the stop."""
    return TensorType((UNKNOWN,), types.common_dtype("range", dtypes.REALS, start, stop, step))


@progression.reference
def _(start: Array, stop: Array, step: Array) -> Array:
    if not step:
        raise errors.invalid_argument("range", "the step must not be 0.")
    return np.arange(start.item(), stop.item(), step.item()).astype(start.dtype)


@primitive()
def cumsum(x: TensorType, *, axis: int, reverse: bool) -> TensorType:
    types.check_axes("cumsum", [axis], x.shape)
    return TensorType(x.shape, types.common_dtype("cumsum", dtypes.NUMBERS, x))


@cumsum.reference
def _(x: Array, *, axis: int, reverse: bool) -> Array:
    return np.flip(accumulated(np.add, np.flip(x, axis), axis), axis) if reverse else accumulated(np.add, x, axis)


cumsum.derivative(lambda dy, *, axis, reverse: cumsum(dy, axis=axis, reverse=not reverse))
