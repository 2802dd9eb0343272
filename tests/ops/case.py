"""The test record of an op. Each module in records/ lists some in CASES, and every generic check runs on each."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from sampan._engine.core import dtypes as dt


@dataclass
class Numbers:
    """Random values of the dtype under test, between `low` and `high`. A bare shape tuple means Numbers(shape)."""

    shape: tuple
    low: float = -2
    high: float = 2
    constant: bool = False  # the op has no gradient for it

    def draw(self, rng, dtype):
        if dtype.kind == "b":
            return np.asarray(rng.random(self.shape) < 0.5)
        if dtype.kind in "iu":
            low = 1 if self.low > 0 else 0 if dtype.kind == "u" else int(3 * self.low)
            return np.asarray(rng.integers(low, int(3 * self.high) + 2, self.shape), dtype.numpy)
        values = rng.uniform(self.low, self.high, self.shape)
        if dtype.kind == "c":
            values = values + 1j * rng.uniform(self.low, self.high, self.shape)
        return np.asarray(values).astype(dtype.numpy)


@dataclass
class Fixed:
    """Random integers in [low, high), or booleans, whatever the dtype under test."""

    shape: tuple
    high: int = 2
    dtype: dt.DType = dt.int64
    low: int = 0

    def draw(self, rng, _):
        return np.asarray(rng.integers(self.low, self.high, self.shape)).astype(self.dtype.numpy)


def mask(*shape):
    return Fixed(shape, dtype=dt.bool_)


class Call:
    """An op's inputs (a shape, Numbers, Fixed, an array to use as it is, or None) and its attributes."""

    def __init__(self, *inputs, **attrs):
        self.inputs = [Numbers(spec) if isinstance(spec, tuple) else spec for spec in inputs]
        self.attrs = attrs

    def arrays(self, rng, dtype):
        return [spec.draw(rng, dtype) if hasattr(spec, "draw") else spec for spec in self.inputs]

    def __repr__(self):
        return f"Call({[getattr(spec, 'shape', None) for spec in self.inputs]}, {self.attrs})"


@dataclass
class OpCase:
    """The first call is tried on every dtype and instruction set, and its gradients by finite differences.

    All calls are tried on the first dtype, with their gradients' kernels against the reference. So make the first call
    small, and give the others awkward sizes, one of them large enough to be split among threads.
    """

    op: object
    calls: Sequence[Call]
    dtypes: Collection = (dt.float32, dt.float64, dt.float16, dt.bfloat16)
    oracle: Callable | None = None  # an independent NumPy formula, which every composite needs
    order: int = 2  # of the derivatives to check; 0 for none
    specials: bool = True  # also with NaN and infinities among the first call's inputs
    generated: bool = True  # the op and its gradient have kernels, so that a step on NumPy is a failure
    slack: float = 1  # multiplies the tolerances
    rejects: Sequence[tuple] = ()  # (call, exception type, a pattern in its message)


def unary(low=-2, high=2, **attrs):
    """The usual calls of an elementwise op."""
    return [Call(Numbers(shape, low, high), **attrs) for shape in [(3, 7), (), (0, 3), (129, 515)]]


def binary(low=-2, high=2, **attrs):
    shapes = [((3, 7), (3, 7)), ((4, 1, 19), (5, 1)), ((129, 515), (515,)), ((5,), ()), ((0, 3), (3,))]
    return [Call(Numbers(a, low, high), Numbers(b, low, high), **attrs) for a, b in shapes]
