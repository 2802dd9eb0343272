"""Choosing a device. Sampan answers as Paddle's CPU build does. As there, calling this module makes a `Device`."""

from __future__ import annotations

import sys as _sys
import types as _types
import typing as _typing

from sampan import _missing
from sampan.device import cuda as cuda
from sampan.device import xpu as xpu
from sampan.device._absent import (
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
)
from sampan.device._streams import Event, Stream, current_stream, device_guard, set_stream, stream_guard
from sampan.framework import _places
from sampan.framework._places import Device, IPUPlace, XPUPlace
from sampan.framework.random import _generator

__all__ = [
    "Device", "Event", "IPUPlace", "Stream", "StreamContext", "XPUPlace", "current_device", "current_stream", "device",
    "device_count", "device_guard", "empty_cache", "get_all_custom_device_type", "get_all_device_type",
    "get_available_custom_device", "get_available_device", "get_cudnn_version", "get_default_device", "get_device",
    "get_device_capability", "get_device_name", "get_device_properties", "get_rng_state", "is_available",
    "is_bf16_supported", "is_compiled_with_cinn", "is_compiled_with_cuda", "is_compiled_with_custom_device",
    "is_compiled_with_distribute", "is_compiled_with_ipu", "is_compiled_with_rocm", "is_compiled_with_xpu",
    "is_current_stream_capturing", "manual_seed", "manual_seed_all", "max_memory_allocated", "max_memory_reserved",
    "memory_allocated", "memory_reserved", "reset_max_memory_allocated", "reset_max_memory_reserved",
    "reset_peak_memory_stats", "set_default_device", "set_device", "set_rng_state", "set_stream", "stream_guard",
    "synchronize",
]  # fmt: skip

_TYPED = ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")
_CONSTRUCTORS = {f"{kind}Tensor": "tensor" for kind in _TYPED}
__getattr__ = _missing.getter(__name__, _CONSTRUCTORS)

StreamContext = stream_guard
reset_peak_memory_stats = reset_max_memory_allocated


def set_device(device: _places.PlaceLike) -> _places.Place:
    """Chooses where new tensors live. Anything but the CPU is an error."""
    return _places.as_place("set_device", device)


_convert_to_place = set_device


def set_default_device(device: _places.PlaceLike | None = None) -> None:
    """Like `set_device`."""
    _places.as_place("set_default_device", device)


def get_device(input: object = None) -> str | int:
    """The current device's name or, given a tensor, the number of its device (-1 for the CPU)."""
    return "cpu" if input is None else -1


def get_default_device() -> Device:
    """The current device."""
    return Device("cpu")


def current_device() -> int:
    """The number of the current device."""
    return 0


def device(device: _places.PlaceLike | None = None) -> device_guard:
    """Makes a device current inside the block."""
    return device_guard(device)


def synchronize(device: _places.PlaceLike | None = None) -> None:
    """Waits for the device. An op on the CPU has finished when its call returns, so this only checks `device`."""
    _places.as_place("synchronize", device)


def manual_seed(seed: int) -> None:
    """Restarts the current device's random stream."""
    _generator.manual_seed(seed)


manual_seed_all = manual_seed


def get_rng_state(device: _places.PlaceLike | None = None) -> tuple[int, int]:
    """The position of one device's random stream."""
    _places.as_place("get_rng_state", device)
    return _generator.get_state()


def set_rng_state(new_state: _typing.Sequence[int], device: _places.PlaceLike | None = None) -> None:
    """Returns one device's random stream to a position from `get_rng_state`."""
    _places.as_place("set_rng_state", device)
    _generator.set_state(new_state)


def get_all_device_type() -> list[str]:
    """The accelerators that are installed."""
    return []


get_all_custom_device_type = get_available_device = get_available_custom_device = get_all_device_type


def is_compiled_with_custom_device(device_type: str) -> bool:
    """Whether a kind of plug-in device is installed."""
    return device_type in get_all_custom_device_type()


def is_compiled_with_cuda() -> bool:
    """Whether this build has what the name asks about. Sampan has no accelerator, nor Paddle's CINN compiler."""
    return False


is_compiled_with_rocm = is_compiled_with_xpu = is_compiled_with_ipu = is_compiled_with_cinn = is_compiled_with_cuda
is_available = is_current_stream_capturing = is_compiled_with_cuda


def is_compiled_with_distribute() -> bool:
    """Whether `paddle.distributed` works."""
    return True


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether there is an accelerator that computes in bfloat16."""
    return False


def get_cudnn_version() -> int | None:
    """The version of cuDNN, or None where there is none."""
    return None


class _CallableModule(_types.ModuleType):
    def __call__(self, *args: _typing.Any, **kwargs: _typing.Any) -> Device:
        return Device(*args, **kwargs)


_sys.modules[__name__].__class__ = _CallableModule
