"""Running totals and differences along an axis. Where `axis` may be None, that means the flattened tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sampan._engine import ops
from sampan._engine.core import dtypes, errors
from sampan._engine.core.op import Op
from sampan._engine.ops import ordering, scans, shapes
from sampan.tensor._arguments import DTypeLike, as_axis, as_dtype, as_int, check_tensor
from sampan.tensor._calling import api, inplace
from sampan.tensor._promotion import converted, floating, like
from sampan.tensor._shapes import shaped
from sampan.tensor._sorting import index_dtype, values_at

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "cummax", "cummin", "cumprod", "cumprod_", "cumsum", "cumsum_", "cumulative_trapezoid", "diff", "logcumsumexp",
    "trapezoid",
]  # fmt: skip


def _scan_axis(call: str, axis: Any, ndim: int) -> int:
    """`as_axis`, but with the exception that Paddle has for most of these functions."""
    rank = ndim or 1
    if not -rank <= (axis := as_int(call, "axis", axis)) < rank:
        raise errors.out_of_range(call, f"axis must be in the range [{-rank}, {rank}), but is {axis}.")
    return axis % rank


def _running(call: str, op: Op, x: Tensor, axis: Any, **attrs: Any) -> Tensor:
    if axis is None:
        x, axis = shaped(x, (-1,)), 0
    axis = as_axis(call, axis, x.ndim) if op is scans.cumprod else _scan_axis(call, axis, x.ndim)
    return op(x, axis=axis, **attrs) if x.ndim else ops.copy(x)


@api
def cumsum(
    x: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None, *,
    out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Running sums. Integers are summed as int64."""
    kind = as_dtype("cumsum", dtype, x.dtype if x.dtype.inexact else dtypes.int64)
    return _running("cumsum", ordering.cumsum, converted(x, kind), axis, reverse=False)


@api
def cumprod(
    x: Tensor, dim: int | None = None, *, dtype: DTypeLike | None = None, out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """Running products."""
    return _running("cumprod", scans.cumprod, converted(x, as_dtype("cumprod", dtype, x.dtype)), dim)


def cumprod_(x: Tensor, dim: int | None = None, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """`cumprod`, written into `x`."""
    return _cumprod_in_place(x, dim, dtype=dtype)


cumsum_, _cumprod_in_place = inplace(cumsum), inplace(cumprod)


@api
def logcumsumexp(x: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """log(cumsum(exp(x))), without overflow."""
    x = floating(converted(x, as_dtype("logcumsumexp", dtype, x.dtype)))
    return _running("logcumsumexp", scans.logcumsumexp, x, axis)


def _extremes(call: str, x: Tensor, axis: Any, dtype: DTypeLike) -> tuple[Tensor, Tensor]:
    line = shaped(x, (-1,)) if axis is None or x.ndim == 0 else x
    at = _scan_axis(call, 0 if axis is None else axis, line.ndim)
    places = scans.leaders(line, axis=at, largest=call == "cummax")
    values, places = values_at(line, places, call=call, axis=at), converted(places, index_dtype(call, dtype))
    return (values, places) if axis is None or x.ndim else (shaped(values, ()), shaped(places, ()))


@api
def cummax(
    x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The running maximum, and where it was last reached. `dtype` is that of the positions."""
    return _extremes("cummax", x, axis, dtype)


@api
def cummin(
    x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The running minimum, and where it was last reached. `dtype` is that of the positions."""
    return _extremes("cummin", x, axis, dtype)


def _neighbours(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """All but the last, and all but the first."""
    earlier, later = (ops.subscript(x, index=shapes.along(axis, span)) for span in ((0, -1, 1), (1, None, 1)))
    return earlier, later


def _real_axis(call: str, x: Tensor, axis: Any) -> int:
    if x.ndim == 0:
        raise errors.invalid_argument(call, "a 0-D tensor has no axis to go along. Use reshape([1]).")
    return as_axis(call, axis, x.ndim)


@api
def diff(
    x: Tensor, n: int = 1, axis: int = -1, prepend: Tensor | None = None, append: Tensor | None = None,
    name: str | None = None, *, out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Each element less the one before, n times over, once the ends are joined on. Booleans give where they change."""
    if (n := as_int("diff", "n", n)) < 1:
        raise errors.invalid_argument("diff", f"n must be at least 1, but is {n}.")
    axis, pieces = _real_axis("diff", x, axis), [each for each in (prepend, x, append) if each is not None]
    for piece in pieces:
        check_tensor("diff", "prepend or append", piece)
    x = ops.concat(*pieces, axis=axis) if len(pieces) > 1 else x
    for _ in range(n):
        earlier, later = _neighbours(x, axis)
        x = later != earlier if x.dtype is dtypes.bool_ else later - earlier
        if x._type.shape[axis] == 0:
            break
    return x


def _areas(call: str, y: Tensor, x: Tensor | None, dx: Any, axis: Any) -> tuple[Tensor, int]:
    if x is not None and dx is not None:
        raise errors.invalid_argument(call, "give only one of x and dx.")
    for each in (y,) if x is None else (y, x):
        check_tensor(call, "x", each)
        if each.dtype.kind != "f":
            raise errors.invalid_type(call, f"x and y must be floating, but one is {each.dtype.label}. Use astype().")
    at = _real_axis(call, y, axis)
    if x is None:
        if (widths := like(call, 1 if dx is None else dx, y)).ndim > 1:
            raise errors.invalid_argument(call, f"dx must be a number, but has shape {list(widths.shape)}.")
    elif x.ndim == 1:
        widths = diff(x)[(..., *[None] * (y.ndim - 1 - at))]
    else:
        widths = diff(x, axis=at - y.ndim)
    earlier, later = _neighbours(y, at)
    return (earlier + later) * widths * 0.5, at - y.ndim


@api
def trapezoid(
    y: Tensor, x: Tensor | None = None, dx: float | Tensor | None = None, axis: int = -1, name: str | None = None
) -> Tensor:
    """The integral of samples taken at the points x, or dx apart (by default 1), by the trapezium rule."""
    areas, axis = _areas("trapezoid", y, x, dx, axis)
    return areas.sum(axis)


@api
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, dx: float | Tensor | None = None, axis: int = -1, name: str | None = None
) -> Tensor:
    """`trapezoid` up to each sample but the first."""
    return cumsum(*_areas("cumulative_trapezoid", y, x, dx, axis))
