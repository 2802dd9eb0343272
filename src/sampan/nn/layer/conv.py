"""Convolution layers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from sampan._engine.core import errors
from sampan.nn.functional import conv
from sampan.nn.functional._windows import as_pads, is_channels_last, natural, per_axis
from sampan.nn.functional.common import pad
from sampan.nn.initializer import Normal
from sampan.nn.layer.layers import Layer
from sampan.tensor._calling import api

if TYPE_CHECKING:
    from sampan.nn.functional._windows import Padding, Size
    from sampan.tensor import Tensor

__all__ = ["Conv1D", "Conv1DTranspose", "Conv2D", "Conv2DTranspose", "Conv3D", "Conv3DTranspose"]


class _ConvNd(Layer):
    """The base of them all. Its arguments and attributes are Paddle's, since model libraries subclass it."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        transposed: bool,
        dims: int,
        stride: Size = 1,
        padding: Padding = 0,
        padding_mode: str = "zeros",
        output_padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(dtype=dtype)
        call, rank, self._rank, self._transposed = type(self).__name__, dims, dims, transposed
        if weight_attr is False:
            raise AssertionError(f"{call}: weight_attr cannot be False, since a convolution needs its weight.")
        if padding_mode not in (modes := ("zeros", "reflect", "replicate", "circular")):
            raise errors.invalid_argument(call, f"padding_mode must be one of {modes}, but is {padding_mode!r}.")
        if padding_mode != "zeros" and not isinstance(padding, int):
            raise errors.invalid_type(call, f"padding_mode={padding_mode!r} needs an int padding, not {padding!r}.")
        last = is_channels_last(call, data_format, rank)
        as_pads(call, padding, rank, last)
        inner = padding if padding_mode == "zeros" else 0
        self._updated_padding, self._padding_algorithm = conv._update_padding_nd(inner, last, rank)
        self._reversed_padding_repeated_twice = None if padding_mode == "zeros" else [padding] * (2 * rank)
        self._in_channels = in_channels = natural(call, "in_channels", in_channels)
        self._out_channels = out_channels = natural(call, "out_channels", out_channels)
        self._groups = groups = natural(call, "groups", groups)
        if not groups or in_channels % groups or out_channels % groups:
            raise errors.invalid_argument(
                call, f"groups={groups} must divide both in_channels={in_channels} and out_channels={out_channels}."
            )
        self._kernel_size = list(per_axis(call, "kernel_size", kernel_size, rank))
        self._stride = list(per_axis(call, "stride", stride, rank))
        self._dilation = list(per_axis(call, "dilation", dilation, rank))
        self._padding, self._padding_mode, self.output_padding = padding, padding_mode, output_padding
        self._param_attr, self._bias_attr, self._data_format = weight_attr, bias_attr, data_format
        depthwise = rank == 2 and 1 < groups == in_channels
        self._channel_dim, self._op_type = rank + 1 if last else 1, f"{'depthwise_' * depthwise}conv{rank}d"
        self._device, self._use_cudnn = device, False

        if self._transposed:
            shape, initializer = [in_channels, out_channels // groups], None
        else:
            shape = [out_channels, in_channels // groups]
            initializer = Normal(0.0, math.sqrt(2 / max(in_channels * math.prod(self._kernel_size), 1)))
        self.weight = self.create_parameter(
            shape + self._kernel_size, weight_attr, dtype, default_initializer=initializer, device=device
        )
        self.bias = self.create_parameter([out_channels], bias_attr, dtype, is_bias=True, device=device)

    def extra_repr(self) -> str:
        ones = [1] * self._rank
        settings = [
            ("kernel_size", self._kernel_size, None),
            ("stride", self._stride, ones),
            ("padding", self._padding, 0),
            ("padding_mode", self._padding_mode, "zeros"),
            ("output_padding", self.output_padding, 0),
            ("dilation", self._dilation, ones),
            ("groups", self._groups, 1),
            ("data_format", self._data_format, None),
        ]
        shown = [f"{name}={value}" for name, value, default in settings if value != default]
        return ", ".join([str(self._in_channels), str(self._out_channels), *shown])


class _Conv(_ConvNd):
    @api
    def forward(self, x: Tensor) -> Tensor:
        padding: Any = self._padding
        if self._padding_mode != "zeros":
            x, padding = pad(x, [padding] * 2 * self._rank, self._padding_mode, data_format=self._data_format), 0
        return conv._convolve(
            self._rank,
            x,
            self.weight,
            self.bias,
            self._stride,
            padding,
            self._dilation,
            self._groups,
            self._data_format,
        )


class _ConvTranspose(_ConvNd):
    def forward(self, x: Tensor, output_size: Size | None = None) -> Tensor:
        extra = self.output_padding if output_size is None else 0
        return conv._convolve_transposed(
            self._rank,
            x,
            self.weight,
            self.bias,
            self._stride,
            self._padding,
            extra,
            self._dilation,
            self._groups,
            output_size,
            self._data_format,
        )


class Conv1D(_Conv):
    """A learned `conv1d`."""

    _rank = 1

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Padding = 0,
        dilation: Size = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
    ) -> None:
        window = (kernel_size, False, self._rank, stride, padding, padding_mode, 0, dilation, groups)
        attrs = (weight_attr, False if bias is False else bias_attr)
        super().__init__(in_channels, out_channels, *window, *attrs, data_format, device, dtype)


class Conv2D(_Conv):
    """A learned `conv2d`."""

    _rank = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Padding = 0,
        dilation: Size = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        window = (kernel_size, False, self._rank, stride, padding, padding_mode, 0, dilation, groups)
        attrs = (weight_attr, False if bias is False else bias_attr)
        super().__init__(in_channels, out_channels, *window, *attrs, data_format, device, dtype)


class Conv3D(_Conv):
    """A learned `conv3d`."""

    _rank = 3

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Padding = 0,
        dilation: Size = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCDHW",
    ) -> None:
        window = (kernel_size, False, self._rank, stride, padding, padding_mode, 0, dilation, groups)
        attrs = (weight_attr, False if bias is False else bias_attr)
        super().__init__(in_channels, out_channels, *window, *attrs, data_format, device, dtype)


class Conv1DTranspose(_ConvTranspose):
    """A learned `conv1d_transpose`."""

    _rank = 1

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Padding = 0,
        output_padding: Size = 0,
        groups: int = 1,
        dilation: Size = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
    ) -> None:
        window = (kernel_size, True, self._rank, stride, padding, "zeros", output_padding, dilation, groups)
        super().__init__(in_channels, out_channels, *window, weight_attr, bias_attr, data_format)


class Conv2DTranspose(_ConvTranspose):
    """A learned `conv2d_transpose`."""

    _rank = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Padding = 0,
        output_padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        window = (kernel_size, True, self._rank, stride, padding, "zeros", output_padding, dilation, groups)
        super().__init__(in_channels, out_channels, *window, weight_attr, bias_attr, data_format)


class Conv3DTranspose(_ConvTranspose):
    """A learned `conv3d_transpose`."""

    _rank = 3

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Padding = 0,
        output_padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCDHW",
    ) -> None:
        window = (kernel_size, True, self._rank, stride, padding, "zeros", output_padding, dilation, groups)
        super().__init__(in_channels, out_channels, *window, weight_attr, bias_attr, data_format)
