"""Reading and writing the elements that index tensors point at, along a tensor's leading axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan._engine import ops
from sampan._engine.core import dtypes, errors, tape, types
from sampan._engine.core.dispatch import apply
from sampan._engine.core.fusing import fused, is_fusing
from sampan._engine.core.tensor import from_array, scalar
from sampan._engine.core.types import Shape
from sampan._engine.ops import basic, points
from sampan.tensor._arguments import check_tensor, known_shape
from sampan.tensor._shapes import shaped

# Paddle raises IndexError for a bad index in some functions and ValueError in others.
_INDEX_ERRORS = frozenset({"index", "gather", "scatter", "take_along_axis", "put_along_axis", "scatter_nd_add"})


def check_index(call: str, index: Any) -> None:
    check_tensor(call, "index", index)
    if index._type.dtype not in dtypes.INTEGERS:
        raise errors.invalid_argument(call, f"indices must be integers, but are {index.dtype.label}. Use astype().")


def rows_of(call: str, x: Any, indices: Sequence[Any]) -> Any:
    """Checked row numbers, in `x` with its indexed axes merged."""
    for index in indices:
        check_index(call, index)
    error = "out_of_range" if call in _INDEX_ERRORS else "invalid_argument"
    return apply(points.row_numbers, (x, *indices), (("call", call), ("error", error)))


def _table(x: Any, count: int) -> Any:
    shape = x._type.shape
    return x if count == 1 else shaped(x, (types.product(shape[:count]), *shape[count:]))


def picked(call: str, x: Any, indices: Sequence[Any]) -> Any:
    """`x[indices]`."""
    return _picked(x, *indices, call=call)


@fused("index")
def _picked(x: Any, *indices: Any, call: str) -> Any:
    rows = rows_of(call, x, indices)
    return apply(ops.take_rows, (_table(x, len(indices)), rows))


def is_mask_of(mask: Any, x: Any) -> bool:
    """Whether `points.masked` may pick from x. Eagerly on the host, it spares the list of coordinates."""
    shape = mask._type.shape
    plain = tape.mode.tracer is None and x._type.device is None and mask._type.device is None
    return plain and mask._type.dtype is dtypes.bool_ and shape != () and shape == x._type.shape[: len(shape)]


def fitted(call: str, values: Any, shape: Shape) -> Any:
    """The values without spare leading axes, checked to broadcast to `shape`."""
    if (given := values._type.shape) in (shape, ()):
        return values
    spare = max(len(given) - len(shape), 0)
    if math.prod(given[:spare]) != 1 or not all(
        n == 1 or types.same_extent(n, room) for n, room in zip(given[::-1], shape[::-1])
    ):
        raise errors.invalid_argument(call, f"values of shape {list(given)} do not broadcast to {list(shape)}.")
    return shaped(values, given[spare:]) if spare else values


def placed(call: str, x: Any, indices: Sequence[Any], values: Any, combine: str = "assign") -> Any:
    """A copy of `x` with the values combined into `x[indices]`."""
    return _placed(x, values, *indices, call=call, combine=combine)


@fused("index_put")
def _placed(x: Any, values: Any, *indices: Any, call: str, combine: str) -> Any:
    rows, shape = rows_of(call, x, indices), x._type.shape
    if tape.mode.autocast is None:  # else the op brings them to one dtype
        types.common_dtype(call, dtypes.ALL, x._type, values._type)
    values = fitted(call, values, rows._type.shape + shape[len(indices) :])
    result = points.put_rows(_table(x, len(indices)), rows, values, combine=combine)
    return result if len(indices) == 1 else shaped(result, shape)


def exceeds(n: int, room: int) -> bool:
    """As far as can be told: during an export, an extent may not be known."""
    return not (isinstance(n, types.Pending) or isinstance(room, types.Pending)) and n > room


def grid(call: str, x: Any, index: Any, axis: int, extents: Sequence[int]) -> list[Any]:
    """An index for each axis of `x`: the given one for `axis`, and for each other its first `extents` positions."""
    if len(extents) != x.ndim or any(
        exceeds(n, room) for at, (n, room) in enumerate(zip(extents, x.shape)) if at != axis
    ):
        raise errors.invalid_argument(
            call, f"indices of shape {list(extents)} do not fit shape {list(x.shape)} apart from axis {axis}."
        )
    if is_fusing() or any(isinstance(n, types.Pending) for n in extents):
        like = ops.expand(scalar(0, dtypes.int64), shape=tuple(extents))
        return [index if at == axis else basic.positions(like, axis=at, dtype=dtypes.int64) for at in range(x.ndim)]
    if types.UNKNOWN in extents:
        if tuple(extents) != x._type.shape:
            known_shape(index)
        return [index if at == axis else basic.positions(x, axis=at, dtype=dtypes.int64) for at in range(x.ndim)]
    ranges = np.indices([1 if at == axis else n for at, n in enumerate(extents)], np.int64, sparse=True)
    return [index if at == axis else from_array(positions) for at, positions in enumerate(ranges)]
