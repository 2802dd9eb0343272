"""What a dataset can learn about the worker process that it runs in."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

__all__ = ["WorkerInfo", "get_worker_info"]


@dataclass(frozen=True)
class WorkerInfo:
    """`dataset` is this worker's own copy. `seed` is common to the workers: each seeds itself from it and `id`."""

    id: int
    num_workers: int
    dataset: Any = field(repr=False)
    seed: int


_worker_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """The facts of this DataLoader worker, or None outside one."""
    return _worker_info
