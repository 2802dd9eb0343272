"""The strided product of bfloat16 operands. Sums stay in float32 until they are complete, and are rounded once."""

from __future__ import annotations

import math

from sampan._engine import ops
from sampan._engine.backends.cpu.axes import Axes, axes_table, unravel
from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.backends.cpu.halves.packing import Reader, lies_across, list_offsets, pack, whole_steps
from sampan._engine.backends.cpu.halves.tiles import DEPTH, LANES, SIDE, Unit
from sampan._engine.backends.cpu.precomputing import once
from sampan._engine.compiler.layout import Ref
from sampan._engine.compiler.terms import Loop, Term, load
from sampan._engine.core.dtypes import DType, bfloat16, float32, int32, int64
from sampan._engine.dsl import Pointer, V, minimum
from sampan._engine.dsl.halves import convert
from sampan._engine.runtime.kernel import Kernel, kernel

_ROWS, _COLUMNS = 4 * SIDE, 8 * SIDE  # of a task, at most: its sums are on the stack
_TASK = 1 << 21  # multiply-adds, at least
_LEAST_SPLIT = 4 * DEPTH


def _store_rows(k: Kernel, sums: Pointer, addends: Pointer, c: Pointer, c_rows: Pointer, height: V, width: V) -> None:
    """Stores a strip's sums, which lie as [panels][SIDE][SIDE]."""
    with k.loop(0, height) as row:
        target = c + c_rows[row]

        def store(column: V, mask: V | None) -> None:
            total = (sums + (((column & -SIDE) + row) * SIDE + (column & LANES))).load(LANES)
            (target + column).store(convert(total + (addends + column).load(LANES), c.dtype), mask)

        k.vectors(0, width, LANES, store)


@kernel(flushes=True)
def multiply_pairs(k: Kernel, across: bool, result: DType) -> None:
    """A task is a block of rows and panels, over one split of the depth."""
    a, b, c = k.input("a", bfloat16), k.input("b", int32), k.output("c", result)
    bias, micro_kernel = k.input("bias", bfloat16), k.integer("micro_kernel")
    batch, reader, rows = Axes(k, "batch", 4), Reader(k, across), Axes(k, "rows", 1)
    counts, (row_count, columns, total) = k.integers("counts", 4), k.integers("sizes", 3)
    block_rows, block_columns, split_depth, split_step = k.integers("blocks", 4)
    sums, addends, c_rows = k.stack(_ROWS * _COLUMNS, float32), k.stack(_COLUMNS, float32), k.stack(_ROWS, int64)
    panel_step = whole_steps(total) * LANES

    with k.tasks() as task:
        item, split, column_block, row_block = unravel(task, counts)
        a_at, b_at, c_at, bias_at = batch.offsets(item)
        top, left, first = row_block * block_rows, column_block * block_columns, split * split_depth
        height, width = minimum(block_rows, row_count - top), minimum(block_columns, columns - left)
        last, biased = minimum(first + split_depth, total), bias.address().ne(0) & split.eq(0)
        list_offsets(k, rows, top, height, c_rows)
        with k.loop(0, width, LANES) as column:
            addend = (bias + (bias_at + left + column)).load(LANES, k.first_lanes(width - column, LANES) & biased)
            (addends + column).store(convert(addend, float32))

        with k.loop(first, last, DEPTH) as start:
            span = minimum(last - start, DEPTH)
            reader.seek(start, span)
            panels = b + (b_at + left // SIDE * panel_step + start * LANES), panel_step, whole_steps(width) // SIDE
            with k.loop(0, height, SIDE) as row:
                count, own = minimum(height - row, SIDE), sums + row * _COLUMNS
                strip = reader.strip(a + a_at, top + row, count)
                k.call_at(micro_kernel, strip, *panels, whole_steps(span) >> 1, count, own, start - first)
                with k.when(start + span >= last):
                    _store_rows(k, own, addends, c + (c_at + split * split_step + left), c_rows + row, count, width)


def _task_shape(b: Builder, items: int, m: int, n: int, depth: int) -> tuple[int, int]:
    """Halves the block until every thread has several. Rows go first, since each block of columns reads them anew."""
    rows, columns = _ROWS, _COLUMNS
    while b.threads > 1 and items * -(-m // rows) * -(-n // columns) < 4 * b.threads:
        if columns == SIDE or min(rows, m) * min(columns, n) * depth < 2 * _TASK:
            break
        rows, columns = (rows // 2, columns) if rows > SIDE else (rows, columns // 2)
    return rows, columns


def multiply(b: Builder, unit: Unit, out: Ref, left: Ref, right: Ref, bias: Ref | None) -> None:
    """What `contraction.contract` does, for operands that it has checked and that are not empty."""
    depth_rank = left.ndim - out.ndim + 1
    batch_rank = right.ndim - depth_rank - 1
    batch, (*row_extents, n), extents = out.shape[:batch_rank], out.shape[batch_rank:], left.shape[-depth_rank:]
    m, total = math.prod(row_extents), math.prod(extents)
    right = once(b, pack, right, batch_rank)

    # As in float32, a long sum with a small result is split by shape alone, so threads cannot change its order.
    most_splits = max(min(64, (1 << 20) // out.size), 1)
    split_depth = max(-(-total // (most_splits * DEPTH)) * DEPTH, _LEAST_SPLIT)
    splits = -(-total // split_depth)
    parts = out[None] if splits == 1 else b.allocate((splits, *out.shape), float32)
    rows, columns = _task_shape(b, math.prod(batch) * splits, m, n, min(split_depth, total))
    counts = [math.prod(batch), splits, -(-n // columns), -(-m // rows)]
    lines = axes_table(row_extents, left.strides[batch_rank:-depth_rank])
    depth = axes_table(extents, left.strides[-depth_rank:])
    by_item = left.strides, right.strides, parts.strides[1:], (0,) * batch_rank if bias is None else bias.strides
    b.launch(
        multiply_pairs(lies_across(lines, depth), parts.dtype),
        math.prod(counts),
        a=left,
        b=right,
        c=parts,
        bias=bias,
        micro_kernel=unit.routine(),
        batch=axes_table(batch, *[strides[:batch_rank] for strides in by_item]),
        lines=lines,
        depth=depth,
        rows=axes_table(row_extents, parts.strides[batch_rank + 1 : -1]),
        counts=counts,
        sizes=[m, n, total],
        blocks=[rows, columns, split_depth, parts.strides[0]],
    )
    if splits > 1:
        rounded = Term(out.shape, out.dtype, ops.cast, (load(b.sum(parts, [0])[0]),), (("dtype", out.dtype),))
        b.loop(Loop(out.shape, out.order, (), [(rounded, out)]))
