"""The strided matrix product that matmul, convolution and their gradients all are."""

from __future__ import annotations

import math
from typing import NamedTuple

from sampan._engine.backends.cpu import dots, finishing, halves, staging, tile, tiling
from sampan._engine.backends.cpu.axes import axes_table
from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.backends.cpu.packing import pack, panel_width
from sampan._engine.backends.cpu.tile import ROWS, SHORT
from sampan._engine.compiler.frozen import Finish
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import bfloat16
from sampan._engine.core.types import Shape

_A_BYTES = 120 << 10  # of one block of the left operand, which stays in L2 while the panels go by
_MAX_COLUMNS = 1024
_TASK = 1 << 17  # multiply-adds, at least
LONGEST_TASK = 1 << 30  # and at most, so that Ctrl-C is noticed
_UNROLL_FROM = 1 << 20  # multiply-adds; a smaller product gains less than compiling another micro-kernel costs
_FEW_ROWS = 32  # for these, packing the right operand would take longer than the product
_SHALLOW, _SHALLOW_BYTES = 32, 48 << 10  # so short a sum is mostly stores, and a flat block keeps them in order
_STREAM_DEPTHS = 8, 32  # rows of an unpacked right operand that are read side by side, by a flat tile and a full one
_STREAM_COLUMNS = 512, 4096  # of each of them in a task, at least and at most


def even_block(total: int, most: int, unit: int = 1) -> int:
    """The smallest multiple of `unit` that covers `total` in as few blocks as `most` allows."""
    units = -(-total // unit)
    return -(-units // -(-units // max(most // unit, 1))) * unit


def _task_shape(b: Builder, items: int, m: int, n: int, depth: int, width: int, most: Shape) -> tuple[int, int]:
    """Shrinks the block until there are tasks enough to keep every thread busy to the end."""
    rows, columns = even_block(m, most[0], ROWS), even_block(n, most[1], width)
    wanted = 1 if b.threads == 1 else 4 * b.threads
    while (work := rows * columns * depth) >= 2 * _TASK:
        if work <= LONGEST_TASK and items * -(-m // rows) * -(-n // columns) >= wanted:
            break
        if columns > width and (columns > 4 * rows or rows == ROWS):
            columns = even_block(n, columns * 3 // 4, width)
        elif rows > ROWS:
            rows = even_block(m, rows * 3 // 4, ROWS)
        else:
            break
    return rows, columns


def contract(
    b: Builder, out: Ref, left: Ref, right: Ref, bias: Ref | None = None, *, packed: bool = False,
    finish: Finish | None = None,
) -> None:  # fmt: skip
    """out[batch..., rows..., n] = the sum over d... of left[batch..., rows..., d...] * right[batch..., d..., n]

    The operands may have any strides, and `left` may overlap itself. The columns of `out` must be adjacent. The
    bias, which is added, is broadcast to [batch..., n]. With `packed`, `right` is laid out as `pack` gives it.
    """
    depth_rank = left.ndim - out.ndim + 1
    batch_rank = right.ndim - (3 if packed else depth_rank + 1)
    batch, (*row_extents, n), depth = out.shape[:batch_rank], out.shape[batch_rank:], left.shape[out.ndim - 1 :]
    assert left.shape == (*out.shape[:-1], *depth) and (packed or right.shape == (*batch, *depth, n))
    assert n == 1 or out.strides[-1] == 1 or not out.size
    if bias is not None:
        bias = (bias if bias.strides[-1] == 1 else b.dense(bias.expanded((*bias.shape[:-1], n)))).expanded((*batch, n))
    if out.size == 0:
        return
    if 0 in depth:
        b.fill(out, 0) if bias is None else b.copy(bias[(..., *[None] * len(row_extents), slice(None))], out)
        return

    if out.dtype is bfloat16:
        halves.contract(b, out, left, right, bias)
    elif packed or finish or right.buffer.frozen or not _one_side_short(b, out, left, right, bias, batch_rank):
        _tiled(b, out, left, right, bias, batch_rank, packed, finish)


def _one_side_short(b: Builder, out: Ref, left: Ref, right: Ref, bias: Ref | None, batch_rank: int) -> bool:
    """Takes the products that a register tile would mostly waste itself on, and says whether this was one."""
    batch, rows, depth = range(batch_rank), range(batch_rank, out.ndim - 1), range(batch_rank, right.ndim - 1)
    m, n, lanes = math.prod(out.shape[batch_rank:-1]), out.shape[-1], b.isa.lanes(out.dtype)
    if left.size * n < _TASK // 8:
        return False
    columns_first = right.transposed((*batch, right.ndim - 1, *depth))
    wide_bias = bias and bias[(..., *[None] * len(rows), slice(None))].expanded(out.shape)
    if 2 * n <= lanes and dots.suits(left, len(depth), lanes) and left.size >= 4 * lanes * n * m:
        dots.multiply(b, out, left, columns_first, wide_bias, batch_rank)
        return True
    if (few := left.reshaped((*out.shape[:batch_rank], m, *right.shape[batch_rank:-1]))) is None:
        return False
    if (matrix := out.reshaped((*out.shape[:batch_rank], m, n))) is None:
        return False
    turn = (*batch, batch_rank + 1, batch_rank)
    if m <= _FEW_ROWS and dots.suits(columns_first, len(depth), 2 * lanes * m):
        turned_bias = bias and bias[..., None].expanded((*bias.shape, m))
        dots.multiply(b, matrix.transposed(turn), columns_first, few, turned_bias, batch_rank)
        return True
    if 2 * n <= lanes <= m and few.strides[batch_rank] == 1 and len(depth) == 1 and bias is None:
        turned = b.allocate((*out.shape[:batch_rank], n, m), out.dtype)
        _tiled(b, turned, columns_first, few.transposed(turn), None, batch_rank, False, None)
        b.copy(turned.transposed(turn), matrix)
        return True
    return False


def _stager(b: Builder, left: Ref, rows: list[int], depth: list[int], n: int) -> int:
    """The routine that copies blocks of the left operand, if enough columns share each to pay for it."""
    size, row_step, (length, step) = left.dtype.itemsize, rows[2], depth[1:3]
    if n <= 2 * b.isa.lanes(left.dtype) * tile.vectors(b.isa):
        return 0
    if abs(step) * size > 256:
        return staging.turned(left.dtype) if row_step == 1 else 0
    # Rows that lie a multiple of half a page apart crowd into a few cache sets.
    crowded = row_step and row_step * size % 2048 == 0 and n >= 128
    return staging.straight(left.dtype) if step == 1 and crowded and length > 1 else 0


class _Panels(NamedTuple):
    """The right operand as the micro-kernel reads it, and the tiles that go with that."""

    right: Ref
    width: int
    row_step: int
    panel_step: int
    heights: tuple[int, int]  # of a tile, and of the last one
    streams: bool  # it is read once, where it lies


def _panels(b: Builder, right: Ref, batch_rank: int, packed: bool, m: int, n: int, total: int) -> _Panels:
    """Packs the right operand, unless it has few rows to meet or lies much as panels would."""
    lanes, width = b.isa.lanes(right.dtype), panel_width(b, right.dtype, n)
    rank, _, row_step, *_ = axes_table(right.shape[batch_rank:-1], right.strides[batch_rank:-1])
    readable = not (packed or right.buffer.frozen) and rank == right.strides[-1] == 1
    compact = readable and n % lanes == 0 and 0 <= row_step * right.dtype.itemsize <= 256
    streams = readable and m <= (2 if compact else _FEW_ROWS) and n * total >= _TASK // 8
    heights = ROWS, SHORT if 0 < m % ROWS <= SHORT and m < 32 * ROWS else ROWS
    if streams and m <= 2:  # a flat tile, since there is hardly more to do than to read
        heights, width = (m, m), 8 // m * lanes
    if compact or streams or (readable and n % lanes == 0 and m <= _FEW_ROWS):
        return _Panels(right, width, row_step, width, heights, streams)
    right = right if packed else pack(b, right, batch_rank)
    return _Panels(right, width, width, right.strides[-3], heights, False)


def _cut_depth(out: Ref, panels: _Panels, m: int, total: int, may_split: bool) -> tuple[int, int]:
    """The depth of a task's sum, and of each block within it. They fix its order, so threads play no part.

    A small result of a long sum has too few blocks to share out, so several tasks each take a split of the sum.
    """
    in_bands = panels.streams and out.shape[-1] > panels.width  # of a few rows at a time, each read from end to end
    most_splits = max(min(64, (1 << 18) // out.size), 1) if may_split else 1
    split = even_block(total, max(-(-total // most_splits), 128 if in_bands else 1024))
    return split, even_block(split, _STREAM_DEPTHS[m > 2] if in_bands else staging.DEPTH_BYTES // out.dtype.itemsize)


def _most_rows(m: int, n: int, total: int, block_depth: int, itemsize: int, staged: bool) -> int:
    most = min(tiling.STAGED_ROWS if staged else tiling.MAX_ROWS, _A_BYTES // (block_depth * itemsize))
    if total <= _SHALLOW and m * n > _A_BYTES:
        return min(most, _SHALLOW_BYTES // (min(n, _MAX_COLUMNS) * itemsize))
    return most


def _feeding(
    panels: _Panels, m: int, rows: int, block_depth: int, large: bool, adjacent: bool
) -> tuple[tile.Feed, list[int]]:
    """The micro-kernel's `feed`, and what it prefetches: how far ahead, each tile's share, and the bytes of a step."""
    size, width = panels.right.dtype.itemsize, panels.width
    if panels.streams:
        return tile.STREAM, [max(4 * width, 64) if m > 2 else width, 0, panels.row_step * size]
    if not (large and panels.row_step):
        return None, [panels.panel_step, 0, 0]
    feed, turn = (panels.row_step, tile.UNROLLED) if adjacent else (tile.STRIDED, 1)
    step = min(64, -(-turn * width * size // (rows // ROWS)))
    return feed, [panels.panel_step, block_depth // turn * step // size, step]


def _leads(rows: int, n: int, total: int, a_row: int, c_row: int) -> list[int]:
    """A short sum leaves no time to wait for memory, so rows of operands too large for the cache are fetched early."""
    reads, writes = a_row == total <= 128 and rows * total > 1 << 21, total <= _SHALLOW and rows * n > 1 << 20
    return [3 * ROWS * a_row * reads, 3 * ROWS * c_row * (writes and n >= 64)]


def _tiles(b: Builder, panels: _Panels, m: int, n: int, feed: tile.Feed, activation: finishing.Activation) -> list[int]:
    """The micro-kernels for a panel and for the last panel, each at the usual height and at the last tile's."""
    dtype, width, heights = panels.right.dtype, panels.width, panels.heights
    lanes, edge = b.isa.lanes(dtype), (n - 1) % width + 1
    return [
        tile.tile(dtype, -(-extent // lanes), extent % lanes != 0, height, activation, feed)
        for extent in (width if n > width else edge, edge)
        for height in (heights[m <= SHORT], heights[1])
    ]


def _tiled(
    b: Builder, out: Ref, left: Ref, right: Ref, bias: Ref | None, batch_rank: int, packed: bool, finish: Finish | None
) -> None:
    batch, (*row_extents, n), depth = out.shape[:batch_rank], out.shape[batch_rank:], left.shape[out.ndim - 1 :]
    items, m, total, dtype = math.prod(batch), math.prod(row_extents), math.prod(depth), out.dtype
    panels = _panels(b, right, batch_rank, packed, m, n, total)
    split_depth, block_depth = _cut_depth(out, panels, m, total, may_split=not finish)
    splits = -(-total // split_depth)
    parts = out[None] if splits == 1 else b.allocate((splits, *out.shape), dtype)

    row_table = axes_table(row_extents, left.strides[batch_rank : out.ndim - 1], parts.strides[batch_rank + 1 : -1])
    depth_table = axes_table(depth, left.strides[out.ndim - 1 :])
    stage = 0 if panels.streams else _stager(b, left, row_table, depth_table, n)
    unit, most_columns = _STREAM_COLUMNS if panels.streams else (panels.width, _MAX_COLUMNS)
    most = _most_rows(m, n, total, block_depth, dtype.itemsize, bool(stage)), most_columns
    rows, columns = _task_shape(b, items * splits, m, n, split_depth, unit, most)
    # The groups of a convolution share cache lines, so they take each block of rows one after another.
    inner = items if batch_rank == 1 and 0 < left.strides[0] < max(row_table[2], depth_table[2]) else 1
    counts = [items // inner, splits, -(-n // columns), -(-m // rows), inner]

    large = out.size * total >= _UNROLL_FROM and dtype.kind == "f"
    feed, fetch = _feeding(panels, m, rows, block_depth, large, bool(stage) or depth_table[2] == 1)
    tiles = _tiles(b, panels, m, n, feed, None) if total > block_depth or not finish else [0] * 4
    by_item = left.strides, panels.right.strides, parts.strides[1:], (0,) * batch_rank if bias is None else bias.strides
    b.launch(
        tiling.multiply(dtype, finish is not None),
        math.prod(counts),
        a=left,
        b=panels.right,
        bias=bias,
        c=parts,
        batch=axes_table(batch, *[strides[:batch_rank] for strides in by_item]),
        rows=row_table,
        depth=depth_table,
        counts=counts,
        tiles=tiles + _tiles(b, panels, m, n, feed, finish.activation) if finish else tiles,
        stage=stage,
        sizes=[m, n, total],
        blocks=[rows, columns, block_depth, split_depth],
        steps=[panels.width, panels.row_step, panels.panel_step, parts.strides[0]],
        fetch=fetch,
        leads=_leads(items * m, n, total, *row_table[2:4]),
        **finishing.numbers_of(finish),
    )
    if splits > 1:
        b.copy(b.sum(parts, [0])[0], out)
    elif items == 1 and out.is_dense() and out.size == out.buffer.type.size:
        b.finishes(out.strided((m, n), (n, 1)), rows, columns)
