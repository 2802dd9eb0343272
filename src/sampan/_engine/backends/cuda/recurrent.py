"""Recurrent layers: one product for all the inputs, and then a product and a kernel for each step.

cuDNN's own layers keep their gates to themselves, and ours are outputs that higher derivatives read. The formulas are
the ops' own. TF32 follows cuDNN's flag, as it does in Paddle's layers.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from sampan._engine.backends.cuda import products
from sampan._engine.backends.cuda.builder import Builder, lowering, none_empty
from sampan._engine.backends.cuda.formulas import compute
from sampan._engine.compiler.layout import Ref
from sampan._engine.compiler.terms import Term
from sampan._engine.core import dtypes
from sampan._engine.ops.basic import scalar_like, where
from sampan._engine.ops.recurrence import recurrence, recurrence_backward, recurrence_step, recurrence_step_back
from sampan._engine.ops.recurrent import lstm, lstm_backward, lstm_step, lstm_step_back

_multiply = functools.partial(products.multiply, precision="cudnn")


class _Sweep:
    def __init__(self, b: Builder, like: Ref, size: int, lengths: Ref | None, time_axis: int, backwards: bool) -> None:
        self.b, self.like, self.size, self.time_axis = b, like, size, time_axis
        self.steps = range(like.shape[time_axis])[:: -1 if backwards else 1]
        self._lengths = lengths and lengths[:, None]

    def sequence(self, width: int = 0) -> Ref:
        return self.b.allocate((*self.like.shape[:2], width or self.size), self.like.dtype)

    def state(self, width: int = 0) -> Ref:
        return self.b.allocate((self.like.shape[1 - self.time_axis], width or self.size), self.like.dtype)

    def at(self, sequence: Ref, step: int) -> Ref:
        return sequence[:, step] if self.time_axis else sequence[step]

    def by_gate(self, sequence: Ref, step: int) -> list[Ref]:
        now = self.at(sequence, step)
        return [now[:, start : start + self.size] for start in range(0, now.shape[1], self.size)]

    def begin(self, given: Ref | None, state: Ref) -> Ref:
        self.b.fill(state, 0) if given is None else self.b.copy(given, state)
        return state

    def history(self, first: Ref | None) -> tuple[Ref, Ref]:
        """Room for the state that each step begins with, and for the last."""
        self.begin(first, self.at(states := self.sequence(), self.steps[0]))
        return states, self.state()

    def ends(self, states: Ref, last: Ref) -> Iterator[Ref]:
        """Where each step leaves its state."""
        yield from (self.at(states, step) for step in self.steps[1:])
        yield last

    def clock(self, step: int) -> list[Any]:
        return [self._lengths, Term((), dtypes.int64, number=step)]


def _while_running(lengths: Any, step: Any, values: Any, otherwise: Any) -> list[Any]:
    if lengths is None:
        return list(values)
    return [where(lengths > step, yes, no) for yes, no in zip(values, otherwise, strict=True)]


def _lstm_step(sums: Any, hidden: Any, cell: Any, *clock: Any) -> Any:
    new_hidden, new_cell, gates = lstm_step(sums, cell)
    return *gates, *_while_running(clock[0], clock[1], [new_hidden, new_hidden, new_cell], [0, hidden, cell])


@lowering(lstm, when=none_empty)
def _lstm(
    b: Builder, x: Ref, hidden: Ref | None, cell: Ref | None, w_ih: Ref, w_hh: Ref, bias: Ref | None,
    lengths: Ref | None, *, time_axis: int, reverse: bool,
) -> Any:  # fmt: skip
    sweep, weights = _Sweep(b, x, w_hh.shape[1], lengths, time_axis, reverse), products.addressable(b, w_hh)
    _multiply(b, gates := sweep.sequence(w_hh.shape[0]), x, w_ih.transposed((1, 0)), bias)
    (hiddens, last_hidden), (cells, last_cell), out = sweep.history(hidden), sweep.history(cell), sweep.sequence()
    for step, *ends in zip(sweep.steps, sweep.ends(hiddens, last_hidden), sweep.ends(cells, last_cell), strict=True):
        now = sums, old_hidden, _ = [sweep.at(each, step) for each in (gates, hiddens, cells)]
        _multiply(b, sums, old_hidden, weights.transposed((1, 0)), accumulates=True)
        compute(b, _lstm_step, now + sweep.clock(step), [*sweep.by_gate(gates, step), sweep.at(out, step), *ends])
    return out, last_hidden, last_cell, gates, hiddens, cells


def _lstm_step_back(dy: Any, dhidden: Any, dcell: Any, gates: Any, cell: Any, *clock: Any) -> Any:
    parts, dold = lstm_step_back(dhidden if dy is None else dhidden + dy, dcell, gates, cell)
    if clock[0] is None:
        return *parts, dold
    return _while_running(clock[0], clock[1], [*parts, dold, scalar_like(dcell, value=0)], [0, 0, 0, 0, dcell, dhidden])


@lowering(lstm_backward, when=none_empty)
def _lstm_backward(
    b: Builder, dy: Ref | None, dhidden: Ref | None, dcell: Ref | None, w_hh: Ref, lengths: Ref | None, gates: Ref,
    cells: Ref, *, time_axis: int, reverse: bool,
) -> Any:  # fmt: skip
    """A row that has ended has no gradient at its sums, so the product adds nothing to what it carries."""
    sweep, weights = _Sweep(b, cells, w_hh.shape[1], lengths, time_axis, not reverse), products.addressable(b, w_hh)
    dsums, carried = sweep.sequence(w_hh.shape[0]), [sweep.begin(each, sweep.state()) for each in (dhidden, dcell)]
    for step in sweep.steps:
        inputs = [dy and sweep.at(dy, step), *carried, sweep.at(gates, step), sweep.at(cells, step), *sweep.clock(step)]
        compute(b, _lstm_step_back, inputs, [*sweep.by_gate(dsums, step), carried[1], *carried[: lengths is not None]])
        _multiply(b, carried[0], sweep.at(dsums, step), weights, accumulates=lengths is not None)
    return dsums, *carried


def _step(sums: Any, echoes: Any, hidden: Any, *clock: Any, mode: str) -> Any:
    new, gates, echo = recurrence_step(sums, echoes, hidden, mode)
    return *gates, echo, *_while_running(clock[0], clock[1], [new, new], [0, hidden])


@lowering(recurrence, when=none_empty)
def _recurrence(
    b: Builder, x: Ref, hidden: Ref | None, w_ih: Ref, w_hh: Ref, b_ih: Ref | None, b_hh: Ref | None,
    lengths: Ref | None, *, mode: str, time_axis: int, reverse: bool,
) -> Any:  # fmt: skip
    sweep, weights = _Sweep(b, x, w_hh.shape[1], lengths, time_axis, reverse), products.addressable(b, w_hh)
    _multiply(b, gates := sweep.sequence(w_hh.shape[0]), x, w_ih.transposed((1, 0)), b_ih)
    (hiddens, last), out, echoes = sweep.history(hidden), sweep.sequence(), sweep.sequence()
    heard, b_hh = sweep.state(w_hh.shape[0]), b_hh and b.dense(b_hh)
    for step, end in zip(sweep.steps, sweep.ends(hiddens, last), strict=True):
        _multiply(b, heard, old := sweep.at(hiddens, step), weights.transposed((1, 0)), b_hh)
        targets = [*sweep.by_gate(gates, step), sweep.at(echoes, step), sweep.at(out, step), end]
        compute(b, _step, [sweep.at(gates, step), heard, old, *sweep.clock(step)], targets, mode=mode)
    return out, last, gates, echoes, hiddens


def _step_back(dy: Any, dhidden: Any, gates: Any, echo: Any, hidden: Any, *clock: Any, mode: str) -> Any:
    dsums, dechoes, direct = recurrence_step_back(dhidden if dy is None else dhidden + dy, gates, echo, hidden, mode)
    results = [*dsums, *dechoes, direct if mode == "gru" else scalar_like(dhidden, value=0)]
    return _while_running(clock[0], clock[1], results, [*[0] * (len(results) - 1), dhidden])


@lowering(recurrence_backward, when=none_empty)
def _recurrence_backward(
    b: Builder, dy: Ref | None, dhidden: Ref | None, w_hh: Ref, lengths: Ref | None, gates: Ref, echoes: Ref,
    hiddens: Ref, *, mode: str, time_axis: int, reverse: bool,
) -> Any:  # fmt: skip
    sweep, weights = _Sweep(b, hiddens, w_hh.shape[1], lengths, time_axis, not reverse), products.addressable(b, w_hh)
    dsums, dechoes = (sweep.sequence(w_hh.shape[0]) for _ in range(2))
    carried = sweep.begin(dhidden, sweep.state())
    for step in sweep.steps:
        inputs = [dy and sweep.at(dy, step), carried, *[sweep.at(each, step) for each in (gates, echoes, hiddens)]]
        targets = [*sweep.by_gate(dsums, step), *sweep.by_gate(dechoes, step), carried]
        compute(b, _step_back, inputs + sweep.clock(step), targets, mode=mode)
        _multiply(b, carried, sweep.at(dechoes, step), weights, accumulates=True)
    return dsums, dechoes, carried
