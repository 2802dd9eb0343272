"""float16 and bfloat16 conversions in integer code, since LLVM's own helpers are missing on some targets."""

from __future__ import annotations

from sampan._engine.core.dtypes import HALVES, DType, bfloat16, float32, int16, int32
from sampan._engine.dsl.values import V, select

_REBIAS = (127 - 15) << 23
_SMALLEST_NORMAL = 113 << 23  # of float16, in float32's bits


def convert(x: V, dtype: DType) -> V:
    """`V.to`, for every element type."""
    if x.dtype is dtype:
        return x
    x = _widen(x) if x.dtype in HALVES else x
    return _narrow(x.to(float32), dtype) if dtype in HALVES else x.to(dtype)


def _widen(x: V) -> V:
    bits = x.bits_as(int16).to(int32, unsigned=True)
    if x.dtype is bfloat16:
        return (bits << 16).bits_as(float32)
    magnitude = bits & 0x7FFF
    normal = (magnitude << 13) + select(magnitude >= 0x7C00, bits.like(2 * _REBIAS), _REBIAS)
    subnormal = (magnitude.to(float32) * 2.0**-24).bits_as(int32)
    return (select(magnitude < 0x400, subnormal, normal) | (bits & 0x8000) << 16).bits_as(float32)


def _narrow(x: V, dtype: DType) -> V:
    """Rounds to nearest, ties to even."""
    bits = x.bits_as(int32)
    if dtype is bfloat16:
        rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        return select(x.ne(x), 0x7FC0, rounded).to(int16).bits_as(dtype)
    magnitude = bits & 0x7FFFFFFF
    normal = (magnitude - _REBIAS + 0xFFF + ((magnitude >> 13) & 1)) >> 13
    subnormal = (abs(x) + 0.5).bits_as(int32) - (126 << 23)  # the addition rounds at float16's last place
    result = select(magnitude < _SMALLEST_NORMAL, subnormal, normal)
    result = select(x.ne(x), 0x7E00, select(magnitude >= 143 << 23, 0x7C00, result))
    return (result | (bits >> 16) & 0x8000).to(int16).bits_as(dtype)
