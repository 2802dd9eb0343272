"""The optional libraries that images need. Each is imported on first use."""

from __future__ import annotations

import functools
import importlib
from typing import Any


@functools.cache
def _is_installed(module: str) -> bool:
    try:
        return bool(importlib.import_module(module))
    except ImportError:
        return False


class _Library:
    def __init__(self, module: str, purpose: str, requirement: str) -> None:
        self._module, self._hint = module, f"{purpose} needs {module}. Install it with `pip install {requirement}`."

    def __bool__(self) -> bool:
        return _is_installed(self._module)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # asked by inspect, copy and the like
            raise AttributeError(name)
        try:
            return getattr(importlib.import_module(self._module), name)
        except ImportError as error:
            raise ImportError(self._hint) from error


Image, ImageEnhance, ImageOps = (
    _Library(f"PIL.{name}", "Working with image files", "pillow") for name in ("Image", "ImageEnhance", "ImageOps")
)
cv2 = _Library("cv2", "This operation on NumPy images", "opencv-python-headless")
scipy_io = _Library("scipy.io", "Reading the labels of Flowers", "scipy")
