"""Loaders, which read a generator's batches ahead on a thread."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sampan import io
from sampan._checks import Arguments
from sampan.base._scope import DenseTensor
from sampan.base._variable import Variable
from sampan.fluid.compiler import _count_places
from sampan.fluid.core import EOFException
from sampan.fluid.data_feeder import DataFeeder
from sampan.fluid.lod_tensor import _holder
from sampan.io.dataloader.collate import default_collate_fn
from sampan.reader import buffered
from sampan.reader._batch import batch
from sampan.tensor import Tensor, to_tensor

__all__ = ["DataLoader", "PyReader", "default_collate_fn"]

_Reader = Callable[[], Iterable[Any]]


def _array(field: Any) -> Any:
    try:
        array = np.asarray(field)
    except ValueError:
        array = None
    if array is None or array.dtype.kind in "OSU":
        raise TypeError("DataLoader: a field of a batch must be an array of numbers. For sequences, give a LoDTensor.")
    return array


class GeneratorLoader:
    """Loop over it for feeds or, if it is not `iterable`, `start` it, run until EOFException, and `reset` it.

    Without a `feed_list` it is for dygraph, and gives lists of tensors.
    """

    def __init__(
        self, feed_list: Sequence[Variable] | None = None, capacity: int | None = None, use_double_buffer: bool = True,
        iterable: bool = True, return_list: bool = False, drop_last: bool = True,
    ) -> None:  # fmt: skip
        check = Arguments("DataLoader").require
        check(isinstance(capacity, int) and capacity > 0, "capacity", capacity, "a positive number of batches")
        self._capacity, self._return_list, self._drop_last = capacity or 0, return_list, drop_last
        self._feeder = DataFeeder(feed_list, None) if feed_list else None
        self._iterable = iterable or self._feeder is None
        self._source: _Reader | None = None
        self._running: Generator[Any, None, None] | None = None
        self._place_count = 1
        for variable in self._variables if not self._iterable else ():
            vars(variable)["_reader"] = self  # which a clone of the program keeps, and an executor looks for
            variable.block.program._edited()

    @property
    def _variables(self) -> list[Variable]:
        return [] if self._feeder is None else self._feeder._variables

    @property
    def iterable(self) -> bool:
        return self._iterable

    def set_sample_generator(
        self, reader: _Reader, batch_size: int, drop_last: bool = True, places: Any = None
    ) -> GeneratorLoader:
        """Takes a reader of single samples."""
        Arguments("set_sample_generator").count("batch_size", batch_size, AssertionError)
        return self.set_sample_list_generator(batch(reader, batch_size, drop_last), places)

    def set_sample_list_generator(self, reader: _Reader, places: Any = None) -> GeneratorLoader:
        """Takes a reader of lists of samples, such as `paddle.batch` gives."""

        def fields(samples: Any) -> list[Any]:
            return list(zip(*samples) if self._feeder is None else self._feeder.feed(samples).values())

        return self.set_batch_generator(lambda: map(fields, reader()), places)

    def set_batch_generator(self, reader: _Reader, places: Any = None) -> GeneratorLoader:
        """Takes a reader of whole batches, each with an array or a LoDTensor for each variable."""
        Arguments("DataLoader").require(callable(reader), "reader", reader, "a function that gives batches", TypeError)
        self._source, self._place_count = reader, 1 if places is None else _count_places("DataLoader", places)
        return self

    def _converted(self, fields: Any) -> list[Any]:
        if self._feeder is None:
            return [field if isinstance(field, Tensor) else to_tensor(_array(field)) for field in fields]
        names = self._feeder.feed_names
        fields = [fields[name] for name in names] if isinstance(fields, Mapping) else list(fields)
        if len(fields) != len(names):
            raise ValueError(f"DataLoader: a batch has {len(fields)} fields, but there are {names}.")
        return [field if isinstance(field, DenseTensor) else _holder(_array(field)) for field in fields]

    def _batches(self) -> Generator[list[Any], None, None]:
        if (source := self._source) is None:
            raise AssertionError("DataLoader: it has no data yet. Call set_batch_generator, or one of its kin.")
        return buffered(lambda: map(self._converted, source()), self._capacity)()  # type: ignore[return-value]

    def _named(self, fields: list[Any]) -> dict[str, Any]:
        return {variable.name: field for variable, field in zip(self._variables, fields)}

    def __iter__(self) -> Iterator[Any]:
        if not self._iterable:
            raise AssertionError("DataLoader: it was made with iterable=False, so use start() and reset().")
        batches = self._batches()
        if self._feeder is None:
            return batches
        each = batches if self._return_list else map(self._named, batches)
        return batch(lambda: each, self._place_count, self._drop_last)()

    def __call__(self) -> Iterator[Any]:
        return iter(self)

    def start(self) -> None:
        """Begins a pass. Each run of the program then takes a batch by itself."""
        if self._iterable:
            raise AssertionError("start: this loader is iterable, so loop over it.")
        self._running = self._batches()

    def reset(self) -> None:
        """Ends the pass."""
        if self._iterable:
            raise AssertionError("reset: this loader is iterable, so loop over it.")
        if self._running is not None:
            self._running.close()
        self._running = None

    def _next_feed(self) -> dict[str, Any]:
        if self._running is None:
            raise RuntimeError(f"Executor.run: the reader of {self._variables[0].name} has not begun. Call start().")
        for fields in itertools.islice(self._running, 1):
            return self._named(fields)
        raise EOFException("Executor.run: the reader has no more batches. Call its reset(), and start() it again.")


class PyReader(GeneratorLoader):
    """The same under older names."""

    def __init__(
        self, feed_list: Sequence[Variable] | None = None, capacity: int | None = None, use_double_buffer: bool = True,
        iterable: bool = True, return_list: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(feed_list, capacity, use_double_buffer, iterable, return_list)

    def decorate_sample_generator(
        self, sample_generator: _Reader, batch_size: int, drop_last: bool = True, places: Any = None
    ) -> None:
        self.set_sample_generator(sample_generator, batch_size, drop_last, places)

    def decorate_sample_list_generator(self, reader: _Reader, places: Any = None) -> None:
        self.set_sample_list_generator(reader, places)

    def decorate_batch_generator(self, reader: _Reader, places: Any = None) -> None:
        self.set_batch_generator(reader, places)

    decorate_paddle_reader, decorate_tensor_provider = decorate_sample_list_generator, decorate_batch_generator


class DataLoader(io.DataLoader):
    """Batches of a dataset. With a `feed_list` they are feeds, unless `return_list`."""

    def __init__(
        self, dataset: Any, feed_list: Any = None, places: Any = None, return_list: bool = False,
        batch_sampler: Any = None, batch_size: int | None = 1, shuffle: bool = False, drop_last: bool = False,
        collate_fn: Any = None, num_workers: int = 0, use_buffer_reader: bool = True, use_shared_memory: bool = True,
        timeout: float = 0, worker_init_fn: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(
            dataset, feed_list, places, return_list or not feed_list, batch_sampler, batch_size, shuffle, drop_last,
            collate_fn, num_workers, use_buffer_reader, use_shared_memory=use_shared_memory, timeout=timeout,
            worker_init_fn=worker_init_fn,
        )  # fmt: skip

    @staticmethod
    def from_generator(
        feed_list: Sequence[Variable] | None = None, capacity: int | None = None, use_double_buffer: bool = True,
        iterable: bool = True, return_list: bool = False, use_multiprocess: bool = False, drop_last: bool = True,
    ) -> GeneratorLoader:  # fmt: skip
        """A loader that gets its reader later. `drop_last` drops last batches that are fewer than the places."""
        return GeneratorLoader(feed_list, capacity, use_double_buffer, iterable, return_list, drop_last)

    @staticmethod
    def from_dataset(dataset: Any, places: Any, drop_last: bool = True) -> GeneratorLoader:
        """A loader of the batches of what `DatasetFactory` made."""
        loader = GeneratorLoader(dataset._variables, 4, drop_last=drop_last)
        return loader.set_batch_generator(dataset._batches, places)
