"""Running any cell along a sequence."""

from __future__ import annotations

import functools
from typing import Any

from sampan._engine import ops
from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.tensor import scalar
from sampan._engine.ops.basic import select
from sampan._engine.ops.logic import less_than
from sampan._engine.ops.shapes import EVERYTHING, stack, unbind
from sampan.nn.layer._cells import GRUCell, LSTMCell, SimpleRNNCell, first_leaf, mapped
from sampan.nn.layer.layers import Layer
from sampan.tensor._arguments import check_tensor, known_extent
from sampan.tensor._calling import deferrable


def as_lengths(call: str, lengths: Any, batch: int) -> Any:
    check_tensor(call, "sequence_length", lengths)
    if lengths.dtype not in dtypes.INDICES or not types.same_shape(lengths._type.shape, (batch,)):
        raise errors.invalid_argument(
            call, f"sequence_length must be int32 or int64 with shape [batch] = [{batch}], but is {lengths._type}."
        )
    return ops.cast(lengths, dtype=dtypes.int64)


def _is_plain(cell: Any) -> bool:
    """Whether nothing could tell one op over the sequence from a call of the cell per step."""
    customised = type(cell) not in (LSTMCell, GRUCell, SimpleRNNCell) or "forward" in vars(cell)
    return not (customised or cell.proj_size or cell._forward_pre_hooks or cell._forward_post_hooks)


def unrolled(cell: Any, inputs: Any, states: Any, lengths: Any, time_axis: int, reverse: bool, kwargs: Any) -> Any:
    """Past a row's length its state stands still, but its outputs are whatever the cell gives."""
    first = first_leaf(inputs)
    check_tensor("RNN", "inputs", first)
    if _is_plain(cell) and first is inputs and first.ndim == 3 and lengths is None and not kwargs:
        return cell._sweep(inputs, states, None, time_axis, reverse)
    if first.ndim > 1 and first.shape[time_axis] == types.UNKNOWN:
        held = [table[name] for table, name in _places(cell)]
        return rnn_of_any_length(cell, held, inputs, states, lengths, time_axis, reverse, kwargs)
    if first.ndim < 2 or first.shape[time_axis] == 0:
        raise errors.invalid_argument("RNN", f"inputs need a batch axis and at least one step, but are {first._type}.")
    if states is None:
        states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=1 - time_axis)
    if lengths is not None:
        lengths = as_lengths("RNN", lengths, first.shape[1 - time_axis])
    direction = -1 if reverse else 1
    feeds = mapped(lambda x: iter(unbind(x, axis=time_axis)[::direction]), inputs)
    history = []
    for step in range(first.shape[time_axis])[::direction]:
        outputs, new = cell(mapped(next, feeds), states, **kwargs)
        history.append(outputs)
        if lengths is not None:
            new = mapped(functools.partial(by_row, less_than(scalar(step, dtypes.int64), lengths)), new, states)
        states = new
    return mapped(lambda *steps: stack(*steps, axis=time_axis), *history[::direction]), states


def by_row(condition: Any, yes: Any, no: Any) -> Any:
    return select(ops.subscript(condition, index=(EVERYTHING, *[None] * (yes.ndim - 1))), yes, no)


def _places(cell: Any) -> list[tuple[Any, str]]:
    """Where the cell and its sublayers keep their parameters and buffers."""
    layers = cell.sublayers(include_self=True) if isinstance(cell, Layer) else []
    return [(table, name) for layer in layers for table in (layer._parameters, layer._buffers) for name in table]


@deferrable
def rnn_of_any_length(cell: Any, held: Any, inputs: Any, states: Any, lengths: Any, time_axis: int, *rest: Any) -> Any:
    """One op of a Program, which unrolls the cell once the length is known, on that run's values of its parameters."""
    known_extent(first_leaf(inputs), time_axis)
    own = [(table, name, table[name]) for table, name in _places(cell)]
    try:
        for (table, name, _), tensor in zip(own, held, strict=True):
            table[name] = tensor
        return unrolled(cell, inputs, states, lengths, time_axis, *rest)
    finally:
        for table, name, tensor in own:
            table[name] = tensor
