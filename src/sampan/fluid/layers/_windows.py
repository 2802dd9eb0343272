"""Convolutions and pools."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan.fluid.layers._calls import activated, in_any_mode, layer
from sampan.nn import functional
from sampan.static import nn as static_nn
from sampan.tensor import Tensor
from sampan.utils import unique_name

__all__ = [
    "adaptive_pool2d", "adaptive_pool3d", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose", "deformable_conv",
    "pool2d", "pool3d", "unfold",
]  # fmt: skip


def _convolved(call: str, x: Tensor, param_attr: Any, act: str | None, **options: Any) -> Tensor:
    Arguments(call).require(param_attr is not False, "param_attr", False, "an attribute or None", AssertionError)
    with in_any_mode():
        return activated(call, getattr(static_nn, call)(x, param_attr=param_attr, **options), act)


def _channels(x: Tensor, data_format: str) -> int:
    return int(x.shape[-1 if data_format == "NHWC" else min(1, x.ndim - 1)])


@layer
def conv2d(
    input: Tensor, num_filters: int, filter_size: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1,
    groups: int | None = None, param_attr: Any = None, bias_attr: Any = None, use_cudnn: bool = True,
    act: str | None = None, name: str | None = None, data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """A convolution with new filters."""
    if not (name or use_cudnn) and groups == _channels(input, data_format):
        name = unique_name.generate("depthwise_conv2d")  # stored weights go by this name
    return _convolved(
        "conv2d", input, param_attr, act, num_filters=num_filters, filter_size=filter_size, stride=stride,
        padding=padding, dilation=dilation, groups=groups, bias_attr=bias_attr, name=name, data_format=data_format,
    )  # fmt: skip


@layer
def conv3d(
    input: Tensor, num_filters: int, filter_size: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1,
    groups: int | None = None, param_attr: Any = None, bias_attr: Any = None, use_cudnn: bool = True,
    act: str | None = None, name: str | None = None, data_format: str = "NCDHW",
) -> Tensor:  # fmt: skip
    """A convolution of volumes with new filters."""
    return _convolved(
        "conv3d", input, param_attr, act, num_filters=num_filters, filter_size=filter_size, stride=stride,
        padding=padding, dilation=dilation, groups=groups, bias_attr=bias_attr, name=name, data_format=data_format,
    )  # fmt: skip


@layer
def conv2d_transpose(
    input: Tensor, num_filters: int, output_size: Any = None, filter_size: Any = None, padding: Any = 0,
    stride: Any = 1, dilation: Any = 1, groups: int | None = None, param_attr: Any = None, bias_attr: Any = None,
    use_cudnn: bool = True, act: str | None = None, name: str | None = None, data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """A transposed convolution with new filters, whose size `output_size` may imply."""
    if not (name or use_cudnn) and groups == num_filters == _channels(input, data_format):
        name = unique_name.generate("depthwise_conv2d_transpose")
    return _convolved(
        "conv2d_transpose", input, param_attr, act, num_filters=num_filters, output_size=output_size,
        filter_size=filter_size, padding=padding, stride=stride, dilation=dilation, groups=groups, bias_attr=bias_attr,
        name=name, data_format=data_format,
    )  # fmt: skip


@layer
def conv3d_transpose(
    input: Tensor, num_filters: int, output_size: Any = None, filter_size: Any = None, padding: Any = 0,
    stride: Any = 1, dilation: Any = 1, groups: int | None = None, param_attr: Any = None, bias_attr: Any = None,
    use_cudnn: bool = True, act: str | None = None, name: str | None = None, data_format: str = "NCDHW",
) -> Tensor:  # fmt: skip
    """`conv2d_transpose` for volumes."""
    return _convolved(
        "conv3d_transpose", input, param_attr, act, num_filters=num_filters, output_size=output_size,
        filter_size=filter_size, padding=padding, stride=stride, dilation=dilation, groups=groups, bias_attr=bias_attr,
        name=name, data_format=data_format,
    )  # fmt: skip


@layer
def deformable_conv(
    input: Tensor, offset: Tensor, mask: Tensor | None, num_filters: int, filter_size: Any, stride: Any = 1,
    padding: Any = 0, dilation: Any = 1, groups: int | None = None, deformable_groups: int | None = None,
    im2col_step: int | None = None, param_attr: Any = None, bias_attr: Any = None, modulated: bool = True,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """A convolution with new filters that reads at `offset` from each tap and, if `modulated`, weighs it by `mask`."""
    Arguments("deformable_conv").require(mask is not None or not modulated, "mask", mask, "given if modulated is True")
    with in_any_mode():
        return static_nn.deform_conv2d(
            input, offset, mask if modulated else None, num_filters, filter_size, stride, padding, dilation,
            groups or 1, deformable_groups or 1, 1, param_attr, bias_attr, name,
        )  # fmt: skip


def _check_pool(call: str, size: Any, kind: str, whole: bool) -> None:
    Arguments(call).choice("pool_type", kind, "max", "avg")
    Arguments(call).require(whole or size != -1, "pool_size", size, "given, unless global_pooling is True")


def _pooled(
    rank: int, x: Tensor, size: Any, kind: str, stride: Any, padding: Any, whole: bool, ceil_mode: bool,
    exclusive: bool, data_format: str,
) -> Tensor:  # fmt: skip
    call, check = f"pool{rank}d", Arguments(f"pool{rank}d")
    _check_pool(call, size, kind, whole)
    check.choice("data_format", data_format, f"NC{'DHW'[-rank:]}", f"N{'DHW'[-rank:]}C")
    check.require(x.ndim == rank + 2, "the shape of input", list(x.shape), f"{rank + 2}-D")
    if whole:
        if kind == "avg":
            return getattr(functional, f"adaptive_avg_{call}")(x, 1, data_format)
        last = data_format[-1] == "C"
        out = getattr(functional, f"adaptive_max_{call}")(x.moveaxis(-1, 1) if last else x, 1)
        return out.moveaxis(1, -1) if last else out
    options = {"ceil_mode": ceil_mode, "data_format": data_format} | ({"exclusive": exclusive} if kind == "avg" else {})
    return getattr(functional, f"{kind}_{call}")(x, size, stride, padding, **options)


@layer
def pool2d(
    input: Tensor, pool_size: Any = -1, pool_type: str = "max", pool_stride: Any = 1, pool_padding: Any = 0,
    global_pooling: bool = False, use_cudnn: bool = True, ceil_mode: bool = False, name: str | None = None,
    exclusive: bool = True, data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """The greatest element, or the mean, of each window or of the whole image."""
    window = pool_size, pool_type, pool_stride, pool_padding
    return _pooled(2, input, *window, global_pooling, ceil_mode, exclusive, data_format)


@layer
def pool3d(
    input: Tensor, pool_size: Any = -1, pool_type: str = "max", pool_stride: Any = 1, pool_padding: Any = 0,
    global_pooling: bool = False, use_cudnn: bool = True, ceil_mode: bool = False, name: str | None = None,
    exclusive: bool = True, data_format: str = "NCDHW",
) -> Tensor:  # fmt: skip
    """`pool2d` for volumes."""
    window = pool_size, pool_type, pool_stride, pool_padding
    return _pooled(3, input, *window, global_pooling, ceil_mode, exclusive, data_format)


def _adapted(rank: int, x: Tensor, size: Any, kind: str, require_index: bool) -> Any:
    check = Arguments(f"adaptive_pool{rank}d")
    check.choice("pool_type", kind, "max", "avg")
    check.require(kind == "max" or not require_index, "require_index", True, "False for a mean")
    found = getattr(functional, f"adaptive_{kind}_pool{rank}d")(x, size, *[True] * require_index)
    return (found[0], found[1].astype("int32")) if require_index else found


@layer
def adaptive_pool2d(
    input: Tensor, pool_size: Any, pool_type: str = "max", require_index: bool = False, name: str | None = None
) -> Any:
    """Pools down to `pool_size`. `require_index` also gives where each greatest element lies."""
    return _adapted(2, input, pool_size, pool_type, require_index)


@layer
def adaptive_pool3d(
    input: Tensor, pool_size: Any, pool_type: str = "max", require_index: bool = False, name: str | None = None
) -> Any:
    """`adaptive_pool2d` for volumes."""
    return _adapted(3, input, pool_size, pool_type, require_index)


@layer
def unfold(
    x: Tensor, kernel_sizes: Any, strides: Any = 1, paddings: Any = 0, dilations: Any = 1, name: str | None = None
) -> Tensor:
    """Each window of the images as a column."""
    return functional.unfold(x, kernel_sizes, strides, paddings, dilations)
