"""Weight normalization: a weight becomes a direction and a length, each trained by itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.ops import normalization, spectral_scaling
from sampan.framework._mode import static_builder
from sampan.nn._param_attr import ParamAttr
from sampan.nn.initializer import Constant
from sampan.nn.initializer._fixed import Computed
from sampan.nn.layer.layers import Layer
from sampan.nn.utils._reparametrizing import WeightHook
from sampan.tensor._arguments import as_axis
from sampan.tensor._blaming import explained

__all__ = ["WeightNorm", "norm_except_dim", "remove_weight_norm", "weight_norm"]

_L = TypeVar("_L", bound=Layer)


def _other_axes(x: Any, dim: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(x.ndim) if axis != dim)


def norm_except_dim(p: Any, dim: int) -> Any:
    """The norm of each slice along `dim`, or of the whole if that is -1."""
    if dim is not None:
        as_axis("norm_except_dim", dim, p.ndim)
    return ops.reshape(normalization.vector_norm(p, _other_axes(p, dim), 2), shape=() if dim == -1 else (-1,))


def _add_computed(layer: Layer, name: str, shape: Any, compute: Callable[[], Any], like: Any) -> None:
    start = Computed(compute) if (static := static_builder()) else Constant()
    parameter = layer.create_parameter(shape, ParamAttr(initializer=start), like.dtype)
    if not static:  # afterwards, as in Paddle, since a layer's own `create_parameter` may fill what it makes
        Computed(compute)(parameter)
    parameter.stop_gradient = like.stop_gradient
    layer.add_parameter(name, parameter)


class WeightNorm(WeightHook):
    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, -1 if dim is None else dim

    def compute_weight(self, layer: Layer) -> Any:
        v, g = getattr(layer, f"{self.name}_v"), getattr(layer, f"{self.name}_g")
        return spectral_scaling.weight_norm(v, g, axes=_other_axes(v, self.dim))

    @staticmethod
    def apply(layer: Layer, name: str, dim: int | None) -> WeightNorm:
        weight = WeightNorm._weight_of("weight_norm", layer, name)
        fits = dim is None or -weight.ndim <= dim < weight.ndim
        Arguments("weight_norm").require(fits, "dim", dim, f"None or an axis of {weight.shape}", AssertionError)
        hook = WeightNorm(name, dim if dim is None or dim == -1 else dim % weight.ndim)
        lengths = [] if hook.dim == -1 else [weight.shape[hook.dim]]
        _add_computed(layer, f"{name}_v", weight.shape, lambda: weight, weight)
        _add_computed(layer, f"{name}_g", lengths, lambda: norm_except_dim(weight, hook.dim), weight)
        del layer._parameters[name]
        hook(layer, ())
        layer.register_forward_pre_hook(hook)
        return hook

    def remove(self, layer: Layer) -> None:
        v = getattr(layer, f"{self.name}_v")
        delattr(layer, self.name)
        _add_computed(layer, self.name, v.shape, lambda: self.compute_weight(layer), v)
        for suffix in ("_g", "_v"):
            delattr(layer, self.name + suffix)


@explained
def weight_norm(layer: _L, name: str = "weight", dim: int | None = 0) -> _L:
    """Replaces the parameter `name` by `name_v` and `name_g`, with one length for each position along `dim`.

    None or -1 gives one length for the whole weight. Make the optimizer afterwards.
    """
    WeightNorm.apply(layer, name, dim)
    return layer


@explained
def remove_weight_norm(layer: _L, name: str = "weight") -> _L:
    """Makes the weight a plain parameter again, with its present values."""
    if (key := WeightNorm._key_in(layer, name)) is None:
        raise ValueError(f"remove_weight_norm: weight_norm was not applied to {name!r} of this {type(layer).__name__}.")
    hook: Any = layer._forward_pre_hooks.pop(key)
    hook.remove(layer)
    return layer
