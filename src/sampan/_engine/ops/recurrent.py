"""Long short-term memory. The four gates lie side by side: input, forget, candidate, output.

A sequence is [batch, steps, features], or [steps, batch, features] where `time_axis` is 0.
"""

from __future__ import annotations

from typing import Any

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import composite
from sampan._engine.core.types import UNKNOWN, Shape, TensorType
from sampan._engine.ops.basic import scalar_like, where
from sampan._engine.ops.products import as_rows, matmul, swapped
from sampan._engine.ops.reductions import sum_like
from sampan._engine.ops.shapes import EVERYTHING, along, concat, expand, split, stack, subscript, unbind
from sampan._engine.ops.transcendental import sigmoid, tanh


def _quarters(gates: Any) -> Any:
    return split(gates, sizes=(gates.shape[-1] // 4,) * 4, axis=gates.ndim - 1)


def lstm_step(sums: Any, cell: Any) -> tuple[Any, Any, tuple[Any, ...]]:
    """The new hidden state, the new cell and the gates, from the gates' weighted sums."""
    admit, keep, candidate, show = _quarters(sums)
    gates = admit, keep, candidate, show = sigmoid(admit), sigmoid(keep), tanh(candidate), sigmoid(show)
    cell = keep * cell + admit * candidate
    return show * tanh(cell), cell, gates


def zeros(like: Any, shape: Shape) -> Any:
    return expand(scalar_like(like, value=0), shape=shape)


def if_running(lengths: Any, step: int, yes: Any, no: Any) -> Any:
    return yes if lengths is None else where(subscript(lengths, index=(EVERYTHING, None)) > step, yes, no)


def check_shape(call: str, name: str, operand: TensorType | None, shape: Shape, meaning: str) -> None:
    if operand is not None and not types.same_shape(operand.shape, shape):
        raise errors.invalid_argument(call, f"{name} must be {meaning} = {list(shape)}, but is {list(operand.shape)}.")


@composite(outputs=["new_hidden", "new_cell"])
def lstm_cell(sums: Any, cell: Any) -> Any:
    """One step, after its matrix products."""
    return lstm_step(sums, cell)[:2]


@composite(outputs=["out", "last_hidden", "last_cell", "gates", "hiddens", "cells"])
def lstm(
    x: Any, hidden: Any, cell: Any, w_ih: Any, w_hh: Any, bias: Any, lengths: Any, *, time_axis: int, reverse: bool
) -> Any:
    """One direction of one layer. An absent state is zeros. Past its length, a row keeps its state and gives zeros.

    The last three outputs are for backward: the gates of each step, and the states that it began with.
    """
    projected, size = matmul(x, swapped(w_ih), bias), w_hh.shape[1]
    hidden, cell = (zeros(x, (x.shape[1 - time_axis], size)) if state is None else state for state in (hidden, cell))
    if x.shape[time_axis] == 0:
        nothing = subscript(projected, index=along(2, (0, size, 1)))
        return nothing, hidden, cell, projected, nothing, nothing
    history = []
    for step, sums in list(enumerate(unbind(projected, axis=time_axis)))[:: -1 if reverse else 1]:
        new_hidden, new_cell, gates = lstm_step(sums + matmul(hidden, swapped(w_hh), None), cell)
        history.append((if_running(lengths, step, new_hidden, 0), concat(*gates, axis=1), hidden, cell))
        hidden, cell = if_running(lengths, step, new_hidden, hidden), if_running(lengths, step, new_cell, cell)
    out, *saved = (stack(*steps, axis=time_axis) for steps in zip(*history[:: -1 if reverse else 1], strict=True))
    return out, hidden, cell, *saved


@lstm.type_rule
def _(
    x: Any, hidden: Any, cell: Any, w_ih: Any, w_hh: Any, bias: Any, lengths: Any, *, time_axis: int, **_: Any
) -> Any:
    if x.ndim != 3 or w_ih.ndim != 2 or w_hh.ndim != 2:
        raise errors.invalid_argument(
            "LSTM",
            f"inputs must have 3 dimensions and each weight 2, but they are {list(x.shape)}, {list(w_ih.shape)} and "
            f"{list(w_hh.shape)}. For a single sequence, use unsqueeze().",
        )
    batch, size = x.shape[1 - time_axis], w_hh.shape[1]
    width = UNKNOWN if size == UNKNOWN else 4 * size
    check_shape("LSTM", "weight_hh", w_hh, (width, size), "[4 * hidden_size, hidden_size]")
    check_shape("LSTM", "weight_ih", w_ih, (width, w_ih.shape[1]), "[4 * hidden_size, input_size]")
    check_shape("LSTM", "inputs", x, (*x.shape[:2], w_ih.shape[1]), "[..., input_size]")
    check_shape("LSTM", "a bias", bias, (width,), "[4 * hidden_size]")
    check_shape("LSTM", "sequence_length", lengths, (batch,), "[batch]")
    for given in (hidden, cell):
        check_shape("LSTM", "a layer's initial state", given, (batch, size), "[batch, hidden_size]")
    if lengths is not None:
        types.common_dtype("LSTM", {dtypes.int64}, lengths)
    dtype = types.common_dtype("LSTM", dtypes.FLOATS, x, hidden, cell, w_ih, w_hh, bias)
    sequence, state = TensorType((*x.shape[:2], size), dtype), TensorType((batch, size), dtype)
    return sequence, state, state, TensorType((*x.shape[:2], width), dtype), sequence, sequence


@lstm.derivative
def _(
    dy: Any,
    dhidden: Any,
    dcell: Any,
    *,
    x: Any,
    w_ih: Any,
    w_hh: Any,
    bias: Any,
    lengths: Any,
    gates: Any,
    hiddens: Any,
    cells: Any,
    time_axis: int,
    reverse: bool,
) -> Any:
    dsums, *dstates = lstm_backward(
        dy, dhidden, dcell, w_hh, lengths, gates, cells, time_axis=time_axis, reverse=reverse
    )
    dweights = (matmul(swapped(as_rows(dsums)), as_rows(seen), None) for seen in (x, hiddens))
    return matmul(dsums, w_ih, None), *dstates, *dweights, None if bias is None else sum_like(dsums, bias)


def lstm_step_back(dshown: Any, dcell: Any, gates: Any, cell: Any) -> tuple[tuple[Any, ...], Any]:
    """The gradients of each gate's sum and of the old cell, from those of the new hidden state and the new cell."""
    admit, keep, candidate, show = _quarters(gates)
    squashed = tanh(keep * cell + admit * candidate)
    dnew = dcell + dshown * show * (1 - squashed * squashed)
    parts = (
        dnew * candidate * admit * (1 - admit),
        dnew * cell * keep * (1 - keep),
        dnew * admit * (1 - candidate * candidate),
        dshown * squashed * show * (1 - show),
    )
    return parts, dnew * keep


@composite(outputs=["dsums", "dfirst_hidden", "dfirst_cell"])
def lstm_backward(
    dy: Any, dhidden: Any, dcell: Any, w_hh: Any, lengths: Any, gates: Any, cells: Any, *, time_axis: int, reverse: bool
) -> Any:
    """The sweep back through time, as far as the gates' weighted sums. An absent gradient is zeros."""
    shape = (cells.shape[1 - time_axis], cells.shape[2])
    dhidden, dcell = (zeros(cells, shape) if state is None else state for state in (dhidden, dcell))
    dsums = {}
    for step in range(cells.shape[time_axis])[:: 1 if reverse else -1]:
        now = along(time_axis, step)
        dshown = dhidden if dy is None else dhidden + subscript(dy, index=now)
        parts, dold = lstm_step_back(dshown, dcell, subscript(gates, index=now), subscript(cells, index=now))
        dsums[step] = concat(*[if_running(lengths, step, part, 0) for part in parts], axis=1)
        dhidden = if_running(lengths, step, matmul(dsums[step], w_hh, None), dhidden)
        dcell = if_running(lengths, step, dold, dcell)
    return stack(*[dsums[step] for step in sorted(dsums)], axis=time_axis) if dsums else gates, dhidden, dcell


@lstm_backward.type_rule
def _(*operands: TensorType, time_axis: int, reverse: bool) -> Any:
    gates, cells = operands[-2:]
    state = TensorType((cells.shape[1 - time_axis], cells.shape[2]), cells.dtype)
    return gates, state, state
