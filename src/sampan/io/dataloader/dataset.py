"""Sources of samples, and ways to combine and divide them."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, NoReturn, TypeVar

import sampan
from sampan._checks import Arguments

__all__ = [
    "ChainDataset",
    "ComposeDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "Subset",
    "TensorDataset",
    "random_split",
]

_T = TypeVar("_T")


class _NoLengthError(RuntimeError, ValueError, TypeError):
    """Paddle raises the first from a dataset and the second from a loader. `list` and tqdm forgive only the third."""


class Dataset(Generic[_T]):
    """Samples that are looked up by index. A subclass defines `__getitem__` and `__len__`."""

    def __init__(self) -> None:
        pass

    def __getitem__(self, idx: int) -> _T:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__.")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__.")


class IterableDataset(Dataset[_T]):
    """Samples that come as a stream. A subclass defines `__iter__`.

    Every worker of a DataLoader runs the whole stream, unless it picks its share with `get_worker_info`.
    """

    def __iter__(self) -> Iterator[_T]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")

    def __getitem__(self, idx: int) -> NoReturn:
        raise RuntimeError(f"{type(self).__name__} is an IterableDataset, which has no indices. Loop over it.")

    def __len__(self) -> int:
        raise _NoLengthError(f"{type(self).__name__} is an IterableDataset, which has no length.")


class TensorDataset(Dataset[tuple[Any, ...]]):
    """Sample `i` is the tuple of row `i` of each tensor."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        shapes = [list(tensor.shape) for tensor in tensors]
        agree = all(shapes) and len({shape[0] for shape in shapes}) == 1
        Arguments(self).require(agree, "the shapes", shapes, "equal in their first dimension", AssertionError)
        self.tensors = tensors

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return self.tensors[0].shape[0]


def _members(owner: object, datasets: Iterable[Any], streams: bool) -> list[Any]:
    members, check = list(datasets), Arguments(owner)
    check.require(members, "datasets", members, "a list of at least one dataset", AssertionError)
    rule = "an IterableDataset" if streams else "a Dataset with indices"
    for member in members:
        fits = isinstance(member, IterableDataset) == streams and hasattr(member, "__getitem__")
        check.require(fits, "each dataset", type(member), rule, AssertionError)
    return members


class ComposeDataset(Dataset[tuple[Any, ...]]):
    """Datasets of one length, side by side: a sample has the fields of them all."""

    def __init__(self, datasets: Iterable[Dataset[Any]]) -> None:
        self.datasets = _members(self, datasets, streams=False)
        lengths = [len(dataset) for dataset in self.datasets]
        Arguments(self).require(len(set(lengths)) == 1, "the datasets' lengths", lengths, "equal", AssertionError)

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        fields: list[Any] = []
        for dataset in self.datasets:
            sample = dataset[idx]
            fields += sample if isinstance(sample, (list, tuple)) else [sample]
        return tuple(fields)

    def __len__(self) -> int:
        return len(self.datasets[0])


class ChainDataset(IterableDataset[Any]):
    """Streams, one after another."""

    def __init__(self, datasets: Iterable[IterableDataset[Any]]) -> None:
        self.datasets = _members(self, datasets, streams=True)

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)


class ConcatDataset(Dataset[_T]):
    """Indexed datasets, one after another."""

    def __init__(self, datasets: Iterable[Dataset[_T]]) -> None:
        self.datasets = _members(self, datasets, streams=False)
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """The running total of the lengths."""
        return list(itertools.accumulate(map(len, sequence)))

    def __getitem__(self, idx: int) -> _T:
        size = len(self)
        if not -size <= idx < size:
            error = ValueError if idx < 0 else IndexError
            raise error(f"ConcatDataset: index {idx} is out of range for {size} samples.")
        idx %= size
        member = bisect.bisect_right(self.cumulative_sizes, idx)
        return self.datasets[member][idx - self.cumulative_sizes[member - 1] if member else idx]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class Subset(Dataset[_T]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[_T], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: int) -> _T:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(dataset: Dataset[_T], lengths: Sequence[float], generator: Any = None) -> list[Subset[_T]]:
    """Deal the samples into subsets. `lengths` are counts, or fractions that sum to 1. `paddle.seed` fixes the deal."""
    check, size = Arguments("random_split"), len(dataset)
    check.require(generator is None, "generator", generator, "None (use paddle.seed)", NotImplementedError)
    check.require(min(lengths, default=0) >= 0, "lengths", lengths, "zero or more")
    counts = [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(size * fraction) for fraction in lengths]
        for leftover in range(size - sum(counts)):
            counts[leftover % len(counts)] += 1
        if 0 in counts:
            warnings.warn(f"random_split: {size} samples split into {counts}, so a subset is empty.", stacklevel=2)
    check.require(sum(counts) == size, "lengths", lengths, f"counts that sum to {size}, or fractions that sum to 1")
    order = iter(sampan.randperm(size).tolist() if size else [])
    return [Subset(dataset, list(itertools.islice(order, count))) for count in counts]
