"""Resampling and its transpose. Both are gathers: a target pixel blends some columns of some source rows."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from sampan._engine.backends.cpu.builder import Builder, lowering, of_floats
from sampan._engine.backends.cpu.images import channel_lanes, pixels, vector_pair
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType
from sampan._engine.dsl import fma, minimum
from sampan._engine.ops import resampling as ops
from sampan._engine.ops.resampling import Resizing, Taps
from sampan._engine.runtime.kernel import Kernel, kernel

_TASK = 1 << 15  # products
_FEW_CHANNELS, _LINES = 8, 8


@kernel()
def blend_pixels(k: Kernel, dtype: DType, lanes: int, paired: bool) -> None:
    """A table is its edges, and a (source offset, weight's bits) for each tap."""
    source, target = k.input("source", dtype), k.output("target", dtype)
    row_edges, rows, column_edges, columns = map(k.table, ("row_edges", "rows", "column_edges", "columns"))
    total, height, width, channels, image_step, share = k.integers("sizes", 6)

    with k.loop(k.begin * share, minimum(k.end * share, total)) as row:
        image, top, bottom = source + row // height * image_step, row_edges[row % height], row_edges[row % height + 1]
        with k.loop(0, width) as column, k.loop(0, channels, 2 * lanes) as first:
            starts = vector_pair(first, channels, lanes) if paired else [first]
            left, right = column_edges[column], column_edges[column + 1]
            sums = [k.variable(k.constant(0, dtype, lanes)) for _ in starts]
            with k.loop(top, bottom, 2) as down:
                line, row_weight = image + rows[down], (rows + (down + 1)).as_(dtype).load()
                with k.loop(left, right, 2) as across:
                    pixel, weight = line + columns[across], row_weight * (columns + (across + 1)).as_(dtype).load()
                    for start, sum_ in zip(starts, sums):
                        sum_.value = fma((pixel + start).load(lanes), weight, sum_.value)
            for start, sum_ in zip(starts, sums):
                (target + ((row * width + column) * channels + start)).store(sum_.value)


@kernel()
def blend_lines(k: Kernel, dtype: DType) -> None:
    """Along rows of single numbers. Several go side by side, to share the walk through the table."""
    source, target = k.input("source", dtype), k.output("target", dtype)
    edges, columns = k.table("column_edges"), k.table("columns")
    total, source_width, width, share = k.integers("sizes", 4)

    with k.loop(k.begin * share, minimum(k.end * share, total), _LINES) as first:
        rows = [minimum(first + offset, total - 1) for offset in range(_LINES)]
        with k.loop(0, width) as column:
            sums = [k.variable(k.constant(0, dtype)) for _ in rows]
            with k.loop(edges[column], edges[column + 1], 2) as across:
                place, weight = source + columns[across], (columns + (across + 1)).as_(dtype).load()
                for row, sum_ in zip(rows, sums):
                    sum_.value = fma(place[row * source_width], weight, sum_.value)
            for row, sum_ in zip(rows, sums):
                (target + column)[row * width] = sum_.value


def _table(name: str, taps: Taps, step: int, dtype: DType) -> dict[str, list[int]]:
    bits = taps.weights.astype(dtype.numpy).view(f"i{dtype.itemsize}")
    entries = np.stack([taps.sources * step, bits], 1)
    return {f"{name}_edges": (2 * taps.edges).tolist(), f"{name}s": entries.ravel().tolist()}


def _blend(b: Builder, source: Ref, rows: Taps, columns: Taps) -> Ref:
    """The source is a dense [batch, height, width, channels], and so is the result."""
    (batch, height, width, channels), dtype = source.shape, source.dtype
    target = b.allocate((batch, rows.steps, columns.steps, channels), dtype)
    work = (len(rows.sources) // rows.steps + 1) * (len(columns.sources) + columns.steps) * max(channels, 16)
    total, share, lanes = batch * rows.steps, -(-_TASK // work), channel_lanes(b, dtype, channels)
    b.launch(
        blend_pixels(dtype, lanes, channels > lanes),
        -(-total // share),
        source=source,
        target=target,
        sizes=[total, rows.steps, columns.steps, channels, height * width * channels, share],
        **_table("row", rows, width * channels, dtype),
        **_table("column", columns, channels, dtype),
    )
    return target


def _blend_lines(b: Builder, source: Ref, columns: Taps) -> Ref:
    """`_blend` of one channel, with the rows left as they are."""
    target = b.allocate((*source.shape[:2], columns.steps, 1), source.dtype)
    total, share = math.prod(source.shape[:2]), _LINES * -(-_TASK // (_LINES * (len(columns.sources) + columns.steps)))
    sizes, table = [total, source.shape[2], columns.steps, share], _table("column", columns, 1, source.dtype)
    b.launch(blend_lines(source.dtype), -(-total // share), source=source, target=target, sizes=sizes, **table)
    return target


def _merged(axes: Sequence[Taps], extents: Sequence[int]) -> Taps:
    """The map of several axes seen as one."""
    whole = Taps.identity(1)
    for taps, extent in zip(axes, extents, strict=True):
        targets = np.add.outer(whole.targets * taps.steps, taps.targets).ravel()
        sources = np.add.outer(whole.sources * extent, taps.sources).ravel()
        whole = Taps.gathered(targets, sources, np.outer(whole.weights, taps.weights).ravel(), whole.steps * taps.steps)
    return whole


def _resample(b: Builder, x: Ref, axes: Sequence[Taps]) -> Ref:
    (batch, channels, *outer, width), steps = x.shape, [taps.steps for taps in axes]
    rows, columns = _merged(axes[:-1], outer), axes[-1]
    # A few planes stay planes: they would fill no vector, and are mostly data on its way in or out of a model.
    planar = channels < _FEW_CHANNELS and x.is_dense()
    images, depth = (batch * channels, 1) if planar else (batch, channels)
    image = b.reshape(x if planar else b.dense(pixels(x)), (images, math.prod(outer), width, depth))

    def down(image: Ref) -> Ref:
        lines = b.reshape(image, (*image.shape[:2], 1, image.shape[2] * depth))
        return b.reshape(_blend(b, lines, rows, Taps.identity(1)), (images, rows.steps, image.shape[2], depth))

    def across(image: Ref) -> Ref:
        if depth == 1:
            return _blend_lines(b, image, columns)
        return _blend(b, image, Taps.identity(image.shape[1]), columns)

    # Blending whole rows streams at full width, so in two passes it takes the larger image.
    taps_per_pixel = len(rows.sources) * len(columns.sources) / (rows.steps * columns.steps)
    if not outer:
        image = across(image)
    elif depth >= 4 * _FEW_CHANNELS and taps_per_pixel <= 16 and rows.steps <= 4 * image.shape[1]:
        image = _blend(b, image, rows, columns)
    else:
        image = down(across(image)) if rows.steps > image.shape[1] else across(down(image))
    if planar:
        return b.reshape(image, (batch, channels, *steps))
    return b.reshape(image, (batch, *steps, channels)).transposed((0, x.ndim - 1, *range(1, x.ndim - 1)))


@lowering(ops.resample, when=of_floats)
def _forward(b: Builder, x: Ref, *, how: Resizing) -> Ref:
    return _resample(b, x, list(how.taps(x.shape[2:], x.dtype)))


@lowering(ops.resample_back, when=of_floats)
def _back(b: Builder, dy: Ref, like: Ref, *, how: Resizing) -> Ref:
    extents = like.shape[2:]
    return _resample(b, dy, [taps.transposed(n) for taps, n in zip(how.taps(extents, dy.dtype), extents, strict=True)])
