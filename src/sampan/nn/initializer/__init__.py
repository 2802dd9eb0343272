"""Ways to give a parameter its first values."""

from sampan.nn.initializer._fixed import Assign, Bilinear, Constant, Dirac
from sampan.nn.initializer._random import (
    KaimingNormal,
    KaimingUniform,
    Normal,
    Orthogonal,
    TruncatedNormal,
    Uniform,
    XavierNormal,
    XavierUniform,
)
from sampan.nn.initializer.initializer import Initializer as Initializer
from sampan.nn.initializer.initializer import calculate_gain, set_global_initializer

__all__ = [
    "Assign",
    "Bilinear",
    "Constant",
    "Dirac",
    "KaimingNormal",
    "KaimingUniform",
    "Normal",
    "Orthogonal",
    "TruncatedNormal",
    "Uniform",
    "XavierNormal",
    "XavierUniform",
    "calculate_gain",
    "set_global_initializer",
]
