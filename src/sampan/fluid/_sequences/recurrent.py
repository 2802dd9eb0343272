"""Paddle 1.x's LSTM and GRU on sequences. Their inputs have been through the input weights already.

The LSTM's gates lie side by side as candidate, input, forget, output, and the last three may also see the cell. The
GRU's are update, reset, candidate, and it resets the state before the product.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sampan._engine.core import errors
from sampan._engine.ops.products import matmul, swapped
from sampan._engine.ops.recurrent import check_shape
from sampan._engine.ops.reductions import reduce_sum
from sampan._engine.ops.rows import take_rows
from sampan._engine.ops.shapes import concat, reshape
from sampan.fluid._sequences.indices import checked, columns_of, filled, longest_first, rows_of
from sampan.fluid._sequences.sweeps import Step, Units, walk
from sampan.fluid._sequences.table import sequence_op, with_rule

ACTIVATIONS = ("identity", "sigmoid", "tanh", "relu")
_SLACK = 0.5  # at which no later layer's derivative is infinite


@dataclass(frozen=True)
class Cell:
    """The activations, by name, and the other choices."""

    gate: str
    candidate: str
    state: str = "identity"
    projection: str | None = None
    peepholes: bool = False
    cell_clip: float = 0
    projection_clip: float = 0
    keeps: bool = False  # whether a GRU's update gate weighs the old state, and not the candidate

    def __post_init__(self) -> None:
        if unknown := {self.gate, self.candidate, self.state, self.projection or "tanh"} - set(ACTIVATIONS):
            raise errors.invalid_argument("a recurrent layer", f"{unknown.pop()!r} is not one of {ACTIVATIONS}.")


def _squashed(u: Units, name: str, x: Any) -> Any:
    return x if name == "identity" else u.select(x < 0, 0, x) if name == "relu" else getattr(u, name)(x)


def _through(u: Units, name: str, y: Any, dy: Any) -> Any:
    """The gradient before an activation whose result was `y`."""
    if name in ("identity", "relu"):
        return dy if name == "identity" else u.select(y > 0, dy, 0)
    return dy * (y * (1 - y) if name == "sigmoid" else 1 - y * y)


def _clipped(u: Units, x: Any, limit: float) -> Any:
    return u.select(x > limit, limit, u.select(x < -limit, -limit, x)) if limit > 0 else x


def _unless_clipped(u: Units, x: Any, limit: float, dx: Any) -> Any:
    return u.select(abs(x) < limit, dx, 0) if limit > 0 else dx


def _first(state: Any, order: Any, width: int) -> Any:
    return width if state is None else take_rows(state, order)


def _lstm_step(s: Step, cell: Cell) -> None:
    def update(u: Units) -> None:
        sums, old = [u["x", n] + u["sums", n] + u["bias", n] for n in range(4)], u["c"]

        def gate(n: int, seen: Any) -> Any:
            total = sums[n] + seen * u["bias", n + 3] if cell.peepholes else sums[n]
            u["gates", n] = opened = _squashed(u, cell.gate, total)
            return opened

        u["gates", 0] = candidate = _squashed(u, cell.candidate, sums[0])
        u["old_cells"] = old
        u["cells"] = u["c"] = new = _clipped(u, candidate * gate(1, old) + old * gate(2, old), cell.cell_clip)
        hidden = gate(3, new) * _squashed(u, cell.state, new)
        if cell.projection is None:
            u["olds"] = u["h"]
            u["out"] = u["h"] = hidden
        else:
            u["hiddens"] = u["wide"] = hidden

    def project(u: Units) -> None:
        u["olds"] = u["h"]
        u["out"] = u["h"] = _clipped(u, _squashed(u, cell.projection or "", u["narrow"]), cell.projection_clip)

    s.multiply("sums", "h", "weight")
    s.each("c", update)
    if cell.projection is not None:
        s.multiply("narrow", "wide", "projection")
        s.each("h", project)


def _lstm_step_back(s: Step, options: tuple[Cell, bool]) -> None:
    cell, seeds_cells = options

    def project(u: Units) -> None:
        dout = _unless_clipped(u, u["out"], cell.projection_clip, u["dh"] + u["dy"])
        u["dnarrows"] = u["dnarrow"] = _through(u, cell.projection or "", u["out"], dout)

    def update(u: Units) -> None:
        (candidate, admit, keep, show), new = [u["gates", n] for n in range(4)], u["cells"]
        dhidden = u["dh"] + u["dy"] if cell.projection is None else u["dwide"]
        squashed = _squashed(u, cell.state, new)
        dshow = _through(u, cell.gate, show, dhidden * squashed)
        dnew = u["dc"] + _through(u, cell.state, squashed, dhidden * show)
        dnew = dnew + u["dcells"] if seeds_cells else dnew
        dnew = _unless_clipped(u, new, cell.cell_clip, dnew + dshow * u["bias", 6] if cell.peepholes else dnew)
        dadmit = _through(u, cell.gate, admit, dnew * candidate)
        dkeep = _through(u, cell.gate, keep, dnew * u["old_cells"])
        for n, part in enumerate((_through(u, cell.candidate, candidate, dnew * admit), dadmit, dkeep, dshow)):
            u["dx", n] = u["dsums", n] = part
        u["dc"] = dnew * keep + dadmit * u["bias", 4] + dkeep * u["bias", 5] if cell.peepholes else dnew * keep

    if cell.projection is not None:
        s.each("dh", project)
        s.multiply("dwide", "dnarrow", "projection")
    s.each("dc", update)
    s.multiply("dh", "dsums", "weight")


@with_rule("out cells gates olds old_cells hiddens")
def _lstm(
    x: Any, weight: Any, bias: Any, projection: Any, h: Any, c: Any, offsets: Any, *, cell: Cell, reverse: bool
) -> Any:
    """The last four outputs are for backward: the gates, the states before each step, and what is projected."""
    (narrow, width), size = weight.shape, weight.shape[1] // 4
    starts, lengths, order, _ = longest_first(offsets)
    states = {"h": _first(h, order, narrow), "c": _first(c, order, size), "sums": width}
    results = {"out": narrow, "cells": size, "gates": width, "olds": narrow, "old_cells": size}
    if projection is not None:
        states, results = states | {"wide": size, "narrow": narrow}, results | {"hiddens": size}
    found = walk(
        _lstm_step, cell, starts, lengths, rows={"x": x}, states=states, results=results, shared={"bias": bias},
        weights={"weight": weight, "projection": projection}, reverse=reverse, slack=_SLACK,
    )  # fmt: skip
    return [found.get(name, found["out"]) for name in _lstm.outputs]


@_lstm.derivative
def _(
    dy: Any, dcells: Any, *, weight: Any, bias: Any, projection: Any, offsets: Any, out: Any, cells: Any, gates: Any,
    olds: Any, old_cells: Any, hiddens: Any, cell: Cell, reverse: bool,
) -> Any:  # fmt: skip
    (narrow, width), size = weight.shape, weight.shape[1] // 4
    starts, lengths, _, rank = longest_first(offsets)
    rows = {"gates": gates, "dy": filled(out, 0, *out.shape) if dy is None else dy, "dcells": dcells}
    rows |= {"cells": cells, "old_cells": old_cells}
    states, results, weights = {"dh": narrow, "dc": size, "dsums": width}, {"dx": width}, {"weight": swapped(weight)}
    if projection is not None:
        rows["out"], results["dnarrows"], weights["projection"] = out, narrow, swapped(projection)
        states |= {"dwide": size, "dnarrow": narrow}
    found = walk(
        _lstm_step_back, (cell, dcells is not None), starts, lengths, rows=rows, states=states, results=results,
        weights=weights, shared={"bias": bias}, reverse=not reverse,
    )  # fmt: skip
    dx, seen = found["dx"], enumerate((old_cells, old_cells, cells) if cell.peepholes else (), 1)
    terms = [dx, *[columns_of(dx, n * size, (n + 1) * size) * each for n, each in seen]]
    dbias = concat(*[reduce_sum(term, axes=(0,)) for term in terms], axis=1)
    dprojection = None if projection is None else matmul(swapped(hiddens), found["dnarrows"], None)
    dstates = [take_rows(found[name], rank) for name in ("dh", "dc")]
    return dx, matmul(swapped(olds), dx, None), dbias, dprojection, *dstates, None


def _checked_lstm(call: str, operands: Any, cell: Cell, reverse: bool) -> Any:
    x, weight, bias, projection, h, c, offsets = operands
    narrow, size = weight.shape[0], weight.shape[1] // 4
    check_shape(call, "input", x._type, (-1, 4 * size), "[rows, size]")
    check_shape(call, "the bias", bias._type, (1, (7 if cell.peepholes else 4) * size), "[1, gates and peepholes]")
    check_shape(call, "the weight", weight._type, (size if projection is None else narrow, 4 * size), "[state, size]")
    optional = ("h_0", h, (-1, narrow)), ("c_0", c, (-1, size)), ("the projection", projection, (size, narrow))
    for name, given, shape in optional:
        check_shape(call, name, None if given is None else given._type, shape, "of the shape")
    return _lstm(*operands[:-1], checked(offsets, x, h, c, call=call), cell=cell, reverse=reverse)[:2]


@sequence_op(
    "lstm", "Input Weight Bias H0? C0? InputLoD -> Hidden Cell", lambda Input: Input, roomy="Input -> Hidden Cell",
    spare="BatchGate BatchCellPreAct",
)  # fmt: skip
def _(
    x: Any, weight: Any, bias: Any, h: Any, c: Any, offsets: Any, *, use_peepholes: bool = True,
    is_reverse: bool = False, gate_activation: str = "sigmoid", cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
) -> Any:  # fmt: skip
    cell = Cell(gate_activation, candidate_activation, cell_activation, peepholes=use_peepholes)
    return _checked_lstm("dynamic_lstm", (x, weight, bias, None, h, c, offsets), cell, is_reverse)


@sequence_op(
    "lstmp", "Input Weight Bias ProjWeight H0? C0? InputLoD -> Projection Cell", lambda Input: Input,
    roomy="Input -> Projection Cell", spare="BatchGate BatchCellPreAct BatchHidden",
)  # fmt: skip
def _(
    x: Any, weight: Any, bias: Any, projection: Any, h: Any, c: Any, offsets: Any, *, use_peepholes: bool = True,
    is_reverse: bool = False, gate_activation: str = "sigmoid", cell_activation: str = "tanh",
    candidate_activation: str = "tanh", proj_activation: str = "tanh", cell_clip: float = 0, proj_clip: float = 0,
) -> Any:  # fmt: skip
    names = gate_activation, candidate_activation, cell_activation, proj_activation
    cell = Cell(*names, use_peepholes, cell_clip, proj_clip)
    return _checked_lstm("dynamic_lstmp", (x, weight, bias, projection, h, c, offsets), cell, is_reverse)


def _gru_step(s: Step, cell: Cell) -> None:
    def open_gates(u: Units) -> None:
        for n in range(2):
            u["gates", n] = reset = _squashed(u, cell.gate, u["x", n] + u["sums", n] + u["bias", n])
        u["resets"] = u["reset"] = reset * u["h"]

    def update(u: Units) -> None:
        u["gates", 2] = candidate = _squashed(u, cell.candidate, u["x", 2] + u["echo"] + u["bias", 2])
        u["olds"] = old = u["h"]
        change = u["gates", 0] * (candidate - old)
        u["out"] = u["h"] = candidate - change if cell.keeps else old + change

    s.multiply("sums", "h", "for_gates")
    s.each("h", open_gates)
    s.multiply("echo", "reset", "for_candidate")
    s.each("h", update)


def _gru_step_back(s: Step, cell: Cell) -> None:
    def update(u: Units) -> None:
        gate, candidate, old, dnew = u["gates", 0], u["gates", 2], u["olds"], u["dh"] + u["dy"]
        weighed, rest = dnew * gate, dnew * (1 - gate)
        dgate = dnew * (old - candidate if cell.keeps else candidate - old)
        u["dx", 0] = u["dsums", 0] = _through(u, cell.gate, gate, dgate)
        u["dx", 2] = u["decho"] = _through(u, cell.candidate, candidate, rest if cell.keeps else weighed)
        u["dh"] = weighed if cell.keeps else rest

    def reset(u: Units) -> None:
        u["dx", 1] = u["dsums", 1] = _through(u, cell.gate, u["gates", 1], u["product"] * u["olds"])
        u["dh"] = u["dh"] + u["product"] * u["gates", 1]

    def collect(u: Units) -> None:
        u["dh"] = u["dh"] + u["product"]

    s.each("dh", update)
    s.multiply("product", "decho", "for_candidate")
    s.each("dh", reset)
    s.multiply("product", "dsums", "for_gates")
    s.each("dh", collect)


@with_rule("out gates olds resets")
def _gru(
    x: Any, for_gates: Any, for_candidate: Any, bias: Any, h: Any, offsets: Any, *, cell: Cell, reverse: bool
) -> Any:
    size, (starts, lengths, order, _) = for_gates.shape[0], longest_first(offsets)
    found = walk(
        _gru_step, cell, starts, lengths, rows={"x": x}, shared={"bias": bias}, reverse=reverse, slack=_SLACK,
        states={"h": _first(h, order, size), "sums": 2 * size, "reset": size, "echo": size},
        results={"out": size, "gates": 3 * size, "olds": size, "resets": size},
        weights={"for_gates": for_gates, "for_candidate": for_candidate},
    )  # fmt: skip
    return [found[name] for name in _gru.outputs]


@_gru.derivative
def _(
    dy: Any, *, for_gates: Any, for_candidate: Any, offsets: Any, gates: Any, olds: Any, resets: Any, cell: Cell,
    reverse: bool,
) -> Any:  # fmt: skip
    size, (starts, lengths, _, rank) = for_gates.shape[0], longest_first(offsets)
    found = walk(
        _gru_step_back, cell, starts, lengths, rows={"gates": gates, "dy": dy, "olds": olds}, reverse=not reverse,
        states={"dh": size, "dsums": 2 * size, "decho": size, "product": size}, results={"dx": 3 * size},
        weights={"for_gates": swapped(for_gates), "for_candidate": swapped(for_candidate)},
    )  # fmt: skip
    dx = found["dx"]
    dweights = [
        matmul(swapped(seen), columns_of(dx, first * size, last * size), None)
        for seen, first, last in ((olds, 0, 2), (resets, 2, 3))
    ]
    return dx, *dweights, reduce_sum(dx, axes=(0,)), take_rows(found["dh"], rank), None


@sequence_op(
    "gru", "Input Weight Bias? H0? InputLoD -> Hidden", lambda Input: Input, roomy="Input -> Hidden",
    spare="BatchGate BatchResetHiddenPrev BatchHidden",
)  # fmt: skip
def _(
    x: Any, weight: Any, bias: Any, h: Any, offsets: Any, *, is_reverse: bool = False, activation: str = "tanh",
    gate_activation: str = "sigmoid", origin_mode: bool = False,
) -> Any:  # fmt: skip
    """The weight's shape is [size, 3 * size], but its memory holds one matrix for the gates and then the other."""
    call, size = "dynamic_gru", weight.shape[0]
    bias = filled(x, 0, 1, 3 * size) if bias is None else bias
    for name, given, shape in (("input", x, (-1, 3)), ("the bias", bias, (1, 3)), ("h_0", h, (-1, 1))):
        wanted = (shape[0], shape[1] * size)
        check_shape(call, name, None if given is None else given._type, wanted, f"[..., {shape[1]} * size]")
    flat = reshape(weight, shape=(3 * size, size))
    weights = reshape(rows_of(flat, 0, 2 * size), shape=(size, 2 * size)), rows_of(flat, 2 * size, 3 * size)
    cell = Cell(gate_activation, activation, keeps=origin_mode)
    return _gru(x, *weights, bias, h, checked(offsets, x, h, call=call), cell=cell, reverse=is_reverse)[0]
