"""Layers on sequences: tensors whose rows are divided by a LoD. They work in Programs only."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan.fluid._mode import building, symbolic
from sampan.fluid.layer_helper import LayerHelper
from sampan.fluid.layers._calls import constant, layer, operand, operands
from sampan.nn import functional
from sampan.tensor import Tensor, zeros

__all__ = [
    "sequence_concat", "sequence_conv", "sequence_enumerate", "sequence_expand", "sequence_expand_as",
    "sequence_first_step", "sequence_last_step", "sequence_mask", "sequence_pad", "sequence_pool", "sequence_reshape",
    "sequence_reverse", "sequence_scatter", "sequence_slice", "sequence_softmax", "sequence_unpad",
]  # fmt: skip


def _helper(call: str, x: Any, kind: str | None = None, padded: bool = False, **options: Any) -> LayerHelper:
    """For a layer on `x`, which only a Program can have unless it is `padded`. Parameters are named after `kind`."""
    operand(call, "the input", x)
    if not padded:
        building(call)
        symbolic(call, "the input", x)
    helper = LayerHelper(kind or call, **options)
    helper.layer_type = call
    return helper


def _add(helper: LayerHelper, type_: str, inputs: dict[str, Any], outputs: str = "Out", /, **attrs: Any) -> Any:
    from sampan.fluid import _sequences  # it brings the code generator with it

    return _sequences.add(helper, type_, inputs, outputs, **attrs)


def _plain(call: str, name: str | None, inputs: dict[str, Any], outputs: str = "Out", /, **attrs: Any) -> Any:
    """A layer that is one op of its own name."""
    return _add(_helper(call, next(iter(inputs.values())), name=name), call, inputs, outputs, **attrs)


def _as_padded(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Applies a function of [batch, steps, ...] to sequences."""
    padded, lengths = sequence_pad(x, zeros([1], x.dtype))
    return _plain("sequence_unpad", None, {"X": function(padded), "Length": lengths, "Like": x})


def _positive(call: str, name: str, value: Any) -> int:
    Arguments(call).require(hasattr(value, "__index__") and value > 0, name, value, "a positive integer")
    return int(value)


def sequence_conv(
    input: Tensor, num_filters: int, filter_size: int = 3, filter_stride: int = 1, padding: bool = True,
    padding_start: int | None = None, bias_attr: Any = None, param_attr: Any = None, act: str | None = None,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """Maps the `filter_size` rows from `padding_start` on, by default around each row. Outside a sequence are zeros.

    As in Paddle, the result has as many rows whatever `padding` says.
    """
    helper = _helper(call := "sequence_conv", input, name=name, param_attr=param_attr, bias_attr=bias_attr, act=act)
    size = _positive(call, "filter_size", filter_size)
    weight = helper.create_parameter(helper.param_attr, [size * input.shape[1], num_filters], input.dtype)
    first = -(size // 2) if padding_start is None else padding_start
    attrs = {"contextLength": size, "contextStart": first, "contextStride": filter_stride}
    out = _add(helper, call, {"X": input, "Filter": weight}, **attrs)
    return helper.append_activation(helper.append_bias_op(out))


def sequence_softmax(input: Tensor, use_cudnn: bool = False, name: str | None = None) -> Tensor:
    """The softmax over each sequence, whose rows are single numbers."""
    return _plain("sequence_softmax", name, {"X": input})


def sequence_pool(input: Tensor, pool_type: str, is_test: bool = False, pad_value: float = 0.0) -> Tensor:
    """A row for each sequence: its "average", "sum", "max", "first" or "last", or by "sqrt" the sum over the root of
    its length. An empty one gives `pad_value`."""
    return _plain("sequence_pool", None, {"X": input}, pooltype=pool_type.upper(), pad_value=float(pad_value))


def sequence_first_step(input: Tensor) -> Tensor:
    """The first row of each sequence."""
    return sequence_pool(input, "first")


def sequence_last_step(input: Tensor) -> Tensor:
    """The last row of each sequence."""
    return sequence_pool(input, "last")


def sequence_concat(input: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Joins the inputs' first sequences, then their second ones, and so on."""
    listed = operands(call := "sequence_concat", "input", input)
    Arguments(call).require(len(listed) > 1, "input", input, "a list of at least two Variables")
    return _add(_helper(call, listed[0], name=name), call, {"X": listed})


def sequence_slice(input: Tensor, offset: Tensor, length: Tensor, name: str | None = None) -> Tensor:
    """Of sequence i, `length[i]` rows from `offset[i]` on."""
    return _plain("sequence_slice", name, {"X": input, "Offset": offset, "Length": length})


def sequence_expand(x: Tensor, y: Tensor, ref_level: int = -1, name: str | None = None) -> Tensor:
    """Repeats each sequence of `x`, or each row if it has none, by the lengths in a level of `y`."""
    return _plain("sequence_expand", name, {"X": x, "Y": y}, ref_level=ref_level)


def sequence_expand_as(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Repeats row i of `x` for each row of sequence i of `y`."""
    return _plain("sequence_expand_as", name, {"X": x, "Y": y})


def sequence_pad(x: Tensor, pad_value: Tensor, maxlen: int | None = None, name: str | None = None) -> Any:
    """The sequences as [batch, maxlen, ...], by default as long as the longest, and their lengths."""
    steps = -1 if maxlen in (None, -1) else _positive("sequence_pad", "maxlen", maxlen)
    return _plain("sequence_pad", name, {"X": x, "PadValue": pad_value}, "Out Length", padded_length=steps)


def sequence_unpad(x: Tensor, length: Tensor, name: str | None = None) -> Tensor:
    """Sequences of the first `length[i]` steps of each `x[i]`."""
    return _plain("sequence_unpad", name, {"X": x, "Length": length})


def sequence_reshape(input: Tensor, new_dim: int) -> Tensor:
    """Cuts the numbers of each sequence into rows of `new_dim`."""
    return _plain("sequence_reshape", None, {"X": input}, new_dim=_positive("sequence_reshape", "new_dim", new_dim))


def sequence_scatter(input: Tensor, index: Tensor, updates: Tensor, name: str | None = None) -> Tensor:
    """Adds sequence i of `updates` to row i of `input`, at the columns in sequence i of `index`."""
    return _plain("sequence_scatter", name, {"X": input, "Ids": index, "Updates": updates})


def sequence_enumerate(input: Tensor, win_size: int, pad_value: int = 0, name: str | None = None) -> Tensor:
    """For each id, it and the next of its sequence, `win_size` in all."""
    size = _positive("sequence_enumerate", "win_size", win_size)
    return _plain("sequence_enumerate", name, {"X": input}, win_size=size, pad_value=pad_value)


@layer
def sequence_mask(x: Tensor, maxlen: Any = None, dtype: Any = "int64", name: str | None = None) -> Tensor:
    """Adds an axis of `maxlen`, by default the greatest length, along which x ones are followed by zeros."""
    return constant(functional.sequence_mask(x, None if isinstance(maxlen, int) and maxlen < 0 else maxlen, dtype))


def sequence_reverse(x: Tensor, name: str | None = None) -> Tensor:
    """Each sequence backwards."""
    return _plain("sequence_reverse", name, {"X": x}, "Y")
