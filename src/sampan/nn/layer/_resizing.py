"""Layers that resize images, or cut them into patches. The public names belong to `common`."""

from __future__ import annotations

from typing import Any

from sampan.nn.functional._patches import fold, unfold
from sampan.nn.functional._resizing import Scales, Sizes, interpolate
from sampan.nn.functional._windows import Size
from sampan.nn.layer._settings import Alias, describe
from sampan.nn.layer.layers import Layer
from sampan.tensor import Tensor
from sampan.tensor._calling import api


class _Resize(Layer):
    def __init__(self, size: Sizes, scale_factor: Scales, data_format: str | None, name: str | None) -> None:
        super().__init__()
        self.size, self.scale_factor, self.data_format, self.name = size, scale_factor, data_format, name

    def _described(self, **options: Any) -> str:
        target = {"size": self.size} if self.scale_factor is None else {"scale_factor": self.scale_factor}
        return describe(self.name, **target, **options, data_format=self.data_format)

    def extra_repr(self) -> str:
        return self._described()


class Upsample(_Resize):
    """See `paddle.nn.functional.interpolate`."""

    def __init__(
        self,
        size: Sizes = None,
        scale_factor: Scales = None,
        mode: str = "nearest",
        align_corners: bool = False,
        align_mode: int = 0,
        data_format: str | None = None,
        recompute_scale_factor: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(size, scale_factor, data_format, name)
        self.mode, self.align_corners, self.align_mode = mode.lower(), align_corners, align_mode
        self.recompute_scale_factor = recompute_scale_factor

    def forward(self, x: Tensor) -> Tensor:
        alignment = self.align_corners, int(self.align_mode), self.data_format
        return interpolate(x, self.size, self.scale_factor, self.mode, *alignment, self.recompute_scale_factor)

    def extra_repr(self) -> str:
        return self._described(mode=self.mode, align_corners=self.align_corners, align_mode=self.align_mode)


class _Upsampling2D(_Resize):
    _mode: str

    def __init__(
        self, size: Sizes = None, scale_factor: Scales = None, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__([size, size] if isinstance(size, int) else size, scale_factor, data_format, name)

    @api
    def forward(self, x: Tensor) -> Tensor:
        return interpolate(x, self.size, self.scale_factor, self._mode, self._mode == "bilinear", 0, self.data_format)


class UpsamplingNearest2D(_Upsampling2D):
    """Resizes images by repeating pixels."""

    _mode = "nearest"


class UpsamplingBilinear2D(_Upsampling2D):
    """Resizes images bilinearly, with their corners aligned."""

    _mode = "bilinear"


class _Patches(Layer):
    def __init__(
        self, kernel_sizes: Size, dilations: Size = 1, paddings: Size = 0, strides: Size = 1, name: str | None = None
    ) -> None:
        super().__init__()
        self.kernel_sizes, self.dilations, self.paddings, self.strides = kernel_sizes, dilations, paddings, strides
        self.name = name

    def extra_repr(self) -> str:
        sizes = self.kernel_sizes
        return describe(
            self.name, kernel_size=sizes, dilation=self.dilations, padding=self.paddings, stride=self.strides
        )


class Unfold(_Patches):
    """See `paddle.nn.functional.unfold`."""

    def forward(self, input: Tensor) -> Tensor:
        return unfold(input, self.kernel_sizes, self.strides, self.paddings, self.dilations)


class Fold(_Patches):
    """See `paddle.nn.functional.fold`."""

    output_size, kernel_size = Alias("output_sizes"), Alias("kernel_sizes")
    stride, padding, dilation = Alias("strides"), Alias("paddings"), Alias("dilations")

    @api
    def __init__(
        self,
        output_sizes: Size,
        kernel_sizes: Size,
        dilations: Size = 1,
        paddings: Size = 0,
        strides: Size = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_sizes, dilations, paddings, strides, name)
        self.output_sizes = output_sizes

    def forward(self, input: Tensor) -> Tensor:
        return fold(input, self.output_sizes, self.kernel_sizes, self.strides, self.paddings, self.dilations)
