"""Functions that read or write by index tensors. Every index is checked, and a negative one counts from the end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sampan._engine import ops
from sampan._engine.core import dtypes, errors
from sampan._engine.core.fusing import fused
from sampan._engine.core.tensor import Number, scalar
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import same_extent
from sampan._engine.ops import filling, shapes
from sampan.framework._mode import exporter
from sampan.tensor._arguments import Ints, as_axis, as_shape, check_choice, known_extent, known_shape
from sampan.tensor._calling import api, inplace, overloaded
from sampan.tensor._points import check_index, exceeds, grid, picked, placed
from sampan.tensor._promotion import converted, like
from sampan.tensor._shapes import asserted_axis, moved, shaped

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "gather", "gather_nd", "index_add", "index_add_", "index_fill", "index_fill_", "put_along_axis", "put_along_axis_",
    "scatter", "scatter_", "scatter_nd", "scatter_nd_add", "take_along_axis",
]  # fmt: skip

_COMBINERS = {
    "assign": "assign", "add": "add", "mean": "add", "mul": "multiply", "multiply": "multiply", "amax": "max",
    "amin": "min",
}  # fmt: skip
_NEUTRAL = {"add": 0, "multiply": 1, "max": -math.inf, "min": math.inf}


def _vector(call: str, index: Tensor) -> Tensor:
    """An index of shape [], [n] or [n, 1], as one of the first two."""
    check_index(call, index)
    if index.ndim > 2 or (index.ndim == 2 and not same_extent(index._type.shape[1], 1)):
        raise errors.invalid_argument(call, f"the index must have shape [n] or [n, 1], not {list(index.shape)}.")
    return shaped(index, index._type.shape[:1]) if index.ndim == 2 else index


@fused("gather")
def _selected(x: Tensor, index: Tensor, *, call: str, axis: int) -> Tensor:
    index = _vector(call, index)
    result = picked(call, moved(x, axis, 0), [index])
    return ops.copy(moved(result, 0, axis)) if axis and index.ndim else result


@api
def index_select(
    x: Tensor, index: Tensor, axis: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The listed positions along an axis."""
    if isinstance(index, int) and isinstance(axis, EngineTensor):  # PyTorch's order
        index, axis = axis, index
    index = index if index._type.shape else shaped(index, (1,))
    return _selected(x, index, call="index_select", axis=as_axis("index_select", axis, len(x._type.shape)))


@api
def take_along_axis(
    arr: Tensor, indices: Tensor, axis: int, broadcast: bool = True, *, out: Tensor | None = None
) -> Tensor:
    """For each index, the element at that position along an axis. The other axes of the indices may broadcast."""
    return _taken_along(arr, indices, axis=asserted_axis("take_along_axis", axis, arr.ndim), broadcast=bool(broadcast))


@fused("take_along_axis")
def _taken_along(x: Tensor, index: Tensor, *, axis: int, broadcast: bool) -> Tensor:
    return picked("take_along_axis", *_along("take_along_axis", x, index, axis, broadcast))


def _along(call: str, x: Tensor, index: Tensor, axis: int, broadcast: bool) -> tuple[Tensor, list[Any]]:
    """x, expanded where the indices ask for that, and an index for each of its axes."""
    axis, extents = asserted_axis(call, axis, x.ndim), index._type.shape if broadcast else known_shape(index)
    if len(extents) != x.ndim:
        return x, grid(call, x, index, axis, extents)  # which refuses them
    others = [(n, x.shape[at]) for at, n in enumerate(extents) if at != axis]
    if not broadcast:
        if any(exceeds(n, room) for n, room in others):
            problem = f"indices of shape {list(extents)} exceed {list(x.shape)} apart from axis {axis}."
            raise RuntimeError(f"{call}: {problem}")
    elif all(n in (1, room) for n, room in others):
        extents = x._type.shape
    elif any(n > 1 == room for n, room in others):
        shape = tuple(n if at != axis and room == 1 else room for at, (n, room) in enumerate(zip(extents, x.shape)))
        return _along(call, ops.expand(x, shape=shape), index, axis, broadcast)
    return x, grid(call, x, index, axis, extents)


@api
def _gather_elements(input: Tensor, dim: int, index: Tensor, out: Tensor | None = None) -> Tensor:
    return take_along_axis(input, index, dim, False)


def _names_dim_first(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return "dim" in kwargs or (len(args) > 1 and isinstance(args[1], int))


@overloaded(_gather_elements, _names_dim_first)
@api
def gather(
    x: Tensor, index: Tensor, axis: int | Tensor | None = None, name: str | None = None, out: Tensor | None = None
) -> Tensor:
    """The listed positions along an axis, which a 0-D index removes. Also takes PyTorch's (input, dim, index)."""
    return _selected(x, index, call="gather", axis=0 if axis is None else as_axis("gather", axis, len(x._type.shape)))


def _columns(call: str, x: Tensor, index: Tensor) -> tuple[Tensor, Sequence[Any]]:
    check_index(call, index)
    if index.ndim == 0:
        raise errors.invalid_argument(call, "the index needs a last axis that holds coordinates, but it is 0-D.")
    if index.shape[-1] == 0:  # no coordinates, so each index stands for the whole of x
        return x[None], [filling.fill(scalar(0, dtypes.int64), shape=index._type.shape[:-1])]
    return x, shapes.unbind(index, axis=index.ndim - 1)


@api
def gather_nd(x: Tensor, index: Tensor, name: str | None = None) -> Tensor:
    """What lies at the coordinates that the last axis of `index` holds."""
    return _at_coordinates(x, index)


@fused("gather_nd")
def _at_coordinates(x: Tensor, index: Tensor) -> Tensor:
    return picked("gather_nd", *_columns("gather_nd", x, index))


@api
def index_sample(x: Tensor, index: Tensor) -> Tensor:
    """From each row of a matrix, the elements that the same row of `index` lists."""
    return _sampled(x, index)


@fused("index_sample")
def _sampled(x: Tensor, index: Tensor) -> Tensor:
    if x.ndim != 2 or index.ndim != 2 or x.shape[0] != index.shape[0]:
        raise errors.invalid_argument(
            "index_sample", f"x {list(x.shape)} and index {list(index.shape)} must be matrices with equally many rows."
        )
    return picked("index_sample", x, grid("index_sample", x, index, 1, index._type.shape))


@api
def take(x: Tensor, index: Tensor, mode: str = "raise", name: str | None = None) -> Tensor:
    """Elements of the flattened tensor. An index out of bounds is an error, or with `mode` wraps or is clipped."""
    check_choice("take", "mode", mode, "raise", "wrap", "clip")
    check_index("take", index)
    if mode != "raise" and (count := math.prod(known_shape(x))):
        index = index.long() % count if mode == "wrap" else index.clip(0, count - 1)
    return picked("take", shaped(x, (-1,)), [index])


@api
def put_along_axis(
    arr: Tensor, indices: Tensor, values: Tensor | Number, axis: int, reduce: str = "assign",
    include_self: bool = True, broadcast: bool = True,
) -> Tensor:  # fmt: skip
    """A copy with values combined into the elements that `take_along_axis` would read."""
    call = "put_along_axis"
    check_choice(call, "reduce", reduce, *_COMBINERS)
    if reduce == "mean" and arr.dtype.itemsize < 4 and arr.dtype.kind != "b":  # too narrow for a sum, or a count
        wide = converted(arr, dtypes.float32 if arr.dtype.inexact else dtypes.int64)
        means = put_along_axis(wide, indices, like(call, values, arr), axis, reduce, include_self, broadcast)
        return converted(means, arr.dtype)
    target, index = _along(call, arr, indices, axis, broadcast)
    if target is not arr:
        raise errors.invalid_argument(call, f"indices of shape {list(indices.shape)} exceed shape {list(arr.shape)}.")
    given, combine = like(call, values, arr), _COMBINERS[reduce]
    if not broadcast and given.ndim == indices.ndim:
        if any(n > room for n, room in zip(indices.shape, given.shape)):
            raise RuntimeError(
                f"{call}: indices of shape {list(indices.shape)} exceed the values, {list(given.shape)}."
            )
        given = given[tuple(slice(extent) for extent in indices.shape)]
    if not include_self and combine != "assign":  # start from what changes nothing
        # Integers have no infinity. Among floats, a copy of the values would tie and take half the gradient.
        start = scalar(_NEUTRAL[combine], arr.dtype) if arr.dtype.inexact or combine in ("add", "multiply") else given
        target = placed(call, arr, index, start)
    result = placed(call, target, index, given, combine)
    if reduce != "mean":
        return result
    counts = placed(call, arr.new_full(arr.shape, int(include_self)), index, scalar(1, arr.dtype), "add").clip(1)
    return result / counts if arr.dtype.inexact else result // counts


@api
def _scatter_elements(
    input: Tensor, dim: int, index: Tensor, src: Any = None, reduce: str | None = None, out: Tensor | None = None,
    value: Any = None,
) -> Tensor:  # fmt: skip
    return put_along_axis(input, index, value if src is None else src, dim, reduce or "assign", True, False)


@overloaded(_scatter_elements, _names_dim_first)
@api
def scatter(
    x: Tensor, index: Tensor, updates: Tensor, overwrite: bool = True, name: str | None = None,
    out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """A copy with the listed rows replaced: by the last update for each, or by their sum if not `overwrite`.

    Also takes PyTorch's (input, dim, index, src).
    """
    return _scattered(x, index, updates, overwrite=bool(overwrite))


@fused("scatter")
def _scattered(x: Tensor, index: Tensor, updates: Tensor, *, overwrite: bool) -> Tensor:
    index = _vector("scatter", index)
    if index.ndim and updates.ndim == x.ndim and (exporter() or len(updates) > len(index)):
        updates = updates[: known_extent(index, 0)]
    if overwrite:
        return placed("scatter", x, [index], updates)
    return placed("scatter", placed("scatter", x, [index], scalar(0, x.dtype)), [index], updates, "add")


@api
def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor, name: str | None = None) -> Tensor:
    """A copy with updates added where `gather_nd` would read."""
    target, columns = _columns("scatter_nd_add", x, index)
    result = placed("scatter_nd_add", target, columns, updates, "add")
    return result if target is x else result[0]


@api
def scatter_nd(index: Tensor, updates: Tensor, shape: Ints, name: str | None = None) -> Tensor:
    """`scatter_nd_add` into zeros."""
    return scatter_nd_add(updates.new_zeros(as_shape("scatter_nd", shape)), index, updates)


def _placed_along(call: str, x: Tensor, index: Tensor, axis: int, values: Any, combine: str) -> Tensor:
    axis = as_axis(call, axis, x.ndim)
    values = moved(values, axis, 0) if values.ndim == x.ndim else values
    result = placed(call, moved(x, axis, 0), [_vector(call, index)], values, combine)
    return ops.copy(moved(result, 0, axis)) if axis else result


@api
def index_add(
    x: Tensor, index: Tensor, axis: int, value: Tensor, alpha: Number = 1, name: str | None = None, *,
    out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """A copy with alpha times `value` added where `index_select` would read."""
    if isinstance(index, int) and isinstance(axis, EngineTensor):  # PyTorch's order
        index, axis = axis, index
    if value.ndim != x.ndim:
        raise errors.invalid_argument("index_add", f"value {list(value.shape)} needs the rank of x {list(x.shape)}.")
    return _placed_along("index_add", x, index, axis, value if alpha == 1 else value * alpha, "add")


@api
def index_fill(x: Tensor, index: Tensor, axis: int, value: Tensor | Number, name: str | None = None) -> Tensor:
    """A copy with one value wherever `index_select` would read."""
    return _placed_along("index_fill", x, index, axis, shaped(like("index_fill", value, x), ()), "assign")


put_along_axis_, scatter_ = inplace(put_along_axis), inplace(scatter)
index_add_, index_fill_ = inplace(index_add), inplace(index_fill)
