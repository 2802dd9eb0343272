"""Normalization as layer objects."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sampan import nn
from sampan._checks import Arguments
from sampan.fluid.initializer import Constant, Normal
from sampan.fluid.layers._calls import activated, constant
from sampan.fluid.layers._norms import _over_spectral_norm
from sampan.framework._mode import static_builder
from sampan.nn import Layer, functional
from sampan.tensor import Tensor
from sampan.tensor._blaming import explained

__all__ = ["BatchNorm", "GroupNorm", "InstanceNorm", "LayerNorm", "SpectralNorm"]


def _scale_and_shift(layer: Layer, size: int, scale_attr: Any, shift_attr: Any, dtype: Any) -> tuple[Any, Any]:
    scale = layer.create_parameter([size], scale_attr, dtype, default_initializer=Constant(1.0))
    return scale, layer.create_parameter([size], shift_attr, dtype, is_bias=True)


class BatchNorm(nn.BatchNorm):
    """Batch normalization of any rank. As in 1.x, `is_test` counts only in a Program: in dygraph, call `eval()`."""

    def __init__(
        self, num_channels: int, act: str | None = None, is_test: bool = False, momentum: float = 0.9,
        epsilon: float = 1e-05, param_attr: Any = None, bias_attr: Any = None, dtype: Any = "float32",
        data_layout: str = "NCHW", in_place: bool = False, moving_mean_name: str | None = None,
        moving_variance_name: str | None = None, do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False, trainable_statistics: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            num_channels, None, is_test and static_builder() is not None, momentum, epsilon, param_attr, bias_attr,
            dtype, data_layout, in_place, moving_mean_name, moving_variance_name, do_model_average_for_mean_and_var,
            use_global_stats, trainable_statistics,
        )  # fmt: skip
        self._activation = act

    def forward(self, input: Tensor) -> Tensor:
        return activated("BatchNorm", super().forward(input), self._activation)


class InstanceNorm(Layer):
    """Normalizes each channel of each sample."""

    def __init__(
        self, num_channels: int, epsilon: float = 1e-05, param_attr: Any = None, bias_attr: Any = None,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        self._epsilon = epsilon
        self.scale, self.bias = _scale_and_shift(self, num_channels, param_attr, bias_attr, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return functional.instance_norm(input, weight=self.scale, bias=self.bias, eps=self._epsilon)


class LayerNorm(Layer):
    """Normalizes over the last axes, whose extents are `normalized_shape`."""

    def __init__(
        self, normalized_shape: Any, scale: bool = True, shift: bool = True, epsilon: float = 1e-05,
        param_attr: Any = None, bias_attr: Any = None, act: str | None = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        self._normalized_shape = (
            list(normalized_shape) if isinstance(normalized_shape, Sequence) else [normalized_shape]
        )
        self._epsilon, self._act, size = epsilon, act, math.prod(self._normalized_shape)
        self.weight, self.bias = _scale_and_shift(
            self, size, bool(scale) and param_attr, bool(shift) and bias_attr, dtype
        )

    def forward(self, input: Tensor) -> Tensor:
        out = functional.layer_norm(input, self._normalized_shape, self.weight, self.bias, self._epsilon)
        return activated("LayerNorm", out, self._act)


class GroupNorm(Layer):
    """Normalizes each sample over each group of channels. As in 1.x, only a given attribute makes its parameter."""

    def __init__(
        self, channels: int, groups: int, epsilon: float = 1e-05, param_attr: Any = None, bias_attr: Any = None,
        act: str | None = None, data_layout: str = "NCHW", dtype: Any = "float32",
    ) -> None:  # fmt: skip
        Arguments(self).choice("data_layout", data_layout, "NCHW")
        super().__init__(dtype=dtype)
        self._groups, self._epsilon, self._act = groups, epsilon, act
        self.weight, self.bias = _scale_and_shift(self, channels, param_attr or False, bias_attr or False, dtype)

    def forward(self, input: Tensor) -> Tensor:
        out = functional.group_norm(input, self._groups, self._epsilon, self.weight, self.bias)
        return activated("GroupNorm", out, self._act)


class SpectralNorm(Layer):
    """`fluid.layers.spectral_norm` for weights of one shape."""

    @explained
    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        Arguments(self).require(0 not in weight_shape, "weight_shape", weight_shape, "of positive extents")
        self._dim, self._power_iters, self._eps = dim, power_iters, eps
        self.weight_u, self.weight_v = (
            constant(self.create_parameter([size], None, dtype, default_initializer=Normal(0.0, 1.0)))
            for size in (weight_shape[dim], math.prod(weight_shape) // weight_shape[dim])
        )

    def forward(self, weight: Tensor) -> Tensor:
        return _over_spectral_norm(weight, self.weight_u, self.weight_v, self._dim, self._power_iters, self._eps)
