"""Ways to give a parameter its first values."""

from sampan.nn.initializer import assign as assign
from sampan.nn.initializer import bilinear as bilinear
from sampan.nn.initializer import constant as constant
from sampan.nn.initializer import dirac as dirac
from sampan.nn.initializer import kaiming as kaiming
from sampan.nn.initializer import lazy_init as lazy_init
from sampan.nn.initializer import normal as normal
from sampan.nn.initializer import orthogonal as orthogonal
from sampan.nn.initializer import uniform as uniform
from sampan.nn.initializer import xavier as xavier
from sampan.nn.initializer._fixed import Assign, Bilinear, Constant, Dirac
from sampan.nn.initializer._fixed import ConstantInitializer as ConstantInitializer
from sampan.nn.initializer._fixed import NumpyArrayInitializer as NumpyArrayInitializer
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
from sampan.nn.initializer._random import MSRAInitializer as MSRAInitializer
from sampan.nn.initializer._random import NormalInitializer as NormalInitializer
from sampan.nn.initializer._random import TruncatedNormalInitializer as TruncatedNormalInitializer
from sampan.nn.initializer._random import UniformInitializer as UniformInitializer
from sampan.nn.initializer._random import XavierInitializer as XavierInitializer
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
