"""Initializers that draw nothing."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine.core import tape
from sampan._engine.core.dtypes import DType
from sampan._engine.core.tensor import from_array, scalar
from sampan._engine.core.types import Shape
from sampan.framework._mode import static_builder
from sampan.nn.initializer.initializer import Initializer
from sampan.tensor import Tensor, assign
from sampan.tensor._calling import deliver


class Computed(Initializer):
    """Values that come from other parameters. In static mode, `compute` adds its ops to the startup program."""

    def __init__(self, compute: Callable[[], Any]) -> None:
        self._compute = compute

    def __call__(self, param: Any, block: Any = None) -> None:
        with tape.recording(False):
            assign(self._compute(), param)


class ConstantInitializer(Initializer):
    def __init__(self, value: float = 0.0, force_cpu: bool = False) -> None:
        Arguments(self).require(value is not None, "value", value, "a number")
        self._value = value

    def _values(self, shape: Shape, dtype: DType) -> Any:
        return scalar(float(self._value), dtype)


class Constant(ConstantInitializer):
    def __init__(self, value: float = 0.0) -> None:
        super().__init__(value)


class NumpyArrayInitializer(Initializer):
    def __init__(self, value: Any) -> None:
        known = isinstance(value, np.ndarray | list | tuple | Tensor)
        Arguments(self).require(known, "value", value, "an array, a list or a tensor", TypeError)
        self._value = np.array(value._read() if isinstance(value, Tensor) else value)

    def forward(self, param: Tensor, block: Any = None) -> None:
        if param._type.shape == self._value.shape or static_builder() is not None:
            super().forward(param, block)
        else:
            deliver(type(self).__name__, from_array(self._value.astype(param.dtype.numpy)), param)

    def _values(self, shape: Shape, dtype: DType) -> Any:
        fits = self._value.size == math.prod(shape)
        Arguments(self).require(fits, "value's shape", list(self._value.shape), f"the parameter's, {list(shape)}")
        return self._value.reshape(shape)


class Assign(NumpyArrayInitializer):
    """The given values. In dynamic mode the parameter takes their shape too, and in a Program they must fit it."""

    def __init__(self, value: Any, name: str | None = None) -> None:
        super().__init__(value)


class Bilinear(Initializer):
    """Makes a transposed convolution upsample by bilinear interpolation."""

    def __init__(self) -> None:
        super().__init__()

    def _values(self, shape: Shape, dtype: DType) -> Any:
        square = len(shape) == 4 and shape[2] == shape[3]
        Arguments(self).require(square, "the shape", list(shape), "4-D, with its last two extents equal")
        factor = (shape[3] + 1) // 2
        centre = factor - (1 + factor % 2) / 2
        ramp = 1 - np.abs(np.arange(shape[3]) - centre) / factor
        return np.outer(ramp, ramp)


class Dirac(Initializer):
    """Makes a convolution pass on as many of its input channels as it can, unchanged."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        Arguments(self).count("groups", groups, AssertionError)
        self._groups = groups

    def _values(self, shape: Shape, dtype: DType) -> Any:
        fits = len(shape) in (3, 4, 5) and shape[0] % self._groups == 0
        rule = f"3-D to 5-D, with a first extent that {self._groups} groups divide"
        Arguments(self).require(fits, "the shape", list(shape), rule, AssertionError)
        values: Any = np.zeros(shape, np.float32)
        identity = np.tile(np.eye(shape[0] // self._groups, shape[1]), (self._groups, 1))
        values[(..., *[extent // 2 for extent in shape[2:]])] = identity
        return values
