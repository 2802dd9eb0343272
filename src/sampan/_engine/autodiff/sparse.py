"""Row-sparse gradients, which let an optimizer touch only the rows of a table that were looked up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sampan._engine import ops
from sampan._engine.core import dtypes, graph, tape
from sampan._engine.core.tensor import Tensor, from_array, ghost
from sampan._engine.core.types import TensorType


@dataclass(frozen=True, eq=False)
class RowSparse:
    """The table of `height` rows that is zero but for `values[i]` added to row `rows[i]`. Rows may repeat."""

    rows: Any
    values: Any
    height: int

    def dense(self) -> Any:
        like = ghost(TensorType((self.height, *self.values._type.shape[1:]), self.values.dtype))
        return ops.add_rows(self.values, self.rows, like)

    def merged(self) -> RowSparse:
        """The same table with each row listed once, in ascending order."""
        rows, places = np.unique(self.rows._read(), return_inverse=True)
        values = RowSparse(from_array(places.astype(np.int64)), self.values, len(rows)).dense()
        return RowSparse(from_array(rows), values, self.height)


def densified(gradient: Any) -> Any:
    return gradient.dense() if isinstance(gradient, RowSparse) else gradient


def summed(a: Any, b: Any) -> Any:
    if isinstance(a, RowSparse) and isinstance(b, RowSparse):
        return RowSparse(ops.concat(a.rows, b.rows, axis=0), ops.concat(a.values, b.values, axis=0), a.height)
    a, b = densified(a), densified(b)
    if a._type.dtype is not b._type.dtype:  # a PyLayer may take gradients as they come
        a, b = sorted((a, b), key=lambda x: -x.dtype.itemsize)
        b = ops.cast(b, dtype=a.dtype)
    return ops.add(a, b)


class _Lookup(tape.GradNode):
    __slots__ = ("padding", "table")
    table: TensorType
    padding: int | None

    def backward(self, gradients: list[Any], needs: tuple[bool, ...]) -> Sequence[Any]:
        (ids,) = self.restore()
        count = ids._type.size
        rows = ops.cast(ops.reshape(ids, shape=(count,)), dtype=dtypes.int64)
        values = ops.copy(ops.reshape(gradients[0], shape=(count, *self.table.shape[1:])))
        if self.padding is not None:
            kept = from_array(np.flatnonzero(rows._read() != self.padding))
            rows, values = ops.take_rows(rows, kept), ops.take_rows(values, kept)
        return [RowSparse(rows, values, self.table.shape[0])]


def sparse_embedding(table: Tensor, ids: Tensor, padding: int | None) -> Any:
    """`ops.embedding`, with a row-sparse gradient for the table. The gradients of a Program are all dense."""
    if graph.is_symbolic(table) or graph.is_symbolic(ids):
        return ops.embedding(table, ids, padding=padding)
    with tape.recording(False):
        result = ops.embedding(table, ids, padding=padding)
    if tape.mode.recording and not table.stop_gradient:
        node = _Lookup("embedding", [table], [result])
        node.table, node.padding = table._type, padding
        node.save(ids)
    return result
