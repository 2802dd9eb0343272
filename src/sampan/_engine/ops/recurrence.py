"""Recurrences with one state: the gated recurrent unit, and the plain unit with tanh or relu.

`mode` is "gru", "tanh" or "relu". A GRU's three gates lie side by side: reset, update, candidate. An echo is the old
state's share of a weighted sum, kept apart from the input's because the reset gate scales it. Sequences are laid out
as in `recurrent`.
"""

from __future__ import annotations

from typing import Any

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import composite
from sampan._engine.core.types import UNKNOWN, TensorType
from sampan._engine.ops.activations import relu
from sampan._engine.ops.basic import where
from sampan._engine.ops.products import as_rows, matmul, swapped
from sampan._engine.ops.recurrent import check_shape, if_running, zeros
from sampan._engine.ops.reductions import sum_like
from sampan._engine.ops.shapes import along, concat, split, stack, subscript, unbind
from sampan._engine.ops.transcendental import sigmoid, tanh

GATES = {"gru": 3, "tanh": 1, "relu": 1}


def _thirds(gates: Any) -> Any:
    return split(gates, sizes=(gates.shape[-1] // 3,) * 3, axis=gates.ndim - 1)


def recurrence_step(sums: Any, echoes: Any, hidden: Any, mode: str) -> tuple[Any, tuple[Any, ...], Any]:
    """The new state, the gates and the last gate's echo."""
    if mode != "gru":
        new = (tanh if mode == "tanh" else relu)(sums + echoes)
        return new, (new,), echoes
    (reset, keep, candidate), (for_reset, for_keep, echo) = _thirds(sums), _thirds(echoes)
    reset, keep = sigmoid(reset + for_reset), sigmoid(keep + for_keep)
    candidate = tanh(candidate + reset * echo)
    return (hidden - candidate) * keep + candidate, (reset, keep, candidate), echo


@composite()
def gru_cell(sums: Any, echoes: Any, hidden: Any) -> Any:
    """One step, after its matrix products."""
    return recurrence_step(sums, echoes, hidden, "gru")[0]


@composite(outputs=["out", "last_hidden", "gates", "echoes", "hiddens"])
def recurrence(
    x: Any, hidden: Any, w_ih: Any, w_hh: Any, b_ih: Any, b_hh: Any, lengths: Any, *,
    mode: str, time_axis: int, reverse: bool,
) -> Any:  # fmt: skip
    """One direction of one layer. An absent state is zeros. Past its length, a row keeps its state and gives zeros.

    The last three outputs are for backward: each step's gates, its last gate's echo and the state that it began with.
    """
    projected, size = matmul(x, swapped(w_ih), b_ih), w_hh.shape[1]
    hidden = zeros(x, (x.shape[1 - time_axis], size)) if hidden is None else hidden
    if x.shape[time_axis] == 0:
        nothing = subscript(projected, index=along(2, (0, size, 1)))
        return nothing, hidden, projected, nothing, nothing
    history = []
    for step, sums in list(enumerate(unbind(projected, axis=time_axis)))[:: -1 if reverse else 1]:
        new, gates, echo = recurrence_step(sums, matmul(hidden, swapped(w_hh), b_hh), hidden, mode)
        history.append((if_running(lengths, step, new, 0), concat(*gates, axis=1), echo, hidden))
        hidden = if_running(lengths, step, new, hidden)
    out, *saved = (stack(*steps, axis=time_axis) for steps in zip(*history[:: -1 if reverse else 1], strict=True))
    return out, hidden, *saved


@recurrence.type_rule
def _(x: Any, hidden: Any, w_ih: Any, w_hh: Any, *rest: Any, mode: str, time_axis: int, reverse: bool) -> Any:
    (*biases, lengths), call = rest, "GRU" if mode == "gru" else "SimpleRNN"
    if x.ndim != 3 or w_ih.ndim != 2 or w_hh.ndim != 2:
        raise errors.invalid_argument(
            call,
            f"inputs must have 3 dimensions and each weight 2, but they are {list(x.shape)}, {list(w_ih.shape)} and "
            f"{list(w_hh.shape)}.",
        )
    batch, size = x.shape[1 - time_axis], w_hh.shape[1]
    width, rows = UNKNOWN if size == UNKNOWN else GATES[mode] * size, f"{GATES[mode]} * hidden_size"
    check_shape(call, "weight_hh", w_hh, (width, size), f"[{rows}, hidden_size]")
    check_shape(call, "weight_ih", w_ih, (width, w_ih.shape[1]), f"[{rows}, input_size]")
    check_shape(call, "inputs", x, (*x.shape[:2], w_ih.shape[1]), "[..., input_size]")
    check_shape(call, "sequence_length", lengths, (batch,), "[batch]")
    check_shape(call, "a layer's initial state", hidden, (batch, size), "[batch, hidden_size]")
    for bias in biases:
        check_shape(call, "a bias", bias, (width,), f"[{rows}]")
    if lengths is not None:
        types.common_dtype(call, {dtypes.int64}, lengths)
    dtype = types.common_dtype(call, dtypes.FLOATS, x, hidden, w_ih, w_hh, *biases)
    sequence = TensorType((*x.shape[:2], size), dtype)
    return sequence, TensorType((batch, size), dtype), TensorType((*x.shape[:2], width), dtype), sequence, sequence


@recurrence.derivative
def _(
    dy: Any, dhidden: Any, *, x: Any, w_ih: Any, w_hh: Any, b_ih: Any, b_hh: Any, lengths: Any,
    gates: Any, echoes: Any, hiddens: Any, mode: str, time_axis: int, reverse: bool,
) -> Any:  # fmt: skip
    dsums, dechoes, dhidden = recurrence_backward(
        dy, dhidden, w_hh, lengths, gates, echoes, hiddens, mode=mode, time_axis=time_axis, reverse=reverse
    )
    dweights = (matmul(swapped(as_rows(d)), as_rows(seen), None) for d, seen in ((dsums, x), (dechoes, hiddens)))
    dbiases = (None if bias is None else sum_like(d, bias) for d, bias in ((dsums, b_ih), (dechoes, b_hh)))
    return matmul(dsums, w_ih, None), dhidden, *dweights, *dbiases


def recurrence_step_back(dnew: Any, gates: Any, echo: Any, hidden: Any, mode: str) -> tuple[Any, Any, Any]:
    """The gradients of each gate's sum of inputs and of its echo, and what reaches the old state by no weight."""
    if mode != "gru":
        dsums = dnew * (1 - gates * gates) if mode == "tanh" else where(gates > 0, dnew, 0)
        return (dsums,), (dsums,), 0
    reset, keep, candidate = _thirds(gates)
    dcandidate = dnew * (1 - keep) * (1 - candidate * candidate)
    shared = dcandidate * echo * reset * (1 - reset), dnew * (hidden - candidate) * keep * (1 - keep)
    return (*shared, dcandidate), (*shared, dcandidate * reset), dnew * keep


@composite(outputs=["dsums", "dechoes", "dfirst_hidden"])
def recurrence_backward(
    dy: Any, dhidden: Any, w_hh: Any, lengths: Any, gates: Any, echoes: Any, hiddens: Any, *,
    mode: str, time_axis: int, reverse: bool,
) -> Any:  # fmt: skip
    """The sweep back through time, as far as the weighted sums. An absent gradient is zeros."""
    dhidden = zeros(hiddens, (hiddens.shape[1 - time_axis], hiddens.shape[2])) if dhidden is None else dhidden
    history = []
    for step in range(hiddens.shape[time_axis])[:: 1 if reverse else -1]:
        now = along(time_axis, step)
        dnew = dhidden if dy is None else dhidden + subscript(dy, index=now)
        opened, echo, hidden = (subscript(saved, index=now) for saved in (gates, echoes, hiddens))
        *by_gate, direct = recurrence_step_back(dnew, opened, echo, hidden, mode)
        parts = [concat(*each, axis=1) if mode == "gru" else each[0] for each in by_gate]
        history.append([if_running(lengths, step, part, 0) for part in parts])
        dhidden = if_running(lengths, step, matmul(history[-1][1], w_hh, None) + direct, dhidden)
    if not history:
        return gates, gates, dhidden
    return *[stack(*steps, axis=time_axis) for steps in zip(*history[:: 1 if reverse else -1], strict=True)], dhidden


@recurrence_backward.type_rule
def _(*operands: TensorType, time_axis: int, **_: Any) -> Any:
    gates, _echoes, hiddens = operands[-3:]
    return gates, gates, TensorType((hiddens.shape[1 - time_axis], hiddens.shape[2]), hiddens.dtype)
