"""Where tensors live. The processor is the only place."""

from __future__ import annotations

from typing import TypeAlias

from sampan._engine.core import errors

PlaceLike: TypeAlias = "Place | str"


class Place:
    """A device that holds tensors."""

    def is_cpu_place(self) -> bool:
        return True

    def is_gpu_place(self) -> bool:
        return False

    is_cuda_pinned_place = is_xpu_place = is_xpu_pinned_place = is_custom_place = is_ipu_place = is_gpu_place

    def set_place(self, place: Place) -> None:
        as_place("set_place", place)

    def _equals(self, other: object) -> bool:
        return self == other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place)

    def __hash__(self) -> int:
        return hash("cpu")

    def __repr__(self) -> str:
        return "Place(cpu)"


class CPUPlace(Place):
    """Main memory."""


class CUDAPlace(Place):
    """A GPU. Making one is an error, as in Paddle's CPU build, but programs also use the class in isinstance."""

    def __init__(self, device_id: int, /) -> None:
        raise _no_device("CUDAPlace", f"gpu:{device_id}")


class CUDAPinnedPlace(Place):
    """Page-locked memory for a GPU. Making one is an error, as in Paddle's CPU build."""

    def __init__(self) -> None:
        raise errors.permission_denied("CUDAPinnedPlace", "this build has no CUDA support. Use CPUPlace().")


class XPUPlace(Place):
    """A Kunlun XPU. Making one is an error."""

    def __init__(self, dev_id: int) -> None:
        raise _no_device("XPUPlace", f"xpu:{dev_id}")


class XPUPinnedPlace(Place):
    """Page-locked memory for an XPU. Making one is an error."""

    def __init__(self) -> None:
        raise errors.permission_denied("XPUPinnedPlace", "this build has no XPU support. Use CPUPlace().")


class IPUPlace(Place):
    """A Graphcore IPU. Making one is an error."""

    def __init__(self) -> None:
        raise _no_device("IPUPlace", "ipu")


class CustomPlace(Place):
    """A plug-in device. Making one is an error."""

    def __init__(self, device_type: str, device_id: int = 0, /) -> None:
        raise _no_device("CustomPlace", f"{device_type}:{device_id}")


class Device(str):
    """A device's name, with its parts as PyTorch gives them. The device need not exist."""

    __slots__ = ()

    def __new__(cls, type: PlaceLike | int | None = None, index: int | None = None) -> Device:
        name = "cpu" if type is None or isinstance(type, Place) else f"cuda:{type}" if isinstance(type, int) else type
        kind, colon, number = str(name).lower().partition(":")
        if kind not in ("cpu", "cuda", "gpu", "xpu") or (colon and not number.isdecimal()):
            raise ValueError(f"device: {type!r} is not a device's name, such as 'cpu' or 'cuda:0'.")
        return super().__new__(cls, kind if kind == "cpu" else f"{kind}:{number or index or 0}")

    @property
    def type(self) -> str:
        return self.partition(":")[0]

    @property
    def index(self) -> int | None:  # type: ignore[override]
        return int(number) if (number := self.partition(":")[2]) else None

    def __enter__(self) -> Device:
        as_place("device", self)
        return self

    def __exit__(self, *exception: object) -> None:
        """The CPU was current before, too."""


CPU = CPUPlace()


def _no_device(call: str, device: object) -> ValueError:
    return errors.invalid_argument(
        call, f"there is no device {device!r}, since this build is not compiled with CUDA or the like. Use 'cpu'."
    )


def as_place(call: str, place: PlaceLike | None) -> Place:
    if place is None or isinstance(place, Place) or (isinstance(place, str) and place.lower() in ("cpu", "cpu:0")):
        return CPU
    raise _no_device(call, place)


def current_place() -> Place:
    """Where new tensors live."""
    return CPU
