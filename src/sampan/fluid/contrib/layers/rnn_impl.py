"""Stacks of GRU and LSTM layers on padded batches."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from sampan import tensor
from sampan.fluid.layers._cells import Activation, BasicGRUUnit, BasicLSTMUnit, RNNCell, rnn, running_at, suffixed
from sampan.nn import functional
from sampan.tensor import Tensor
from sampan.tensor._blaming import explained

__all__ = ["BasicGRUUnit", "BasicLSTMUnit", "basic_gru", "basic_lstm"]


class _Stack(RNNCell):
    """One step of all the layers. Its states are a list of each layer's."""

    def __init__(self, units: Sequence[Any], drop: Callable[[Tensor], Tensor]) -> None:
        self._units, self._drop = units, drop

    def call(self, inputs: Any, states: Any) -> Any:  # type: ignore[override]
        x, running = inputs[0], inputs[1:]
        found = []
        for unit, old in zip(self._units, states):
            new = unit(x, *old)
            new = [new] if isinstance(new, Tensor) else new
            found.append([tensor.where(running[0] > 0, *pair) if running else pair[0] for pair in zip(new, old)])
            x = self._drop(found[-1][0])
        return x, found


def _stacked(
    unit: Callable[..., Any], x: Tensor, firsts: Sequence[Tensor | None], size: int, layers: int, lengths: Any,
    drop: Callable[[Tensor], Tensor], ways: int, batch_first: bool, attrs: Sequence[Any], dtype: Any, name: str,
) -> Any:  # fmt: skip
    """Each direction has a stack of its own, and only their last outputs are joined."""
    x, outputs, lasts = x.transpose([1, 0, 2]) if batch_first else x, list[Any](), list[Any]()
    inputs = [x] if lengths is None else [x, running_at(lengths, x)[..., None]]
    for way, (label, mark) in enumerate([("", "fw"), ("_reverse", "bw")][:ways]):
        own = [[suffixed(attr, f"_{mark}_{kind}_{at}") for attr, kind in zip(attrs, "wb")] for at in range(layers)]
        units = [unit(f"{name}{label}_layers_{at}", size, *own[at]) for at in range(layers)]
        cell = _Stack(units, drop)
        zeros = cell.get_initial_states(x, [size], dtype, batch_dim_idx=1)
        given = [None if first is None else first.reshape([layers, ways, -1, size]) for first in firsts]
        states = [[zeros if each is None else each[at, way] for each in given] for at in range(layers)]
        found = rnn(cell, inputs, states, time_major=True, is_reverse=bool(way))
        outputs, lasts = [*outputs, found[0]], [*lasts, found[1]]
    out = tensor.concat(outputs, 2)
    joined = [tensor.stack([last[at][n] for at in range(layers) for last in lasts]) for n in range(len(firsts))]
    return out.transpose([1, 0, 2]) if batch_first else out, *joined


def _dropping(chance: float | None, mode: Any) -> Callable[[Tensor], Tensor]:
    return lambda x: functional.dropout(x, chance, mode=mode) if chance else x


@explained
def basic_gru(
    input: Tensor, init_hidden: Tensor | None, hidden_size: int, num_layers: int = 1,
    sequence_length: Tensor | None = None, dropout_prob: float = 0.0, bidirectional: bool = False,
    batch_first: bool = True, param_attr: Any = None, bias_attr: Any = None, gate_activation: Activation = None,
    activation: Activation = None, dtype: Any = "float32", name: str = "basic_gru",
) -> Any:  # fmt: skip
    """The last layer's outputs, and the last states as [layers * directions, batch, hidden_size]."""
    return _stacked(
        functools.partial(BasicGRUUnit, gate_activation=gate_activation, activation=activation, dtype=dtype),
        input, [init_hidden], hidden_size,
        num_layers, sequence_length, _dropping(dropout_prob, "downscale_in_infer"), 1 + bidirectional, batch_first,
        [param_attr, bias_attr], dtype, name,
    )  # fmt: skip


@explained
def basic_lstm(
    input: Tensor, init_hidden: Tensor | None, init_cell: Tensor | None, hidden_size: int, num_layers: int = 1,
    sequence_length: Tensor | None = None, dropout_prob: float = 0.0, bidirectional: bool = False,
    batch_first: bool = True, param_attr: Any = None, bias_attr: Any = None, gate_activation: Activation = None,
    activation: Activation = None, forget_bias: float = 1.0, dtype: Any = "float32", name: str = "basic_lstm",
) -> Any:  # fmt: skip
    """As `basic_gru`, and then the last cells."""
    options: Any = {"gate_activation": gate_activation, "activation": activation, "forget_bias": forget_bias}
    return _stacked(
        functools.partial(BasicLSTMUnit, dtype=dtype, **options), input,
        [init_hidden, init_cell], hidden_size, num_layers, sequence_length, _dropping(dropout_prob, "upscale_in_train"),
        1 + bidirectional, batch_first, [param_attr, bias_attr], dtype, name,
    )  # fmt: skip
