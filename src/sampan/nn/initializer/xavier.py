"""Paddle's import path for `XavierInitializer` and its kin."""

from sampan.nn.initializer._random import XavierInitializer, XavierNormal, XavierUniform

__all__ = ["XavierInitializer", "XavierNormal", "XavierUniform"]
