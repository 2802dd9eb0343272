"""Resizing, warping and rearranging images, and pooling regions of them."""

from __future__ import annotations

from typing import Any

from sampan import tensor
from sampan._checks import Arguments
from sampan._engine.core.types import UNKNOWN
from sampan.fluid import _lod
from sampan.fluid.layers._calls import declared, layer, legacy, shaped
from sampan.fluid.layers._shapes import _listed, reshape, shape
from sampan.nn import functional
from sampan.tensor import Tensor

__all__ = [
    "affine_grid", "fsp_matrix", "grid_sampler", "image_resize", "image_resize_short", "interpolate", "pixel_shuffle",
    "prroi_pool", "psroi_pool", "resize_bilinear", "resize_nearest", "resize_trilinear", "roi_align", "roi_pool",
    "shuffle_channel", "space_to_depth", "temporal_shift",
]  # fmt: skip

_RANKS = {"BILINEAR": 2, "NEAREST": 2, "BICUBIC": 2, "TRILINEAR": 3}


@layer
def image_resize(
    input: Tensor, out_shape: Any = None, scale: Any = None, name: str | None = None, resample: str = "BILINEAR",
    actual_shape: Any = None, align_corners: bool = True, align_mode: int = 1, data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """Resizes to `out_shape`, or else by `scale`. In a run, `actual_shape` takes the place of both."""
    check = Arguments("image_resize")
    check.choice("resample", resample, *_RANKS)
    rank = _RANKS[resample]
    check.require(input.ndim == rank + 2, "the shape of input", list(input.shape), f"{rank + 2}-D for {resample}")
    check.flag("align_corners", align_corners, TypeError)
    check.choice("align_mode", align_mode, 0, 1)
    check.choice("data_format", data_format, f"NC{'DHW'[-rank:]}", f"N{'DHW'[-rank:]}C")
    check.require(out_shape is not None or scale is not None, "out_shape or scale", None, "given")
    sizes, size = [UNKNOWN] * rank, {}
    if out_shape is not None:
        sizes, size = declared(out_shape, rank), {"out_size": _listed(out_shape)}
        check.require(len(sizes) == rank, "out_shape", out_shape, f"{rank} extents")
    elif not isinstance(scale, Tensor):
        check.require(scale > 0, "scale", scale, "above 0")
    if actual_shape is not None:
        size = {"out_size": _listed(actual_shape)}
    spatial = iter(sizes)
    like = shaped([n if axis in "NC" else next(spatial) for axis, n in zip(data_format, input.shape)], input.dtype)
    attrs: dict[str, Any] = {"align_corners": align_corners, "align_mode": align_mode, "data_layout": data_format}
    return legacy(f"{resample.lower()}_interp", {"X": input}, like=like, **attrs, **size or {"scale": scale})


interpolate = image_resize


def resize_bilinear(
    input: Tensor, out_shape: Any = None, scale: Any = None, name: str | None = None, actual_shape: Any = None,
    align_corners: bool = True, align_mode: int = 1, data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """`image_resize`, linearly along both axes."""
    return image_resize(input, out_shape, scale, name, "BILINEAR", actual_shape, align_corners, align_mode, data_format)


def resize_trilinear(
    input: Tensor, out_shape: Any = None, scale: Any = None, name: str | None = None, actual_shape: Any = None,
    align_corners: bool = True, align_mode: int = 1, data_format: str = "NCDHW",
) -> Tensor:  # fmt: skip
    """`resize_bilinear` for volumes."""
    options = actual_shape, align_corners, align_mode, data_format
    return image_resize(input, out_shape, scale, name, "TRILINEAR", *options)


def resize_nearest(
    input: Tensor, out_shape: Any = None, scale: Any = None, name: str | None = None, actual_shape: Any = None,
    align_corners: bool = True, data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """`image_resize`, taking the nearest pixel."""
    return image_resize(input, out_shape, scale, name, "NEAREST", actual_shape, align_corners, 1, data_format)


@layer
def image_resize_short(input: Tensor, out_short_len: int, resample: str = "BILINEAR") -> Tensor:
    """Resizes so that the shorter side is `out_short_len`."""
    sides = input.shape[2:]
    Arguments("image_resize_short").require(len(sides) == 2 and min(sides) > 0, "the sides", sides, "two known extents")
    return image_resize(input, [int(side * (out_short_len / min(sides)) + 0.5) for side in sides], resample=resample)


@layer
def affine_grid(theta: Tensor, out_shape: Any, name: str | None = None) -> Tensor:
    """The points that `grid_sampler` reads to apply each 2 x 3 matrix, for images of shape `out_shape`."""
    like = shaped([theta.shape[0], *declared(out_shape, 4)[2:], 2], theta.dtype)
    return legacy("affine_grid", {"Theta": theta}, "Output", like=like, output_shape=_listed(out_shape))


@layer
def grid_sampler(x: Tensor, grid: Tensor, name: str | None = None) -> Tensor:
    """x read bilinearly at points whose coordinates go from -1 to 1."""
    return functional.grid_sample(x, grid)


@layer
def pixel_shuffle(x: Tensor, upscale_factor: int) -> Tensor:
    """Spreads groups of channels over squares of pixels."""
    return functional.pixel_shuffle(x, upscale_factor)


@layer
def shuffle_channel(x: Tensor, group: int, name: str | None = None) -> Tensor:
    """Interleaves so many groups of channels."""
    return functional.channel_shuffle(x, group)


@layer
def temporal_shift(x: Tensor, seg_num: int, shift_ratio: float = 0.25, name: str | None = None) -> Tensor:
    """Takes one share of the channels from the frame before, and another from the frame after."""
    return functional.temporal_shift(x, seg_num, shift_ratio)


@layer
def space_to_depth(x: Tensor, blocksize: int, name: str | None = None) -> Tensor:
    """Darknet's "reorg": `blocksize` squared times the channels, on sides that are `blocksize` times shorter."""
    size, (channels, height, width) = blocksize, x.shape[1:]
    fits = size > 1 and min(channels, height, width) > 0 and not (channels % size**2 or height % size or width % size)
    Arguments("space_to_depth").require(fits, "blocksize", size, f"such that it, or its square, divides {x.shape[1:]}")
    spread = reshape(x, [0, size, size, channels // size**2, height, width]).transpose([0, 3, 4, 1, 5, 2])
    return reshape(spread, [0, channels * size**2, height // size, width // size])


@layer
def fsp_matrix(x: Tensor, y: Tensor) -> Tensor:
    """The mean over the pixels of the product of each channel of x with each of y."""
    extents = shape(x).astype(x.dtype)
    return tensor.matmul(reshape(x, [0, 0, -1]), reshape(y, [0, 0, -1]), transpose_y=True) / (extents[2] * extents[3])


def _counts(rois: Tensor, given: Tensor | None = None) -> Tensor | None:
    """How many of the boxes each image has: by `given` offsets or by their LoD. None means that one image has all."""
    bounds = given if given is not None else next(reversed(_lod.offsets(rois)), None)
    return None if bounds is None else (bounds[1:] - bounds[:-1]).astype("int32")


@layer
def roi_pool(
    input: Tensor, rois: Tensor, pooled_height: int = 1, pooled_width: int = 1, spatial_scale: float = 1.0,
    rois_lod: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The greatest element in each bin of each box. The boxes' LoD, or `rois_lod`, says whose they are."""
    inputs = {"X": input, "ROIs": rois.detach(), "RoisNum": _counts(rois, rois_lod)}
    bins: Any = {"pooled_height": pooled_height, "pooled_width": pooled_width, "spatial_scale": spatial_scale}
    return _lod.share(None, legacy("roi_pool", inputs, **bins))


@layer
def roi_align(
    input: Tensor, rois: Tensor, pooled_height: int = 1, pooled_width: int = 1, spatial_scale: float = 1.0,
    sampling_ratio: int = -1, name: str | None = None, rois_lod: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The mean of bilinear samples in each bin of each box."""
    inputs = {"X": input, "ROIs": rois.detach(), "RoisNum": _counts(rois, rois_lod)}
    bins: Any = {"pooled_height": pooled_height, "pooled_width": pooled_width, "spatial_scale": spatial_scale}
    return _lod.share(None, legacy("roi_align", inputs, **bins, sampling_ratio=sampling_ratio))


@layer
def psroi_pool(
    input: Tensor, rois: Tensor, output_channels: int, spatial_scale: float, pooled_height: int, pooled_width: int,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """The mean in each bin of each box, where every bin has channels of its own."""
    inputs = {"X": input, "ROIs": rois.detach(), "RoisNum": _counts(rois)}
    bins: Any = {"pooled_height": pooled_height, "pooled_width": pooled_width, "spatial_scale": spatial_scale}
    return _lod.share(None, legacy("psroi_pool", inputs, **bins, output_channels=output_channels))


def _bin_weights(start: Tensor, end: Tensor, bins: int, extent: Tensor) -> Tensor:
    """[boxes, bins, pixels]: the mean over each bin of the tent by which a pixel is interpolated."""
    side = functional.relu(end - start)[:, None, None] / bins
    edges = start[:, None, None] + side * tensor.arange(bins + 1, dtype=start.dtype)[:, None]
    past = (edges - tensor.arange(extent).astype(start.dtype)).clip(-1, 1)
    areas = past - past * past.abs() / 2
    return (areas[:, 1:] - areas[:, :-1]) / side.clip(min=1e-12)


@layer
def prroi_pool(
    input: Tensor, rois: Tensor, spatial_scale: float = 1.0, pooled_height: int = 1, pooled_width: int = 1,
    batch_roi_nums: Tensor | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """The exact mean over each bin of each box of the bilinearly interpolated image."""
    bins = (pooled_height, pooled_width)
    Arguments("prroi_pool").require(min(bins) > 0, "pooled_height and pooled_width", bins, "positive")
    counts = _counts(rois) if batch_roi_nums is None else batch_roi_nums
    images = input if counts is None else tensor.repeat_interleave(input, counts, 0)
    boxes, extents = rois * spatial_scale, shape(input)
    rows = _bin_weights(boxes[:, 1], boxes[:, 3], pooled_height, extents[2])
    columns = _bin_weights(boxes[:, 0], boxes[:, 2], pooled_width, extents[3])
    return _lod.share(None, tensor.matmul(rows[:, None] @ images, columns[:, None], transpose_y=True))
