"""NVIDIA GPUs. Where there is none, these raise what they raise in Paddle's CPU build."""

import typing as _typing

from sampan import _missing
from sampan.device import _gpus, _streams
from sampan.device._gpus import (
    device_count,
    empty_cache,
    get_device_capability,
    get_device_name,
    get_device_properties,
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
    memory_summary,
    reset_max_memory_allocated,
    reset_max_memory_reserved,
    synchronize,
)
from sampan.framework._places import place_for as _place_for

__all__ = [
    "Event", "Stream", "current_stream", "device_count", "empty_cache", "get_device_capability", "get_device_name",
    "get_device_properties", "max_memory_allocated", "max_memory_reserved", "memory_allocated", "memory_reserved",
    "memory_summary", "reset_max_memory_allocated", "reset_max_memory_reserved", "stream_guard", "synchronize",
    "vmm_compact",
]  # fmt: skip

vmm_compact = _gpus.query("vmm_compact")
__getattr__ = _missing.getter(__name__)


class Stream(_streams.Stream):
    """A queue of a GPU's work, by default the current GPU's."""

    def __init__(self, device: _typing.Any = None, priority: int = 2) -> None:
        super().__init__(_place_for(_gpus.number_of("Stream", device, RuntimeError)), priority)


class Event(_streams.Event):
    """A mark in a GPU's stream."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        place = _place_for(_gpus.number_of("Event", None, RuntimeError))
        super().__init__(enable_timing, blocking, interprocess)
        self.device = place


def current_stream(device: _typing.Any = None) -> _streams.Stream:
    """The stream that this thread's ops on a GPU go to."""
    return _streams.current_stream(_place_for(_gpus.number_of("current_stream", device, RuntimeError)))


def stream_guard(stream: _streams.Stream | None) -> _streams.stream_guard:
    """Makes a GPU's stream current inside the block. None changes nothing."""
    return _streams.stream_guard(stream)
