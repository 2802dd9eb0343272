"""Activations, and dropout."""

from __future__ import annotations

from typing import Any

from sampan import tensor
from sampan._checks import Arguments
from sampan._engine.ops.activations import floored_softmax
from sampan.fluid.initializer import Constant
from sampan.fluid.layers._calls import into, layer, legacy, weighted
from sampan.fluid.layers.ops import _unary
from sampan.framework._mode import static_builder
from sampan.nn import functional
from sampan.nn.layer.layers import latest_mode
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_axis

__all__ = [
    "brelu", "dropout", "elu", "hard_sigmoid", "hard_swish", "leaky_relu", "log", "log1p", "log_softmax", "maxout",
    "mish", "pow", "prelu", "relu", "relu6", "selu", "sign", "soft_relu", "softmax", "stanh", "swish",
]  # fmt: skip

relu, log = _unary("relu", functional.relu), _unary("log")


@layer
def log1p(x: Tensor, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """log(1 + x)."""
    return into("log1p", tensor.log1p(x), out)


def sign(x: Any) -> Tensor:
    """-1, 0 or 1, for a variable or an array."""
    return tensor.sign(x if isinstance(x, Tensor) else tensor.assign(x))


@layer
def pow(x: Tensor, factor: Any = 1.0, name: str | None = None) -> Tensor:
    """x to the power `factor`, a number or a variable of one element."""
    return tensor.pow(x, factor.detach().astype(x.dtype) if isinstance(factor, Tensor) else factor)


@layer
def softmax(input: Tensor, use_cudnn: bool = False, name: str | None = None, axis: int = -1) -> Tensor:
    """Exponentials that add up to 1 along an axis. None is under exp(-64) of the greatest, so each has a logarithm."""
    return floored_softmax(input, axis=as_axis("softmax", axis, input.ndim))


@layer
def log_softmax(input: Tensor, axis: int | None = None, dtype: Any = None, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`."""
    return functional.log_softmax(input, -1 if axis is None else axis, dtype)


@layer
def relu6(x: Tensor, threshold: float = 6.0, name: str | None = None) -> Tensor:
    """x held between 0 and `threshold`."""
    return functional.relu6(x) if threshold == 6 else functional.hardtanh(x, 0.0, threshold)


@layer
def brelu(x: Tensor, t_min: float = 0.0, t_max: float = 24.0, name: str | None = None) -> Tensor:
    """x held between two bounds."""
    return functional.hardtanh(x, t_min, t_max)


@layer
def leaky_relu(x: Tensor, alpha: float = 0.02, name: str | None = None) -> Tensor:
    """x, times `alpha` where it is negative."""
    return functional.leaky_relu(x, alpha)


@layer
def soft_relu(x: Tensor, threshold: float = 40.0, name: str | None = None) -> Tensor:
    """log(1 + exp(x)), with x first held within `threshold` of 0."""
    return functional.softplus(functional.hardtanh(x, -threshold, threshold))


@layer
def elu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """x, or alpha * (exp(x) - 1) where it is negative."""
    return functional.elu(x, alpha)


@layer
def selu(x: Tensor, scale: float | None = None, alpha: float | None = None, name: str | None = None) -> Tensor:
    """`elu` times `scale`. The defaults keep a mean of 0 and a variance of 1."""
    return legacy("selu", {"X": x}, scale=scale, alpha=alpha)


@layer
def stanh(x: Tensor, scale_a: float = 0.67, scale_b: float = 1.7159, name: str | None = None) -> Tensor:
    """scale_b * tanh(scale_a * x)."""
    return tensor.stanh(x, scale_a, scale_b)


@layer
def hard_sigmoid(x: Tensor, slope: float = 0.2, offset: float = 0.5, name: str | None = None) -> Tensor:
    """slope * x + offset, held between 0 and 1."""
    return functional.hardsigmoid(x, slope, offset)


@layer
def swish(x: Tensor, beta: float = 1.0, name: str | None = None) -> Tensor:
    """x * sigmoid(beta * x)."""
    return functional.silu(x) if beta == 1 else x * functional.sigmoid(x * beta)


@layer
def hard_swish(
    x: Tensor, threshold: float = 6.0, scale: float = 6.0, offset: float = 3.0, name: str | None = None
) -> Tensor:
    """x * relu6(x + offset, threshold) / scale."""
    usual = (threshold, scale, offset) == (6, 6, 3)
    return functional.hardswish(x) if usual else x * relu6(x + offset, threshold) / scale


@layer
def mish(x: Tensor, threshold: float | None = 20, name: str | None = None) -> Tensor:
    """x * tanh(softplus(x)). Beyond `threshold`, softplus is taken for x above 0 and for exp(x) below."""
    if threshold is None or threshold >= 20:
        return functional.mish(x)
    Arguments("mish").require(threshold > 0, "threshold", threshold, "above 0", AssertionError)
    soft = tensor.where(x < -threshold, x.clip(max=0).exp(), functional.softplus(x, threshold=threshold))
    return x * soft.tanh()


@layer
def maxout(x: Tensor, groups: int, name: str | None = None, axis: int = 1) -> Tensor:
    """The greatest of each `groups` neighbouring channels."""
    return functional.maxout(x, groups, axis)


def _sloped(x: Tensor, slope: Tensor, mode: str) -> Tensor:
    return tensor.where(x > 0, x, x * slope) if mode == "element" else functional.prelu(x, slope.flatten())


@layer
def prelu(x: Tensor, mode: str, param_attr: Any = None, name: str | None = None) -> Tensor:
    """A leaky ReLU that learns its slope: one for "all", or one for each "channel" or each "element" of a sample."""
    Arguments("prelu").choice("mode", mode, "all", "channel", "element")
    with weighted("prelu", name, x) as made:
        shape = [1] if mode == "all" else [1, *made.extents([1] if mode == "channel" else range(1, x.ndim))]
        return _sloped(x, made.weight(param_attr, shape + [1, 1] * (mode == "channel"), Constant(0.25)), mode)


def _dropped(x: Tensor, p: float, is_test: bool, seed: int | None, implementation: str) -> Tensor:
    Arguments("dropout").choice("dropout_implementation", implementation, "downgrade_in_infer", "upscale_in_train")
    if seed and not is_test:  # the same elements in every run
        Arguments("dropout").require(0 <= p <= 1, "dropout_prob", p, "between 0 and 1")
        attrs = {"dropout_prob": float(p), "is_test": False, "dropout_implementation": implementation}
        return legacy("dropout", {"X": x}, "Out Mask", seed=seed, fix_seed=True, **attrs)[0]
    mode = implementation.replace("downgrade", "downscale")
    return functional.dropout(x, p, training=not is_test, mode=mode)


@layer
def dropout(
    x: Tensor, dropout_prob: float, is_test: bool | None = False, seed: int | None = None, name: str | None = None,
    dropout_implementation: str = "downgrade_in_infer",
) -> Tensor:  # fmt: skip
    """Zeroes elements at random. In dygraph it is also off from any layer's `eval()` until any layer's `train()`."""
    is_test = bool(is_test) or (static_builder() is None and not latest_mode.training)
    return _dropped(x, dropout_prob, is_test, seed, dropout_implementation)
