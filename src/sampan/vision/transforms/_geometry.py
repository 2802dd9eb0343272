"""The arithmetic of sizes, which is the same for every kind of image."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

import numpy as np

from sampan._checks import Arguments

_T = TypeVar("_T")
PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


def pair(size: Any) -> Any:
    return (int(size),) * 2 if isinstance(size, numbers.Real) else size  # type: ignore[call-overload]


def is_size(size: Any) -> bool:
    return isinstance(size, numbers.Integral) or (isinstance(size, Collection) and len(size) == 2)


def resized(height: int, width: int, size: Any) -> tuple[int, int]:
    """The new height and width. A lone `size` is that of the shorter side."""
    check = Arguments("resize")
    check.require(is_size(size), "size", size, "an integer or (height, width)", TypeError)
    check.require(min(height, width) > 0, "the image's size", (height, width), "positive")
    check.require(np.min(size) > 0, "size", size, "positive")
    if isinstance(size, Collection):
        return tuple(map(int, size))  # type: ignore[return-value]
    return (int(size * height / width), int(size)) if width < height else (int(size), int(size * width / height))


def centred(height: int, width: int, size: Any) -> tuple[int, int, int, int]:
    """The top, left, height and width of a crop in the middle."""
    fits = is_size(pair(size)) and min(pair(size)) >= 0
    Arguments("center_crop").require(fits, "size", size, "an integer or (height, width), and not negative")
    rows, columns = pair(size)
    return round((height - rows) / 2), round((width - columns) / 2), rows, columns


def margins(padding: Any, fill: Any, mode: str) -> tuple[int, int, int, int]:
    """Left, top, right and bottom."""
    check = Arguments("pad")
    check.require(
        isinstance(padding, numbers.Number | list | tuple), "padding", padding, "a number or a list", TypeError
    )
    check.require(
        isinstance(fill, numbers.Number | str | list | tuple), "fill", fill, "a number or a colour", TypeError
    )
    check.require(mode in PADDING_MODES, "padding_mode", mode, f"one of {PADDING_MODES}", AssertionError)
    sides = tuple(pair(padding))
    check.require(len(sides) in (2, 4), "padding", padding, "one, two or four integers")
    return sides * (4 // len(sides))


def padded(array: Any, sides: tuple[int, int, int, int], mode: Any) -> Any:
    left, top, right, bottom = sides
    return np.pad(array, [(top, bottom), (left, right), (0, 0)][: array.ndim], mode)


def method(interpolation: str, methods: Mapping[str, _T]) -> _T:
    if interpolation not in methods:
        raise KeyError(f"interpolation must be one of {list(methods)} for this kind of image, not {interpolation!r}.")
    return methods[interpolation]


def check_hue(factor: float, error: type[Exception] = ValueError) -> None:
    Arguments("adjust_hue").require(-0.5 <= factor <= 0.5, "hue_factor", factor, "from -0.5 to 0.5", error)


def check_grey_channels(count: int) -> None:
    Arguments("to_grayscale").choice("num_output_channels", count, 1, 3)


def overhang(height: int, width: int, top: int, left: int, rows: int, columns: int) -> tuple[int, int, int, int]:
    """How far a crop reaches beyond the image on the left, top, right and bottom."""
    return max(-left, 0), max(-top, 0), max(left + columns - width, 0), max(top + rows - height, 0)
