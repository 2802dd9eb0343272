"""The sweeps of an LSTM through time. Each step's gate arithmetic follows its product, block by block, in cache."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sampan._engine.backends.cpu.blocks import Product, product_recipe
from sampan._engine.backends.cpu.builder import Builder, lowering, none_empty
from sampan._engine.backends.cpu.contraction import contract
from sampan._engine.backends.cpu.emitter import unravel
from sampan._engine.backends.cpu.packing import pack
from sampan._engine.backends.cpu.tile import ROWS
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, int64
from sampan._engine.dsl import Pointer, V, fma, minimum, select, vmath
from sampan._engine.ops.recurrent import lstm, lstm_backward
from sampan._engine.runtime.kernel import Compiled, Kernel, kernel

_MAX_ROWS = 8 * ROWS
_RUN_BYTES = 512  # of one gate of one row in a block: whole panels, and long enough to stream
_CACHED_BYTES = 256 << 10  # weights that every thread can keep all of
_TASK = 1 << 17  # multiply-adds, at least


class _Sweep:
    """What both sweeps share. A task is some rows and some panels of units, for one step or for all of them.

    `position` counts steps in the order of the sweep. Sequences are dense, and addressed by their row of units.
    """

    def __init__(self, k: Kernel, dtype: DType, ragged: bool) -> None:
        self.k, self.lanes, self._ragged = k, k.isa.lanes(dtype), ragged
        self.weights, self._lengths, self.product = (
            k.input("weights", dtype),
            k.input("lengths", int64),
            Product(k, "product"),
        )
        self.batch, self.steps, self.size = k.integers("sizes", 3)
        self.row_step, self._time_step, self._first, self.direction = k.integers("walk", 4)
        self._counts, self._blocks = k.integers("counts", 3), k.integers("blocks", 3)
        self.width = _RUN_BYTES // dtype.itemsize
        self.sums = k.stack(_MAX_ROWS * 4 * self.width, dtype)

    @contextmanager
    def blocks(self) -> Iterator[tuple[V, V]]:
        """Yields the position and the step of each block of work."""
        k, (span, rows, columns), width = self.k, self._blocks, self.width
        with k.tasks() as task:
            round_, group, row_block = unravel(task, self._counts)
            self.top, left = row_block * rows, group * columns
            self.rows, right = minimum(rows, self.batch - self.top), minimum(left + columns, self.size)
            with (
                k.loop(round_ * span, (round_ + 1) * span) as position,
                k.loop(left, right, width) as self.column,
            ):
                self.columns = minimum(width, right - self.column)
                yield position, self._first + position * self.direction

    def line(self, row: V, step: V) -> V:
        return row * self.row_step + step * self._time_step

    def multiply(self, gate: V | int, sequence: Pointer, step: V, depth: V) -> None:
        """One step of a sequence times the block's panels of the packed weights, into a gate's part of `sums`."""
        width, whole = self.product.width, self.columns + (self.lanes - 1) & -self.lanes
        first = gate * ((self.size + width - 1) // width * width) + self.column
        rows = (sequence + self.line(self.top, step) * depth, self.row_step * depth, 1)
        with self.k.loop(0, whole, width) as at:
            target = (self.sums + (gate * self.width + at), 4 * self.width)
            panel = (self.weights + (first + at) * depth, width)
            self.product(target, rows, panel, (self.rows, depth, minimum(width, whole - at)))

    def ahead(self, place: Pointer, per_unit: int = 1) -> Pointer:
        """`place` in a sequence, after asking for the same in the next row, which is too far off to be foreseen."""
        (place + self.row_step * self.size * per_unit).prefetch()
        return place

    def each(self, body: Callable[[V, V, V, Pointer, V | None], None]) -> None:
        """Emits `body(row, its length, unit, sums, mask)` for each vector of the block."""
        k = self.k
        with k.loop(0, self.rows) as within:
            row, length, sums = self.top + within, k.variable(self.steps), self.sums + within * (4 * self.width)
            with k.when(self._lengths.address().ne(0)):
                length.value = self._lengths[row]

            def vector(at: V, mask: V | None) -> None:
                body(row, length.value, self.column + at, sums + at, mask)

            if self._ragged:
                k.vectors(0, self.columns, self.lanes, vector)
            else:
                with k.loop(0, self.columns, self.lanes) as at:
                    vector(at, None)


def _sigmoid(x: V) -> V:
    """Quicker than vmath's, at the price of stopping at 1e-38 on the way to 0."""
    return 1 / (1 + vmath.bounded_exp(minimum(87, -x)))


@kernel(flushes=True)
def sweep(k: Kernel, dtype: DType, ragged: bool) -> None:
    """`gates` arrives holding the inputs' share of each sum, and the first step's states are in place."""
    s = _Sweep(k, dtype, ragged)
    gates, out, hiddens, cells = (k.output(name, dtype) for name in ("gates", "out", "hiddens", "cells"))
    last_hidden, last_cell, lanes = k.output("last_hidden", dtype), k.output("last_cell", dtype), s.lanes

    with s.blocks() as (position, step):
        with k.loop(0, 4) as gate:
            s.multiply(gate, hiddens, step, s.size)

        def update(row: V, length: V, unit: V, sums: Pointer, mask: V | None) -> None:
            line, opened = s.line(row, step) * s.size, []
            for gate, squash in enumerate((_sigmoid, _sigmoid, vmath.tanh, _sigmoid)):
                place = s.ahead(gates + (4 * line + gate * s.size + unit), 4)
                opened.append(squash(place.load(lanes, mask) + (sums + gate * s.width).load(lanes)))
                place.store(opened[-1], mask)
            (admit, keep, candidate, show), here, running = opened, line + unit, step < length
            cell = fma(keep, s.ahead(cells + here).load(lanes, mask), admit * candidate)
            hidden = show * vmath.tanh(cell)
            s.ahead(out + here).store(select(running, hidden, 0), mask)
            following, is_last = s.line(row, step + s.direction) * s.size + unit, (position + 1).eq(s.steps)
            for new, history, last in ((hidden, hiddens, last_hidden), (cell, cells, last_cell)):
                target = s.ahead(history + following).otherwise(is_last, last + (row * s.size + unit))
                target.store(select(running, new, (history + here).load(lanes, mask)), mask)

        s.each(update)


@kernel(flushes=True)
def sweep_back(k: Kernel, dtype: DType, ragged: bool) -> None:
    """Each position begins with the product for the step before, so there is one more position than there are steps."""
    s = _Sweep(k, dtype, ragged)
    dy, gates, cells = (k.input(name, dtype) for name in ("dy", "gates", "cells"))
    dsums, dhidden, dcell = (k.output(name, dtype) for name in ("dsums", "dhidden", "dcell"))
    lanes = s.lanes

    with s.blocks() as (position, step):
        with k.when(position > 0):
            s.multiply(0, dsums, step - s.direction, 4 * s.size)

        def update(row: V, length: V, unit: V, sums: Pointer, mask: V | None) -> None:
            state, line, running = row * s.size + unit, s.line(row, step) * s.size, step < length
            moved = (position > 0) & (step - s.direction < length)
            (dhidden + state).store(
                carried := select(moved, sums.load(lanes), (dhidden + state).load(lanes, mask)), mask
            )
            with k.when(position < s.steps):
                places = [4 * line + gate * s.size + unit for gate in range(4)]
                admit, keep, candidate, show = (s.ahead(gates + place, 4).load(lanes, mask) for place in places)
                cell, dold = s.ahead(cells + (line + unit)).load(lanes, mask), (dcell + state).load(lanes, mask)
                squashed = vmath.tanh(fma(keep, cell, admit * candidate))
                dshown = carried + s.ahead(dy + (line + unit)).load(lanes, mask)
                dnew = fma(dshown * show, 1 - squashed * squashed, dold)
                parts = (
                    dnew * candidate * (admit * (1 - admit)),
                    dnew * cell * (keep * (1 - keep)),
                    dnew * admit * (1 - candidate * candidate),
                    dshown * squashed * (show * (1 - show)),
                )
                for place, part in zip(places, parts, strict=True):
                    s.ahead(dsums + place, 4).store(select(running, part, 0), mask)
                (dcell + state).store(select(running, dnew * keep, dold), mask)

        s.each(update)


def _task_shape(b: Builder, batch: int, size: int, weights: Ref) -> tuple[int, int]:
    """The rows and units of a task. Rows never wait for one another, but each block of them reads all the weights."""
    width, few = weights.shape[-1], 3 if weights.buffer.nbytes <= _CACHED_BYTES else 2 * ROWS
    per_unit = min(max(batch, 4), _MAX_ROWS) * 4 * size  # a tile works on four rows even if there are fewer
    if b.threads == 1 or batch >= b.threads * few or per_unit * size < 2 * _TASK:
        shares, columns = min(b.threads, -(-batch // few)), size
    else:
        columns = -(-max(_TASK // per_unit, size // (4 * b.threads), 1) // width) * width
        shares = max(min(2 * b.threads // -(-size // columns), batch // few), 1)
    return -(-batch // (-(-batch // (_MAX_ROWS * shares)) * shares)), columns


def _launch(
    b: Builder,
    code: Callable[..., Compiled],
    like: Ref,
    time_axis: int,
    reverse: bool,
    positions: int,
    **arguments: Any,
) -> None:
    """`like` is a dense sequence of units."""
    batch, steps, size, dtype = like.shape[1 - time_axis], like.shape[time_axis], like.shape[2], like.dtype
    lanes, weights = b.isa.lanes(dtype), arguments["weights"]
    rows, columns = _task_shape(b, batch, size, weights)
    span = positions if columns >= size else 1
    counts = [positions // span, -(-size // columns), -(-batch // rows)]
    b.launch(
        code(dtype, size % lanes != 0),
        counts[1] * counts[2],
        counts[0],
        product=product_recipe(b, dtype, weights.shape[-1], -(-size // lanes) * lanes),
        sizes=[batch, steps, size],
        walk=[*((steps, 1) if time_axis else (1, batch)), *((steps - 1, -1) if reverse else (0, 1))],
        counts=counts,
        blocks=[span, rows, columns],
        **arguments,
    )


def _start(b: Builder, state: Ref | None, target: Ref) -> Ref:
    b.fill(target, 0) if state is None else b.copy(state, target)
    return target


@lowering(lstm, when=none_empty)
def _lstm(b: Builder, x: Ref, hidden: Ref | None, cell: Ref | None, *rest: Any, time_axis: int, reverse: bool) -> Any:
    w_ih, w_hh, bias, lengths = rest
    size, dtype = w_hh.shape[1], x.dtype
    gates, out, hiddens, cells = (b.allocate((*x.shape[:2], count * size), dtype) for count in (4, 1, 1, 1))
    last_hidden, last_cell = (b.allocate((x.shape[1 - time_axis], size), dtype) for _ in range(2))
    weights = pack(b, b.reshape(w_hh, (4, size, size)).transposed((0, 2, 1)), 1)
    for state, history in ((hidden, hiddens), (cell, cells)):
        _start(b, state, history[(slice(None),) * time_axis + (-1 if reverse else 0,)])
    contract(b, gates, x, w_ih.transposed((1, 0)), bias)
    results = {"out": out, "last_hidden": last_hidden, "last_cell": last_cell}
    results |= {"gates": gates, "hiddens": hiddens, "cells": cells}
    operands = {"weights": b.dense(weights), "lengths": lengths and b.dense(lengths)}
    _launch(b, sweep, out, time_axis, reverse, x.shape[time_axis], **operands, **results)
    return list(results.values())


@lowering(lstm_backward, when=none_empty)
def _lstm_backward(b: Builder, dy: Ref | None, *rest: Any, time_axis: int, reverse: bool) -> Any:
    *dstates, w_hh, lengths, gates, cells = rest
    size, dtype = w_hh.shape[1], gates.dtype
    dhidden, dcell = (_start(b, state, b.allocate((gates.shape[1 - time_axis], size), dtype)) for state in dstates)
    dy = _start(b, None, b.allocate(cells.shape, dtype)) if dy is None else b.dense(dy)
    results = {"dsums": b.allocate(gates.shape, dtype), "dhidden": dhidden, "dcell": dcell}
    operands = {"weights": pack(b, w_hh), "lengths": lengths and b.dense(lengths), "gates": b.dense(gates)}
    operands |= {"cells": b.dense(cells), "dy": dy}
    _launch(b, sweep_back, cells, time_axis, not reverse, cells.shape[time_axis] + 1, **operands, **results)
    return list(results.values())
