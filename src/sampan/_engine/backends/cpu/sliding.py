"""The usual depthwise convolutions, in float32. The taps along a row are unrolled, so they share each load."""

from __future__ import annotations

import math

import numpy as np

from sampan._engine.backends.cpu import finishing
from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.backends.cpu.images import Rows, channel_lanes, pixels, row_table
from sampan._engine.compiler.frozen import Finish
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import float32, int32, int64
from sampan._engine.core.types import Shape
from sampan._engine.dsl import Pointer, V, fma, maximum, minimum
from sampan._engine.ops.windows import Slide
from sampan._engine.runtime.kernel import Kernel, kernel

_PIXELS = 8  # in a register block
_LINE = 16  # elements in a cache line


@kernel(flushes=True)
def slide_rows(k: Kernel, lanes: int, taps: int, stride: int, activation: finishing.Activation) -> None:
    source, filters, bias = k.input("source", float32), k.input("filters", float32), k.input("bias", float32)
    target, rows = k.output("target", float32), Rows(k)
    extent, steps, before, channels = k.integers("sizes", 4)
    finished = finishing.finisher(activation, activation and finishing.declare(k))
    zeros, spare = k.stack(lanes, float32), k.stack(lanes, float32)
    zeros.store(k.constant(0, float32, lanes))
    span = (_PIXELS - 1) * stride + taps

    offsets, masks = k.stack(span, int64), k.stack(span * lanes, int32)
    cramped = k.isa.family == "x86" and k.isa.registers == 16 and lanes >= 4

    def fetch(start: Pointer, count: int) -> None:
        for offset in range(0, count, _LINE):
            (start + offset).prefetch()

    def block(row: V, pixel: V, left: V, at_edge: bool) -> None:
        if at_edge:  # a column outside the image reads the nearest one, and masks it to zero
            with k.loop(0, span) as number:
                nearest = maximum(minimum(left + number, extent - 1), 0)
                offsets[number] = nearest * channels
                (masks + number * lanes).store((-nearest.eq(left + number).to(int32)).splat(lanes))
        with k.loop(0, channels, lanes) as nominal:
            first = minimum(nominal, channels - lanes)  # redoing lanes is cheaper than a mask
            start = (bias + first).otherwise(bias.address().eq(0), zeros).load(lanes)
            sums = [k.variable(start) for _ in range(_PIXELS)]
            newest = [k.variable(0) for _ in range(stride)]
            with rows.sources() as (member, line):
                for older, newer in zip(newest, [*[each.value for each in newest[1:]], line]):
                    older.value = newer
                weights = [(filters + (first + (member * taps + tap) * channels)).load(lanes) for tap in range(taps)]
                under = source + (line + first) + (0 if at_edge else left * channels)
                for column in range(span):
                    if at_edge:
                        bits = (under + offsets[column]).as_(int32).load(lanes)
                        value = (bits & (masks + column * lanes).load(lanes)).bits_as(float32)
                    else:
                        value, under = under.load(lanes), under + channels
                    for at, total in enumerate(sums):
                        if 0 <= column - at * stride < taps:
                            more = fma(value, weights[column - at * stride], total.value)
                            # Left to itself, LLVM loads the whole row first, and then spills the sums.
                            total.value = k.settle(more, "x") if cramped else more
            # The walk across channels is no stream that the processor would follow, so fetch the next block in step.
            for each in newest:
                ahead = source + (each.value + (left + span) * channels + nominal * (_PIXELS * stride))
                fetch(ahead, _PIXELS * stride * lanes)
            fetch(target + ((row * steps + pixel + _PIXELS) * channels + nominal * _PIXELS), _PIXELS * lanes)
            into = target + ((row * steps + pixel) * channels + first)
            for at, total in enumerate(sums):
                (into.otherwise(pixel + at >= steps, spare) if at_edge else into).store(finished(total.value))
                into += channels

    with rows.targets() as row, k.loop(0, steps, _PIXELS) as nominal:
        pixel = maximum(minimum(nominal, steps - _PIXELS), 0)
        left = pixel * stride - before
        inside = (left >= 0) & (left + span <= extent) & (steps >= _PIXELS)
        k.branch(inside, lambda: block(row, pixel, left, False), lambda: block(row, pixel, left, True))


def suits(w: Shape, groups: int, stride: int, dilation: int) -> bool:
    """The stride and dilation are those along a row."""
    return w[0] == groups and w[-1] <= 7 and stride <= 2 and dilation == 1


def convolve(
    b: Builder, out: Ref, x: Ref, filters: Ref, bias: Ref | None, walks: list[Slide], finish: Finish | None
) -> None:
    """Filters are [taps..., channels]."""
    source, channels, (*outer, walk) = b.dense(pixels(x)), x.shape[1], walks
    members = [np.arange(o.steps)[:, None] * o.stride + np.arange(o.taps) * o.dilation - o.before for o in outer]
    table = row_table(members, source.shape[1:-2], source.strides[1:-2])
    work = walk.steps * channels * math.isqrt(filters.size // channels)
    tasks, rows = Rows.arguments(x.shape[0], table, source.strides[0], work)
    b.launch(
        slide_rows(channel_lanes(b, float32, channels), walk.taps, walk.stride, finishing.activation_of(finish)),
        tasks,
        source=source,
        filters=b.dense(filters),
        bias=bias,
        target=out,
        sizes=[walk.extent, walk.steps, walk.before, channels],
        **rows,
        **finishing.numbers_of(finish),
    )
