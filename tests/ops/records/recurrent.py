import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import recurrent


def _gates(sums):
    parts = np.split(sums, 4, axis=-1)
    return [np.tanh(part) if at == 2 else 1 / (1 + np.exp(-part)) for at, part in enumerate(parts)]


def _cell(sums, cell):
    i, f, g, o = _gates(sums)
    return o * np.tanh(f * cell + i * g), f * cell + i * g


def each_step(sequence, lengths, time_axis, reverse):
    """For each step in turn: its index into a sequence, and which rows are still running."""
    for step in range(sequence.shape[time_axis])[:: -1 if reverse else 1]:
        yield (slice(None),) * time_axis + (step,), True if lengths is None else (step < lengths)[:, None]


def _forward(x, hidden, cell, w_ih, w_hh, bias, lengths, *, time_axis, reverse):
    size = w_hh.shape[1]
    hidden, cell = (np.zeros((x.shape[1 - time_axis], size)) if state is None else state for state in (hidden, cell))
    out, gates, hiddens, cells = (np.zeros((*x.shape[:2], n * size)) for n in (1, 4, 1, 1))
    for at, running in each_step(x, lengths, time_axis, reverse):
        sums = x[at] @ w_ih.T + hidden @ w_hh.T + (0 if bias is None else bias)
        gates[at], hiddens[at], cells[at] = np.hstack(_gates(sums)), hidden, cell
        hidden, cell = np.where(running, _cell(sums, cell), (hidden, cell))
        out[at] = hidden * running
    return out, hidden, cell, gates, hiddens, cells


def _backward(dy, dh, dc, w_hh, lengths, gates, cells, *, time_axis, reverse):
    dh, dc = (np.zeros((cells.shape[1 - time_axis], cells.shape[2])) if d is None else d for d in (dh, dc))
    dsums = np.zeros_like(gates)
    for at, running in each_step(gates, lengths, time_axis, not reverse):
        i, f, g, o = np.split(gates[at], 4, axis=-1)
        c, total = f * cells[at] + i * g, dh + (0 if dy is None else dy[at])
        inner = dc + total * o / np.cosh(c) ** 2
        dgates = np.hstack([inner * g, inner * cells[at], inner * i, total * np.tanh(c)])
        dsums[at] = running * dgates * np.hstack([i - i * i, f - f * f, 1 - g * g, o - o * o])
        dh, dc = np.where(running, (dsums[at] @ w_hh, inner * f), (dh, dc))
    return dsums, dh, dc


def _pieces(batch, steps, size, time_axis, full):
    """A sequence's first two extents, then a state, the recurrent weights and the lengths."""
    weights = Numbers((4 * size, size), -(size**-0.5), size**-0.5)
    leading = (batch, steps) if time_axis else (steps, batch)
    return leading, (batch, size) if full else None, weights, Fixed((batch,), steps + 1) if full else None


def forward(batch, steps, size, *, time_axis=1, reverse=False, full=False):
    leading, state, weights, lengths = _pieces(batch, steps, size, time_axis, full)
    operands = ((*leading, 3), state, state, Numbers((4 * size, 3), -1, 1), weights, (4 * size,) if full else None)
    return Call(*operands, lengths, time_axis=time_axis, reverse=reverse)


def backward(batch, steps, size, *, time_axis=1, reverse=False, full=False):
    leading, state, weights, lengths = _pieces(batch, steps, size, time_axis, full)
    saved = (Numbers((*leading, 4 * size), 0, 1), (*leading, size))
    return Call((*leading, size), state, state, weights, lengths, *saved, time_axis=time_axis, reverse=reverse)


def _calls(call):
    return [
        call(3, 2, 2, reverse=True, full=True),
        call(37, 3, 83),
        call(7, 3, 16, time_axis=0, full=True),
        call(9, 2, 147, reverse=True, full=True),
        call(2, 0, 3, full=True),
        call(0, 2, 3),
    ]


WIDE = (dt.float32, dt.float64)
CASES = [
    OpCase(recurrent.lstm_cell, [Call((3, 20), (3, 5)), Call((33, 76), (33, 19))], oracle=_cell),
    OpCase(
        recurrent.lstm,
        _calls(forward),
        oracle=_forward,
        specials=False,
        slack=4,
        rejects=[
            (
                Call((2, 3, 5), *[None] * 2, (8, 3), (8, 2), *[None] * 2, time_axis=1, reverse=False),
                ValueError,
                "input_size",
            )
        ],
    ),
    OpCase(recurrent.lstm_backward, _calls(backward)[:4], WIDE, _backward, order=1, specials=False, slack=4),
]
