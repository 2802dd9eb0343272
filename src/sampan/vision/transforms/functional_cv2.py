"""The transforms on NumPy images [H, W] or [H, W, C]. `functional` documents them.

Only resampling and changes of colour space require OpenCV.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

import sampan
from sampan import Tensor
from sampan._checks import Arguments
from sampan._engine.core.types import Array
from sampan.vision._libraries import cv2
from sampan.vision.transforms import _geometry

__all__: list[str] = []

_FILTERS = {"nearest": "NEAREST", "bilinear": "LINEAR", "area": "AREA", "bicubic": "CUBIC", "lanczos": "LANCZOS4"}
_MID_GREY = 74  # Paddle's pivot for the contrast of an array


def _filter(interpolation: str) -> int:
    return getattr(cv2, "INTER_" + _geometry.method(interpolation, _FILTERS))


def _like(img: Array, result: Array) -> Array:
    """OpenCV drops the axis of a lone channel."""
    return result[..., None] if result.ndim < img.ndim else result


def _is_grey(img: Array) -> bool:
    return img.shape[2:] in ((), (1,))


def _suits_opencv(img: Array) -> bool:
    """For what NumPy can do too, but several times more slowly."""
    return img.size > 0 and np.atleast_3d(img).shape[2] <= 4 and bool(cv2)


def _mapped(img: Array, levels: Array) -> Array:
    table = levels.clip(0, 255).astype(np.uint8)
    return _like(img, cv2.LUT(img, table)) if _suits_opencv(img) else table.take(img)


def _warped(warp: Any, img: Array, matrix: Array, size: Sequence[int], interpolation: str, fill: Any) -> Array:
    colour = (fill,) * 4 if isinstance(fill, numbers.Number) else tuple(fill or (0,))
    return _like(img, warp(img, matrix, tuple(size[1::-1]), flags=_filter(interpolation), borderValue=colour))


def to_tensor(pic: Array, data_format: str = "CHW") -> Tensor:
    Arguments("to_tensor").choice("data_format", data_format, "CHW", "HWC")
    array = np.atleast_3d(pic).transpose((2, 0, 1) if data_format == "CHW" else (0, 1, 2))
    return sampan.to_tensor(np.divide(array, 255, dtype=np.float32, order="C") if pic.dtype == np.uint8 else array)


def resize(img: Array, size: Any, interpolation: str = "bilinear") -> Array:
    target = _geometry.resized(img.shape[0], img.shape[1], size)
    if target == img.shape[:2] and interpolation in _FILTERS:
        return img.copy()
    return _like(img, cv2.resize(img, target[::-1], interpolation=_filter(interpolation)))


def pad(img: Array, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> Array:
    left, top, right, bottom = sides = _geometry.margins(padding, fill, padding_mode)
    if padding_mode != "constant" or min(sides) < 0:  # which NumPy refuses
        return _geometry.padded(img, sides, padding_mode)
    height, width = img.shape[:2]
    result = np.zeros((top + height + bottom, left + width + right, *img.shape[2:]), img.dtype)
    if np.any(fill):
        colour = np.ravel(fill)[: np.atleast_3d(img).shape[2]]
        np.atleast_3d(result)[..., : len(colour) if np.ndim(fill) else None] = colour
    result[top : top + height, left : left + width] = img
    return result


def crop(img: Array, top: int, left: int, height: int, width: int) -> Array:
    if top < 0 or left < 0 or top + height > img.shape[0] or left + width > img.shape[1]:
        img = pad(img, _geometry.overhang(img.shape[0], img.shape[1], top, left, height, width))
        top, left = max(top, 0), max(left, 0)
    return img[top : top + height, left : left + width]


def center_crop(img: Array, output_size: Any) -> Array:
    return crop(img, *_geometry.centred(img.shape[0], img.shape[1], output_size))


def hflip(img: Array) -> Array:
    if img.dtype in (np.uint8, np.float32) and _suits_opencv(img):
        return _like(img, cv2.flip(img, 1))
    return img[:, ::-1].copy()


def vflip(img: Array) -> Array:
    return img[::-1].copy()


def adjust_brightness(img: Array, brightness_factor: float) -> Array:
    return _mapped(img.astype(np.uint8, copy=False), np.arange(256.0) * brightness_factor)


def adjust_contrast(img: Array, contrast_factor: float) -> Array:
    is_bytes = img.dtype == np.uint8
    levels = ((np.arange(256.0) if is_bytes else img) - _MID_GREY) * contrast_factor + _MID_GREY
    return _mapped(img, levels) if is_bytes else levels.clip(0, 255).astype(img.dtype)


def adjust_saturation(img: Array, saturation_factor: float) -> Array:
    """As in Paddle, the factor is only the spread of a random one, and the channels are taken for BGR."""
    share = np.random.uniform(max(1 - saturation_factor, 0), 1 + saturation_factor)
    if _is_grey(img):
        return img
    colour = img.astype(np.float32)
    grey = cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY)[..., None]
    return (colour * share + grey * (1 - share)).clip(0, 255).astype(img.dtype)


def _hue_table(hue_factor: float) -> Array:
    """New values [256, 3] for the bytes of hue, saturation and value."""
    return (np.arange(256)[:, None] + [int(hue_factor * 255), 0, 0]).astype(np.uint8)


def adjust_hue(img: Array, hue_factor: float) -> Array:
    _geometry.check_hue(hue_factor)
    if _is_grey(img):
        return img
    hsv = cv2.LUT(cv2.cvtColor(img.astype(np.uint8), cv2.COLOR_BGR2HSV_FULL), _hue_table(hue_factor)[None])
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR_FULL).astype(img.dtype)


def affine(
    img: Array,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: Sequence[float],
    interpolation: str = "nearest",
    fill: Any = 0,
    center: Any = None,
) -> Array:
    """As in Paddle, a positive angle turns an array anticlockwise, though it turns other images clockwise."""
    middle = np.array((img.shape[1] / 2, img.shape[0] / 2) if center is None else center, float)
    slant_x, slant_y = np.tan(np.radians(shear))
    linear = np.array([[1, slant_y], [slant_x, 1]]) @ cv2.getRotationMatrix2D((0, 0), angle, scale)[:, :2]
    matrix = np.column_stack([linear, middle - linear @ middle + translate])
    return _warped(cv2.warpAffine, img, matrix, img.shape, interpolation, fill)


def rotate(
    img: Array, angle: float, interpolation: str = "nearest", expand: bool = False, center: Any = None, fill: Any = 0
) -> Array:
    height, width = size = img.shape[:2]
    center = (width / 2, height / 2) if center is None else tuple(center)
    matrix = cv2.getRotationMatrix2D(center, angle, 1)
    if expand:
        corners = cv2.getRotationMatrix2D(center, -angle, 1) @ [[0, width, width, 0], [0, 0, height, height], [1] * 4]
        size = tuple(math.ceil(max(along)) - math.floor(min(along)) for along in corners.round(9)[::-1])
        matrix[:, 2] += (size[1] - width) / 2, (size[0] - height) / 2
    return _warped(cv2.warpAffine, img, matrix, size, interpolation, fill)


def perspective(img: Array, startpoints: Any, endpoints: Any, interpolation: str = "nearest", fill: Any = 0) -> Array:
    matrix = cv2.getPerspectiveTransform(np.array(startpoints, np.float32), np.array(endpoints, np.float32))
    return _warped(cv2.warpPerspective, img, matrix, img.shape, interpolation, fill)


def to_grayscale(img: Array, num_output_channels: int = 1) -> Array:
    _geometry.check_grey_channels(num_output_channels)
    grey = img if _is_grey(img) else cv2.cvtColor(img, cv2.COLOR_RGB2GRAY)
    return np.atleast_3d(grey).repeat(num_output_channels, axis=2)


def normalize(img: Array, mean: Any, std: Any, data_format: str = "CHW", to_rgb: bool = False) -> Array:
    shape, axis = ((-1, 1, 1), 0) if data_format == "CHW" else ((1, 1, -1), 2)
    mean, std = (np.asarray(values, np.float32).reshape(shape) for values in (mean, std))
    if img.ndim == 2 and axis == 2:
        img = img[..., None]
    if img.ndim == 3 and img.shape[axis] != 1 and {mean.size, std.size} - {1, img.shape[axis]}:
        raise ValueError(
            f"normalize: mean has {mean.size} values and std has {std.size}, but an image of shape {list(img.shape)} "
            f"has {img.shape[axis]} channels in the format {data_format}. Pass the right data_format, or transpose it."
        )
    return ((np.flip(img, axis) if to_rgb and img.ndim == 3 else img) - mean) / std


def erase(img: Array, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Array:
    result = img if inplace else img.copy()
    (np.atleast_3d(result) if np.ndim(v) == 3 else result)[i : i + h, j : j + w] = v
    return result
