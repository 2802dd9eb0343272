"""Activation functions."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import dtypes
from sampan._engine.core.dispatch import apply
from sampan._engine.core.random import generator
from sampan._engine.core.tensor import scalar
from sampan._engine.ops import activations, basic, channels, shapes, transcendental
from sampan.nn.functional._arguments import channel_axis
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_axis, as_dtype, check_tensor, known_extent
from sampan.tensor._calling import api, deferrable, inplace
from sampan.tensor._promotion import converted

__all__ = [
    "celu",
    "elu",
    "elu_",
    "gelu",
    "glu",
    "gumbel_softmax",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hardtanh_",
    "leaky_relu",
    "leaky_relu_",
    "log_sigmoid",
    "log_softmax",
    "maxout",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "rrelu",
    "selu",
    "silu",
    "softmax",
    "softmax_",
    "softplus",
    "softshrink",
    "softsign",
    "swiglu",
    "swish",
    "tanhshrink",
    "thresholded_relu",
    "thresholded_relu_",
]


def relu(x: Tensor, name: str | None = None) -> Tensor:
    """max(x, 0)."""
    check_tensor("relu", "x", x)
    return apply(activations.relu, (x,))


def relu6(x: Tensor, name: str | None = None) -> Tensor:
    """x clipped to [0, 6]."""
    check_tensor("relu6", "x", x)
    return activations.relu6(x)


def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """x, times `negative_slope` where it is negative."""
    check_tensor("leaky_relu", "x", x)
    return activations.leaky_relu(x, slope=float(negative_slope))


@deferrable
def prelu(x: Tensor, weight: Tensor, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """`leaky_relu` with learnt slopes: one for all of x, or one per channel."""
    check_tensor("prelu", "x", x)
    check_tensor("prelu", "weight", weight)
    shape, slopes = x._type.shape, weight._type.shape
    axis = 0 if slopes in ((), (1,)) else channel_axis("prelu", data_format, len(shape))
    fits = slopes in ((), (1,)) or (len(shape) > 1 and slopes == (shape[axis],))
    rule = f"[1], or one slope per channel of x {list(shape)}"
    Arguments("prelu").require(fits, "weight's shape", list(slopes), rule, AssertionError)
    return activations.prelu(x, weight, axis=axis)


def thresholded_relu(x: Tensor, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> Tensor:
    """x where it is over the threshold, and `value` elsewhere."""
    check_tensor("thresholded_relu", "x", x)
    return activations.thresholded_relu(x, threshold=float(threshold), value=float(value))


def elu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""
    check_tensor("elu", "x", x)
    return activations.elu(x, alpha=float(alpha))


def selu(
    x: Tensor, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, name: str | None = None
) -> Tensor:
    """scale * elu(x, alpha)."""
    check_tensor("selu", "x", x)
    check = Arguments("selu")
    check.require(scale > 1, "scale", scale, "more than 1")
    check.non_negative("alpha", alpha)
    return activations.selu(x, scale=float(scale), alpha=float(alpha))


def celu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere."""
    check_tensor("celu", "x", x)
    Arguments("celu").require(alpha != 0, "alpha", alpha, "other than 0", ZeroDivisionError)
    return activations.celu(x, alpha=float(alpha))


@api
def gelu(x: Tensor, approximate: bool | str = False, name: str | None = None) -> Tensor:
    """x times the normal distribution function of x. True or "tanh" asks for the approximation by tanh."""
    check_tensor("gelu", "x", x)
    if isinstance(approximate, str):
        Arguments("gelu").choice("approximate", approximate, "tanh", "none")
    return activations.gelu(x, approximate=bool(approximate) and approximate != "none")


@api
def silu(x: Tensor, inplace: bool = False, name: str | None = None) -> Tensor:
    """x * sigmoid(x)."""
    check_tensor("silu", "x", x)
    return _silu_(x) if inplace else activations.silu(x)


def swish(x: Tensor, name: str | None = None) -> Tensor:
    """x * sigmoid(x)."""
    check_tensor("swish", "x", x)
    return activations.silu(x)


def mish(x: Tensor, name: str | None = None) -> Tensor:
    """x * tanh(softplus(x))."""
    check_tensor("mish", "x", x)
    return activations.mish(x)


def hardswish(x: Tensor, name: str | None = None) -> Tensor:
    """x * relu6(x + 3) / 6."""
    check_tensor("hardswish", "x", x)
    return activations.hardswish(x)


def hardsigmoid(x: Tensor, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None) -> Tensor:
    """slope * x + offset, clipped to [0, 1]."""
    check_tensor("hardsigmoid", "x", x)
    return activations.hardsigmoid(x, slope=float(slope), offset=float(offset))


def hardtanh(x: Tensor, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Tensor:
    """x clipped to [min, max]."""
    check_tensor("hardtanh", "x", x)
    return activations.hardtanh(x, low=float(min), high=float(max))


@api
def hardshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """x, but 0 where it is nearer to 0 than the threshold."""
    check_tensor("hardshrink", "x", x)
    return activations.hardshrink(x, threshold=float(threshold))


@api
def softshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """x moved towards 0 by the threshold, but not past it."""
    check_tensor("softshrink", "x", x)
    Arguments("softshrink").non_negative("threshold", threshold)
    return activations.softshrink(x, threshold=float(threshold))


def tanhshrink(x: Tensor, name: str | None = None) -> Tensor:
    """x - tanh(x)."""
    check_tensor("tanhshrink", "x", x)
    return activations.tanhshrink(x)


def softsign(x: Tensor, name: str | None = None) -> Tensor:
    """x / (1 + abs(x))."""
    check_tensor("softsign", "x", x)
    return activations.softsign(x)


@api
def softplus(x: Tensor, beta: float = 1, threshold: float = 20, name: str | None = None) -> Tensor:
    """log(1 + exp(beta * x)) / beta, or just x where beta * x is over the threshold."""
    check_tensor("softplus", "x", x)
    Arguments("softplus").require(beta != 0, "beta", beta, "other than 0")
    return activations.softplus(x, beta=float(beta), threshold=float(threshold))


@api
def log_sigmoid(x: Tensor, name: str | None = None) -> Tensor:
    """log(sigmoid(x)), exact for very negative x too."""
    check_tensor("log_sigmoid", "x", x)
    return activations.log_sigmoid(x)


@api
def glu(x: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The first half of x along an axis, times the sigmoid of the second."""
    check_tensor("glu", "x", x)
    axis = as_axis("glu", axis, x.ndim)
    shape = x._type.shape
    Arguments("glu").require(shape and shape[axis] % 2 == 0, "x's shape", list(shape), f"even along axis {axis}")
    values, gates = shapes.split(x, sizes=(shape[axis] // 2,) * 2, axis=axis)
    return values * transcendental.sigmoid(gates)


@api
def swiglu(x: Tensor, y: Tensor | None = None, name: str | None = None) -> Tensor:
    """silu(x) * y. Without y, they are the two halves of x's last axis."""
    if y is None:
        even = x._type.ndim and known_extent(x, -1) % 2 == 0
        Arguments("swiglu").require(even, "x's shape", x.shape, "even along the last axis")
        x, y = shapes.split(x, sizes=(x.shape[-1] // 2,) * 2, axis=x.ndim - 1)
    check_tensor("swiglu", "y", y)
    return channels.swiglu(x, y)


@api
def maxout(x: Tensor, groups: int, axis: int = 1, name: str | None = None) -> Tensor:
    """The maximum of each run of `groups` channels of images. `axis` is 1, or else 3 or -1 for channels last."""
    check = Arguments("maxout")
    check.require(x._type.ndim == 4, "x's shape", x.shape, "4-D")
    check.choice("axis", axis, 1, 3, -1)
    fits = groups > 1 and known_extent(x, axis) % groups == 0
    check.require(fits, "groups", groups, f"more than 1, and divide the {x.shape[axis]} channels")
    return channels.maxout(x, axis=axis % 4, groups=int(groups))


@api
def rrelu(
    x: Tensor, lower: float = 1.0 / 8.0, upper: float = 1.0 / 3.0, training: bool = True, name: str | None = None
) -> Tensor:
    """A leaky ReLU whose slopes are uniform in [lower, upper] in training, and otherwise midway between them."""
    check = Arguments("rrelu")
    for label, bound in (("lower", lower), ("upper", upper)):
        check.require(isinstance(bound, float), label, bound, "a float", TypeError)
    check.require(0 <= lower <= upper <= 1, "lower and upper", (lower, upper), "in order, and within [0, 1]")
    if not training:
        return leaky_relu(x, (lower + upper) / 2)
    return channels.rrelu(x, generator.next_key(), lower=float(lower), upper=float(upper))


@api
def gumbel_softmax(
    x: Tensor, temperature: float = 1.0, hard: bool = False, axis: int = -1, name: str | None = None
) -> Tensor:
    """A differentiable draw from the logits x. With `hard` it is one-hot, but has the soft draw's gradient."""
    axis = as_axis("gumbel_softmax", axis, x._type.ndim)
    Arguments("gumbel_softmax").require(temperature > 0, "temperature", temperature, "positive")
    if x._type.size == 0:
        return basic.copy(x)
    logits = channels.gumbel_logits(x, generator.next_key(), scalar(float(temperature), dtypes.float64))
    soft = activations.softmax(logits, axis=axis)
    return channels.hardened(soft, axis=axis) if hard and x.ndim else soft


def _over_axis(op: Any, x: Tensor, axis: int, dtype: Any) -> Tensor:
    check_tensor(op.name, "x", x)
    if dtype is not None:
        x = converted(x, as_dtype(op.name, dtype))
    axis = as_axis(op.name, axis, x.ndim)
    return basic.copy(x) if x._type.size == 0 else op(x, axis=axis)


@api
def softmax(
    x: Tensor, axis: int = -1, dtype: Any = None, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """exp(x), scaled to sum to 1 along an axis. x is first cast to `dtype`, if one is given."""
    return _over_axis(activations.softmax, x, axis, dtype)


def log_softmax(x: Tensor, axis: int = -1, dtype: Any = None, name: str | None = None) -> Tensor:
    """log(softmax(x)), exact for unlikely classes too."""
    return _over_axis(activations.log_softmax, x, axis, dtype)


relu_ = inplace(relu)
leaky_relu_ = inplace(leaky_relu)
thresholded_relu_ = inplace(thresholded_relu)
elu_ = inplace(elu)
hardtanh_ = inplace(hardtanh)
_silu_, _softmax_ = inplace(silu), inplace(softmax)


def softmax_(x: Tensor, axis: int = -1, dtype: Any = None, name: str | None = None) -> Tensor:
    """`softmax`, written into `x`."""
    return _softmax_(x, axis, dtype)
