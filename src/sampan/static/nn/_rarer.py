"""The less common layers as functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan import tensor
from sampan._checks import Arguments
from sampan.autograd import no_grad
from sampan.nn import functional, initializer
from sampan.nn._param_attr import ParamAttr, make_parameter
from sampan.nn.functional._windows import per_axis
from sampan.static.nn.common import _for_filters, _layer
from sampan.tensor import Tensor


def bilinear_tensor_product(
    x: Tensor, y: Tensor, size: int, act: str | None = None, name: str | None = None, param_attr: Any = None,
    bias_attr: Any = None,
) -> Tensor:  # fmt: skip
    """x W y for each of `size` new matrices W, and each row of x and y."""
    with _layer("bilinear_tensor_product", name, x) as layer:
        Arguments(layer.call).require(x.ndim == y.ndim == 2, "x and y", (x.shape, y.shape), "matrices")
        weight = layer.weight(param_attr, [size, *layer.extents([1]), *layer.extents([1], y)])
        bias = make_parameter(layer.name, [1, size], x.dtype, bias_attr, True, None)
        return layer.activated(functional.bilinear(x, y, weight, bias), act)


def deform_conv2d(
    x: Tensor, offset: Tensor, mask: Tensor | None, num_filters: int, filter_size: Any, stride: Any = 1,
    padding: Any = 0, dilation: Any = 1, groups: int = 1, deformable_groups: int = 1, im2col_step: int = 1,
    weight_attr: Any = None, bias_attr: Any = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """`paddle.vision.ops.deform_conv2d` with new filters. `im2col_step` is a hint."""
    from sampan.vision import ops

    with _layer("deformable_conv", name, x) as layer:
        channels, window, groups = (
            layer.channels("NCHW"),
            per_axis(layer.call, "filter_size", filter_size, 2),
            groups or 1,
        )
        default = _for_filters(layer.call, channels, window)
        weight = layer.weight(weight_attr, [num_filters, channels // groups, *window], default)
        bias = layer.bias(bias_attr, num_filters)
        return ops.deform_conv2d(x, offset, weight, bias, stride, padding, dilation, deformable_groups, groups, mask)


def row_conv(input: Tensor, future_context_size: int, param_attr: Any = None, act: str | None = None) -> Tensor:
    """Mixes each step of [batch, steps, features] with the steps after it, feature by feature."""
    with _layer("row_conv", None, input) as layer:
        Arguments("row_conv").require(input.ndim == 3, "the shape of input", input.shape, "[batch, steps, features]")
        [size] = layer.extents([2])
        filters = layer.weight(param_attr, [future_context_size + 1, size]).t().unsqueeze(1)
        out = functional.conv1d(input, filters, padding=[0, future_context_size], groups=size, data_format="NLC")
        return layer.activated(out, act)


def spectral_norm(
    weight: Tensor, dim: int = 0, power_iters: int = 1, eps: float = 1e-12, name: str | None = None
) -> Tensor:
    """`weight` over its largest singular value, as power iterations from fixed random vectors estimate it."""
    Arguments("spectral_norm").choice("dim", dim, 0, 1)
    with _layer("spectral_norm", name, weight) as layer:
        shape = layer.extents(range(weight.ndim))
        matrix = weight.moveaxis(dim, 0).reshape([shape[dim], -1])
        u, v = (layer.weight(ParamAttr(trainable=False), [n], initializer.Normal(0.0, 1.0)) for n in matrix.shape)
        with no_grad():
            for _ in range(power_iters):
                v = u @ matrix
                v = v / (v.norm() + eps)
                u = matrix @ v
                u = u / (u.norm() + eps)
        return weight / (u * (matrix @ v)).sum()


def _chances(sampler: str, classes: int, custom: Any) -> Any:
    check = Arguments("nce")
    check.count("num_total_classes", classes)
    check.choice("sampler", sampler, "uniform", "log_uniform", "custom_dist")
    if sampler == "custom_dist":
        check.require(list(np.shape(custom)) == [classes], "custom_dist", custom, f"{classes} chances", AssertionError)
        return np.array(custom)
    return (
        np.full(classes, 1 / classes)
        if sampler == "uniform"
        else np.diff(np.log1p(range(classes + 1))) / np.log1p(classes)
    )


def nce(
    input: Tensor, label: Tensor, num_total_classes: int, sample_weight: Tensor | None = None, param_attr: Any = None,
    bias_attr: Any = None, num_neg_samples: int | None = None, name: str | None = None, sampler: str = "uniform",
    custom_dist: Sequence[float] | None = None, seed: int = 0, is_sparse: bool = False,
) -> Tensor:  # fmt: skip
    """The noise-contrastive loss of each row, against `num_neg_samples` (10) classes that `sampler` draws."""
    with _layer("nce", name, input) as layer:
        chances = _chances(sampler, num_total_classes, custom_dist)
        weight = layer.weight(param_attr, [num_total_classes, *layer.extents([1])])
        bias = make_parameter(layer.name, [num_total_classes, 1], input.dtype, bias_attr, True, None)
        return _contrasted(input, label, weight, bias, sample_weight, chances, num_neg_samples, seed, is_sparse)


def _contrasted(
    input: Tensor, label: Tensor, weight: Tensor, bias: Tensor | None, sample_weight: Tensor | None, chances: Any,
    count: int | None, seed: int, is_sparse: bool,
) -> Tensor:  # fmt: skip
    Arguments("nce").require(input.ndim == label.ndim == 2, "input and label", (input, label), "matrices")
    count = 10 if count is None else count
    draws = tensor.uniform([tensor.shape(input)[0], count], "float64", 0.0, 1.0, seed)
    noise = tensor.bucketize(draws, tensor.to_tensor(np.cumsum(chances / chances.sum())[:-1]), right=True)
    expected = tensor.to_tensor(chances[:, None] * count, input.dtype)

    def cost(classes: Tensor, true: bool) -> Tensor:
        logits = functional.embedding(classes, weight, sparse=is_sparse) @ input.unsqueeze(2)
        model = functional.sigmoid(logits if bias is None else logits + functional.embedding(classes, bias))
        chance = functional.embedding(classes, expected)
        return tensor.log1p(chance / model if true else model / chance).sum(1)

    total = (cost(label, True) + cost(noise, False)) / (count + 1)
    return total if sample_weight is None else total * sample_weight.reshape([-1, 1])
