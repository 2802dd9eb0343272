"""Importing what is optional."""

from __future__ import annotations

import importlib
from types import ModuleType

__all__ = ["try_import"]

_PACKAGES = {"cv2": "opencv-python", "PIL": "pillow", "sklearn": "scikit-learn", "yaml": "pyyaml"}


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    """Imports a module, or says what to install."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        top = module_name.partition(".")[0]
        advice = f"Failed importing {module_name}. Try `pip install {_PACKAGES.get(top, top)}`."
        raise ImportError(err_msg or advice) from error
