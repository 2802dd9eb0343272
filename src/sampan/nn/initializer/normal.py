"""Paddle's import path for `Normal` and its kin."""

from sampan.nn.initializer._random import Normal, NormalInitializer, TruncatedNormal, TruncatedNormalInitializer

__all__ = ["Normal", "NormalInitializer", "TruncatedNormal", "TruncatedNormalInitializer"]
