"""Functions on tensors of ids."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.tensor import from_array, scalar
from sampan._engine.ops import basic
from sampan.tensor._arguments import DTypeLike, as_axis, as_int
from sampan.tensor._calling import api
from sampan.tensor._sorting import index_dtype

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["shard_index", "unique_consecutive"]


@api
def shard_index(input: Tensor, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1) -> Tensor:
    """With the ids below `index_num` cut into `nshards` ranges: each id's place in one range, or `ignore_value`."""
    call = "shard_index"
    total, count, shard, ignored = (as_int(call, "a number", n) for n in (index_num, nshards, shard_id, ignore_value))
    if total < 1 or not 0 <= shard < count:
        raise errors.invalid_argument(call, f"{total} ids in {count} shards have no shard {shard}.")
    if input.ndim < 2 or not types.same_extent(input.shape[-1], 1):
        raise errors.invalid_argument(call, f"the shape must be [n, ..., 1], but is {list(input.shape)}.")
    size, kind = -(-total // count), types.common_dtype(call, dtypes.INDICES, input._type)
    place = basic.in_range(input, scalar(total, kind), call=call, what="id") - shard * size
    return basic.where((place >= 0) & (place < size), place, ignored)


@api
def unique_consecutive(
    x: Tensor, return_inverse: bool = False, return_counts: bool = False, axis: int | None = None,
    dtype: DTypeLike = "int64", name: str | None = None,
) -> Any:  # fmt: skip
    """The first of each run of equal elements, or of equal slices along an axis.

    On request, also the run that each element belongs to, and the length of each run.
    """
    kind = index_dtype("unique_consecutive", dtype)
    at = 0 if axis is None else as_axis("unique_consecutive", axis, x.ndim)
    values = x._read().reshape(-1) if axis is None or not x.ndim else np.moveaxis(x._read(), at, 0)
    begins = np.ones(len(values), bool)
    begins[1:] = (values[1:] != values[:-1]).any(tuple(range(1, values.ndim)))
    starts = np.flatnonzero(begins)
    results = [from_array(np.ascontiguousarray(np.moveaxis(values[starts], 0, at)))]
    if return_inverse:
        results.append(from_array(np.cumsum(begins, dtype=kind.numpy) - 1))
    if return_counts:
        results.append(from_array(np.diff(starts, append=len(values)).astype(kind.numpy)))
    return tuple(results) if len(results) > 1 else results[0]
