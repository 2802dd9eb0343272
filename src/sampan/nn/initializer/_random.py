"""Initializers that draw from the generator that `paddle.seed` sets."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import dtypes
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import Op
from sampan._engine.core.random import generator
from sampan._engine.core.tensor import scalar
from sampan._engine.core.types import Array, Shape
from sampan._engine.ops.random import normal, uniform
from sampan.nn.initializer.initializer import Initializer, _fans, calculate_gain


def _draw(distribution: Op, shape: Shape, dtype: DType, scale: float, shift: float) -> Any:
    Arguments("initializer").require(dtype in dtypes.FLOATS, "the dtype", dtype, "a float type", TypeError)
    wide = dtypes.float64 if dtype is dtypes.float64 else dtypes.float32
    # Drawn flat, so that parameters of every rank share the same kernels.
    values = distribution(generator.next_key(), shape=(math.prod(shape),), dtype=wide)
    values = ops.add(ops.multiply(values, scalar(float(scale), wide)), scalar(float(shift), wide))
    return ops.reshape(values, shape=shape)


def _centred(distribution: Op, shape: Shape, dtype: DType, gain: float, fan: float) -> Any:
    """Mean 0 and variance gain ** 2 / fan."""
    std = gain / math.sqrt(fan) if fan else 0.0
    if distribution is normal:
        return _draw(normal, shape, dtype, std, 0)
    return _draw(uniform, shape, dtype, 2 * math.sqrt(3) * std, -math.sqrt(3) * std)


class Uniform(Initializer):
    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        Arguments(self).require(high >= low, "high", high, f"at least low, {low}", AssertionError)
        self._low, self._high = low, high

    def _values(self, shape: Shape, dtype: DType) -> Any:
        return _draw(uniform, shape, dtype, self._high - self._low, self._low)


class Normal(Initializer):
    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        Arguments(self).require(mean is not None and std is not None, "mean and std", None, "numbers", AssertionError)
        self._mean, self._std_dev = mean, std

    def _values(self, shape: Shape, dtype: DType) -> Any:
        return _draw(normal, shape, dtype, self._std_dev, self._mean)


class TruncatedNormal(Initializer):
    """A normal distribution cut down to [a, b]. The bounds are values, not multiples of `std`."""

    def __init__(
        self, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, name: str | None = None
    ) -> None:
        check = Arguments(self)
        check.require(a <= b, "b", b, f"at least a, {a}")
        check.non_negative("std", std)
        self._mean, self._std_dev, self._a, self._b = mean, std, a, b

    def _values(self, shape: Shape, dtype: DType) -> Any:
        if self._std_dev == 0 or self._a == self._b:
            return np.clip(np.full((1,) * len(shape), float(self._mean)), self._a, self._b)[...]
        low, high = ((bound - self._mean) / self._std_dev for bound in (self._a, self._b))
        values = np.empty(0)
        while (wanted := math.prod(shape) - values.size) > 0:
            values = np.concatenate([values, _accepted(low, high, wanted)])
        return np.clip(values * self._std_dev + self._mean, self._a, self._b).reshape(shape)


def _accepted(low: float, high: float, tries: int) -> Array:
    """Standard normal values in [low, high], by rejection from whichever proposal fits that interval well."""
    if high < -low:
        return -_accepted(-high, -low, tries)

    def draw(distribution: Op) -> Array:
        return distribution(generator.next_key(), shape=(tries,), dtype=dtypes.float64)._read()

    if low < 0.5 and high - low > 1:
        values = draw(normal)
        return values[(values >= low) & (values <= high)]
    nearest = max(low, 0)
    if (high - low) * max(low, 1) <= 1:
        values = low + (high - low) * draw(uniform)
        return values[draw(uniform) < np.exp((nearest - values) * (nearest + values) / 2)]
    values = low - np.log1p(-draw(uniform)) / low  # a tail, under an exponential
    return values[(values <= high) & (draw(uniform) < np.exp(-((values - low) ** 2) / 2))]


class _Xavier(Initializer):
    _distribution: Op

    def __init__(
        self, fan_in: float | None = None, fan_out: float | None = None, gain: float = 1.0, name: str | None = None
    ) -> None:
        self._fan_in, self._fan_out, self._gain = fan_in, fan_out, gain

    def _values(self, shape: Shape, dtype: DType) -> Any:
        fans = [own if given is None else given for own, given in zip(_fans(shape), (self._fan_in, self._fan_out))]
        return _centred(self._distribution, shape, dtype, self._gain, sum(fans) / 2 if all(fans) else 0)


class XavierNormal(_Xavier):
    """Normal, with variance gain ** 2 * 2 / (fan_in + fan_out)."""

    _distribution = normal


class XavierUniform(_Xavier):
    """Uniform, with variance gain ** 2 * 2 / (fan_in + fan_out). The default for weights."""

    _distribution = uniform


class _Kaiming(Initializer):
    _distribution: Op

    def __init__(
        self, fan_in: float | None = None, negative_slope: float = 0.0, nonlinearity: str = "relu", mode: str = "fan_in"
    ) -> None:
        check = Arguments(self)
        check.choice("mode", mode, "fan_in", "fan_out")
        check.require(mode == "fan_in" or fan_in is None, "fan_in", fan_in, "None when mode is 'fan_out'")
        self._fan_in, self._gain, self._mode = fan_in, calculate_gain(nonlinearity, negative_slope), mode

    def _values(self, shape: Shape, dtype: DType) -> Any:
        fan = _fans(shape)[self._mode == "fan_out"] if self._fan_in is None else self._fan_in
        return _centred(self._distribution, shape, dtype, self._gain, fan)


class KaimingNormal(_Kaiming):
    """Normal, with variance gain ** 2 / fan, where the gain is that of `nonlinearity`."""

    _distribution = normal


class KaimingUniform(_Kaiming):
    """Uniform, with variance gain ** 2 / fan, where the gain is that of `nonlinearity`."""

    _distribution = uniform


class Orthogonal(Initializer):
    """Seen as a matrix [shape[0], the rest], the parameter gets orthonormal rows or columns, times `gain`."""

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        Arguments(self).require(gain is not None, "gain", gain, "a number", AssertionError)
        self._gain = gain

    def _values(self, shape: Shape, dtype: DType) -> Any:
        Arguments(self).require(len(shape) >= 2, "the shape", list(shape), "at least 2-D", AssertionError)
        rows, columns = shape[0], math.prod(shape[1:])
        tall = _draw(normal, (max(rows, columns), min(rows, columns)), dtypes.float64, 1, 0)
        q, r = np.linalg.qr(tall._read())
        q = q * np.sign(np.diag(r))  # QR's own choice of signs would bias the result
        return self._gain * (q.T if rows < columns else q).reshape(shape)
