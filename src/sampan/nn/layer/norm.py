"""Normalization layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import dtypes
from sampan.framework import get_default_dtype
from sampan.nn import functional as F
from sampan.nn._param_attr import ParamAttr
from sampan.nn.functional._arguments import channel_axis
from sampan.nn.initializer import Constant
from sampan.nn.layer._instance_norm import (
    InstanceNorm1D,
    InstanceNorm2D,
    InstanceNorm3D,
    LocalResponseNorm,
    SpectralNorm,
)
from sampan.nn.layer._instance_norm import _InstanceNormBase as _InstanceNormBase
from sampan.nn.layer._settings import Ranked, describe
from sampan.nn.layer.layers import Layer
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_dtype
from sampan.tensor._calling import api

__all__ = [
    "BatchNorm",
    "BatchNorm1D",
    "BatchNorm2D",
    "BatchNorm3D",
    "GroupNorm",
    "InstanceNorm1D",
    "InstanceNorm2D",
    "InstanceNorm3D",
    "LayerNorm",
    "LocalResponseNorm",
    "SpectralNorm",
    "SyncBatchNorm",
]


class _Affine(Layer):
    """Has a weight that starts as ones and a bias that starts as zeros, unless their attrs are False."""

    def __init__(self, size: int, epsilon: float, attrs: tuple[Any, Any], dtype: Any, device: Any) -> None:
        super().__init__(dtype=dtype or get_default_dtype())
        weight_attr, bias_attr = attrs
        self._epsilon, self._weight_attr, self._bias_attr = epsilon, weight_attr, bias_attr
        self.weight = self.create_parameter([size], weight_attr, dtype, False, Constant(1.0), device)
        self.bias = self.create_parameter([size], bias_attr, dtype, True, Constant(0.0), device)


class LayerNorm(_Affine):
    """Normalizes over the last axes. The weight and the bias are flat, whatever `normalized_shape` is."""

    @api
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-05,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        shape = list(normalized_shape) if isinstance(normalized_shape, Sequence) else [normalized_shape]
        attrs = (weight_attr, bias_attr if bias else False) if elementwise_affine else (False, False)
        super().__init__(math.prod(shape), epsilon, attrs, dtype, device)
        self._normalized_shape = shape

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self._normalized_shape, self.weight, self.bias, self._epsilon)

    def extra_repr(self) -> str:
        return describe(None, normalized_shape=self._normalized_shape, epsilon=self._epsilon)


class GroupNorm(_Affine):
    """Normalizes each sample over each group of channels."""

    @api
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-05,
        *,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        channel_axis("GroupNorm", data_format, len(data_format))
        attrs = (weight_attr, bias_attr) if affine else (False, False)
        super().__init__(num_channels, epsilon, attrs, dtype, device)
        self._num_groups, self._num_channels, self._data_format = num_groups, num_channels, data_format

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format)

    def extra_repr(self) -> str:
        return describe(None, num_groups=self._num_groups, num_channels=self._num_channels, epsilon=self._epsilon)


class _Tracking(_Affine):
    """Also has running statistics. They are parameters that are not trained, as checkpoints expect."""

    _in_place = _fuse_with_relu = False

    def __init__(
        self,
        size: int,
        momentum: float,
        epsilon: float,
        attrs: tuple[Any, Any],
        dtype: Any,
        names: Sequence[Any],
        averaged: bool,
    ) -> None:
        dtype = "float32" if as_dtype("BatchNorm", dtype) in dtypes.HALVES else dtype
        super().__init__(size, epsilon, attrs, dtype, None)
        self._momentum = momentum
        self._mean, self._variance = (
            self.create_parameter([size], ParamAttr(name, Constant(start), 1.0, None, False, averaged), dtype)
            for name, start in zip(names, (0.0, 1.0), strict=True)
        )

    def _normalize(self, x: Tensor, data_format: str, frozen: bool | None) -> Tensor:
        state = self._mean, self._variance, self.weight, self.bias
        return F.batch_norm(x, *state, self.training, self._momentum, self._epsilon, data_format, frozen)


class _BatchNormBase(_Tracking, Ranked):
    _formats: tuple[str, ...] = ("NC", "NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC")

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        names = (f"{name}_mean", f"{name}_variance") if name else (None, None)
        super().__init__(num_features, momentum, epsilon, (weight_attr, bias_attr), get_default_dtype(), names, True)
        self._num_features, self._data_format = num_features, data_format
        self._use_global_stats, self._name = use_global_stats, name

    def _check_data_format(self, input: str) -> None:
        if input not in self._formats:
            Arguments(self).choice("data_format", input, *self._formats)

    def forward(self, input: Tensor) -> Tensor:
        self._check_data_format(self._data_format)
        self._check_input_dim(input)
        return self._normalize(input, self._data_format, self._use_global_stats)

    def extra_repr(self) -> str:
        options = {"num_features": self._num_features, "momentum": self._momentum, "epsilon": self._epsilon}
        layout = {} if self._data_format == "NCHW" else {"data_format": self._data_format}
        return describe(self._name, **options, **layout)


class BatchNorm1D(_BatchNormBase):
    """Batch normalization of [N, C] or [N, C, L]. See `paddle.nn.functional.batch_norm`."""

    _ranks, _formats = (2, 3), ("NCL", "NLC", "NC", "NCHW", "NHWC")

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format, use_global_stats, name)


class BatchNorm2D(_BatchNormBase):
    """Batch normalization of images. See `paddle.nn.functional.batch_norm`."""

    _ranks, _formats = (4,), ("NCHW", "NHWC")


class BatchNorm3D(_BatchNormBase):
    """Batch normalization of volumes. See `paddle.nn.functional.batch_norm`."""

    _ranks, _formats = (5,), ("NCDHW", "NDHWC", "NCHW", "NHWC")

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCDHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format, use_global_stats, name)


class SyncBatchNorm(_BatchNormBase):
    """Batch normalization by the statistics of all ranks' batches together, which may differ in size."""

    _ranks, _formats = (2, 3, 4, 5), ("NC", "NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC")

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format, None, name)

    def forward(self, x: Tensor) -> Tensor:
        from sampan.distributed import _batch_norm, is_initialized

        if self.training and not self._use_global_stats and is_initialized():
            return _batch_norm.over_all_ranks(self, x)
        return super().forward(x)

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """Replaces each BatchNorm1D, 2D and 3D in the layer by a SyncBatchNorm with the same parameters."""
        if isinstance(layer, _BatchNormBase) and not isinstance(layer, SyncBatchNorm):
            twin = cls.__new__(cls)
            twin.__setstate__(layer.__getstate__())
            return twin
        for name, child in list(layer._sub_layers.items()):
            if child is not None and (converted := cls.convert_sync_batchnorm(child)) is not child:
                layer.add_sublayer(name, converted)
        return layer


class BatchNorm(_Tracking):
    """Batch normalization of any rank, then the activation that `act` names.

    `trainable_statistics` goes on using the batch's statistics after `eval()`. `in_place` is a hint, and unused.
    """

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        param_attr: Any = None,
        bias_attr: Any = None,
        dtype: Any = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        Arguments(self).require(act is None or act in F.__all__, "act", act, "the name of a function in nn.functional")
        attrs, names = (param_attr, bias_attr), (moving_mean_name, moving_variance_name)
        super().__init__(num_channels, momentum, epsilon, attrs, dtype, names, do_model_average_for_mean_and_var)
        self._param_attr, self._is_test = param_attr, is_test
        self._act, self._data_layout, self.training = act, data_layout, not is_test
        self._use_global_stats, self._trainable_statistics = use_global_stats, trainable_statistics

    def forward(self, input: Tensor) -> Tensor:
        frozen = bool(self._use_global_stats) or not (self.training or self._trainable_statistics)
        out = self._normalize(input, self._data_layout, frozen)
        return out if self._act is None else getattr(F, self._act)(out)
