"""Sums, products and extremes along axes. An `axis` of None means all of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sampan._engine import ops
from sampan._engine.core import dtypes
from sampan._engine.core.dispatch import apply
from sampan._engine.core.op import Op
from sampan._engine.ops import ordering, reductions, summaries
from sampan.tensor._arguments import DTypeLike, Ints, as_axes, as_axis, as_dtype, check_tensor
from sampan.tensor._calling import api, inplace
from sampan.tensor._promotion import converted, floating
from sampan.tensor._shapes import diagonal, shaped

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "all", "amax", "amin", "any", "count_nonzero", "cumprod", "cumprod_", "cumsum", "cumsum_", "logsumexp", "max",
    "min", "prod", "sum", "trace",
]  # fmt: skip


def reduced(op: Op, call: str, x: Any, axis: Any, keepdim: bool, *attrs: tuple[str, Any]) -> Tensor:
    axes = as_axes(call, axis, len(x._type.shape))
    return apply(op, (x,), (("axes", axes), ("keepdim", bool(keepdim)), *attrs))


@api
def sum(
    x: Tensor, axis: Ints | None = None, dtype: DTypeLike | None = None, keepdim: bool = False,
    name: str | None = None, *, out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The sum. Booleans and int32 are summed as int64."""
    if isinstance(dtype, bool):  # PyTorch's order: sum(x, dim, keepdim)
        dtype, keepdim = None, dtype
    kind = x._type.dtype
    kind = as_dtype("sum", dtype, dtypes.int64 if kind is dtypes.bool_ or kind is dtypes.int32 else kind)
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


def _running(call: str, op: Op, x: Tensor, axis: Any, **attrs: Any) -> Tensor:
    if axis is None:
        x, axis = shaped(x, (-1,)), 0
    axis = as_axis(call, axis, x.ndim)
    return op(x, axis=axis, **attrs) if x.ndim else ops.copy(x)


@api
def cumsum(
    x: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None, *,
    out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Running sums along an axis, or over the flattened tensor. Integers are summed as int64."""
    kind = as_dtype("cumsum", dtype, x.dtype if x.dtype.inexact else dtypes.int64)
    return _running("cumsum", ordering.cumsum, converted(x, kind), axis, reverse=False)


@api
def cumprod(
    x: Tensor, dim: int | None = None, *, dtype: DTypeLike | None = None, out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """Running products along an axis, or over the flattened tensor."""
    return _running("cumprod", ordering.cumprod, converted(x, as_dtype("cumprod", dtype, x.dtype)), dim)


def cumprod_(x: Tensor, dim: int | None = None, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """`cumprod`, written into `x`."""
    return _cumprod_in_place(x, dim, dtype=dtype)


cumsum_, _cumprod_in_place = inplace(cumsum), inplace(cumprod)
