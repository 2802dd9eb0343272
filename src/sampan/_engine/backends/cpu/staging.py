"""Copies a block of a product's left operand to where the micro-kernel reads it fastest: short rows, close together.

Each routine takes (a, a_rows, rows, a_step, runs, run_count, into). The first six describe the block as for `tile`.
"""

from __future__ import annotations

from sampan._engine.core.dtypes import DType, int64
from sampan._engine.dsl import Pointer, V, minimum
from sampan._engine.dsl.values import transpose
from sampan._engine.runtime.kernel import Routine, routine

DEPTH_BYTES = 1280  # of one row in a block: a panel of the right operand then stays in L1 while the rows go by
PITCH_BYTES = DEPTH_BYTES + 64  # an odd number of cache lines, so that rows do not compete for the same sets
_AHEAD = 4  # rows, or squares of depth, to fetch in advance: the processor cannot foresee such far jumps


def _parameters(f: Routine, dtype: DType) -> tuple[Pointer, Pointer, V, V, Pointer, V, Pointer]:
    a, rows, count = f.pointer_at(f.parameter(), dtype), f.pointer_at(f.parameter(), int64), f.parameter()
    step, runs, run_count = f.parameter(), f.pointer_at(f.parameter(), int64), f.parameter()
    return a, rows, count, step, runs, run_count, f.pointer_at(f.parameter(), dtype)


@routine
def straight(f: Routine, dtype: DType) -> None:
    """For a block whose runs are adjacent elements."""
    a, rows, count, _, runs, run_count, into = _parameters(f, dtype)
    lanes = f.isa.lanes(dtype)
    with f.loop(0, count) as row:
        line, later = a + rows[row], a + rows[minimum(row + _AHEAD, count - 1)]
        filled = f.variable(row * (PITCH_BYTES // dtype.itemsize))
        with f.loop(0, run_count) as run:
            start, length, target = runs[2 * run], runs[2 * run + 1], into + filled.value

            def move(at: V, mask: V | None) -> None:
                (later + (start + at)).prefetch()
                (target + at).store((line + (start + at)).load(lanes, mask))  # the pitch leaves room to overshoot

            f.vectors(0, length, lanes, move)
            filled.value += length


@routine
def turned(f: Routine, dtype: DType) -> None:
    """For a block whose rows run down the operand's columns, where each step would touch another cache line."""
    a, rows, count, step, runs, run_count, into = _parameters(f, dtype)
    side, pitch = min(f.isa.lanes(dtype), 8), PITCH_BYTES // dtype.itemsize
    offsets, span = f.stack(pitch + _AHEAD * side, int64), f.variable(0)
    with f.loop(0, run_count) as run, f.loop(0, runs[2 * run + 1]) as along:
        offsets[span.value] = runs[2 * run] + along * step
        span.value += 1
    with f.loop(0, (_AHEAD + 1) * side) as spare:
        offsets[span.value + spare] = offsets[span.value - 1]
    # The rows, as stretches that lie side by side in the source.
    ends, stretches = f.stack(1024, int64), f.variable(0)
    ends[0] = 0
    with f.loop(1, count + 1) as row, f.when(row.eq(count) | rows[minimum(row, count - 1)].ne(rows[row - 1] + 1)):
        stretches.value += 1
        ends[stretches.value] = row

    with f.loop(0, span.value, side) as depth, f.loop(0, stretches.value) as number:
        first, length = ends[number], ends[number + 1] - ends[number]
        start, target = a + rows[first], into + (first * pitch + depth)
        lines = [start + offsets[depth + lane] for lane in range(side)]

        def square(at: V, mask: V | None) -> None:
            for lane in range(side):
                (start + (offsets[depth + (_AHEAD * side + lane)] + at)).prefetch()
            for lane, vector in enumerate(transpose([(line + at).load(side, mask) for line in lines])):
                (target + at * pitch + lane * pitch).store(vector)  # rows past the stretch are written again, or spare

        f.vectors(0, length, side, square)
