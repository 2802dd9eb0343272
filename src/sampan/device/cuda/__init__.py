"""NVIDIA GPUs, as a CPU build of Paddle has them: there are none."""

from sampan import _missing
from sampan.device._absent import (
    Event,
    Stream,
    current_stream,
    device_count,
    empty_cache,
    get_device_capability,
    get_device_name,
    get_device_properties,
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
    reset_max_memory_allocated,
    reset_max_memory_reserved,
    synchronize,
)
from sampan.device._absent import query as _query
from sampan.device._streams import stream_guard as _stream_guard

__all__ = [
    "Event", "Stream", "current_stream", "device_count", "empty_cache", "get_device_capability", "get_device_name",
    "get_device_properties", "max_memory_allocated", "max_memory_reserved", "memory_allocated", "memory_reserved",
    "memory_summary", "reset_max_memory_allocated", "reset_max_memory_reserved", "stream_guard", "synchronize",
    "vmm_compact",
]  # fmt: skip

memory_summary, vmm_compact = _query("memory_summary"), _query("vmm_compact")
__getattr__ = _missing.getter(__name__)


def stream_guard(stream: None) -> _stream_guard:
    """Makes a GPU's stream current inside the block. Only None can be given, which changes nothing."""
    return _stream_guard(stream)
