"""Kunlun XPUs, as a CPU build of Paddle has them: there are none."""

from sampan import _missing
from sampan.device._absent import (
    Event,
    Stream,
    device_count,
    empty_cache,
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
    reset_max_memory_allocated,
    reset_max_memory_reserved,
    synchronize,
)
from sampan.device._absent import query as _query

__all__ = [
    "Event", "Stream", "device_count", "empty_cache", "max_memory_allocated", "max_memory_reserved", "memory_allocated",
    "memory_reserved", "memory_total", "memory_used", "reset_max_memory_allocated", "reset_max_memory_reserved",
    "synchronize",
]  # fmt: skip

memory_total, memory_used = _query("memory_total"), _query("memory_used")
__getattr__ = _missing.getter(__name__)
