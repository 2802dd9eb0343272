"""The initializers as functions that fill a tensor in place. Unlike PyTorch's, they return nothing."""

from __future__ import annotations

import numpy as np

from sampan._checks import Arguments
from sampan.nn.initializer import (
    Assign,
    Constant,
    Dirac,
    KaimingNormal,
    KaimingUniform,
    Normal,
    Orthogonal,
    TruncatedNormal,
    Uniform,
    XavierNormal,
    XavierUniform,
)
from sampan.nn.initializer.initializer import _fans, calculate_gain
from sampan.tensor import Tensor

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]


def _calculate_fan_in_and_fan_out(var: Tensor) -> tuple[int, int]:
    return _fans(tuple(var.shape))


def kaiming_uniform_(tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> None:
    KaimingUniform(None, a, nonlinearity, mode)(tensor)


def kaiming_normal_(tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> None:
    KaimingNormal(None, a, nonlinearity, mode)(tensor)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> None:
    XavierUniform(fan_in, fan_out, gain)(tensor)


def xavier_normal_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> None:
    XavierNormal(fan_in, fan_out, gain)(tensor)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> None:
    Uniform(a, b)(tensor)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> None:
    Normal(mean, std)(tensor)


def trunc_normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0) -> None:
    TruncatedNormal(mean, std, a, b)(tensor)


def constant_(tensor: Tensor, val: float) -> None:
    Constant(val)(tensor)


def ones_(tensor: Tensor) -> None:
    constant_(tensor, 1.0)


def zeros_(tensor: Tensor) -> None:
    constant_(tensor, 0.0)


def dirac_(tensor: Tensor, groups: int = 1) -> None:
    Dirac(groups)(tensor)


def eye_(tensor: Tensor) -> None:
    Arguments("eye_").require(len(shape := tensor.shape) == 2, "the shape", shape, "2-D", AssertionError)
    Assign(np.eye(shape[0], shape[1]))(tensor)


def orthogonal_(tensor: Tensor, gain: float = 1) -> None:
    Orthogonal(gain)(tensor)
