"""Power-average and fractional pooling, and unpooling. The public names belong to `pooling`."""

from __future__ import annotations

import math
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import dtypes, errors
from sampan._engine.core.random import generator
from sampan._engine.ops import pooling as ops
from sampan._engine.ops import unpooling
from sampan._engine.ops.random import uniform
from sampan.nn.functional._windows import (
    Padding,
    Size,
    as_sliding,
    channels_first,
    channels_last,
    is_channels_last,
    per_axis,
)
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_ints, known_extent
from sampan.tensor._calling import api


def _lp_pool(
    rank: int, x: Any, p: float, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool, data_format: str
) -> Any:
    call = f"lp_pool{rank}d"
    last = is_channels_last(call, data_format, rank)
    Arguments(call).require(p != 0 and p > -math.inf, "norm_type", p, "other than 0 and -inf")
    if isinstance(padding, bool):  # PyTorch has ceil_mode in this place
        padding, ceil_mode = 0, padding or ceil_mode
    window = as_sliding(call, rank, kernel_size, stride, padding, ceil_mode, True, last)
    out = unpooling.lp_pool(channels_first(call, x, rank, last), window=window, p=float(p))
    return channels_last(out) if last else out


@api
def lp_pool1d(
    x: Tensor,
    norm_type: float,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """sum(x ** p) ** (1 / p) over each window, where p is `norm_type`. Infinity gives the maximum."""
    return _lp_pool(1, x, norm_type, kernel_size, stride, padding, ceil_mode, data_format)


@api
def lp_pool2d(
    x: Tensor,
    norm_type: float,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """`lp_pool1d` over height and width."""
    return _lp_pool(2, x, norm_type, kernel_size, stride, padding, ceil_mode, data_format)


def _fractional(rank: int, x: Any, output_size: Any, kernel_size: Any, u: float | None, return_mask: bool) -> Any:
    call = f"fractional_max_pool{rank}d"
    x, sizes = channels_first(call, x, rank, False), per_axis(call, "output_size", output_size, rank, optional=True)
    if u is None:
        u = float(uniform(generator.next_key(), shape=(), dtype=dtypes.float32)._read())
    else:
        Arguments(call).require(0 < u < 1, "random_u", u, "in (0, 1)")
    spans = per_axis(call, "kernel_size", 0 if kernel_size is None else kernel_size, rank)
    out, mask = ops.max_pool(x, window=ops.Fractional(sizes, spans, float(u)))
    return (out, mask) if return_mask else out


@api
def fractional_max_pool2d(
    x: Tensor,
    output_size: Size,
    kernel_size: Size | None = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> Any:
    """The maxima of `output_size` unevenly spaced windows, which `random_u` places. By default it is drawn afresh.

    The windows tile the image, unless `kernel_size` gives them one size.
    """
    return _fractional(2, x, output_size, kernel_size, random_u, return_mask)


@api
def fractional_max_pool3d(
    x: Tensor,
    output_size: Size,
    kernel_size: Size | None = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> Any:
    """`fractional_max_pool2d` over depth, height and width."""
    return _fractional(3, x, output_size, kernel_size, random_u, return_mask)


def _unpool(
    rank: int, x: Any, indices: Any, kernel_size: Any, stride: Any, padding: Any, data_format: str, output_size: Any
) -> Any:
    call = f"max_unpool{rank}d"
    if is_channels_last(call, data_format, rank):
        raise errors.invalid_argument(call, f"indices need channels first, not {data_format}. Transpose x.")
    x = channels_first(call, x, rank, False)
    margins = per_axis(call, "padding", padding, rank)
    window = as_sliding(call, rank, kernel_size, stride, margins, False, True, False)
    Arguments(call).require(min(window.sizes) > 0, "kernel_size", kernel_size, "positive")
    walks = zip(range(2, x.ndim), window.sizes, window.strides, margins, strict=True)
    extents = tuple((known_extent(x, axis) - 1) * step + size - 2 * margin for axis, size, step, margin in walks)
    if output_size is not None:
        wanted = as_ints(call, "output_size", output_size)
        wanted = wanted[2:] if len(wanted) == rank + 2 else wanted
        near = len(wanted) == rank and all(abs(a - b) < step for a, b, step in zip(wanted, extents, window.strides))
        Arguments(call).require(near, "output_size", list(wanted), f"within a stride of {list(extents)}")
        extents = wanted
    Arguments(call).require(min(extents) >= 0, "padding", padding, "small enough to leave a result")
    return unpooling.max_unpool(x, indices, extents=extents)


@api
def max_unpool1d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    data_format: str = "NCL",
    output_size: Size | None = None,
    name: str | None = None,
) -> Tensor:
    """Zeros, with each of x put back where the mask of `max_pool1d` says that it came from."""
    return _unpool(1, x, indices, kernel_size, stride, padding, data_format, output_size)


@api
def max_unpool2d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    data_format: str = "NCHW",
    output_size: Size | None = None,
    name: str | None = None,
) -> Tensor:
    """`max_unpool1d` over height and width."""
    return _unpool(2, x, indices, kernel_size, stride, padding, data_format, output_size)


@api
def max_unpool3d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    data_format: str = "NCDHW",
    output_size: Size | None = None,
    name: str | None = None,
) -> Tensor:
    """`max_unpool1d` over depth, height and width."""
    return _unpool(3, x, indices, kernel_size, stride, padding, data_format, output_size)
