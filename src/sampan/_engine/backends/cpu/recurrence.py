"""The sweeps of a GRU or a plain recurrent layer through time, in the manner of the LSTM's."""

from __future__ import annotations

from typing import Any

from sampan._engine.backends.cpu.builder import Builder, lowering, none_empty
from sampan._engine.backends.cpu.contraction import contract
from sampan._engine.backends.cpu.packing import pack
from sampan._engine.backends.cpu.sweeps import Sweep, launch, sigmoid, start
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType
from sampan._engine.dsl import Pointer, V, fma, select, vmath
from sampan._engine.ops.recurrence import GATES, recurrence, recurrence_backward
from sampan._engine.runtime.kernel import Kernel, kernel


@kernel(flushes=True)
def recur(k: Kernel, dtype: DType, ragged: bool, mode: str) -> None:
    """`gates` arrives holding the inputs' share of each sum, and the first step's state is in place."""
    s, count, bias = Sweep(k, dtype, ragged), GATES[mode], k.input("bias", dtype)
    names = ("gates", "out", "echoes", "hiddens", "last_hidden")
    (gates, out, echoes, hiddens, last_hidden), lanes = (k.output(name, dtype) for name in names), s.lanes

    with s.blocks() as (position, step):
        with k.loop(0, count) as gate:
            s.multiply(gate, hiddens, step, s.size)

        def update(row: V, length: V, unit: V, sums: Pointer, mask: V | None) -> None:
            line, offsets = s.line(row, step) * s.size, [gate * s.size + unit for gate in range(count)]
            places, here = [s.ahead(gates + (count * line + at), count) for at in offsets], line + unit
            own, old = [place.load(lanes, mask) for place in places], (hiddens + here).load(lanes, mask)
            echo = [(sums + n * s.width).load(lanes) + (bias + at).load(lanes, mask) for n, at in enumerate(offsets)]
            if mode == "gru":
                reset, keep = sigmoid(own[0] + echo[0]), sigmoid(own[1] + echo[1])
                candidate = vmath.tanh(fma(reset, echo[2], own[2]))
                new, opened = fma(old - candidate, keep, candidate), [reset, keep, candidate]
            else:
                total = own[0] + echo[0]
                opened = [new := vmath.tanh(total) if mode == "tanh" else select(total < 0, 0, total)]
            for place, value in zip(places, opened, strict=True):
                place.store(value, mask)
            s.ahead(echoes + here).store(echo[-1], mask)
            s.ahead(out + here).store(select(step < length, new, 0), mask)
            following = s.ahead(hiddens + (s.line(row, step + s.direction) * s.size + unit))
            target = following.otherwise((position + 1).eq(s.steps), last_hidden + (row * s.size + unit))
            target.store(select(step < length, new, old), mask)

        s.each(update)


@kernel(flushes=True)
def recur_back(k: Kernel, dtype: DType, ragged: bool, mode: str) -> None:
    """Each position begins with the product for the step before, which it adds to what `dhidden` got directly."""
    s, count = Sweep(k, dtype, ragged), GATES[mode]
    dy, gates, echoes, hiddens = (k.input(name, dtype) for name in ("dy", "gates", "echoes", "hiddens"))
    (dsums, dechoes, dhidden), lanes = (k.output(name, dtype) for name in ("dsums", "dechoes", "dhidden")), s.lanes

    with s.blocks() as (position, step):
        with k.when(position > 0):
            s.multiply(0, dechoes, step - s.direction, count * s.size)

        def update(row: V, length: V, unit: V, sums: Pointer, mask: V | None) -> None:
            state, line, running = dhidden + (row * s.size + unit), s.line(row, step) * s.size, step < length
            moved = (position > 0) & (step - s.direction < length)
            state.store(carried := state.load(lanes, mask) + select(moved, sums.load(lanes), 0), mask)
            with k.when(position < s.steps):
                places = [count * line + gate * s.size + unit for gate in range(count)]
                *opened, last = (s.ahead(gates + place, count).load(lanes, mask) for place in places)
                dnew = carried + s.ahead(dy + (line + unit)).load(lanes, mask)
                if mode == "gru":
                    reset, keep = opened
                    echo, old = (s.ahead(saved + (line + unit)).load(lanes, mask) for saved in (echoes, hiddens))
                    dlast = dnew * (1 - keep) * (1 - last * last)
                    shared = [dlast * echo * (reset * (1 - reset)), dnew * (old - last) * (keep * (1 - keep))]
                    decho, direct = dlast * reset, dnew * keep
                else:
                    dlast = decho = dnew * (1 - last * last) if mode == "tanh" else select(last > 0, dnew, 0)
                    shared, direct = [], dnew.like(0)
                for target, parts in ((dsums, [*shared, dlast]), (dechoes, [*shared, decho])):
                    for place, part in zip(places, parts, strict=True):
                        s.ahead(target + place, count).store(select(running, part, 0), mask)
                state.store(select(running, direct, carried), mask)

        s.each(update)


@lowering(recurrence, when=none_empty)
def _recurrence(b: Builder, x: Ref, hidden: Ref | None, *rest: Any, mode: str, time_axis: int, reverse: bool) -> Any:
    (w_ih, w_hh, b_ih, b_hh, lengths), dtype = rest, x.dtype
    width, size = w_hh.shape
    gates, out, echoes, hiddens = (b.allocate((*x.shape[:2], n), dtype) for n in (width, size, size, size))
    results = {"out": out, "last_hidden": b.allocate((x.shape[1 - time_axis], size), dtype)}
    results |= {"gates": gates, "echoes": echoes, "hiddens": hiddens}
    weights = pack(b, b.reshape(w_hh, (GATES[mode], size, size)).transposed((0, 2, 1)), 1)
    start(b, hidden, hiddens[(slice(None),) * time_axis + (-1 if reverse else 0,)])
    contract(b, gates, x, w_ih.transposed((1, 0)), b_ih)
    bias = start(b, None, b.allocate((width,), dtype)) if b_hh is None else b.dense(b_hh)
    operands = {"weights": b.dense(weights), "bias": bias, "lengths": lengths and b.dense(lengths)}
    steps = x.shape[time_axis]
    launch(b, lambda *kind: recur(*kind, mode), out, time_axis, reverse, steps, **operands, **results)
    return list(results.values())


@lowering(recurrence_backward, when=none_empty)
def _recurrence_backward(b: Builder, dy: Ref | None, *rest: Any, mode: str, time_axis: int, reverse: bool) -> Any:
    dhidden, w_hh, lengths, gates, echoes, hiddens = rest
    dtype, positions = gates.dtype, gates.shape[time_axis] + 1
    results = {name: b.allocate(gates.shape, dtype) for name in ("dsums", "dechoes")}
    results["dhidden"] = start(b, dhidden, b.allocate((gates.shape[1 - time_axis], w_hh.shape[1]), dtype))
    dy = start(b, None, b.allocate(hiddens.shape, dtype)) if dy is None else b.dense(dy)
    operands = {"weights": pack(b, w_hh), "lengths": lengths and b.dense(lengths), "dy": dy}
    operands |= {"gates": b.dense(gates), "echoes": b.dense(echoes), "hiddens": b.dense(hiddens)}
    launch(b, lambda *kind: recur_back(*kind, mode), hiddens, time_axis, not reverse, positions, **operands, **results)
    return list(results.values())
