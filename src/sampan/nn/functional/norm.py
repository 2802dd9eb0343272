"""Normalization."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import errors, types
from sampan._engine.core.tensor import scalar
from sampan._engine.core.types import same_shape
from sampan._engine.ops import basic, normalization
from sampan._engine.ops import channels as channel_ops
from sampan._engine.ops.shapes import EVERYTHING, subscript
from sampan.nn.functional._arguments import channel_axis
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_axis, check_tensor
from sampan.tensor._calling import api, overloaded

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm", "local_response_norm", "normalize", "rms_norm"]


def _check_size(call: str, name: str, values: Any, size: int, x: Tensor) -> None:
    if values is None:
        return
    check_tensor(call, name, values)
    if not types.same_extent(values._type.size, size):
        raise errors.invalid_argument(
            call, f"for an input of shape {x.shape}, {name} must hold {size} values, but has shape {values.shape}."
        )


def _channels(call: str, x: Tensor, data_format: str, weight: Any, bias: Any) -> tuple[int, int]:
    """The channel axis and its extent."""
    check_tensor(call, "x", x)
    shape = x._type.shape
    if len(shape) < 2:
        raise errors.invalid_argument(call, f"x needs a batch axis and a channel axis, but has shape {list(shape)}.")
    axis = channel_axis(call, data_format, len(shape))
    _check_size(call, "weight", weight, shape[axis], x)
    _check_size(call, "bias", bias, shape[axis], x)
    return axis, shape[axis]


def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Normalizes each channel: in training by the batch's statistics, and otherwise by the running ones.

    `use_global_stats` overrides that choice. Using the batch's also updates the running ones in place, to
    momentum * old + (1 - momentum) * new, with the biased variance.
    """
    axis, channels = _channels("batch_norm", x, data_format, weight, bias)
    for label, values in (("running_mean", running_mean), ("running_var", running_var)):
        check_tensor("batch_norm", label, values)
        _check_size("batch_norm", label, values, channels, x)
    if not training if use_global_stats is None else use_global_stats:
        return normalization.frozen_batch_norm(x, running_mean, running_var, weight, bias, axis=axis, epsilon=epsilon)
    if x._type.size in (0, channels):  # one value has no spread, and models with global pooling do meet this
        return basic.copy(x)
    out, mean, variance = normalization.batch_norm(x, weight, bias, axis=axis, epsilon=epsilon)
    normalization.track_statistics(running_mean, running_var, mean, variance, scalar(momentum, mean.dtype))
    return out


def _last_extents(call: str, x: Tensor, normalized_shape: Any) -> types.Shape:
    check_tensor(call, "x", x)
    if not isinstance(normalized_shape, list | tuple):
        whole = isinstance(normalized_shape, Integral)
        Arguments(call).require(whole, "normalized_shape", normalized_shape, "an integer or a list of them")
    wanted = tuple(normalized_shape) if isinstance(normalized_shape, list | tuple) else (normalized_shape,)
    shape = x._type.shape[-len(wanted) :]
    if (shape != wanted and not same_shape(shape, wanted)) or not shape:
        raise errors.invalid_argument(call, f"x's shape must end in normalized_shape {list(wanted)}, but is {x.shape}.")
    return shape if shape == wanted else tuple(map(int, wanted))


@api
def layer_norm(
    x: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-05,
    name: str | None = None,
) -> Tensor:
    """Normalizes over the last axes, whose extents `normalized_shape` gives."""
    shape = _last_extents("layer_norm", x, normalized_shape)
    size = math.prod(shape)
    _check_size("layer_norm", "weight", weight, size, x)
    _check_size("layer_norm", "bias", bias, size, x)
    return normalization.layer_norm(x, weight, bias, shape=shape, epsilon=epsilon)[0]


@api
def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float = 1e-05,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The input over its root mean square along the last axes, and the reciprocal of that root for each row."""
    shape = _last_extents("rms_norm", input, normalized_shape)
    _check_size("rms_norm", "weight", weight, math.prod(shape), input)
    out, rstd = normalization.rms_norm(input, weight, shape=shape, epsilon=float(eps))
    return out, subscript(rstd.detach(), index=(EVERYTHING,) * (input.ndim - len(shape)) + (0,) * len(shape))


@api
def instance_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-05,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Normalizes each channel of each sample. As in Paddle, running statistics are neither read nor updated."""
    axis, _ = _channels("instance_norm", x, data_format, weight, bias)
    if not use_input_stats:
        warnings.warn("instance_norm: use_input_stats=False has no effect, as in Paddle. Use batch_norm.", stacklevel=3)
    return normalization.instance_norm(x, weight, bias, axis=axis, epsilon=float(eps))[0]


@api
def local_response_norm(
    x: Tensor,
    size: int,
    alpha: float = 0.0001,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """x / (k + alpha * the mean square of `size` neighbouring channels) ** beta."""
    check = Arguments("local_response_norm")
    check.require(x._type.ndim >= 3 and 0 not in x.shape[1:], "x's shape", x.shape, "at least 3-D, with some values")
    check.count("size", size)
    axis = channel_axis("local_response_norm", data_format, x.ndim)
    return channel_ops.local_response_norm(
        x, axis=axis, size=int(size), alpha=float(alpha), beta=float(beta), k=float(k)
    )


def _group_norm_as_in_pytorch(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-05
) -> Tensor:
    return group_norm(input, num_groups, float(eps), weight, bias)


@overloaded(_group_norm_as_in_pytorch, lambda args, _: len(args) > 2 and isinstance(args[2], Tensor | None))
@api
def group_norm(
    x: Tensor,
    num_groups: int,
    epsilon: float = 1e-05,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Normalizes each sample over each group of channels."""
    axis, channels = _channels("group_norm", x, data_format, weight, bias)
    check = Arguments("group_norm")
    check.number("epsilon", epsilon)
    check.count("num_groups", num_groups)
    if channels % num_groups:
        raise errors.invalid_argument("group_norm", f"{num_groups} groups do not divide the {channels} channels.")
    return normalization.group_norm(x, weight, bias, axis=axis, groups=int(num_groups), epsilon=epsilon)[0]


@api
def normalize(
    x: Tensor, p: float = 2, axis: int = 1, epsilon: float = 1e-12, out: Tensor | None = None, name: str | None = None
) -> Tensor:
    """x over its p-norm along an axis, or over `epsilon` if that is larger."""
    check_tensor("normalize", "x", x)
    axis = as_axis("normalize", axis, x.ndim)
    return normalization.normalize(x, axes=(axis,) if x.ndim else (), p=float(p), epsilon=float(epsilon))
