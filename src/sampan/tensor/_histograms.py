"""Counting values into bins."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import dtypes, errors
from sampan._engine.core.modes import mode
from sampan._engine.core.tensor import from_array
from sampan._engine.ops.basic import where
from sampan._engine.ops.checks import checked, ensured
from sampan.framework.dtype import finfo
from sampan.tensor._arguments import as_int, as_number, known_shape
from sampan.tensor._calling import api
from sampan.tensor._conversion import as_tensor
from sampan.tensor._creation import arange, full, zeros
from sampan.tensor._promotion import converted
from sampan.tensor._searching import searchsorted

if TYPE_CHECKING:
    from sampan.tensor import Tensor


def _tally(places: Tensor, weights: Tensor | None, length: int) -> Tensor:
    amounts = ops.full_like(converted(places, dtypes.int64), value=1) if weights is None else weights
    return ops.add_rows(amounts, places, zeros([length], amounts.dtype))


def _bins(call: str, bins: int) -> int:
    bins = as_int(call, "bins", bins)
    if bins < 1:
        raise errors.invalid_argument(call, f"bins must be at least 1, but is {bins}.")
    return bins


def _limits(call: str, low: float, high: float) -> tuple[float, float]:
    low, high = as_number(call, "min", low), as_number(call, "max", high)
    if not -math.inf < low <= high < math.inf:
        raise errors.invalid_argument(call, f"the range must be finite and ascending, but is [{low}, {high}].")
    return low, high


def _edges(low: Tensor, high: Tensor, bins: int) -> Tensor:
    """Both ends are exact, so that the extremes of the data fall inside. An empty range is widened."""
    dtype, share = low.dtype, arange(bins + 1, dtype=dtypes.float64) / bins
    low, high = converted(low, dtypes.float64), converted(high, dtypes.float64)
    margin = converted(low == high, dtypes.float64) * 0.5
    return converted((low - margin) * (1 - share) + (high + margin) * share, dtype)


@api
def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0, name: str | None = None) -> Tensor:
    """How often each integer from 0 occurs in a vector, or the sum of its weights."""
    is_brief = weights is None and x._type.size < 1 << 25  # Ctrl-C waits for NumPy
    if is_brief and type(minlength) is int and mode.tracer is None and x._type.device is None:
        with contextlib.suppress(ValueError, TypeError, MemoryError, OverflowError):  # the long way explains it
            # The largest int64 overflows NumPy's count of bins, and it then writes out of bounds.
            if x._type.dtype in dtypes.INDICES and x._read().flat[x._read().argmax()] < 1 << 62:
                return from_array(np.bincount(x._read(), None, minlength).astype(np.int64, copy=False), None)
    require, minlength = Arguments("bincount").require, as_int("bincount", "minlength", minlength)
    require(x.dtype in dtypes.INDICES, "the dtype of x", x.dtype, "int32 or int64", TypeError)
    require(len(shape := known_shape(x)) == 1, "the shape of x", list(shape), "1-D")
    require(minlength >= 0, "minlength", minlength, "zero or more")
    if weights is not None:
        require(known_shape(weights) == shape, "the shape of weights", list(weights.shape), str(list(shape)))
        weights = weights if weights.dtype is dtypes.float32 else converted(weights, dtypes.float64)
    lowest, highest = (as_int("bincount", "x", end) for end in ((x.min(), x.max()) if shape[0] else (0, -1)))
    require(lowest >= 0, "each element of x", lowest, "zero or more")
    return _tally(x, weights, max(highest + 1, minlength))


@api
def histogram(
    input: Tensor, bins: int = 100, min: float = 0.0, max: float = 0.0, weight: Tensor | None = None,
    density: bool = False, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Counts in equal bins from min to max or, if those are equal, over the data. What lies outside is left out."""
    bins, limits, shape = _bins("histogram", bins), _limits("histogram", min, max), known_shape(input)
    if weight is not None:
        fits = known_shape(weight) == shape
        Arguments("histogram").require(fits, "the shape of weight", list(weight.shape), str(list(shape)))
        weight = converted(weight.detach(), dtypes.float64).flatten()
    x = converted(input.detach(), dtypes.float32 if input.dtype is dtypes.float32 else dtypes.float64).flatten()
    low, high = (full([], limit if input.dtype.inexact else int(limit), x.dtype) for limit in limits)
    if (limits[0] == limits[1] if input.dtype.inexact else int(limits[0]) == int(limits[1])) and 0 not in shape:
        low, high = where(x.isnan(), math.inf, x).min(), where(x.isnan(), -math.inf, x).max()
        margin = where(low == high, (low.abs() * finfo(x.dtype).eps).floor().clip(min=1), 0)  # 1, unless that is lost
        problem = "the range of the data is not finite. Give min and max."
        low, high = checked(low - margin, (high - low).isfinite(), call="histogram", problem=problem), high + margin
    unit = where(high - low > 1e20, 2.0**-64, full([], 1, x.dtype))  # against overflow, and with no effect on rounding
    places = ((x - low) * (unit * bins) / ((high - low) * unit)).clip(max=bins - 1)
    places = where((x >= low) & (x <= high), places, bins)
    counts = _tally(converted(places, dtypes.int64), weight, bins + 1)[:bins]
    if density:
        counts = converted(counts, dtypes.float64)
        counts = counts / (counts.sum() * converted(high - low, dtypes.float64) / bins)
    return converted(counts, dtypes.float32) if density or weight is not None else counts


@api
def histogram_bin_edges(
    input: Tensor, bins: int = 100, min: float = 0.0, max: float = 0.0, name: str | None = None
) -> Tensor:
    """The float32 edges of equal bins from min to max or, if both are 0, over the data."""
    limits = _limits("histogram_bin_edges", min, max)
    ends = [full([], limit, dtypes.float64) for limit in limits] if any(limits) else [input.min(), input.max()]
    low, high = (converted(end.detach(), dtypes.float32) for end in ends)
    return _edges(low, high, _bins("histogram_bin_edges", bins))


@api
def histogramdd(
    x: Tensor, bins: int | list[int] | tuple[Any, ...] = 10, ranges: Sequence[float] | None = None,
    density: bool = False, weights: Tensor | None = None, name: str | None = None,
) -> tuple[Tensor, list[Tensor]]:  # fmt: skip
    """A histogram of the points along x's last axis, and its edges. `bins` is a count, a list of counts, or a tuple of
    edges; `ranges` lists each coordinate's two ends in turn.
    """
    require, shape = Arguments("histogramdd").require, known_shape(x)
    require(x.ndim >= 2, "the shape of x", list(shape), "[..., points, coordinates]", AssertionError)
    require(x.dtype.kind == "f", "the dtype of x", x.dtype, "floating-point", TypeError)
    rank, points = shape[-1], x.detach().reshape([math.prod(shape[:-1]), shape[-1]])
    if weights is not None:
        fits = known_shape(weights) == shape[:-1] and weights.dtype is x.dtype
        require(fits, "weights", weights._type, f"a {x.dtype.label}{list(shape[:-1])}", AssertionError)
    require(ranges is None or len(ranges) == 2 * rank, "ranges", ranges, f"{2 * rank} numbers", AssertionError)
    require(isinstance(bins, int | list | tuple), "bins", bins, "an integer, a list of them or a tuple of Tensors")
    given: Any = [bins] * rank if isinstance(bins, int) else bins
    require(len(given) == rank, "bins", bins, f"given for {rank} coordinates", AssertionError)
    edges, places = [], zeros([len(points)], dtypes.int64)
    for axis, each in enumerate(given):
        column = points[:, axis]
        if isinstance(bins, tuple):
            edge = as_tensor(each).detach()
            require(edge.dtype is x.dtype, "the dtype of the edges", edge.dtype, x.dtype.label, AssertionError)
            require(edge.ndim == 1, "the shape of the edges", list(edge.shape), "that of a vector")
            rising = edge >= ops.concat(edge[:1], edge[:-1], axis=0)
            edge = ensured("histogramdd", edge, rising, "the edges must be in ascending order.")
        elif ranges is None:
            edge = _edges(column.min(), column.max(), _bins("histogramdd", each))
        else:
            low, high = (full([], end, x.dtype) for end in _limits("histogramdd", *ranges[2 * axis : 2 * axis + 2]))
            edge = _edges(low, high, _bins("histogramdd", each))
        place = searchsorted(edge, column, right=True) - converted(column == edge[-1], dtypes.int64)
        places = places * (known_shape(edge)[0] + 1) + place  # with a bin for the outliers at either end
        edges.append(edge)
    padded = [len(edge) + 1 for edge in edges]
    counts = _tally(places, None if weights is None else weights.flatten(), math.prod(padded)).reshape(padded)
    counts = converted(counts[(slice(1, -1),) * rank], x.dtype)
    total = counts.sum()
    for axis, edge in enumerate(edges if density else ()):
        counts = counts / (edge[1:] - edge[:-1]).reshape([-1] + [1] * (rank - 1 - axis))
    return counts / total if density else counts.clone(), edges
