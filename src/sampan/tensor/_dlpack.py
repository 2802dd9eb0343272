"""Sharing memory with other libraries through DLPack. NumPy does the talking."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine.core import dtypes, errors, views
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import Array
from sampan.framework._places import PlaceLike, as_place
from sampan.tensor._arguments import check_tensor
from sampan.tensor._conversion import shared, to_tensor

if TYPE_CHECKING:
    from sampan.tensor import Tensor

CPU_DEVICE = (1, 0)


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


def capsule_of(x: EngineTensor, **options: Any) -> Any:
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
    """A tensor on the memory of a capsule, or of an object with `__dlpack__`. Read-only memory is copied."""
    as_place("from_dlpack", device)
    if isinstance(dlpack, EngineTensor):
        return to_tensor(dlpack) if copy else views.detach(dlpack)
    if not hasattr(dlpack, "__dlpack__") and not repr(dlpack).startswith('<capsule object "dltensor'):
        raise errors.invalid_type("from_dlpack", f"{dlpack!r:.80} is neither an unused capsule nor has __dlpack__.")
    try:
        capsule = dlpack.__dlpack__() if hasattr(dlpack, "__dlpack__") else dlpack
    except BufferError:  # only the newer protocol can offer read-only memory
        array = np.from_dlpack(dlpack)
    else:
        unversioned = '"dltensor"' in repr(capsule)
        array = np.from_dlpack(_Capsule(capsule))
        array = np.asarray(_Writable(array)) if unversioned else array
    tensor = to_tensor(array) if copy else shared(array)
    if copy is False and array.size and not np.may_share_memory(tensor._read(), array):
        raise BufferError("from_dlpack: this memory is read-only or misaligned, so it cannot be used with copy=False.")
    return tensor
