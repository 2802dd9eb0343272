"""Convolutions and their transposes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sampan._engine.core import errors, views
from sampan._engine.core.tensor import Tensor as _Tensor
from sampan._engine.ops import convolution as ops
from sampan._engine.ops.shapes import expand, reshape
from sampan.nn.functional._windows import as_pads, channels_first, channels_last, is_channels_last, natural, per_axis
from sampan.tensor._calling import api

if TYPE_CHECKING:
    from sampan.nn.functional._windows import Padding, Size
    from sampan.tensor import Tensor

__all__ = ["conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose"]


def _settings(
    call: str, rank: int, stride: Any, padding: Any, dilation: Any, groups: Any, last: bool
) -> dict[str, Any]:
    """The ops' attributes."""
    pads, dilations = as_pads(call, padding, rank, last), per_axis(call, "dilation", dilation, rank)
    return {
        "strides": per_axis(call, "stride", stride, rank),
        "pads": pads,
        "dilations": (1,) * rank if pads == "same" else dilations,  # Paddle's rule, which trained weights rely on
        "groups": natural(call, "groups", groups),
    }


def _prepare_weight(call: str, weight: Any, rank: int) -> None:
    if not isinstance(weight, _Tensor) or weight.ndim != rank + 2:
        found = list(weight.shape) if isinstance(weight, _Tensor) else type(weight).__name__
        raise errors.invalid_argument(call, f"the weight must be a {rank + 2}-D Tensor, but is {found}.")
    if weight.persistable:  # type: ignore[attr-defined]
        # Its gradient and its optimizer state follow, so no step has to transpose any of them.
        views.prefer_order(weight, (*range(2, rank + 2), 1, 0))


def _as_vector(call: str, bias: Any, filters: int) -> Any:
    """Paddle also takes one number for all the filters, and a bias with axes of extent 1 around it."""
    if bias is None:
        return None
    if not isinstance(bias, _Tensor):
        raise errors.invalid_argument(call, f"the bias must be a Tensor or None, not {type(bias).__name__}.")
    if bias._type.shape == (filters,) or bias._type.size not in (1, filters):
        return bias
    return expand(reshape(bias, shape=(-1,)), shape=(filters,))


def _convolve(
    rank: int, x: Any, weight: Any, bias: Any, stride: Any, padding: Any, dilation: Any, groups: Any, data_format: str
) -> Any:
    call = f"conv{rank}d"
    last = is_channels_last(call, data_format, rank)
    x, settings = channels_first(call, x, rank, last), _settings(call, rank, stride, padding, dilation, groups, last)
    _prepare_weight(call, weight, rank)
    out = ops.conv(x, weight, _as_vector(call, bias, weight._type.shape[0]), **settings)
    return channels_last(out) if last else out


def _update_padding_nd(padding: Any, channel_last: bool, num_dims: int) -> tuple[list[int], str]:
    """Padding as `_conv_nd` takes it. Model libraries that subclass the convolution layers call both."""
    pads = as_pads("conv", padding, num_dims, channel_last)
    if isinstance(padding, str) or isinstance(pads, str):
        return [0] * num_dims, padding.upper()
    numbers = [amount for pair in pads for amount in pair]
    return numbers[::2] if numbers[::2] == numbers[1::2] else numbers, "EXPLICIT"


def _conv_nd(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    padding_algorithm: str | None = None,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    channel_dim: int = 1,
    op_type: str = "conv2d",
    use_cudnn: bool = True,
    name: str | None = None,
) -> Any:
    """`channel_dim`, `op_type` and `use_cudnn` only repeat what the other arguments say, or choose a kernel."""
    padding = padding_algorithm if padding_algorithm in ("SAME", "VALID") else padding
    return _convolve(len(data_format) - 2, x, weight, bias, stride, padding, dilation, groups, data_format)


def _convolve_transposed(
    rank: int,
    x: Any,
    weight: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    output_padding: Any,
    dilation: Any,
    groups: Any,
    output_size: Any,
    data_format: str,
) -> Any:
    call = f"conv{rank}d_transpose"
    last = is_channels_last(call, data_format, rank)
    x, settings = channels_first(call, x, rank, last), _settings(call, rank, stride, padding, dilation, groups, last)
    _prepare_weight(call, weight, rank)
    extra = per_axis(call, "output_padding", output_padding, rank)
    if output_size is not None:
        if any(extra):
            raise errors.invalid_argument(call, "give output_size or output_padding, but not both.")
        sizes, strides = per_axis(call, "output_size", output_size, rank), settings["strides"]
        _, least = ops.transposed_extents(
            x._type.shape, weight._type.shape, strides, settings["pads"], settings["dilations"]
        )
        extra = tuple(size - extent for size, extent in zip(sizes, least, strict=True))
        if not all(0 <= more < step for more, step in zip(extra, strides, strict=True)):
            raise errors.invalid_argument(
                call,
                f"output_size {list(sizes)} must be at least {list(least)}, and exceed that by less than the stride "
                f"{list(strides)}.",
            )
    bias = _as_vector(call, bias, weight._type.shape[1] * settings["groups"])
    out = ops.conv_transpose(x, weight, bias, **settings, extra=extra)
    return channels_last(out) if last else out


@api
def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: int = 1,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """Cross-correlates x with a weight of shape [filters, channels / groups, length]."""
    return _convolve(1, x, weight, bias, stride, padding, dilation, groups, data_format)


@api
def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Cross-correlates x with a weight of shape [filters, channels / groups, height, width]."""
    return _convolve(2, x, weight, bias, stride, padding, dilation, groups, data_format)


@api
def conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Cross-correlates x with a weight of shape [filters, channels / groups, depth, height, width]."""
    return _convolve(3, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv1d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
    output_size: Size | None = None,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv1d`, with a weight of shape [channels, filters / groups, length]."""
    return _convolve_transposed(
        1, x, weight, bias, stride, padding, output_padding, dilation, groups, output_size, data_format
    )


def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
    output_size: Size | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv2d`, with a weight of shape [channels, filters / groups, height, width]."""
    return _convolve_transposed(
        2, x, weight, bias, stride, padding, output_padding, dilation, groups, output_size, data_format
    )


def conv3d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
    output_size: Size | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv3d`, with a weight of shape [channels, filters / groups, depth, height, width]."""
    return _convolve_transposed(
        3, x, weight, bias, stride, padding, output_padding, dilation, groups, output_size, data_format
    )
