"""Indexing by tensors: coordinates become row numbers, which `take_rows` reads and `put_rows` writes."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine import dsl
from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import composite, elementwise, primitive
from sampan._engine.core.types import Array, TensorType
from sampan._engine.dsl import V
from sampan._engine.ops.basic import cast, cast_like, scalar_like, where
from sampan._engine.ops.complex import conjugate
from sampan._engine.ops.logic import equal
from sampan._engine.ops.rows import add_rows, checked_ids, take_rows
from sampan._engine.ops.shapes import EVERYTHING, expand_like, subscript

_COMBINERS: dict[str, np.ufunc] = {"add": np.add, "multiply": np.multiply, "max": np.maximum, "min": np.minimum}


def _wrapped(x: Array, extent: Array, *, call: str, error: str) -> Array:
    if (bad := (x < -extent) | (x >= extent)).any():
        raise getattr(errors, error)(call, f"index {x[bad][0]} is out of bounds for an axis of extent {extent}.")
    return np.where(x < 0, x + extent, x)


@elementwise({dtypes.int64}, _wrapped, differentiable=False)
def wrap_index(x: V, extent: V, *, call: str, error: str) -> V:
    """Turns a negative index round. `error` names the function of core.errors that refuses one out of bounds."""
    x.f.require((x >= -extent) & (x < extent))
    return dsl.select(x < 0, x + extent, x)


wrap_index.fallible = True


@composite(differentiable=False)
def row_numbers(like: Any, *indices: Any, call: str, error: str) -> Any:
    """Where broadcast coordinates along the leading axes of `like` fall, were those axes merged into one."""
    if len(indices) > like.ndim:
        raise getattr(errors, error)(call, f"too many indices ({len(indices)}) for shape {list(like.shape)}.")
    types.broadcast_shapes(call, *[index.shape for index in indices])
    rows = None
    for index, extent in zip(indices, like.shape):
        index = cast(index, dtype=dtypes.int64)
        index = wrap_index(index, scalar_like(index, value=extent), call=call, error=error)
        rows = index if rows is None else rows * extent + index
    return rows


@primitive()
def put_rows(table: TensorType, ids: TensorType, rows: TensorType, *, combine: str) -> TensorType:
    """The table with broadcast rows combined into it: assign (the last one wins), add, multiply, max or min."""
    types.common_dtype("put_rows", dtypes.INDICES, ids)
    room = ids.shape + table.shape[1:]
    if not types.same_shape(types.broadcast_shapes("put_rows", room, rows.shape), room):
        raise errors.invalid_argument("put_rows", f"rows of shape {list(rows.shape)} do not fit {list(room)}.")
    return TensorType(table.shape, types.common_dtype("put_rows", dtypes.ALL, table, rows))


@put_rows.reference
def _(table: Array, ids: Array, rows: Array, *, combine: str) -> Array:
    result, ids = np.array(table, order="C"), checked_ids(ids, len(table))
    rows = np.broadcast_to(rows, ids.shape + table.shape[1:]).reshape(ids.size, *table.shape[1:])
    if combine == "assign":
        result[ids.ravel()] = rows
    else:
        _COMBINERS[combine].at(result, ids.ravel(), rows)
    return result


put_rows.fallible = True


@primitive()
def masked(x: TensorType, mask: TensorType) -> TensorType:
    """`x[mask]`, for a mask of the shape of the leading axes."""
    return TensorType((types.UNKNOWN, *x.shape[mask.ndim :]), x.dtype)


masked.reference(lambda x, mask: x.reshape(mask.size, *x.shape[mask.ndim :]).take(mask.ravel().nonzero()[0], 0))


@primitive()
def unmasked(rows: TensorType, mask: TensorType) -> TensorType:
    """Zeros, with one of the rows at each place where the mask holds."""
    return TensorType(mask.shape + rows.shape[1:], rows.dtype)


@unmasked.reference
def _(rows: Array, mask: Array) -> Array:
    result = np.zeros((mask.size, *rows.shape[1:]), rows.dtype)
    result[mask.ravel().nonzero()] = rows
    return result.reshape(mask.shape + rows.shape[1:])


masked.derivative(lambda dy, *, mask: unmasked(dy, mask))
masked.lets_indices_change = True
unmasked.derivative(lambda dy, *, mask: masked(dy, mask))


@primitive(differentiable=False)
def is_last(ids: TensorType) -> TensorType:
    """Whether no later id is the same."""
    return TensorType(ids.shape, dtypes.bool_)


@is_last.reference
def _(ids: Array) -> Array:
    flags = np.zeros(ids.size, bool)
    flags[ids.size - 1 - np.unique(ids.ravel()[::-1], return_index=True)[1]] = True
    return flags.reshape(ids.shape)


@put_rows.derivative
def _(dy: Any, *, table: Any, ids: Any, rows: Any, out: Any, combine: str) -> Any:
    arriving, zero = take_rows(dy, ids), scalar_like(dy, value=0)
    if combine == "add":
        return dy, None, arriving
    if combine == "assign":
        kept = subscript(is_last(ids), index=(EVERYTHING,) * ids.ndim + (None,) * (table.ndim - 1))
        return put_rows(dy, ids, zero, combine="assign"), None, where(kept, arriving, 0)

    def tally(flags: Any) -> Any:
        return add_rows(expand_like(cast_like(flags, dy), arriving), ids, table)

    if combine == "multiply":  # the product of the other factors, found without dividing by a zero
        is_zero = equal(rows, zero)
        factors = where(is_zero, 1, rows)
        others = take_rows(put_rows(table, ids, factors, combine=combine), ids) / factors
        zeros, own = take_rows(tally(is_zero), ids) - cast_like(is_zero, dy), where(is_zero, rows, 0)
        lone = take_rows(add_rows(expand_like(own, arriving), ids, table), ids) - own  # 0, but its slope is not
        others = where(equal(zeros, zero), others, where(equal(zeros - 1, zero), others, 0) * lone)
        d_table = put_rows(dy, ids, conjugate(rows), combine=combine)
        return d_table, None, arriving * conjugate(others)
    stayed, won = equal(table, out), equal(rows, take_rows(out, ids))
    share = dy / (cast_like(stayed, dy) + tally(won))
    return where(stayed, share, 0), None, where(won, take_rows(share, ids), 0)


put_rows.broadcasts = True
