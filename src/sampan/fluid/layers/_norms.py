"""Normalization."""

from __future__ import annotations

import math
from typing import Any

from sampan import tensor
from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.fluid.initializer import Constant, Normal
from sampan.fluid.layers._activations import elu, leaky_relu
from sampan.fluid.layers._calls import activated, constant, in_any_mode, layer, legacy, weighted
from sampan.fluid.param_attr import ParamAttr
from sampan.static import nn as static_nn
from sampan.tensor import Tensor
from sampan.utils import unique_name

__all__ = [
    "affine_channel", "batch_norm", "data_norm", "group_norm", "inplace_abn", "instance_norm", "layer_norm", "lrn",
    "spectral_norm",
]  # fmt: skip


@layer
def batch_norm(
    input: Tensor, act: str | None = None, is_test: bool = False, momentum: float = 0.9, epsilon: float = 1e-05,
    param_attr: Any = None, bias_attr: Any = None, data_layout: str = "NCHW", in_place: bool = False,
    name: str | None = None, moving_mean_name: str | None = None, moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True, use_global_stats: bool = False,
) -> Tensor:  # fmt: skip
    """Normalizes each channel by the batch's statistics or, with `is_test` or `use_global_stats`, by running ones."""
    Arguments("batch_norm").require(bias_attr is not False, "bias_attr", False, "an attribute or None", AssertionError)
    Arguments("batch_norm").choice("data_layout", data_layout, "NCHW", "NHWC")
    with in_any_mode():
        out = static_nn.batch_norm(
            input, None, is_test, momentum, epsilon, param_attr, bias_attr, data_layout, in_place, name,
            moving_mean_name, moving_variance_name, do_model_average_for_mean_and_var, use_global_stats,
        )  # fmt: skip
    return activated("batch_norm", out, act)


def inplace_abn(
    input: Tensor, act: str | None = None, is_test: bool = False, momentum: float = 0.9, epsilon: float = 1e-05,
    param_attr: Any = None, bias_attr: Any = None, data_layout: str = "NCHW", name: str | None = None,
    moving_mean_name: str | None = None, moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True, use_global_stats: bool = False, act_alpha: float = 1.0,
) -> Tensor:  # fmt: skip
    """`batch_norm`, then an activation with the option `act_alpha`. The input stays as it was."""
    known = act in (None, "identity", "leaky_relu", "elu")
    Arguments("inplace_abn").require(known, "act", act, "identity, leaky_relu, elu or None", AssertionError)
    out = batch_norm(
        input, None, is_test, momentum, epsilon, param_attr, bias_attr, data_layout, False,
        name or unique_name.generate("inplace_abn"), moving_mean_name, moving_variance_name,
        do_model_average_for_mean_and_var, use_global_stats,
    )  # fmt: skip
    return leaky_relu(out, act_alpha) if act == "leaky_relu" else elu(out, act_alpha) if act == "elu" else out


@layer
def instance_norm(
    input: Tensor, epsilon: float = 1e-05, param_attr: Any = None, bias_attr: Any = None, name: str | None = None
) -> Tensor:
    """Normalizes each channel of each sample."""
    with in_any_mode():
        return static_nn.instance_norm(input, epsilon, param_attr, bias_attr, name)


@layer
def layer_norm(
    input: Tensor, scale: bool = True, shift: bool = True, begin_norm_axis: int = 1, epsilon: float = 1e-05,
    param_attr: Any = None, bias_attr: Any = None, act: str | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Normalizes over the axes from `begin_norm_axis` on."""
    with in_any_mode():
        out = static_nn.layer_norm(input, scale, shift, begin_norm_axis, epsilon, param_attr, bias_attr, None, name)
    return activated("layer_norm", out, act)


@layer
def group_norm(
    input: Tensor, groups: int, epsilon: float = 1e-05, param_attr: Any = None, bias_attr: Any = None,
    act: str | None = None, data_layout: str = "NCHW", name: str | None = None,
) -> Tensor:  # fmt: skip
    """Normalizes each sample over each group of channels. As in 1.x, only a given attribute makes its parameter."""
    attrs = param_attr or False, bias_attr or False
    with in_any_mode():
        return activated(
            "group_norm", static_nn.group_norm(input, groups, epsilon, *attrs, None, data_layout, name), act
        )


def _over_spectral_norm(weight: Tensor, u: Tensor, v: Tensor, dim: int, power_iters: int, eps: float) -> Tensor:
    Arguments("spectral_norm").choice("dim", dim, 0, 1)
    return legacy("spectral_norm", {"Weight": weight, "U": u, "V": v}, dim=dim, power_iters=power_iters, eps=eps)


@layer
def spectral_norm(
    weight: Tensor, dim: int = 0, power_iters: int = 1, eps: float = 1e-12, name: str | None = None
) -> Tensor:
    """`weight` over its largest singular value, as power iterations from two fixed random vectors estimate it."""
    with weighted("spectral_norm", name, weight) as made:
        rows, size = weight.shape[dim], math.prod(made.extents(range(weight.ndim)))
        Arguments("spectral_norm").require(size, "weight's shape", weight.shape, "of positive extents")
        u, v = (constant(made.weight(None, [n], Normal(0.0, 1.0))) for n in (rows, size // rows))
        return _over_spectral_norm(weight, u, v, dim, power_iters, eps)


@layer
def lrn(
    input: Tensor, n: int = 5, k: float = 1.0, alpha: float = 0.0001, beta: float = 0.75, name: str | None = None,
    data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """The input over (k + alpha * the sum of the squares of n neighbouring channels) to the power beta."""
    Arguments("lrn").require(input.ndim == 4, "the shape of input", list(input.shape), "4-D")
    Arguments("lrn").choice("data_format", data_format, "NCHW", "NHWC")
    return legacy("lrn", {"X": input}, n=n, k=k, alpha=alpha, beta=beta, data_format=data_format)


@layer
def affine_channel(
    x: Tensor, scale: Tensor = None, bias: Tensor = None, data_layout: str = "NCHW", name: str | None = None,  # type: ignore[assignment]
    act: str | None = None,
) -> Tensor:  # fmt: skip
    """x * scale + bias, with one of each for a channel."""
    Arguments("affine_channel").require(scale is not None and bias is not None, "scale and bias", None, "given")
    Arguments("affine_channel").choice("data_layout", data_layout, "NCHW", "NHWC")
    out = legacy("affine_channel", {"X": x, "Scale": scale, "Bias": bias}, data_layout=data_layout)
    return activated("affine_channel", out, act)


def by_totals(x: Tensor, count: Tensor, total: Tensor, squares: Tensor) -> Tensor:
    return (x - total / count) * tensor.sqrt(count / squares)


@layer
def data_norm(
    input: Tensor, act: str | None = None, epsilon: float = 1e-05, param_attr: Any = None, data_layout: str = "NCHW",
    in_place: bool = False, name: str | None = None, moving_mean_name: str | None = None,
    moving_variance_name: str | None = None, do_model_average_for_mean_and_var: bool = True, slot_dim: int = -1,
    sync_stats: bool = False, summary_decay_rate: float = 0.9999999, enable_scale_and_shift: bool = False,
) -> Tensor:  # fmt: skip
    """Normalizes each column by stored totals: a count, a sum and a sum of squares. `param_attr` is a dict of starts.

    The totals stay as they were loaded, so an optimizer refuses the Program.
    """
    if slot_dim > 0 or sync_stats:
        raise errors.unimplemented("data_norm", "slot_dim and sync_stats are not supported.")
    Arguments("data_norm").choice("data_layout", data_layout, "NCHW", "NHWC")
    Arguments("data_norm").require(input.ndim == 2, "the shape of input", list(input.shape), "[rows, columns]")
    starts = param_attr if isinstance(param_attr, dict) else {}
    with weighted("data_norm", name, input) as made:

        def stored(label: str, key: str, usual: float) -> Tensor:
            attr = ParamAttr(f"{name or 'dn'}.{label}", Constant(float(starts.get(key, usual))))
            return made.weight(attr, made.extents([1]))

        affine = (stored("scale_w", "scale_w", 1), stored("bias", "bias", 0)) if enable_scale_and_shift else None
        count, total = constant(stored("batch_size", "batch_size", 1e4)), constant(stored("batch_sum", "batch_sum", 0))
        out = by_totals(input, count, total, constant(stored("batch_square_sum", "batch_square", 1e4)))
        return activated("data_norm", out if affine is None else out * affine[0] + affine[1], act)
