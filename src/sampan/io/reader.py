"""The DataLoader."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sampan._checks import Arguments
from sampan._engine.core import timing
from sampan.framework._places import Place, as_place, gpu_count
from sampan.io._fetch import EndOfStream, Fetcher, as_tensors
from sampan.io.dataloader.batch_sampler import BatchSampler
from sampan.io.dataloader.collate import default_collate_fn, default_convert_fn
from sampan.io.dataloader.dataset import Dataset, IterableDataset, _NoLengthError
from sampan.io.dataloader.sampler import RandomSampler

if TYPE_CHECKING:
    from sampan.io._pool import Pool

__all__ = ["DataLoader"]


class DataLoader:
    """Loops over `dataset` in batches of tensors.

    With `num_workers`, that many processes make the batches, each up to `prefetch_factor` ahead, and they still
    arrive in order. An exception in the dataset reaches the loop after the batches before it, and ends the epoch.
    `timeout` bounds the wait for a worker's batch, in seconds; 0 waits for ever. `persistent_workers` keeps the
    processes from one epoch to the next. `batch_size=None` yields the samples one by one, with no batch axis.
    With `feed_list` and `return_list=False`, each batch is a feed for `Executor.run`.
    Large batches leave the workers in shared memory, or with `use_shared_memory=False` through a socket.
    Batches go to the first of `places`, or to the current device; a copy to a GPU overlaps the step before.
    `use_buffer_reader` and `reader_buffer_size` are tuning hints.
    """

    def __init__(
        self,
        dataset: Dataset[Any],
        feed_list: Any = None,
        places: Any = None,
        return_list: bool = True,
        batch_sampler: Iterable[Any] | None = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        check = Arguments("DataLoader")
        named = isinstance(feed_list, list | tuple | None) and all(hasattr(x, "name") for x in feed_list or ())
        check.require(named, "feed_list", feed_list, "a list of a Program's variables", TypeError)
        self.feed_list = feed_list
        listed = places if isinstance(places, (list, tuple)) else [places]
        for place in listed:
            usable = place is None or "cpu" in str(place).lower() or gpu_count()
            check.require(usable, "places", place, "the CPU, since there is no GPU", NotImplementedError)
        self._place = None if not listed or listed[0] is None else as_place("DataLoader", listed[0])
        if num_workers != 0:
            check.count("num_workers, if not 0,", num_workers, AssertionError)
        check.count("prefetch_factor", prefetch_factor, AssertionError)
        check.require(timeout >= 0, "timeout", timeout, "zero or more", AssertionError)

        is_stream = isinstance(dataset, IterableDataset)
        if is_stream:
            check.require(not shuffle, "shuffle", shuffle, "False for an IterableDataset")
            check.require(batch_sampler is None, "batch_sampler", batch_sampler, "None for an IterableDataset")
        if batch_sampler is not None:
            given = (batch_size, shuffle, drop_last)
            unset = batch_size in (1, None) and not shuffle and not drop_last
            rule = "left alone when there is a batch_sampler"
            check.require(unset, "batch_size, shuffle and drop_last", given, rule, AssertionError)
            batch_size = None
        elif batch_size is not None:
            check.count("batch_size", batch_size, AssertionError)
            if not is_stream:
                batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)

        self.dataset, self.collate_fn, self.return_list = dataset, collate_fn, return_list
        self.batch_sampler: Any = batch_sampler
        self.batch_size, self.drop_last, self._shuffle = batch_size, drop_last, shuffle
        self.auto_collate_batch = batch_sampler is not None or batch_size is not None
        self.num_workers, self.prefetch_factor, self.timeout = num_workers, prefetch_factor, timeout
        self.worker_init_fn, self._persistent_workers = worker_init_fn, persistent_workers
        self.use_buffer_reader, self.reader_buffer_size = use_buffer_reader, reader_buffer_size
        self.use_shared_memory = use_shared_memory
        self._idle_pool: Pool | None = None

    def __len__(self) -> int:
        if isinstance(self.dataset, IterableDataset):
            raise _NoLengthError("DataLoader: an IterableDataset has no length, so its loader has none.")
        return len(self.batch_sampler if self.auto_collate_batch else self.dataset)

    def __iter__(self) -> _Epoch:
        collate = self.collate_fn or (default_collate_fn if self.auto_collate_batch else default_convert_fn)
        fetcher = Fetcher(self.dataset, collate, self.auto_collate_batch, self.batch_size, self.drop_last)
        if fetcher.is_stream:
            tasks: Iterator[Any] = itertools.repeat(None)
        elif self.auto_collate_batch:
            tasks = iter(self.batch_sampler)
        else:
            tasks = iter(RandomSampler(self.dataset) if self._shuffle else range(len(self.dataset)))
        if self.num_workers == 0 or not _can_start_workers():
            return _Epoch(self, _in_this_process(fetcher, tasks, self._place))
        batches = self._in_workers(fetcher, tasks)
        next(batches)  # they start now, not at the first batch
        return _Epoch(self, batches)

    def __call__(self) -> _Epoch:
        return self.__iter__()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle_pool": None}

    def _in_workers(self, fetcher: Fetcher, tasks: Iterator[Any]) -> Iterator[Any]:
        from sampan.io._pool import Pool

        # An epoch owns its pool while it runs, so that two loops over one loader cannot take each other's batches.
        pool, self._idle_pool = self._idle_pool, None
        if pool is None or pool.owner != os.getpid():
            pool = Pool(fetcher, self.num_workers, self.worker_init_fn, self.prefetch_factor, self.use_shared_memory)
        sound = False
        try:
            with suppress(GeneratorExit):  # the loop was left early
                for batch in pool.epoch(tasks, self.timeout):
                    yield as_tensors(batch, False, self._place)
            sound = True
        finally:
            if sound and self._persistent_workers and self._idle_pool is None:
                self._idle_pool = pool
            else:
                pool.close()


def _in_this_process(fetcher: Fetcher, tasks: Iterator[Any], place: Place | None) -> Iterator[Any]:
    with suppress(EndOfStream):
        for task in tasks:
            yield as_tensors(fetcher.fetch(task), not fetcher.makes_new_arrays, place)


def _can_start_workers() -> bool:
    from sampan.io._pool import start_method

    if start_method() is None:
        warnings.warn(
            "DataLoader: loading in the main process, since forking is unsafe on this system. For workers, call "
            'multiprocessing.set_start_method("spawn") under `if __name__ == "__main__":`.',
            stacklevel=3,
        )
    return start_method() is not None


class _Epoch:
    """One pass over a loader. Dropping it stops the workers."""

    def __init__(self, loader: DataLoader, batches: Iterator[Any]) -> None:
        self._loader, self._batches = loader, batches
        self._dataset, self._batch_sampler = loader.dataset, loader.batch_sampler  # PaddleNLP's trainer reads these

    def __iter__(self) -> _Epoch:
        return self

    def __next__(self) -> Any:
        with timing.span(timing.LOADING, "DataLoader"):
            batch, variables = next(self._batches), self._loader.feed_list
        if not variables or self._loader.return_list:
            return batch
        fields = batch if isinstance(batch, list | tuple) else [batch]
        if isinstance(batch, dict) or len(fields) != len(variables):
            raise ValueError(f"DataLoader: each sample must be a tuple of {len(variables)}, one for each of feed_list.")
        return [{variable.name: field for variable, field in zip(variables, fields)}]

    def next(self) -> Any:
        """What programs from the days of Python 2 call."""
        return next(self)

    def __len__(self) -> int:
        return len(self._loader)
