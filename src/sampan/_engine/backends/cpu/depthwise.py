"""Convolution in which each filter sees one channel, or a group so narrow that a vector holds several.

Vectors run across the channels. Nothing is padded: taps that fall outside the image are skipped. Filters are
[taps..., a group's channels, filters], and a group of several channels has as many filters.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from sampan._engine.backends.cpu.axes import unravel
from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.backends.cpu.images import ABSENT, Rows, channel_lanes, pixels, row_table, vector_pair
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType
from sampan._engine.core.types import Array
from sampan._engine.dsl import V, fma, minimum
from sampan._engine.ops.windows import Slide
from sampan._engine.runtime.kernel import Kernel, kernel

_PIXELS = 4  # in a register block
_MOST_TAPS = 5  # whose gradients are in registers at once
_CHUNK = 1 << 14  # elements of dy in one partial sum of the filters' gradient; with x, they stay in L2


def _spread(vector: V, within: int, group: int) -> V:
    """One lane of each group, in all of that group's lanes."""
    return vector.shuffle([lane - lane % group + within for lane in range(vector.lanes)]) if group > 1 else vector


@kernel(flushes=True)
def filter_rows(k: Kernel, dtype: DType, lanes: int, group: int, fetches: bool) -> None:
    """A row is a list of runs of pixels that use the same taps. See `_runs`. If it `fetches`, it prefetches targets."""
    source, filters, bias = k.input("source", dtype), k.input("filters", dtype), k.input("bias", dtype)
    target, rows, runs = k.output("target", dtype), Rows(k), k.table("runs")
    run_count, channels, target_row, filter_row = k.integers("sizes", 4)
    source_step, target_step, source_tap, filter_tap = k.integers("steps", 4)

    with rows.targets() as row, k.loop(0, run_count) as run:
        count, taps, target_at, source_at, filter_at = (runs[5 * run + word] for word in range(5))

        def block(pixel: V, size: int) -> None:
            with k.loop(0, channels, 2 * lanes) as first:
                starts = vector_pair(first, channels, lanes)
                sums = [[k.variable(k.constant(0, dtype, lanes)) for _ in range(size)] for _ in starts]
                with rows.sources() as (member, line), k.loop(0, taps) as tap:
                    weights = filters + (member * filter_row + filter_at + tap * filter_tap)
                    under = source + (line + source_at + pixel * source_step + tap * source_tap)
                    for start, totals in zip(starts, sums):
                        values = [(under + start + at * source_step).load(lanes) for at in range(size)]
                        for within in range(group):
                            weight = (weights + start + within * channels).load(lanes)
                            for value, total in zip(values, totals):
                                total.value = fma(_spread(value, within, group), weight, total.value)
                with k.when(bias.address().ne(0)):
                    for start, totals in zip(starts, sums):
                        for total in totals:
                            total.value += (bias + start).load(lanes)
                into = target + (row * target_row + target_at + pixel * target_step)
                for start, at in itertools.product(starts, range(size if fetches else 0)):
                    (into + start + (at + 2 * size) * target_step).prefetch()
                for at in range(size):
                    for start, totals in zip(starts, sums):
                        (into + start + at * target_step).store(totals[at].value)

        def blocks() -> None:
            with k.loop(0, count, _PIXELS) as pixel:
                block(minimum(pixel, count - _PIXELS), _PIXELS)

        def singles() -> None:
            with k.loop(0, count) as pixel:
                block(pixel, 1)

        k.branch(count >= _PIXELS, blocks, singles)


def _sources(walk: Slide, transposed: bool) -> Array:
    """[target positions, taps]: the source position under each tap, or -1."""
    offsets = np.arange(walk.taps) * walk.dilation - walk.before
    if transposed:
        positions, between = np.divmod(np.arange(walk.extent)[:, None] - offsets, walk.stride)
        return np.where((between == 0) & (positions >= 0) & (positions < walk.steps), positions, -1)
    positions = np.arange(walk.steps)[:, None] * walk.stride + offsets
    return np.where((positions >= 0) & (positions < walk.extent), positions, -1)


def taps_inside(walk: Slide, transposed: bool) -> tuple[Array, Array, Array]:
    """For each target position: how many taps meet the source, the first that does, and where."""
    if not transposed:
        origins = np.arange(walk.steps) * walk.stride - walk.before
        first = np.maximum(-(origins // walk.dilation), 0)
        stop = np.minimum(-((origins - walk.extent) // walk.dilation), walk.taps)
        return np.maximum(stop - first, 0), first, origins + first * walk.dilation
    # Tap t meets step s where t * dilation + s * stride is the padded position, which holds for every `skip`th tap.
    padded, common = np.arange(walk.extent) + walk.before, math.gcd(walk.stride, walk.dilation)
    skip = walk.stride // common
    lowest = np.maximum(-(((walk.steps - 1) * walk.stride - padded) // walk.dilation), 0)
    first = lowest + (padded // common % skip * pow(walk.dilation // common, -1, skip) - lowest) % skip
    counts = np.maximum((np.minimum(padded // walk.dilation, walk.taps - 1) - first) // skip + 1, 0)
    return counts * (padded % common == 0), first, (padded - first * walk.dilation) // walk.stride


def _runs(walk: Slide, transposed: bool) -> tuple[Array, ...]:
    """Runs of evenly spaced targets with the same taps: (pixels, taps, first target, its source, its first tap)."""
    (taps, first, sources), spacing = taps_inside(walk, transposed), walk.stride if transposed else 1
    targets = np.argsort(np.arange(len(taps)) % spacing, kind="stable")
    joined = (np.diff(taps[targets]) == 0) & (np.diff((first * (taps > 0))[targets]) == 0)
    starts = np.flatnonzero(np.concatenate([[True], ~joined | (np.diff(targets) != spacing)]))
    heads = targets[starts]
    return np.diff(starts, append=len(targets)), taps[heads], heads, sources[heads], first[heads]


def _launch(
    b: Builder,
    target: Ref,
    source: Ref,
    filters: Ref,
    bias: Ref | None,
    table: Array,
    walk: Slide,
    transposed: bool,
    pixel: int,
    own: int = 0,
) -> None:
    """A source pixel is `pixel` elements long, and each tap reads it `own` elements further in than the last."""
    channels, group = target.shape[1], filters.shape[-2]
    per_tap = group * channels
    if transposed:
        common = math.gcd(walk.stride, walk.dilation)
        skip = walk.stride // common
        steps = [pixel, walk.stride * channels, skip * own - walk.dilation // common * pixel, skip * per_tap]
    else:
        steps = [walk.stride * pixel, channels, own + walk.dilation * pixel, per_tap]
    counts, taps, targets, sources, first = _runs(walk, transposed)
    runs = np.stack([counts, taps, targets * channels, sources * pixel + first * own, first * per_tap], 1)
    row = target.shape[-1] * channels
    tasks, rows = Rows.arguments(target.shape[0], table, source.strides[0], row * math.isqrt(filters.size // channels))
    unforeseen = group > 1 or (transposed and walk.stride > 1)  # stores that come slowly, or skip pixels
    b.launch(
        filter_rows(target.dtype, channel_lanes(b, target.dtype, channels), group, unforeseen),
        tasks,
        source=source,
        filters=filters,
        bias=bias and b.dense(bias),
        target=target,
        runs=runs.ravel().tolist(),
        sizes=[len(runs), channels, row, walk.taps * per_tap],
        steps=steps,
        **rows,
    )


def _row_table(source: Ref, walks: list[Slide], transposed: bool) -> Array:
    rank = len(walks)
    return row_table([_sources(walk, transposed) for walk in walks[:-1]], source.shape[1:rank], source.strides[1:rank])


def _repeated(b: Builder, x: Ref, filters: int) -> Ref:
    """Dense pixels, with each channel once for every filter that reads it."""
    source = pixels(x)
    repeats = b.dense(source[..., None].expanded((*source.shape, filters // x.shape[1])))
    return b.reshape(repeats, (*source.shape[:-1], filters))


def _mirrored(b: Builder, filters: Ref) -> Ref:
    """With the roles of channels and filters exchanged within each group."""
    (*taps, group, count), rank = filters.shape, filters.ndim - 2
    split = b.reshape(filters, (*taps, group, count // group, group))
    return b.reshape(split.transposed((*range(rank), rank + 2, rank + 1, rank)), filters.shape)


def forward(b: Builder, out: Ref, x: Ref, filters: Ref, bias: Ref | None, walks: list[Slide]) -> None:
    x = _repeated(b, x, out.shape[1])
    _launch(b, out, x, b.dense(filters), bias, _row_table(x, walks, False), walks[-1], False, out.shape[1])


def input_gradient(b: Builder, dx: Ref, dy: Ref, filters: Ref, walks: list[Slide]) -> None:
    """Where several filters read a channel, each of them counts as more rows of taps."""
    rank, channels, copies = len(walks), dx.shape[1], dy.shape[1] // dx.shape[1]
    dy, filters = (b.reshape(ref, (*ref.shape[:-1], channels, copies)) for ref in (pixels(dy), _mirrored(b, filters)))
    dy = b.dense(dy.transposed((*range(rank + 1), rank + 2, rank + 1)))
    filters = b.dense(filters.transposed((*range(rank - 1), rank + 2, rank - 1, rank, rank + 1)))
    table = _row_table(dy, walks, True)[..., None]
    table = np.where(table == ABSENT, ABSENT, table + np.arange(copies) * channels).reshape(len(table), -1)
    _launch(b, dx, dy, filters, None, table, walks[-1], True, copies * channels)


def overlap_add(b: Builder, target: Ref, wide: Ref, walk: Slide) -> None:
    """`wide` holds, at each step along a row, the channels for each tap. Each is added to the pixel under its tap."""
    b.fill(ones := b.allocate((1, wide.shape[1]), wide.dtype), 1)
    table = np.arange(math.prod(wide.shape[2:-1]))[:, None] * walk.steps * wide.shape[1]
    _launch(b, target, wide, ones, None, table, walk, True, wide.shape[1], target.shape[1])


@kernel(flushes=True)
def correlate_rows(k: Kernel, dtype: DType, lanes: int, block: int, group: int) -> None:
    """A task sums a chunk of rows, for one pair of vectors of channels. `block` taps share each load of dy.

    The sums come out mirrored, since dy is then spread once for all those taps.
    """
    dy, x, parts, table = k.input("dy", dtype), k.input("x", dtype), k.output("parts", dtype), k.table("row_table")
    total, height, members, image_step, share = k.integers("rows", 5)
    extent, steps, taps, stride, dilation, before = k.integers("walk", 6)
    counts, channels = k.integers("counts", 2), k.integer("channels")

    with k.tasks() as task, k.loop(0, members) as member, k.loop(0, taps, block) as nominal:
        chunk, pair = unravel(task, counts)
        starts, first = vector_pair(pair * (2 * lanes), channels, lanes), minimum(nominal, taps - block)
        places = list(itertools.product(starts, range(group)))
        sums = [[k.variable(k.constant(0, dtype, lanes)) for _ in places] for _ in range(block)]
        with k.loop(chunk * share, minimum((chunk + 1) * share, total)) as row:
            offset = table[row % height * members + member]
            line = x + (row // height * image_step + offset)
            with k.when(offset.ne(ABSENT)), k.loop(0, steps) as step:
                here = dy + (row * steps + step) * channels
                slopes = [_spread((here + start).load(lanes), within, group) for start, within in places]
                for start in starts:  # in the next row: a part of each pixel is no stream that the processor follows
                    (here + (steps * channels + start)).prefetch()
                    (line + ((extent + step) * stride * channels + start)).prefetch()
                left = step * stride + first * dilation - before

                def accumulate(tap: int) -> None:
                    under = line + (left + tap * dilation) * channels
                    for (start, _), slope, sum_ in zip(places, slopes, sums[tap]):
                        sum_.value = fma((under + start).load(lanes), slope, sum_.value)

                def at_edge() -> None:
                    for tap in range(block):
                        with k.when((left + tap * dilation >= 0) & (left + tap * dilation < extent)):
                            accumulate(tap)

                inside = (left >= 0) & (left + (block - 1) * dilation < extent)
                k.branch(inside, lambda: list(map(accumulate, range(block))), at_edge)
        for tap, pair_sums in enumerate(sums):
            into = parts + ((chunk * members + member) * taps + first + tap) * group * channels
            for (start, within), sum_ in zip(places, pair_sums):
                (into + (within * channels + start)).store(sum_.value)


def weight_gradient(b: Builder, dy: Ref, x: Ref, walks: list[Slide], group: int) -> Ref:
    (batch, channels), walk, taps = dy.shape[:2], walks[-1], [each.taps for each in walks]
    x, lanes = _repeated(b, x, channels), channel_lanes(b, dy.dtype, channels)
    table = _row_table(x, walks, False)
    total = batch * len(table)
    share = -(-max(_CHUNK // channels, 4 * math.prod(taps) * group) // walk.steps)
    # The last pair of vectors may overlap the one before, and then both tasks store the same bits.
    counts = [-(-total // share), -(-channels // (2 * lanes))]
    parts = b.allocate((counts[0], *taps, group, channels), dy.dtype)
    block = min(walk.taps, _MOST_TAPS, (b.isa.registers - 6) // (2 * group))
    b.launch(
        correlate_rows(dy.dtype, lanes, block, group),
        math.prod(counts),
        dy=b.dense(pixels(dy)),
        x=x,
        parts=parts,
        row_table=table.ravel().tolist(),
        rows=[total, *table.shape, x.strides[0], share],
        walk=walk,
        counts=counts,
        channels=channels,
    )
    return _mirrored(b, b.sum(parts, [0])[0])
