"""Attention, a block of queries against a block of keys at a time, so that the scores never exist all at once.

Blocks are held transposed, with a query in each lane. The softmax then needs no sum across lanes, and keys and values
are only ever the broadcast operand of a product, which is read in place through any strides. Lanes past the last
query hold rubbish, which stays in its lane.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sampan._engine.backends.cpu.axes import unravel
from sampan._engine.backends.cpu.blocks import Matrix, Product, product_recipe, turn
from sampan._engine.backends.cpu.builder import Builder, lowering, none_empty
from sampan._engine.backends.cpu.packing import panel_width
from sampan._engine.backends.cpu.tile import ACCUMULATE, OVERWRITE
from sampan._engine.compiler.layout import Ref
from sampan._engine.compiler.terms import Loop, Term, load
from sampan._engine.core.dtypes import DType, bool_, int32
from sampan._engine.dsl import Pointer, V, fma, maximum, minimum, select, vmath
from sampan._engine.ops import basic
from sampan._engine.ops.attention import attention, attention_backward
from sampan._engine.runtime.kernel import Kernel, kernel

_QUERIES, _KEYS = 64, 128  # in a block, at most
_LINE = 64  # bytes added to each row of a block, so that a column does not crowd into a few cache sets
_PANEL_BYTES = 128  # of queries at once: a wider panel scores more keys that a causal mask then hides
_STACK_BYTES = 208 << 10
_TASKS = 32  # backward splits the sums over queries until it has about this many


class _Operand:
    """A tensor of [batch, heads, rows, columns]."""

    def __init__(self, k: Kernel, name: str, dtype: DType, *, written: bool = False) -> None:
        self.first = (k.output if written else k.input)(name, dtype)
        self._item, self._head, self.row, self.column = k.integers(f"{name}_strides", 4)

    def at(self, item: V, head: V, row: V) -> Pointer:
        return self.first + (item * self._item + head * self._head + row * self.row)

    def rows(self, item: V, head: V, row: V) -> Matrix:
        return self.at(item, head, row), self.row, self.column

    def transposed(self, item: V, head: V, row: V) -> Matrix:
        return self.at(item, head, row), self.column, self.row


class _Blocks:
    """What forward and backward share: their arguments, their working memory, and a panel of scores."""

    def __init__(self, k: Kernel, dtype: DType) -> None:
        self.k, self.lanes = k, k.isa.lanes(dtype)
        self.query, self.key, self.value, self.mask = (_Operand(k, n, dtype) for n in ("query", "key", "value", "mask"))
        self.batch, self.heads, self.group = k.integers("counts", 3)
        self.queries, self.keys, self.size, self.value_size = k.integers("sizes", 4)
        # A query sees the keys up to its own position plus `lookahead`, which is all of them unless it is causal.
        self.block, self.blocks, self.pitch, self.lookahead, self.turner = k.integers("layout", 5)
        self.scale, self.product = k.number("scale", dtype), Product(k, "product")
        # One call runs its tasks in turn, so they can all use the first one's share of the spill.
        spill = k.output("spill", dtype)
        stack = k.stack(_STACK_BYTES // dtype.itemsize, dtype)
        self._free = stack.otherwise(spill.address().ne(0), spill + k.begin * k.integer("spill_step"))
        self.turned_query, self.scores = self.rows(self.size), self.rows(_KEYS)

    def reserve(self, count: V) -> Pointer:
        taken, self._free = self._free, self._free + count
        return taken

    def rows(self, count: V | int) -> Pointer:
        """Working memory for that many values per query."""
        return self.reserve(self.pitch * count)

    def turn(self, target: tuple[Pointer, V], source: Matrix, rows: V | int, columns: V | int) -> None:
        self.k.call_at(self.turner, *target, *source, rows, columns)

    @contextmanager
    def down(self, rows: V | int, lane: V, first: V | int = 0) -> Iterator[V]:
        """Loops over the offsets of one vector of queries in the rows of a block."""
        with self.k.loop(lane + first * self.pitch, lane + rows * self.pitch, self.pitch) as offset:
            yield offset

    def rescale(self, block: Pointer, rows: V, lane: V, factor: V) -> None:
        with self.down(rows, lane) as at:
            (block + at).store((block + at).load(self.lanes) * factor)

    def begin(self, item: V, head: V, number: V) -> None:
        """Moves on to a block of queries."""
        self.item, self.head, self.key_head, self.top = item, head, head // self.group, number * self.block
        self.count = minimum(self.block, self.queries - self.top)
        self.take(self.turned_query, self.query, self.size)
        with self.vectors() as lane:
            self.rescale(self.turned_query, self.size, lane, self.scale)

    def take(self, block: Pointer, operand: _Operand, size: V | int) -> None:
        self.turn((block, self.pitch), operand.rows(self.item, self.head, self.top), self.count, size)

    def give(self, block: Pointer, operand: _Operand, size: V | int) -> None:
        self.turn((operand.at(self.item, self.head, self.top), operand.row), (block, self.pitch, 1), size, self.count)

    def vectors(self, panel: V | None = None) -> Any:
        """Loops over the first lane of each vector of queries, in the block or in one panel of it."""
        if panel is None:
            return self.k.loop(0, self.count, self.lanes)
        return self.k.loop(panel, minimum(panel + self.product.width, self.count), self.lanes)

    def seen(self, queries: V) -> V:
        """How many keys the block's first so many queries look at."""
        return minimum(self.keys, self.top + minimum(queries, self.count) + self.lookahead)

    def key_blocks(self) -> Any:
        return self.k.loop(0, self.seen(self.count), _KEYS)

    @contextmanager
    def panels(self, start: V) -> Iterator[tuple[V, V]]:
        """Scores each panel of queries against the keys from `start`. Yields its first lane and how many it sees."""
        k, width = self.k, self.product.width
        with k.loop(0, self.count, width) as panel:
            keys = minimum(_KEYS, self.seen(panel + width) - start)
            with k.when(keys > 0):
                scores, masked = (self.scores + panel, self.pitch), self.mask.first.address().ne(0)
                with k.when(masked):
                    corner = self.mask.at(self.item, self.head, self.top + panel) + start * self.mask.column
                    self.turn(
                        scores, (corner, self.mask.row, self.mask.column), minimum(width, self.count - panel), keys
                    )
                rows, queries = self.key.rows(self.item, self.key_head, start), (self.turned_query + panel, self.pitch)
                self.product(scores, rows, queries, (keys, self.size, width), select(masked, ACCUMULATE, OVERWRITE))
                with self.vectors(panel) as lane:
                    self._hide_future(lane, self.top + lane + self.lookahead - start, keys)
                yield panel, keys

    def _hide_future(self, lane: V, diagonal: V, keys: V) -> None:
        with self.k.loop(maximum(diagonal + 1, 0), keys) as key:
            place = self.scores + (key * self.pitch + lane)
            early = self.k.iota(self.lanes, int32) < (key - diagonal).to(int32)
            place.store(select(early, -math.inf, place.load(self.lanes)))

    def mix(self, block: Pointer, operand: _Operand, size: V, weights: Pointer, start: V, panel: V, keys: V) -> None:
        """Adds weighted keys or values to a panel of a block."""
        rows, sizes = operand.transposed(self.item, self.key_head, start), (size, keys, self.product.width)
        addend = select(start.eq(0), OVERWRITE, ACCUMULATE)
        self.product((block + panel, self.pitch), rows, (weights + panel, self.pitch), sizes, addend)


def _finite(peak: V) -> V:
    return select(peak.eq(-math.inf), 0, peak)


@kernel(flushes=True)
def attend(k: Kernel, dtype: DType) -> None:
    """A task is a block of one head's queries. Its sums are rescaled whenever a later key raises the peak."""
    s = _Blocks(k, dtype)
    out, peak, total = (_Operand(k, name, dtype, written=True) for name in ("out", "peak", "total"))
    sums, peaks, totals, lanes = s.rows(s.value_size), s.rows(1), s.rows(1), s.lanes

    with k.tasks() as task:
        s.begin(*unravel(task, [s.batch, s.heads, s.blocks]))
        with s.key_blocks() as start, s.panels(start) as (panel, keys):
            with s.vectors(panel) as lane:
                old = select(start.eq(0), -math.inf, (peaks + lane).load(lanes))
                highest = k.variable(old)
                with s.down(keys, lane) as at:
                    highest.value = maximum((s.scores + at).load(lanes), highest.value)
                shift, added = _finite(highest.value), k.variable(old.like(0))
                with s.down(keys, lane) as at:
                    (s.scores + at).store(power := vmath.bounded_exp((s.scores + at).load(lanes) - shift))
                    added.value += power
                with k.when(start > 0):
                    s.rescale(sums, s.value_size, lane, fade := vmath.bounded_exp(old - shift))
                    added.value = fma((totals + lane).load(lanes), fade, added.value)
                (peaks + lane).store(highest.value)
                (totals + lane).store(added.value)
            s.mix(sums, s.value, s.value_size, s.scores, start, panel, keys)

        with s.vectors() as lane:
            divisor = (totals + lane).load(lanes)
            (totals + lane).store(divisor := select(divisor.eq(0), 1, divisor))
            (peaks + lane).store(_finite((peaks + lane).load(lanes)))
            s.rescale(sums, s.value_size, lane, 1 / divisor)
        s.give(sums, out, s.value_size)
        s.give(peaks, peak, 1)
        s.give(totals, total, 1)


@kernel(flushes=True, most=1)
def attend_backward(k: Kernel, dtype: DType) -> None:
    """A task is one head of keys, with every so many of the blocks of queries that look at it."""
    s = _Blocks(k, dtype)
    dy, out, peak, total = (_Operand(k, name, dtype) for name in ("dy", "out", "peak", "total"))
    dquery, dkey, dvalue = (_Operand(k, name, dtype, written=True) for name in ("dquery", "dkey", "dvalue"))
    (parts, row_pitch), lanes, width = k.integers("split", 2), s.lanes, s.product.width
    dscores, turned_dy, sums = s.rows(_KEYS), s.rows(s.value_size), s.rows(maximum(s.size, s.value_size))
    peaks, totals, dots = s.rows(1), s.rows(1), s.rows(1)
    # Each of these gradients is the sum over queries of (a block's weights) times (the queries' own rows).
    outer = [
        (dkey, Product(k, "by_key"), dscores, s.turned_query, s.size, s.reserve(s.block * row_pitch)),
        (dvalue, Product(k, "by_value"), s.scores, turned_dy, s.value_size, s.reserve(s.block * row_pitch)),
    ]

    def begin_block() -> None:
        s.take(turned_dy, dy, s.value_size)
        s.take(sums, out, s.value_size)
        s.take(peaks, peak, 1)
        s.take(totals, total, 1)
        with s.vectors() as lane:
            dot = k.variable(k.constant(0, dtype, lanes))
            with s.down(s.value_size, lane) as at:
                dot.value = fma((turned_dy + at).load(lanes), (sums + at).load(lanes), dot.value)
            (dots + lane).store(dot.value)
        for *_, turned, size, upright in outer:
            s.turn((upright, row_pitch), (turned, s.pitch, 1), size, s.count)

    def through_softmax(start: V, panel: V, keys: V) -> None:
        values = s.value.rows(s.item, s.key_head, start)
        s.product((dscores + panel, s.pitch), values, (turned_dy + panel, s.pitch), (keys, s.value_size, width))
        with s.vectors(panel) as lane:
            shift, factor, dot = (peaks + lane).load(lanes), 1 / (totals + lane).load(lanes), (dots + lane).load(lanes)
            with s.down(keys, lane) as at:
                (s.scores + at).store(weight := vmath.bounded_exp((s.scores + at).load(lanes) - shift) * factor)
                (dscores + at).store(weight * ((dscores + at).load(lanes) - dot))

    def add_to_keys(start: V, owner: V) -> None:
        """The keys that a panel is the first to see are summed over the queries from there on."""
        with k.loop(0, s.count, width) as panel:
            first = maximum(start, select(panel.eq(0), 0, s.seen(panel)))
            keys = minimum(start + _KEYS, s.seen(panel + width)) - first
            with k.when(keys > 0):
                for gradient, product, weights, _, size, upright in outer:
                    target = (gradient.at(owner, s.key_head, first), gradient.row)
                    rows = (weights + ((first - start) * s.pitch + panel), s.pitch, 1)
                    product(
                        target,
                        rows,
                        (upright + panel * row_pitch, row_pitch),
                        (keys, s.count - panel, size),
                        ACCUMULATE,
                    )

    with k.tasks() as task:
        item, key_head, part = unravel(task, [s.batch, s.heads // s.group, parts])
        owner = part * s.batch + item
        with k.loop(part, s.group * s.blocks, parts) as piece:
            s.begin(item, key_head * s.group + piece // s.blocks, piece % s.blocks)
            begin_block()
            with s.key_blocks() as start:
                with s.panels(start) as (panel, keys):
                    through_softmax(start, panel, keys)
                    s.mix(sums, s.key, s.size, dscores, start, panel, keys)
                add_to_keys(start, owner)
            with s.vectors() as lane:
                s.rescale(sums, s.size, lane, s.scale)
            s.give(sums, dquery, s.size)


def _passed(**operands: Ref | None) -> dict[str, Any]:
    """The arguments of `_Operand`s."""
    return operands | {f"{name}_strides": ref.strides if ref else (0,) * 4 for name, ref in operands.items()}


def _by_head(**operands: Ref) -> dict[str, Any]:
    return _passed(**{name: ref.transposed((0, 2, 1, 3)) for name, ref in operands.items()})


def _additive(b: Builder, mask: Ref, dtype: DType) -> Ref:
    if mask.dtype is not bool_:
        return mask
    mask = mask.strided([extent if stride else 1 for extent, stride in zip(mask.shape, mask.strides)], mask.strides)
    added, choices = b.allocate(mask.shape, dtype), [Term((), dtype, number=value) for value in (0, -math.inf)]
    b.loop(Loop(mask.shape, added.order, (), [(Term(mask.shape, dtype, basic.select, (load(mask), *choices)), added)]))
    return added


class _Layout:
    """The planner's side of `_Blocks`."""

    def __init__(self, b: Builder, query: Ref, key: Ref, value: Ref, mask: Ref | None, scale: float, causal: bool):
        (batch, queries, heads, size), (_, keys, key_heads, value_size) = query.shape, value.shape
        self._builder, self._dtype = b, (dtype := query.dtype)
        width = min(panel_width(b, dtype, queries), _PANEL_BYTES // dtype.itemsize)
        self.block = min(-(-queries // width), _QUERIES // width) * width
        self.blocks, self._pitch = -(-queries // self.block), self.block + _LINE // dtype.itemsize
        self._rows = size + _KEYS
        self._arguments = _by_head(query=query, key=key, value=value)
        self._arguments |= _passed(mask=mask and _additive(b, mask, dtype).expanded((batch, heads, queries, keys)))
        self._arguments |= {
            "counts": [batch, heads, heads // key_heads],
            "sizes": [queries, keys, size, value_size],
            "layout": [self.block, self.blocks, self._pitch, 0 if causal else keys, turn(dtype)],
            "scale": scale,
            "product": product_recipe(b, dtype, width, width),
        }

    def arguments(self, tasks: int, rows: int, more: int = 0) -> dict[str, Any]:
        """For a kernel that reserves so many further rows and elements. Only very large heads outgrow the stack."""
        needed = (self._rows + rows) * self._pitch + more
        fits = needed * self._dtype.itemsize <= _STACK_BYTES
        spill = None if fits else self._builder.allocate((tasks, needed), self._dtype)
        return self._arguments | {"spill": spill, "spill_step": needed}


@lowering(attention, when=none_empty)
def _attention(b: Builder, query: Ref, key: Ref, value: Ref, mask: Ref | None, *, scale: float, causal: bool) -> Any:
    (batch, queries, heads, _), value_size, dtype = query.shape, value.shape[3], query.dtype
    out = b.allocate((batch, queries, heads, value_size), dtype)
    peak, total = (b.allocate((batch, heads, queries, 1), dtype) for _ in range(2))
    layout = _Layout(b, query, key, value, mask, scale, causal)
    tasks = batch * heads * layout.blocks
    results = _by_head(out=out) | _passed(peak=peak, total=total)
    b.launch(attend(dtype), tasks, **layout.arguments(tasks, value_size + 2), **results)
    return out, peak, total


@lowering(attention_backward, when=none_empty)
def _attention_backward(
    b: Builder, dy: Ref, query: Ref, key: Ref, value: Ref, *rest: Any, scale: float, causal: bool
) -> Any:
    mask, out, peak, total = rest
    (batch, _, heads, size), (_, _, key_heads, value_size), dtype = query.shape, value.shape, query.dtype
    layout = _Layout(b, query, key, value, mask, scale, causal)
    parts = max(min(_TASKS // (batch * key_heads), heads // key_heads * layout.blocks // 2), 1)
    tasks, widest, line = batch * key_heads * parts, max(size, value_size), _LINE // dtype.itemsize
    row_pitch = (-(-widest // line) | 1) * line
    dquery = b.allocate(query.shape, dtype)
    dkey, dvalue = partial = [b.allocate((parts * batch, *x.shape[1:]), dtype) for x in (key, value)]
    for gradient in partial:
        b.fill(gradient, 0)
    b.launch(
        attend_backward(dtype),
        tasks,
        **layout.arguments(tasks, _KEYS + value_size + widest + 3, 2 * layout.block * row_pitch),
        **_by_head(dy=dy, out=out, dquery=dquery, dkey=dkey, dvalue=dvalue),
        **_passed(peak=peak, total=total),
        split=[parts, row_pitch],
        by_key=product_recipe(b, dtype, panel_width(b, dtype, size), size),
        by_value=product_recipe(b, dtype, panel_width(b, dtype, value_size), value_size),
    )
    if parts > 1:
        dkey, dvalue = (b.sum(b.reshape(x, (parts, batch, *x.shape[1:])), [0])[0] for x in partial)
    return dquery, dkey, dvalue
