"""Questions that only an accelerator can answer. Each raises what Paddle's CPU build raises."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

_PROBLEM = "this build is not compiled with CUDA or XPU. Check paddle.is_compiled_with_cuda() first."


def query(name: str, error: type[Exception] = ValueError) -> Callable[..., Any]:
    def function(device: object = None) -> NoReturn:
        raise error(f"{name}: {_PROBLEM} (Unavailable)")

    function.__name__ = function.__qualname__ = name
    function.__doc__ = "Needs an accelerator, so it raises."
    return function


max_memory_allocated, max_memory_reserved = query("max_memory_allocated"), query("max_memory_reserved")
memory_allocated, memory_reserved = query("memory_allocated"), query("memory_reserved")
reset_max_memory_allocated = query("reset_max_memory_allocated")
reset_max_memory_reserved = query("reset_max_memory_reserved")
get_device_properties, get_device_name = query("get_device_properties"), query("get_device_name")
get_device_capability = query("get_device_capability")
synchronize, current_stream = query("synchronize", RuntimeError), query("current_stream", RuntimeError)


class _NeedsAccelerator:
    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError(f"{type(self).__name__}: {_PROBLEM} (Unavailable)")


class Stream(_NeedsAccelerator):
    """A queue of an accelerator's work. Making one is an error."""


class Event(_NeedsAccelerator):
    """A mark in an accelerator's stream. Making one is an error."""


def device_count() -> int:
    """The number of accelerators."""
    return 0


def empty_cache() -> None:
    """Frees the memory that is held on accelerators, of which there is none."""
