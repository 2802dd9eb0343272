"""`paddle.device` under the name that programs ported from PyTorch use."""

from sampan import _missing
from sampan.device import (
    _CONSTRUCTORS,
    Event,
    Stream,
    StreamContext,
    current_device,
    current_stream,
    device,
    device_count,
    empty_cache,
    get_device_capability,
    get_device_name,
    get_device_properties,
    get_rng_state,
    is_available,
    is_bf16_supported,
    is_current_stream_capturing,
    manual_seed,
    manual_seed_all,
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
    reset_peak_memory_stats,
    set_device,
    set_rng_state,
    set_stream,
    synchronize,
)
from sampan.device._gpus import mem_get_info
from sampan.framework._places import open_sessions as _open_sessions

__all__ = [
    "Event", "Stream", "StreamContext", "current_device", "current_stream", "device", "device_count", "empty_cache",
    "get_device_capability", "get_device_name", "get_device_properties", "get_rng_state", "is_available",
    "is_bf16_supported", "is_current_stream_capturing", "is_initialized", "manual_seed", "manual_seed_all",
    "max_memory_allocated", "max_memory_reserved", "mem_get_info", "memory_allocated", "memory_reserved",
    "reset_peak_memory_stats", "set_device", "set_rng_state", "set_stream", "stream", "synchronize",
]  # fmt: skip

__getattr__ = _missing.getter(__name__, _CONSTRUCTORS)


def is_initialized() -> bool:
    """Whether the process has used a GPU."""
    return bool(_open_sessions())


def stream(stream: Stream | None) -> StreamContext:
    """Makes a stream current inside the block."""
    return StreamContext(stream)
