"""The sweeps of an LSTM through time. Each step's gate arithmetic follows its product, block by block, in cache."""

from __future__ import annotations

from typing import Any

from sampan._engine.backends.cpu.builder import Builder, lowering, none_empty
from sampan._engine.backends.cpu.contraction import contract
from sampan._engine.backends.cpu.packing import pack
from sampan._engine.backends.cpu.sweeps import Sweep, launch, sigmoid, start
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType
from sampan._engine.dsl import Pointer, V, fma, select, vmath
from sampan._engine.ops.recurrent import lstm, lstm_backward
from sampan._engine.runtime.kernel import Kernel, kernel


@kernel(flushes=True)
def sweep(k: Kernel, dtype: DType, ragged: bool) -> None:
    """`gates` arrives holding the inputs' share of each sum, and the first step's states are in place."""
    s = Sweep(k, dtype, ragged)
    gates, out, hiddens, cells = (k.output(name, dtype) for name in ("gates", "out", "hiddens", "cells"))
    last_hidden, last_cell, lanes = k.output("last_hidden", dtype), k.output("last_cell", dtype), s.lanes

    with s.blocks() as (position, step):
        with k.loop(0, 4) as gate:
            s.multiply(gate, hiddens, step, s.size)

        def update(row: V, length: V, unit: V, sums: Pointer, mask: V | None) -> None:
            line, opened = s.line(row, step) * s.size, []
            for gate, squash in enumerate((sigmoid, sigmoid, vmath.tanh, sigmoid)):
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
    s = Sweep(k, dtype, ragged)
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


@lowering(lstm, when=none_empty)
def _lstm(b: Builder, x: Ref, hidden: Ref | None, cell: Ref | None, *rest: Any, time_axis: int, reverse: bool) -> Any:
    w_ih, w_hh, bias, lengths = rest
    size, dtype = w_hh.shape[1], x.dtype
    gates, out, hiddens, cells = (b.allocate((*x.shape[:2], count * size), dtype) for count in (4, 1, 1, 1))
    last_hidden, last_cell = (b.allocate((x.shape[1 - time_axis], size), dtype) for _ in range(2))
    weights = pack(b, b.reshape(w_hh, (4, size, size)).transposed((0, 2, 1)), 1)
    for state, history in ((hidden, hiddens), (cell, cells)):
        start(b, state, history[(slice(None),) * time_axis + (-1 if reverse else 0,)])
    contract(b, gates, x, w_ih.transposed((1, 0)), bias)
    results = {"out": out, "last_hidden": last_hidden, "last_cell": last_cell}
    results |= {"gates": gates, "hiddens": hiddens, "cells": cells}
    operands = {"weights": b.dense(weights), "lengths": lengths and b.dense(lengths)}
    launch(b, sweep, out, time_axis, reverse, x.shape[time_axis], **operands, **results)
    return list(results.values())


@lowering(lstm_backward, when=none_empty)
def _lstm_backward(b: Builder, dy: Ref | None, *rest: Any, time_axis: int, reverse: bool) -> Any:
    *dstates, w_hh, lengths, gates, cells = rest
    size, dtype = w_hh.shape[1], gates.dtype
    dhidden, dcell = (start(b, state, b.allocate((gates.shape[1 - time_axis], size), dtype)) for state in dstates)
    dy = start(b, None, b.allocate(cells.shape, dtype)) if dy is None else b.dense(dy)
    results = {"dsums": b.allocate(gates.shape, dtype), "dhidden": dhidden, "dcell": dcell}
    operands = {"weights": pack(b, w_hh), "lengths": lengths and b.dense(lengths), "gates": b.dense(gates)}
    operands |= {"cells": b.dense(cells), "dy": dy}
    launch(b, sweep_back, cells, time_axis, not reverse, cells.shape[time_axis] + 1, **operands, **results)
    return list(results.values())
