"""Updating only the rows of a table that a row-sparse gradient lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan._engine import ops
from sampan._engine.autodiff.sparse import RowSparse
from sampan._engine.core.dispatch import apply
from sampan._engine.core.op import Attrs, Op
from sampan._engine.core.tensor import from_array

_NOT_TABLES = ("power1", "power2")


def _tables(op: Op, inputs: Sequence[Any]) -> list[int]:
    return [at for at in op.updates if inputs[at] is not None and op.inputs[at] not in _NOT_TABLES]


def update_nonzero_rows(op: Op, inputs: Sequence[Any], attrs: Attrs) -> None:
    """The same in a Program, where gradients are dense: a row of zeros stands for one that is not listed."""
    listed = (inputs[1] != 0).any(1, keepdim=True)
    before = {at: ops.copy(inputs[at]) for at in _tables(op, inputs)}
    apply(op, inputs, attrs)
    for at, old in before.items():
        ops.assign(inputs[at], listed.where(inputs[at], old))


def update_rows(op: Op, inputs: Sequence[Any], attrs: Attrs) -> None:
    """Runs an update op, whose second input is row-sparse, on copies of the listed rows and puts them back."""
    grad = inputs[1]
    rows, places = np.unique(grad.rows._read(), return_inverse=True)
    # Plans are per shape and each batch has another number of rows, so round it up to a power of two.
    padded = np.resize(rows, 1 << (len(rows) - 1).bit_length()) if len(rows) else rows
    tables = _tables(op, inputs)
    pieces = list(inputs)
    pieces[1] = RowSparse(from_array(places.astype(np.int64)), grad.values, len(padded)).dense()
    on_host = inputs[0]._type.device is None
    for at in tables:
        pieces[at] = from_array(inputs[at]._read()[padded], None) if on_host else inputs[at].detach()[padded]
    apply(op, pieces, attrs)
    for at in tables:
        if on_host:
            inputs[at]._edit()[rows] = pieces[at]._read()[: len(rows)]
        else:
            inputs[at].detach()[rows] = pieces[at][: len(rows)]
