"""Pooling and its gradients. Each is a gather: a target pixel folds a box of source pixels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan._engine.backends.cpu.builder import Builder, lowering
from sampan._engine.backends.cpu.images import Rows, channel_lanes, new_image, pixels, row_table, vector_pair
from sampan._engine.backends.cpu.turning import dense_pixels
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, int32
from sampan._engine.core.types import Shape
from sampan._engine.dsl import select
from sampan._engine.ops import pooling as ops
from sampan._engine.ops.pooling import Window
from sampan._engine.runtime.kernel import Kernel, kernel

_BACKWARD = ("scatter", "spread")  # the targets are the pooled tensor's positions, and the sources its windows


@kernel()
def fold_windows(k: Kernel, dtype: DType, lanes: int, kind: str) -> None:
    """`kind` is "max", "gather", "scatter", "average" or "spread", after the five ops."""
    source, target, rows = k.input("source", dtype), k.output("target", dtype), Rows(k)
    mask = (k.output if kind == "max" else k.input)("mask", int32)
    columns, row_counts, column_counts = k.table("columns"), k.table("row_counts"), k.table("column_counts")
    source_height, source_width, width, channels = k.integers("sizes", 4)
    initial = k.constant(float(np.finfo(dtype.numpy).min) if kind == "max" else 0, dtype, lanes)

    with rows.targets() as row, k.loop(0, width) as column, k.loop(0, channels, 2 * lanes) as first:
        starts, here = vector_pair(first, channels, lanes), (row * width + column) * channels
        totals = [k.variable(initial) for _ in starts]
        places = [k.variable(k.constant(-1, int32, lanes)) for _ in starts]
        with rows.sources() as (_, line), k.loop(columns[2 * column], columns[2 * column + 1]) as across:
            there, within = (line * source_width + across) * channels, line - rows.image * source_height
            position = (rows.within * width + column if kind == "scatter" else within * source_width + across).to(int32)
            for start, total, place in zip(starts, totals, places):
                value, best = (source + (there + start)).load(lanes), total.value
                if kind == "max":
                    wins = (place.value < 0) | (~(value <= best) & best.eq(best))
                    total.value, place.value = select(wins, value, best), select(wins, position, place.value)
                elif kind in ("gather", "scatter"):
                    chosen = (mask + ((here if kind == "gather" else there) + start)).load(lanes)
                    total.value = best + select(chosen.eq(position), value, 0)
                else:
                    shared = kind == "spread"
                    total.value += value / (row_counts[within] * column_counts[across]).to(dtype) if shared else value
        for start, total, place in zip(starts, totals, places):
            if kind == "average":
                total.value /= (row_counts[rows.within] * column_counts[column]).to(dtype)
            elif kind == "max":
                (mask + (here + start)).store(place.value)
            (target + (here + start)).store(total.value)


@kernel()
def scatter_disjoint(k: Kernel, dtype: DType, lanes: int) -> None:
    """The usual "scatter", where windows do not overlap. With nothing to add up, it takes a third of the time."""
    dy, dx, mask, rows = k.input("source", dtype), k.output("target", dtype), k.input("mask", int32), Rows(k)
    steps, (source_width, width, channels) = k.table("columns"), k.integers("sizes", 3)

    with rows.targets() as row, rows.sources() as (_, line), k.loop(0, channels, 2 * lanes) as first:
        starts = vector_pair(first, channels, lanes)
        with k.loop(0, width) as column:
            here, there = (row * width + column) * channels, (line * source_width + steps[column]) * channels
            position = (rows.within * width + column).to(int32)
            for start in starts:
                chosen = (mask + (there + start)).load(lanes).eq(position)
                (dx + (here + start)).store(select(chosen, (dy + (there + start)).load(lanes), 0))


def _fold(b: Builder, kind: str, source: Ref, mask: Ref | None, unpooled: Shape, window: Window) -> Any:
    ranges = list(window.ranges(unpooled[2:]))
    if kind in _BACKWARD:
        boxes = [ops.covering(each, extent) for each, extent in zip(ranges, unpooled[2:], strict=True)]
    else:
        boxes = [(each.starts, each.stops) for each in ranges]
    target = new_image(b, unpooled[:2] + tuple(len(starts) for starts, _ in boxes), source.dtype)
    if kind == "max":
        mask = new_image(b, target.shape, int32)

    members = []
    for starts, stops in boxes[:-1]:
        positions = starts[:, None] + np.arange((stops - starts).max())
        members.append(np.where(positions < stops[:, None], positions, -1))
    table, (starts, stops) = row_table(members, source.shape[2:-1]), boxes[-1]
    batch, channels, source_height = *unpooled[:2], math.prod(source.shape[2:-1])
    work = (table.shape[1] * int((stops - starts).sum()) + len(starts)) * max(channels, 16)
    tasks, rows = Rows.arguments(batch, table, source_height, work)
    b.launch(
        fold_windows(source.dtype, channel_lanes(b, source.dtype, channels), kind),
        tasks,
        source=dense_pixels(b, source),
        target=target,
        mask=mask and b.dense(pixels(mask)),
        columns=np.stack([starts, stops], 1).ravel().tolist(),
        row_counts=ops.divisors(ranges[:-1]).ravel().tolist(),
        column_counts=ranges[-1].counts.tolist(),
        sizes=[source_height, source.shape[-1], len(starts), channels],
        **rows,
    )
    return (target, mask) if kind == "max" else target


@lowering(ops.max_pool)
def _max_pool(b: Builder, x: Ref, *, window: Window) -> Any:
    return _fold(b, "max", x, None, x.shape, window)


@lowering(ops.max_pool_gather)
def _max_pool_gather(b: Builder, x: Ref, mask: Ref, *, window: Window) -> Any:
    return _fold(b, "gather", x, mask, x.shape, window)


@lowering(ops.max_pool_scatter)
def _max_pool_scatter(b: Builder, dy: Ref, mask: Ref, like: Ref, *, window: Window) -> Any:
    extents, channels = like.shape[2:], like.shape[1]
    boxes = [ops.covering(each, extent) for each, extent in zip(window.ranges(extents), extents, strict=True)]
    if not dy.size or any((stops - starts > 1).any() for starts, stops in boxes):
        return _fold(b, "scatter", dy, mask, like.shape, window)
    # A position that is in no window asks a neighbouring one, whose mask cannot name it.
    *outer, columns = [np.minimum(starts, steps - 1) for (starts, _), steps in zip(boxes, dy.shape[2:], strict=True)]
    table, dx = row_table([steps[:, None] for steps in outer], dy.shape[2:-1]), new_image(b, like.shape, dy.dtype)
    tasks, rows = Rows.arguments(like.shape[0], table, math.prod(dy.shape[2:-1]), extents[-1] * channels)
    b.launch(
        scatter_disjoint(dy.dtype, channel_lanes(b, dy.dtype, channels)),
        tasks,
        source=dense_pixels(b, dy),
        target=dx,
        mask=b.dense(pixels(mask)),
        columns=columns.tolist(),
        sizes=[dy.shape[-1], extents[-1], channels],
        **rows,
    )
    return dx


@lowering(ops.avg_pool)
def _avg_pool(b: Builder, x: Ref, *, window: Window) -> Any:
    return _fold(b, "average", x, None, x.shape, window)


@lowering(ops.avg_pool_spread)
def _avg_pool_spread(b: Builder, dy: Ref, like: Ref, *, window: Window) -> Any:
    return _fold(b, "spread", dy, None, like.shape, window)
