"""Transforms as functions. Each takes a PIL image, an array [H, W, C] or a Tensor [C, H, W], and gives its like."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan import Tensor
from sampan._checks import Arguments
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan.tensor._blaming import explained
from sampan.vision.transforms import functional_cv2, functional_pil, functional_tensor

__all__: list[str] = []


def _is_pil_image(img: Any) -> bool:
    return isinstance(img, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def _is_tensor_image(img: Any) -> bool:
    return isinstance(img, EngineTensor)


def _is_numpy_image(img: Any) -> bool:
    return isinstance(img, np.ndarray) and img.ndim in (2, 3)


def _backend(img: Any) -> Any:
    if _is_numpy_image(img):
        return functional_cv2
    if _is_pil_image(img):
        return functional_pil
    if _is_tensor_image(img):
        return functional_tensor
    found = f"an array of shape {list(img.shape)}" if isinstance(img, np.ndarray) else type(img).__name__
    raise TypeError(f"an image must be a PIL image, a Tensor or a 2-D or 3-D array, but got {found}.")


def to_tensor(pic: Any, data_format: str = "CHW") -> Tensor:
    """A Tensor of the image. Bytes become float32 from 0 to 1, and other types keep their values."""
    if _is_tensor_image(pic):
        Arguments("to_tensor").choice("data_format", data_format.upper(), "CHW", "HWC")
        return pic if data_format.upper() == "CHW" else pic.transpose([1, 2, 0])
    return _backend(pic).to_tensor(pic, data_format)


def resize(img: Any, size: int | Sequence[int], interpolation: str = "bilinear") -> Any:
    """Resamples to (height, width), or so that the shorter side has a lone `size`."""
    return _backend(img).resize(img, size, interpolation)


def pad(img: Any, padding: int | Sequence[int], fill: Any = 0, padding_mode: str = "constant") -> Any:
    """Adds one margin, (horizontal, vertical) or (left, top, right, bottom): constant, edge, reflect or symmetric."""
    return _backend(img).pad(img, padding, fill, padding_mode)


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """A rectangle of the image. What lies outside it is zero."""
    return _backend(img).crop(img, top, left, height, width)


def center_crop(img: Any, output_size: int | Sequence[int]) -> Any:
    """The square or (height, width) rectangle in the middle."""
    return _backend(img).center_crop(img, output_size)


def hflip(img: Any) -> Any:
    """Swaps left and right."""
    return _backend(img).hflip(img)


def vflip(img: Any) -> Any:
    """Swaps top and bottom."""
    return _backend(img).vflip(img)


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """0 gives black, and 1 changes nothing."""
    return _backend(img).adjust_brightness(img, brightness_factor)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """0 gives an even grey, and 1 changes nothing."""
    return _backend(img).adjust_contrast(img, contrast_factor)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """0 gives greys, and 1 changes nothing. For an array, the factor is the spread of a random one around 1."""
    return _backend(img).adjust_saturation(img, saturation_factor)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    """Turns every hue by this part of a circle, from -0.5 to 0.5."""
    return _backend(img).adjust_hue(img, hue_factor)


def _get_affine_matrix(center: Any, angle: float, translate: Any, scale: float, shear: Sequence[float]) -> list[float]:
    """The two rows of the matrix that takes a pixel of the result to its source."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    slant_x, slant_y = np.tan(np.radians(shear))
    linear = np.array([[1, slant_x], [0, 1]]) @ [[1, 0], [slant_y, 1]] @ [[cos, sin], [-sin, cos]] / scale
    return np.column_stack([linear, center - linear @ np.add(center, translate)]).ravel().tolist()


@explained
def affine(
    img: Any,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: str = "nearest",
    fill: Any = 0,
    center: Sequence[float] | None = None,
) -> Any:
    """Shears, turns and scales about `center` (x, y), and then shifts. Angles are in degrees."""
    backend, check = _backend(img), Arguments("affine")
    check.number("angle", angle)
    check.require(isinstance(translate, list | tuple), "translate", translate, "(x, y)", TypeError)
    check.require(len(translate) == 2, "translate", translate, "(x, y)")
    check.require(scale > 0, "scale", scale, "positive")
    check.require(isinstance(shear, numbers.Real | list | tuple), "shear", shear, "one or two angles", TypeError)
    check.require(isinstance(center, list | tuple | None), "center", center, "(x, y)", TypeError)
    shears = list(shear) * (2 if len(shear) == 1 else 1) if isinstance(shear, Sequence) else [shear, 0]
    check.require(len(shears) == 2, "shear", shear, "one or two angles")
    if backend is functional_cv2:
        return backend.affine(img, angle, translate, scale, shears, interpolation, fill, center)
    middle = np.divide(img.size if backend is functional_pil else list(img.shape)[:-3:-1], 2)
    pivot = np.subtract(middle if center is None else center, 0 if backend is functional_pil else middle)
    return backend.affine(img, _get_affine_matrix(pivot, angle, translate, scale, shears), interpolation, fill)


@explained
def rotate(
    img: Any,
    angle: float,
    interpolation: str = "nearest",
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Any = 0,
) -> Any:
    """Turns anticlockwise by degrees about `center` (x, y). With `expand`, the result grows to hold the corners."""
    return _backend(img).rotate(img, angle, interpolation, expand, None if center is None else tuple(center), fill)


def _get_perspective_coeffs(startpoints: Any, endpoints: Any) -> list[float]:
    """All but the last entry, which is 1, of the 3 x 3 matrix that takes each end point to its start."""
    starts, ends = np.array(startpoints, float), np.array(endpoints, float)
    Arguments("perspective").require(
        starts.shape == ends.shape == (4, 2), "the points", (startpoints, endpoints), "four (x, y) each"
    )
    rows = [
        row
        for (u, v), (x, y) in zip(starts, ends)
        for row in ([x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y])
    ]
    return np.linalg.lstsq(np.array(rows), starts.ravel(), rcond=None)[0].tolist()


@explained
def perspective(img: Any, startpoints: Any, endpoints: Any, interpolation: str = "nearest", fill: Any = 0) -> Any:
    """The projection that takes four points (x, y) to four others."""
    if _is_numpy_image(img):
        return functional_cv2.perspective(img, startpoints, endpoints, interpolation, fill)
    return _backend(img).perspective(img, _get_perspective_coeffs(startpoints, endpoints), interpolation, fill)


def to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """The luma of an RGB image, once or three times."""
    return _backend(img).to_grayscale(img, num_output_channels)


def normalize(img: Any, mean: Any, std: Any, data_format: str = "CHW", to_rgb: bool = False) -> Any:
    """(img - mean) / std for each channel. A PIL image gives an array. `to_rgb` first reverses an array's channels."""
    if _is_tensor_image(img):
        return functional_tensor.normalize(img, mean, std, data_format)
    array = np.asarray(img, np.float32) if _is_pil_image(img) else np.asarray(img)
    return functional_cv2.normalize(array, mean, std, data_format, to_rgb)


@explained
def erase(img: Any, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Any:
    """Sets the rectangle of `h` rows from `i` and `w` columns from `j` to `v`."""
    return _backend(img).erase(img, i, j, h, w, v, inplace)
