"""Pooling layers. Each holds the arguments of the function of the same name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sampan.nn.functional import pooling
from sampan.nn.layer._pooling_variants import (
    FractionalMaxPool2D,
    FractionalMaxPool3D,
    LPPool1D,
    LPPool2D,
    MaxUnPool1D,
    MaxUnPool2D,
    MaxUnPool3D,
)
from sampan.nn.layer._settings import Alias
from sampan.nn.layer.layers import Layer
from sampan.tensor._calling import api

if TYPE_CHECKING:
    from sampan.nn.functional._windows import Padding, Size
    from sampan.tensor import Tensor

__all__ = [
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool2D",
    "AdaptiveAvgPool3D",
    "AdaptiveMaxPool1D",
    "AdaptiveMaxPool2D",
    "AdaptiveMaxPool3D",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "FractionalMaxPool2D",
    "FractionalMaxPool3D",
    "LPPool1D",
    "LPPool2D",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "MaxUnPool1D",
    "MaxUnPool2D",
    "MaxUnPool3D",
]


class _Sliding(Layer):
    def __init__(
        self, kernel_size: Size, stride: Size | None, padding: Padding, ceil_mode: bool, name: str | None
    ) -> None:
        super().__init__()
        self.kernel_size = self.ksize = kernel_size
        self.stride, self.padding, self.ceil_mode, self.name = stride, padding, ceil_mode, name

    def extra_repr(self) -> str:
        return f"kernel_size={self.ksize}, stride={self.stride}, padding={self.padding}"


class _Adaptive(Layer):
    _output_size, _data_format, _name = Alias("output_size"), Alias("data_format"), Alias("name")

    def __init__(self, output_size: Size, name: str | None = None) -> None:
        super().__init__()
        self.output_size, self.name = output_size, name

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class _AdaptiveMax(_Adaptive):
    _return_mask = return_indices = Alias("return_mask")

    @api
    def __init__(self, output_size: Size, return_mask: bool = False, name: str | None = None) -> None:
        super().__init__(output_size, name)
        self.return_mask = return_mask

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, return_mask={self.return_mask}"


class MaxPool1D(_Sliding):
    """The maximum of each window over a sequence."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.return_mask = return_mask

    def forward(self, input: Tensor) -> Any:
        return pooling.max_pool1d(input, self.kernel_size, self.stride, self.padding, self.return_mask, self.ceil_mode)


class MaxPool2D(_Sliding):
    """The maximum of each window over an image."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.return_mask, self.data_format = return_mask, data_format

    def forward(self, x: Tensor) -> Any:
        return pooling.max_pool2d(
            x, self.ksize, self.stride, self.padding, self.return_mask, self.ceil_mode, self.data_format
        )


class MaxPool3D(_Sliding):
    """The maximum of each window over a volume."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.return_mask, self.data_format = return_mask, data_format

    def forward(self, x: Tensor) -> Any:
        return pooling.max_pool3d(
            x, self.ksize, self.stride, self.padding, self.return_mask, self.ceil_mode, self.data_format
        )


class AvgPool1D(_Sliding):
    """The mean of each window over a sequence."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        exclusive: bool = True,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.exclusive = exclusive

    def forward(self, x: Tensor) -> Tensor:
        return pooling.avg_pool1d(x, self.kernel_size, self.stride, self.padding, self.exclusive, self.ceil_mode)


class AvgPool2D(_Sliding):
    """The mean of each window over an image."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.exclusive, self.divisor, self.data_format = exclusive, divisor_override, data_format

    def forward(self, x: Tensor) -> Tensor:
        return pooling.avg_pool2d(
            x, self.ksize, self.stride, self.padding, self.ceil_mode, self.exclusive, self.divisor, self.data_format
        )


class AvgPool3D(_Sliding):
    """The mean of each window over a volume."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, name)
        self.exclusive, self.divisor, self.data_format = exclusive, divisor_override, data_format

    def forward(self, x: Tensor) -> Tensor:
        return pooling.avg_pool3d(
            x, self.ksize, self.stride, self.padding, self.ceil_mode, self.exclusive, self.divisor, self.data_format
        )


class AdaptiveMaxPool1D(_AdaptiveMax):
    """Shrinks a sequence to `output_size` by taking maxima."""

    def forward(self, input: Tensor) -> Any:
        return pooling.adaptive_max_pool1d(input, self.output_size, self.return_mask)


class AdaptiveMaxPool2D(_AdaptiveMax):
    """Shrinks an image to `output_size` by taking maxima."""

    @api
    def forward(self, x: Tensor) -> Any:
        return pooling.adaptive_max_pool2d(x, self.output_size, self.return_mask)


class AdaptiveMaxPool3D(_AdaptiveMax):
    """Shrinks a volume to `output_size` by taking maxima."""

    @api
    def forward(self, x: Tensor) -> Any:
        return pooling.adaptive_max_pool3d(x, self.output_size, self.return_mask)


class AdaptiveAvgPool1D(_Adaptive):
    """Shrinks a sequence to `output_size` by taking means."""

    def forward(self, input: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2D(_Adaptive):
    """Shrinks an image to `output_size` by taking means."""

    def __init__(self, output_size: Size, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(output_size, name)
        self.data_format = data_format

    @api
    def forward(self, x: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool2d(x, self.output_size, self.data_format)


class AdaptiveAvgPool3D(_Adaptive):
    """Shrinks a volume to `output_size` by taking means."""

    def __init__(self, output_size: Size, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(output_size, name)
        self.data_format = data_format

    @api
    def forward(self, x: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool3d(x, self.output_size, self.data_format)
