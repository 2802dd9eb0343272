"""Warping images, and moving values between their channels and their pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import errors, types
from sampan._engine.core.op import Op
from sampan._engine.ops import rearranging, warping
from sampan.nn.functional._windows import channels_first, channels_last, is_channels_last
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_shape, known_extent
from sampan.tensor._calling import api

__all__ = ["affine_grid", "channel_shuffle", "grid_sample", "pixel_shuffle", "pixel_unshuffle"]


@api
def affine_grid(
    theta: Tensor | Any, out_shape: Sequence[int] | Tensor, align_corners: bool = True, name: str | None = None
) -> Tensor:
    """The grid with which `grid_sample` applies matrices [N, 2, 3] or [N, 3, 4] to make images of `out_shape`."""
    Arguments("affine_grid").require(isinstance(theta, Tensor), "theta", type(theta), "a Tensor", TypeError)
    shape = as_shape("affine_grid", out_shape)
    rank = len(shape) - 2
    if rank not in (2, 3) or not types.same_shape(theta._type.shape[1:], (rank, rank + 1)):
        raise errors.invalid_argument(
            "affine_grid",
            "theta [N, 2, 3] needs an out_shape [N, C, H, W], and theta [N, 3, 4] one [N, C, D, H, W], "
            f"but they are {theta.shape} and {list(shape)}.",
        )
    return warping.affine_grid(theta, extents=shape[2:], align_corners=bool(align_corners))


@api
def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: str | None = None,
) -> Tensor:
    """Reads x at the grid's (x, y) or (x, y, z) coordinates, where -1 and 1 are the image's edges.

    With `align_corners` they are the centres of its corner pixels instead. `padding_mode` says what lies outside.
    """
    check = Arguments("grid_sample")
    check.choice("mode", mode, "bilinear", "nearest")
    check.choice("padding_mode", padding_mode, "zeros", "border", "reflection")
    if x.ndim > 1:
        known_extent(x, 1)
    return warping.grid_sample(x, grid, mode=mode, padding=padding_mode, align_corners=bool(align_corners))


def _check_factor(call: str, name: str, factor: int, data_format: str) -> bool:
    """Whether the channels are last."""
    Arguments(call).count(name, factor, ValueError, TypeError)
    return is_channels_last(call, data_format, 2)


def _rearranged(op: Op, x: Tensor, last: bool, **attrs: Any) -> Tensor:
    out = op(channels_first(op.name, x, 2, last), **attrs)
    return channels_last(out) if last else out


def pixel_shuffle(x: Tensor, upscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """[N, C * r * r, H, W] becomes [N, C, H * r, W * r]."""
    last = _check_factor("pixel_shuffle", "upscale_factor", upscale_factor, data_format)
    return _rearranged(rearranging.pixel_shuffle, x, last, factor=int(upscale_factor))


def pixel_unshuffle(x: Tensor, downscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Undoes `pixel_shuffle`."""
    last = _check_factor("pixel_unshuffle", "downscale_factor", downscale_factor, data_format)
    return _rearranged(rearranging.pixel_unshuffle, x, last, factor=int(downscale_factor))


def channel_shuffle(x: Tensor, groups: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Interleaves the channels of `groups` equal groups."""
    last = _check_factor("channel_shuffle", "groups", groups, data_format)
    return _rearranged(rearranging.channel_shuffle, x, last, groups=int(groups), inverse=False)


def temporal_shift(
    x: Tensor, seg_num: int, shift_ratio: float = 0.25, name: str | None = None, data_format: str = "NCHW"
) -> Tensor:
    """Within clips of `seg_num` frames, takes a share of the channels from the frame before, and one from the next."""
    last = _check_factor("temporal_shift", "seg_num", seg_num, data_format)
    Arguments("temporal_shift").require(0 < shift_ratio <= 0.5, "shift_ratio", shift_ratio, "in (0, 0.5]")
    return _rearranged(rearranging.temporal_shift, x, last, frames=int(seg_num), ratio=float(shift_ratio), step=1)
