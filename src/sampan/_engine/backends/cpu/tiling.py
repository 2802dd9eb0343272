"""The kernel that walks the micro-kernel over a block of a product."""

from __future__ import annotations

from sampan._engine.backends.cpu import finishing, tile
from sampan._engine.backends.cpu.axes import Axes, unravel
from sampan._engine.backends.cpu.staging import DEPTH_BYTES, PITCH_BYTES
from sampan._engine.backends.cpu.tile import ROWS
from sampan._engine.core.dtypes import DType, int64
from sampan._engine.dsl import minimum, select
from sampan._engine.runtime.kernel import Kernel, kernel

MAX_ROWS = 64 * ROWS
STAGED_ROWS = 20 * ROWS


@kernel(flushes=True)
def multiply(k: Kernel, dtype: DType, finishes: bool) -> None:
    """A task is a block of rows and panels, over one split of the depth.

    `tiles` holds the micro-kernel for each combination of the last panel, a short last tile and, if it `finishes`,
    the last block of the depth. `stage` is a routine of `staging`, or 0 to read the left operand in place.
    Unless its lead is 0, each tile prefetches the rows of a, or of c, that lie so many elements beyond its own.
    """
    a, b, bias, c = k.input("a", dtype), k.input("b", dtype), k.input("bias", dtype), k.output("c", dtype)
    batch, rows, depth = Axes(k, "batch", 4), Axes(k, "rows", 2), Axes(k, "depth", 1)
    counts, tiles, stage = k.integers("counts", 5), k.table("tiles"), k.integer("stage")
    row_count, columns, total = k.integers("sizes", 3)
    block_rows, block_columns, block_depth, split_depth = k.integers("blocks", 4)
    width, b_step, panel_step, split_step = k.integers("steps", 4)
    (ahead, tile_share, fetch_step), (a_lead, c_lead) = k.integers("fetch", 3), k.integers("leads", 2)
    numbers = [finishing.declare(k)] if finishes else []
    a_rows, c_rows, pitch = k.stack(MAX_ROWS, int64), k.stack(MAX_ROWS, int64), PITCH_BYTES // dtype.itemsize
    runs, one_run = k.stack(2 * DEPTH_BYTES // dtype.itemsize, int64), k.stack(2, int64)
    staged, staged_rows = k.stack((STAGED_ROWS + 8) * pitch, dtype), k.stack(STAGED_ROWS, int64)
    in_place, cache_line = stage.eq(0), 64 // dtype.itemsize

    with k.tasks() as task:
        outer, split, column_block, row_block, inner = unravel(task, counts)
        a_at, b_at, c_at, bias_at = batch.offsets(outer * counts[-1] + inner)
        top, left, first = row_block * block_rows, column_block * block_columns, split * split_depth
        height, last = minimum(block_rows, row_count - top), minimum(first + split_depth, total)
        right, whole_tiles = minimum(left + block_columns, columns), (height + ROWS - 1) // ROWS * ROWS
        with rows.runs(top, top + height) as (position, length, offsets), k.loop(0, length) as along:
            for table, offset, step in zip((a_rows, c_rows), offsets, rows.steps):
                table[position - top + along] = offset + along * step
        with k.loop(height, whole_tiles) as spare:
            a_rows[spare], c_rows[spare] = a_rows[height - 1], c_rows[height - 1]
        with k.loop(0, select(in_place, 0, whole_tiles)) as row:
            staged_rows[row] = minimum(row, height - 1) * pitch

        with k.loop(first, last, block_depth) as start:
            span, run_count = minimum(block_depth, last - start), k.variable(0)
            with depth.runs(start, start + span) as (_, length, (offset,)):
                runs[2 * run_count.value], runs[2 * run_count.value + 1] = offset, length
                run_count.value += 1
            with k.when(~in_place):
                one_run[0], one_run[1] = 0, span
                k.call_at(stage, a + a_at, a_rows, height, depth.steps[0], runs, run_count.value, staged)
            source, source_rows = staged.otherwise(in_place, a + a_at), staged_rows.otherwise(in_place, a_rows)
            along_depth = (
                select(in_place, depth.steps[0], 1),
                one_run.otherwise(in_place, runs),
                select(in_place, run_count.value, 1),
            )
            panel = k.variable(b_at + left // width * panel_step + start * b_step)
            with k.loop(left, right, width) as column:
                codes = tiles + select(column + width < columns, 0, 2)
                codes = codes + select(start + span < last, 0, 4) if finishes else codes
                target = c + (c_at + split * split_step + column)
                fresh = select(
                    bias.address().ne(0) & split.eq(0), (bias + (bias_at + column)).address(), tile.OVERWRITE
                )
                addend = select(start.eq(first), fresh, tile.ACCUMULATE)
                # Each tile fetches its share of what comes next. After the last panel, that is the first one's sequel.
                again = b_at + left // width * panel_step + (start + span) * b_step
                fetched = k.variable(select(column + width < right, panel.value + ahead, again))
                with k.loop(0, height, ROWS) as row:
                    with k.when(a_lead.ne(0) & column.eq(left)), k.loop(0, ROWS * total, cache_line) as line:
                        (a + (a_at + a_rows[row] + a_lead + line)).prefetch()
                    with k.when(c_lead.ne(0)), k.loop(0, width, cache_line) as line:
                        for within in range(ROWS):
                            (target + (c_rows[row + within] + c_lead + line)).prefetch()
                    code = codes[(height - row <= tile.SHORT).to(int64)]
                    operands = source, source_rows + row, *along_depth, b + panel.value, b_step
                    result = target, c_rows + row, columns - column, addend
                    k.call_at(code, *operands, *result, b + fetched.value, fetch_step, *numbers)
                    fetched.value += tile_share
                panel.value += panel_step
