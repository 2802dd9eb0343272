"""The strided matrix product that matmul, convolution and their gradients all are."""

from __future__ import annotations

import math

from sampan._engine.backends.cpu import finishing, tile
from sampan._engine.backends.cpu.axes import Axes, axes_table
from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.backends.cpu.emitter import unravel
from sampan._engine.backends.cpu.packing import pack, panel_width
from sampan._engine.backends.cpu.tile import ROWS
from sampan._engine.compiler.frozen import Finish
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, int64
from sampan._engine.dsl import Pointer, V, minimum, select
from sampan._engine.runtime.kernel import Kernel, kernel

_DEPTH_BYTES = 1280  # of one row of a in one block: a panel of b then stays in L1 while the rows go by
_A_BYTES = 120 << 10  # of one block of a, which stays in L2 while the panels go by
_MAX_ROWS = 64 * ROWS
_MAX_COLUMNS = 512
_TASK = 1 << 17  # multiply-adds, at least


def _gather_rows(k: Kernel, a: Pointer, rows: Pointer, step: V, runs: Pointer, run_count: V, into: Pointer) -> None:
    """Interleaves a tile's rows. Used when they run down a's columns, where each step would touch a new cache line."""
    offsets = [rows[row] for row in range(ROWS)]
    adjacent = offsets[1].eq(offsets[0] + 1)
    for row in range(2, ROWS):
        adjacent &= offsets[row].eq(offsets[0] + row)
    filled = k.variable(0)

    def copy(whole: bool) -> None:
        with k.loop(0, run_count) as run, k.loop(0, runs[2 * run + 1]) as d:
            source, target = a + (runs[2 * run] + d * step), into + filled.value
            for row in [0] if whole else range(ROWS):
                (target + row).store((source + offsets[row]).load(ROWS if whole else 1))
            filled.value += ROWS

    k.branch(adjacent, lambda: copy(True), lambda: copy(False))


@kernel(flushes=True)
def multiply(k: Kernel, dtype: DType, gathers: bool, finishes: bool = False) -> None:
    """A task is a block of rows and panels, over one split of the depth."""
    a, b, bias, c = k.input("a", dtype), k.input("b", dtype), k.input("bias", dtype), k.output("c", dtype)
    batch, rows, depth = Axes(k, "batch", 4), Axes(k, "rows", 2), Axes(k, "depth", 1)
    counts = k.integers("counts", 4)
    row_count, columns, total = k.integers("sizes", 3)
    block_rows, block_columns, block_depth, split_depth = k.integers("blocks", 4)
    width, b_step, panel_step, split_step = k.integers("steps", 4)
    full_tile, last_tile = k.integers("tiles", 2)
    closing = k.integers("closing", 2) if finishes else []  # the same two, for the last block of the depth
    numbers = [finishing.declare(k)] if finishes else []
    a_rows, c_rows = k.stack(_MAX_ROWS, int64), k.stack(_MAX_ROWS, int64)
    runs = k.stack(2 * _DEPTH_BYTES // dtype.itemsize, int64)
    if gathers:
        gathered, in_order, one_run = (
            k.stack(_A_BYTES // dtype.itemsize, dtype),
            k.stack(ROWS, int64),
            k.stack(2, int64),
        )
        in_order.store(k.iota(ROWS, int64))

    with k.tasks() as task:
        item, split, column_block, row_block = unravel(task, counts)
        a_at, b_at, c_at, bias_at = batch.offsets(item)
        top, left, first = row_block * block_rows, column_block * block_columns, split * split_depth
        height, last = minimum(block_rows, row_count - top), minimum(first + split_depth, total)
        with rows.runs(top, top + height) as (position, length, offsets), k.loop(0, length) as along:
            for table, offset, step in zip((a_rows, c_rows), offsets, rows.steps):
                table[position - top + along] = offset + along * step
        with k.loop(height, (height + ROWS - 1) // ROWS * ROWS) as spare:
            a_rows[spare], c_rows[spare] = a_rows[height - 1], c_rows[height - 1]

        with k.loop(first, last, block_depth) as start:
            span, run_count = minimum(block_depth, last - start), k.variable(0)
            with depth.runs(start, start + span) as (_, length, (offset,)):
                runs[2 * run_count.value], runs[2 * run_count.value + 1] = offset, length
                run_count.value += 1
            if gathers:
                one_run[0], one_run[1] = 0, span
                with k.loop(0, height, ROWS) as row:
                    _gather_rows(
                        k, a + a_at, a_rows + row, depth.steps[0], runs, run_count.value, gathered + row * span
                    )
            with k.loop(left, minimum(left + block_columns, columns), width) as column:
                code = select(column + width < columns, full_tile, last_tile)
                if finishes:
                    code = select(start + span < last, code, select(column + width < columns, *closing))
                panel = b + (b_at + column // width * panel_step + start * b_step)
                target = c + (c_at + split * split_step + column)
                fresh = select(
                    bias.address().ne(0) & split.eq(0), (bias + (bias_at + column)).address(), tile.OVERWRITE
                )
                addend = select(start.eq(first), fresh, tile.ACCUMULATE)
                with k.loop(0, height, ROWS) as row:
                    operand: tuple[Pointer | V | int, ...]
                    if gathers:
                        operand = gathered + row * span, in_order, ROWS, one_run, 1
                    else:
                        operand = a + a_at, a_rows + row, depth.steps[0], runs, run_count.value
                    k.call_at(code, *operand, panel, b_step, target, c_rows + row, columns - column, addend, *numbers)


def even_block(total: int, most: int, unit: int = 1) -> int:
    """The smallest multiple of `unit` that covers `total` in as few blocks as `most` allows."""
    units = -(-total // unit)
    return -(-units // -(-units // max(most // unit, 1))) * unit


def _task_shape(b: Builder, items: int, m: int, n: int, depth: int, width: int, most_rows: int) -> tuple[int, int]:
    """Shrinks the block until there are tasks enough to keep every thread busy to the end."""
    rows, columns = even_block(m, most_rows, ROWS), even_block(n, _MAX_COLUMNS, width)
    wanted = 1 if b.threads == 1 else 8 * b.threads
    while items * -(-m // rows) * -(-n // columns) < wanted and rows * columns * depth >= 2 * _TASK:
        if columns > width and (columns > 2 * rows or rows == ROWS):
            columns = even_block(n, columns * 3 // 4, width)
        elif rows > ROWS:
            rows = even_block(m, rows * 3 // 4, ROWS)
        else:
            break
    return rows, columns


def contract(
    b: Builder, out: Ref, left: Ref, right: Ref, bias: Ref | None = None, *, packed: bool = False,
    finish: Finish | None = None,
) -> None:  # fmt: skip
    """out[batch..., rows..., n] = the sum over d... of left[batch..., rows..., d...] * right[batch..., d..., n]

    The operands may have any strides, and `left` may overlap itself. The columns of `out` must be adjacent. The
    bias, which is added, is broadcast to [batch..., n]. With `packed`, `right` is laid out as `pack` gives it.
    """
    depth_rank = left.ndim - out.ndim + 1
    batch_rank = right.ndim - (3 if packed else depth_rank + 1)
    batch, (*row_extents, n), depth = out.shape[:batch_rank], out.shape[batch_rank:], left.shape[out.ndim - 1 :]
    assert left.shape == (*out.shape[:-1], *depth) and (packed or right.shape == (*batch, *depth, n))
    assert n == 1 or out.strides[-1] == 1 or not out.size
    items, m, total, dtype = math.prod(batch), math.prod(row_extents), math.prod(depth), out.dtype
    if bias is not None:
        bias = (bias if bias.strides[-1] == 1 else b.dense(bias.expanded((*bias.shape[:-1], n)))).expanded((*batch, n))
    if out.size == 0:
        return
    if total == 0:
        b.fill(out, 0) if bias is None else b.copy(bias[(..., *[None] * len(row_extents), slice(None))], out)
        return

    lanes, width = b.isa.lanes(dtype), panel_width(b, dtype, n)
    right_depth = axes_table(right.shape[batch_rank:-1], right.strides[batch_rank:-1])
    in_place = not (packed or right.buffer.frozen) and right_depth[0] == right.strides[-1] == 1 and n % lanes == 0
    if in_place and (m <= 4 * ROWS or 0 < right_depth[2] * dtype.itemsize <= 256):  # packing would not pay
        b_step, panel_step = right_depth[2], width
    else:
        right = right if packed else pack(b, right, batch_rank)
        b_step, panel_step = width, total * width

    # A small result of a long sum has too few blocks to share out, so the sum is split, by shape alone.
    split_depth = even_block(total, max(-(-total // max(min(64, (1 << 18) // out.size), 1)), 1024))
    split_depth = total if finish else split_depth
    splits = -(-total // split_depth)
    parts = out[None] if splits == 1 else b.allocate((splits, *out.shape), dtype)
    block_depth = even_block(split_depth, _DEPTH_BYTES // dtype.itemsize)
    left_depth = axes_table(depth, left.strides[out.ndim - 1 :])
    gathers = abs(left_depth[2]) * dtype.itemsize > 256 and n > 2 * width
    most_rows = min(_MAX_ROWS, _A_BYTES // (block_depth * dtype.itemsize))
    rows, columns = _task_shape(b, items * splits, m, n, split_depth, width, most_rows)
    counts = [items, splits, -(-n // columns), -(-m // rows)]
    edge = (n - 1) % width + 1

    def tiles(activation: finishing.Activation) -> list[int]:
        last = tile.tile(dtype, -(-edge // lanes), edge % lanes != 0, ROWS, activation)
        return [tile.tile(dtype, width // lanes, False, ROWS, activation) if n > width else last, last]

    closing = {"closing": tiles(finish.activation), **finishing.numbers_of(finish)} if finish else {}
    bias_strides = (0,) * batch_rank if bias is None else bias.strides
    batch_strides = [strides[:batch_rank] for strides in (left.strides, right.strides, parts.strides[1:], bias_strides)]
    b.launch(
        multiply(dtype, gathers, finish is not None),
        math.prod(counts),
        a=left,
        b=right,
        bias=bias,
        c=parts,
        batch=axes_table(batch, *batch_strides),
        rows=axes_table(row_extents, left.strides[batch_rank : out.ndim - 1], parts.strides[batch_rank + 1 : -1]),
        depth=left_depth,
        counts=counts,
        sizes=[m, n, total],
        blocks=[rows, columns, block_depth, split_depth],
        steps=[width, b_step, panel_step, parts.strides[0]],
        tiles=tiles(None) if total > block_depth or not finish else [0, 0],
        **closing,
    )
    if items == splits == 1 and out.is_dense() and out.size == out.buffer.type.size:
        b.finishes(out.strided((m, n), (n, 1)), rows, columns)
    if splits > 1:
        b.copy(b.sum(parts, [0])[0], out)
