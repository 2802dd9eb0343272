"""Running products, extremes and log-sums along an axis."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, types
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import primitive
from sampan._engine.core.types import Array, TensorType
from sampan._engine.ops.basic import where
from sampan._engine.ops.complex import conjugate
from sampan._engine.ops.shapes import along, concat, full_like, reshape_like, subscript
from sampan._engine.ops.transcendental import exp

_WIDE = 256  # from this many elements per step, a Python loop over the steps beats NumPy's strided `accumulate`


def accumulated(ufunc: np.ufunc, x: Array, axis: int) -> Array:
    if math.prod(x.shape[axis + 1 :]) < _WIDE or not x.size:
        return ufunc.accumulate(x, axis, x.dtype)
    result = np.array(x, order="C")
    steps = np.moveaxis(result, axis, 0)
    for earlier, step in itertools.pairwise(steps):
        ufunc(earlier, step, out=step)
    return result


def _scanned(call: str, axis: int, allowed: Collection[DType], *operands: TensorType) -> TensorType:
    types.check_axes(call, [axis], operands[0].shape)
    return TensorType(operands[0].shape, types.common_dtype(call, allowed, *operands))


def _previous(x: Any, axis: int, first: float) -> Any:
    """Each element's predecessor along the axis."""
    head = full_like(subscript(x, index=along(axis, (0, 1, 1))), value=first)
    return reshape_like(concat(head, subscript(x, index=along(axis, (0, -1, 1))), axis=axis), x)


@primitive()
def carried_sum(x: TensorType, links: TensorType, *, axis: int, reverse: bool) -> TensorType:
    """Running sums in which the total is multiplied by links[i] as it passes between positions i - 1 and i.

    It is the gradient of the other scans and of itself, and never divides, so all orders are exact at zeros.
    """
    return _scanned("carried_sum", axis, dtypes.INEXACT, x, links)


@carried_sum.reference
def _(x: Array, links: Array, *, axis: int, reverse: bool) -> Array:
    totals, factors = np.moveaxis(x, axis, 0), np.moveaxis(links, axis, 0)[1:]
    totals, factors = (np.array(each[::-1] if reverse else each, order="C") for each in (totals, factors))
    _carry(totals, factors)
    return np.moveaxis(totals[::-1] if reverse else totals, 0, axis)


def _carry(totals: Array, factors: Array) -> None:
    """totals[i + 1] += factors[i] * totals[i], in turn. A long thin array is halved by merging pairs of steps."""
    if len(totals) < 4 or totals[0].size >= _WIDE:
        for at, factor in enumerate(factors):
            totals[at + 1] += factor * totals[at]
        return
    odd, even = totals[1::2], totals[2::2]
    odd += factors[::2] * totals[:-1:2]
    _carry(odd, factors[2::2] * factors[1:-1:2])
    even += factors[1::2] * odd[: len(even)]


@carried_sum.derivative
def _(dy: Any, *, links: Any, out: Any, axis: int, reverse: bool) -> Any:
    dx = carried_sum(dy, conjugate(links), axis=axis, reverse=not reverse)
    return dx, _previous(dx, axis, 0) * conjugate(out) if reverse else dx * conjugate(_previous(out, axis, 0))


@primitive()
def cumprod(x: TensorType, *, axis: int) -> TensorType:
    return _scanned("cumprod", axis, dtypes.NUMBERS, x)


cumprod.reference(lambda x, *, axis: accumulated(np.multiply, x, axis))


@cumprod.derivative
def _(dy: Any, *, x: Any, out: Any, axis: int) -> Any:
    return carried_sum(dy, conjugate(x), axis=axis, reverse=True) * conjugate(_previous(out, axis, 1))


@primitive()
def logcumsumexp(x: TensorType, *, axis: int) -> TensorType:
    return _scanned("logcumsumexp", axis, dtypes.FLOATS, x)


@logcumsumexp.reference
def _(x: Array, *, axis: int) -> Array:
    peak = x.max(axis, keepdims=True, initial=-math.inf)
    if (peak - x.min(axis, keepdims=True, initial=math.inf) < 600).all():  # then no term underflows
        return np.log(accumulated(np.add, np.exp(np.subtract(x, peak, dtype=np.float64)), axis)) + peak
    return accumulated(np.logaddexp, x.astype(np.float64), axis)


@logcumsumexp.derivative
def _(dy: Any, *, x: Any, out: Any, axis: int) -> Any:
    total = where(out <= -math.inf, 0, out)
    return carried_sum(dy, exp(_previous(out, axis, -math.inf) - total), axis=axis, reverse=True) * exp(x - total)


@primitive(differentiable=False)
def leaders(x: TensorType, *, axis: int, largest: bool) -> TensorType:
    """Where the running maximum or minimum was last reached. A NaN beats every number."""
    return TensorType(_scanned("cummax" if largest else "cummin", axis, dtypes.REALS, x).shape, dtypes.int64)


@leaders.reference
def _(x: Array, *, axis: int, largest: bool) -> Array:
    reached = (x == accumulated(np.maximum if largest else np.minimum, x, axis)) | (x != x)
    return accumulated(np.maximum, reached * np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis)), axis)
