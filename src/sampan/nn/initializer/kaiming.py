"""Paddle's import path for `KaimingNormal` and its kin."""

from sampan.nn.initializer._random import KaimingNormal, KaimingUniform, MSRAInitializer

__all__ = ["KaimingNormal", "KaimingUniform", "MSRAInitializer"]
