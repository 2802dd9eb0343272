"""Paddle's import path for `Assign` and its kin."""

from sampan.nn.initializer._fixed import Assign, NumpyArrayInitializer

__all__ = ["Assign", "NumpyArrayInitializer"]
