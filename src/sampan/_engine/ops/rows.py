"""Looking up rows of a table by index, and adding rows back."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import composite, primitive
from sampan._engine.core.types import Array, TensorType
from sampan._engine.ops.basic import scalar_like, where
from sampan._engine.ops.logic import equal
from sampan._engine.ops.shapes import EVERYTHING, subscript


def checked_ids(ids: Array, height: int) -> Array:
    if (bad := (ids < 0) | (ids >= height)).any():
        raise errors.invalid_argument(
            "embedding",
            f"each id must be at least 0 and less than the table's {height} rows, but one is {ids[bad][0]}.",
        )
    return ids


def _check_operands(table: TensorType, ids: TensorType) -> None:
    types.common_dtype("embedding", dtypes.INDICES, ids)
    if table.ndim == 0:
        raise errors.invalid_argument("embedding", "a 0-D table has no rows.")


@primitive()
def take_rows(table: TensorType, ids: TensorType) -> TensorType:
    _check_operands(table, ids)
    return TensorType(ids.shape + table.shape[1:], table.dtype)


take_rows.fallible = True
take_rows.reference(lambda table, ids: table.take(checked_ids(ids, len(table)), axis=0))


@take_rows.derivative
def _(dy: Any, *, table: Any, ids: Any) -> Any:
    return add_rows(dy, ids, table)


@primitive()
def add_rows(rows: TensorType, ids: TensorType, like: TensorType) -> TensorType:
    """A table of zeros shaped as `like`, with each row added at its id, in order."""
    _check_operands(like, ids)
    if not types.same_shape(rows.shape, ids.shape + like.shape[1:]):
        raise errors.invalid_argument("add_rows", f"rows {rows} do not fit ids {ids} and a table {like}.")
    return TensorType(like.shape, rows.dtype)


@add_rows.reference
def _(rows: Array, ids: Array, like: Array) -> Array:
    table = np.zeros(like.shape, rows.dtype)
    np.add.at(table, checked_ids(ids, len(table)), rows)
    return table


add_rows.derivative(lambda dy, *, ids: take_rows(dy, ids))


@composite()
def embedding(table: Any, ids: Any, *, padding: int | None) -> Any:
    """The id `padding` gives zeros, and its row gets no gradient."""
    rows = take_rows(table, ids)
    if padding is None:
        return rows
    padded = equal(ids, scalar_like(ids, value=padding))
    return where(subscript(padded, index=(EVERYTHING,) * ids.ndim + (None,) * (table.ndim - 1)), 0, rows)
