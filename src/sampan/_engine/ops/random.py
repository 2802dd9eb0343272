"""Random numbers, as pure functions of a key (see core.random) and of each element's logical position."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from sampan._engine.core import dtypes, graph, types
from sampan._engine.core.dtypes import DType, float32, float64, int32, int64
from sampan._engine.core.op import composite, elementwise
from sampan._engine.core.types import Array, Shape
from sampan._engine.dsl import V
from sampan._engine.ops.arithmetic import floor, remainder
from sampan._engine.ops.basic import cast, iota, scalar_like
from sampan._engine.ops.shapes import subscript
from sampan._engine.ops.transcendental import cos, log, log1p, sqrt

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_LOW = 0xFFFFFFFF


def _rounds(position: Any, seed: Any, draw: Any, high: Callable[[Any], Any]) -> Any:
    """Philox4x32-10 (Salmon and others, 2011) on 32-bit words held in 64 bits. It keeps two of the four words."""
    a, b, c, d = position & _LOW, high(position), draw & _LOW, high(draw)
    first, second = seed & _LOW, high(seed)
    for _ in range(10):
        left, right = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, b, c, d = (high(right) ^ b ^ first) & _LOW, right, (high(left) ^ d ^ second) & _LOW, left
        first, second = first + _KEY_STEPS[0], second + _KEY_STEPS[1]
    return a | b << 32


def _philox_arrays(*operands: Array) -> Array:
    # With an axis added, NumPy 1 does not choose types by a scalar's value.
    position, seed, draw = (operand[None] for operand in operands)
    return _rounds(position, seed, draw, lambda word: (word >> 32) & _LOW)[0]


@elementwise({int64}, _philox_arrays, differentiable=False)
def philox(position: V, seed: V, draw: V) -> V:
    return _rounds(position, seed, draw, lambda word: word.shift_in_zeros(32))


@elementwise({int64}, lambda x, *, start, count: (x[None] >> start & (1 << count) - 1)[0], differentiable=False)
def bit_field(x: V, *, start: int, count: int) -> V:
    return x >> start & (1 << count) - 1


def _words(key: Any, shape: Shape, stream: int = 0) -> Any:
    """64 random bits per element. Streams of one draw are independent."""
    positions = graph.emit(iota, shape=shape, steps=types.dense_strides(shape), dtype=int64)
    positions = positions + (stream << 56) if stream else positions
    return philox(positions, subscript(key, index=(0,)), subscript(key, index=(1,)))


def _unit(words: Any, dtype: DType, start: int = 0) -> Any:
    """Evenly spaced values in [0, 1), as many as the dtype tells apart near 1."""
    count = {float64: 53, float32: 24, dtypes.float16: 11, dtypes.bfloat16: 8}[dtype]
    field = bit_field(words, start=start, count=count)
    return cast(field if dtype is float64 else cast(field, dtype=int32), dtype=dtype) * 2.0**-count


@composite(differentiable=False)
def uniform(key: Any, *, shape: Shape, dtype: DType) -> Any:
    """In [0, 1)."""
    types.common_dtype("uniform", dtypes.FLOATS, types.TensorType(shape, dtype))
    return _unit(_words(key, shape), dtype)


@composite(differentiable=False)
def uniform_like(key: Any, like: Any, *, dtype: DType) -> Any:
    return uniform(key, shape=like.shape, dtype=dtype)


@composite(differentiable=False)
def normal(key: Any, *, shape: Shape, dtype: DType) -> Any:
    """The standard normal, by the Box-Muller transform."""
    types.common_dtype("normal", dtypes.FLOATS, types.TensorType(shape, dtype))
    words = _words(key, shape)
    if dtype is float64:
        radius, angle = _unit(words, float64), _unit(_words(key, shape, stream=1), float64)
    else:
        radius, angle = _unit(words, float32), _unit(words, float32, start=32)
    return cast(sqrt(-2 * log(1 - radius)) * cos(angle * (2 * math.pi)), dtype=dtype)


@composite(differentiable=False)
def integers(key: Any, *, shape: Shape, bound: int) -> Any:
    """int64 values in [0, bound)."""
    words = _words(key, shape)
    if bound < 1 << 30:  # no vector unit divides integers, but the remainders of three parts add up exactly in float64
        parts = [cast(cast(bit_field(words, start=at, count=21), dtype=int32), dtype=float64) for at in (0, 21, 42)]
        total = parts[0] + parts[1] * (2**21 % bound) + parts[2] * (2**42 % bound)
        return cast(cast(total - floor(total / bound) * bound, dtype=int32), dtype=int64)
    field = bit_field(words, start=0, count=63)
    return remainder(field, scalar_like(field, value=bound))


@composite(differentiable=False)
def race(key: Any, rates: Any) -> Any:
    """One over the time at which a clock with each rate rings. The largest are a weighted draw without replacement."""
    # The short waits decide, and float32 keeps their relative precision.
    chance = cast(_unit(_words(key, rates.shape), float64) * (1 - 2.0**-24) + 2.0**-54, dtype=float32)
    return rates / cast(-log1p(-chance), dtype=rates.dtype)


race.type_rule(lambda key, rates: rates)
