"""Pooling over regions of interest, on images [N, H, W, C]. Neighbouring threads take neighbouring channels."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

from sampan._engine.backends.cuda.builder import Builder, lowering
from sampan._engine.backends.cuda.kernel import WARP, Kernel, kernel, unravel
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, bool_, int32, int64
from sampan._engine.dsl import V, fma, maximum, minimum, select
from sampan._engine.ops import regions

_ORDER = (0, 1, 2, 3)


class _Side:
    """What the bins draw on along the rows or the columns."""

    def __init__(self, k: Kernel, name: str, dtype: DType | None) -> None:
        self._k, self._spans = k, k.view(f"{name}_spans", int64, 3)
        self._weights = None if dtype is None else k.view(f"{name}_weights", dtype, 3)
        self.bins, self.extent, self._width = k.integers(f"{name}_sizes", 3)

    def span(self, region: V, bin_: V) -> tuple[V, V]:
        start, stop = (self._spans[region, bin_, region.like(end)].to(self._k.indices) for end in (0, 1))
        return maximum(start, 0), minimum(stop, self.extent)

    def weight(self, region: V, bin_: V, pixel: V) -> V:
        assert self._weights is not None
        return self._weights[region, bin_, minimum(pixel, self._width - 1)]

    @contextlib.contextmanager
    def bins_over(self, region: V, pixel: V) -> Iterator[V]:
        with self._k.loop(0, self.bins) as bin_:
            start, stop = self.span(region, bin_)
            with self._k.when((start <= pixel) & (pixel < stop)):
                yield bin_


@kernel
def pool_bins(k: Kernel, dtype: DType, weighs: bool) -> None:
    """Each bin's weighted sum, or else the place of its peak."""
    x, images, (count, channels) = k.view("x", dtype, 4), k.view("image", int64, 1), k.integers("sizes", 2)
    result = k.view("result", dtype if weighs else int64, 4, writes=True)
    rows, columns = (_Side(k, name, dtype if weighs else None) for name in ("row", "column"))
    region, down, across, channel = place = k.coordinates(_ORDER)
    image = minimum(maximum(images[region,], 0).to(k.indices), count - 1)
    found, where = k.variable(k.constant(0 if weighs else -math.inf, dtype)), k.variable(-1)
    with k.loop(*rows.span(region, down)) as row, k.loop(*columns.span(region, across)) as column:
        value = x[image, row, column, channel]
        if weighs:
            found.value = fma(
                value, rows.weight(region, down, row) * columns.weight(region, across, column), found.value
            )
        else:
            flat = ((image * rows.extent + row) * columns.extent + column) * channels + channel
            where.value, found.value = select(value > found.value, flat, where.value), maximum(value, found.value)
    result[place] = found.value if weighs else where.value


@kernel
def share_bins(k: Kernel, dtype: DType) -> None:
    """A warp takes some channels of one pixel. Its lanes search 32 regions at a time for those that cover it."""
    bins, images, result = k.view("bins", dtype, 4), k.view("image", int64, 1), k.view("result", dtype, 4, writes=True)
    (warps, count, channels), extents = k.integers("sizes", 3), k.extents("shape", 3)
    rows, columns = _Side(k, "row", dtype), _Side(k, "column", dtype)
    lane, warp = k.thread() & WARP - 1, (k.block() * k.threads + k.thread()) // WARP
    k.leave_if(warp >= warps)
    image, row, column, part = unravel(warp, extents)
    channel, total = minimum(part * WARP + lane, channels - 1), k.variable(k.constant(0, dtype))
    with k.loop(0, count, WARP) as first:
        own, covers = first + lane, k.variable(k.constant(False, bool_))
        is_here = (own < count) & images[minimum(own, count - 1),].eq(image.to(int64))
        with k.when(is_here), rows.bins_over(own, row), columns.bins_over(own, column):
            covers.value = True
        left = k.variable(k.ballot(covers.value))
        with k.forever() as leave_if:
            leave_if(left.value.eq(0))
            region = first + k.call("llvm.cttz.i32", left.value, "i1 true", returns=int32).to(k.indices)
            left.value &= left.value - 1
            with rows.bins_over(region, row) as down, columns.bins_over(region, column) as across:
                weight = rows.weight(region, down, row) * columns.weight(region, across, column)
                total.value = fma(bins[region, down, across, channel], weight, total.value)
    with k.when(part * WARP + lane < channels):
        result[image, row, column, channel] = total.value


def _sides(x: Ref, spans: tuple[Ref, ...], weights: tuple[Ref, ...] = ()) -> dict[str, object]:
    operands: dict[str, object] = {}
    for axis, name in enumerate(("row", "column")):
        operands[f"{name}_sizes"] = [spans[axis].shape[1], x.shape[1 + axis], weights[axis].shape[2] if weights else 1]
        operands |= {f"{name}_spans": spans[axis]} | ({f"{name}_weights": weights[axis]} if weights else {})
    return operands


def _pool(b: Builder, x: Ref, image: Ref, spans: tuple[Ref, ...], weights: tuple[Ref, ...] = ()) -> Ref:
    shape = (image.size, spans[0].shape[1], spans[1].shape[1], x.shape[3])
    operands = {"x": x, "image": image, "result": (result := b.allocate(shape, x.dtype if weights else int64))}
    b.cover(pool_bins(x.dtype, bool(weights)), shape, sizes=x.shape[::3], **operands, **_sides(x, spans, weights))
    return result


@lowering(regions.weigh_bins, when=lambda x, *_: x.size > 0)
def _weigh_bins(b: Builder, x: Ref, image: Ref, *sides: Ref) -> Ref:
    return _pool(b, x, image, sides[::2], sides[1::2])


@lowering(regions.bin_peaks, when=lambda x, *_: x.size > 0)
def _bin_peaks(b: Builder, x: Ref, image: Ref, *spans: Ref) -> Ref:
    return _pool(b, x, image, spans)


@lowering(regions.spread_bins)
def _spread_bins(b: Builder, bins: Ref, image: Ref, *rest: Ref) -> Ref:
    result = b.allocate(rest[4].shape, bins.dtype)
    shape = (*result.shape[:3], -(-result.shape[3] // WARP))
    operands = {"bins": bins, "image": image, "result": result, **_sides(result, rest[:4:2], rest[1:4:2])}
    sizes = [warps := math.prod(shape), image.size, result.shape[3]]
    b.launch(share_bins(bins.dtype), warps * WARP, sizes=sizes, shape=shape[1:], **operands)
    return result
