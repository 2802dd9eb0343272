"""Draws that need loops. NumPy's samplers make them, from a stream that the key alone decides."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import primitive
from sampan._engine.core.types import Array, TensorType

_HUGE = 1e18  # NumPy counts in int64. A draw with such a mean differs from it by a billionth


def _stream(key: Array) -> Any:
    return np.random.Generator(np.random.SFC64(np.array(key).view(np.uint32)))


def _require(call: str, rule: str, ok: Array, values: Array) -> None:
    if not ok.all():
        raise errors.invalid_argument(call, f"{rule}, but one is {values[~ok][0]}.")


@primitive(differentiable=False)
def poisson(key: TensorType, rate: TensorType) -> TensorType:
    return TensorType(rate.shape, types.common_dtype("poisson", dtypes.FLOATS, rate))


@poisson.reference
def _(key: Array, rate: Array) -> Array:
    _require("poisson", "no rate may be negative", ~(rate < 0), rate)
    return np.where(rate < _HUGE, _stream(key).poisson(np.where(rate < _HUGE, rate, 0)), rate)


@primitive(differentiable=False)
def standard_gamma(key: TensorType, alpha: TensorType) -> TensorType:
    return TensorType(alpha.shape, types.common_dtype("standard_gamma", dtypes.FLOATS, alpha))


@standard_gamma.reference
def _(key: Array, alpha: Array) -> Array:
    _require("standard_gamma", "no shape parameter may be negative", ~(alpha < 0), alpha)
    # A draw that underflowed to 0 would have no logarithm.
    return np.maximum(_stream(key).standard_gamma(np.abs(alpha)), np.finfo(alpha.dtype).tiny)


@primitive(differentiable=False)
def binomial(key: TensorType, count: TensorType, chance: TensorType) -> TensorType:
    types.common_dtype("binomial", dtypes.REALS, count)
    types.common_dtype("binomial", dtypes.FLOATS, chance)
    return TensorType(types.broadcast_shapes("binomial", count.shape, chance.shape), dtypes.int64)


@binomial.reference
def _(key: Array, count: Array, chance: Array) -> Array:
    _require("binomial", "each count must be from 0 to 1e18", (count >= 0) & (count <= _HUGE), count)
    _require("binomial", "each probability must be from 0 to 1", (chance >= 0) & (chance <= 1), chance)
    return _stream(key).binomial(count.astype(np.int64), chance)


@primitive(differentiable=False)
def permutation(key: TensorType, *, count: int) -> TensorType:
    return TensorType((count,), dtypes.int64)


permutation.reference(lambda key, *, count: _stream(key).permutation(count))
poisson.fallible = standard_gamma.fallible = binomial.fallible = True
