"""A device's memory as CuPy's arrays and back, with no copy. Other libraries are reached through those."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine.backends.cuda import sessions
from sampan._engine.core import devices, dtypes
from sampan._engine.core.devices import DeviceArray, Memory
from sampan._engine.core.types import TensorType

_HOST = (1, 0)  # as DLPack names it


def lend(array: DeviceArray) -> Any:
    """A cupy.ndarray that keeps the memory alive. Its device is left current."""
    (session := array.memory.session).activate()
    cuda, (low, high) = session.cupy.cuda, devices.span(array.type)
    memory = cuda.UnownedMemory(array.address + low, high - low, array.memory, session.device)
    return session.cupy.ndarray(array.shape, array.dtype, cuda.MemoryPointer(memory, -low), array.strides)


def to_dlpack(array: DeviceArray, **options: Any) -> Any:
    """CuPy makes the consumer's stream wait for the current one, or else waits itself and copies to the host."""
    capsule = lend(array).__dlpack__(**options)
    if options.get("dl_device") == _HOST:  # values have been read
        array.memory.session.status.settle()
    return capsule


def borrow(array: Any) -> DeviceArray:
    """The other way. As everywhere in Paddle, uint16 stands for bfloat16."""
    if (dtype := dtypes.bfloat16 if array.dtype == np.uint16 else dtypes.BY_NUMPY.get(array.dtype)) is None:
        raise BufferError(f"from_dlpack: no tensor holds {array.dtype} data. Convert it first.")
    if any(place % dtype.itemsize for place in (array.data.ptr, *array.strides)):
        raise BufferError("from_dlpack: the elements are not aligned, so kernels cannot address them. Pass a copy.")
    device, strides = array.data.device_id, tuple(stride // dtype.itemsize for stride in array.strides)
    memory = Memory(sessions.of(device), array, array.data.ptr)
    return DeviceArray(memory, TensorType(array.shape, dtype, strides, device))


def from_dlpack(source: Any, device: int) -> DeviceArray:
    """Takes a capsule or an object with `__dlpack__`, whose stream the current one is made to wait for."""
    (session := sessions.of(device)).activate()
    return borrow(session.cupy.from_dlpack(source))
