"""Transforms that move pixels."""

from __future__ import annotations

import numbers
import random
from collections.abc import Sequence
from typing import Any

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
    perhaps,
    refuse_in_program,
)


def _check_length(transform: object, name: str, values: Any, *lengths: int) -> None:
    rule = f"a sequence of {' or '.join(map(str, lengths))} numbers"
    Arguments(transform).require(isinstance(values, Sequence), name, values, rule, TypeError)
    Arguments(transform).require(len(values) in lengths, name, values, rule)


def _angles(transform: object, name: str, value: Any, *lengths: int) -> list[float]:
    if isinstance(value, numbers.Real):
        Arguments(transform).non_negative(name, float(value))
        return [-float(value), float(value)]
    _check_length(transform, name, value, *lengths)
    return list(map(float, value))


def _interpolation(transform: object, name: str) -> str:
    choices = ("nearest", "bilinear", "bicubic")
    Arguments(transform).require(name in choices, "interpolation", name, f"one of {choices}", AssertionError)
    return name


class Resize(BaseTransform[_In, _Out]):
    """Resamples to (height, width), or so that the shorter side has a lone `size`."""

    def __init__(self, size: Any, interpolation: str = "bilinear", keys: Keys = None) -> None:
        super().__init__(keys)
        Arguments(self).require(_geometry.is_size(size), "size", size, "an integer or (height, width)", AssertionError)
        self.size, self.interpolation = size, interpolation

    def _apply_image(self, img: Any) -> Any:
        return F.resize(img, self.size, self.interpolation)


class _Flip(BaseTransform[_In, _Out]):
    def __init__(self, prob: float = 0.5, keys: Keys = None) -> None:
        super().__init__(keys)
        self.prob = check_probability(self, "prob", prob)


class RandomHorizontalFlip(_Flip[_In, _Out]):
    """Swaps left and right with probability `prob`."""

    def _apply_image(self, img: Any) -> Any:
        return perhaps(self.prob, F.hflip, img)


class RandomVerticalFlip(_Flip[_In, _Out]):
    """Swaps top and bottom with probability `prob`."""

    def _apply_image(self, img: Any) -> Any:
        return perhaps(self.prob, F.vflip, img)


class RandomRotation(BaseTransform[_In, _Out]):
    """Turns by a random angle within `degrees` of 0, or in a range."""

    def __init__(
        self,
        degrees: Any,
        interpolation: str = "nearest",
        expand: bool = False,
        center: Any = None,
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees, self.interpolation = _angles(self, "degrees", degrees, 2), interpolation
        self.expand, self.center, self.fill = expand, center, fill

    def _get_param(self, degrees: Sequence[float]) -> float:
        return random.uniform(*degrees)

    def _apply_image(self, img: Any) -> Any:
        refuse_in_program(self, img)
        return F.rotate(img, self._get_param(self.degrees), self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(BaseTransform[_In, _Out]):
    """Turns, shifts, scales and shears at random. `translate` holds the largest shares of the width and the height."""

    def __init__(
        self,
        degrees: Any,
        translate: Any = None,
        scale: Any = None,
        shear: Any = None,
        interpolation: str = "nearest",
        fill: Any = 0,
        center: Any = None,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        for name, value in {"translate": translate, "scale": scale, "center": center}.items():
            if value is not None:
                _check_length(self, name, value, 2)
        check = Arguments(self)
        check.require(all(0 <= share <= 1 for share in translate or ()), "translate", translate, "from 0 to 1")
        check.require(all(factor > 0 for factor in scale or ()), "scale", scale, "positive")
        check.require(
            isinstance(fill, Sequence | numbers.Number | None), "fill", fill, "a number or a colour", TypeError
        )
        self.degrees, self.translate, self.scale = _angles(self, "degrees", degrees, 2), translate, scale
        self.shear = None if shear is None else _angles(self, "shear", shear, 2, 4)
        self.interpolation, self.fill, self.center = _interpolation(self, interpolation), fill or 0, center

    def _apply_image(self, img: Any) -> Any:
        refuse_in_program(self, img)
        angle = random.uniform(*self.degrees)
        reaches = [share * extent for share, extent in zip(self.translate or (), _get_image_size(img))]
        shift = [int(random.uniform(-reach, reach)) for reach in reaches] or [0, 0]
        scale, limits = random.uniform(*self.scale) if self.scale else 1.0, self.shear or []
        shear = [random.uniform(*limits[at : at + 2]) if at < len(limits) else 0.0 for at in (0, 2)]
        return F.affine(img, angle, shift, scale, shear, self.interpolation, self.fill, self.center)


class RandomPerspective(BaseTransform[_In, _Out]):
    """With probability `prob`, moves each corner inwards by up to `distortion_scale` of half the image."""

    def __init__(
        self,
        prob: float = 0.5,
        distortion_scale: float = 0.5,
        interpolation: str = "nearest",
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.prob, self.fill = check_probability(self, "prob", prob), fill
        self.distortion_scale = check_probability(self, "distortion_scale", distortion_scale)
        self.interpolation = _interpolation(self, interpolation)

    def get_params(self, width: int, height: int, distortion_scale: float) -> tuple[list[list[int]], list[list[int]]]:
        """The corners, clockwise from the top left, and a random place for each."""

        def near(far: int, extent: int) -> int:
            reach = int(distortion_scale * (extent // 2)) + 1
            return int(random.uniform(extent - reach, extent) if far else random.uniform(0, reach))

        corners = ((0, 0), (1, 0), (1, 1), (0, 1))
        starts = [[x * (width - 1), y * (height - 1)] for x, y in corners]
        return starts, [[near(x, width), near(y, height)] for x, y in corners]

    def _apply_image(self, img: Any) -> Any:
        refuse_in_program(self, img)
        if random.random() >= self.prob:
            return img
        points = self.get_params(*_get_image_size(img), self.distortion_scale)
        return F.perspective(img, *points, self.interpolation, self.fill)
