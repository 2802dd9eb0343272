"""Opening image files, and the choice of library for it."""

from __future__ import annotations

import io
import os
from typing import Any

import numpy as np

import sampan
from sampan._checks import Arguments
from sampan.vision._libraries import Image, cv2

__all__: list[str] = []

_BACKENDS = ("pil", "cv2", "tensor")
_backend = "pil"


def set_image_backend(backend: str) -> None:
    """Chooses what `image_load` and the data sets give: "pil" for PIL images, "cv2" for arrays, or "tensor"."""
    global _backend
    Arguments("set_image_backend").choice("backend", backend, *_BACKENDS)
    _backend = backend


def get_image_backend() -> str:
    """The current back end."""
    return _backend


def image_load(path: str, backend: str | None = None) -> Any:
    """A PIL image, a BGR array (None if OpenCV cannot read the file) or a uint8 RGB Tensor [3, H, W]."""
    backend = _backend if backend is None else backend
    Arguments("image_load").choice("backend", backend, *_BACKENDS)
    if backend == "cv2":
        return cv2.imread(os.fspath(path))
    if backend == "pil":
        return Image.open(path)
    return sampan.to_tensor(np.asarray(_in_colour(_opened(path))).transpose(2, 0, 1))


def _in_colour(image: Any) -> Any:
    """As RGB with eight bits."""
    if image.mode.startswith("I;16"):  # Pillow would clip it, which leaves nearly every pixel white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode == "P" and "transparency" in image.info:  # Pillow warns of the direct way
        image = image.convert("RGBA")
    return image.convert("RGB")


def _opened(name: str, data: bytes | None = None) -> Any:
    """A PIL image of a file or of its bytes. It is decoded at once, so that a damaged one can be named."""
    with open(name, "rb") if data is None else io.BytesIO(data) as file:
        try:
            image = Image.open(file)
            image.load()
        except (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError) as error:
            kind = type(error) if isinstance(error, OSError) else OSError
            raise kind(f"{name} is damaged, or is not an image: {error}. Remove or replace it.") from error
    return image
