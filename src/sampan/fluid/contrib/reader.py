"""Readers for jobs of several processes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from sampan import distributed
from sampan.reader._batch import batch

__all__ = ["distributed_batch_reader"]


def distributed_batch_reader(batch_reader: Callable[[], Iterable[Any]]) -> Callable[[], Iterable[Any]]:
    """The ranks take turns at the batches. A last round that is not full is dropped."""
    rank, rounds = distributed.get_rank(), batch(batch_reader, distributed.get_world_size(), drop_last=True)
    return lambda: (each[rank] for each in rounds())
