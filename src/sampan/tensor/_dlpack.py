"""Sharing memory with other libraries through DLPack. NumPy does the talking, and CuPy for a GPU."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine.core import dtypes, errors, tracing, views
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.tensor import storage_of, wrap
from sampan._engine.core.types import Array
from sampan.framework._places import PlaceLike, as_place, place_of
from sampan.tensor._arguments import check_tensor
from sampan.tensor._conversion import shared, to_tensor

if TYPE_CHECKING:
    from sampan.tensor import Tensor

CPU_DEVICE = (1, 0)
_CUDA, _CUDA_MANAGED = 2, 13
_CAPSULES = ('<capsule object "dltensor"', '<capsule object "dltensor_versioned"')
_DEVICE_AT = {b"dltensor": 8, b"dltensor_versioned": 40}  # where each kind of capsule has the device


class _Capsule:
    """Gives a bare capsule the protocol that NumPy asks for."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU_DEVICE


class _Writable:
    """NumPy marks what comes in an unversioned capsule read-only, though by the protocol it may be written."""

    def __init__(self, array: Array) -> None:
        self._owner = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def device_of(x: EngineTensor) -> tuple[int, int]:
    return CPU_DEVICE if x._type.device is None else (_CUDA, x._type.device)


def _source_device(source: Any) -> tuple[int, int]:
    if hasattr(source, "__dlpack__"):
        return source.__dlpack_device__() if hasattr(source, "__dlpack_device__") else CPU_DEVICE
    name = repr(source).split('"')[1].encode()
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(source, name)
    kind, number = (ctypes.c_int32 * 2).from_address(address + _DEVICE_AT[name])
    return kind, number


def array_interface(x: EngineTensor) -> dict[str, Any]:
    if x._type.device is None:  # so that `hasattr` says no
        raise AttributeError("__cuda_array_interface__: the tensor is not on a GPU. Use cuda() first.")
    if not x.stop_gradient:
        raise RuntimeError("__cuda_array_interface__: gradients cannot follow it into another library. Use detach().")
    from sampan._engine.backends.cuda import sharing

    return dict(sharing.lend(views.pin(x)).__cuda_array_interface__)


def capsule_of(x: EngineTensor, **options: Any) -> Any:
    if x._type.device is not None:
        from sampan._engine.backends.cuda import sharing

        if options.get("copy") and options.get("dl_device") in (None, device_of(x)):  # CuPy copies only to the host
            x, options = to_tensor(x, place=place_of(x)), options | {"copy": None}
        return sharing.to_dlpack(views.pin(x), **options)
    if x.dtype is dtypes.bfloat16:
        raise BufferError("__dlpack__: bfloat16 cannot be exported. Use astype('float32') or view('int16').")
    given = {name: value for name, value in options.items() if value is not None}
    if np.lib.NumpyVersion(np.__version__) < "2.1.0" and given:
        raise TypeError(f"__dlpack__: {sorted(given)} need NumPy 2.1.")  # consumers then ask again without them
    return views.pin(x).__dlpack__(**given)


def to_dlpack(x: Tensor) -> Any:
    """A capsule that shares the tensor's memory. It can be consumed once."""
    check_tensor("to_dlpack", "x", x)
    return capsule_of(x)


def from_dlpack(dlpack: Any, *, device: PlaceLike | None = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of a capsule, or of an object with `__dlpack__`. Read-only CPU memory is copied."""
    place = None if device is None else as_place("from_dlpack", device)
    tensor = _taken(dlpack, copy)
    if place is not None and place != place_of(tensor):
        if copy is False:
            raise BufferError(f"from_dlpack: the data is on {place_of(tensor)}, so copy=False cannot give {place}.")
        return to_tensor(tensor, place=place)
    return to_tensor(tensor, place=place_of(tensor)) if copy else tensor


def _taken(dlpack: Any, copy: bool | None) -> Tensor:
    if isinstance(dlpack, EngineTensor):
        return views.detach(dlpack)
    if not hasattr(dlpack, "__dlpack__") and not repr(dlpack).startswith(_CAPSULES):
        raise errors.invalid_type("from_dlpack", f"{dlpack!r:.80} is neither an unused capsule nor has __dlpack__.")
    kind, number = _source_device(dlpack)
    if kind in (_CUDA, _CUDA_MANAGED):
        from sampan._engine.backends.cuda import sharing

        tracing.refuse("shares a tensor's memory with another library")
        tensor: Tensor = wrap(data := sharing.from_dlpack(dlpack, number), data.type)
        storage_of(tensor).pinned = True
        return tensor
    try:
        capsule = dlpack.__dlpack__() if hasattr(dlpack, "__dlpack__") else dlpack
    except BufferError:  # only the newer protocol can offer read-only memory
        array = np.from_dlpack(dlpack)
    else:
        unversioned = '"dltensor"' in repr(capsule)
        array = np.from_dlpack(_Capsule(capsule))
        array = np.asarray(_Writable(array)) if unversioned else array
    tensor = shared(array)
    if copy is False and array.size and not np.may_share_memory(tensor._read(), array):
        raise BufferError("from_dlpack: this memory is read-only or misaligned, so it cannot be used with copy=False.")
    return tensor
