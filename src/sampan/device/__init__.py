"""Choosing a device. As in Paddle, calling this module makes a `Device`."""

from __future__ import annotations

import sys as _sys
import types as _types
import typing as _typing

from sampan import _missing
from sampan._engine.core import devices as _devices
from sampan.device import cuda as cuda
from sampan.device import xpu as xpu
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
    reset_max_memory_allocated,
    reset_max_memory_reserved,
    reset_peak_memory_stats,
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


def set_device(device: _places.PlaceLike) -> _places.Place:
    """Chooses where new tensors live: "cpu", "gpu" or "gpu:1"."""
    _places.choose(place := _places.as_place("set_device", device))
    return place


def _convert_to_place(device: _places.PlaceLike) -> _places.Place:
    return _places.as_place("set_device", device)


def set_default_device(device: _places.PlaceLike | None = None) -> None:
    """Like `set_device`."""
    _places.choose(_places.as_place("set_default_device", device))


def get_device(input: object = None) -> str | int:
    """The current device's name or, given a tensor, the number of its device (-1 for the CPU)."""
    if input is None:
        return _devices.label(_devices.current.device)
    return int(input.get_device()) if hasattr(input, "get_device") else -1


def get_default_device() -> Device:
    """The current device."""
    return Device(_places.current_place())


def current_device() -> int:
    """The number of the current device."""
    return _devices.current.device or 0


def device(device: _places.PlaceLike | None = None) -> device_guard:
    """Makes a device current inside the block."""
    return device_guard(device)


def synchronize(device: _places.PlaceLike | None = None) -> None:
    """Waits for a device, and raises any error that its kernels have found. With the CPU current, for every GPU."""
    if (number := _places.as_device("synchronize", device)) is not None:
        _devices.hooks.session(number).wait()
    for session in _places.open_sessions() if device is None and number is None else ():
        session.wait()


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
    """The kinds of accelerator that can be used."""
    return ["gpu"] if device_count() else []


def get_available_device() -> list[str]:
    """The names of the accelerators that can be used."""
    return list(map(_devices.label, range(device_count())))


def get_all_custom_device_type() -> list[str]:
    """The plug-in devices that are installed."""
    return []


get_available_custom_device = get_all_custom_device_type


def is_compiled_with_custom_device(device_type: str) -> bool:
    """Whether a kind of plug-in device is installed."""
    return device_type in get_all_custom_device_type()


def is_compiled_with_cuda() -> bool:
    """Whether a GPU can be used: the extra `cuda` is installed, and the driver finds one."""
    return device_count() > 0


def is_compiled_with_rocm() -> bool:
    """Whether this build has what the name asks about. Sampan has no other accelerator, nor Paddle's CINN compiler."""
    return False


def is_current_stream_capturing() -> bool:
    """False: no code of the program's runs while a compiled step is captured."""
    return False


is_compiled_with_xpu = is_compiled_with_ipu = is_compiled_with_cinn = is_compiled_with_rocm
is_available = is_compiled_with_cuda


def is_compiled_with_distribute() -> bool:
    """Whether `paddle.distributed` works."""
    return True


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether there is an accelerator that computes in bfloat16."""
    return is_available() and (including_emulation or get_device_capability() >= (8, 0))


def get_cudnn_version() -> int | None:
    """The version of cuDNN, or None where there is none."""
    if not is_available():
        return None
    from sampan._engine.backends.cuda import dnn

    return int(dnn.library.GetVersion())


class _CallableModule(_types.ModuleType):
    def __call__(self, *args: _typing.Any, **kwargs: _typing.Any) -> Device:
        return Device(*args, **kwargs)


_sys.modules[__name__].__class__ = _CallableModule
