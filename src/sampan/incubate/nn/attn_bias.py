"""Causal masks for `memory_efficient_attention`, which need not be stored."""

from __future__ import annotations

import math
from collections.abc import Sequence

from sampan import _missing
from sampan._engine.core import dtypes
from sampan.tensor import Tensor, full, triu
from sampan.tensor._arguments import DTypeLike

__all__ = ["LowerTriangularMask", "LowerTriangularMaskWithTensorBias"]


class LowerTriangularMask:
    """Hides later keys."""

    def materialize(self, shape: Sequence[int], dtype: DTypeLike = dtypes.float32) -> Tensor:
        """The mask as a tensor to add to the scores."""
        return triu(full(shape, -math.inf, dtype), 1)

    def add_bias(self, bias: Tensor) -> LowerTriangularMaskWithTensorBias:
        return LowerTriangularMaskWithTensorBias(bias)


class LowerTriangularMaskWithTensorBias(LowerTriangularMask):
    """Hides later keys, and adds a bias to the other scores."""

    def __init__(self, bias: Tensor) -> None:
        self._bias = bias

    def materialize(self, shape: Sequence[int], dtype: DTypeLike = dtypes.float32) -> Tensor:
        return super().materialize(shape, dtype) + self._bias


__getattr__ = _missing.getter(__name__)
