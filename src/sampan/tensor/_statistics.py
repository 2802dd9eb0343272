"""Means, spreads and quantiles. An `axis` of None means all of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine.core import dtypes, errors
from sampan._engine.core.types import UNKNOWN
from sampan._engine.ops import basic, elementary, reductions, shapes, summaries, transcendental
from sampan._engine.ops.extents import shape_of
from sampan.tensor._arguments import DTypeLike, Ints, as_axes, as_dtype, check_choice, known_shape
from sampan.tensor._calling import api
from sampan.tensor._conversion import to_tensor
from sampan.tensor._promotion import converted, floating
from sampan.tensor._reductions import reduced
from sampan.tensor._shapes import permuted, shaped
from sampan.tensor._sorting import ordered

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["mean", "median", "numel", "quantile", "std", "var"]


@api
def numel(x: Tensor, name: str | None = None) -> Tensor:
    """The number of elements, as a 0-D int64 tensor."""
    return shape_of(x).prod() if x._type.size == UNKNOWN else to_tensor(x._type.size)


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
    """The sum of squared deviations from the mean, over the count less `correction`."""
    if unbiased is not None and correction != 1:
        raise errors.invalid_argument("var", "give only one of unbiased and correction.")
    lost = float(correction if unbiased is None else bool(unbiased))
    return reduced(summaries.variance, "var", x, axis, keepdim, ("correction", lost))


@api
def std(
    x: Tensor, axis: Ints | None = None, unbiased: bool = True, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The square root of `var`."""
    return transcendental.sqrt(var(x, axis, unbiased, keepdim))


def _in_order(call: str, x: Tensor, axis: Any, keepdim: bool) -> tuple[Tensor, Tensor]:
    """The elements along the axes, sorted along one last axis, and where they were."""
    axes, shape = as_axes(call, axis, x.ndim), known_shape(x)
    kept = [at for at in range(x.ndim) if at not in axes]
    if (count := math.prod(shape[at] for at in axes)) == 0:
        raise errors.invalid_argument(call, f"axes {list(axes)} of shape {list(shape)} hold no element.")
    outer = [extent if at in kept else 1 for at, extent in enumerate(shape) if keepdim or at in kept]
    return ordered(call, shaped(permuted(x, [*kept, *axes]), (*outer, count)), -1, None, False)


def _quantile(values: Tensor, q: float, interpolation: str) -> Tensor:
    place = q * (values.shape[-1] - 1)
    low, high = values[..., math.floor(place)], values[..., math.ceil(place)]
    weight = {"linear": place % 1, "midpoint": 0.5, "lower": 0, "higher": 1, "nearest": round(place) - place // 1}[
        interpolation
    ]
    result = high if weight == 1 else low if weight == 0 or place % 1 == 0 else low.lerp(high, weight)
    return basic.where(elementary.isnan(values[..., -1]), math.nan, result)  # NaN sorts last


@api
def quantile(
    x: Tensor, q: float | Sequence[float] | Tensor, axis: Ints | None = None, keepdim: bool = False,
    interpolation: str = "linear", name: str | None = None, *, out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The value below which a share `q` of the elements lie. Several shares give a leading axis."""
    check_choice("quantile", "interpolation", interpolation, "linear", "lower", "higher", "midpoint", "nearest")
    shares = np.asarray(q, np.float64)
    if shares.ndim > 1 or not shares.size or not ((shares >= 0) & (shares <= 1)).all():
        raise errors.invalid_argument("quantile", f"q must be one or more numbers from 0 to 1, but is {q}.")
    values = _in_order("quantile", floating(x), axis, keepdim)[0]
    results = [_quantile(values, share, interpolation) for share in shares.ravel().tolist()]
    return shapes.stack(*results, axis=0) if len(results) > 1 else results[0]


@api
def median(
    x: Tensor, axis: int | None = None, keepdim: bool = False, mode: str = "avg", name: str | None = None, *,
    out: Tensor | None = None,
) -> Any:  # fmt: skip
    """The middle value. Of two, "avg" takes their mean; "min" takes the lower and, along an axis, adds its index."""
    check_choice("median", "mode", mode, "avg", "min")
    if mode == "avg":
        values = _in_order("median", x if x.dtype is dtypes.float64 else converted(x, dtypes.float32), axis, keepdim)[0]
        return _quantile(values, 0.5, "midpoint")
    values, places = _in_order("median", x, axis, keepdim)
    spoilt = elementary.isnan(values)  # then the result is the first NaN
    middle = basic.where(spoilt[..., -1:], spoilt.argmax(-1, True), (values.shape[-1] - 1) // 2)
    value, place = (each.take_along_axis(middle, -1)[..., 0] for each in (values, places))
    return value if axis is None else (value, place)
