"""Winograd's method with the planes on the stack, for filters that are few enough to stay in cache.

A task takes a block of tiles through all three stages, so the planes never reach main memory.
"""

from __future__ import annotations

import math

from sampan._engine.backends.cpu import finishing, tile, winograd
from sampan._engine.backends.cpu.axes import unravel
from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.backends.cpu.contraction import even_block
from sampan._engine.backends.cpu.precomputing import once
from sampan._engine.compiler.frozen import Finish
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import float32, int64
from sampan._engine.core.types import Array
from sampan._engine.dsl import Pointer, V, minimum, select
from sampan._engine.runtime.kernel import Kernel, kernel

_SIZE, _SIDE, _PLANES = 4, 6, 36
_LINE = 16  # elements in a cache line
_TILES = 12  # in a block
_ROOM = 128  # channels and filters of one tile that are in hand at once
_MOST_FILTERS, _MOST_WEIGHTS = 64, 1 << 13  # and channels times filters
_PLANE = _TILES * _ROOM + 16  # the gap keeps the planes from competing for the same cache sets


@kernel(flushes=True)
def winograd_blocks(k: Kernel, activation: finishing.Activation) -> None:
    source, filters, bias = k.input("source", float32), k.input("filters", float32), k.input("bias", float32)
    target, grid = k.output("target", float32), k.integers("grid", 3)
    total, channels, count, wide, depth = k.integers("sizes", 5)
    height, width, top, left, out_height, out_width = k.integers("image", 6)
    filter_step, (rows, panel, full_tile, last_tile) = k.integer("filter_step"), k.integers("tiles", 4)
    finished = finishing.finisher(activation, activation and finishing.declare(k))
    lanes, maps = k.isa.lanes(float32), winograd.matrices(_SIZE)
    patches, halfway = k.stack(_PLANES * _PLANE, float32), k.stack(_PLANES * lanes, float32)
    products = patches + _TILES * depth
    zeros, spare = k.stack(_ROOM, float32), k.stack(_ROOM, float32)
    places, a_rows, c_rows, run = (k.stack(size, int64) for size in (_PLANES, _TILES, _TILES, 2))
    with k.loop(0, _ROOM, lanes) as at:
        (zeros + at).store(k.constant(0, float32, lanes))
    with k.loop(0, _TILES) as row:
        a_rows[row], c_rows[row] = row * depth, row * wide

    def locate(number: V, side: int, start: Pointer, geometry: tuple[V | int, ...], absent: Pointer) -> None:
        """Lists the addresses of a tile's pixels."""
        (image, down, across), (extent, span, above, before, pixel) = unravel(number, grid), geometry
        with k.loop(0, side) as i, k.loop(0, side) as j:
            y, x = down * _SIZE + i - above, across * _SIZE + j - before
            inside = start + ((image * extent + y) * span + x) * pixel
            places[i * side + j] = inside.otherwise((y < 0) | (y >= extent) | (x < 0) | (x >= span), absent).address()

    def mapped(matrix: Array, values: list[V], start: V | None = None) -> list[V]:
        return [winograd.combine(factors, values, start) for factors in matrix]

    def to_planes(row: V, length: V) -> None:
        with k.loop(0, length, lanes) as nominal:
            at = minimum(nominal, length - lanes)
            with k.loop(0, _SIDE) as i:
                line = [(k.pointer_at(places[i * _SIDE + j], float32) + at).load(lanes) for j in range(_SIDE)]
                for place, value in enumerate(mapped(maps["patch"], line)):
                    (halfway + (i + place * _SIDE) * lanes).store(value)
            with k.loop(0, _SIDE) as j:
                column = [(halfway + j * (_SIDE * lanes) + i * lanes).load(lanes) for i in range(_SIDE)]
                for place, value in enumerate(mapped(maps["patch"], column)):
                    (patches + (j * _PLANE + row * depth + at) + place * _SIDE * _PLANE).store(value)

    def to_pixels(row: V) -> None:
        with k.loop(0, count, lanes) as nominal:
            at = minimum(nominal, count - lanes)
            start = (bias.otherwise(bias.address().eq(0), zeros) + at).load(lanes)
            with k.loop(0, _SIDE) as i:
                first = products + (i * (_SIDE * _PLANE) + row * wide + at)
                line = [(first + j * _PLANE).load(lanes) for j in range(_SIDE)]
                for place, value in enumerate(mapped(maps["result"].T, line)):
                    (halfway + (i + place * _SIDE) * lanes).store(value)
            with k.loop(0, _SIZE) as j:
                column = [(halfway + j * (_SIDE * lanes) + i * lanes).load(lanes) for i in range(_SIDE)]
                for place, value in enumerate(mapped(maps["result"].T, column, start)):
                    (k.pointer_at(places[j + place * _SIZE], float32) + at).store(finished(value))

    def fetch_pixels(number: V) -> None:
        """Of a tile of the result, whose short rows are no stream that the processor would follow."""
        image, down, across = unravel(number, grid)
        corner = target + ((image * out_height + down * _SIZE) * out_width + across * _SIZE) * count
        with k.loop(0, _SIZE * count, _LINE) as at:
            for line in range(_SIZE):
                (corner + (line * out_width * count + at)).prefetch()

    with k.tasks() as task:
        held = minimum(total - task * _TILES, _TILES)
        with k.loop(0, channels, depth) as first:
            length = minimum(channels - first, depth)
            with k.loop(0, _TILES) as row:  # a short block repeats its last tile
                geometry = height, width, top, left, channels
                locate(task * _TILES + minimum(row, held - 1), _SIDE, source + first, geometry, zeros)
                to_planes(row, length)
            run[0], run[1] = 0, length
            addend = select(first.eq(0), tile.OVERWRITE, tile.ACCUMULATE)
            # The next block's pixels are fetched while this one is multiplied.
            image, down, across = unravel((task + 1) * _TILES, grid)
            following = source + ((image * height + down * _SIZE - top) * width + across * _SIZE) * channels
            piece = _TILES * _SIZE // _SIDE * channels
            with k.loop(0, _PLANES) as plane:
                ahead = following + (plane // _SIDE * width * channels + plane % _SIDE * piece)
                with k.loop(0, piece, _LINE) as at:
                    (ahead + at).prefetch()
                fetched = k.variable((plane + 1) * filter_step + first * wide)  # each tile fetches a part of these
                with k.loop(0, wide, panel) as column, k.loop(0, held, rows) as row:
                    a, b = patches + plane * _PLANE, filters + (plane * filter_step + first * wide + column)
                    c, code = products + (plane * _PLANE + column), select(column + panel < wide, full_tile, last_tile)
                    fetch = filters + fetched.value, _LINE * float32.itemsize
                    k.call_at(code, a, a_rows + row, 1, run, 1, b, wide, c, c_rows + row, panel, addend, *fetch)
                    fetched.value += length * _LINE // tile.UNROLLED
        with k.loop(0, held) as row:
            fetch_pixels(task * _TILES + row + 1)
            locate(task * _TILES + row, _SIZE, target, (out_height, out_width, 0, 0, count), spare)
            to_pixels(row)


def _filter_planes(b: Builder, filters: Ref) -> Ref:
    """[planes, channels, filters in whole vectors]."""
    lanes, count = b.isa.lanes(float32), filters.shape[-1]
    b.fill(padded := b.allocate((*filters.shape[:3], -(-count // lanes) * lanes), float32), 0)
    b.copy(filters, padded[..., :count])
    planes = winograd.Tiling(_SIZE, ()).transformed(b, "filter", b.reshape(padded, (1, 3, 3, -1)))
    return b.reshape(planes, (_PLANES, *padded.shape[2:]))


def _depth(b: Builder, channels: int, count: int) -> int:
    lanes = b.isa.lanes(float32)
    return even_block(channels, _ROOM - -(-count // lanes) * lanes, lanes)


def suits(b: Builder, size: int, filters: Ref) -> bool:
    (channels, count), lanes = filters.shape[2:], b.isa.lanes(float32)
    if size != _SIZE or not lanes <= count <= _MOST_FILTERS:
        return False
    return count * channels <= _MOST_WEIGHTS and (channels - 1) % _depth(b, channels, count) + 1 >= lanes


def convolve(
    b: Builder, out: Ref, x: Ref, filters: Ref, bias: Ref | None, before: tuple[int, int], finish: Finish | None
) -> None:
    """As `winograd.convolve`."""
    planes, (channels, count) = once(b, _filter_planes, filters), filters.shape[2:]
    lanes, grid = b.isa.lanes(float32), [out.shape[0], *winograd.Tiling(_SIZE, out.shape).grid]
    vectors = planes.shape[-1] // lanes
    # Three vectors would leave a narrow tile of one, so they take fewer rows instead.
    rows, panel = (4, 3) if vectors % 3 == 0 and tile.vectors(b.isa) < 3 else (tile.ROWS, tile.vectors(b.isa))
    widths = min(panel, vectors), (vectors - 1) % panel + 1
    codes = [tile.tile(float32, width, False, rows, None, vectors * lanes) for width in widths]
    b.launch(
        winograd_blocks(finishing.activation_of(finish)),
        -(-math.prod(grid) // _TILES),
        source=b.dense(x),
        filters=planes,
        bias=bias and b.dense(bias),
        target=out,
        grid=grid,
        sizes=[math.prod(grid), channels, count, vectors * lanes, _depth(b, channels, count)],
        image=[*x.shape[1:3], *before, *out.shape[1:3]],
        filter_step=planes.strides[0],
        tiles=[rows, panel * lanes, *codes],
        **finishing.numbers_of(finish),
    )
