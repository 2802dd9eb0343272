"""Orders in which to visit a dataset.

As in Paddle, shuffles draw on NumPy's global state, so `numpy.random.seed` gives the same order in both.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

import sampan
from sampan._checks import Arguments

__all__ = ["RandomSampler", "Sampler", "SequenceSampler", "SubsetRandomSampler", "WeightedRandomSampler"]

_T = TypeVar("_T")


class Sampler(Generic[_T]):
    """Yields indices. A subclass defines `__iter__`, and `__len__` if its loader is to have a length."""

    def __init__(self, data_source: Sized | None = None) -> None:
        self.data_source: Any = data_source

    def __iter__(self) -> Iterator[_T]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")


class SequenceSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        super().__init__(data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` random indices, by default as many as there are. `generator`, an iterator, replaces the draw."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterator[int] | None = None,
    ) -> None:
        super().__init__(data_source)
        self.replacement, self._num_samples, self.generator = replacement, num_samples, generator
        check, size = Arguments(self), len(data_source)
        check.flag("replacement", replacement, TypeError)
        check.count("the dataset's length" if num_samples is None else "num_samples", self.num_samples)
        enough = replacement or self.num_samples <= size
        check.require(enough, "num_samples", num_samples, f"at most the dataset's {size} without replacement")

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        if self.generator is None:
            yield from np.random.choice(len(self.data_source), self.num_samples, self.replacement).tolist()
        else:
            yield from itertools.islice(self.generator, self.num_samples)

    def __len__(self) -> int:
        return self.num_samples


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices drawn in proportion to `weights`, or that many for each row of a matrix of weights."""

    def __init__(self, weights: Any, num_samples: int, replacement: bool = True) -> None:
        check = Arguments(self)
        check.count("num_samples", num_samples)
        check.flag("replacement", replacement, ValueError)
        self.weights, self.num_samples, self.replacement = weights, num_samples, replacement

    def __iter__(self) -> Iterator[int]:
        check, weights = Arguments(self), np.asarray(self.weights, np.float64)
        check.require(weights.ndim in (1, 2), "the rank of weights", weights.ndim, "1 or 2", AssertionError)
        usable = (np.isfinite(weights) & (weights >= 0)).all()
        check.require(usable, "weights", weights, "finite and zero or more", AssertionError)
        needed = 1 if self.replacement else self.num_samples
        indices: list[int] = []
        for row in np.atleast_2d(weights):
            positive = int(np.count_nonzero(row))
            check.require(positive >= needed, "the count of positive weights", positive, f">= {needed}", AssertionError)
            indices += np.random.choice(len(row), self.num_samples, self.replacement, row / row.sum()).tolist()
        return iter(indices)

    def __len__(self) -> int:
        return self.num_samples * math.prod(np.shape(self.weights)[:-1])


class SubsetRandomSampler(Sampler[int]):
    """`indices` in a random order, which `paddle.seed` fixes."""

    def __init__(self, indices: Sequence[int]) -> None:
        Arguments(self).require(len(indices) > 0, "indices", indices, "a list of at least one index")
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return (self.indices[position] for position in sampan.randperm(len(self.indices)).tolist())

    def __len__(self) -> int:
        return len(self.indices)
