"""Dropout. The probability `p` is a 0-D tensor: float64 for float64 data, and otherwise float32."""

from __future__ import annotations

from typing import Any

from sampan._engine.core import dtypes
from sampan._engine.core.op import composite
from sampan._engine.core.types import Shape
from sampan._engine.ops.activations import floating
from sampan._engine.ops.basic import cast, cast_like, where
from sampan._engine.ops.random import uniform
from sampan._engine.ops.transcendental import sqrt

_SELU_FLOOR = -1.7580993408473766


def _kept(key: Any, x: Any, p: Any, axes: Shape) -> Any:
    """One choice for each position along `axes`, shared along the others."""
    shape = tuple(extent if axis in axes else 1 for axis, extent in enumerate(floating("dropout", x).shape))
    return uniform(key, shape=shape, dtype=dtypes.float32) >= cast(p, dtype=dtypes.float32)


def _masked(x: Any, mask: Any, p: Any, upscale: bool) -> Any:
    return where(mask, cast_like(cast_like(x, p) * (1 / where(p < 1, 1 - p, 1)), x) if upscale else x, 0)


@composite(("out", "mask"))
def dropout(x: Any, key: Any, p: Any, *, axes: Shape, upscale: bool) -> Any:
    """The mask is saved for the gradient, since a byte is cheaper to read than to draw again."""
    mask = _kept(key, x, p, axes)
    return _masked(x, mask, p, upscale), mask


dropout.derivative(lambda dy, *, mask, p, upscale: _masked(dy, mask, p, upscale))


@composite()
def alpha_dropout(x: Any, key: Any, p: Any, *, axes: Shape) -> Any:
    """Sets dropped values to SELU's lower limit, then restores zero mean and unit variance."""
    scale = where(p < 1, 1 / sqrt((1 - p) * (1 + p * _SELU_FLOOR**2)), 0)
    return cast_like((where(_kept(key, x, p, axes), cast_like(x, p), _SELU_FLOOR) - p * _SELU_FLOOR) * scale, x)
