"""Where tensors live: the processor, or a GPU. CUDA is loaded only once a program asks about one."""

from __future__ import annotations

import functools
import importlib.util
import sys
from numbers import Integral
from typing import Any, TypeAlias

from sampan._engine.core import devices, errors, settings, tracing

PlaceLike: TypeAlias = "Place | str"

_DRIVER = "sampan._engine.backends.cuda.driver"


def cuda_driver() -> Any:
    return importlib.import_module(_DRIVER)


@functools.cache
def _has_cupy() -> bool:
    return importlib.util.find_spec("cupy") is not None


def gpu_count() -> int:
    """The number of GPUs that can be used."""
    return tracing.unwatched(lambda: cuda_driver().count() if "cupy" in sys.modules or _has_cupy() else 0)


def open_sessions() -> list[Any]:
    """One for each GPU that the process has used."""
    return list(devices.sessions.values())


class Place:
    """A device that holds tensors."""

    _gpu: int | None = None
    _pinned = False

    def is_cpu_place(self) -> bool:
        return self._gpu is None and not self._pinned

    def is_gpu_place(self) -> bool:
        return self._gpu is not None

    def is_cuda_pinned_place(self) -> bool:
        return self._pinned

    def is_xpu_place(self) -> bool:
        return False

    is_xpu_pinned_place = is_custom_place = is_ipu_place = is_xpu_place

    def gpu_device_id(self) -> int:
        return self._gpu or 0

    def set_place(self, place: Place) -> None:
        place = as_place("set_place", place)
        self._gpu, self._pinned = place._gpu, place._pinned

    def _equals(self, other: object) -> bool:
        return self == other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and (self._gpu, self._pinned) == (other._gpu, other._pinned)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"Place({'gpu_pinned' if self._pinned else devices.label(self._gpu)})"


class CPUPlace(Place):
    """Main memory."""


class CUDAPlace(Place):
    """A GPU, by its number among those that the process sees."""

    def __init__(self, device_id: int, /) -> None:
        if not isinstance(device_id, Integral):
            cuda_driver().check("CUDAPlace", 0, f"gpu:{device_id}")  # with no GPU, that is the error
            raise errors.invalid_type("CUDAPlace", f"the device's number must be an integer, but is {device_id!r}.")
        cuda_driver().check("CUDAPlace", int(device_id))
        self._gpu = int(device_id)

    def get_device_id(self) -> int:
        return self.gpu_device_id()


class CUDAPinnedPlace(Place):
    """Main memory that is locked in place, so that a GPU can copy it while the program goes on."""

    _pinned = True

    def __init__(self) -> None:
        if not gpu_count():
            raise errors.permission_denied("CUDAPinnedPlace", f"{no_gpu()} Or use CPUPlace().")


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
        given = type._gpu if isinstance(type, Place) else type
        name = "cpu" if given is None else f"cuda:{given}" if isinstance(given, int) else given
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
        previous = current_place()
        choose(as_place("device", self))
        _entered.append(previous)
        return self

    def __exit__(self, *exception: object) -> None:
        choose(_entered.pop())


CPU = CPUPlace()
_entered: list[Place] = []


def no_gpu() -> str:
    """A sentence that says why no GPU can be used."""
    return f"it needs a GPU, but {cuda_driver().absence()}."


def _no_device(call: str, device: object) -> ValueError:
    return errors.invalid_argument(
        call, f"there is no device {device!r}: this build is not compiled with it. Use 'cpu', or 'gpu:0' and so on."
    )


def place_for(device: int | None) -> Place:
    if device is None:
        return CPUPlace()
    place = object.__new__(CUDAPlace)
    place._gpu = device
    return place


def as_place(call: str, place: PlaceLike | int | None) -> Place:
    """None is the current place, and a number is a GPU's."""
    if place is None or isinstance(place, Place):
        return current_place() if place is None else place
    name = f"gpu:{place}" if type(place) is int else place.lower() if isinstance(place, str) else ""
    if name in ("cpu", "cpu:0"):
        return CPUPlace()
    if name == "gpu_pinned":
        cuda_driver().check(call, 0, name)
        return CUDAPinnedPlace()
    kind, colon, number = name.partition(":")
    if kind not in ("gpu", "cuda") or (colon and not number.removeprefix("-").isdecimal()):
        raise _no_device(call, place)
    cuda_driver().check(call, device := int(number) if colon else settings.own_gpu(), name)
    return place_for(device)


def as_device(call: str, place: PlaceLike | int | None) -> int | None:
    """A GPU's number, or None for the host."""
    return devices.current.device if place is None else as_place(call, place)._gpu


def place_of(tensor: Any) -> Place:
    if tensor._type.strides is None:  # a variable of a Program
        return current_place()
    return CUDAPinnedPlace() if devices.is_pinned(tensor) else place_for(tensor._type.device)


def current_place() -> Place:
    """Where new tensors live."""
    return place_for(devices.current.device)


def choose(place: Place) -> None:
    """Makes a place current. A GPU is started now, so that whatever is wrong with it shows at this line."""
    if place._gpu != devices.current.device:
        tracing.refuse("changes the current device")
    if place._gpu is not None:
        devices.hooks.session(place._gpu).activate()
    devices.choose(place._gpu)
