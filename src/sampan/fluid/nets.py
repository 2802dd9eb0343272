"""Common groups of layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan.fluid import layers
from sampan.fluid.layers._calls import layer
from sampan.tensor import Tensor

__all__ = ["glu", "img_conv_group", "scaled_dot_product_attention", "sequence_conv_pool", "simple_img_conv_pool"]


def simple_img_conv_pool(
    input: Tensor, num_filters: int, filter_size: Any, pool_size: Any, pool_stride: Any, pool_padding: Any = 0,
    pool_type: str = "max", global_pooling: bool = False, conv_stride: Any = 1, conv_padding: Any = 0,
    conv_dilation: Any = 1, conv_groups: int = 1, param_attr: Any = None, bias_attr: Any = None, act: str | None = None,
    use_cudnn: bool = True,
) -> Tensor:  # fmt: skip
    """`conv2d`, then `pool2d`."""
    window = filter_size, conv_stride, conv_padding, conv_dilation, conv_groups
    features = layers.conv2d(input, num_filters, *window, param_attr, bias_attr, use_cudnn, act)
    return layers.pool2d(features, pool_size, pool_type, pool_stride, pool_padding, global_pooling)


def img_conv_group(
    input: Tensor, conv_num_filter: Sequence[int], pool_size: Any, conv_padding: Any = 1, conv_filter_size: Any = 3,
    conv_act: str | None = None, param_attr: Any = None, conv_with_batchnorm: Any = False,
    conv_batchnorm_drop_rate: Any = 0.0, pool_stride: Any = 1, pool_type: str = "max", use_cudnn: bool = True,
) -> Tensor:  # fmt: skip
    """A block of VGG: convolutions, each perhaps with batch norm and dropout, then a pool.

    An option of the convolutions is one value for all of them, or a list with one for each.
    """
    check = Arguments("img_conv_group").require
    check(isinstance(conv_num_filter, list | tuple), "conv_num_filter", conv_num_filter, "a list", AssertionError)
    count, options = len(conv_num_filter), []
    for option in (conv_filter_size, conv_padding, param_attr, conv_with_batchnorm, conv_batchnorm_drop_rate):
        options.append(option if hasattr(option, "__len__") else [option] * count)
        check(len(options[-1]) == count, "a list of options", option, f"{count} long", AssertionError)
    x = input
    for filters, size, padding, attr, normalized, drop_rate in zip(conv_num_filter, *options):
        x = layers.conv2d(x, filters, size, padding=padding, param_attr=attr, act=None if normalized else conv_act)
        if normalized:
            x = layers.batch_norm(x, conv_act)
            x = layers.dropout(x, drop_rate) if drop_rate > 1e-5 else x
    return layers.pool2d(x, pool_size, pool_type, pool_stride)


def sequence_conv_pool(
    input: Tensor, num_filters: int, filter_size: int, param_attr: Any = None, act: str | None = "sigmoid",
    pool_type: str = "max", bias_attr: Any = None,
) -> Tensor:  # fmt: skip
    """`sequence_conv`, then `sequence_pool`."""
    features = layers.sequence_conv(
        input, num_filters, filter_size, param_attr=param_attr, bias_attr=bias_attr, act=act
    )
    return layers.sequence_pool(features, pool_type)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half along an axis, times the sigmoid of the second."""
    values, gates = layers.split(input, 2, dim)
    return values * layers.sigmoid(gates)


@layer
def scaled_dot_product_attention(
    queries: Tensor, keys: Tensor, values: Tensor, num_heads: int = 1, dropout_rate: float = 0.0
) -> Tensor:
    """Attention on [batch, steps, features]. With several heads, each input first goes through an `fc` of its own."""
    inputs = queries, keys, values
    shapes, check = [list(x.shape) for x in inputs], Arguments("scaled_dot_product_attention").require
    fits = all(x.ndim == 3 for x in inputs) and shapes[0][2] == shapes[1][2] and shapes[1][1] == shapes[2][1]
    check(fits, "the shapes", shapes, "[batch, m, d], [batch, n, d] and [batch, n, e]")
    divides = num_heads > 0 and not any(shape[2] % num_heads for shape in shapes)
    check(divides, "num_heads", num_heads, "a divisor of the widths")
    projected = inputs if num_heads == 1 else [layers.fc(x, x.shape[2], 2) for x in inputs]
    q, k, v = (layers.reshape(x, [0, 0, num_heads, x.shape[2] // num_heads]).transpose([0, 2, 1, 3]) for x in projected)
    weights = layers.softmax(layers.matmul(q * q.shape[3] ** -0.5, k, transpose_y=True))
    weights = layers.dropout(weights, dropout_rate) if dropout_rate else weights
    return layers.reshape(layers.matmul(weights, v).transpose([0, 2, 1, 3]), [0, 0, shapes[2][2]])
