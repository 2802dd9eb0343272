"""The largest or smallest among the rows that share an id."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine.core import dtypes, types
from sampan._engine.core.op import primitive
from sampan._engine.core.types import Array, TensorType
from sampan._engine.ops.basic import where
from sampan._engine.ops.logic import equal
from sampan._engine.ops.rows import add_rows, checked_ids, take_rows


@primitive()
def extreme_rows(rows: TensorType, ids: TensorType, like: TensorType, *, combine: str) -> TensorType:
    """A table shaped as `like`, with zeros where no id points. Every row that ties gets the whole gradient."""
    types.common_dtype("segment", dtypes.REALS, rows)
    return add_rows.infer((rows, ids, like), ())[0] or like


@extreme_rows.reference
def _(rows: Array, ids: Array, like: Array, *, combine: str) -> Array:
    table = np.zeros(like.shape, rows.dtype)
    table[checked_ids(ids, len(table))] = rows
    (np.maximum if combine == "max" else np.minimum).at(table, ids, rows)
    return table


extreme_rows.fallible = True


@extreme_rows.derivative
def _(dy: Any, *, rows: Any, ids: Any, out: Any) -> Any:
    return where(equal(rows, take_rows(out, ids)), take_rows(dy, ids), 0)
