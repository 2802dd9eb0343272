"""Paddle's import path for `Dirac`."""

from sampan.nn.initializer._fixed import Dirac

__all__ = ["Dirac"]
