"""The engine's tensor: data, a type, a place on the tape and a share in some storage."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sampan._engine.core import devices, dtypes, errors
from sampan._engine.core.devices import Device, current
from sampan._engine.core.dtypes import DType
from sampan._engine.core.modes import mode
from sampan._engine.core.types import Array, Pending, TensorType

if TYPE_CHECKING:
    from sampan._engine.core.op import Attrs, Op
    from sampan._engine.core.tape import GradNode

Chain: TypeAlias = "tuple[tuple[Op, Attrs], ...]"
Number: TypeAlias = bool | int | float | complex

OPS: dict[str, Op] = {}  # by name; filled as ops are defined


class Storage:
    """What the tensors that alias one array have in common."""

    __slots__ = ("members", "on_loan", "pinned", "root", "sweep_at", "version")

    def __init__(self, root: Any) -> None:
        self.root = root
        self.version = 0  # counts writes, so that backward notices when a value that it saved has changed
        self.on_loan = False  # some members may be the tape's: see `GradNode.save`
        self.members: list[weakref.ref[Tensor]] = []
        self.sweep_at = 64
        self.pinned = False  # another library shares the memory, so it cannot move

    def join(self, tensor: Tensor) -> None:
        tensor._storage = self
        self.members.append(weakref.ref(tensor))
        if len(self.members) > self.sweep_at:
            self.members = [member for member in self.members if member() is not None]
            self.sweep_at = 2 * len(self.members) + 64

    def living(self) -> list[Tensor]:
        return [tensor for member in self.members if (tensor := member()) is not None and tensor._storage is self]


UNSHARED = Storage(None)  # stands in until a tensor is first viewed or written


def _operator(name: str, reflected: bool = False) -> Callable[[Tensor, Any], Any]:
    def method(self: Tensor, other: Any) -> Any:
        if not isinstance(other, Tensor):
            other = OPS["scalar_like"](self, value=other)
        return OPS[name](other, self) if reflected else OPS[name](self, other)

    return method


class Tensor:
    """A handle on an array or, while tracing, on a value of a graph.

    The public Tensor class derives from this one. The operators here serve op definitions: they never promote,
    and a Python number takes the element type of the tensor beside it.
    """

    _data: Any  # an ndarray, a `devices.DeviceArray` or a `graph.Value`
    _type: TensorType
    # Class-level defaults keep the making of a tensor down to two stores.
    stop_gradient: bool = True
    _node: GradNode | None = None  # made this tensor, as its output number `_slot`
    _slot = 0
    _grad: Any = None  # see autodiff.leaves
    _hooks: dict[int, Callable[[Any], Any]] | None = None
    _storage = UNSHARED
    _chain: Chain = ()  # the view ops that lead from the storage's root to this tensor
    _base: Tensor | None = None  # the tensor whose history a write through this view rewrites
    _taped = False  # the tape's own alias of a strided view or of indices, which moves out before a write
    _borrowed = False  # shares memory that no storage tracks, so it is copied before a user gets it

    _literal = False  # a shared constant: see `scalar` and `ghost`

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __lt__, __gt__ = _operator("less_than"), _operator("less_than", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")

    def __neg__(self) -> Any:
        return OPS["negative"](self)

    def __invert__(self) -> Any:
        return OPS["bitwise_not"](self)

    def __pow__(self, exponent: Any) -> Any:
        if isinstance(exponent, Tensor):
            return OPS["power"](self, exponent)
        return OPS["pow"](self, exponent=exponent)

    def _read(self) -> Array:
        """The values, for Python to look at but not to change. Outside the engine, this is the only way to them."""
        if mode.tracer is not None:
            mode.tracer.read(self)
        if self._type.strides is None:
            raise TypeError(f"this {self._type} belongs to a graph, so it has no value yet. Fetch it with an Executor.")
        return self._data if self._type.device is None else self._data.read()

    def _numbers(self) -> Array:
        """`_read`, for a tensor that was given in place of numbers. During an export, they may be `Pending`."""
        return self._read()

    def _edit(self) -> Array:
        """The values, for Python to change with no regard for history. Only on the host."""
        assert self._type.device is None
        if mode.tracer is not None:
            mode.tracer.refuse("writes to scattered elements of a tensor")
        storage_of(self).version += 1
        return self._read()

    def _share(self, source: Tensor) -> None:
        """Makes a tensor that is under construction an alias of `source`."""
        if mode.tracer is not None:
            mode.tracer.notice(source)
        self._data, self._type, self._chain = source._data, source._type, source._chain
        storage_of(source).join(self)

    @property
    def shape(self) -> Any:
        return self._type.shape

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def ndim(self) -> int:
        return len(self._type.shape)


_new = object.__new__


class _Public:
    tensor_class: type[Tensor] = Tensor


def set_tensor_class(cls: type[Tensor]) -> None:
    """Makes every eager result an instance of the API's subclass."""
    _Public.tensor_class = cls


def wrap(data: Any, type_: TensorType) -> Any:
    """A new tensor on `data`, which `type_` must describe exactly: kernels trust it."""
    tensor = _new(_Public.tensor_class)
    tensor._data = data
    tensor._type = type_
    return tensor


def from_array(array: Array, device: Device | EllipsisType = ...) -> Any:
    """A tensor on a device, by default the current one.

    On the host it takes over `array`, and copies only one that kernels could not address or write.
    """
    if array.dtype not in dtypes.BY_NUMPY:
        if array.dtype.newbyteorder() not in dtypes.BY_NUMPY:
            raise errors.invalid_argument("to_tensor", f"no tensor holds {array.dtype} data. Convert it with astype().")
        array = array.astype(array.dtype.newbyteorder())
    if type(array) is not np.ndarray or not (array.flags.carray or _is_addressable(array)):
        array = np.array(array, order="C")
    if (device := current.device if device is ... else device) is None or not _runs():
        tensor = wrap(array, TensorType.of(array))
    else:
        tensor = wrap(data := devices.send(array, device), data.type)
    return tensor if mode.tracer is None else mode.tracer.made(tensor)


def _is_addressable(array: Array) -> bool:
    return array.flags.behaved and not any(stride % array.itemsize for stride in array.strides)


def _runs() -> bool:
    """Whether ops run. The constants of a Program stay on the host until it does."""
    return mode.tracer is None or mode.tracer.runs


def scalar_array(value: Number, dtype: DType) -> Array:
    """A number as a 0-D array. One that does not fit wraps round or becomes infinite, as in a cast."""
    with np.errstate(all="ignore"):
        return np.asarray(value).astype(dtype.numpy)


_scalars: dict[tuple[Any, DType], Tensor] = {}


def scalar(value: Number, dtype: DType) -> Any:
    """A 0-D operand for a Python number. It is shared, so it must never reach a user."""
    key = (value or repr(value), dtype)  # 0.0 and -0.0 are equal keys but different numbers
    if (tensor := _scalars.get(key)) is None:
        if isinstance(value, Pending):
            return value.tensor(dtype)
        if len(_scalars) > 1024:
            _scalars.clear()
        tensor = _scalars[key] = wrap(scalar_array(value, dtype), TensorType((), dtype, ()))
        tensor._borrowed = tensor._literal = True
    return tensor


def scalar_on(value: Number, dtype: DType, device: Device) -> Any:
    """`scalar`, for an op that has no other operand to tell it where to run."""
    if device is None or isinstance(value, Pending) or not _runs():
        return scalar(value, dtype)
    tensor = wrap(data := devices.send(scalar_array(value, dtype), device, constant=True), data.type)
    tensor._borrowed = tensor._literal = True
    return tensor


def ghost(type_: TensorType) -> Any:
    """Zeros of a given shape, element type and device that take no memory. Shared, like `scalar`."""
    if type_.ghost is None:
        strides = (0,) * type_.ndim
        spread = TensorType(type_.shape, type_.dtype, strides, type_.device)
        data = np.ndarray(type_.shape, type_.dtype.numpy, bytes(16), 0, strides)
        type_.ghost = wrap(data if type_.device is None else devices.zeros(spread), spread)
        type_.ghost._borrowed = type_.ghost._literal = True
    return type_.ghost


def storage_of(tensor: Tensor) -> Storage:
    if tensor._storage is UNSHARED:
        Storage(tensor._data).join(tensor)
    return tensor._storage
