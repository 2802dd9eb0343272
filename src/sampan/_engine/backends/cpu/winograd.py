"""3 x 3 convolution with up to four times fewer products, by Winograd's minimal filtering (Lavin and Gray, 2016).

For an output tile of `size` squared, patches and filters are each mapped to (size + 2) squared planes, in which the
convolution is one matrix product per plane. Tiles of 4 have several times a plain sum's rounding error.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from sampan._engine.backends.cpu import finishing
from sampan._engine.backends.cpu.axes import unravel
from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.backends.cpu.contraction import contract, even_block
from sampan._engine.backends.cpu.packing import pack, panel_width
from sampan._engine.backends.cpu.precomputing import once
from sampan._engine.backends.cpu.tile import ROWS
from sampan._engine.compiler.frozen import Finish
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import float32
from sampan._engine.core.types import Array, Shape
from sampan._engine.dsl import Pointer, V, fma, minimum, select
from sampan._engine.ops.windows import Slide
from sampan._engine.runtime.kernel import Kernel, kernel

# Where the polynomials are evaluated, besides infinity. These have half the error of the usual 0, ±1 and ±2.
_POINTS = {2: (0, 1, -1), 4: (0, 0.75, -0.75, 1.5, -1.5)}
_BLOCK = 128  # channels transformed at once
_MOVE = 1.6  # what transforming an element costs, in multiply-adds of whole vectors
_WORTHWHILE = 1 << 22  # multiply-adds; a smaller convolution would gain less than the extra steps cost
_STAGE = 1 << 19  # elements of planes in hand at once, which bounds the scratch memory and keeps it in cache
_TASK = 1 << 15  # elements


@functools.cache
def matrices(size: int) -> dict[str, Array]:
    """The maps from one axis of a patch, a filter or a result tile to the planes."""
    points = np.array(_POINTS[size], float)
    others = [np.delete(points, at) for at in range(len(points))]

    def powers(count: int) -> Array:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    scales = [np.prod(point - rest) for point, rest in zip(points, others, strict=True)]
    patch = np.array([[*np.poly(rest)[::-1], 0] for rest in others] + [np.poly(points)[::-1]])
    return {"patch": patch, "filter": powers(3) / np.array([*scales, 1])[:, None], "result": powers(size)}


def combine(row: Array, values: list[V], total: V | None = None) -> V:
    for factor, value in sorted(zip(row.tolist(), values, strict=True), key=lambda term: term[0] != 1):
        if factor and total is None:
            total = value if factor == 1 else value * factor
        elif factor and total is not None:
            total = fma(value, factor, total)
    assert total is not None
    return total


@kernel(flushes=True)
def transform_tiles(k: Kernel, size: int, role: str, back: bool, activation: finishing.Activation) -> None:
    """Applies a matrix along both axes of each tile of an image, to give planes, or with `back` its transpose.

    Pixels outside the image read as zero and are not written.
    """
    matrix = matrices(size)[role].T if back else matrices(size)[role]
    (rows, columns), lanes = matrix.shape, k.isa.lanes(float32)
    source, bias, target = k.input("source", float32), k.input("bias", float32), k.output("target", float32)
    counts, (channels, share) = k.integers("counts", 4), k.integers("sizes", 2)
    height, width, top, left = k.integers("image", 4)
    image_step, y_step, x_step, plane_step, tile_step = k.integers("steps", 5)
    finished = finishing.finisher(activation, activation and finishing.declare(k))
    halfway, outside = k.stack(rows * columns * _BLOCK, float32), k.stack(_BLOCK, float32)
    zeros = k.stack(_BLOCK, float32)
    with k.loop(0, _BLOCK, lanes) as at:
        (zeros + at).store(k.constant(0, float32, lanes))

    with k.loop(k.begin * share, minimum(k.end * share, math.prod(counts[1:], start=counts[0]))) as item:
        image, down, across, block = unravel(item, counts)
        first, tile = block * _BLOCK, item // counts[3]
        length = minimum(channels - first, _BLOCK)

        def place(of: Pointer, in_image: bool, i: V, j: V) -> Pointer:
            if not in_image:
                return of + ((i * (size + 2) + j) * plane_step + tile * tile_step + first)
            y, x = i + down * size - top, j + across * size - left
            pixel = of + (image * image_step + y * y_step + x * x_step + first)
            return pixel.otherwise((y < 0) | (y >= height) | (x < 0) | (x >= width), outside if back else zeros)

        # The planes are more streams than the processor follows, so each item fetches what the next will touch.
        in_planes, in_image = (select(block + 1 < counts[3], _BLOCK, far - first) for far in (tile_step, size * x_step))
        to_read, to_write = (in_planes, in_image) if back else (in_image, in_planes)

        def apply(reads: list[Pointer], writes: list[Pointer], ahead: list[Pointer], addend: Pointer | None) -> None:
            def step(at: V, mask: V | None) -> None:
                for pointer in ahead:
                    (pointer + at).prefetch()
                values = [(pointer + at).load(lanes, mask) for pointer in reads]
                start = None if addend is None else (addend + at).load(lanes, mask)
                for pointer, row in zip(writes, matrix, strict=True):
                    total = combine(row, values, start)
                    (pointer + at).store(total if addend is None else finished(total), mask)

            k.vectors(0, length, lanes, step)

        with k.loop(0, columns) as i:
            reads = [place(source, not back, i, k.index(j)) for j in range(columns)]
            writes = [halfway + (i * rows + j) * _BLOCK for j in range(rows)]
            apply(reads, writes, [pointer + to_read for pointer in reads], None)
        with k.loop(0, rows) as j:
            writes = [place(target, back, k.index(i), j) for i in range(rows)]
            addend = (bias + first).otherwise(bias.address().eq(0), zeros) if back else None
            reads = [halfway + (j + i * rows) * _BLOCK for i in range(columns)]
            apply(reads, writes, [pointer + to_write for pointer in writes], addend)


class Tiling(NamedTuple):
    size: int
    result: Shape  # [batch, height, width, channels]

    @property
    def grid(self) -> list[int]:
        """Tiles down and across an image."""
        return [-(-extent // self.size) for extent in self.result[1:3]]

    def planes(self, b: Builder, tiles: int, channels: int) -> Ref:
        """[planes, tiles, channels]. A gap keeps the planes from competing for the same cache sets."""
        count, area = (self.size + 2) ** 2, tiles * channels
        step = (-(-area // 16) | 1) * 16
        return b.allocate((count, step), float32).strided((count, tiles, channels), (step, channels, 1))

    def run(
        self,
        b: Builder,
        role: str,
        image: Ref,
        planes: Ref,
        back: bool,
        before: tuple[int, int] = (0, 0),
        bias: Ref | None = None,
        finish: Finish | None = None,
    ) -> None:
        batch, height, width, channels = image.shape
        counts = [batch, *((1, 1) if role == "filter" else self.grid), -(-channels // _BLOCK)]
        share = -(-_TASK // (planes.shape[0] * min(channels, _BLOCK)))
        b.launch(
            transform_tiles(self.size, role, back, finishing.activation_of(finish)),
            -(-math.prod(counts) // share),
            source=planes if back else image,
            target=image if back else planes,
            bias=bias,
            counts=counts,
            sizes=[channels, share],
            image=[height, width, *before],
            steps=[*image.strides[:3], *planes.strides[:2]],
            **finishing.numbers_of(finish),
        )

    def transformed(self, b: Builder, role: str, image: Ref, before: tuple[int, int] = (0, 0)) -> Ref:
        tiles = image.shape[0] * (1 if role == "filter" else math.prod(self.grid))
        image = image if image.strides[-1] == 1 else b.dense(image)
        self.run(b, role, image, planes := self.planes(b, tiles, image.shape[-1]), False, before)
        return planes

    def image_stages(self, channels: int) -> list[slice]:
        tiles = max(_STAGE // ((self.size + 2) ** 2 * channels), channels)  # each stage goes through all the filters
        return _slices(self.result[0], tiles // math.prod(self.grid))

    def filter_stages(self, extent: int, other: int, unit: int) -> list[slice]:
        """Cuts one of the filters' two channel axes."""
        return _slices(extent, _STAGE // ((self.size + 2) ** 2 * other), unit)


def _slices(total: int, most: int, unit: int = 1) -> list[slice]:
    size = even_block(total, most, unit)
    return [slice(start, start + size) for start in range(0, total, size)]


def tile_size(b: Builder, w: Ref, batch: int, walks: list[Slide], groups: int) -> int | None:
    """The size that costs least, unless the plain sum costs about as little."""
    if w.dtype is not float32 or groups > 1 or w.shape[2:] != (3, 3):
        return None
    if any(walk.stride > 1 or walk.dilation > 1 for walk in walks):
        return None
    (filters, channels), (down, across), move = w.shape[:2], walks, _MOVE * b.isa.lanes(float32)
    if (plain := batch * down.steps * across.steps * w.size) < _WORTHWHILE:
        return None
    best, least = None, 0.8 * plain
    for size in _POINTS:
        tiles = batch * -(-down.steps // size) * -(-across.steps // size)
        cost = (size + 2) ** 2 * (
            tiles * channels * filters + move * (tiles * (channels + filters) + channels * filters)
        )
        if cost < least:
            best, least = size, cost
    return best


def _filter_planes(b: Builder, filters: Ref, size: int) -> Ref:
    panels = pack(b, filters, 2)  # before the transform, which makes more to pack
    planes = Tiling(size, ()).transformed(b, "filter", b.reshape(panels, (1, 3, 3, -1)))
    return b.reshape(planes, (-1, *panels.shape[2:]))


def convolve(
    b: Builder, size: int, out: Ref, x: Ref, filters: Ref, bias: Ref | None, before: tuple[int, int],
    finish: Finish | None = None,
) -> None:  # fmt: skip
    """Images are [batch, height, width, channels], and filters are [3, 3, channels, filters]."""
    tiling, (channels, count), bias = Tiling(size, out.shape), filters.shape[2:], bias and b.dense(bias)

    def right(columns: slice) -> Ref:
        return once(b, _filter_planes, filters[..., columns], size)

    stages = tiling.image_stages(max(channels, count))
    kept = right(slice(None)) if len(stages) > 1 or filters.buffer.frozen else None
    for images in stages:
        left = tiling.transformed(b, "patch", x[images], before)
        products = tiling.planes(b, left.shape[1], count)
        for columns in [slice(None)] if kept else tiling.filter_stages(count, channels, panel_width(b, float32, count)):
            contract(b, products[..., columns], left, kept or right(columns), packed=True)
        tiling.run(b, "result", out[images], products, True, bias=bias, finish=finish)


def weight_gradient(b: Builder, size: int, dy: Ref, x: Ref, before: tuple[int, int]) -> Ref:
    tiling, channels, count = Tiling(size, dy.shape), x.shape[-1], dy.shape[-1]
    stages = tiling.image_stages(max(channels, count))
    parts = b.allocate((len(stages), 3, 3, channels, count), float32)
    for number, images in enumerate(stages):
        left = tiling.transformed(b, "patch", x[images], before).transposed((0, 2, 1))
        right = pack(b, tiling.transformed(b, "result", dy[images]), 1)
        for rows in tiling.filter_stages(channels, count, ROWS):
            products = tiling.planes(b, left[:, rows].shape[1], count)
            contract(b, products, left[:, rows], right, packed=True)
            part = b.reshape(parts[number, :, :, rows], (1, 3, 3, -1))
            tiling.run(b, "filter", part, b.reshape(products, (products.shape[0], 1, -1)), True)
    return (b.sum(parts, [0]) if len(stages) > 1 else parts)[0]
