"""Kernels that look up rows by index, and put them back. Every index is checked before it becomes an address.

Nothing here is atomic, so results repeat to the bit: ids are sorted, and the rows that share one are combined in order.
"""

from __future__ import annotations

import math
import operator
from typing import Any

from sampan._engine import ops
from sampan._engine.backends.cuda import sorting, teams
from sampan._engine.backends.cuda.builder import Builder, lowering
from sampan._engine.backends.cuda.formulas import compute
from sampan._engine.backends.cuda.kernel import WARP, Kernel, kernel, widened
from sampan._engine.compiler.layout import Ref
from sampan._engine.compiler.terms import Loop, Term
from sampan._engine.core import graph
from sampan._engine.core.dtypes import DType, int64
from sampan._engine.core.tensor import Chain
from sampan._engine.core.types import Shape, TensorType
from sampan._engine.dsl import V, fma, minimum, select
from sampan._engine.ops import arithmetic, basic, points, segments, unpooling, warping

_PIECE = 32  # the most rows that one thread combines
_WIDE_ROW = 128  # from which a thread moves several of its elements
_COMBINERS: dict[str, Any] = {
    "assign": lambda _, new: new,
    "add": operator.add,
    "multiply": operator.mul,
    "max": arithmetic.maximum.element,
    "min": arithmetic.minimum.element,
}


def _row(k: Kernel, id_: V, height: V) -> tuple[V, V]:
    """Whether an id is a row of the table, and that row, or 0."""
    valid = (id_ >= 0) & (id_.to(int64) < height.to(int64))
    return valid, select(valid, id_, 0).to(k.indices)


@kernel
def gather_rows(k: Kernel, dtype: DType, index_dtype: DType, share: int) -> None:
    """Each thread moves `share` elements that lie `part` apart, so that as many loads are in flight."""
    table, ids, result = k.input("table", dtype), k.view("ids", index_dtype, 1), k.output("result", dtype)
    height, width, part, down, across = k.integers("sizes", 5)
    position, first = k.coordinates((0, 1))
    valid, row = _row(k, ids[position,], height)
    k.require(valid)
    k.leave_if(~valid)
    columns = [first + part * each for each in range(share)]
    values = [table[row * down + column * across] for column in columns]
    for column, value in zip(columns, values, strict=True):
        result[position * width + column] = value


@lowering(ops.take_rows)
def _take_rows(b: Builder, table: Ref, ids: Ref) -> Ref:
    height, width = table.shape[0], math.prod(table.shape[1:])
    result, matrix = b.allocate(ids.shape + table.shape[1:], table.dtype), b.reshape(table, (height, width))
    share = math.gcd(width, 4) if width >= _WIDE_ROW else 1
    operands = {"table": matrix, "ids": b.reshape(ids, (ids.size,)), "result": result}
    sizes = [height, width, width // share, *matrix.strides]
    b.cover(gather_rows(table.dtype, ids.dtype, share), (ids.size, width // share), sizes=sizes, **operands)
    return result


@kernel
def combine_rows(k: Kernel, dtype: DType, integer: DType, combine: str, source: str) -> None:
    """The sorted ids are cut into pieces, and a thread combines one column of one id's rows within a piece.

    If the id began in an earlier piece, the result is carried to another launch, as one row for that piece. The
    `source` is "checked" rows, "weighted" ones whose ids may lie outside the table, or such "carried" ones.
    """
    keys, rows, table = k.input("keys", integer), k.view("rows", dtype, 2), k.view("table", dtype, 2, writes=True)
    carried_keys, carried = k.output("carried_keys", integer), k.view("carried", dtype, 2, writes=True)
    (count, height), join = k.integers("sizes", 2), _COMBINERS[combine]
    if source != "carried":
        places = k.input("places", int64)
    if source == "weighted":
        weights, (period,) = k.input("weights", dtype), k.extents("period", 1)
    at, column = k.coordinates((0, 1))

    def term(position: V) -> V:
        place = position if source == "carried" else places[position].to(k.indices)
        if source == "weighted":
            return rows[period.divide(place)[1], column] * weights[place]
        return rows[place, column]

    key, piece, opens = keys[at], at // _PIECE, (at & _PIECE - 1).eq(0)
    continues = (at > 0) & keys[select(at > 0, at - 1, 0)].eq(key)
    valid, row = _row(k, key, height)
    if source == "checked":
        k.require(valid)
    with k.when(opens & column.eq(0)):
        carried_keys[piece] = select(continues, key, -1)
    k.leave_if(~valid | (continues & ~opens))
    total = k.variable(term(at))
    end = at + 1 + k.bisect(minimum((piece + 1) * _PIECE, count) - at - 1, lambda n: keys[at + 1 + n].eq(key))
    with k.loop(at + 1, end) as position:
        total.value = join(total.value, term(position))
    k.branch(
        continues,
        lambda: carried.__setitem__((piece, column), total.value),
        lambda: table.__setitem__((row, column), join(table[row, column], total.value)),
    )


def _put(b: Builder, table: Ref, ids: Ref, rows: Ref, *combines: str, weights: Ref | None = None) -> Ref:
    """Combines the rows into a dense table, in each of the ways in turn."""
    if not ids.size:
        return table
    height, width = table.shape[0], math.prod(table.shape[1:])
    matrix, found = b.reshape(table, (height, width)), sorting.sort(b, b.reshape(ids, (1, ids.size)))
    rows = b.reshape(rows, (rows.size // width, width))
    for combine in combines:
        source, operands = "checked", dict[str, Any](rows=rows, **found._asdict())
        if weights is not None:
            source, operands = "weighted", operands | {"weights": b.dense(weights), "period": rows.shape[:1]}
        while True:
            keys = operands["keys"]
            pieces = -(-keys.size // _PIECE)
            rest = {
                "carried_keys": b.allocate((pieces,), keys.dtype),
                "carried": b.allocate((pieces, width), rows.dtype),
            }
            template = combine_rows(rows.dtype, keys.dtype, combine, source)
            b.cover(template, (keys.size, width), table=matrix, sizes=[keys.size, height], **operands, **rest)
            if pieces == 1:
                break
            source, operands = "carried", {"keys": rest["carried_keys"], "rows": rest["carried"]}
    return table


def _zeros(b: Builder, shape: Shape, dtype: DType) -> Ref:
    b.fill(table := b.allocate(shape, dtype), 0)
    return table


def _adds_numbers(rows: TensorType, *_: TensorType) -> bool:
    return rows.dtype.kind != "b"


@lowering(ops.add_rows, when=_adds_numbers)
def _add_rows(b: Builder, rows: Ref, ids: Ref, like: Ref) -> Ref:
    return _put(b, _zeros(b, like.shape, rows.dtype), ids, rows, "add")


@lowering(segments.extreme_rows)
def _extreme_rows(b: Builder, rows: Ref, ids: Ref, like: Ref, *, combine: str) -> Ref:
    return _put(b, _zeros(b, like.shape, rows.dtype), ids, rows, "assign", combine)


@lowering(points.put_rows, when=lambda table, *_, combine: combine == "assign" or _adds_numbers(table))
def _put_rows(b: Builder, table: Ref, ids: Ref, rows: Ref, *, combine: str) -> Ref:
    b.copy(table, result := b.allocate(table.shape, table.dtype))
    spread = rows.viewed(ops.expand, (("shape", ids.shape + table.shape[1:]),))
    assert spread is not None
    return _put(b, result, ids, spread, combine)


@lowering(ops.replace_view, when=lambda *_, chain: any(op is ops.reshape for op, _ in chain))
def _replace_view(b: Builder, x: Ref, value: Ref, *, chain: Chain) -> Ref:
    """Where strides cannot express a reshape, the view is taken of the elements' positions instead."""
    b.copy(x, result := b.allocate(x.shape, x.dtype))
    window: Ref | None = result
    for op, attrs in chain:
        window = window and window.viewed(op, attrs)
    if window is not None:
        b.copy(value, window)
        return result
    ids = b.allocate(x.shape, int64)
    b.loop(Loop(ids.shape, ids.order, (), [(Term(ids.shape, int64, steps=ids.strides), ids)]))
    for op, attrs in chain:
        ids = ids.viewed(op, attrs) or b.dense(ids).viewed(op, attrs) or ids
    _put(b, b.reshape(result, (result.size,)), ids, value.expanded(ids.shape), "assign")
    return result


def _within_whole(indices: Any, *, size: int) -> Any:
    wide, steps = ops.cast(indices, dtype=int64), (indices.shape[1] * size, size, *[0] * (indices.ndim - 2))
    checked = basic.in_range(wide, basic.scalar_like(wide, value=size), call="max_unpool", what="index")
    return checked + graph.emit(ops.iota, shape=indices.shape, steps=steps, dtype=int64)


def _flat_ids(b: Builder, indices: Ref, shape: Shape) -> Ref:
    """Positions within channels, checked and turned into positions within the whole of a tensor of `shape`."""
    compute(b, _within_whole, [indices], [ids := b.allocate(indices.shape, int64)], size=math.prod(shape[2:]))
    return ids


def _scatter(b: Builder, x: Ref, indices: Ref, shape: Shape, combine: str) -> Ref:
    result = _zeros(b, shape, x.dtype)
    _put(b, b.reshape(result, (result.size,)), _flat_ids(b, indices, shape), x, combine)
    return result


@lowering(unpooling.max_unpool)
def _max_unpool(b: Builder, x: Ref, indices: Ref, *, extents: Shape) -> Ref:
    return _scatter(b, x, indices, x.shape[:2] + extents, "assign")


@lowering(unpooling.max_repool)
def _max_repool(b: Builder, x: Ref, indices: Ref) -> Ref:
    return _take_rows(b, b.reshape(x, (x.size,)), _flat_ids(b, indices, x.shape))


@lowering(unpooling.max_repool_back, when=_adds_numbers)
def _max_repool_back(b: Builder, dy: Ref, indices: Ref, like: Ref) -> Ref:
    return _scatter(b, dy, indices, like.shape, "add")


@kernel
def blend(k: Kernel, dtype: DType) -> None:
    table, ids, weights = k.view("table", dtype, 2), k.view("ids", int64, 2), k.view("weights", dtype, 2)
    result, (taps, height) = k.view("result", dtype, 2, writes=True), k.integers("sizes", 2)
    (position, column), total = k.coordinates((0, 1)), k.variable(k.constant(0, widened(dtype)))
    with k.loop(0, taps) as tap:
        valid, row = _row(k, ids[tap, position], height)
        with k.when(valid):
            total.value = fma(table[row, column], weights[tap, position], total.value)
    result[position, column] = total.value


@kernel
def dot(k: Kernel, dtype: DType, team: int) -> None:
    rows, table, ids = k.view("rows", dtype, 2), k.view("table", dtype, 2), k.input("ids", int64)
    result, (count, height, width) = k.output("result", dtype), k.integers("sizes", 3)
    (period,), member = k.extents("period", 1), k.thread() & team - 1
    at = (k.block() * k.threads + k.thread()) // team
    valid, row = _row(k, ids[minimum(at, count - 1)], height)
    position, total = period.divide(at)[1], k.variable(k.constant(0, dtype))
    with k.loop(member, select(valid, width, 0), team) as column:
        total.value = fma(table[row, column], rows[position, column], total.value)
    whole = teams.butterfly(k, total.value, operator.add, 1, team)
    with k.when(member.eq(0) & (at < count)):
        result[at] = whole


@lowering(warping.blend_rows)
def _blend_rows(b: Builder, table: Ref, ids: Ref, weights: Ref) -> Ref:
    (height, width), taps, count = table.shape, ids.shape[0], math.prod(ids.shape[1:])
    result = b.allocate((*ids.shape[1:], width), table.dtype)
    operands = {"table": table, "ids": b.reshape(ids, (taps, count)), "weights": b.reshape(weights, (taps, count))}
    b.cover(
        blend(table.dtype), (count, width), result=b.reshape(result, (count, width)), sizes=[taps, height], **operands
    )
    return result


@lowering(warping.spread_rows)
def _spread_rows(b: Builder, rows: Ref, ids: Ref, weights: Ref, like: Ref) -> Ref:
    return _put(b, _zeros(b, like.shape, rows.dtype), ids, rows, "add", weights=weights)


@lowering(warping.dot_rows)
def _dot_rows(b: Builder, rows: Ref, table: Ref, ids: Ref) -> Ref:
    (height, width), count, result = table.shape, math.prod(ids.shape[1:]), b.allocate(ids.shape, table.dtype)
    team = WARP if width >= WARP // 2 else 1
    operands = {"rows": b.reshape(rows, (count, width)), "table": table, "ids": b.dense(ids), "result": result}
    b.launch(dot(table.dtype, team), ids.size * team, sizes=[ids.size, height, width], period=[count], **operands)
    return result
