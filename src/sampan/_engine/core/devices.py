"""Tensors' data on a GPU, and the device on which new tensors are made. A device is a number, and None is the host.

Nothing here imports CUDA: memory and copies are asked of a session, which the back end opens on first use.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeAlias, final

import numpy as np

from sampan._engine.core import errors, settings, tracing, types
from sampan._engine.core.types import Array, Shape, TensorType

if TYPE_CHECKING:
    from sampan._engine.core.op import Attrs, Op

Device: TypeAlias = int | None
_WAITS_UP_TO = 256  # bytes


class hooks:
    """The back end's part, which `sampan._engine` plugs in."""

    session: Callable[[int], Any]
    compact: Callable[[DeviceArray], DeviceArray]  # a gapless copy


sessions: dict[int, Any] = {}  # those that are open


class _Current(threading.local):
    device: Device = settings.device
    prompt = os.environ.get("CUDA_LAUNCH_BLOCKING") == "1"  # an op that checks its values waits for the outcome


current = _Current()


def choose(device: Device) -> None:
    """Makes a device current in every thread."""
    _Current.device = device
    if "device" in vars(current):
        current.device = device


@contextmanager
def using(device: Device, prompt: bool = False) -> Iterator[None]:
    """Makes a device current in this thread for a while. A caller that will wait for results anyway is `prompt`."""
    previous = vars(current).copy()
    current.device, current.prompt = device, prompt or current.prompt
    try:
        yield
    finally:
        vars(current).clear()
        vars(current).update(previous)


_STAY = nullcontext()


def at(device: Device) -> AbstractContextManager[None]:
    """`using`, at no cost where the device is current already."""
    return _STAY if device == current.device else using(device)


if hasattr(os, "register_at_fork"):  # CUDA does not survive a fork, and a DataLoader's workers make tensors
    os.register_at_fork(after_in_child=lambda: choose(None))


def label(device: Device) -> str:
    return "cpu" if device is None else f"gpu:{device}"


def check_room(call: str, result: TensorType, inputs: Sequence[TensorType | None]) -> None:
    """Refuses, before planning, a result that the inputs' device could never hold."""
    device = next((type_.device for type_ in inputs if type_ and type_.device is not None), None)
    if device is None:
        types.check_room(call, result)
    elif (nbytes := result.size * result.dtype.itemsize) > (total := hooks.session(device).properties.total_memory):
        problem = f"Out of memory on gpu:{device} for a {result} result ({nbytes:,} bytes): it has {total:,}."
        raise errors.resource_exhausted(call, f"{problem} Check the sizes, strides and padding.")


@final
class Memory:
    """A block on a device, which lives as long as its `owner`.

    A few bytes from the host may be `known` instead, and are sent only when someone first asks for their address. So
    extents and random keys are read back with no wait, and a compiled step sends all of its own at once.
    """

    __slots__ = ("__weakref__", "address", "constant", "known", "owner", "session")
    constant: bool

    def __init__(self, session: Any, owner: Any, address: int) -> None:
        self.session, self.owner, self.address = session, owner, address
        self.known: bytes | None = None

    @staticmethod
    def of(session: Any, values: bytes, constant: bool) -> Memory:
        """A `constant` is never written, so its values stay known."""
        memory = object.__new__(Memory)
        memory.session, memory.known, memory.constant = session, values, constant
        return memory

    def __getattr__(self, name: str) -> Any:
        if name not in ("address", "owner"):
            raise AttributeError(name)
        with self.session.lock:
            if (values := self.known) is not None:
                sent = self.session.constant(values) if self.constant else self.session.send(values)
                self.owner, self.address = sent.owner, sent.address
                self.known = values if self.constant else None
        return getattr(self, name)


def span(type_: TensorType) -> tuple[int, int]:
    """In bytes from the first element: where the memory that a type reaches starts, and where it ends."""
    if not type_.size:
        return 0, 0
    assert type_.strides is not None
    steps = [(extent - 1) * stride for extent, stride in zip(type_.shape, type_.strides)]
    low, high = sum(step for step in steps if step < 0), sum(step for step in steps if step > 0) + 1
    return low * type_.dtype.itemsize, high * type_.dtype.itemsize


def _byte_strides(type_: TensorType) -> Shape:
    return tuple([stride * type_.dtype.itemsize for stride in type_.strides or ()])


@functools.lru_cache(maxsize=4096)
def placement(type_: TensorType, op: Op, attrs: Attrs) -> tuple[TensorType, int] | None:
    """The type of a view and its distance in bytes from its source, or None for one that takes a copy."""
    assert op.restride is not None
    (result,) = op.infer((type_,), attrs)
    if result is None or (placed := op.restride(type_, **dict(attrs))) is None:
        return None
    return TensorType(result.shape, result.dtype, placed[0], type_.device), placed[1] * type_.dtype.itemsize


@final
class DeviceArray:
    """A tensor's `_data` on a device: a window of an exact type, `offset` bytes into some memory.

    It describes itself as an ndarray does, but gives up its values only through `read`.
    """

    __slots__ = ("__weakref__", "memory", "offset", "type")

    def __init__(self, memory: Memory, type_: TensorType, offset: int = 0) -> None:
        self.memory, self.type, self.offset = memory, type_, offset

    @property
    def address(self) -> int:
        return self.memory.address + self.offset

    shape = property(lambda self: self.type.shape)
    ndim = property(lambda self: self.type.ndim)
    size = property(lambda self: self.type.size)
    dtype = property(lambda self: self.type.dtype.numpy)
    itemsize = property(lambda self: self.type.dtype.itemsize)
    nbytes = property(lambda self: self.type.size * self.type.dtype.itemsize)
    strides = property(lambda self: _byte_strides(self.type))
    flags = property(lambda self: SimpleNamespace(c_contiguous=self.type.contiguous))

    def read(self) -> Array:
        """The values, in host memory of their own and in any layout. It waits for the device."""
        type_, memory = self.type, self.memory
        if (known := memory.known) is not None and type_.size:
            return np.ndarray(type_.shape, type_.dtype.numpy, bytearray(known), self.offset, _byte_strides(type_))
        low, high = span(type_)
        if high - low > 4 * self.nbytes + (1 << 20) and settings.kernels != "reference":
            return tracing.unwatched(hooks.compact, self).read()
        block = tracing.unwatched(lambda: memory.session.receive(self.address + low, high - low))
        return np.ndarray(type_.shape, type_.dtype.numpy, block, -low, _byte_strides(type_))

    def write(self, values: Any) -> None:
        """Stores host values, which are broadcast. Where there are gaps, it first waits for what lies in them."""
        type_, session = self.type, self.memory.session
        low, high = span(type_)
        block = np.empty(high, np.uint8) if is_gapless(type_) else session.receive(self.address + low, high - low)
        np.ndarray(type_.shape, type_.dtype.numpy, block, -low, _byte_strides(type_))[...] = values
        session.activate()
        session.upload(self.address + low, block)

    def item(self, *position: int) -> Any:
        return self.read().item(*position)

    def copy(self) -> DeviceArray:
        """In C order."""
        if self.memory.known is not None:
            return send(self.read().copy(), self.memory.session.device)
        return hooks.compact(self)

    def viewed(self, op: Op, attrs: Attrs) -> DeviceArray:
        if (placed := placement(self.type, op, attrs)) is None:
            return self.copy().viewed(op, attrs)
        return DeviceArray(self.memory, placed[0], self.offset + placed[1])

    def _overlaps(self, other: DeviceArray) -> bool:
        ends = [span(self.type), span(other.type)]
        if self.memory is other.memory:
            starts = self.offset, other.offset
        elif self.memory.known is None and other.memory.known is None:  # another library may have lent both
            starts = self.address, other.address
        else:
            return False
        return max(starts[0] + ends[0][0], starts[1] + ends[1][0]) < min(starts[0] + ends[0][1], starts[1] + ends[1][1])

    def __array_function__(self, function: Any, kinds: Any, args: Any, kwargs: Any) -> Any:
        """Answers NumPy's two questions about overlap, by bounds, so that code for the host need not test for us."""
        if function not in (np.may_share_memory, np.shares_memory):
            return NotImplemented
        return type(args[0]) is type(args[1]) and args[0]._overlaps(args[1])

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise TypeError(f"this {self.type} is on {label(self.type.device)}, so its values come only through read().")


def is_gapless(type_: TensorType) -> bool:
    """Whether the elements fill their span exactly, in some order of the axes."""
    if type_.contiguous:
        return True
    assert type_.strides is not None
    step = 1
    for stride, extent in sorted(zip(type_.strides, type_.shape)):
        if extent > 1 and stride != step:
            return not type_.size
        step *= extent
    return True


def arriving(type_: TensorType, device: Device) -> TensorType:
    """The type of a copy on another device. The order of a gapless array's axes is kept."""
    return (type_ if is_gapless(type_) else type_.dense()).on(device)


def send(array: Array, device: int, constant: bool = False) -> DeviceArray:
    """A copy on a device, which does not wait for it."""
    if not is_gapless(type_ := TensorType.of(array)):
        array, type_ = np.array(array, order="C"), type_.dense()
    session, flat = sessions.get(device) or tracing.unwatched(hooks.session, device), array.ravel("K")
    if flat.nbytes <= _WAITS_UP_TO:
        return DeviceArray(Memory.of(session, flat.tobytes(), constant), type_.on(device))
    return DeviceArray(tracing.unwatched(session.send, flat.view(np.uint8)), type_.on(device))


def moved(data: Any, device: Device) -> Any:
    """A copy, of the `arriving` type, of a tensor's `_data` that is elsewhere."""
    if type(data) is not DeviceArray:
        assert device is not None
        return send(data, device)
    gapless = is_gapless(data.type)
    if device is None or data.memory.known is not None:
        array = data.read() if gapless else np.array(data.read(), order="C")
        return array if device is None else send(array, device)
    data = data if gapless else data.copy()
    return DeviceArray(
        hooks.session(device).fetch(data.memory.session, data.address, data.nbytes), data.type.on(device)
    )


def zeros(type_: TensorType) -> DeviceArray:
    """Of a type whose strides are all 0, and never to be written."""
    assert type_.device is not None
    return DeviceArray(Memory.of(hooks.session(type_.device), bytes(16), True), type_)


def on_host(data: Any) -> Array:
    """A tensor's `_data` as an ndarray."""
    return data.read() if type(data) is DeviceArray else data


def array_of(tensor: Any) -> DeviceArray:
    """The data of a tensor that is on a GPU. Handing it on reads no value."""
    assert type(tensor._data) is DeviceArray
    return tensor._data


def start_of(view: Any) -> int:
    """How many bytes into its storage a view starts."""
    return address_of(view._data) - address_of(view._storage.root)


def is_pinned(tensor: Any) -> bool:
    """Whether a concrete tensor is in the host's page-locked memory."""
    return tensor._type.device is None and any(each.is_pinned(tensor._data) for each in list(sessions.values())[:1])


def address_of(data: Any) -> int:
    return int(data.address if type(data) is DeviceArray else data.ctypes.data)
