"""Means, spreads and quantiles. An `axis` of None means all of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine import ops
from sampan._engine.core import dtypes, errors
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.tensor import from_array
from sampan._engine.core.types import UNKNOWN
from sampan._engine.ops import (
    arithmetic,
    basic,
    checks,
    elementary,
    ordering,
    reductions,
    summaries,
    transcendental,
)
from sampan._engine.ops.extents import shape_of
from sampan.tensor._arguments import DTypeLike, Ints, as_axes, as_dtype, check_choice, known_shape
from sampan.tensor._calling import api, overloaded
from sampan.tensor._conversion import to_tensor
from sampan.tensor._promotion import converted, floating
from sampan.tensor._reductions import reduced
from sampan.tensor._shapes import moved, permuted, shaped
from sampan.tensor._sorting import values_at

if TYPE_CHECKING:
    from sampan.tensor import Tensor
    from sampan.tensor import Tensor as TypedTensor

__all__ = ["mean", "median", "nanmedian", "nanquantile", "numel", "quantile", "std", "var"]


@api
def numel(x: Tensor, name: str | None = None) -> Tensor:
    """The number of elements, as a 0-D int64 tensor."""
    return shape_of(x).prod() if x._type.size == UNKNOWN else from_array(np.array(x._type.size, np.int64))


@api
def mean(
    x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None, *,
    dtype: DTypeLike | None = None, out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The mean. That of integers is truncated."""
    if dtype is not None:
        x = converted(x, as_dtype("mean", dtype))
    if x._type.dtype.inexact:
        return reduced(reductions.mean, "mean", x, axis, keepdim)
    return converted(mean(converted(x, dtypes.float64), axis, keepdim), x.dtype)


@api
def var(
    x: Tensor, axis: Ints | None = None, unbiased: bool | None = None, keepdim: bool = False,
    name: str | None = None, *, correction: float = 1, out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The sum of squared deviations from the mean, over the count less `correction`. That of integers is truncated."""
    if unbiased is not None and correction != 1:
        raise errors.invalid_argument("var", "give only one of unbiased and correction.")
    if x._type.dtype in dtypes.INTEGERS:
        return converted(var(converted(x, dtypes.float64), axis, unbiased, keepdim, correction=correction), x.dtype)
    lost = float(correction if unbiased is None else bool(unbiased))
    return reduced(summaries.variance, "var", x, axis, keepdim, ("correction", lost))


@api
def std(
    x: Tensor, axis: Ints | None = None, unbiased: bool = True, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The square root of `var`. Like a norm, it has a gradient of zero where it is zero."""
    if x._type.dtype in dtypes.INTEGERS:
        return converted(std(converted(x, dtypes.float64), axis, unbiased, keepdim), dtypes.float32)
    variance = var(x, axis, unbiased, keepdim)
    if variance.stop_gradient:
        return transcendental.sqrt(variance)
    constant = variance == 0
    return basic.where(constant, 0, transcendental.sqrt(basic.where(constant, 1, variance)))


def _lines(call: str, x: Tensor, axis: Any, keepdim: bool) -> Tensor:
    """The elements along the axes, gathered in one last axis."""
    axes, shape = as_axes(call, axis, x.ndim), known_shape(x)
    kept = [at for at in range(x.ndim) if at not in axes]
    if (count := math.prod(shape[at] for at in axes)) == 0:
        if call.endswith("quantile") or not x.dtype.inexact:
            raise errors.invalid_argument(call, f"axes {list(axes)} of shape {list(shape)} hold no element.")
        x, count = reductions.mean(x, axes=axes, keepdim=True), 1  # the median of nothing is NaN, as its mean is
    outer = [extent if at in kept else 1 for at, extent in enumerate(shape) if keepdim or at in kept]
    return shaped(permuted(x, [*kept, *axes]), (*outer, count))


def _last_number(lines: Tensor) -> Tensor:
    """The rank of the largest element that is not NaN, or -1, as a column."""
    return (~elementary.isnan(lines)).sum(-1, keepdim=True) - 1


def _shares(call: str, q: Any, dtype: dtypes.DType) -> Tensor:
    if not isinstance(q, EngineTensor | int | float | list | tuple | np.ndarray | np.number):
        raise errors.invalid_type(call, f"q must be a number, a list of them or a Tensor, but is {q!r:.80}.")
    problem = "q must be one or more numbers from 0 to 1."
    shares = basic.stop_gradient(converted(q, dtype)) if isinstance(q, EngineTensor) else to_tensor(q, dtype)
    if shares.ndim > 1 or 0 in known_shape(shares):
        raise errors.invalid_argument(call, f"{problem[:-1]}, but its shape is {list(shares.shape)}.")
    return checks.ensured(call, shaped(shares, (-1,)), shaped((shares >= 0) & (shares <= 1), (-1,)), problem)


_ROUNDINGS = {"lower": arithmetic.floor, "higher": arithmetic.ceil, "nearest": arithmetic.round_}


def _quantiles(call: str, x: Tensor, q: Any, axis: Any, keepdim: bool, interpolation: str) -> Tensor:
    check_choice(call, "interpolation", interpolation, "linear", "lower", "higher", "midpoint", "nearest")
    lines = _lines(call, floating(x), axis, keepdim)
    end, along = lines.shape[-1] - 1, lines.ndim - 1
    order, last = ordering.ranking(lines, count=None, descending=False), _last_number(lines)
    # As in Paddle, float32 data has its ranks worked out in float32, where 0.29 * 100 is 29.
    shares = _shares(call, q, dtypes.float64 if x.dtype is dtypes.float64 or end >= 1 << 24 else dtypes.float32)
    spoilt = last < (0 if call == "nanquantile" else end)
    rank = basic.where(spoilt, end, shares * converted(last, shares.dtype))  # NaN sorts last

    def at(whole: Tensor) -> Tensor:
        places = values_at(order, converted(whole, dtypes.int64), call=call, axis=along)
        return values_at(lines, places, call=call, axis=along)

    if interpolation in _ROUNDINGS:
        result = at(_ROUNDINGS[interpolation](rank))
    else:
        low, high = at(rank.floor()), at(rank.ceil())
        between = _part_way(low, high, rank.frac()) if interpolation == "linear" else _halfway(low, high)
        result = basic.select(rank.frac() > 0, between, low)
    return ops.copy(result[..., 0] if result.shape[-1] == 1 else moved(result, along, 0))


def _part_way(low: Tensor, high: Tensor, share: Tensor) -> Tensor:
    """An infinite end is the result, where `lerp` would give NaN."""
    endless = elementary.isinf(low) | elementary.isinf(high)
    start, end = (basic.where(endless, 0, each) for each in (low, high))
    return basic.select(endless, _halfway(low, high), start.lerp(end, share))


def _halfway(low: Tensor, high: Tensor) -> Tensor:
    if not low.dtype.inexact:  # truncated, and without the sum, which may overflow
        floored = low // 2 + high // 2 + (low & high & 1)
        return floored + basic.where(floored < 0, (low ^ high) & 1, 0)
    total = low + high
    return basic.select(elementary.isinf(total), low * 0.5 + high * 0.5, total * 0.5)


@api
def quantile(
    x: TypedTensor, q: float | Sequence[float] | Tensor, axis: Ints | None = None, keepdim: bool = False,
    interpolation: str = "linear", name: str | None = None, *, out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The value below which a share `q` of the elements lie. Several shares give a leading axis."""
    return _quantiles("quantile", x, q, axis, keepdim, interpolation)


@api
def nanquantile(
    x: TypedTensor, q: float | Sequence[float] | Tensor, axis: Ints | None = None, keepdim: bool = False,
    interpolation: str = "linear",
) -> Tensor:  # fmt: skip
    """`quantile` of the elements that are not NaN."""
    return _quantiles("nanquantile", x, q, axis, keepdim, interpolation)


def _shared_by_ties(value: Any, lines: Any) -> Any:
    """The value again, with its gradient divided among the elements of its line that equal it."""
    fixed = basic.stop_gradient(value)
    tied = lines == fixed[..., None]
    zero = basic.where(tied, basic.stop_gradient(lines) - lines, 0).sum(-1) / tied.sum(-1).clip(1).astype(lines.dtype)
    return basic.select(elementary.isfinite(fixed), fixed - zero, value)


def _middle(call: str, x: Tensor, axis: Any, keepdim: bool, mode: str) -> Any:
    check_choice(call, "mode", mode, "avg", "min")
    if isinstance(axis, list | tuple) and not axis:
        raise errors.invalid_argument(call, "the list of axes is empty. Give None for all of them.")
    if mode == "avg" and x.dtype is not dtypes.float64 and call == "median":
        x = converted(x, dtypes.float32)
    lines = _lines(call, x, axis, keepdim)
    along, halves = lines.ndim - 1, (0, 1) if mode == "avg" else (0,)
    if call == "median":
        spoilt = elementary.isnan(lines)  # then the result is the first NaN
        any_nan, first_nan = spoilt.any(-1, True), spoilt.argmax(-1, True)
        ranks = sorted({(lines.shape[-1] - 1 + up) // 2 for up in halves})
        places = [basic.select(any_nan, first_nan, ordering.place_of_rank(lines, rank=rank)) for rank in ranks]
    else:
        order, last = ordering.ranking(lines, count=None, descending=False), _last_number(lines)
        places = [values_at(order, (last + up).clip(0) // 2, call=call, axis=along) for up in halves]
    low, *high = (values_at(lines, each, call=call, axis=along)[..., 0] for each in places)
    if mode == "min" and not isinstance(axis, list | tuple | None):
        return ops.copy(low), ops.copy(places[0][..., 0])
    if not lines.stop_gradient:
        low, *high = (_shared_by_ties(value, lines) for value in (low, *high))
    return _halfway(low, *high) if high else ops.copy(low)


def _median_in_torch(*args: Any, **kwargs: Any) -> Any:
    kwargs["mode"] = "min"
    return median(*args, **kwargs)


@overloaded(
    _median_in_torch, lambda args, kwargs: len(args) < 4 and "mode" not in kwargs and {"input", "dim"} & {*kwargs}
)
@api
def median(
    x: TypedTensor, axis: int | None = None, keepdim: bool = False, mode: str = "avg", name: str | None = None, *,
    out: Tensor | None = None,
) -> Any:  # fmt: skip
    """The middle value. Of two, "avg" takes their mean; "min" takes the lower and, along an axis, adds its index.

    With PyTorch's `input=` or `dim=`, the default is "min".
    """
    return _middle("median", x, axis, keepdim, mode)


@api
def nanmedian(
    x: TypedTensor, axis: Ints | None = None, keepdim: bool = False, mode: str = "avg", name: str | None = None
) -> Any:
    """`median` of the elements that are not NaN. It keeps the dtype, so an average of integers is truncated."""
    return _middle("nanmedian", x, axis, keepdim, mode)
