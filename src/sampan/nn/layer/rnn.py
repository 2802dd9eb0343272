"""Recurrent layers: cells, the wrappers that run a cell along a sequence, and the stacked LSTM."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from sampan._engine import ops
from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.tensor import scalar
from sampan._engine.ops.basic import in_range, select
from sampan._engine.ops.extents import shape_of
from sampan._engine.ops.logic import less_than
from sampan._engine.ops.products import matmul, swapped
from sampan._engine.ops.recurrent import lstm, lstm_cell
from sampan._engine.ops.shapes import EVERYTHING, stack, unbind
from sampan.framework import get_default_dtype
from sampan.nn.functional import dropout
from sampan.nn.initializer import Constant, Uniform
from sampan.nn.layer.container import LayerList
from sampan.nn.layer.layers import Layer
from sampan.tensor import Tensor, full
from sampan.tensor._arguments import check_tensor

__all__ = ["LSTM", "RNN", "BiRNN", "LSTMCell", "RNNCellBase"]


def _mapped(function: Callable[..., Any], *nests: Any) -> Any:
    """Applies a function to the matching leaves of nested lists, tuples and dicts."""
    first = nests[0]
    if isinstance(first, dict):
        return {name: _mapped(function, *[nest[name] for nest in nests]) for name in first}
    if not isinstance(first, list | tuple):
        return function(*nests)
    items = [_mapped(function, *leaves) for leaves in zip(*nests, strict=True)]
    return getattr(first, "_make", type(first))(items)


def _first_leaf(nest: Any) -> Any:
    leaves: list[Any] = []
    _mapped(leaves.append, nest)
    return leaves[0]


def _state_pair(call: str, states: Any) -> tuple[Any, Any]:
    if not isinstance(states, list | tuple) or len(states) != 2:
        given = f"{len(states)} items" if isinstance(states, list | tuple) else f"a {type(states).__name__}"
        raise errors.invalid_argument(call, f"the states must be a pair of tensors (h, c), not {given}.")
    for state in states:
        check_tensor(call, "each state", state)
    return states[0], states[1]


def _lengths(call: str, lengths: Any, batch: int) -> Any:
    check_tensor(call, "sequence_length", lengths)
    if lengths.dtype not in dtypes.INDICES or not types.same_shape(lengths._type.shape, (batch,)):
        raise errors.invalid_argument(
            call, f"sequence_length must be int32 or int64 with shape [batch] = [{batch}], but is {lengths._type}."
        )
    return ops.cast(lengths, dtype=dtypes.int64)


def _extent(x: Tensor, axis: int) -> Any:
    """A number or, where a Program does not know it yet, a variable."""
    return shape_of(x)[axis] if x.shape[axis] == types.UNKNOWN else x.shape[axis]


class RNNCellBase(Layer):
    """A layer that maps one step's inputs and the old states to outputs and new states."""

    def get_initial_states(
        self, batch_ref: Any, shape: Any = None, dtype: Any = None, init_value: float = 0.0, batch_dim_idx: int = 0
    ) -> Any:
        """States filled with `init_value`, nested as `shape` is, for the batch that `batch_ref` holds."""
        batch = _extent(_first_leaf(batch_ref), batch_dim_idx)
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
            return _mapped(lambda fill, own: fill(own), nest, dtype)
        return _mapped(lambda fill: fill(_first_leaf(dtype)), nest)

    @property
    def state_shape(self) -> Any:
        """The shapes of the states, without the batch."""
        raise NotImplementedError(f"{type(self).__name__} must define state_shape, or be given its initial states.")

    @property
    def state_dtype(self) -> Any:
        """The states' dtype, or one for each."""
        raise NotImplementedError(f"{type(self).__name__} does not define state_dtype.")


class LSTMCell(RNNCellBase):
    """One step of long short-term memory. The rows of a weight are the input, forget, candidate and output gates'.

    An attribute of False freezes its parameter: a weight at ones, a bias at zeros.
    """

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
        super().__init__()
        if not 0 <= proj_size < hidden_size:
            raise errors.invalid_argument(
                "LSTMCell",
                "hidden_size must be greater than 0, and proj_size at least 0 and smaller than hidden_size, "
                f"but they are {hidden_size} and {proj_size}.",
            )
        self.input_size, self.hidden_size, self.proj_size = input_size, hidden_size, proj_size
        self.weight_ih = self._parameter([4 * hidden_size, input_size], weight_ih_attr)
        self.weight_hh = self._parameter([4 * hidden_size, proj_size or hidden_size], weight_hh_attr)
        self.bias_ih = self._parameter([4 * hidden_size], bias_ih_attr)
        self.bias_hh = self._parameter([4 * hidden_size], bias_hh_attr)
        if proj_size:
            self.weight_ho = self._parameter([hidden_size, proj_size], weight_hh_attr)

    def _parameter(self, shape: list[int], attr: Any) -> Any:
        is_bias, bound = len(shape) == 1, self.hidden_size**-0.5
        if attr is not False:
            return self.create_parameter(shape, attr, is_bias=is_bias, default_initializer=Uniform(-bound, bound))
        frozen = self.create_parameter(shape, is_bias=is_bias, default_initializer=Constant(0.0 if is_bias else 1.0))
        frozen.stop_gradient = True
        return frozen

    def forward(self, inputs: Tensor, states: Sequence[Tensor] | None = None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        check_tensor("LSTMCell", "inputs", inputs)
        if states is None:
            states = self.get_initial_states(inputs, dtype=inputs.dtype)
        hidden, cell = _state_pair("LSTMCell", states)
        sums = ops.add(
            _product(inputs, swapped(self.weight_ih), self.bias_ih),
            _product(hidden, swapped(self.weight_hh), self.bias_hh),
        )
        hidden, cell = lstm_cell(sums, cell)
        if self.proj_size:
            hidden = _product(hidden, self.weight_ho, None)
        return hidden, (hidden, cell)

    def _sweep(self, x: Any, hidden: Any, cell: Any, lengths: Any, time_axis: int, reverse: bool) -> Any:
        """A whole sequence as one op: the outputs, the last hidden state and the last cell."""
        biases = [bias for bias in (self.bias_ih, self.bias_hh) if bias is not None]
        weights = (self.weight_ih, self.weight_hh, functools.reduce(ops.add, biases) if biases else None)
        return lstm(x, hidden, cell, *weights, lengths, time_axis=time_axis, reverse=reverse)[:3]

    @property
    def state_shape(self) -> tuple[tuple[int], tuple[int]]:
        return (self.proj_size or self.hidden_size,), (self.hidden_size,)

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


def _product(x: Any, weight: Any, bias: Any) -> Any:
    """Also for an x with no batch axis."""
    if x.ndim != 1:
        return matmul(x, weight, bias)
    return ops.subscript(matmul(ops.subscript(x, index=(None,)), weight, bias), index=(0,))


def _is_plain_lstm(cell: Any) -> bool:
    """Whether nothing could tell one op over the sequence from a call of the cell per step."""
    customised = type(cell) is not LSTMCell or "forward" in vars(cell)
    return not (customised or cell.proj_size or cell._forward_pre_hooks or cell._forward_post_hooks)


def _unrolled(cell: Any, inputs: Any, states: Any, lengths: Any, time_axis: int, reverse: bool, kwargs: Any) -> Any:
    """Past a row's length its state stands still, but its outputs are whatever the cell gives."""
    first = _first_leaf(inputs)
    check_tensor("RNN", "inputs", first)
    if _is_plain_lstm(cell) and first is inputs and first.ndim == 3 and lengths is None and not kwargs:
        pair = (None, None) if states is None else _state_pair("RNN", states)
        outputs, *last = cell._sweep(inputs, *pair, None, time_axis, reverse)
        return outputs, tuple(last)
    if first.ndim > 1 and first.shape[time_axis] == types.UNKNOWN:
        raise errors.unimplemented("RNN", "a cell is unrolled, so a Program must know the number of steps.")
    if first.ndim < 2 or first.shape[time_axis] == 0:
        raise errors.invalid_argument("RNN", f"inputs need a batch axis and at least one step, but are {first._type}.")
    if states is None:
        states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=1 - time_axis)
    if lengths is not None:
        lengths = _lengths("RNN", lengths, first.shape[1 - time_axis])
    direction = -1 if reverse else 1
    feeds = _mapped(lambda x: iter(unbind(x, axis=time_axis)[::direction]), inputs)
    history = []
    for step in range(first.shape[time_axis])[::direction]:
        outputs, new = cell(_mapped(next, feeds), states, **kwargs)
        history.append(outputs)
        if lengths is not None:
            new = _mapped(functools.partial(_by_row, less_than(scalar(step, dtypes.int64), lengths)), new, states)
        states = new
    return _mapped(lambda *steps: stack(*steps, axis=time_axis), *history[::direction]), states


def _by_row(condition: Any, yes: Any, no: Any) -> Any:
    return select(ops.subscript(condition, index=(EVERYTHING, *[None] * (yes.ndim - 1))), yes, no)


class RNN(Layer):
    """Runs a cell along a sequence, and returns its stacked outputs and its last states."""

    def __init__(self, cell: RNNCellBase, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Tensor | None = None, **kwargs: Any
    ) -> tuple[Any, Any]:
        time_axis = 0 if self.time_major else 1
        return _unrolled(self.cell, inputs, initial_states, sequence_length, time_axis, bool(self.is_reverse), kwargs)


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
        if isinstance(initial_states, list | tuple) and len(initial_states) != 2:
            raise AssertionError(f"BiRNN: initial_states needs an item per direction, but has {len(initial_states)}.")
        first_fw, first_bw = (None, None) if initial_states is None else initial_states
        time_axis = 0 if self.time_major else 1
        out_fw, last_fw = _unrolled(self.cell_fw, inputs, first_fw, sequence_length, time_axis, False, kwargs)
        out_bw, last_bw = _unrolled(self.cell_bw, inputs, first_bw, sequence_length, time_axis, True, kwargs)
        return _mapped(lambda x, y: ops.concat(x, y, axis=x.ndim - 1), out_fw, out_bw), (last_fw, last_bw)


class LSTM(LayerList):
    """Layers of long short-term memory, with dropout between them.

    It returns the top layer's outputs and the last states (h, c), each [layers * directions, batch, size].
    """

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
        super().__init__()
        if direction not in ("forward", "bidirect", "bidirectional"):
            raise errors.invalid_argument(
                "LSTM", f"direction must be 'forward', 'bidirect' or 'bidirectional', but is {direction!r}."
            )
        if num_layers < 1 or not 0 <= dropout <= 1:
            raise errors.invalid_argument(
                "LSTM", f"num_layers must be at least 1 and dropout between 0 and 1, not {num_layers} and {dropout}."
            )
        self.mode, self.state_components = "LSTM", 2
        self.input_size, self.hidden_size, self.proj_size = input_size, hidden_size, proj_size
        self.num_layers, self.num_directions = num_layers, 1 if direction == "forward" else 2
        self.time_major, self.dropout = time_major, dropout
        attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        for layer in range(num_layers):
            width = self.num_directions * (proj_size or hidden_size) if layer else input_size
            cells = [LSTMCell(width, hidden_size, *attrs, proj_size) for _ in range(self.num_directions)]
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
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        check_tensor("LSTM", "inputs", inputs)
        if inputs.ndim != 3:
            layout = "[steps, batch, input_size]" if self.time_major else "[batch, steps, input_size]"
            raise errors.invalid_argument("LSTM", f"inputs must be {layout}, but are {list(inputs.shape)}.")
        time_axis, lengths = 0 if self.time_major else 1, sequence_length
        batch = inputs.shape[1 - time_axis]
        if lengths is not None:
            limit = _extent(inputs, time_axis) + 1
            limit = scalar(limit, dtypes.int64) if isinstance(limit, int) else limit
            lengths = in_range(_lengths("LSTM", lengths, batch), limit, call="LSTM", what="sequence_length")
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
                    out, last = _unrolled(cell, inputs, first, lengths, time_axis, bool(reverse), {})
                else:
                    out, *last = cell._sweep(inputs, *first or (None, None), lengths, time_axis, bool(reverse))
                outputs.append(out)
                lasts.append(last)
            inputs = outputs[0] if len(outputs) == 1 else ops.concat(*outputs, axis=2)
        hidden, cell = (stack(*states, axis=0) for states in zip(*lasts, strict=True))
        return inputs, (hidden, cell)

    def _split(self, states: Any, batch: int) -> Sequence[Any]:
        """A pair (h, c), or None, for each direction of each layer."""
        count = self.num_layers * self.num_directions
        if states is None:
            return [None] * count
        pair = _state_pair("LSTM", states)
        for name, state, size in zip("hc", pair, (self.proj_size or self.hidden_size, self.hidden_size), strict=True):
            if not types.same_shape(state._type.shape, (count, batch, size)):
                raise errors.invalid_argument(
                    "LSTM",
                    f"the initial {name} must be [layers * directions, batch, size] = {[count, batch, size]}, "
                    f"but is {list(state.shape)}.",
                )
        return list(zip(*[unbind(state, axis=0) for state in pair], strict=True))

    def extra_repr(self) -> str:
        defaults = {"num_layers": 1, "time_major": False, "dropout": 0}
        changed = [f"{name}={getattr(self, name)}" for name, usual in defaults.items() if getattr(self, name) != usual]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])
