"""Paddle's import path for `Bilinear`."""

from sampan.nn.initializer._fixed import Bilinear

__all__ = ["Bilinear"]
