"""The simpler layers."""

from __future__ import annotations

from typing import Any

from sampan import nn
from sampan.compat.nn import functional
from sampan.framework import get_default_dtype
from sampan.framework._places import PlaceLike
from sampan.tensor import Tensor
from sampan.tensor._arguments import DTypeLike


class Linear(nn.Layer):
    """input @ weight.T + bias. Both start uniform within 1 / sqrt(in_features)."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype or get_default_dtype())
        self.in_features, self.out_features = in_features, out_features
        self.weight = self.create_parameter([out_features, in_features], None, dtype, False, self._start(), device)
        self.bias = self.create_parameter([out_features], None, dtype, True, self._start(), device) if bias else None

    def _start(self) -> Any:
        bound = self.in_features**-0.5 if self.in_features else 0.0
        return nn.initializer.Uniform(-bound, bound)

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            self._start()(parameter)

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"


class Softmax(nn.Layer):
    """See `paddle.softmax`."""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        return functional.softmax(input, self.dim)

    def extra_repr(self) -> str:
        return f"dim={self.dim}"


class Unfold(nn.Unfold):
    """See `paddle.compat.nn.functional.unfold`."""

    def __init__(self, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> None:
        super().__init__(kernel_size, dilation, padding, stride)

    def forward(self, input: Tensor) -> Tensor:
        return functional.unfold(input, self.kernel_sizes, self.dilations, self.paddings, self.strides)


class _AvgPool(nn.Layer):
    _pool: Any

    def __init__(
        self, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False,
        count_include_pad: bool = True, divisor_override: int | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, kernel_size if stride is None else stride, padding
        self.ceil_mode, self.count_include_pad, self.divisor_override = ceil_mode, count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Tensor:
        options: dict[str, Any] = {"ceil_mode": self.ceil_mode, "exclusive": not self.count_include_pad}
        if self.divisor_override is not None:
            options["divisor_override"] = self.divisor_override
        return type(self)._pool(input, self.kernel_size, self.stride, self.padding, **options)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class AvgPool1D(_AvgPool):
    """Average pooling of sequences, in which padding counts by default."""

    _pool = nn.functional.avg_pool1d

    def __init__(
        self, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)


class AvgPool2D(_AvgPool):
    """Average pooling of images, in which padding counts by default."""

    _pool = nn.functional.avg_pool2d


class AvgPool3D(_AvgPool):
    """Average pooling of volumes, in which padding counts by default."""

    _pool = nn.functional.avg_pool3d
