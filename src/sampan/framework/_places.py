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

    is_cuda_pinned_place = is_xpu_place = is_custom_place = is_ipu_place = is_gpu_place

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


CPU = CPUPlace()


def _no_device(call: str, device: object) -> ValueError:
    return errors.invalid_argument(
        call, f"there is no device {device!r}, since this build is not compiled with CUDA or the like. Use 'cpu'."
    )


def as_place(call: str, place: PlaceLike | None) -> Place:
    if place is None or isinstance(place, Place) or (isinstance(place, str) and place.lower() in ("cpu", "cpu:0")):
        return CPU
    raise _no_device(call, place)
