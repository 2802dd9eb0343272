"""Paddle's import path for `Uniform` and its kin."""

from sampan.nn.initializer._random import Uniform, UniformInitializer

__all__ = ["Uniform", "UniformInitializer"]
