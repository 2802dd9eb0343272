"""Choosing a device. Sampan answers as Paddle's CPU build does."""

from __future__ import annotations

from sampan.framework import _places

__all__ = [
    "get_all_custom_device_type", "get_device", "is_compiled_with_cuda", "is_compiled_with_custom_device",
    "is_compiled_with_rocm", "is_compiled_with_xpu", "set_device", "synchronize",
]  # fmt: skip


def set_device(device: _places.PlaceLike) -> _places.Place:
    """Chooses where new tensors live. Anything but the CPU is an error."""
    return _places.as_place("set_device", device)


def get_device(input: object = None) -> str | int:
    """The current device's name or, given a tensor, the number of its device (-1 for the CPU)."""
    return "cpu" if input is None else -1


def synchronize(device: _places.PlaceLike | None = None) -> None:
    """Waits for the device. An op on the CPU has finished when its call returns, so this only checks `device`."""
    _places.as_place("synchronize", device)


def get_all_custom_device_type() -> list[str]:
    """The kinds of plug-in device that are installed."""
    return []


def is_compiled_with_custom_device(device_type: str) -> bool:
    """Whether a kind of plug-in device is installed."""
    return device_type in get_all_custom_device_type()


def is_compiled_with_cuda() -> bool:
    """Whether tensors can live on an NVIDIA GPU."""
    return False


def is_compiled_with_rocm() -> bool:
    """Whether tensors can live on an AMD GPU."""
    return False


def is_compiled_with_xpu() -> bool:
    """Whether tensors can live on a Kunlun XPU."""
    return False
