"""Samplers that yield the indices of a whole batch."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any, TypeVar

import numpy as np

from sampan._checks import Arguments
from sampan._engine.comm import membership
from sampan.io.dataloader.dataset import IterableDataset
from sampan.io.dataloader.sampler import RandomSampler, Sampler, SequenceSampler

__all__ = ["BatchSampler", "DistributedBatchSampler"]

_T = TypeVar("_T")


def _batched(items: Iterable[_T], size: int, drop_last: bool) -> Iterator[list[_T]]:
    iterator = iter(items)
    while len(batch := list(itertools.islice(iterator, size))) == size:
        yield batch
    if batch and not drop_last:
        yield batch


class BatchSampler(Sampler[list[int]]):
    """Groups the indices of `dataset`, or those that `sampler` yields, into lists of `batch_size`."""

    def __init__(
        self,
        dataset: Sized | None = None,
        sampler: Iterable[int] | None = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        check = self._set_batching(batch_size, shuffle, drop_last)
        if dataset is None:
            iterable = isinstance(sampler, Iterable)
            check.require(iterable, "sampler", sampler, "an iterable when there is no dataset", AssertionError)
            check.require(not shuffle, "shuffle", shuffle, "False when a sampler sets the order", AssertionError)
        else:
            check.require(sampler is None, "sampler", sampler, "None when there is a dataset", AssertionError)
            indexed = not isinstance(dataset, IterableDataset)
            check.require(indexed, "dataset", type(dataset), "a Dataset with indices", AssertionError)
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        self.sampler: Any = sampler

    def _set_batching(self, batch_size: int, shuffle: bool, drop_last: bool) -> Arguments:
        check = Arguments(self)
        check.count("batch_size", batch_size, AssertionError)
        check.flag("shuffle", shuffle, AssertionError)
        check.flag("drop_last", drop_last, AssertionError)
        self.batch_size, self.shuffle, self.drop_last = int(batch_size), shuffle, drop_last
        return check

    def _batch_count(self, samples: int) -> int:
        whole, rest = divmod(samples, self.batch_size)
        return whole + (rest > 0 and not self.drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        yield from _batched(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return self._batch_count(len(self.sampler))


class DistributedBatchSampler(BatchSampler):
    """One rank's share of each round of batches. The first samples repeat, if need be, to give all ranks as many.

    `num_replicas` and `rank` default to the job's. A shuffle depends on the epoch alone, so the ranks agree on it.
    """

    def __init__(
        self,
        dataset: Sized,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        check = self._set_batching(batch_size, shuffle, drop_last)
        self.nranks = membership.current().size if num_replicas is None else num_replicas
        self.local_rank = membership.current().rank if rank is None else rank
        check.count("num_replicas", self.nranks, AssertionError)
        known = self.local_rank in range(self.nranks)
        check.require(known, "rank", self.local_rank, f"from 0 to {self.nranks - 1}", AssertionError)
        self.dataset, self.epoch = dataset, 0
        self.num_samples = -(-len(dataset) // self.nranks)
        self.total_size = self.num_samples * self.nranks

    def set_epoch(self, epoch: int) -> None:
        """Choose the next shuffle. Left alone, the epoch grows by one with each shuffled pass."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        order = np.resize(np.arange(len(self.dataset)), self.total_size)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        round_size = self.batch_size * self.nranks
        for start in range(0, self.total_size, round_size):
            share = order[start : start + round_size].reshape(self.nranks, -1)[self.local_rank]
            if len(share) == self.batch_size or not self.drop_last:
                yield share.tolist()

    def __len__(self) -> int:
        return self._batch_count(self.num_samples)
