"""Kernels that look up and add rows by index. Every index is checked before it becomes an address."""

from __future__ import annotations

import math

from sampan._engine import ops
from sampan._engine.backends.cpu.builder import Builder, lowering
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, int64
from sampan._engine.core.types import TensorType
from sampan._engine.dsl import V, minimum
from sampan._engine.runtime.kernel import Kernel, kernel

_TASK = 1 << 14  # elements


@kernel()
def move_rows(k: Kernel, dtype: DType, index_dtype: DType, adds: bool) -> None:
    """Copies source[ids[i]] to target[i] or, if it `adds`, adds source[i] to target[ids[i]]."""
    source, ids, target = k.input("source", dtype), k.input("ids", index_dtype), k.output("target", dtype)
    count, height, width, pitch = k.integers("sizes", 4)
    share = k.integer("share")
    lanes = k.isa.vector_bytes // max(dtype.itemsize, 4)
    # Ids repeat, so adding is divided by the target's rows, and each task reads all the ids in order.
    first, last = k.begin * share, k.end * share
    with k.loop(0, count) if adds else k.loop(first, minimum(last, count)) as position:
        row = ids[position].to(int64)
        valid = (row >= 0) & (row < height)
        k.require(valid)
        read, written = (position, row) if adds else (row, position)

        def move(column: V, mask: V | None) -> None:
            value, place = (source + (read * pitch + column)).load(lanes, mask), target + (written * width + column)
            place.store(place.load(lanes, mask) + value if adds else value, mask)

        with k.when(valid & (row >= first) & (row < last) if adds else valid):
            k.vectors(0, width, lanes, move)


def _matrix(b: Builder, x: Ref, rows: int, width: int) -> Ref:
    matrix = b.reshape(x, (rows, width))
    return matrix if width == 1 or matrix.strides[1] == 1 else b.dense(matrix)


@lowering(ops.take_rows)
def _take_rows(b: Builder, table: Ref, ids: Ref) -> Ref:
    height, width = table.shape[0], math.prod(table.shape[1:])
    result, source = b.allocate(ids.shape + table.shape[1:], table.dtype), _matrix(b, table, height, width)
    share = max(_TASK // width, 1)
    sizes = [ids.size, height, width, source.strides[0]]
    kernel = move_rows(table.dtype, ids.dtype, adds=False)
    b.launch(kernel, -(-ids.size // share), source=source, ids=b.dense(ids), target=result, sizes=sizes, share=share)
    return result


def _adds_numbers(rows: TensorType, *_: TensorType) -> bool:
    return rows.dtype.kind != "b"


@lowering(ops.add_rows, when=_adds_numbers)
def _add_rows(b: Builder, rows: Ref, ids: Ref, like: Ref) -> Ref:
    height, width = like.shape[0], math.prod(like.shape[1:])
    result, source = b.allocate(like.shape, rows.dtype), _matrix(b, rows, ids.size, width)
    b.fill(result, 0)
    share = -(-height // min(max(rows.size // _TASK, 1), 4 * b.threads))
    sizes = [ids.size, height, width, source.strides[0]]
    kernel = move_rows(rows.dtype, ids.dtype, adds=True)
    b.launch(kernel, -(-height // share), source=source, ids=b.dense(ids), target=result, sizes=sizes, share=share)
    return result
