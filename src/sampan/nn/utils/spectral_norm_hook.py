"""Spectral normalization: a weight is divided by a running estimate of its largest singular value."""

from __future__ import annotations

import functools
from typing import Any, TypeVar

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import tape
from sampan._engine.ops import spectral_scaling
from sampan.framework._mode import static_builder
from sampan.nn._param_attr import ParamAttr
from sampan.nn.functional.norm import normalize
from sampan.nn.initializer._fixed import Computed
from sampan.nn.layer.common import Linear
from sampan.nn.layer.layers import Layer
from sampan.nn.utils._reparametrizing import WeightHook
from sampan.tensor import randn
from sampan.tensor._arguments import as_axis
from sampan.tensor._blaming import explained

__all__ = ["SpectralNorm", "spectral_norm"]

_L = TypeVar("_L", bound=Layer)


def _random_direction(size: int, dtype: Any, eps: float) -> Any:
    return normalize(randn([size], dtype), axis=0, epsilon=eps)


class SpectralNorm(WeightHook):
    def __init__(self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        Arguments("spectral_norm").count("n_power_iterations", n_power_iterations)
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def compute_weight(self, layer: Layer, do_power_iteration: bool | None = None) -> Any:
        """By default, the estimate improves only in training."""
        weight, u, v = (getattr(layer, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        options = {"axis": self.dim % weight.ndim, "epsilon": float(self.eps)}
        with tape.recording(False):
            if layer.training if do_power_iteration is None else do_power_iteration:
                _, *refined = spectral_scaling.spectral_norm(
                    weight, u, v, iterations=self.n_power_iterations, **options
                )
                for vector, values in zip((u, v), refined, strict=True):
                    ops.assign(vector, values)
            u, v = ops.copy(u), ops.copy(v)  # a GAN calls the layer again before backward
        return spectral_scaling.spectral_norm(weight, u, v, iterations=0, **options)[0]

    @staticmethod
    def apply(layer: Layer, name: str, n_power_iterations: int, dim: int, eps: float) -> SpectralNorm:
        weight = SpectralNorm._weight_of("spectral_norm", layer, name)
        hook = SpectralNorm(name, n_power_iterations, as_axis("spectral_norm", dim, weight.ndim), eps)
        rows = weight.shape[hook.dim]
        for part, size in (("u", rows), ("v", weight._type.size // max(rows, 1))):
            unit = Computed(functools.partial(_random_direction, size, weight.dtype, eps))
            start = layer.create_parameter([size], ParamAttr(initializer=unit, trainable=False), weight.dtype)
            layer.register_buffer(f"{name}_{part}", start if static_builder() else start.detach())
        del layer._parameters[name]
        layer.add_parameter(f"{name}_orig", weight)
        setattr(layer, name, ops.copy(weight))
        layer.register_forward_pre_hook(hook)
        return hook


@explained
def spectral_norm(
    layer: _L, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> _L:
    """Keeps the parameter `name` as `name_orig`, and normalizes it before each call.

    `dim` is the axis of the outputs: by default 1 for linear and transposed layers, and otherwise 0.
    """
    if dim is None:
        dim = int(isinstance(layer, Linear) or getattr(layer, "_transposed", False))
    SpectralNorm.apply(layer, name, n_power_iterations, dim, eps)
    return layer
