"""Pooling over regions of interest.

A region is cut into a grid of bins. What a bin draws on is separable, so `region_bins` describes it for each axis: a
span of pixels, and a weight for each or one for all. The ops that read the image know only that description.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import composite, primitive
from sampan._engine.core.types import UNKNOWN, Array, Shape, TensorType
from sampan._engine.ops.basic import positions, where
from sampan._engine.ops.rows import take_rows
from sampan._engine.ops.shapes import EVERYTHING, expand, reshape, subscript, transpose


def owners(call: str, counts: Array | None, images: int, total: int) -> Array:
    """The image of each box, from the number of boxes of each image."""
    counts = np.array([total]) if counts is None else counts.ravel()
    if counts.dtype.kind != "i" or len(counts) != images or counts.sum() != total or (counts < 0).any():
        raise errors.invalid_argument(
            call,
            f"the counts of boxes must be an integer for each of {images} images and add up to the {total} boxes, "
            f"but they are {counts.tolist()!s:.200}.",
        )
    return np.repeat(np.arange(images), counts)


@primitive(("image", "row_spans", "row_weights", "column_spans", "column_weights"), differentiable=False)
def region_bins(
    like: TensorType,
    boxes: TensorType,
    counts: TensorType | None,
    *,
    call: str,
    bins: Shape,
    scale: float,
    samples: int,
    aligned: bool,
) -> list[TensorType]:
    """For images [N, H, W, C]. `call` names the op whose way of cutting and weighing is wanted."""
    regions, found = boxes.shape[0], [TensorType(boxes.shape[:1], dtypes.int64)]
    for count, extent in zip(bins, like.shape[1:3]):
        width = extent if call == "roi_align" else 1
        found += [TensorType((regions, count, 2), dtypes.int64), TensorType((regions, count, width), boxes.dtype)]
    return found


region_bins.fallible = True


@region_bins.reference
def _(
    like: Array,
    boxes: Array,
    counts: Array | None,
    *,
    call: str,
    bins: Shape,
    scale: float,
    samples: int,
    aligned: bool,
) -> list[Array]:
    found = [owners(call, counts, len(like), len(boxes))]
    boxes, factor = np.nan_to_num(boxes).clip(-1e9, 1e9), boxes.dtype.type(np.float32(scale))
    for low, high, count, extent in zip(boxes.T[1::-1], boxes.T[:1:-1], bins, like.shape[1:3]):
        low, high, steps = low[:, None], high[:, None], np.arange(count + 1, dtype=boxes.dtype)
        if call == "roi_align":
            start, stop = (edge * factor - 0.5 * aligned for edge in (low, high))
            found += _sampled(
                start, np.maximum(stop - start, -np.inf if aligned else 1) / count, count, samples, extent
            )
        elif call == "roi_pool":
            start, stop = _rounded(low * factor), _rounded(high * factor)
            edges = steps * (np.maximum(stop - start + 1, 1) / count)
            found += _covered(np.floor(edges) + start, np.ceil(edges) + start, extent)
        else:
            start, stop = _rounded(low) * factor, (_rounded(high) + 1) * factor
            edges = steps * (np.maximum(stop - start, 0.1) / count) + start
            found += _covered(np.floor(edges), np.ceil(edges), extent)
    return found


def _rounded(x: Array) -> Array:
    return np.trunc(x + np.copysign(0.5, x, dtype=x.dtype))


def _covered(floors: Array, ceilings: Array, extent: int) -> list[Array]:
    """Bins that weigh all their pixels alike."""
    first, last = (edge.clip(0, extent).astype(np.int64)[..., None] for edge in (floors[:, :-1], ceilings[:, 1:]))
    return [np.concatenate([first, last], -1), 1 / np.maximum(last - first, 1).astype(floors.dtype)]


def _sampled(start: Array, size: Array, count: int, samples: int, extent: int) -> list[Array]:
    """Bins that average evenly spaced linear interpolations: `samples` of them, or about one for each pixel."""
    many = (np.full_like(size, samples) if samples > 0 else np.ceil(size))[..., None]
    origins, step = (start + size * np.arange(count, dtype=size.dtype))[..., None], size[..., None] / many.clip(1)
    numbers = np.arange(samples if samples > 0 else min(int(many.max(initial=1)), 2 * extent + 8), dtype=size.dtype)
    if samples <= 0:  # they lie over half a pixel apart, so only that many of a vast box's can fall in the image
        numbers = numbers + np.floor((-2 - origins) / step.clip(0.5)).clip(0)
    places = origins + (numbers + 0.5) * step
    used = (numbers < many) & (places >= -1) & (places <= extent)
    places = places.clip(0, extent - 1)
    below = places.astype(np.int64)
    above, part = np.minimum(below + 1, extent - 1), places - np.floor(places)
    weights = np.zeros((len(start), count, extent), size.dtype)
    rows = extent * np.arange(len(start) * count).reshape(-1, count, 1)
    for pixel, share in ((below, 1 - part), (above, part)):
        np.add.at(weights.reshape(-1), (rows + pixel)[used], (share / many)[used])
    return [
        np.stack([below.min(-1, initial=extent, where=used), above.max(-1, initial=-1, where=used) + 1], -1),
        weights,
    ]


def _binned(x: TensorType, image: TensorType, row_spans: TensorType, column_spans: TensorType) -> Shape:
    return image.shape[0], row_spans.shape[1], column_spans.shape[1], x.shape[3]


def _windows(image: Array, *spans: Array) -> Iterator[tuple[int, Any, slice, slice]]:
    """Each region's number, its image, and the rows and columns that hold all its bins."""
    for region, (number, rows, columns) in enumerate(zip(image, *spans)):
        yield region, number, slice(rows[:, 0].min(), rows[:, 1].max()), slice(columns[:, 0].min(), columns[:, 1].max())


def _within(window: slice, spans: Array, weights: Array) -> Array:
    """Each bin's weight for each pixel of the window."""
    pixels = np.arange(window.start, window.stop)
    return np.where((pixels >= spans[:, :1]) & (pixels < spans[:, 1:]), weights.take(pixels, 1, mode="clip"), 0)


@primitive()
def weigh_bins(
    x: TensorType,
    image: TensorType,
    row_spans: TensorType,
    row_weights: TensorType,
    column_spans: TensorType,
    column_weights: TensorType,
) -> TensorType:
    """From images [N, H, W, C], each bin's weighted sum [regions, rows, columns, C]. The weights are constants."""
    dtype = types.common_dtype("weigh_bins", dtypes.FLOATS, x, row_weights, column_weights)
    return TensorType(_binned(x, image, row_spans, column_spans), dtype)


@weigh_bins.reference
def _(
    x: Array, image: Array, row_spans: Array, row_weights: Array, column_spans: Array, column_weights: Array
) -> Array:
    out = np.zeros((*row_spans.shape[:2], column_spans.shape[1], x.shape[3]), x.dtype)
    for region, number, rows, columns in _windows(image, row_spans, column_spans):
        strips = np.einsum(
            "ah,hwc->awc", _within(rows, row_spans[region], row_weights[region]), x[number, rows, columns]
        )
        out[region] = np.einsum("bw,awc->abc", _within(columns, column_spans[region], column_weights[region]), strips)
    return out


@primitive()
def spread_bins(
    bins: TensorType,
    image: TensorType,
    row_spans: TensorType,
    row_weights: TensorType,
    column_spans: TensorType,
    column_weights: TensorType,
    like: TensorType,
) -> TensorType:
    """The transpose of `weigh_bins`."""
    return TensorType(like.shape, types.common_dtype("spread_bins", dtypes.FLOATS, bins, row_weights, column_weights))


@spread_bins.reference
def _(
    bins: Array,
    image: Array,
    row_spans: Array,
    row_weights: Array,
    column_spans: Array,
    column_weights: Array,
    like: Array,
) -> Array:
    out = np.zeros(like.shape, bins.dtype)
    for region, number, rows, columns in _windows(image, row_spans, column_spans):
        strips = np.einsum("bw,abc->awc", _within(columns, column_spans[region], column_weights[region]), bins[region])
        out[number, rows, columns] += np.einsum(
            "ah,awc->hwc", _within(rows, row_spans[region], row_weights[region]), strips
        )
    return out


@weigh_bins.derivative
def _(dy: Any, *, x: Any, image: Any, row_spans: Any, row_weights: Any, column_spans: Any, column_weights: Any) -> Any:
    return spread_bins(dy, image, row_spans, row_weights, column_spans, column_weights, x)


@spread_bins.derivative
def _(dy: Any, *, image: Any, row_spans: Any, row_weights: Any, column_spans: Any, column_weights: Any) -> Any:
    return weigh_bins(dy, image, row_spans, row_weights, column_spans, column_weights)


@primitive(differentiable=False)
def bin_peaks(x: TensorType, image: TensorType, row_spans: TensorType, column_spans: TensorType) -> TensorType:
    """Where in the flattened `x` each bin's first largest value lies, or -1 if it has none above minus infinity."""
    return TensorType(_binned(x, image, row_spans, column_spans), dtypes.int64)


@bin_peaks.reference
def _(x: Array, image: Array, row_spans: Array, column_spans: Array) -> Array:
    out = np.full((*row_spans.shape[:2], column_spans.shape[1], x.shape[3]), -1)
    for region, row, column in np.ndindex(out.shape[:3]):
        (top, bottom), (left, right) = row_spans[region, row], column_spans[region, column]
        if (window := np.fmax(x[image[region], top:bottom, left:right], -np.inf)).size:
            down, across = np.divmod(window.reshape(-1, x.shape[3]).argmax(0), right - left)
            places = np.ravel_multi_index((image[region], top + down, left + across, range(x.shape[3])), x.shape)
            out[region, row, column] = np.where(window.max((0, 1)) > -np.inf, places, -1)
    return out


def _pooled_type(call: str, x: TensorType, boxes: TensorType, counts: Any, bins: Shape, scale: float) -> TensorType:
    if x.ndim != 4 or 0 in x.shape[2:] or not types.same_shape(boxes.shape, (UNKNOWN, 4)):
        problem = f"x must be [N, C, H, W] and boxes [count, 4], but they are {list(x.shape)} and {list(boxes.shape)}."
        raise errors.invalid_argument(call, problem)
    if min(bins) <= 0 or not scale > 0:
        problem = f"output_size and spatial_scale must be positive, but they are {bins} and {scale}."
        raise errors.invalid_argument(call, problem)
    if counts is not None and counts.dtype not in dtypes.INDICES:
        raise errors.invalid_argument(call, f"boxes_num must hold integers, but it is {counts}.")
    return TensorType((boxes.shape[0], x.shape[1], *bins), types.common_dtype(call, dtypes.FLOATS, x, boxes))


@composite()
def roi_align(
    x: Any,
    boxes: Any,
    boxes_num: Any,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
) -> Any:
    pixels, bins = transpose(x, perm=(0, 2, 3, 1)), (pooled_height, pooled_width)
    cut = region_bins(
        pixels,
        boxes,
        boxes_num,
        call="roi_align",
        bins=bins,
        scale=spatial_scale,
        samples=sampling_ratio,
        aligned=aligned,
    )
    return transpose(weigh_bins(pixels, *cut), perm=(0, 3, 1, 2))


@roi_align.type_rule
def _(*inputs: Any, pooled_height: int, pooled_width: int, spatial_scale: float, **_: Any) -> TensorType:
    return _pooled_type("roi_align", inputs[0], inputs[1], inputs[2], (pooled_height, pooled_width), spatial_scale)


@composite()
def roi_pool(x: Any, boxes: Any, boxes_num: Any, *, pooled_height: int, pooled_width: int, spatial_scale: float) -> Any:
    pixels, bins = transpose(x, perm=(0, 2, 3, 1)), (pooled_height, pooled_width)
    image, rows, _, columns, _ = region_bins(
        pixels, boxes, boxes_num, call="roi_pool", bins=bins, scale=spatial_scale, samples=0, aligned=False
    )
    peaks = bin_peaks(pixels, image, rows, columns)
    values = take_rows(reshape(pixels, shape=(types.product(x.shape),)), where(peaks < 0, 0, peaks))
    return transpose(where(peaks < 0, 0, values), perm=(0, 3, 1, 2))


@roi_pool.type_rule
def _(*inputs: Any, pooled_height: int, pooled_width: int, spatial_scale: float) -> TensorType:
    return _pooled_type("roi_pool", inputs[0], inputs[1], inputs[2], (pooled_height, pooled_width), spatial_scale)


@composite()
def psroi_pool(
    x: Any,
    boxes: Any,
    boxes_num: Any,
    *,
    pooled_height: int,
    pooled_width: int,
    output_channels: int,
    spatial_scale: float,
) -> Any:
    """Each bin has channels of its own. So they become an image of their own, and the bin a region with one bin."""
    (batch, _, *extents), bins = x.shape, (pooled_height, pooled_width)
    grid, area = (boxes.shape[0], *bins), pooled_height * pooled_width
    image, *axes = region_bins(
        transpose(x, perm=(0, 2, 3, 1)),
        boxes,
        boxes_num,
        call="psroi_pool",
        bins=bins,
        scale=spatial_scale,
        samples=0,
        aligned=False,
    )
    planes = transpose(reshape(x, shape=(batch, output_channels, area, *extents)), perm=(0, 2, 3, 4, 1))
    image = expand(subscript(image, index=(EVERYTHING, None)), shape=(grid[0], area))
    cut = [reshape(image * area + positions(image, axis=1, dtype=dtypes.int64), shape=(types.product(grid),))]
    for at, each in enumerate(axes):
        crossed = subscript(each, index=(EVERYTHING, EVERYTHING, None) if at < 2 else (EVERYTHING, None))
        cut.append(
            reshape(expand(crossed, shape=(*grid, each.shape[2])), shape=(types.product(grid), 1, each.shape[2]))
        )
    means = weigh_bins(reshape(planes, shape=(types.product((batch, area)), *extents, output_channels)), *cut)
    return transpose(reshape(means, shape=(*grid, output_channels)), perm=(0, 3, 1, 2))


@psroi_pool.type_rule
def _(*inputs: Any, pooled_height: int, pooled_width: int, output_channels: int, spatial_scale: float) -> TensorType:
    out = _pooled_type("psroi_pool", inputs[0], inputs[1], inputs[2], (pooled_height, pooled_width), spatial_scale)
    if not types.same_extent(out.shape[1], output_channels * pooled_height * pooled_width):
        problem = f"x's {out.shape[1]} channels must be a multiple of the {pooled_height} x {pooled_width} bins."
        raise errors.invalid_argument("psroi_pool", problem)
    return TensorType((out.shape[0], output_channels, *out.shape[2:]), out.dtype)
