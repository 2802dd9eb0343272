"""Transforms of colour."""

from __future__ import annotations

import math
import numbers
import random
from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan.vision.transforms import functional as F
from sampan.vision.transforms._base import (
    BaseTransform,
    Compose,
    Keys,
    _In,
    _Out,
    refuse_in_program,
)


def _check_input(
    value: Any,
    name: str,
    center: float = 1,
    bound: tuple[float, float] = (0, math.inf),
    clip_first_on_zero: bool = True,
) -> Any:
    """The range to draw a factor from, or None if it would change nothing."""
    check = Arguments("transforms")
    if not isinstance(value, list | tuple):
        check.non_negative(name, value)
        value = [max(center - value, 0) if clip_first_on_zero else center - value, center + value]
    else:
        check.require(len(value) == 2, name, value, "a number or (low, high)", TypeError)
        check.require(bound[0] <= value[0] <= value[1] <= bound[1], name, value, f"a rising range within {bound}")
    return None if value[0] == value[1] == center else value


class _Jitter(BaseTransform[_In, _Out]):
    _property: str

    def __init__(self, value: float | Sequence[float], keys: Keys = None) -> None:
        super().__init__(keys)
        limits: Any = (0, (-0.5, 0.5), False) if self._property == "hue" else ()
        self.value = _check_input(value, self._property, *limits)

    def _apply_image(self, img: Any) -> Any:
        if self.value is None:
            return img
        refuse_in_program(self, img)
        return getattr(F, f"adjust_{self._property}")(img, random.uniform(*self.value))


class BrightnessTransform(_Jitter[_In, _Out]):
    """Scales the brightness by a random factor within `value` of 1, or in a range."""

    _property = "brightness"


class ContrastTransform(_Jitter[_In, _Out]):
    """Scales the contrast by a random factor within `value` of 1, or in a range."""

    _property = "contrast"


class SaturationTransform(_Jitter[_In, _Out]):
    """Scales the saturation by a random factor within `value` of 1, or in a range."""

    _property = "saturation"


class HueTransform(_Jitter[_In, _Out]):
    """Turns the hue by a random part of a circle within `value` of 0, or in a range."""

    _property = "hue"


class ColorJitter(BaseTransform[_In, _Out]):
    """Changes brightness, contrast, saturation and hue at random, in a random order."""

    def __init__(
        self, brightness: Any = 0, contrast: Any = 0, saturation: Any = 0, hue: Any = 0, keys: Keys = None
    ) -> None:
        super().__init__(keys)
        self.brightness, self.contrast, self.saturation, self.hue = brightness, contrast, saturation, hue

    def _apply_image(self, img: Any) -> Any:
        kinds: Any = (BrightnessTransform, ContrastTransform, SaturationTransform, HueTransform)
        steps = [kind(value) for kind in kinds if (value := getattr(self, kind._property)) is not None]
        random.shuffle(steps)
        return Compose(steps)(img)


class Grayscale(BaseTransform[_In, _Out]):
    """Gives the luma, in one channel or three."""

    def __init__(self, num_output_channels: int = 1, keys: Keys = None) -> None:
        super().__init__(keys)
        self.num_output_channels = num_output_channels

    def _apply_image(self, img: Any) -> Any:
        return F.to_grayscale(img, self.num_output_channels)


class Normalize(BaseTransform[_In, _Out]):
    """(image - mean) / std for each channel. As in Paddle, a lone number stands for three channels."""

    def __init__(
        self, mean: Any = 0.0, std: Any = 1.0, data_format: str = "CHW", to_rgb: bool = False, keys: Keys = None
    ) -> None:
        super().__init__(keys)
        self.mean, self.std = ([value] * 3 if isinstance(value, numbers.Number) else value for value in (mean, std))
        self.data_format, self.to_rgb = data_format, to_rgb

    def _apply_image(self, img: Any) -> Any:
        return F.normalize(img, self.mean, self.std, self.data_format, self.to_rgb)
