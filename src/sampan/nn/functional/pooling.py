"""Max and average pooling."""

from __future__ import annotations

import math
from numbers import Real
from typing import TYPE_CHECKING, Any

from sampan._engine.core import errors
from sampan._engine.ops import pooling as ops
from sampan._engine.ops.reductions import mean
from sampan.nn.functional._pooling_variants import (
    fractional_max_pool2d,
    fractional_max_pool3d,
    lp_pool1d,
    lp_pool2d,
    max_unpool1d,
    max_unpool2d,
    max_unpool3d,
)
from sampan.nn.functional._windows import as_sliding, channels_first, channels_last, is_channels_last, per_axis
from sampan.tensor._calling import api

if TYPE_CHECKING:
    from sampan.nn.functional._windows import Padding, Size
    from sampan.tensor import Tensor

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "fractional_max_pool2d",
    "fractional_max_pool3d",
    "lp_pool1d",
    "lp_pool2d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
]


def _max_pool(
    rank: int, x: Any, kernel_size: Any, stride: Any, padding: Any, return_mask: bool, ceil_mode: bool, data_format: str
) -> Any:
    call = f"max_pool{rank}d"
    last = is_channels_last(call, data_format, rank)
    if last and return_mask:
        raise errors.invalid_argument(call, f"return_mask needs channels first, not {data_format}. Transpose x.")
    window = as_sliding(call, rank, kernel_size, stride, padding, ceil_mode, True, last)
    out, mask = ops.max_pool(channels_first(call, x, rank, last), window=window)
    return (out, mask) if return_mask else channels_last(out) if last else out


def _avg_pool(
    rank: int,
    x: Any,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    exclusive: bool,
    divisor: Any,
    data_format: str,
) -> Any:
    call = f"avg_pool{rank}d"
    last = is_channels_last(call, data_format, rank)
    if divisor is not None and not (isinstance(divisor, Real) and divisor):
        raise errors.invalid_argument(call, f"divisor_override must be None or a number other than 0, not {divisor!r}.")
    window = as_sliding(call, rank, kernel_size, stride, padding, ceil_mode, exclusive, last)
    out = ops.avg_pool(channels_first(call, x, rank, last), window=window)
    if divisor is not None:
        out = out * (math.prod(window.sizes) / float(divisor))
    return channels_last(out) if last else out


def _adaptive_max_pool(rank: int, x: Any, output_size: Any, return_mask: bool) -> Any:
    call = f"adaptive_max_pool{rank}d"
    window = ops.Adaptive(per_axis(call, "output_size", output_size, rank, optional=True))
    out, mask = ops.max_pool(channels_first(call, x, rank, False), window=window)
    return (out, mask) if return_mask else out


def _adaptive_avg_pool(rank: int, x: Any, output_size: Any, data_format: str) -> Any:
    call = f"adaptive_avg_pool{rank}d"
    last = is_channels_last(call, data_format, rank)
    x, sizes = channels_first(call, x, rank, last), per_axis(call, "output_size", output_size, rank, optional=True)
    if sizes == (1,) * rank:
        out = mean(x, axes=tuple(range(2, rank + 2)), keepdim=True)
    else:
        out = ops.avg_pool(x, window=ops.Adaptive(sizes))
    return channels_last(out) if last else out


def max_pool1d(
    x: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Any:
    """The maximum of each window and, with `return_mask`, its flat position within its channel."""
    return _max_pool(1, x, kernel_size, stride, padding, return_mask, ceil_mode, "NCL")


def max_pool2d(
    x: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """`max_pool1d` over height and width."""
    return _max_pool(2, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


def max_pool3d(
    x: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Any:
    """`max_pool1d` over depth, height and width."""
    return _max_pool(3, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


def avg_pool1d(
    x: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Tensor:
    """The mean of each window. With `exclusive`, padding is not counted."""
    return _avg_pool(1, x, kernel_size, stride, padding, ceil_mode, exclusive, None, "NCL")


def avg_pool2d(
    x: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """`avg_pool1d` over height and width. `divisor_override` scales each mean by the kernel's size over it."""
    return _avg_pool(2, x, kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format)


def avg_pool3d(
    x: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """`avg_pool2d` over depth, height and width."""
    return _avg_pool(3, x, kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format)


@api
def adaptive_max_pool1d(x: Tensor, output_size: Size, return_mask: bool = False, name: str | None = None) -> Any:
    """The maxima of `output_size` windows that together cover the length."""
    return _adaptive_max_pool(1, x, output_size, return_mask)


@api
def adaptive_max_pool2d(x: Tensor, output_size: Size, return_mask: bool = False, name: str | None = None) -> Any:
    """`adaptive_max_pool1d` over height and width. A size of None keeps that extent."""
    return _adaptive_max_pool(2, x, output_size, return_mask)


@api
def adaptive_max_pool3d(x: Tensor, output_size: Size, return_mask: bool = False, name: str | None = None) -> Any:
    """`adaptive_max_pool1d` over depth, height and width. A size of None keeps that extent."""
    return _adaptive_max_pool(3, x, output_size, return_mask)


@api
def adaptive_avg_pool1d(x: Tensor, output_size: Size, name: str | None = None) -> Tensor:
    """The means of `output_size` windows that together cover the length."""
    return _adaptive_avg_pool(1, x, output_size, "NCL")


@api
def adaptive_avg_pool2d(x: Tensor, output_size: Size, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """`adaptive_avg_pool1d` over height and width. A size of None keeps that extent."""
    return _adaptive_avg_pool(2, x, output_size, data_format)


@api
def adaptive_avg_pool3d(x: Tensor, output_size: Size, data_format: str = "NCDHW", name: str | None = None) -> Tensor:
    """`adaptive_avg_pool1d` over depth, height and width. A size of None keeps that extent."""
    return _adaptive_avg_pool(3, x, output_size, data_format)
