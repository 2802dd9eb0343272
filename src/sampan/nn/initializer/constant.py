"""Paddle's import path for `Constant` and its kin."""

from sampan.nn.initializer._fixed import Constant, ConstantInitializer

__all__ = ["Constant", "ConstantInitializer"]
