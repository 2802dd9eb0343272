"""The strided matrix product that matmul, convolution and their gradients all are."""

from __future__ import annotations

import math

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


def _tiled(
    b: Builder, out: Ref, left: Ref, right: Ref, bias: Ref | None, batch_rank: int, packed: bool, finish: Finish | None
) -> None:  # fmt: skip
    batch, (*row_extents, n), depth = out.shape[:batch_rank], out.shape[batch_rank:], left.shape[out.ndim - 1 :]
    items, m, total, dtype = math.prod(batch), math.prod(row_extents), math.prod(depth), out.dtype
    lanes, width = b.isa.lanes(dtype), panel_width(b, dtype, n)
    right_rank, _, b_step, *_ = axes_table(right.shape[batch_rank:-1], right.strides[batch_rank:-1])
    readable = not (packed or right.buffer.frozen) and right_rank == right.strides[-1] == 1
    compact = readable and n % lanes == 0 and 0 <= b_step * dtype.itemsize <= 256
    streams = readable and m <= (2 if compact else _FEW_ROWS) and n * total >= _TASK // 8
    heights = ROWS, SHORT if 0 < m % ROWS <= SHORT and m < 32 * ROWS else ROWS
    if streams and m <= 2:  # a flat tile, since there is hardly more to do than to read
        heights, width = (m, m), 8 // m * lanes
    panel_step = width
    if not (compact or streams or (readable and n % lanes == 0 and m <= _FEW_ROWS)):
        right = right if packed else pack(b, right, batch_rank)
        b_step, panel_step = width, right.strides[-3]

    in_bands = streams and n > width  # of a few rows at a time, each read from end to end

    # A small result of a long sum has too few blocks to share out, so the sum is split, by shape alone.
    split_depth = even_block(total, max(-(-total // max(min(64, (1 << 18) // out.size), 1)), 128 if in_bands else 1024))
    split_depth = total if finish else split_depth
    splits = -(-total // split_depth)
    parts = out[None] if splits == 1 else b.allocate((splits, *out.shape), dtype)
    block_depth = even_block(split_depth, _STREAM_DEPTHS[m > 2] if in_bands else staging.DEPTH_BYTES // dtype.itemsize)
    row_table = axes_table(row_extents, left.strides[batch_rank : out.ndim - 1], parts.strides[batch_rank + 1 : -1])
    depth_table = axes_table(depth, left.strides[out.ndim - 1 :])
    stage = 0 if streams else _stager(b, left, row_table, depth_table, n)
    most_rows = min(tiling.STAGED_ROWS if stage else tiling.MAX_ROWS, _A_BYTES // (block_depth * dtype.itemsize))
    if total <= _SHALLOW and m * n > _A_BYTES:
        most_rows = min(most_rows, _SHALLOW_BYTES // (min(n, _MAX_COLUMNS) * dtype.itemsize))
    unit, most_columns = _STREAM_COLUMNS if streams else (width, _MAX_COLUMNS)
    rows, columns = _task_shape(b, items * splits, m, n, split_depth, unit, (most_rows, most_columns))
    # The groups of a convolution share cache lines, so they take each block of rows one after another.
    inner = items if batch_rank == 1 and 0 < left.strides[0] < max(row_table[2], depth_table[2]) else 1
    counts = [items // inner, splits, -(-n // columns), -(-m // rows), inner]

    feed: tile.Feed = None
    fetch = [panel_step, 0, 0]
    if streams:
        feed, fetch = tile.STREAM, [max(4 * width, 64) if m > 2 else width, 0, b_step * dtype.itemsize]
    elif out.size * total >= _UNROLL_FROM and (stage or depth_table[2] == 1) and b_step and dtype.kind == "f":
        step = min(64, -(-tile.UNROLLED * width * dtype.itemsize // (rows // ROWS)))
        feed, fetch = b_step, [panel_step, block_depth // tile.UNROLLED * step // dtype.itemsize, step]
    edge = (n - 1) % width + 1

    def tiles(activation: finishing.Activation) -> list[int]:
        return [
            tile.tile(dtype, -(-extent // lanes), extent % lanes != 0, height, activation, feed)
            for extent in (width if n > width else edge, edge)
            for height in (heights[m <= SHORT], heights[1])
        ]

    codes = tiles(None) if total > block_depth or not finish else [0] * 4
    bias_strides = (0,) * batch_rank if bias is None else bias.strides
    batch_strides = [strides[:batch_rank] for strides in (left.strides, right.strides, parts.strides[1:], bias_strides)]
    b.launch(
        tiling.multiply(dtype, finish is not None),
        math.prod(counts),
        a=left,
        b=right,
        bias=bias,
        c=parts,
        batch=axes_table(batch, *batch_strides),
        rows=row_table,
        depth=depth_table,
        counts=counts,
        tiles=codes + tiles(finish.activation) if finish else codes,
        stage=stage,
        sizes=[m, n, total],
        blocks=[rows, columns, block_depth, split_depth],
        steps=[width, b_step, panel_step, parts.strides[0]],
        fetch=fetch,
        **finishing.numbers_of(finish),
    )
    if items == splits == 1 and out.is_dense() and out.size == out.buffer.type.size:
        b.finishes(out.strided((m, n), (n, 1)), rows, columns)
    if splits > 1:
        b.copy(b.sum(parts, [0])[0], out)
