"""Norms that keep no statistics of batches. The public names belong to `norm`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.ops import spectral_scaling
from sampan.nn.functional.norm import instance_norm, local_response_norm
from sampan.nn.initializer import Constant, Normal
from sampan.nn.layer._settings import Ranked, describe
from sampan.nn.layer.layers import Layer
from sampan.tensor import Tensor
from sampan.tensor._blaming import explained
from sampan.tensor._calling import api


class LocalResponseNorm(Layer):
    """See `paddle.nn.functional.local_response_norm`."""

    def __init__(
        self,
        size: int,
        alpha: float = 0.0001,
        beta: float = 0.75,
        k: float = 1.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k, self.data_format, self.name = size, alpha, beta, k, data_format, name

    def forward(self, input: Tensor) -> Tensor:
        return local_response_norm(input, self.size, self.alpha, self.beta, self.k, self.data_format)

    def extra_repr(self) -> str:
        layout = {} if self.data_format == "NCHW" else {"data_format": self.data_format}
        return describe(self.name, size=self.size, alpha=self.alpha, beta=self.beta, k=self.k, **layout)


class SpectralNorm(Layer):
    """Divides a weight by an estimate of its largest singular value, with axis `dim` as the rows.

    Every call iterates from the same two vectors. `paddle.nn.utils.spectral_norm` carries its estimate forward.
    """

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
        check, shape = Arguments(self), list(weight_shape)
        check.require(min(shape, default=0) > 0, "weight_shape", shape, "positive", AssertionError)
        check.require(-len(shape) <= dim < len(shape), "dim", dim, f"an axis of {shape}", AssertionError)
        check.non_negative("power_iters", power_iters)
        self._weight_shape, self._dim, self._power_iters, self._eps = shape, dim, power_iters, eps
        self.weight_u = self.create_parameter([shape[dim]], None, dtype, False, Normal())
        self.weight_v = self.create_parameter([math.prod(shape) // shape[dim]], None, dtype, False, Normal())
        self.weight_u.stop_gradient = self.weight_v.stop_gradient = True

    @api
    def forward(self, x: Tensor) -> Tensor:
        axis, u, v = self._dim % len(self._weight_shape), self.weight_u, self.weight_v
        options = {"axis": axis, "iterations": int(self._power_iters), "epsilon": float(self._eps)}
        return spectral_scaling.spectral_norm(x, u, v, **options)[0]


class _InstanceNormBase(Ranked):
    """`momentum` has no effect, as there are no running statistics."""

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-05,
        momentum: float = 0.9,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        alike = (weight_attr is False) == (bias_attr is False)
        Arguments(self).require(alike, "bias_attr", bias_attr, "False just if weight_attr is", AssertionError)
        self._num_features, self._epsilon, self._momentum = num_features, epsilon, momentum
        self._weight_attr, self._bias_attr, self._data_format = weight_attr, bias_attr, data_format
        self.scale = self.create_parameter([num_features], weight_attr, default_initializer=Constant(1.0))
        self.bias = self.create_parameter([num_features], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        return instance_norm(input, weight=self.scale, bias=self.bias, eps=self._epsilon, data_format=self._data_format)

    def extra_repr(self) -> str:
        return describe(None, num_features=self._num_features, epsilon=self._epsilon)


class InstanceNorm1D(_InstanceNormBase):
    """Normalizes each channel of each of some sequences."""

    _ranks = (2, 3)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-05,
        momentum: float = 0.9,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, momentum, weight_attr, bias_attr, data_format, name)


class InstanceNorm2D(_InstanceNormBase):
    """Normalizes each channel of each of some images."""

    _ranks = (4,)


class InstanceNorm3D(_InstanceNormBase):
    """Normalizes each channel of each of some volumes."""

    _ranks = (5,)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-05,
        momentum: float = 0.9,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, momentum, weight_attr, bias_attr, data_format, name)
