"""Recurrent layers: the wrappers that run a cell along a sequence, and the stacked SimpleRNN, GRU and LSTM."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.tensor import scalar
from sampan._engine.ops.basic import in_range
from sampan._engine.ops.shapes import stack, unbind
from sampan.nn.functional import dropout
from sampan.nn.layer._cells import GRUCell, LSTMCell, RNNCellBase, SimpleRNNCell, extent, mapped, state_pair
from sampan.nn.layer._unrolling import as_lengths, unrolled
from sampan.nn.layer.container import LayerList
from sampan.nn.layer.layers import Layer
from sampan.tensor import Tensor
from sampan.tensor._arguments import check_tensor
from sampan.tensor._blaming import explained

__all__ = ["GRU", "LSTM", "RNN", "BiRNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCellBase", "SimpleRNN", "SimpleRNNCell"]
__all__ += ["birnn", "rnn"]


def rnn(
    cell: RNNCellBase,
    inputs: Tensor,
    initial_states: Any = None,
    sequence_length: Tensor | None = None,
    time_major: bool = False,
    is_reverse: bool = False,
    **kwargs: Any,
) -> tuple[Any, Any]:
    """`RNN` as a function."""
    return unrolled(cell, inputs, initial_states, sequence_length, 0 if time_major else 1, bool(is_reverse), kwargs)


def birnn(
    cell_fw: RNNCellBase,
    cell_bw: RNNCellBase,
    inputs: Tensor,
    initial_states: Any = None,
    sequence_length: Tensor | None = None,
    time_major: bool = False,
    **kwargs: Any,
) -> tuple[Any, Any]:
    """`BiRNN` as a function."""
    if isinstance(initial_states, list | tuple) and len(initial_states) != 2:
        raise AssertionError(f"BiRNN: initial_states needs an item per direction, but has {len(initial_states)}.")
    first_fw, first_bw = (None, None) if initial_states is None else initial_states
    out_fw, last_fw = rnn(cell_fw, inputs, first_fw, sequence_length, time_major, False, **kwargs)
    out_bw, last_bw = rnn(cell_bw, inputs, first_bw, sequence_length, time_major, True, **kwargs)
    return mapped(lambda x, y: ops.concat(x, y, axis=x.ndim - 1), out_fw, out_bw), (last_fw, last_bw)


class RNN(Layer):
    """Runs a cell along a sequence, and returns its stacked outputs and its last states."""

    def __init__(self, cell: RNNCellBase, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Tensor | None = None, **kwargs: Any
    ) -> tuple[Any, Any]:
        return rnn(self.cell, inputs, initial_states, sequence_length, self.time_major, self.is_reverse, **kwargs)


class BiRNN(Layer):
    """Runs one cell forwards and another backwards, and joins their outputs along the last axis."""

    def __init__(self, cell_fw: RNNCellBase, cell_bw: RNNCellBase, time_major: bool = False) -> None:
        super().__init__()
        if cell_fw.input_size != cell_bw.input_size:
            raise errors.invalid_argument(
                "BiRNN", f"the cells must have one input_size, but have {cell_fw.input_size} and {cell_bw.input_size}."
            )
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Tensor | None = None, **kwargs: Any
    ) -> tuple[Any, Any]:
        return birnn(self.cell_fw, self.cell_bw, inputs, initial_states, sequence_length, self.time_major, **kwargs)


_CELLS: dict[str, Any] = {
    "LSTM": LSTMCell,
    "GRU": GRUCell,
    "RNN_TANH": SimpleRNNCell,
    "RNN_RELU": functools.partial(SimpleRNNCell, activation="relu"),
}


class RNNBase(LayerList):
    """Layers of one kind of cell, with dropout between them.

    It returns the top layer's outputs, and the last states as [layers * directions, batch, size].
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
    ) -> None:
        super().__init__()
        check, call = Arguments(self), type(self).__name__
        check.choice("mode", mode, *_CELLS)
        check.require(mode == "LSTM" or not proj_size, "proj_size", proj_size, "0 except in an LSTM", AssertionError)
        if direction not in ("forward", "bidirect", "bidirectional"):
            raise errors.invalid_argument(
                call, f"direction must be 'forward', 'bidirect' or 'bidirectional', but is {direction!r}."
            )
        if num_layers < 1 or not 0 <= dropout <= 1:
            raise errors.invalid_argument(
                call, f"num_layers must be at least 1 and dropout between 0 and 1, not {num_layers} and {dropout}."
            )
        self.mode, self.state_components = mode, 2 if mode == "LSTM" else 1
        self.input_size, self.hidden_size, self.proj_size = input_size, hidden_size, proj_size
        self.num_layers, self.num_directions = num_layers, 1 if direction == "forward" else 2
        self.time_major, self.dropout = time_major, dropout
        options = {"weight_ih_attr": weight_ih_attr, "weight_hh_attr": weight_hh_attr}
        options |= {"bias_ih_attr": bias_ih_attr, "bias_hh_attr": bias_hh_attr}
        options |= {"proj_size": proj_size} if proj_size else {}
        for layer in range(num_layers):
            width = self.num_directions * (proj_size or hidden_size) if layer else input_size
            cells = [_CELLS[mode](width, hidden_size, **options) for _ in range(self.num_directions)]
            self.append(RNN(cells[0], False, time_major) if len(cells) == 1 else BiRNN(cells[0], cells[1], time_major))
        self._add_flat_names(
            [kind for kind, attr in (("bias_ih", bias_ih_attr), ("bias_hh", bias_hh_attr)) if attr is not False]
        )

    def _add_flat_names(self, biases: list[str]) -> None:
        """Second names for the cells' parameters, such as weight_ih_l0.

        With a projection or a frozen bias, Paddle deals the names out of step. Its checkpoints depend on that.
        """
        names = [
            f"{kind}_l{layer}{suffix}"
            for layer in range(self.num_layers)
            for suffix in ("", "_reverse")[: self.num_directions]
            for kind in ("weight_ih", "weight_hh", *biases)
        ]
        for name, parameter in zip(names, self.parameters()):
            setattr(self, name, parameter)

    def flatten_parameters(self) -> None:
        """A hint to gather the weights in one block of memory, which these kernels do not need."""

    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        check_tensor(call := type(self).__name__, "inputs", inputs)
        if inputs.ndim != 3:
            layout = "[steps, batch, input_size]" if self.time_major else "[batch, steps, input_size]"
            raise errors.invalid_argument(call, f"inputs must be {layout}, but are {list(inputs.shape)}.")
        time_axis, lengths = 0 if self.time_major else 1, sequence_length
        batch = inputs.shape[1 - time_axis]
        if lengths is not None:
            limit = extent(inputs, time_axis) + 1
            limit = scalar(limit, dtypes.int64) if isinstance(limit, int) else limit
            lengths = in_range(as_lengths(call, lengths, batch), limit, call=call, what="sequence_length")
        firsts, lasts = iter(self._split(initial_states, batch)), []
        for depth, layer in enumerate(self):
            if depth and self.dropout:
                inputs = dropout(inputs, self.dropout, training=self.training)
            outputs = []
            for reverse, cell in enumerate(
                [layer.cell] if self.num_directions == 1 else [layer.cell_fw, layer.cell_bw]
            ):
                first = next(firsts)
                if self.proj_size:
                    first = first or cell.get_initial_states(inputs, dtype=inputs.dtype, batch_dim_idx=1 - time_axis)
                    out, last = unrolled(cell, inputs, first, lengths, time_axis, bool(reverse), {})
                else:
                    out, last = cell._sweep(inputs, first, lengths, time_axis, bool(reverse))
                outputs.append(out)
                lasts.append(last)
            inputs = outputs[0] if len(outputs) == 1 else ops.concat(*outputs, axis=2)
        return inputs, mapped(lambda *states: stack(*states, axis=0), *lasts)

    def _split(self, states: Any, batch: int) -> Sequence[Any]:
        """The first states, or None, of each direction of each layer."""
        count, call = self.num_layers * self.num_directions, type(self).__name__
        if states is None:
            return [None] * count
        if self.state_components == 2:
            states = state_pair(call, states)
        elif not isinstance(states, list | tuple) or len(states) != 1:
            states = [states]
        for name, state, size in zip("hc", states, (self.proj_size or self.hidden_size, self.hidden_size)):
            check_tensor(call, "initial_states", state)
            if not types.same_shape(state._type.shape, (count, batch, size)):
                raise errors.invalid_argument(
                    call,
                    f"the initial {name} must be [layers * directions, batch, size] = {[count, batch, size]}, "
                    f"but is {list(state.shape)}.",
                )
        parts = [unbind(state, axis=0) for state in states]
        return parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))

    def extra_repr(self) -> str:
        defaults = {"num_layers": 1, "time_major": False, "dropout": 0}
        changed = [f"{name}={getattr(self, name)}" for name, usual in defaults.items() if getattr(self, name) != usual]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


class SimpleRNN(RNNBase):
    """Layers of `SimpleRNNCell`. The state is one tensor."""

    @explained
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: str = "tanh",
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        Arguments(self).choice("activation", activation, "tanh", "relu")
        mode, attrs = f"RNN_{activation.upper()}", (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        super().__init__(mode, input_size, hidden_size, num_layers, direction, time_major, dropout, *attrs)
        self.activation = activation


class GRU(RNNBase):
    """Layers of gated recurrent units. The state is one tensor."""

    @explained
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__("GRU", input_size, hidden_size, num_layers, direction, time_major, dropout, *attrs)


class LSTM(RNNBase):
    """Layers of long short-term memory. The states are a pair (h, c)."""

    @explained
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Any = None,
        weight_hh_attr: Any = None,
        bias_ih_attr: Any = None,
        bias_hh_attr: Any = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__("LSTM", input_size, hidden_size, num_layers, direction, time_major, dropout, *attrs, proj_size)
