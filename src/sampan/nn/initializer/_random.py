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
from sampan._engine.core.random import Generator, generator
from sampan._engine.core.tensor import scalar
from sampan._engine.core.types import Array, Shape
from sampan._engine.ops.random import normal, uniform
from sampan.nn.initializer.initializer import Initializer, _fans, calculate_gain


class _Random(Initializer):
    _seed = 0  # any other gives the same values in every call

    def _source(self) -> Generator:
        if not self._seed:
            return generator
        (source := Generator()).seed(self._seed)
        return source

    def _draw(self, distribution: Op, shape: Shape, dtype: DType, scale: float, shift: float) -> Any:
        Arguments("initializer").require(dtype in dtypes.FLOATS, "the dtype", dtype, "a float type", TypeError)
        wide = dtypes.float64 if dtype is dtypes.float64 else dtypes.float32
        # Drawn flat, so that parameters of every rank share the same kernels.
        values = distribution(self._source().next_key(), shape=(math.prod(shape),), dtype=wide)
        values = ops.add(ops.multiply(values, scalar(float(scale), wide)), scalar(float(shift), wide))
        return ops.reshape(values, shape=shape)

    def _centred(self, flat: bool, shape: Shape, dtype: DType, gain: float, fan: float) -> Any:
        """Uniform if `flat` and otherwise normal, with mean 0 and variance gain ** 2 / fan."""
        std = gain / math.sqrt(fan) if fan else 0.0
        if not flat:
            return self._draw(normal, shape, dtype, std, 0)
        return self._draw(uniform, shape, dtype, 2 * math.sqrt(3) * std, -math.sqrt(3) * std)


class UniformInitializer(_Random):
    """`Uniform`, with the first `diag_num` elements that lie `diag_step + 1` apart set to `diag_val`."""

    def __init__(
        self,
        low: float = -1.0,
        high: float = 1.0,
        seed: int = 0,
        diag_num: int = 0,
        diag_step: int = 0,
        diag_val: float = 1.0,
    ) -> None:
        check = Arguments(self)
        check.require(high >= low, "high", high, f"at least low, {low}", AssertionError)
        check.require(
            (diag_num > 0) == (diag_step > 0), "diag_step", diag_step, "positive just if diag_num is", AssertionError
        )
        self._low, self._high, self._seed = low, high, seed
        self._diag_num, self._diag_step, self._diag_val = diag_num, diag_step, diag_val

    def _values(self, shape: Shape, dtype: DType) -> Any:
        values = self._draw(uniform, shape, dtype, self._high - self._low, self._low)
        if self._diag_num > 0:
            values = np.array(values._read(), order="C")
            values.ravel()[:: self._diag_step + 1][: self._diag_num] = self._diag_val
        return values


class Uniform(UniformInitializer):
    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        super().__init__(low, high)


class NormalInitializer(_Random):
    def __init__(self, loc: Any = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        check = Arguments(self)
        check.require(loc is not None and scale is not None, "mean and std", None, "numbers", AssertionError)
        if isinstance(loc, complex):
            check.require(loc.real == loc.imag, "mean", loc, "the same in its real and imaginary parts")
        self._mean, self._std_dev, self._seed = loc.real if isinstance(loc, complex) else loc, scale, seed

    def _values(self, shape: Shape, dtype: DType) -> Any:
        if dtype in dtypes.COMPLEX:
            parts = self._draw(normal, (2, *shape), dtypes.float64, self._std_dev / math.sqrt(2), self._mean)._read()
            return np.asarray(parts[0] + 1j * parts[1])
        return self._draw(normal, shape, dtype, self._std_dev, self._mean)


class Normal(NormalInitializer):
    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        super().__init__(mean, std)


class TruncatedNormalInitializer(_Random):
    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0, a: float = -2.0, b: float = 2.0) -> None:
        check = Arguments(self)
        check.require(a <= b, "b", b, f"at least a, {a}")
        check.non_negative("std", scale)
        check.require(math.isfinite(loc + scale), "mean and std", (loc, scale), "finite")
        self._mean, self._std_dev, self._seed, self._a, self._b = loc, scale, seed, a, b

    def _values(self, shape: Shape, dtype: DType) -> Any:
        low, high = ((bound - self._mean) / (self._std_dev or 1) for bound in (self._a, self._b))
        if self._std_dev == 0 or low == high:  # a distant mean can also join the bounds, by rounding
            return np.clip(np.full((1,) * len(shape), float(self._mean)), self._a, self._b)[...]
        values, source = np.empty(0), self._source()
        while (wanted := math.prod(shape) - values.size) > 0:
            values = np.concatenate([values, _accepted(source, low, high, wanted)])
        return np.clip(values * self._std_dev + self._mean, self._a, self._b).reshape(shape)


class TruncatedNormal(TruncatedNormalInitializer):
    """A normal distribution cut down to [a, b]. The bounds are values, not multiples of `std`."""

    def __init__(
        self, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, name: str | None = None
    ) -> None:
        super().__init__(mean, std, 0, a, b)


def _accepted(source: Generator, low: float, high: float, tries: int) -> Array:
    """Standard normal values in [low, high], by rejection from whichever proposal fits that interval well."""
    if high < -low:
        return -_accepted(source, -high, -low, tries)

    def draw(distribution: Op) -> Array:
        return distribution(source.next_key(), shape=(tries,), dtype=dtypes.float64)._read()

    if low < 0.5 and high - low > 1:
        values = draw(normal)
        return values[(values >= low) & (values <= high)]
    nearest = max(low, 0)
    if (high - low) * max(low, 1) <= 1:
        values = low + (high - low) * draw(uniform)
        return values[draw(uniform) < np.exp((nearest - values) * (nearest + values) / 2)]
    values = low - np.log1p(-draw(uniform)) / low  # a tail, under an exponential
    return values[(values <= high) & (draw(uniform) < np.exp(-((values - low) ** 2) / 2))]


class XavierInitializer(_Random):
    def __init__(
        self,
        uniform: bool = True,
        fan_in: float | None = None,
        fan_out: float | None = None,
        seed: int = 0,
        gain: float = 1.0,
    ) -> None:
        self._uniform, self._fan_in, self._fan_out, self._seed, self._gain = uniform, fan_in, fan_out, seed, gain

    def _values(self, shape: Shape, dtype: DType) -> Any:
        fans = [own if given is None else given for own, given in zip(_fans(shape), (self._fan_in, self._fan_out))]
        return self._centred(self._uniform, shape, dtype, self._gain, sum(fans) / 2 if all(fans) else 0)


class _Xavier(XavierInitializer):
    def __init__(
        self, fan_in: float | None = None, fan_out: float | None = None, gain: float = 1.0, name: str | None = None
    ) -> None:
        super().__init__(self._uniform, fan_in, fan_out, 0, gain)


class XavierNormal(_Xavier):
    """Normal, with variance gain ** 2 * 2 / (fan_in + fan_out)."""

    _uniform = False


class XavierUniform(_Xavier):
    """Uniform, with variance gain ** 2 * 2 / (fan_in + fan_out). The default for weights."""

    _uniform = True


class MSRAInitializer(_Random):
    def __init__(
        self,
        uniform: bool = True,
        fan_in: float | None = None,
        seed: int = 0,
        negative_slope: float = 0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        check = Arguments(self)
        check.choice("mode", mode, "fan_in", "fan_out")
        check.require(mode == "fan_in" or fan_in is None, "fan_in", fan_in, "None when mode is 'fan_out'")
        calculate_gain(nonlinearity, negative_slope)  # refuses a bad name at the user's line
        self._uniform, self._fan_in, self._seed = uniform, fan_in, seed
        self._negative_slope, self._nonlinearity, self._mode = negative_slope, nonlinearity, mode

    def _values(self, shape: Shape, dtype: DType) -> Any:
        fan = _fans(shape)[self._mode == "fan_out"] if self._fan_in is None else self._fan_in
        return self._centred(self._uniform, shape, dtype, calculate_gain(self._nonlinearity, self._negative_slope), fan)


class _Kaiming(MSRAInitializer):
    def __init__(
        self, fan_in: float | None = None, negative_slope: float = 0.0, nonlinearity: str = "relu", mode: str = "fan_in"
    ) -> None:
        super().__init__(self._uniform, fan_in, 0, negative_slope, nonlinearity, mode)


class KaimingNormal(_Kaiming):
    """Normal, with variance gain ** 2 / fan, where the gain is that of `nonlinearity`."""

    _uniform = False


class KaimingUniform(_Kaiming):
    """Uniform, with variance gain ** 2 / fan, where the gain is that of `nonlinearity`."""

    _uniform = True


class Orthogonal(_Random):
    """Seen as a matrix [shape[0], the rest], the parameter gets orthonormal rows or columns, times `gain`."""

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        Arguments(self).require(gain is not None, "gain", gain, "a number", AssertionError)
        self._gain = gain

    def _values(self, shape: Shape, dtype: DType) -> Any:
        Arguments(self).require(len(shape) >= 2, "the shape", list(shape), "at least 2-D", AssertionError)
        rows, columns = shape[0], math.prod(shape[1:])
        tall = self._draw(normal, (max(rows, columns), min(rows, columns)), dtypes.float64, 1, 0)
        q, r = np.linalg.qr(tall._read())
        q = q * np.sign(np.diag(r))  # QR's own choice of signs would bias the result
        return self._gain * (q.T if rows < columns else q).reshape(shape)
