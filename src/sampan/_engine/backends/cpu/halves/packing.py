"""Lays an operand out in pairs, SIDE lines at a time. A line is a row on the left, and a column on the right.

The source is first copied, along whichever of its lines and its depth lie side by side, into a small dense block. So a
pair may straddle two runs of the depth, as in a convolution with an odd number of channels.
"""

from __future__ import annotations

import math

from sampan._engine.backends.cpu.axes import Axes, axes_table, unravel
from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.backends.cpu.halves.tiles import DEPTH, LANES, PITCH, SIDE
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import bfloat16, int16, int32, int64
from sampan._engine.dsl import Pointer, V, minimum
from sampan._engine.dsl.values import transpose
from sampan._engine.runtime.kernel import Kernel, kernel

_TASK = 1 << 15  # elements


def whole_steps(depth: V) -> V:
    return (depth + (SIDE - 1)) & -SIDE


def lies_across(lines: list[int], depth: list[int]) -> bool:
    """Whether to read an operand across its lines rather than along its depth, given the tables of both."""
    return lines[2] == 1 and (depth[2] != 1 or depth[1] < min(lines[1], SIDE))


def list_offsets(k: Kernel, axes: Axes, start: V, count: V, table: Pointer) -> None:
    with axes.runs(start, start + count) as (position, length, (offset,)), k.loop(0, length) as along:
        table[position - start + along] = offset + along * axes.steps[0]


class Reader:
    """Reads the operand whose axes are the kernel's `lines` and `depth`, in blocks of at most DEPTH.

    The depth is padded with zeros to whole steps. Missing lines hold anything, which reaches only sums that are unused.
    """

    def __init__(self, k: Kernel, across: bool) -> None:
        self._k, self._across = k, across
        self._lines, self._depth = Axes(k, "lines", 1), Axes(k, "depth", 1)
        self._offsets = k.stack(DEPTH, int64)
        self._block = k.stack(2 * SIDE * PITCH, int16)  # [depth][SIDE] if across, else [SIDE][2 * PITCH]

    def seek(self, start: V, span: V) -> None:
        """Chooses the block of the depth."""
        self._start, self._span = start, span
        if self._across:
            list_offsets(self._k, self._depth, start, span, self._offsets)

    def _copy(self, source: Pointer, outer_count: V, pitch: int, inner: Axes, start: V, count: V) -> None:
        k, (step,) = self._k, inner.steps
        with inner.runs(start, start + count) as (position, length, (offset,)), k.loop(0, outer_count) as outer:
            run, into = source + (self._offsets[outer] + offset), self._block + (outer * pitch + position - start)

            def move(at: V, mask: V | None) -> None:
                (into + at).store((run + at).load(SIDE, mask), mask)

            def one_by_one() -> None:
                with k.loop(0, length) as at:
                    into[at] = run[at * step]

            k.branch(step.eq(1), lambda: k.vectors(0, length, SIDE, move), one_by_one)

    def _fetch(self, source: Pointer, first: V, count: V) -> None:
        k, span, zeros = self._k, self._span, self._k.constant(0, int16, SIDE)
        if self._across:
            with k.loop(span, whole_steps(span)) as spare:
                (self._block + spare * SIDE).store(zeros)
            self._copy(source.as_(int16), span, SIDE, self._lines, first, count)
        else:
            with k.loop(0, count) as line:
                (self._block + (line * (2 * PITCH) + whole_steps(span) - SIDE)).store(zeros)
            list_offsets(k, self._lines, first, count, self._offsets)
            self._copy(source.as_(int16), count, 2 * PITCH, self._depth, self._start, span)

    def _pairs_of_lines(self, pair: V, line: V | int) -> V:
        """One pair from each of LANES lines, if the block was read across."""
        even, odd = ((self._block + ((2 * pair + at) * SIDE + line)).load(LANES) for at in (0, 1))
        return even.to(int32, unsigned=True) | odd.to(int32, unsigned=True) << 16

    def strip(self, source: Pointer, first: V, count: V) -> Pointer:
        """`count` lines as [SIDE][PITCH] pairs."""
        k = self._k
        self._fetch(source, first, count)
        if not self._across:
            return self._block.as_(int32)
        strip = k.stack(SIDE * PITCH, int32)
        with k.loop(0, whole_steps(self._span) >> 1, LANES) as pair, k.loop(0, count, LANES) as line:
            for at, vector in enumerate(transpose([self._pairs_of_lines(pair + at, line) for at in range(LANES)])):
                (strip + ((line + at) * PITCH + pair)).store(vector)
        return strip

    def panel(self, source: Pointer, first: V, count: V, into: Pointer) -> None:
        """`count` lines as [pairs][SIDE]."""
        k, pairs = self._k, whole_steps(self._span) >> 1
        self._fetch(source, first, count)
        with k.loop(0, pairs, 1 if self._across else LANES) as pair, k.loop(0, SIDE, LANES) as line:
            if self._across:
                vectors = [self._pairs_of_lines(pair, line)]
            else:
                corner = self._block.as_(int32) + (line * PITCH + pair)
                vectors = transpose([(corner + at * PITCH).load(LANES) for at in range(LANES)])
            for at, vector in enumerate(vectors):
                (into + ((pair + at) * SIDE + line)).store(vector)


@kernel()
def pack_pairs(k: Kernel, across: bool) -> None:
    """A task is a group of panels over one block of the depth."""
    source, target = k.input("source", bfloat16), k.output("target", int32)
    batch, reader, counts = Axes(k, "batch", 1), Reader(k, across), k.integers("counts", 3)
    total, columns, panels, group = k.integers("sizes", 4)
    with k.tasks() as task:
        item, block, part = unravel(task, counts)
        matrix, start = source + batch.offsets(item)[0], block * DEPTH
        reader.seek(start, minimum(total - start, DEPTH))
        with k.loop(part * group, minimum((part + 1) * group, panels)) as panel:
            into = target + ((item * panels + panel) * whole_steps(total) + start) * LANES
            reader.panel(matrix, panel * SIDE, minimum(columns - panel * SIDE, SIDE), into)


def pack(b: Builder, source: Ref, batch_rank: int) -> Ref:
    """[batch..., depth..., columns] as [batch..., panels, pairs, SIDE]."""
    batch, (*extents, columns) = source.shape[:batch_rank], source.shape[batch_rank:]
    stored = [extent if stride else 1 for extent, stride in zip(batch, source.strides)]
    total, panels = math.prod(extents), -(-columns // SIDE)
    packed = b.allocate((*stored, panels, -(-total // SIDE) * LANES, SIDE), int32)
    lines, depth = axes_table([columns], source.strides[-1:]), axes_table(extents, source.strides[batch_rank:-1])
    group = _TASK // (min(total, DEPTH) * SIDE)
    counts = [math.prod(stored), -(-total // DEPTH), -(-panels // group)]
    b.launch(
        pack_pairs(lies_across(lines, depth)),
        math.prod(counts),
        source=source,
        target=packed,
        batch=axes_table(stored, source.strides[:batch_rank]),
        lines=lines,
        depth=depth,
        counts=counts,
        sizes=[total, columns, panels, group],
    )
    return packed.expanded((*batch, *packed.shape[-3:]))
