"""Convolutions and pools as layer objects."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan.fluid.layers._calls import activated
from sampan.fluid.layers._windows import _check_pool, _pooled
from sampan.nn import Layer, functional
from sampan.nn.functional._windows import per_axis
from sampan.static.nn.common import _for_filters
from sampan.tensor import Tensor
from sampan.tensor._blaming import explained

__all__ = ["Conv2D", "Conv2DTranspose", "Conv3D", "Conv3DTranspose", "Pool2D"]


class _Convolution(Layer):
    _function: str  # in nn.functional

    @explained
    def __init__(
        self, num_channels: int, num_filters: int, filter_size: Any, stride: Any = 1, padding: Any = 0,
        dilation: Any = 1, groups: int | None = None, param_attr: Any = None, bias_attr: Any = None,
        use_cudnn: bool = True, act: str | None = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        check, groups = Arguments(self).require, groups or 1
        check(param_attr is not False, "param_attr", False, "an attribute or None", AssertionError)
        check(num_channels % groups == 0, "groups", groups, f"a divisor of {num_channels}")
        window = per_axis(type(self).__name__, "filter_size", filter_size, int(self._function[4]))
        self._num_channels, self._num_filters, self._filter_size = num_channels, num_filters, filter_size
        self._stride, self._padding, self._dilation, self._groups, self._act = stride, padding, dilation, groups, act
        if self._function.endswith("transpose"):
            shape, start = [num_channels, num_filters // groups], None
        else:
            shape = [num_filters, num_channels // groups]
            start = _for_filters(type(self).__name__, num_channels, window)
        self.weight = self.create_parameter([*shape, *window], param_attr, dtype, default_initializer=start)
        self.bias = self.create_parameter([num_filters], bias_attr, dtype, is_bias=True)

    def _convolve(self, x: Tensor, **options: Any) -> Tensor:
        out = getattr(functional, self._function)(
            x, self.weight, self.bias, self._stride, self._padding, dilation=self._dilation, groups=self._groups,
            **options,
        )  # fmt: skip
        return activated(self._function, out, self._act)

    def forward(self, input: Tensor) -> Tensor:
        return self._convolve(input)


class Conv2D(_Convolution):
    """A convolution of images, then the activation that `act` names."""

    _function = "conv2d"


class Conv3D(_Convolution):
    """`Conv2D` for volumes."""

    _function = "conv3d"


class Conv2DTranspose(_Convolution):
    """A transposed convolution of images. `output_size` picks among the sizes that the stride allows."""

    _function = "conv2d_transpose"

    @explained
    def __init__(
        self, num_channels: int, num_filters: int, filter_size: Any, output_size: Any = None, padding: Any = 0,
        stride: Any = 1, dilation: Any = 1, groups: int | None = None, param_attr: Any = None, bias_attr: Any = None,
        use_cudnn: bool = True, act: str | None = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        window = filter_size, stride, padding, dilation, groups
        super().__init__(num_channels, num_filters, *window, param_attr, bias_attr, use_cudnn, act, dtype)
        self._output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return self._convolve(input, output_size=self._output_size)


class Conv3DTranspose(_Convolution):
    """A transposed convolution of volumes."""

    _function = "conv3d_transpose"

    @explained
    def __init__(
        self, num_channels: int, num_filters: int, filter_size: Any, padding: Any = 0, stride: Any = 1,
        dilation: Any = 1, groups: int | None = None, param_attr: Any = None, bias_attr: Any = None,
        use_cudnn: bool = True, act: str | None = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        window = filter_size, stride, padding, dilation, groups
        super().__init__(num_channels, num_filters, *window, param_attr, bias_attr, use_cudnn, act, dtype)


class Pool2D(Layer):
    """`fluid.layers.pool2d` with fixed options."""

    def __init__(
        self, pool_size: Any = -1, pool_type: str = "max", pool_stride: Any = 1, pool_padding: Any = 0,
        global_pooling: bool = False, use_cudnn: bool = True, ceil_mode: bool = False, exclusive: bool = True,
        data_format: str = "NCHW",
    ) -> None:  # fmt: skip
        _check_pool("Pool2D", pool_size, pool_type, global_pooling)
        super().__init__()
        self._pool_size, self._pool_type, self._global_pooling = pool_size, pool_type, global_pooling
        self._pool_stride, self._pool_padding = pool_stride, pool_padding
        self._ceil_mode, self._exclusive, self._data_format = ceil_mode, exclusive, data_format

    def forward(self, input: Tensor) -> Tensor:
        window = self._pool_size, self._pool_type, self._pool_stride, self._pool_padding
        return _pooled(2, input, *window, self._global_pooling, self._ceil_mode, self._exclusive, self._data_format)
