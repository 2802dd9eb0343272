"""Layers as functions: each call makes its parameters and adds its ops to the default programs."""

from __future__ import annotations

import contextlib
import contextvars
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import dtypes, errors, types
from sampan.base.layer_helper import _activated
from sampan.framework._mode import static_builder
from sampan.nn import functional, initializer
from sampan.nn._param_attr import ParamAttr, make_parameter
from sampan.nn.functional._arguments import channel_axis
from sampan.nn.functional._windows import per_axis
from sampan.static._inputs import required_builder
from sampan.tensor import Tensor
from sampan.tensor._calling import named
from sampan.utils import unique_name

__all__ = [
    "batch_norm", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose", "embedding", "fc", "group_norm",
    "instance_norm", "layer_norm", "prelu",
]  # fmt: skip


class _Layer:
    def __init__(self, call: str, name: str, x: Tensor) -> None:
        self.call, self.name, self.x = call, name, x

    def extents(self, axes: Sequence[int], x: Tensor | None = None) -> list[int]:
        """Those that a parameter's shape depends on."""
        shape = (self.x if x is None else x).shape
        if not axes or not all(0 <= axis < len(shape) and shape[axis] != types.UNKNOWN for axis in axes):
            raise errors.invalid_argument(self.call, f"axes {list(axes)} of the input {list(shape)} must be known.")
        return [shape[axis] for axis in axes]

    def channels(self, data_format: str) -> int:
        return self.extents([channel_axis(self.call, data_format, self.x.ndim)])[0]

    def weight(self, attr: Any, shape: Sequence[int], default: Any = None, dtype: Any = None) -> Any:
        return make_parameter(self.name, shape, dtype or self.x.dtype, attr, False, default)

    def bias(self, attr: Any, size: int, dtype: Any = None) -> Any:
        return make_parameter(self.name, [size], dtype or self.x.dtype, attr, True, None)

    def scale_and_shift(self, scale_attr: Any, shift_attr: Any, size: int, dtype: Any = None) -> tuple[Any, Any]:
        return self.weight(scale_attr, [size], initializer.Constant(1.0), dtype), self.bias(shift_attr, size, dtype)

    def activated(self, x: Tensor, act: str | None) -> Tensor:
        return _activated(self.call, x, act)


# Set for Paddle 1.x, whose layer functions also ran at once, on parameters made for the one call.
_in_any_mode = contextvars.ContextVar("in_any_mode", default=False)


@contextlib.contextmanager
def _layer(call: str, name: str | None, x: Any) -> Iterator[_Layer]:
    if _in_any_mode.get() and static_builder() is None:
        yield _Layer(call, name or unique_name.generate(call), x)
        return
    builder = required_builder(call)
    Arguments(call).require(isinstance(x, Tensor), "the input", x, "a Variable", TypeError)
    with builder.layer(call, name) as label:
        yield _Layer(call, label, x)


def _first_axis(call: str, name: str, axis: int, x: Tensor) -> int:
    Arguments(call).require(-x.ndim <= axis < x.ndim, name, axis, f"an axis of a tensor of shape {list(x.shape)}")
    return axis % x.ndim


def fc(
    x: Tensor | Sequence[Tensor], size: int, num_flatten_dims: int = 1, weight_attr: Any = None, bias_attr: Any = None,
    activation: str | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """A linear map of all the axes after the first `num_flatten_dims`. Several inputs each get a weight, and add up."""
    inputs: list[Any] = list(x) if isinstance(x, list | tuple) and x else [x]
    attrs = list(weight_attr) if isinstance(weight_attr, list | tuple) else [weight_attr] * len(inputs)
    Arguments("fc").require(len(attrs) == len(inputs), "weight_attr", weight_attr, "one, or one for each input")
    with _layer("fc", name, inputs[0]) as layer:
        rows, weights = [], []
        for each, attr in zip(inputs, attrs):
            kept = _first_axis("fc", "num_flatten_dims", num_flatten_dims, each)
            weights.append(layer.weight(attr, [math.prod(layer.extents(range(kept, each.ndim), each)), size]))
            rows.append(each if kept == each.ndim - 1 else each.flatten(kept))
        out = functional.linear(rows[0], weights[0], layer.bias(bias_attr, size))
        for row, weight in zip(rows[1:], weights[1:]):
            out = out + functional.linear(row, weight)
        return layer.activated(out, activation)


def embedding(
    input: Tensor, size: Sequence[int], is_sparse: bool = False, is_distributed: bool = False,
    padding_idx: int | None = None, param_attr: Any = None, dtype: Any = "float32",
) -> Tensor:  # fmt: skip
    """The rows that `input` names of a new table of shape `size`."""
    if is_distributed:
        raise errors.unimplemented("embedding", "is_distributed=True is not supported.")
    with _layer("embedding", None, input) as layer:
        return functional.embedding(input, layer.weight(param_attr, size, dtype=dtype), padding_idx, sparse=is_sparse)


def _for_filters(call: str, channels: int, window: Sequence[int]) -> initializer.Normal:
    fan_in = channels * math.prod(window)
    Arguments(call).require(fan_in > 0, "the input's channels and filter_size", (channels, window), "positive")
    return initializer.Normal(0.0, math.sqrt(2 / fan_in))


def _convolution(rank: int, usual_format: str) -> Callable[..., Tensor]:
    call = f"conv{rank}d"

    def function(
        input: Tensor, num_filters: int, filter_size: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1,
        groups: int | None = None, param_attr: Any = None, bias_attr: Any = None, use_cudnn: bool = True,
        act: str | None = None, name: str | None = None, data_format: str = usual_format,
    ) -> Tensor:  # fmt: skip
        with _layer(call, name, input) as layer:
            channels, window = layer.channels(data_format), per_axis(call, "filter_size", filter_size, rank)
            groups = 1 if groups is None else groups
            Arguments(call).require(groups > 0 and channels % groups == 0, "groups", groups, f"a divisor of {channels}")
            default = _for_filters(call, channels, window)
            weight = layer.weight(param_attr, [num_filters, channels // groups, *window], default)
            bias = layer.bias(bias_attr, num_filters)
            out = getattr(functional, call)(input, weight, bias, stride, padding, dilation, groups, data_format)
            return layer.activated(out, act)

    return named(function, call, "A convolution with new filters.")


def _transposed(rank: int, usual_format: str) -> Callable[..., Tensor]:
    call = f"conv{rank}d_transpose"

    def function(
        input: Tensor, num_filters: int, output_size: Any = None, filter_size: Any = None, padding: Any = 0,
        stride: Any = 1, dilation: Any = 1, groups: int | None = None, param_attr: Any = None, bias_attr: Any = None,
        use_cudnn: bool = True, act: str | None = None, name: str | None = None, data_format: str = usual_format,
    ) -> Tensor:  # fmt: skip
        with _layer(call, name, input) as layer:
            if filter_size is None:
                Arguments(call).require(output_size is not None, "output_size", None, "given if filter_size is not")
                first = 2 if channel_axis(call, data_format, input.ndim) == 1 else 1
                given = {"output_size": output_size, "stride": stride, "dilation": dilation}
                columns = [per_axis(call, label, value, rank) for label, value in given.items()]
                pads = [padding] * rank if isinstance(padding, int) else padding
                Arguments(call).require(len(pads) == rank, "padding", pads, "one per axis if filter_size is not given")
                filter_size = [
                    (wanted - (extent - 1) * step + 2 * pad - 1) // gap + 1
                    for wanted, step, gap, pad, extent in zip(*columns, pads, layer.extents(range(first, first + rank)))
                ]
            groups, window = groups or 1, per_axis(call, "filter_size", filter_size, rank)
            weight = layer.weight(param_attr, [layer.channels(data_format), num_filters // groups, *window])
            out = getattr(functional, call)(
                input, weight, layer.bias(bias_attr, num_filters), stride=stride, padding=padding, dilation=dilation,
                groups=groups, output_size=output_size, data_format=data_format,
            )  # fmt: skip
            return layer.activated(out, act)

    return named(function, call, "A transposed convolution with new filters, whose size `output_size` may imply.")


conv2d, conv3d = _convolution(2, "NCHW"), _convolution(3, "NCDHW")
conv2d_transpose, conv3d_transpose = _transposed(2, "NCHW"), _transposed(3, "NCDHW")


def batch_norm(
    input: Tensor, act: str | None = None, is_test: bool = False, momentum: float = 0.9, epsilon: float = 1e-05,
    param_attr: Any = None, bias_attr: Any = None, data_layout: str = "NCHW", in_place: bool = False,
    name: str | None = None, moving_mean_name: str | None = None, moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True, use_global_stats: bool = False,
) -> Tensor:  # fmt: skip
    """Normalizes each channel by the batch's statistics or, with `is_test` or `use_global_stats`, by running ones."""
    with _layer("batch_norm", name, input) as layer:
        size, dtype = layer.channels(data_layout), dtypes.float32 if input.dtype in dtypes.HALVES else None
        weight, bias = layer.scale_and_shift(param_attr, bias_attr, size, dtype)
        options: dict[str, Any] = {"trainable": False, "do_model_average": do_model_average_for_mean_and_var}
        mean, variance = (
            layer.weight(ParamAttr(label, initializer.Constant(start), **options), [size], dtype=dtype)
            for label, start in ((moving_mean_name, 0.0), (moving_variance_name, 1.0))
        )
        training = not (is_test or use_global_stats)
        out = functional.batch_norm(input, mean, variance, weight, bias, training, momentum, epsilon, data_layout)
        return layer.activated(out, act)


def layer_norm(
    input: Tensor, scale: bool = True, shift: bool = True, begin_norm_axis: int = 1, epsilon: float = 1e-05,
    param_attr: Any = None, bias_attr: Any = None, act: str | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Normalizes over the axes from `begin_norm_axis` on."""
    with _layer("layer_norm", name, input) as layer:
        shape = layer.extents(range(_first_axis(layer.call, "begin_norm_axis", begin_norm_axis, input), input.ndim))
        weight, bias = layer.scale_and_shift(scale and param_attr, shift and bias_attr, math.prod(shape))
        return layer.activated(functional.layer_norm(input, shape, weight, bias, epsilon), act)


def group_norm(
    input: Tensor, groups: int, epsilon: float = 1e-05, param_attr: Any = None, bias_attr: Any = None,
    act: str | None = None, data_layout: str = "NCHW", name: str | None = None,
) -> Tensor:  # fmt: skip
    """Normalizes each sample over each group of channels."""
    with _layer("group_norm", name, input) as layer:
        weight, bias = layer.scale_and_shift(param_attr, bias_attr, layer.channels(data_layout))
        return layer.activated(functional.group_norm(input, groups, epsilon, weight, bias, data_layout), act)


def instance_norm(
    input: Tensor, epsilon: float = 1e-05, param_attr: Any = None, bias_attr: Any = None, name: str | None = None
) -> Tensor:
    """Normalizes each channel of each sample."""
    with _layer("instance_norm", name, input) as layer:
        size = layer.channels("NCHW")
        return functional.group_norm(input, size, epsilon, *layer.scale_and_shift(param_attr, bias_attr, size))


def prelu(x: Tensor, mode: str, param_attr: Any = None, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """A leaky ReLU that learns its slope: one for "all", or one for each "channel" or each "element" of a sample."""
    Arguments("prelu").choice("mode", mode, "all", "channel", "element")
    with _layer("prelu", name, x) as layer:
        start = initializer.Constant(0.25)
        if mode == "element":
            return (x > 0).where(x, x * layer.weight(param_attr, [1, *layer.extents(range(1, x.ndim))], start))
        slope = layer.weight(param_attr, [1 if mode == "all" else layer.channels(data_format)], start)
        return functional.prelu(x, slope, data_format)
