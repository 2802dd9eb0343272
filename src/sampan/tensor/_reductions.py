"""Sums, products and extremes along axes. An `axis` of None means all of them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from sampan import _former_homes
from sampan._engine import ops
from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.dispatch import apply
from sampan._engine.core.fusing import fused
from sampan._engine.core.op import Op
from sampan._engine.ops import basic, elementary, reductions, summaries
from sampan.tensor._arguments import DTypeLike, Ints, as_axes, as_axis, as_dtype, as_number, check_tensor, known_shape
from sampan.tensor._calling import api, inplace
from sampan.tensor._promotion import converted, floating
from sampan.tensor._shapes import diagonal

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "all", "amax", "amin", "any", "count_nonzero", "logsumexp", "max", "min", "nanmean", "nansum", "prod", "reduce_as",
    "renorm", "renorm_", "sum", "trace",
]  # fmt: skip


def reduced(op: Op, call: str, x: Any, axis: Any, keepdim: bool, *attrs: tuple[str, Any]) -> Tensor:
    axes = as_axes(call, axis, len(x._type.shape))
    return apply(op, (x,), (("axes", axes), ("keepdim", bool(keepdim)), *attrs))


def _sum_dtype(dtype: dtypes.DType) -> dtypes.DType:
    return dtypes.int64 if dtype is dtypes.bool_ or dtype is dtypes.int32 else dtype


@fused("sum")
def _widened_sum(x: Any, *, axes: tuple[int, ...], keepdim: bool) -> Any:
    """Counting a mask would otherwise make a copy eight times its size."""
    return reductions.sum_(converted(x, dtypes.int64), axes=axes, keepdim=keepdim)


@api
def sum(
    x: Tensor, axis: Ints | None = None, dtype: DTypeLike | None = None, keepdim: bool = False,
    name: str | None = None, *, out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The sum. Booleans and int32 are summed as int64."""
    if isinstance(dtype, bool):  # PyTorch's order: sum(x, dim, keepdim)
        dtype, keepdim = None, dtype
    kind = as_dtype("sum", dtype, _sum_dtype(x._type.dtype))
    if kind is dtypes.int64 and x._type.dtype.kind in "biu" and x._type.dtype is not kind:
        return _widened_sum(x, axes=as_axes("sum", axis, len(x._type.shape)), keepdim=bool(keepdim))
    op = summaries.any_ if kind is dtypes.bool_ else reductions.sum_
    return reduced(op, "sum", converted(x, kind), axis, keepdim)


@api
def prod(
    x: Tensor, axis: Ints | None = None, keepdim: bool = False, dtype: DTypeLike | None = None,
    out: Tensor | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """The product."""
    return reduced(summaries.prod, "prod", converted(x, as_dtype("prod", dtype, x.dtype)), axis, keepdim)


@api
def amax(
    x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The largest element. Those that tie share the gradient."""
    return reduced(summaries.max_, "amax", x, axis, keepdim)


@api
def amin(
    x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The smallest element. Those that tie share the gradient."""
    return reduced(summaries.min_, "amin", x, axis, keepdim)


# PyTorch's max(x, dim=...) also returns indices, so these two take none of its spellings.
def max(x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The largest element. Those that tie share the gradient."""
    check_tensor("max", "x", x)
    return reduced(summaries.max_, "max", x, axis, keepdim)


def min(x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The smallest element. Those that tie share the gradient."""
    check_tensor("min", "x", x)
    return reduced(summaries.min_, "min", x, axis, keepdim)


@api
def all(
    x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Whether no element is zero."""
    return reduced(summaries.all_, "all", x, axis, keepdim)


@api
def any(
    x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Whether some element is not zero."""
    return reduced(summaries.any_, "any", x, axis, keepdim)


@api
def count_nonzero(x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """How many elements are not zero."""
    return sum(converted(x, dtypes.bool_), axis, None, keepdim)


@api
def logsumexp(
    x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """log(sum(exp(x))), without overflow."""
    return reduced(summaries.logsumexp, "logsumexp", floating(x), axis, keepdim)


@api
def trace(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None) -> Tensor:
    """The sum of a diagonal."""
    return sum(diagonal(x, offset, axis1, axis2), -1, x.dtype)


def _without_nan(x: Tensor) -> Tensor:
    return basic.where(elementary.isnan(x), 0, x)


@api
def nansum(
    x: Tensor, axis: Ints | None = None, dtype: DTypeLike | None = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """`sum`, with NaN counted as 0."""
    return sum(_without_nan(x), axis, dtype, keepdim)


@api
def nanmean(x: Tensor, axis: Ints | None = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The mean of the elements that are not NaN."""
    wide = converted(x, dtypes.float32) if x.dtype in dtypes.HALVES else floating(x)  # a half cannot count far
    mean = nansum(wide, axis, None, keepdim) / sum(~elementary.isnan(x), axis, None, keepdim).astype(wide.dtype)
    return converted(mean, x.dtype) if x.dtype.inexact else mean


@api
def reduce_as(x: Tensor, target: Tensor, name: str | None = None) -> Tensor:
    """Sums over the axes along which `target` would be broadcast to the shape of x."""
    shape, wanted = known_shape(x), known_shape(target)
    if types.broadcast_shapes("reduce_as", shape, wanted) != shape:
        raise errors.invalid_argument("reduce_as", f"shape {list(wanted)} does not broadcast to {list(shape)}.")
    return ops.sum_like(converted(x, _sum_dtype(x.dtype)), target)


@api
def renorm(x: Tensor, p: float, axis: int, max_norm: float) -> Tensor:
    """Scales down each slice along the axis whose p-norm exceeds `max_norm`, until it does not."""
    p, limit = float(as_number("renorm", "p", p)), as_number("renorm", "max_norm", max_norm)
    if not p > 0 or limit < 0 or x.ndim == 0:
        problem = f"it needs p > 0, max_norm >= 0 and an axis, but got {p}, {limit} and shape {list(x.shape)}."
        raise errors.invalid_argument("renorm", problem)
    axes = tuple(at for at in range(x.ndim) if at != as_axis("renorm", axis, x.ndim))
    if p == math.inf:
        norms = summaries.max_(abs(x), axes=axes, keepdim=True)
    else:
        norms = summaries.p_norm(x, p=p, axes=axes, keepdim=True)
    over = norms > limit
    return x * basic.where(over, limit / basic.where(over, norms, 1), 1)


renorm_ = inplace(renorm)


if not TYPE_CHECKING:  # a type checker would take any name for present
    __getattr__ = _former_homes.getter(__name__)
