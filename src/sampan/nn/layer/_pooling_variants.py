"""Power-average and fractional pooling, and unpooling. The public names belong to `pooling`."""

from __future__ import annotations

from typing import Any

from sampan.nn.functional import _pooling_variants as variants
from sampan.nn.functional._windows import Padding, Size
from sampan.nn.layer._settings import Alias, describe
from sampan.nn.layer.layers import Layer
from sampan.tensor import Tensor
from sampan.tensor._calling import api


class _Windowed(Layer):
    _rank: int
    ksize = Alias("kernel_size")

    def __init__(self, kernel_size: Size, stride: Any, padding: Any, data_format: str, name: str | None) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.data_format, self.name = data_format, name


class _LPPool(_Windowed):
    def __init__(self, norm_type: float, ceil_mode: bool, *window: Any) -> None:
        super().__init__(*window)
        self.norm_type, self.ceil_mode = float(norm_type), ceil_mode
        if isinstance(self.padding, bool):  # PyTorch has ceil_mode in this place
            self.padding, self.ceil_mode = 0, self.padding or ceil_mode

    @api
    def forward(self, x: Tensor) -> Tensor:
        window = self.ksize, self.stride, self.padding, self.ceil_mode
        return variants._lp_pool(self._rank, x, self.norm_type, *window, self.data_format)

    def extra_repr(self) -> str:
        return describe(
            None, norm_type=self.norm_type, kernel_size=self.ksize, stride=self.stride, padding=self.padding
        )


class _MaxUnPool(_Windowed):
    def __init__(self, output_size: Size | None, *window: Any) -> None:
        super().__init__(*window)
        self.output_size = output_size

    @api
    def forward(self, x: Tensor, indices: Tensor, output_size: Size | None = None) -> Tensor:
        size = self.output_size if output_size is None else output_size
        return variants._unpool(self._rank, x, indices, self.ksize, self.stride, self.padding, self.data_format, size)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class _Fractional(Layer):
    def __init__(
        self,
        output_size: Size,
        kernel_size: Size | None = None,
        random_u: float | None = None,
        return_mask: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._output_size, self._kernel_size, self._random_u = output_size, kernel_size, random_u
        self._return_mask, self._name = return_mask, name

    def extra_repr(self) -> str:
        return describe(None, output_size=self._output_size, return_mask=self._return_mask)


class LPPool1D(_LPPool):
    """See `paddle.nn.functional.lp_pool1d`."""

    _rank = 1

    def __init__(
        self,
        norm_type: float,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(norm_type, ceil_mode, kernel_size, stride, padding, data_format, name)


class LPPool2D(_LPPool):
    """See `paddle.nn.functional.lp_pool2d`."""

    _rank = 2

    def __init__(
        self,
        norm_type: float,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            norm_type, ceil_mode, kernel_size, kernel_size if stride is None else stride, padding, data_format, name
        )


class MaxUnPool1D(_MaxUnPool):
    """See `paddle.nn.functional.max_unpool1d`."""

    _rank = 1

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        data_format: str = "NCL",
        output_size: Size | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(output_size, kernel_size, stride, padding, data_format, name)


class MaxUnPool2D(_MaxUnPool):
    """See `paddle.nn.functional.max_unpool2d`."""

    _rank = 2

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        data_format: str = "NCHW",
        output_size: Size | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(output_size, kernel_size, stride, padding, data_format, name)


class MaxUnPool3D(_MaxUnPool):
    """See `paddle.nn.functional.max_unpool3d`."""

    _rank = 3

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        data_format: str = "NCDHW",
        output_size: Size | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(output_size, kernel_size, stride, padding, data_format, name)


class FractionalMaxPool2D(_Fractional):
    """See `paddle.nn.functional.fractional_max_pool2d`."""

    def forward(self, x: Tensor) -> Any:
        return variants.fractional_max_pool2d(
            x, self._output_size, self._kernel_size, self._random_u, self._return_mask
        )


class FractionalMaxPool3D(_Fractional):
    """See `paddle.nn.functional.fractional_max_pool3d`."""

    def forward(self, x: Tensor) -> Any:
        return variants.fractional_max_pool3d(
            x, self._output_size, self._kernel_size, self._random_u, self._return_mask
        )
