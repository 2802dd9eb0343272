"""The transforms on Tensors, which may have a batch axis. `functional` documents them. All are differentiable."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import sampan
from sampan import Tensor
from sampan._checks import Arguments
from sampan._engine.core import dtypes
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import Array
from sampan.nn import functional as F
from sampan.vision.transforms import _geometry

__all__: list[str] = []


def _axes(img: Any, data_format: str = "CHW") -> tuple[int, int, int]:
    """Those of the channels, the rows and the columns."""
    if not isinstance(img, EngineTensor) or img.ndim not in (3, 4) or data_format.upper() not in ("CHW", "HWC"):
        found = f"of shape {list(img.shape)}" if hasattr(img, "shape") else type(img).__name__
        raise RuntimeError(f"an image must be a 3-D or 4-D Tensor in CHW or HWC format, not {found} in {data_format}.")
    return (-3, -2, -1) if data_format.upper() == "CHW" else (-1, -3, -2)


def _size(img: Tensor, data_format: str) -> tuple[int, int]:
    _, rows, columns = _axes(img, data_format)
    return img.shape[rows], img.shape[columns]


def _real(img: Tensor) -> Tensor:
    return img if img.dtype.inexact else img.astype("float32")


def _constant(values: Any, like: Tensor) -> Tensor:
    return sampan.assign(values if isinstance(values, EngineTensor) else np.asarray(values, float)).astype(like.dtype)


def _resampled(img: Tensor, data_format: str, change: Callable[[Tensor], Tensor], copies: bool = False) -> Tensor:
    """Applies a function of NCHW floats. If it only `copies` pixels, a mask's ids stay whole beyond 2 ** 24."""
    last, batch = _axes(img, data_format)[0] == -1, img if img.ndim == 4 else img[None]
    batch = batch.astype("float64") if copies and img.dtype in dtypes.INDICES else _real(batch)
    result = change(batch.transpose([0, 3, 1, 2])).transpose([0, 2, 3, 1]) if last else change(batch)
    if not img.dtype.inexact:
        result = sampan.round(result.clip(0, 255) if img.dtype is sampan.uint8 else result).astype(img.dtype)
    return result if img.ndim == 4 else result[0]


def normalize(img: Tensor, mean: Any, std: Any, data_format: str = "CHW") -> Tensor:
    shape, real = [-1, 1, 1] if _axes(img, data_format)[0] == -3 else [-1], _real(img)
    return (real - _constant(mean, real).reshape(shape)) / _constant(std, real).reshape(shape)


def to_grayscale(img: Tensor, num_output_channels: int = 1, data_format: str = "CHW") -> Tensor:
    axis = _axes(img, data_format)[0]
    _geometry.check_grey_channels(num_output_channels)
    if img.shape[axis] != 1:
        weights = _constant([0.2989, 0.587, 0.114], _real(img)).reshape([3, 1, 1] if axis == -3 else [3])
        img = (_real(img) * weights).sum(axis, keepdim=True).astype(img.dtype)
    return sampan.concat([img] * num_output_channels, axis)


def _warped(img: Tensor, points: Array, interpolation: str, fill: Any, data_format: str) -> Tensor:
    """`points` [H, W, 2] says where each pixel comes from, in pixels from the middle of the image."""
    grid = points[None] * 2 / _size(img, data_format)[::-1]

    def sample(batch: Tensor) -> Tensor:
        where = _constant(grid, batch) + sampan.zeros_like(batch[:, :1, :1, :1])
        result = F.grid_sample(batch, where, interpolation, "zeros", align_corners=False)
        if fill is None or (interpolation == "nearest" and not np.any(fill)):
            return result
        inside = F.grid_sample(sampan.ones_like(batch[:, :1]), where, interpolation, "zeros", align_corners=False)
        colour = _constant(fill, batch).reshape([-1, 1, 1])
        return result * inside + (1 - inside) * colour

    return _resampled(img, data_format, sample)


def _pixels(height: int, width: int, centred: bool) -> Array:
    """(x, y, 1) for the middle of each pixel."""
    rows, columns = np.indices((height, width)) + 0.5
    return np.stack([columns - centred * width / 2, rows - centred * height / 2, np.ones_like(rows)], axis=-1)


def affine(
    img: Tensor, matrix: Sequence[float], interpolation: str = "nearest", fill: Any = None, data_format: str = "CHW"
) -> Tensor:
    points = _pixels(*_size(img, data_format), centred=True) @ np.reshape(matrix, (2, 3)).T
    return _warped(img, points, interpolation, fill, data_format)


def rotate(
    img: Tensor,
    angle: float,
    interpolation: str = "nearest",
    expand: bool = False,
    center: Any = None,
    fill: Any = None,
    data_format: str = "CHW",
) -> Tensor:
    height, width = _size(img, data_format)
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    turn = np.array([[cos, -sin], [sin, cos]])
    pivot = np.zeros(2) if center is None else np.subtract(center, (width / 2, height / 2))
    matrix = np.column_stack([turn, pivot - turn @ pivot])
    if expand:
        corners = matrix @ (np.array([[-width, width, width, -width], [-height, -height, height, height], [2] * 4]) / 2)
        width, height = (math.ceil(max(along)) - math.floor(min(along)) for along in corners.round(9))
    return _warped(img, _pixels(height, width, centred=True) @ matrix.T, interpolation, fill, data_format)


def perspective(
    img: Tensor, coeffs: Sequence[float], interpolation: str = "nearest", fill: Any = None, data_format: str = "CHW"
) -> Tensor:
    height, width = _size(img, data_format)
    points = _pixels(height, width, centred=False) @ np.reshape([*coeffs, 1], (3, 3)).T
    return _warped(img, points[..., :2] / points[..., 2:] - (width / 2, height / 2), interpolation, fill, data_format)


def vflip(img: Tensor, data_format: str = "CHW") -> Tensor:
    return sampan.flip(img, [_axes(img, data_format)[1]])


def hflip(img: Tensor, data_format: str = "CHW") -> Tensor:
    return sampan.flip(img, [_axes(img, data_format)[2]])


def crop(img: Tensor, top: int, left: int, height: int, width: int, data_format: str = "CHW") -> Tensor:
    size = _size(img, data_format)
    is_known = min(size) >= 0 and not any(isinstance(number, EngineTensor) for number in (top, left, height, width))
    if is_known and any(sides := _geometry.overhang(*size, top, left, height, width)):
        img, top, left = pad(img, sides, data_format=data_format), max(top, 0), max(left, 0)
    rows, columns = slice(top, top + height), slice(left, left + width)
    return img[..., rows, columns] if data_format.upper() == "CHW" else img[..., rows, columns, :]


def center_crop(img: Tensor, output_size: Any, data_format: str = "CHW") -> Tensor:
    return crop(img, *_geometry.centred(*_size(img, data_format), output_size), data_format)


def erase(img: Tensor, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Tensor:
    _axes(img)
    result = img if inplace else img.clone()
    result[..., i : i + h, j : j + w] = v
    return result


def pad(img: Tensor, padding: Any, fill: Any = 0, padding_mode: str = "constant", data_format: str = "CHW") -> Tensor:
    left, top, right, bottom = _geometry.margins(padding, fill, padding_mode)

    def widen(batch: Tensor) -> Tensor:
        sides = [left, right, top, bottom]
        if padding_mode == "symmetric":
            rows = np.pad(np.arange(batch.shape[2]), (top, bottom), "symmetric")
            columns = np.pad(np.arange(batch.shape[3]), (left, right), "symmetric")
            return batch.index_select(sampan.assign(rows), 2).index_select(sampan.assign(columns), 3)
        if padding_mode != "constant":
            return F.pad(batch, sides, "replicate" if padding_mode == "edge" else padding_mode)
        if np.ndim(fill) == 0:
            return F.pad(batch, sides, value=float(fill))
        border = F.pad(sampan.zeros_like(batch[:, :1]), sides, value=1.0)
        return F.pad(batch, sides) + border * _constant(fill, batch).reshape([-1, 1, 1])

    return _resampled(img, data_format, widen, copies=True)


def resize(img: Tensor, size: Any, interpolation: str = "bilinear", data_format: str = "CHW") -> Tensor:
    current = _size(img, data_format)
    is_pair = isinstance(size, list | tuple) and len(size) == 2
    target = tuple(size) if is_pair else _geometry.resized(*current, size)
    mode = interpolation.lower()
    return _resampled(img, data_format, lambda batch: F.interpolate(batch, target, mode=mode), mode == "nearest")


def _is_grey(call: str, img: Tensor, factor: float = 0, error: type[Exception] = ValueError) -> bool:
    channels = img.shape[_axes(img)[0]]
    Arguments(call).require(factor >= 0, "the factor", factor, "zero or more", AssertionError)
    Arguments(call).require(channels in (1, 3), "the number of channels", channels, "1 or 3", error)
    return channels == 1


def _blended(img: Tensor, neutral: Any, share: float) -> Tensor:
    mixed = neutral + float(share) * (_real(img) - neutral)
    return mixed.clip(0, 1 if img.dtype.inexact else 255).astype(img.dtype)


def adjust_brightness(img: Tensor, brightness_factor: float) -> Tensor:
    _is_grey("adjust_brightness", img, brightness_factor, AssertionError)
    return _blended(img, 0, brightness_factor)


def adjust_contrast(img: Tensor, contrast_factor: float) -> Tensor:
    _is_grey("adjust_contrast", img, contrast_factor)
    return _blended(img, to_grayscale(_real(img)).mean([-3, -2, -1], keepdim=True), contrast_factor)


def adjust_saturation(img: Tensor, saturation_factor: float) -> Tensor:
    if _is_grey("adjust_saturation", img, saturation_factor):
        return img
    return _blended(img, to_grayscale(_real(img)), saturation_factor)


def adjust_hue(img: Tensor, hue_factor: float) -> Tensor:
    _geometry.check_hue(hue_factor, AssertionError)
    if _is_grey("adjust_hue", img):
        return img
    real = img if img.dtype.inexact else _real(img) / 255
    red, green, blue = sampan.split(real, 3, axis=-3)
    value = real.max(-3, keepdim=True)
    chroma = value - real.min(-3, keepdim=True)
    divisor = sampan.where(chroma == 0, sampan.ones_like(chroma), chroma)
    # The hue in sixths of a turn. Each channel falls from the value as the hue leaves its third of the circle.
    hue = sampan.where(value == green, (blue - red) / divisor + 2, (red - green) / divisor + 4)
    hue = sampan.where(value == red, (green - blue) / divisor, hue)
    phase = (hue + 6 * hue_factor + _constant([[[5]], [[3]], [[1]]], real)) % 6
    result = value - chroma * sampan.minimum(phase, 4 - phase).clip(0, 1)
    return result if img.dtype.inexact else sampan.round(result * 255).astype(img.dtype)
