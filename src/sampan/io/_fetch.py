"""Making one batch, in the main process or in a worker."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sampan._engine.core import devices
from sampan._engine.core.tensor import Tensor
from sampan.framework._adopt import adopt
from sampan.framework._places import Place, current_place
from sampan.io.dataloader.batch_sampler import _batched
from sampan.io.dataloader.collate import _map_fields, default_collate_fn
from sampan.io.dataloader.dataset import IterableDataset, TensorDataset
from sampan.tensor._moving import to_place


class EndOfStream(Exception):
    """An IterableDataset has no more samples."""


@dataclass
class Fetcher:
    """All that is needed to make batches. A task is a list of indices, or one index if not `batched`."""

    dataset: Any
    collate: Callable[[Any], Any]
    batched: bool
    stream_batch_size: int | None
    drop_last: bool
    _stream: Iterator[Any] | None = None

    @property
    def is_stream(self) -> bool:
        return isinstance(self.dataset, IterableDataset)

    def restart(self) -> None:
        self._stream = None

    def fetch(self, task: Any) -> Any:
        """The batch, with arrays for its tensors. They may be the dataset's own: see `makes_new_arrays`."""
        try:
            batch = self._collated(task)
        except StopIteration as error:
            raise RuntimeError("DataLoader: the dataset or collate_fn raised StopIteration mid-epoch.") from error
        return _map_fields(lambda field: field._read() if isinstance(field, Tensor) else field, batch)

    @property
    def makes_new_arrays(self) -> bool:
        return self.batched and self.collate is default_collate_fn

    def _collated(self, task: Any) -> Any:
        if self.is_stream:
            return self.collate(self._next_of_stream())
        if not self.batched:
            return self.collate(self.dataset[task])
        if type(self.dataset) is TensorDataset and self.makes_new_arrays:
            # One gather for each field, in place of a view for each sample and a stack.
            rows = np.asarray(task)
            columns = [column._read() if isinstance(column, Tensor) else column for column in self.dataset.tensors]
            if rows.ndim == 1 and rows.dtype.kind == "i" and all(type(column) is np.ndarray for column in columns):
                return [column[rows] for column in columns]
        return self.collate([self.dataset[index] for index in task])

    def _next_of_stream(self) -> Any:
        if self._stream is None:
            size = self.stream_batch_size
            self._stream = iter(self.dataset) if size is None else _batched(self.dataset, size, self.drop_last)
        try:
            return next(self._stream)
        except StopIteration:
            raise EndOfStream from None


def as_tensors(batch: Any, copy: bool, place: Place | None = None) -> Any:
    """`batch` with a tensor for each array, and every tensor at a place, by default the current one."""
    place = place or current_place()
    copy = copy and place.is_cpu_place()  # else it is copied anyway

    def convert(field: Any) -> Any:
        if isinstance(field, np.ndarray):
            field = adopt(np.array(field, order="C") if copy else field)
        return to_place("DataLoader", field, place) if isinstance(field, Tensor) else field

    with devices.at(place._gpu):
        return _map_fields(convert, batch)
