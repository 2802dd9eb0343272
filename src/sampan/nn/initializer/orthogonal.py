"""Paddle's import path for `Orthogonal`."""

from sampan.nn.initializer._random import Orthogonal

__all__ = ["Orthogonal"]
