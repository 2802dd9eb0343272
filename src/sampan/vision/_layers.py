"""The layers of `vision.ops`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from sampan import Tensor, nn
from sampan._checks import Arguments
from sampan.nn.functional._windows import per_axis
from sampan.vision._sampling import Size, deform_conv2d, psroi_pool, roi_align, roi_pool


class ConvNormActivation(nn.Sequential):
    """A convolution, a norm and an activation. By default it keeps the size, and has a bias only without a norm."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any = 3,
        stride: Any = 1,
        padding: Any = None,
        groups: int = 1,
        norm_layer: Callable[..., nn.Layer] | None = nn.BatchNorm2D,
        activation_layer: Callable[..., nn.Layer] | None = nn.ReLU,
        dilation: int = 1,
        bias: bool | None = None,
    ) -> None:
        padding = (kernel_size - 1) // 2 * dilation if padding is None else padding
        bias = norm_layer is None if bias is None else bias
        conv = nn.Conv2D(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias_attr=bias)
        layers = [conv, norm_layer and norm_layer(out_channels), activation_layer and activation_layer()]
        super().__init__(*[layer for layer in layers if layer is not None])


class DeformConv2D(nn.Layer):
    """`deform_conv2d` with its weight and bias. The offsets and the mask are inputs."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        deformable_groups: int = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        check = Arguments(self)
        check.require(weight_attr is not False, "weight_attr", weight_attr, "a ParamAttr or None", AssertionError)
        check.require(
            groups > 0 and in_channels % groups == 0, "groups", groups, f"a divisor of {in_channels} channels"
        )
        self._in_channels, self._out_channels = in_channels, out_channels
        self._deformable_groups, self._groups = deformable_groups, groups
        sizes = {"kernel_size": kernel_size, "stride": stride, "padding": padding, "dilation": dilation}
        self._kernel_size, self._stride, self._padding, self._dilation = (
            list(per_axis("DeformConv2D", name, value, 2)) for name, value in sizes.items()
        )
        check.require(min(self._kernel_size) > 0, "kernel_size", kernel_size, "positive")
        check.count("in_channels", in_channels)
        start = nn.initializer.Normal(0.0, math.sqrt(2 / (in_channels * math.prod(self._kernel_size))))
        shape = [out_channels, in_channels // groups, *self._kernel_size]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=start)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        window = self._stride, self._padding, self._dilation
        return deform_conv2d(x, offset, self.weight, self.bias, *window, self._deformable_groups, self._groups, mask)


class _RegionPool(nn.Layer):
    def __init__(self, output_size: int | Sequence[int], spatial_scale: float = 1.0) -> None:
        super().__init__()
        self._output_size, self._spatial_scale = output_size, spatial_scale


class RoIAlign(_RegionPool):
    """`roi_align` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor, aligned: bool = True) -> Tensor:
        return roi_align(x, boxes, boxes_num, self._output_size, self._spatial_scale, aligned=aligned)


class RoIPool(_RegionPool):
    """`roi_pool` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return roi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}, spatial_scale={self._spatial_scale}"


class PSRoIPool(nn.Layer):
    """`psroi_pool` as a layer."""

    def __init__(self, output_size: Size, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return psroi_pool(x, boxes, boxes_num, self.output_size, self.spatial_scale)
