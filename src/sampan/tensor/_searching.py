"""Finding values by rank, by frequency, or among others. NaN counts as the largest value."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sampan._engine import ops
from sampan._engine.core import dtypes, errors
from sampan._engine.ops import ordering
from sampan.tensor._arguments import as_axis, as_int, check_choice
from sampan.tensor._calling import api
from sampan.tensor._promotion import converted, widest
from sampan.tensor._shapes import moved, shaped
from sampan.tensor._sorting import nonzero, sort, values_at

if TYPE_CHECKING:
    from sampan.tensor import Tensor
    from sampan.tensor import Tensor as TypedTensor


@api
def argwhere(input: Tensor) -> Tensor:
    """A row of coordinates for each element that is not zero."""
    return nonzero(input)


@api
def msort(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`sort` along the first axis."""
    return sort(input, 0)


def _chosen(call: str, x: Tensor, axis: Any, keepdim: bool, choose: Callable[[Any], Any]) -> tuple[Tensor, Tensor]:
    """One value from each line along the axis, and its position. `choose` gives a column of those for the last axis."""
    at = as_axis(call, axis, x.ndim)
    lines = moved(x, at, x.ndim - 1) if x.ndim else shaped(x, (1,))
    places = choose(lines)
    value, place = (
        ops.copy(moved(each, x.ndim - 1, at) if keepdim and x.ndim else each[..., 0])
        for each in (values_at(lines, places, call=call, axis=lines.ndim - 1), places)
    )
    return value, place


@api
def kthvalue(
    x: Tensor, k: int, axis: int | None = None, keepdim: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The kth smallest value along an axis, by default the last, and its position. k counts from 1."""
    rank = as_int("kthvalue", "k", k)

    def choose(lines: Tensor) -> Any:
        if rank < 1:
            raise errors.invalid_argument("kthvalue", f"k counts from 1, but is {rank}.")
        return ordering.place_of_rank(lines, rank=rank - 1)

    return _chosen("kthvalue", x, -1 if axis is None else axis, keepdim, choose)


@api
def mode(x: Tensor, axis: int = -1, keepdim: bool = False, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The commonest value along an axis, or the smallest of several, and its last position."""
    return _chosen("mode", x, axis, keepdim, ordering.place_of_mode)


def _comparable(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    dtype = widest(x.dtype, y.dtype)
    if dtype.kind == "f" and x.dtype.kind != y.dtype.kind:  # a narrow float would round the integers
        dtype = dtypes.float64
    return converted(x, dtype), converted(y, dtype)


@api
def searchsorted(
    sorted_sequence: Tensor, values: Tensor, out_int32: bool = False, right: bool = False, name: str | None = None, *,
    side: str | None = None, out: Tensor | None = None, sorter: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Where each value would go in a sorted vector, or in its own row of several: before equal ones, unless `right`.

    `sorter` holds the positions that sort a sequence which is not in order.
    """
    check_choice("searchsorted", "side", side, None, "left", "right")
    if sorter is not None:
        sorted_sequence = sorted_sequence.take_along_axis(sorter, -1)
    places = ordering.searchsorted(*_comparable(sorted_sequence, values), right=bool(right) or side == "right")
    return converted(places, dtypes.int32) if out_int32 else places


@api
def bucketize(
    x: Tensor, sorted_sequence: Tensor, out_int32: bool = False, right: bool = False, name: str | None = None, *,
    out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """`searchsorted` in a vector of boundaries."""
    if sorted_sequence.ndim != 1:
        problem = f"the boundaries must be a vector, but have shape {list(sorted_sequence.shape)}. See searchsorted."
        raise errors.invalid_argument("bucketize", problem)
    return searchsorted(sorted_sequence, x, out_int32, right)


@api
def isin(
    x: TypedTensor, test_x: TypedTensor, assume_unique: bool = False, invert: bool = False, name: str | None = None
) -> Tensor:
    """Which elements of x are, or with `invert` are not, in test_x. `assume_unique` is only a hint."""
    found = ordering.isin(*_comparable(x, test_x))
    return ~found if invert else found
