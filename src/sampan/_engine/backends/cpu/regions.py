"""Kernels that pool over the bins of regions, vectorised over channels. Spans are clamped before they are used."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sampan._engine.backends.cpu.builder import Builder, lowering
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, int64
from sampan._engine.dsl import V, fma, maximum, minimum, select
from sampan._engine.ops import regions
from sampan._engine.runtime.kernel import Kernel, kernel

_UNROLL = 4  # vectors of channels that share one walk over a bin


@kernel()
def pool_bins(k: Kernel, dtype: DType, mode: str) -> None:
    """To "weigh" or find "peaks", a task is a region. Regions overlap, so to "spread", it is a block of channels."""
    spreads, peaks = mode == "spread", mode == "peaks"
    source, target = k.input("source", dtype), k.output("target", int64 if peaks else dtype)
    image, spans = k.input("image", int64), [k.input(name, int64) for name in ("row_spans", "column_spans")]
    weights = [k.input(name, dtype) for name in ("row_weights", "column_weights")]
    images, height, width, channels, count, rows, columns, share = k.integers("sizes", 8)
    widths = k.integers("widths", 2)  # of the rows of weights
    lanes = k.isa.vector_bytes // dtype.itemsize
    first, last = (k.begin * share, minimum(k.end * share, channels)) if spreads else (k.index(0), channels)

    @contextmanager
    def across(axis: int, number: V, extent: V) -> Iterator[tuple[V, Any]]:
        with k.loop(maximum(spans[axis][2 * number], 0), minimum(spans[axis][2 * number + 1], extent)) as at:
            yield at, 1 if peaks else weights[axis][number * widths[axis] + minimum(at, widths[axis] - 1)]

    def walk(channel: V, mask: V | None, vectors: int = 1) -> None:
        place = (row * columns + column - region * columns) * channels + channel
        offsets = range(0, vectors * lanes, lanes)
        start = k.constant(-math.inf if peaks else 0, dtype, lanes)
        held = [k.variable((source + place + at).load(lanes, mask) if spreads else start) for at in offsets]
        found = k.variable(k.constant(-1, int64, lanes))
        with across(0, row, height) as (y, down), across(1, column, width) as (x, along):
            pixel, weight = ((owner * height + y) * width + x) * channels + channel, down * along
            for at, total in zip(offsets, held):
                where = (target if spreads else source) + pixel + at
                value = where.load(lanes, mask)
                if spreads:
                    where.store(fma(total.value, weight, value), mask)
                elif peaks:
                    found.value = select(value > total.value, k.iota(lanes, int64) + pixel, found.value)
                    total.value = select(value > total.value, value, total.value)
                else:
                    total.value = fma(value, weight, total.value)
        for at, total in zip(offsets, [] if spreads else [found] if peaks else held):
            (target + place + at).store(total.value, mask)

    with k.loop(0, count) if spreads else k.loop(k.begin, k.end) as region:
        owner = minimum(maximum(image[region], 0), images - 1)
        with (
            k.loop(region * rows, (region + 1) * rows) as row,
            k.loop(region * columns, (region + 1) * columns) as column,
        ):
            whole = first if peaks else last - ((last - first) & (_UNROLL * lanes - 1))
            if not peaks:
                with k.loop(first, whole, _UNROLL * lanes) as channel:
                    walk(channel, None, _UNROLL)
            k.vectors(whole, last, lanes, walk)


def _launch(b: Builder, mode: str, source: Ref, shape: Any, image: Ref, rows: Any, columns: Any) -> Ref:
    """`shape` is that of the images. `rows` and `columns` are each the spans and their weights."""
    grid = (image.shape[0], rows[0].shape[1], columns[0].shape[1])
    target = b.allocate(shape if mode == "spread" else (*grid, shape[3]), int64 if mode == "peaks" else source.dtype)
    share = _UNROLL * b.isa.vector_bytes // source.dtype.itemsize
    if mode == "spread":
        b.fill(target, 0)
    names = ("source", "image", "row_spans", "row_weights", "column_spans", "column_weights")
    operands = {name: ref and b.dense(ref) for name, ref in zip(names, (source, image, *rows, *columns))}
    widths = [weights.shape[2] if weights else 0 for _, weights in (rows, columns)]
    tasks = -(-shape[3] // share) if mode == "spread" else grid[0]
    b.launch(
        pool_bins(source.dtype, mode), tasks, target=target, widths=widths, sizes=[*shape, *grid, share], **operands
    )
    return target


def _has_pixels(x: Any, *_: Any) -> bool:
    return x.size > 0


@lowering(regions.weigh_bins, when=_has_pixels)
def _weigh_bins(b: Builder, x: Ref, image: Ref, *axes: Ref) -> Ref:
    return _launch(b, "weigh", x, x.shape, image, axes[:2], axes[2:])


@lowering(regions.spread_bins)
def _spread_bins(b: Builder, bins: Ref, image: Ref, *rest: Ref) -> Ref:
    return _launch(b, "spread", bins, rest[4].shape, image, rest[:2], rest[2:4])


@lowering(regions.bin_peaks, when=_has_pixels)
def _bin_peaks(b: Builder, x: Ref, image: Ref, row_spans: Ref, column_spans: Ref) -> Ref:
    return _launch(b, "peaks", x, x.shape, image, (row_spans, None), (column_spans, None))
