"""GRU and LSTM cells of plain products, and stacks of them over padded sequences."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

from sampan import nn, tensor
from sampan.fluid import layers
from sampan.fluid._mode import building
from sampan.fluid.layer_helper import LayerHelper
from sampan.utils import unique_name

__all__ = ["BasicGRUUnit", "BasicLSTMUnit", "basic_gru", "basic_lstm"]


def _suffixed(attr: Any, suffix: str) -> Any:
    if getattr(attr, "name", None) is not None:
        attr = copy.copy(attr)
        attr.name += suffix
    return attr


class _Unit(nn.Layer):
    """Its parameters are made in the first call, which shows the input's size."""

    def __init__(
        self, name_scope: str, hidden_size: int, param_attr: Any = None, bias_attr: Any = None,
        gate_activation: Any = None, activation: Any = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(name_scope, dtype)
        self._full_name = unique_name.generate(f"{name_scope}/{type(self).__name__}")
        self._size, self._attrs = hidden_size, (param_attr, bias_attr)
        self._gate_activation, self._activation = gate_activation or layers.sigmoid, activation or layers.tanh

    def _affine(self, part: str, x: Any, hidden: Any, blocks: int) -> Any:
        x, width = tensor.concat([x, hidden], 1), blocks * self._size
        if f"{part}_weight" not in self._parameters:
            make = LayerHelper(self._full_name, name=self._full_name).create_parameter
            weight, bias = (_suffixed(attr, part) for attr in self._attrs)
            self.add_parameter(f"{part}_weight", make(weight, [x.shape[1], width], self._dtype))
            self.add_parameter(f"{part}_bias", make(bias, [width], self._dtype, is_bias=True))
        return x @ getattr(self, f"{part}_weight") + getattr(self, f"{part}_bias")


class BasicGRUUnit(_Unit):
    """One step of a GRU."""

    def forward(self, input: Any, pre_hidden: Any) -> Any:
        reset, kept = self._gate_activation(self._affine("_gate", input, pre_hidden, 2)).split(2, 1)
        candidate = self._activation(self._affine("_candidate", input, reset * pre_hidden, 1))
        return kept * pre_hidden + (1 - kept) * candidate


class BasicLSTMUnit(_Unit):
    """One step of an LSTM. Weights were trained with sigmoid and tanh, since Paddle 1.8 ignores other activations."""

    def __init__(
        self, name_scope: str, hidden_size: int, param_attr: Any = None, bias_attr: Any = None,
        gate_activation: Any = None, activation: Any = None, forget_bias: float = 1.0, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        if gate_activation not in (None, layers.sigmoid) or activation not in (None, layers.tanh):
            raise NotImplementedError("BasicLSTMUnit: gate_activation must be sigmoid, and activation tanh.")
        super().__init__(name_scope, hidden_size, param_attr, bias_attr, None, None, dtype)
        self._forget_bias = forget_bias

    def forward(self, input: Any, pre_hidden: Any, pre_cell: Any) -> tuple[Any, Any]:
        admit, candidate, forget, emit = self._affine("", input, pre_hidden, 4).split(4, 1)
        cell = pre_cell * (forget + self._forget_bias).sigmoid() + admit.sigmoid() * candidate.tanh()
        return cell.tanh() * emit.sigmoid(), cell


def _sweep(x: Any, mask: Any, units: Sequence[_Unit], starts: Sequence[Any], drop: Callable[[Any], Any]) -> list[Any]:
    """The top layer's outputs, and for each kind of state the last value in every layer."""
    rnn = layers.StaticRNN()
    with rnn.step():
        value, present = rnn.step_input(x), None if mask is None else rnn.step_input(mask)
        for depth, unit in enumerate(units):
            shape = [-1, unit._size]
            before = [rnn.memory(None if each is None else each[depth], shape, x) for each in starts]
            after = unit(value, *before)
            after = list(after) if len(starts) > 1 else [after]
            if present is not None:
                after = [tensor.where(present, new, old) for new, old in zip(after, before)]
            for old, new in zip(before, after):
                rnn.update_memory(old, new)
                rnn.step_output(new)
            value = drop(after[0])
        rnn.step_output(value)
    *states, outputs = rnn()
    return [outputs, *[tensor.stack([each[-1] for each in states[at :: len(starts)]]) for at in range(len(starts))]]


def _stack(
    make: Callable[[str, Any, Any], _Unit], x: Any, starts: Sequence[Any], depth: int, lengths: Any,
    dropout: tuple[float, str], both_ways: bool, batch_first: bool, attrs: tuple[Any, Any], name: str,
) -> tuple[Any, ...]:  # fmt: skip
    def drop(value: Any) -> Any:
        return layers.dropout(value, dropout[0], dropout_implementation=dropout[1]) if dropout[0] else value

    building(name)
    x, found = x.transpose([1, 0, 2]) if batch_first else x, []
    mask = None
    if lengths is not None:
        steps = tensor.ones_like(x[:, :, :1]).cumsum(0)
        mask = steps <= lengths.reshape([1, -1, 1]).astype(steps.dtype)
    for at, (way, label) in enumerate([("fw", ""), ("bw", "_reverse")][: 1 + both_ways]):
        suffixes = [(f"_{way}_w_{n}", f"_{way}_b_{n}") for n in range(depth)]
        units = [make(f"{name}{label}_layers_{n}", *map(_suffixed, attrs, suffixes[n])) for n in range(depth)]
        own = [None if s is None else s.reshape([depth, 1 + both_ways, -1, units[0]._size])[:, at] for s in starts]
        turned = [each.flip([0]) if at and each is not None else each for each in (x, mask)]
        outputs, *last = _sweep(turned[0], turned[1], units, own, drop)
        found.append([outputs.flip([0]) if at else outputs, *last])
    sequences, *states = map(list, zip(*found))
    outputs = tensor.concat(sequences, 2)
    last = [tensor.stack(each, 1).reshape([depth * len(each), -1, each[0].shape[-1]]) for each in states]
    return outputs.transpose([1, 0, 2]) if batch_first else outputs, *last


def basic_gru(
    input: Any, init_hidden: Any, hidden_size: int, num_layers: int = 1, sequence_length: Any = None,
    dropout_prob: float = 0.0, bidirectional: bool = False, batch_first: bool = True, param_attr: Any = None,
    bias_attr: Any = None, gate_activation: Any = None, activation: Any = None, dtype: Any = "float32",
    name: str = "basic_gru",
) -> tuple[Any, ...]:  # fmt: skip
    """The outputs and the last hidden states. Each direction is a stack of its own, and they join at the top."""

    def make(scope: str, weight: Any, bias: Any) -> _Unit:
        return BasicGRUUnit(scope, hidden_size, weight, bias, gate_activation, activation, dtype)

    options = (dropout_prob, "downgrade_in_infer"), bidirectional, batch_first, (param_attr, bias_attr), name
    return _stack(make, input, [init_hidden], num_layers, sequence_length, *options)


def basic_lstm(
    input: Any, init_hidden: Any, init_cell: Any, hidden_size: int, num_layers: int = 1, sequence_length: Any = None,
    dropout_prob: float = 0.0, bidirectional: bool = False, batch_first: bool = True, param_attr: Any = None,
    bias_attr: Any = None, gate_activation: Any = None, activation: Any = None, forget_bias: float = 1.0,
    dtype: Any = "float32", name: str = "basic_lstm",
) -> tuple[Any, ...]:  # fmt: skip
    """As `basic_gru`, and the last cells besides."""

    def make(scope: str, weight: Any, bias: Any) -> _Unit:
        return BasicLSTMUnit(scope, hidden_size, weight, bias, gate_activation, activation, forget_bias, dtype)

    options = (dropout_prob, "upscale_in_train"), bidirectional, batch_first, (param_attr, bias_attr), name
    return _stack(make, input, [init_hidden, init_cell], num_layers, sequence_length, *options)
