"""Kernels that look up rows by index, and put them back. Every index is checked before it becomes an address."""

from __future__ import annotations

import math
from typing import Any

from sampan._engine import ops
from sampan._engine.backends.cpu.builder import Builder, lowering
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, int64
from sampan._engine.core.types import TensorType
from sampan._engine.dsl import V, minimum
from sampan._engine.ops import arithmetic, points, segments
from sampan._engine.runtime.kernel import Kernel, kernel

_TASK = 1 << 14  # elements
_LONG = 1 << 22  # elements; a lone task that puts more is cut into rounds, between which Ctrl-C is noticed
_COMBINERS: dict[str, Any] = {
    "add": lambda old, new: old + new,
    "multiply": lambda old, new: old * new,
    "max": arithmetic.maximum.element,
    "min": arithmetic.minimum.element,
}


@kernel()
def move_rows(k: Kernel, dtype: DType, index_dtype: DType, combine: str | None, narrow: bool, by_rows: bool) -> None:
    """Copies source[ids[i]] to target[i] or, given a way to `combine`, puts source[i] into target[ids[i]].

    A `narrow` row is one element, for which a masked vector would cost several times as much. A task takes a
    share of the ids or, `by_rows`, reads them all in order for a share of the target's rows.
    """
    source, ids, target = k.input("source", dtype), k.input("ids", index_dtype), k.output("target", dtype)
    count, height, width, pitch = k.integers("sizes", 4)
    share = k.integer("share")
    lanes = 1 if narrow else k.isa.vector_bytes // max(dtype.itemsize, 4)
    first, last = k.begin * share, k.end * share
    with k.loop(0, count) if by_rows else k.loop(first, minimum(last, count)) as position:
        row = ids[position].to(int64)
        valid = (row >= 0) & (row < height)
        k.require(valid)
        read, written = (position, row) if combine else (row, position)

        def move(column: V | int, mask: V | None) -> None:
            value, place = (source + (read * pitch + column)).load(lanes, mask), target + (written * width + column)
            place.store(_COMBINERS[combine](place.load(lanes, mask), value) if combine in _COMBINERS else value, mask)

        with k.when(valid & (row >= first) & (row < last) if by_rows else valid):
            if narrow:
                move(0, None)
            else:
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
    kernel = move_rows(table.dtype, ids.dtype, None, width == 1, False)
    b.launch(kernel, -(-ids.size // share), source=source, ids=b.dense(ids), target=result, sizes=sizes, share=share)
    return result


def _adds_numbers(rows: TensorType, *_: TensorType) -> bool:
    return rows.dtype.kind != "b"


def _put(b: Builder, table: Ref, ids: Ref, rows: Ref, combine: str) -> Ref:
    """Combines the rows into a dense table."""
    height, width = table.shape[0], math.prod(table.shape[1:])
    source = _matrix(b, rows, ids.size, width)
    # Ids repeat, so tasks divide the target. Each reads all the ids, which only wide rows make up for.
    share = -(-height // min(max(rows.size // _TASK, 1), 4 * b.threads, max(width // 4, 1)))
    sizes = [ids.size, height, width, source.strides[0]]
    tasks, rounds = -(-height // share), 1
    if in_rounds := tasks == 1 and rows.size > _LONG:
        rounds = -(-ids.size // (share := max(_TASK // width, 1)))
    kernel = move_rows(rows.dtype, ids.dtype, combine, width == 1, not in_rounds)
    b.launch(kernel, tasks, rounds, source=source, ids=b.dense(ids), target=table, sizes=sizes, share=share)
    return table


def _zeros(b: Builder, like: Ref, dtype: DType) -> Ref:
    b.fill(table := b.allocate(like.shape, dtype), 0)
    return table


@lowering(ops.add_rows, when=_adds_numbers)
def _add_rows(b: Builder, rows: Ref, ids: Ref, like: Ref) -> Ref:
    return _put(b, _zeros(b, like, rows.dtype), ids, rows, "add")


@lowering(segments.extreme_rows)
def _extreme_rows(b: Builder, rows: Ref, ids: Ref, like: Ref, *, combine: str) -> Ref:
    return _put(b, _put(b, _zeros(b, like, rows.dtype), ids, rows, "assign"), ids, rows, combine)


@lowering(points.put_rows, when=lambda table, *_, combine: combine == "assign" or _adds_numbers(table))
def _put_rows(b: Builder, table: Ref, ids: Ref, rows: Ref, *, combine: str) -> Ref:
    b.copy(table, result := b.allocate(table.shape, table.dtype))
    spread = rows.viewed(ops.expand, (("shape", ids.shape + table.shape[1:]),))
    assert spread is not None
    return _put(b, result, ids, spread, combine)
