"""Ways to give a parameter its first values."""

from __future__ import annotations

import contextlib as _contextlib

from sampan.nn import initializer as _modern
from sampan.nn.initializer import Bilinear as BilinearInitializer
from sampan.nn.initializer import (
    ConstantInitializer,
    Initializer,
    MSRAInitializer,
    NormalInitializer,
    NumpyArrayInitializer,
    UniformInitializer,
    XavierInitializer,
    set_global_initializer,
)

__all__ = [
    "MSRA", "Bilinear", "BilinearInitializer", "Constant", "ConstantInitializer", "Initializer", "MSRAInitializer",
    "Normal", "NormalInitializer", "NumpyArrayInitializer", "TruncatedNormal", "TruncatedNormalInitializer", "Uniform",
    "UniformInitializer", "Xavier", "XavierInitializer", "init_on_cpu", "set_global_initializer",
]  # fmt: skip


class TruncatedNormalInitializer(_modern.TruncatedNormalInitializer):
    """A normal distribution, cut off two standard deviations from its mean."""

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        super().__init__(loc, scale, seed, loc - 2 * scale, loc + 2 * scale)


def init_on_cpu() -> _contextlib.AbstractContextManager[None]:
    """A hint to keep the variables that are made inside on the CPU."""
    return _contextlib.nullcontext()


Bilinear, Constant, MSRA, Normal = BilinearInitializer, ConstantInitializer, MSRAInitializer, NormalInitializer
TruncatedNormal, Uniform, Xavier = TruncatedNormalInitializer, UniformInitializer, XavierInitializer
