"""Kunlun XPUs, as a CPU build of Paddle has them: there are none."""

from sampan import _missing
from sampan.device._gpus import query as _query

__all__ = [
    "Event", "Stream", "device_count", "empty_cache", "max_memory_allocated", "max_memory_reserved", "memory_allocated",
    "memory_reserved", "memory_total", "memory_used", "reset_max_memory_allocated", "reset_max_memory_reserved",
    "synchronize",
]  # fmt: skip

max_memory_allocated, max_memory_reserved = _query("max_memory_allocated"), _query("max_memory_reserved")
memory_allocated, memory_reserved = _query("memory_allocated"), _query("memory_reserved")
memory_total, memory_used = _query("memory_total"), _query("memory_used")
reset_max_memory_allocated = _query("reset_max_memory_allocated")
reset_max_memory_reserved = _query("reset_max_memory_reserved")
synchronize = _query("synchronize", RuntimeError)
__getattr__ = _missing.getter(__name__)


class _NeedsXPU:
    def __init__(self, *args: object, **kwargs: object) -> None:
        _query(type(self).__name__, RuntimeError)()


class Stream(_NeedsXPU):
    """A queue of an XPU's work. Making one is an error."""


class Event(_NeedsXPU):
    """A mark in an XPU's stream. Making one is an error."""


def device_count() -> int:
    """The number of XPUs."""
    return 0


def empty_cache() -> None:
    """Frees the memory that is held on XPUs, of which there is none."""
