"""The transforms on PIL images. `functional` documents them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan import Tensor
from sampan.vision._libraries import Image, ImageEnhance, ImageOps
from sampan.vision.transforms import _geometry, functional_cv2

__all__: list[str] = []

_FILTERS = {name: name.upper() for name in ("nearest", "bilinear", "bicubic", "box", "lanczos", "hamming")}


def _filter(interpolation: str) -> Any:
    return Image.Resampling[_geometry.method(interpolation, _FILTERS)]


def _colour(img: Any, fill: Any) -> Any:
    """A number stands for that value in every colour band."""
    bands = min(len(img.getbands()), 3)
    return (fill,) * bands if isinstance(fill, int) and bands > 1 else tuple(fill) if isinstance(fill, list) else fill


def _like(img: Any, array: Any) -> Any:
    """An image of these pixels, with the mode and palette of `img`."""
    result = Image.fromarray(array)
    if result.mode != img.mode:
        result = Image.frombytes(img.mode, result.size, array.tobytes())
    if img.mode == "P":
        result.putpalette(img.getpalette())
    return result


def to_tensor(pic: Any, data_format: str = "CHW") -> Tensor:
    array = np.asarray(pic.convert("L") if pic.mode == "1" else pic)
    return functional_cv2.to_tensor(array.astype(np.int32) if pic.mode[0] == "I" else array, data_format)


def resize(img: Any, size: Any, interpolation: str = "bilinear") -> Any:
    return img.resize(_geometry.resized(img.height, img.width, size)[::-1], _filter(interpolation))


def pad(img: Any, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> Any:
    sides = _geometry.margins(padding, fill, padding_mode)
    if padding_mode == "constant":
        return ImageOps.expand(img, sides, _colour(img, fill) if fill else 0)
    return _like(img, _geometry.padded(np.asarray(img), sides, padding_mode))


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    return img.crop((left, top, left + width, top + height))


def center_crop(img: Any, output_size: Any) -> Any:
    return crop(img, *_geometry.centred(img.height, img.width, output_size))


def hflip(img: Any) -> Any:
    return ImageOps.mirror(img)


def vflip(img: Any) -> Any:
    return ImageOps.flip(img)


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    return ImageEnhance.Brightness(img).enhance(brightness_factor)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    return ImageEnhance.Contrast(img).enhance(contrast_factor)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    return ImageEnhance.Color(img).enhance(saturation_factor)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    _geometry.check_hue(hue_factor)
    if img.mode in ("1", "L", "LA", "I", "I;16", "F"):
        return img
    result = img.convert("HSV").point(functional_cv2._hue_table(hue_factor).T.ravel().tolist()).convert(img.mode)
    if img.mode == "RGBA":
        result.putalpha(img.getchannel("A"))
    return result


def affine(img: Any, matrix: Sequence[float], interpolation: str = "nearest", fill: Any = 0) -> Any:
    return img.transform(img.size, Image.Transform.AFFINE, matrix, _filter(interpolation), fillcolor=_colour(img, fill))


def rotate(
    img: Any, angle: float, interpolation: str = "nearest", expand: bool = False, center: Any = None, fill: Any = 0
) -> Any:
    return img.rotate(angle, _filter(interpolation), expand, center, fillcolor=_colour(img, fill))


def perspective(img: Any, coeffs: Sequence[float], interpolation: str = "nearest", fill: Any = 0) -> Any:
    kind = Image.Transform.PERSPECTIVE
    return img.transform(img.size, kind, coeffs, _filter(interpolation), fillcolor=_colour(img, fill))


def to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    _geometry.check_grey_channels(num_output_channels)
    return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")


def erase(img: Any, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Any:
    erased = _like(img, functional_cv2.erase(np.asarray(img), i, j, h, w, v))
    if inplace:
        img.paste(erased)
    return img if inplace else erased
