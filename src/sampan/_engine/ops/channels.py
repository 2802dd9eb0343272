"""Norms and activations in which channels compete or gate one another, and those that draw random numbers."""

from __future__ import annotations

import functools
from typing import Any

from sampan._engine.core import dtypes
from sampan._engine.core.op import composite
from sampan._engine.ops.activations import floating, silu
from sampan._engine.ops.arithmetic import add
from sampan._engine.ops.basic import cast_like, positions, where
from sampan._engine.ops.logic import equal
from sampan._engine.ops.normalization import widened
from sampan._engine.ops.padding import pad
from sampan._engine.ops.random import uniform_like
from sampan._engine.ops.shapes import along, subscript
from sampan._engine.ops.summaries import argmax
from sampan._engine.ops.transcendental import exp, log


@composite()
def local_response_norm(x: Any, *, axis: int, size: int, alpha: float, beta: float, k: float) -> Any:
    """x / (k + alpha * the mean square of `size` neighbours along the axis) ** beta."""
    wide = widened(floating("local_response_norm", x))
    channels = x._type.shape[axis]
    span = min(size, 2 * channels + 1) if type(channels) is int and channels >= 0 else size  # the rest is padding
    squares = pad(wide * wide, widths=((0, 0),) * axis + ((span // 2, (span - 1) // 2),), mode="constant", value=0)
    shifted = [subscript(squares, index=along(axis, (at, at + 1 - span or None, 1))) for at in range(span)]
    return cast_like(wide * exp(log(functools.reduce(add, shifted) * (alpha / size) + k) * -beta), x)


@composite()
def maxout(x: Any, *, axis: int, groups: int) -> Any:
    """The first maximum of each run of `groups` channels."""
    members = [subscript(floating("maxout", x), index=along(axis, (at, None, groups))) for at in range(groups)]
    return functools.reduce(lambda best, other: where((other <= best) | ~equal(best, best), best, other), members)


@composite()
def swiglu(x: Any, y: Any) -> Any:
    return silu(floating("swiglu", x, y)) * y


@composite()
def rrelu(x: Any, key: Any, *, lower: float, upper: float) -> Any:
    """A leaky ReLU with a uniformly random slope for each element."""
    slopes = uniform_like(key, x, dtype=floating("rrelu", x).dtype) * (upper - lower) + lower
    return where(x < 0, x * slopes, x)


@composite()
def gumbel_logits(x: Any, key: Any, temperature: Any) -> Any:
    """x with Gumbel noise, over the temperature. Fused into the softmax, the noise would be drawn in every pass."""
    wide = widened(floating("gumbel_softmax", x))
    noise = -log(-log(uniform_like(key, wide, dtype=wide.dtype) + 1e-30))
    return cast_like((wide + noise) / cast_like(temperature, wide), x)


@composite()
def hardened(x: Any, *, axis: int) -> Any:
    """One-hot at the first maximum, though the gradient passes as if it were x."""
    winner = argmax(x, axis=axis, keepdim=True, dtype=dtypes.int64)
    return cast_like(equal(positions(x, axis=axis, dtype=dtypes.int64), winner), x)


hardened.derivative(lambda dy: dy)
