"""Preparing BGR arrays [H, W, C] with OpenCV."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan._engine.core.types import Array

__all__: list[str] = []


def load_image_bytes(bytes: bytes, is_color: bool = True) -> Any:
    """Decodes a file's contents, or returns None if they are no image."""
    from sampan.vision._libraries import cv2

    return cv2.imdecode(np.frombuffer(bytes, np.uint8), int(is_color)) if bytes else None


def load_image(file: str, is_color: bool = True) -> Array:
    """Reads an image file."""
    with open(file, "rb") as source:
        if (image := load_image_bytes(source.read(), is_color)) is None:
            raise OSError(f"load_image: {file} is not an image that OpenCV can read.")
    return image


def resize_short(im: Array, size: int) -> Array:
    """Resamples so that the shorter side has this length."""
    from sampan.vision.transforms.functional_cv2 import resize

    return resize(im, size, "bicubic")


def to_chw(im: Array, order: Sequence[int] = (2, 0, 1)) -> Array:
    """Puts the channels first."""
    return im.transpose(order)


def center_crop(im: Array, size: int, is_color: bool = True) -> Array:
    """The square in the middle."""
    top, left = ((extent - size) // 2 for extent in im.shape[:2])
    return im[top : top + size, left : left + size]


def random_crop(im: Array, size: int, is_color: bool = True) -> Array:
    """A square at a random place."""
    top, left = (np.random.randint(extent - size + 1) for extent in im.shape[:2])
    return im[top : top + size, left : left + size]


def left_right_flip(im: Array, is_color: bool = True) -> Array:
    """The mirror image."""
    return im[:, ::-1]


def simple_transform(
    im: Array, resize_size: int, crop_size: int, is_train: bool, is_color: bool = True, mean: Any = None
) -> Array:
    """Resizes, crops, makes float32 CHW and subtracts the mean. For training, it crops and flips at random."""
    im = (random_crop if is_train else center_crop)(resize_short(im, resize_size), crop_size)
    if is_train and not np.random.randint(2):
        im = left_right_flip(im)
    im = (to_chw(im) if im.ndim == 3 else im).astype(np.float32)
    middle = np.asarray(0 if mean is None else mean, np.float32)
    return im - (middle[:, None, None] if middle.ndim == 1 and is_color else middle)


def load_and_transform(
    filename: str, resize_size: int, crop_size: int, is_train: bool, is_color: bool = True, mean: Any = None
) -> Array:
    """`simple_transform` of a file."""
    return simple_transform(load_image(filename, is_color), resize_size, crop_size, is_train, is_color, mean)
