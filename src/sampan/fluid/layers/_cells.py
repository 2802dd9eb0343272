"""Recurrent cells for padded batches, and `rnn`, which applies one to every step."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

from sampan import nn, tensor
from sampan._checks import Arguments
from sampan.base._nests import leaves, rebuilt
from sampan.fluid.layer_helper import LayerHelper
from sampan.fluid.layers._calls import operand
from sampan.fluid.layers._static_rnn import StaticRNN
from sampan.fluid.layers.tensor import fill_constant_batch_size_like
from sampan.framework._mode import in_dynamic_mode
from sampan.nn import functional
from sampan.nn.layer._cells import mapped
from sampan.tensor import Tensor
from sampan.utils import unique_name

__all__ = ["GRUCell", "LSTMCell", "RNNCell", "rnn"]

Activation = Callable[[Tensor], Tensor] | None


def suffixed(attr: Any, suffix: str) -> Any:
    """An attribute for one of several parameters. If it has a name, that gains the suffix."""
    if getattr(attr, "name", None) is not None:
        attr = copy.copy(attr)
        attr.name += suffix
    return attr


class _Unit(nn.Layer):
    """Its parameters are made at the first call, which tells the input's width."""

    def __init__(self, scope: str, hidden_size: int, attrs: Any, activations: Any, dtype: Any) -> None:
        super().__init__(dtype=dtype)
        self._full_name = unique_name.generate(f"{scope}/{type(self).__name__}")
        self._hidden_size, self._attrs = hidden_size, attrs
        self._gate_activation, self._activation = activations[0] or functional.sigmoid, activations[1] or tensor.tanh

    def _mapped(self, part: str, count: int, *operands: Tensor) -> Tensor:
        """The operands side by side, through the weight and the bias of that part."""
        x, names = tensor.concat(list(operands), 1), [f"{part}_weight", f"{part}_bias"]
        if names[0] not in self._parameters:
            helper, width = LayerHelper(self._full_name, name=self._full_name), count * self._hidden_size
            for name, attr, shape in zip(names, self._attrs, ([x.shape[1], width], [width])):
                made = helper.create_parameter(suffixed(attr, part), shape, self._dtype, is_bias=len(shape) == 1)
                self.add_parameter(name, made)
        return functional.linear(x, *[self._parameters[name] for name in names])


class BasicGRUUnit(_Unit):
    """One step of a GRU, whose update gate weighs the old state."""

    def __init__(
        self, name_scope: str, hidden_size: int, param_attr: Any = None, bias_attr: Any = None,
        gate_activation: Activation = None, activation: Activation = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(name_scope, hidden_size, (param_attr, bias_attr), (gate_activation, activation), dtype)

    def forward(self, input: Tensor, pre_hidden: Tensor) -> Tensor:
        reset, keep = self._gate_activation(self._mapped("_gate", 2, input, pre_hidden)).split(2, 1)
        candidate = self._activation(self._mapped("_candidate", 1, input, reset * pre_hidden))
        return keep * (pre_hidden - candidate) + candidate


class BasicLSTMUnit(_Unit):
    """One step of an LSTM. The gates lie side by side as input, candidate, forget, output."""

    def __init__(
        self, name_scope: str, hidden_size: int, param_attr: Any = None, bias_attr: Any = None,
        gate_activation: Activation = None, activation: Activation = None, forget_bias: float = 1.0,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(name_scope, hidden_size, (param_attr, bias_attr), (gate_activation, activation), dtype)
        self._forget_bias = forget_bias

    def forward(self, input: Tensor, pre_hidden: Tensor, pre_cell: Tensor) -> tuple[Tensor, Tensor]:
        admit, candidate, keep, show = self._mapped("", 4, input, pre_hidden).split(4, 1)
        gate, squash = self._gate_activation, self._activation
        cell = pre_cell * gate(keep + self._forget_bias) + gate(admit) * squash(candidate)
        return squash(cell) * gate(show), cell


class RNNCell:
    """Maps a step's inputs and the states to its outputs and the new states. Each may be a nest of variables."""

    def call(self, inputs: Any, states: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define call.")

    def __call__(self, inputs: Any, states: Any, **kwargs: Any) -> Any:
        return self.call(inputs, states, **kwargs)

    def get_initial_states(
        self, batch_ref: Any, shape: Any = None, dtype: Any = "float32", init_value: float = 0, batch_dim_idx: int = 0
    ) -> Any:
        """States of `shape`, by default `state_shape`, with a row for each in the batch."""

        def boxed(nest: Any) -> Any:
            if isinstance(nest, dict):
                return {key: boxed(item) for key, item in nest.items()}
            if all(isinstance(item, int) for item in nest):
                return iter(nest if nest[0] == -1 else [-1, *nest])  # which is a leaf, as a list is not
            return getattr(type(nest), "_make", type(nest))(map(boxed, nest))

        shapes = boxed(self.state_shape if shape is None else shape)
        try:
            kinds = leaves(self.state_dtype if dtype is None else dtype)
        except NotImplementedError:
            kinds = ["float32"]
        pairs = zip(leaves(shapes), kinds * len(leaves(shapes)))
        like = leaves(batch_ref)[0]
        return rebuilt(
            shapes, (fill_constant_batch_size_like(like, [*n], t, init_value, batch_dim_idx) for n, t in pairs)
        )

    @property
    def state_shape(self) -> Any:
        """The shape of each state, without the batch."""
        raise NotImplementedError(f"{type(self).__name__} must define state_shape, or be given its initial states.")

    @property
    def state_dtype(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define state_dtype.")


class GRUCell(RNNCell):
    """Its state is its output."""

    def __init__(
        self, hidden_size: int, param_attr: Any = None, bias_attr: Any = None, gate_activation: Activation = None,
        activation: Activation = None, dtype: Any = "float32", name: str = "GRUCell",
    ) -> None:  # fmt: skip
        self.hidden_size = hidden_size
        self.gru_unit = BasicGRUUnit(name, hidden_size, param_attr, bias_attr, gate_activation, activation, dtype)

    def call(self, inputs: Any, states: Any) -> Any:  # type: ignore[override]
        return (hidden := self.gru_unit(inputs, states)), hidden

    @property
    def state_shape(self) -> Any:
        return [self.hidden_size]


class LSTMCell(RNNCell):
    """Its states are its output and the cell."""

    def __init__(
        self, hidden_size: int, param_attr: Any = None, bias_attr: Any = None, gate_activation: Activation = None,
        activation: Activation = None, forget_bias: float = 1.0, dtype: Any = "float32", name: str = "LSTMCell",
    ) -> None:  # fmt: skip
        self.hidden_size, options = hidden_size, (param_attr, bias_attr, gate_activation, activation, forget_bias)
        self.lstm_unit = BasicLSTMUnit(name, hidden_size, *options, dtype)

    def call(self, inputs: Any, states: Any) -> Any:  # type: ignore[override]
        hidden, cell = self.lstm_unit(inputs, *states)
        return hidden, [hidden, cell]

    @property
    def state_shape(self) -> Any:
        return [[self.hidden_size], [self.hidden_size]]


def swap_batch_and_time(x: Tensor) -> Tensor:
    return x.transpose([1, 0, *range(2, x.ndim)])


def running_at(lengths: Tensor, by_steps: Tensor) -> Tensor:
    """[steps, batch]: 1 where a step is within the length."""
    steps = tensor.shape(by_steps)[0] if by_steps.shape[0] < 0 else by_steps.shape[0]
    return functional.sequence_mask(lengths.flatten(), steps, "int32").t()


def chosen(condition: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    """`where`, for a condition on the leading axes."""
    return tensor.where(condition[(..., *[None] * (yes.ndim - condition.ndim))], yes, no)


def _scan(step: Callable[..., Any], sequences: Sequence[Tensor], states: Sequence[Tensor]) -> list[Tensor]:
    """`step(items, states)` gives outputs and then new states. The result is each of them, stacked."""
    if in_dynamic_mode():
        history = []
        for items in zip(*[x.unbind() for x in sequences]):
            history.append(step(items, states))
            states = history[-1][len(history[-1]) - len(states) :]
        return [tensor.stack(list(each)) for each in zip(*history)]
    with (loop := StaticRNN()).step():
        memories = [loop.memory(x) for x in states]  # type: ignore[arg-type]
        loop.output(*(results := step([loop.step_input(x) for x in sequences], memories)))  # type: ignore[arg-type]
        for memory, new in zip(memories, results[len(results) - len(states) :]):
            loop.update_memory(memory, new)
    return loop.outputs


def rnn(
    cell: RNNCell, inputs: Any, initial_states: Any = None, sequence_length: Tensor | None = None,
    time_major: bool = False, is_reverse: bool = False, **kwargs: Any,
) -> Any:  # fmt: skip
    """The outputs of all steps, and the last states. Past its `sequence_length`, a row's states stay as they are."""
    sequences, nests = [operand("rnn", "each of inputs", x) for x in leaves(inputs)], list[Any]()
    if initial_states is None:
        initial_states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=int(time_major))
    sequences = sequences if time_major else list(map(swap_batch_and_time, sequences))
    if sequence_length is not None:
        sequences.append(running_at(sequence_length, sequences[0]))

    def step(items: Sequence[Tensor], states: Sequence[Tensor]) -> list[Tensor]:
        outputs, new = cell(rebuilt(inputs, iter(items)), rebuilt(initial_states, iter(states)), **kwargs)
        Arguments("rnn").require(len(leaves(new)) == len(states), "the new states", new, "nested as the old ones")
        nests[:] = outputs, new
        kept = [x if sequence_length is None else chosen(items[-1] > 0, x, old) for x, old in zip(leaves(new), states)]
        return [*leaves(outputs), *kept]

    found = _scan(step, [x.flip(0) if is_reverse else x for x in sequences], leaves(initial_states))
    outputs, states = rebuilt(nests, iter(found))
    outputs = mapped(lambda x: x.flip(0), outputs) if is_reverse else outputs
    return outputs if time_major else mapped(swap_batch_and_time, outputs), mapped(lambda x: x[-1], states)
