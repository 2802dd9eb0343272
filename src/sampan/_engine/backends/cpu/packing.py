"""Copies the right operand of a product into panels, so that the micro-kernel reads it in one stream."""

from __future__ import annotations

import math

from sampan._engine.backends.cpu import tile
from sampan._engine.backends.cpu.axes import Axes, axes_table, unravel
from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.backends.cpu.precomputing import once
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType
from sampan._engine.dsl import Pointer, V, minimum
from sampan._engine.dsl.values import transpose
from sampan._engine.runtime.kernel import Kernel, kernel

_TASK = 1 << 14  # elements
_BAND = 16  # rows that are read side by side, as many as the processor follows


def panel_width(b: Builder, dtype: DType, columns: int) -> int:
    lanes = b.isa.lanes(dtype)
    return min(tile.vectors(b.isa), -(-columns // lanes)) * lanes


@kernel()
def pack_panels(k: Kernel, dtype: DType, adjacent: str, width: int) -> None:
    """`adjacent` says what lies side by side in the source: "columns", "depth" or "neither"."""
    source, target = k.input("source", dtype), k.output("target", dtype)
    batch, depth = Axes(k, "batch", 1), Axes(k, "depth", 1)
    batches, panels, total, columns, column_step = k.integers("sizes", 5)
    block, group, band = k.integers("task", 3)
    lanes, (step,) = k.isa.lanes(dtype), depth.steps
    stride = None if adjacent == "columns" else column_step

    def copy(start: Pointer, into: Pointer, first: V | int, length: V, mask: V | None) -> None:
        with k.loop(first, length) as d:
            (into + d * width).store((start + d * step).load(lanes, mask, stride=stride))

    def whole(start: Pointer, into: Pointer, length: V) -> None:
        squares = length & -lanes if adjacent == "depth" else 0
        if adjacent == "depth":
            with k.loop(0, squares, lanes) as d:
                square = transpose([(start + (lane * column_step + d)).load(lanes) for lane in range(lanes)])
                for lane, vector in enumerate(square):
                    (into + (d + lane) * width).store(vector)
        copy(start, into, squares, length, None)

    def by_vectors(corner: Pointer, panel: Pointer, length: V, left: V) -> None:
        with k.loop(0, width, lanes) as within:
            start, into = corner + within * column_step, panel + within
            k.branch(
                within + lanes <= left,
                lambda: whole(start, into, length),
                lambda: copy(start, into, 0, length, k.first_lanes(left - within, lanes)),
            )

    def by_rows(start: Pointer, into: Pointer, length: V) -> None:
        with k.loop(0, length) as d:
            for within in range(0, width, lanes):
                (into + (d + 2 * total) * width + within).prefetch()  # two panels on, which is too far to be foreseen
                (into + d * width + within).store((start + d * step + within).load(lanes))

    with k.tasks() as task:
        item, part, panel_group = unravel(task, [batches, (total + block - 1) // block, (panels + group - 1) // group])
        matrix = source + batch.offsets(item)[0]
        with (
            depth.runs(part * block, minimum((part + 1) * block, total)) as (position, length, (offset,)),
            k.loop(0, length, band) as top,
            k.loop(panel_group * group, minimum((panel_group + 1) * group, panels)) as panel,
        ):
            start = matrix + (offset + top * step + panel * width * column_step)
            into = target + ((item * panels + panel) * total + position + top) * width
            operands = start, into, minimum(band, length - top), columns - panel * width
            if adjacent == "columns":
                k.branch(operands[-1] >= width, lambda: by_rows(*operands[:-1]), lambda: by_vectors(*operands))
            else:
                by_vectors(*operands)


def pack(b: Builder, source: Ref, batch_rank: int = 0) -> Ref:
    """[batch..., depth..., columns] as [batch..., panels, depth, panel width], with zeros past the last column."""
    return once(b, _pack, source, batch_rank)


def _pack(b: Builder, source: Ref, batch_rank: int) -> Ref:
    batch, (*depth, columns) = source.shape[:batch_rank], source.shape[batch_rank:]
    stored = [extent if stride else 1 for extent, stride in zip(batch, source.strides)]  # a repeat is packed once
    width, total = panel_width(b, source.dtype, columns), math.prod(depth)
    panels = -(-columns // width)
    packed = b.allocate((*stored, panels, total, width), source.dtype)
    depth_table = axes_table(depth, source.strides[batch_rank:-1])
    column_step = source.strides[-1] if columns > 1 else 1
    adjacent = "columns" if column_step == 1 else "depth" if depth_table[2] == 1 else "neither"
    # A task is long in the direction that the source is, so that it reads whole cache lines in streams.
    band = _BAND if adjacent == "columns" and panels > 1 else 512
    group = min(max(_TASK // (min(band, total) * width), 1), panels)
    block = max(_TASK // (group * width * band), 1) * band
    b.launch(
        pack_panels(source.dtype, adjacent, width),
        math.prod(stored) * -(-total // block) * -(-panels // group),
        source=source,
        target=packed,
        batch=axes_table(stored, source.strides[:batch_rank]),
        depth=depth_table,
        sizes=[math.prod(stored), panels, total, columns, column_step],
        task=[block, group, band],
    )
    return packed.expanded((*batch, panels, total, width))
