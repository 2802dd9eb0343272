"""Recurrent cells. A parameter whose attribute is False is frozen: a weight at ones, a bias at zeros."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import errors, types
from sampan._engine.ops.activations import relu
from sampan._engine.ops.extents import shape_of
from sampan._engine.ops.products import matmul, swapped
from sampan._engine.ops.recurrence import gru_cell, recurrence
from sampan._engine.ops.recurrent import lstm, lstm_cell
from sampan._engine.ops.transcendental import tanh
from sampan.framework import get_default_dtype
from sampan.nn.initializer import Constant, Uniform
from sampan.nn.layer.layers import Layer
from sampan.tensor import Tensor, full
from sampan.tensor._arguments import check_tensor
from sampan.tensor._blaming import explained


def mapped(function: Callable[..., Any], *nests: Any) -> Any:
    """Applies a function to the matching leaves of nested lists, tuples and dicts."""
    first = nests[0]
    if isinstance(first, dict):
        return {name: mapped(function, *[nest[name] for nest in nests]) for name in first}
    if not isinstance(first, list | tuple):
        return function(*nests)
    items = [mapped(function, *leaves) for leaves in zip(*nests, strict=True)]
    return getattr(first, "_make", type(first))(items)


def first_leaf(nest: Any) -> Any:
    leaves: list[Any] = []
    mapped(leaves.append, nest)
    return leaves[0]


def state_pair(call: str, states: Any) -> tuple[Any, Any]:
    if not isinstance(states, list | tuple) or len(states) != 2:
        given = f"{len(states)} items" if isinstance(states, list | tuple) else f"a {type(states).__name__}"
        raise errors.invalid_argument(call, f"the states must be a pair of tensors (h, c), not {given}.")
    for state in states:
        check_tensor(call, "each state", state)
    return states[0], states[1]


def extent(x: Tensor, axis: int) -> Any:
    """A number or, where a Program does not know it yet, a variable."""
    return shape_of(x)[axis] if x.shape[axis] == types.UNKNOWN else x.shape[axis]


class RNNCellBase(Layer):
    """A layer that maps one step's inputs and the old states to outputs and new states."""

    def get_initial_states(
        self, batch_ref: Any, shape: Any = None, dtype: Any = None, init_value: float = 0.0, batch_dim_idx: int = 0
    ) -> Any:
        """States filled with `init_value`, nested as `shape` is, for the batch that `batch_ref` holds."""
        batch = extent(first_leaf(batch_ref), batch_dim_idx)
        if dtype is None:
            try:
                dtype = self.state_dtype
            except NotImplementedError:
                dtype = get_default_dtype()

        def fillers(nest: Any) -> Any:
            if isinstance(nest, dict):
                return {name: fillers(item) for name, item in nest.items()}
            if not all(isinstance(item, int) for item in nest):
                return type(nest)(map(fillers, nest))
            return functools.partial(full, [batch, *(nest[1:] if nest[0] == -1 else nest)], init_value)

        nest = fillers(self.state_shape if shape is None else shape)
        if isinstance(dtype, dict) or (isinstance(dtype, list | tuple) and len(dtype) > 1):
            return mapped(lambda fill, own: fill(own), nest, dtype)
        return mapped(lambda fill: fill(first_leaf(dtype)), nest)

    @property
    def state_shape(self) -> Any:
        """The shapes of the states, without the batch."""
        raise NotImplementedError(f"{type(self).__name__} must define state_shape, or be given its initial states.")

    @property
    def state_dtype(self) -> Any:
        """The states' dtype, or one for each."""
        raise NotImplementedError(f"{type(self).__name__} does not define state_dtype.")


class _Cell(RNNCellBase):
    """The four parameters of a built-in cell, with a block of rows for each gate."""

    proj_size = 0

    def __init__(self, input_size: int, hidden_size: int, gates: int, attrs: Sequence[Any], proj_size: int = 0) -> None:
        super().__init__()
        Arguments(self).require(hidden_size > 0, "hidden_size", hidden_size, "greater than 0")
        self.input_size, self.hidden_size, rows = input_size, hidden_size, gates * hidden_size
        shapes = [rows, input_size], [rows, proj_size or hidden_size], [rows], [rows]
        self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh = map(self._parameter, shapes, attrs)

    def _parameter(self, shape: list[int], attr: Any) -> Any:
        is_bias, bound = len(shape) == 1, self.hidden_size**-0.5
        if attr is not False:
            return self.create_parameter(shape, attr, is_bias=is_bias, default_initializer=Uniform(-bound, bound))
        frozen = self.create_parameter(shape, is_bias=is_bias, default_initializer=Constant(0.0 if is_bias else 1.0))
        frozen.stop_gradient = True
        return frozen

    def _states(self, inputs: Any, states: Any) -> Any:
        check_tensor(type(self).__name__, "inputs", inputs)
        return self.get_initial_states(inputs, dtype=inputs.dtype) if states is None else states

    def _sums(self, inputs: Any, hidden: Any) -> tuple[Any, Any]:
        """The input's and the state's shares of the gates' weighted sums."""
        check_tensor(type(self).__name__, "states", hidden)
        own = _product(inputs, swapped(self.weight_ih), self.bias_ih)
        return own, _product(hidden, swapped(self.weight_hh), self.bias_hh)

    def _sweep(self, x: Any, states: Any, lengths: Any, time_axis: int, reverse: bool) -> tuple[Any, Any]:
        """A whole sequence as one op: the outputs and the last states."""
        if states is not None:
            check_tensor("RNN", "initial_states", states)
        weights, mode = (self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh), getattr(self, "activation", "gru")
        return recurrence(x, states, *weights, lengths, mode=mode, time_axis=time_axis, reverse=reverse)[:2]

    @property
    def state_shape(self) -> Any:
        return (self.hidden_size,)

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class SimpleRNNCell(_Cell):
    """tanh or relu of a weighted sum of the input and the state."""

    @explained
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        Arguments(self).choice("activation", activation, "tanh", "relu")
        super().__init__(input_size, hidden_size, 1, (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr))
        self.activation = activation

    def forward(self, inputs: Tensor, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        sums = ops.add(*self._sums(inputs, self._states(inputs, states)))
        hidden = tanh(sums) if self.activation == "tanh" else relu(sums)
        return hidden, hidden

    def extra_repr(self) -> str:
        return super().extra_repr() + ("" if self.activation == "tanh" else f", activation={self.activation}")


class GRUCell(_Cell):
    """One step of a gated recurrent unit. The rows of a weight are the reset, update and candidate gates'."""

    @explained
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, 3, (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr))

    def forward(self, inputs: Tensor, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        hidden = self._states(inputs, states)
        hidden = gru_cell(*self._sums(inputs, hidden), hidden)
        return hidden, hidden


class LSTMCell(_Cell):
    """One step of long short-term memory. The rows of a weight are the input, forget, candidate and output gates'."""

    @explained
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        if not 0 <= proj_size < hidden_size:
            raise errors.invalid_argument(
                "LSTMCell",
                "hidden_size must be greater than 0, and proj_size at least 0 and smaller than hidden_size, "
                f"but they are {hidden_size} and {proj_size}.",
            )
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(input_size, hidden_size, 4, attrs, proj_size)
        self.proj_size = proj_size
        if proj_size:
            self.weight_ho = self._parameter([hidden_size, proj_size], weight_hh_attr)

    def forward(self, inputs: Tensor, states: Sequence[Tensor] | None = None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        hidden, cell = state_pair("LSTMCell", self._states(inputs, states))
        hidden, cell = lstm_cell(ops.add(*self._sums(inputs, hidden)), cell)
        if self.proj_size:
            hidden = _product(hidden, self.weight_ho, None)
        return hidden, (hidden, cell)

    def _sweep(self, x: Any, states: Any, lengths: Any, time_axis: int, reverse: bool) -> tuple[Any, Any]:
        pair = (None, None) if states is None else state_pair("RNN", states)
        biases = [bias for bias in (self.bias_ih, self.bias_hh) if bias is not None]
        weights = (self.weight_ih, self.weight_hh, functools.reduce(ops.add, biases) if biases else None)
        out, *last = lstm(x, *pair, *weights, lengths, time_axis=time_axis, reverse=reverse)[:3]
        return out, tuple(last)

    @property
    def state_shape(self) -> tuple[tuple[int], tuple[int]]:
        return (self.proj_size or self.hidden_size,), (self.hidden_size,)


def _product(x: Any, weight: Any, bias: Any) -> Any:
    """Also for an x with no batch axis."""
    if x.ndim != 1:
        return matmul(x, weight, bias)
    return ops.subscript(matmul(ops.subscript(x, index=(None,)), weight, bias), index=(0,))
