import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase
from ops.records.recurrent import WIDE, each_step
from sampan._engine.ops import recurrence as ops


def _cell(sums, echoes, hidden, mode="gru"):
    """The new state, the gates and the last echo."""
    if mode != "gru":
        new = np.tanh(sums + echoes) if mode == "tanh" else np.maximum(sums + echoes, 0)
        return new, new, echoes
    size = hidden.shape[1]
    r, z = np.split(1 / (1 + np.exp(-(sums + echoes)[:, : 2 * size])), 2, axis=1)
    c = np.tanh(sums[:, 2 * size :] + r * echoes[:, 2 * size :])
    return z * hidden + (1 - z) * c, np.hstack([r, z, c]), echoes[:, 2 * size :]


def _forward(x, hidden, w_ih, w_hh, b_ih, b_hh, lengths, *, mode, time_axis, reverse):
    width, size = w_hh.shape
    hidden = np.zeros((x.shape[1 - time_axis], size)) if hidden is None else hidden
    out, gates, echoes, hiddens = (np.zeros((*x.shape[:2], n)) for n in (size, width, size, size))
    for at, running in each_step(x, lengths, time_axis, reverse):
        sums = [a @ w.T + (0 if b is None else b) for a, w, b in ((x[at], w_ih, b_ih), (hidden, w_hh, b_hh))]
        new, gates[at], echoes[at] = _cell(*sums, hidden, mode)
        out[at], hiddens[at], hidden = new * running, hidden, np.where(running, new, hidden)
    return out, hidden, gates, echoes, hiddens


def _backward(dy, dh, w_hh, lengths, gates, echoes, hiddens, *, mode, time_axis, reverse):
    dh = np.zeros((gates.shape[1 - time_axis], w_hh.shape[1])) if dh is None else dh
    dsums, dechoes = np.zeros_like(gates), np.zeros_like(gates)
    for at, running in each_step(gates, lengths, time_axis, not reverse):
        total, z = (dh + dy[at]) * running, 0
        if mode == "gru":
            r, z, c = np.split(gates[at], 3, axis=1)
            dc = total * (1 - z) * (1 - c**2)
            dsums[at] = np.hstack([dc * echoes[at] * (r - r**2), total * (hiddens[at] - c) * (z - z**2), dc])
            dechoes[at] = dsums[at] * np.hstack([r**0, r**0, r])
        else:
            dsums[at] = dechoes[at] = total * (1 - gates[at] ** 2 if mode == "tanh" else gates[at] > 0)
        dh = np.where(running, dechoes[at] @ w_hh + total * z, dh)
    return dsums, dechoes, dh


def call(backward, mode, batch, steps, size, *, time_axis=1, reverse=False, full=False):
    width, leading = ops.GATES[mode] * size, (batch, steps) if time_axis else (steps, batch)
    state, bias, lengths = ((batch, size), (width,), Fixed((batch,), steps + 1)) if full else [None] * 3
    w_hh, units = Numbers((width, size), -(size**-0.5), size**-0.5), (*leading, size)
    if backward:
        operands = units, state, w_hh, lengths, Numbers((*leading, width), -0.2, 1), units, units
    else:
        operands = (*leading, 3), state, Numbers((width, 3), -1, 1), w_hh, bias, bias, lengths
    return Call(*operands, mode=mode, time_axis=time_axis, reverse=reverse)


def _calls(backward):
    return [
        call(backward, "gru", 3, 2, 2, reverse=True, full=True),
        call(backward, "gru", 9, 3, 147, time_axis=0),
        call(backward, "tanh", 37, 3, 19, full=True),
        call(backward, "relu", 7, 2, 19, reverse=True, full=True),
        call(backward, "gru", 2, 0, 3, full=True),
    ]


WRONG_WIDTH = Call((2, 3, 5), None, (6, 3), (6, 2), *[None] * 3, mode="gru", time_axis=1, reverse=False)
CASES = [
    OpCase(ops.gru_cell, [Call((3, 15), (3, 15), (3, 5))], WIDE, lambda *arrays: _cell(*arrays)[0]),
    OpCase(
        ops.recurrence,
        _calls(False),
        WIDE,
        _forward,
        specials=False,
        slack=4,
        rejects=[(WRONG_WIDTH, ValueError, "input_size")],
    ),
    OpCase(ops.recurrence_backward, _calls(True)[:1], WIDE, _backward, order=1, specials=False, slack=4),
]
