"""Sorting, searching and running totals. These stay on NumPy, which is good at them."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import composite, primitive
from sampan._engine.core.types import UNKNOWN, Array, TensorType
from sampan._engine.ops.shapes import along, concat, subscript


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


def _order(x: Array, descending: bool) -> Array:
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


@primitive(differentiable=False)
def nonzero(x: TensorType) -> TensorType:
    """A row of coordinates for each element that is not zero."""
    return TensorType((UNKNOWN, x.ndim), dtypes.int64)


nonzero.reference(lambda x: np.argwhere(x))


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
    return np.flip(np.cumsum(np.flip(x, axis), axis, x.dtype), axis) if reverse else np.cumsum(x, axis, x.dtype)


cumsum.derivative(lambda dy, *, axis, reverse: cumsum(dy, axis=axis, reverse=not reverse))


@composite()
def cumprod(x: Any, *, axis: int) -> Any:
    """Doubles the reach of each product in turn. With no division, gradients are exact at zeros."""
    for doubling in range(max(x.shape[axis] - 1, 0).bit_length()):
        reach = 1 << doubling
        head, tail, earlier = (
            subscript(x, index=along(axis, (*span, 1))) for span in ((0, reach), (reach, None), (0, -reach))
        )
        x = concat(head, tail * earlier, axis=axis)
    return x


cumprod.type_rule(lambda x, *, axis: x)
