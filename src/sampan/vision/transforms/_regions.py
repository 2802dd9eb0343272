"""Transforms that choose, add or erase a rectangle."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

import sampan
from sampan._checks import Arguments
from sampan.vision.transforms import _geometry
from sampan.vision.transforms import functional as F
from sampan.vision.transforms._base import (
    BaseTransform,
    Keys,
    _get_image_size,
    _In,
    _Out,
    check_probability,
    refuse_in_program,
)


def _check_ranges(transform: object, **ranges: Sequence[float]) -> None:
    for name, value in ranges.items():
        is_range = isinstance(value, Sequence) and len(value) == 2 and 0 <= value[0] <= value[1]
        Arguments(transform).require(is_range, name, value, "(low, high)", AssertionError)


def _draw_rectangle(area: int, scale: Sequence[float], ratio: Sequence[float]) -> tuple[int, int]:
    """Two sides, the first being `ratio` times the second."""
    part, aspect = np.random.uniform(scale[0], scale[1]) * area, math.exp(np.random.uniform(*np.log(ratio)))
    return round(math.sqrt(part * aspect)), round(math.sqrt(part / aspect))


class Pad(BaseTransform[_In, _Out]):
    """Adds margins, as `pad` does."""

    def __init__(self, padding: Any, fill: Any = 0, padding_mode: str = "constant", keys: Keys = None) -> None:
        super().__init__(keys)
        _geometry.margins(padding, fill, padding_mode)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def _apply_image(self, img: Any) -> Any:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class CenterCrop(BaseTransform[_In, _Out]):
    """Keeps the square or (height, width) rectangle in the middle."""

    def __init__(self, size: Any, keys: Keys = None) -> None:
        super().__init__(keys)
        self.size = _geometry.pair(size)

    def _apply_image(self, img: Any) -> Any:
        return F.center_crop(img, self.size)


class RandomCrop(BaseTransform[_In, _Out]):
    """Pads, and then keeps a rectangle of `size` at a random place."""

    def __init__(
        self,
        size: Any,
        padding: Any = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.padding, self.pad_if_needed = _geometry.pair(size), padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    def _get_param(self, img: Any, output_size: Sequence[int]) -> tuple[Any, Any, int, int]:
        (width, height), (rows, columns) = _get_image_size(img), output_size
        if rows > height or columns > width:
            raise ValueError(
                f"RandomCrop: {rows} x {columns} does not fit an image of {height} x {width}. Pass pad_if_needed=True."
            )
        if (rows, columns) == (height, width):
            return 0, 0, rows, columns
        if F._is_tensor_image(img) and not sampan.in_dynamic_mode():
            return sampan.randint(0, height - rows + 1, []), sampan.randint(0, width - columns + 1, []), rows, columns
        return random.randint(0, height - rows), random.randint(0, width - columns), rows, columns

    def _apply_image(self, img: Any) -> Any:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        lacking = [max(wanted - extent, 0) for wanted, extent in zip(self.size[::-1], _get_image_size(img))]
        if self.pad_if_needed and any(lacking):
            img = F.pad(img, lacking, self.fill, self.padding_mode)
        return F.crop(img, *self._get_param(img, self.size))


class RandomResizedCrop(BaseTransform[_In, _Out]):
    """Resizes a random rectangle, whose share of the area is within `scale` and whose aspect is within `ratio`."""

    def __init__(
        self,
        size: Any,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        _check_ranges(self, scale=scale, ratio=ratio)
        self.size, self.scale, self.ratio, self.interpolation = _geometry.pair(size), scale, ratio, interpolation

    def _dynamic_get_param(self, image: Any, attempts: int = 10) -> tuple[int, int, int, int]:
        width, height = _get_image_size(image)
        for _ in range(attempts):
            columns, rows = _draw_rectangle(width * height, self.scale, self.ratio)
            if 0 < columns <= width and 0 < rows <= height:
                return random.randint(0, height - rows), random.randint(0, width - columns), rows, columns
        rows, columns = min(height, round(width / self.ratio[0])), min(width, round(height * self.ratio[1]))
        return (height - rows) // 2, (width - columns) // 2, rows, columns

    def _apply_image(self, img: Any) -> Any:
        refuse_in_program(self, img)
        return F.resize(F.crop(img, *self._dynamic_get_param(img)), self.size, self.interpolation)


class RandomErasing(BaseTransform[_In, _Out]):
    """With probability `prob`, sets a random rectangle to `value`, or to noise if that is "random"."""

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        _check_ranges(self, scale=scale, ratio=ratio)
        check_probability(self, "scale's upper end", scale[1])
        is_valid = value == "random" if isinstance(value, str) else np.size(value) in (1, 3)
        Arguments(self).require(is_valid, "value", value, "one number, three numbers or 'random'")
        self.prob, self.scale, self.ratio = check_probability(self, "prob", prob), scale, ratio
        self.value, self.inplace = value, inplace

    def _filling(self, img: Any, rows: int, columns: int) -> Any:
        is_noise = isinstance(self.value, str)
        if F._is_tensor_image(img):
            values = (
                sampan.randn([img.shape[-3], rows, columns])
                if is_noise
                else sampan.to_tensor(self.value).reshape([-1, 1, 1])
            )
            return values.astype(img.dtype)
        if is_noise:
            return np.random.normal(size=(rows, columns, np.atleast_3d(img).shape[2])) * 255
        return np.reshape(self.value, (1, 1, -1))

    def _apply_image(self, img: Any) -> Any:
        refuse_in_program(self, img)
        width, height = _get_image_size(img)
        for _ in range(10 if random.random() < self.prob else 0):
            rows, columns = _draw_rectangle(width * height, self.scale, self.ratio)
            if rows < height and columns < width:
                values = self._filling(img, rows, columns)
                top, left = np.random.randint(height - rows + 1), np.random.randint(width - columns + 1)
                return F.erase(img, top, left, rows, columns, values, self.inplace)
        return img
