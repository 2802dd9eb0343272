"""Pooling and resizing. A thread makes one element of the result from a box of the source, so gradients gather too.

Each spatial axis has a table of where each box starts and stops. Results lie in memory as their sources do.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from sampan._engine import ops
from sampan._engine.backends.cuda.builder import Builder, lowering, of_floats
from sampan._engine.backends.cuda.formulas import compute
from sampan._engine.backends.cuda.kernel import Kernel, Template, kernel, unravel, widened
from sampan._engine.compiler.layout import Ref, leading_order
from sampan._engine.compiler.terms import Loop, Term, load
from sampan._engine.core.dtypes import DType, int32, int64
from sampan._engine.core.types import Array, Shape
from sampan._engine.dsl import Pointer, V, fma, select
from sampan._engine.ops import pooling, resampling
from sampan._engine.ops.pooling import Window, covering
from sampan._engine.ops.reductions import reduce_sum
from sampan._engine.ops.resampling import Resizing, Taps

# These kernels read and write halves themselves.
OPS = (
    pooling.max_pool, pooling.max_pool_scatter, pooling.max_pool_gather, pooling.avg_pool, pooling.avg_pool_spread,
    resampling.resample, resampling.resample_back,
)  # fmt: skip


class _Boxes:
    """A thread's element of the result, and its walk over its box."""

    def __init__(self, k: Kernel, dtype: DType, order: Shape) -> None:
        self.k, self.rank = k, len(order) - 2
        self.source, self.result = k.view("source", dtype, len(order)), k.view("result", dtype, len(order), writes=True)
        self._bounds = self.tables("bounds", int64)
        self.place = k.coordinates(order)
        self.channel, self.pixel = self.place[:2], self.place[2:]

    def tables(self, name: str, dtype: DType) -> list[Pointer]:
        return [self.k.input(f"{name}{axis}", dtype) for axis in range(self.rank)]

    @contextlib.contextmanager
    def walk(self) -> Iterator[list[V]]:
        k, ends = self.k, zip(self._bounds, self.pixel, strict=True)
        ranges = [[table[2 * at + end].to(k.indices) for end in (0, 1)] for table, at in ends]
        with contextlib.ExitStack() as loops:
            yield [loops.enter_context(k.loop(start, stop)) for start, stop in ranges]


def _product(tables: Sequence[Pointer], places: Sequence[V]) -> V:
    return functools.reduce(V.__mul__, [table[at] for table, at in zip(tables, places, strict=True)])


def _flat(pixel: Sequence[V], extents: Sequence[V]) -> V:
    """A position within a channel, given every extent but the first."""
    flat = pixel[0]
    for at, extent in zip(pixel[1:], extents, strict=True):
        flat = flat * extent + at
    return flat.to(int32)


@kernel
def take_largest(k: Kernel, dtype: DType, order: Shape) -> None:
    boxes, mask = _Boxes(k, dtype, order), k.view("mask", int32, len(order), writes=True)
    extents, lowest = k.integers("extents", boxes.rank - 1), float(ml_dtypes.finfo(dtype.numpy).min)
    best, where = k.variable(k.constant(lowest, widened(dtype))), k.variable(k.constant(-1, int32))
    with boxes.walk() as pixel:
        value = boxes.source[boxes.channel + pixel]
        wins = (where.value < 0) | (~(value <= best.value) & best.value.eq(best.value))
        best.value, where.value = select(wins, value, best.value), select(wins, _flat(pixel, extents), where.value)
    boxes.result[boxes.place], mask[boxes.place] = best.value, where.value


@kernel
def return_largest(k: Kernel, dtype: DType, order: Shape) -> None:
    boxes, mask = _Boxes(k, dtype, order), k.view("mask", int32, len(order))
    own, total = _flat(boxes.pixel, k.integers("extents", boxes.rank - 1)), k.variable(k.constant(0, widened(dtype)))
    with boxes.walk() as step, k.when(mask[boxes.channel + step].eq(own)):
        total.value += boxes.source[boxes.channel + step]
    boxes.result[boxes.place] = total.value


@kernel
def take_marked(k: Kernel, dtype: DType, order: Shape) -> None:
    rank = len(order)
    source, result = k.view("source", dtype, rank), k.view("result", dtype, rank, writes=True)
    mask, size, extents = k.view("mask", int32, rank), k.integer("size"), k.extents("extents", rank - 3)
    place, value = k.coordinates(order), k.variable(k.constant(0, widened(dtype)))
    flat = mask[place].to(k.indices)
    with k.when((flat >= 0) & (flat < size)):
        value.value = source[place[:2] + unravel(flat, extents)]
    result[place] = value.value


@kernel
def average(k: Kernel, dtype: DType, order: Shape, spreads: bool) -> None:
    """The counts are those of the windows: the result's elements or, if it `spreads`, the source's."""
    boxes, total = _Boxes(k, dtype, order), k.variable(k.constant(0, widened(dtype)))
    counts = boxes.tables("counts", widened(dtype))
    with boxes.walk() as pixel:
        value = boxes.source[boxes.channel + pixel]
        total.value += value / _product(counts, pixel) if spreads else value
    boxes.result[boxes.place] = total.value if spreads else total.value / _product(counts, boxes.pixel)


@kernel
def weigh_taps(k: Kernel, dtype: DType, order: Shape) -> None:
    boxes, total = _Boxes(k, dtype, order), k.variable(k.constant(0, widened(dtype)))
    sources, weights = boxes.tables("sources", int64), boxes.tables("weights", widened(dtype))
    with boxes.walk() as taps:
        pixel = [table[tap].to(k.indices) for table, tap in zip(sources, taps, strict=True)]
        total.value = fma(boxes.source[boxes.channel + pixel], _product(weights, taps), total.value)
    boxes.result[boxes.place] = total.value


def _tables(b: Builder, name: str, dtype: DType, arrays: Iterable[Array]) -> dict[str, Ref]:
    return {f"{name}{axis}": b.constant(array.astype(dtype.numpy)) for axis, array in enumerate(arrays)}


def _bounds(b: Builder, ranges: Iterable[Sequence[Array]]) -> dict[str, Ref]:
    return _tables(b, "bounds", int64, [np.stack([each[0], each[1]], 1) for each in ranges])


def _order(x: Ref) -> Shape:
    """Channels first or last. Other layouts are rare, and each would be another kernel."""
    last = x.shape[1] > 1 and leading_order(x.shape, [x])[-1] == 1
    return (0, *range(2, x.ndim), 1) if last else tuple(range(x.ndim))


def _fill(b: Builder, generator: Any, x: Ref, extents: Shape, /, *parameters: Any, **operands: Any) -> Ref:
    result = b.allocate(x.shape[:2] + extents, x.dtype, order := _order(x))
    template: Template = generator(x.dtype, order, *parameters)
    b.cover(template, [result.shape[axis] for axis in order], source=x, result=result, **operands)
    return result


def _coverings(b: Builder, window: Window, extents: Shape) -> dict[str, Ref]:
    return _bounds(b, map(covering, window.ranges(extents), extents))


def _counts(b: Builder, window: Window, extents: Shape, dtype: DType) -> dict[str, Ref]:
    return _tables(b, "counts", widened(dtype), [each.counts for each in window.ranges(extents)])


@lowering(pooling.max_pool)
def _max_pool(b: Builder, x: Ref, *, window: Window) -> tuple[Ref, Ref]:
    steps = window.steps("max_pool", x.shape[2:])
    mask, bounds = b.allocate(x.shape[:2] + steps, int32, _order(x)), _bounds(b, window.ranges(x.shape[2:]))
    return _fill(b, take_largest, x, steps, mask=mask, extents=x.shape[3:], **bounds), mask


@lowering(pooling.max_pool_scatter)
def _max_pool_scatter(b: Builder, dy: Ref, mask: Ref, like: Ref, *, window: Window) -> Ref:
    extents = like.shape[2:]
    return _fill(b, return_largest, dy, extents, mask=mask, extents=extents[1:], **_coverings(b, window, extents))


@lowering(pooling.max_pool_gather)
def _max_pool_gather(b: Builder, x: Ref, mask: Ref, *, window: Window) -> Ref:
    extents = [max(extent, 1) for extent in x.shape[3:]]
    return _fill(b, take_marked, x, mask.shape[2:], mask=mask, size=math.prod(x.shape[2:]), extents=extents)


def _divided(total: Any, *, divisor: int, dtype: DType) -> Any:
    return ops.cast(total / divisor, dtype=dtype)


def _mean_of_all(b: Builder, x: Ref, divisor: int) -> Ref:
    """One window for a whole image, which is too much for one thread."""
    shape, wide = x.shape[:2] + (1,) * (x.ndim - 2), widened(x.dtype)
    total, result = b.allocate(shape, wide), b.allocate(shape, x.dtype)
    summed = Term(shape, wide, reduce_sum, (Term(x.shape, wide, ops.cast, (load(x),), (("dtype", wide),)),))
    b.loop(Loop(x.shape, _order(x), tuple(range(2, x.ndim)), [(summed, total)]))
    compute(b, _divided, [total], [result], divisor=divisor, dtype=x.dtype)
    return result


@lowering(pooling.avg_pool)
def _avg_pool(b: Builder, x: Ref, *, window: Window) -> Ref:
    extents = x.shape[2:]
    ranges = list(window.ranges(extents))
    whole = all((list(each.starts), list(each.stops)) == ([0], [n]) for each, n in zip(ranges, extents, strict=True))
    if whole and math.prod(extents) > 16:
        return _mean_of_all(b, x, math.prod(int(each.counts[0]) for each in ranges))
    tables = _bounds(b, ranges) | _counts(b, window, extents, x.dtype)
    return _fill(b, average, x, window.steps("avg_pool", extents), False, **tables)


@lowering(pooling.avg_pool_spread)
def _avg_pool_spread(b: Builder, dy: Ref, like: Ref, *, window: Window) -> Ref:
    extents = like.shape[2:]
    return _fill(
        b, average, dy, extents, True, **_coverings(b, window, extents), **_counts(b, window, extents, dy.dtype)
    )


def _weighed(b: Builder, x: Ref, axes: Sequence[Taps]) -> Ref:
    tables = _bounds(b, [(taps.edges[:-1], taps.edges[1:]) for taps in axes])
    tables |= _tables(b, "sources", int64, [taps.sources for taps in axes])
    tables |= _tables(b, "weights", widened(x.dtype), [taps.weights for taps in axes])
    return _fill(b, weigh_taps, x, tuple(taps.steps for taps in axes), **tables)


@lowering(resampling.resample, when=of_floats)
def _resample(b: Builder, x: Ref, *, how: Resizing) -> Ref:
    return _weighed(b, x, list(how.taps(x.shape[2:], x.dtype)))


@lowering(resampling.resample_back, when=of_floats)
def _resample_back(b: Builder, dy: Ref, like: Ref, *, how: Resizing) -> Ref:
    return _weighed(b, dy, list(map(Taps.transposed, how.taps(like.shape[2:], dy.dtype), like.shape[2:])))
