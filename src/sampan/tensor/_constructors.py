"""The forms of `Tensor(...)`, PyTorch's constructors, and tensors read from a file of raw bytes."""

from __future__ import annotations

import os
import threading
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine.core import dtypes, errors
from sampan._engine.core.dtypes import DType
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.tensor import from_array
from sampan.framework._places import PlaceLike, as_place, place_of
from sampan.tensor._arguments import DTypeLike, as_dtype, as_int
from sampan.tensor._conversion import as_tensor, from_numpy, to_tensor
from sampan.tensor._creation import empty
from sampan.tensor._dense import DenseTensor
from sampan.tensor._moving import to_place
from sampan.tensor._size import Size

if TYPE_CHECKING:
    from sampan.tensor import Tensor


def _from_value(
    value: Any = None, place: PlaceLike | None = None, persistable: bool = False, zero_copy: bool = False,
    name: str | None = None, stop_gradient: bool = True, *, device: PlaceLike | None = None,
    dtype: DTypeLike | None = None,
) -> tuple[Any, dict[str, Any]]:  # fmt: skip
    given = device if place is None else place
    place = as_place("Tensor", given)
    source = value._held() if isinstance(value, DenseTensor) else value
    if isinstance(source, np.ndarray):
        source = from_numpy(source) if zero_copy and place.is_cpu_place() else to_tensor(source, place=place)
    elif not isinstance(source, EngineTensor):
        source = to_tensor([] if source is None else source, dtype or dtypes.float32, place)
    elif given is not None:
        source = to_place("Tensor", source, place)
    if as_dtype("Tensor", dtype, source.dtype) is not source.dtype:
        source = to_tensor(source, dtype, place_of(source))
    return source, {"stop_gradient": stop_gradient, "persistable": persistable} | ({"name": name} if name else {})


def _from_type(dtype: Any, dims: Any, name: str | None = None, type: Any = None, persistable: bool = False) -> Any:
    return _from_value(empty(dims, dtype), name=name, persistable=persistable)


def initial(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """For each form of `Tensor(...)`: the tensor whose memory the new one shares, and the attributes that it gets."""
    if "dims" in kwargs or (len(args) > 1 and isinstance(args[1], list | tuple)):
        return _from_type(*args, **kwargs)
    if args and isinstance(args[0], int):
        return _from_value(empty(args, dtypes.float32), **kwargs)
    if len(args) == 3 and isinstance(args[2], str):
        return _from_value(args[0], args[1], name=args[2], **kwargs)
    return _from_value(*args, **kwargs)


def _typed(name: str, dtype: DType) -> Any:
    def make(cls: type, *args: Any, device: PlaceLike | None = None) -> Tensor:
        if len(args) == 1 and not isinstance(args[0], int | np.integer | Size):
            return to_tensor(args[0], dtype, device)
        return empty(args[0] if len(args) == 1 else args or (0,), dtype, device=device)

    return type(name, (), {"__new__": make, "__doc__": f"Makes a {dtype.label} tensor from data, or from extents."})


BFloat16Tensor, BoolTensor = _typed("BFloat16Tensor", dtypes.bfloat16), _typed("BoolTensor", dtypes.bool_)
ByteTensor, CharTensor = _typed("ByteTensor", dtypes.uint8), _typed("CharTensor", dtypes.int8)
DoubleTensor, FloatTensor = _typed("DoubleTensor", dtypes.float64), _typed("FloatTensor", dtypes.float32)
HalfTensor, IntTensor = _typed("HalfTensor", dtypes.float16), _typed("IntTensor", dtypes.int32)
LongTensor, ShortTensor = _typed("LongTensor", dtypes.int64), _typed("ShortTensor", dtypes.int16)


def asarray(
    obj: Any, *, dtype: DTypeLike | None = None, device: PlaceLike | None = None, copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:  # fmt: skip
    """A tensor with a copy of the data. With `copy=False` it shares the memory of a tensor or array instead."""
    if copy is not False:
        return as_tensor(obj, dtype, device, requires_grad)
    source: Any = from_numpy(obj) if isinstance(obj, np.ndarray) else obj
    if not isinstance(source, EngineTensor) or as_dtype("asarray", dtype, source.dtype) is not source.dtype:
        raise errors.invalid_argument("asarray", "copy=False needs a tensor or array that has the dtype already.")
    if device is not None and as_place("asarray", device) != place_of(source):
        raise errors.invalid_argument("asarray", f"copy=False cannot move data from {place_of(source)} to {device}.")
    result: Tensor = source.detach()  # type: ignore[attr-defined]
    result.stop_gradient = not requires_grad
    return result


def create_tensor(dtype: DTypeLike, name: str | None = None, persistable: bool = False) -> Tensor:
    """An empty tensor, to be filled in by `assign`."""
    result = empty([0], dtype)
    result.persistable = persistable
    if name is not None:
        result.name = name
    return result


def frombuffer(buffer: Any, dtype: DTypeLike, count: int = -1, offset: int = 0) -> Tensor:
    """A vector of `count` elements, by default all, from byte `offset` of a buffer. A writable one is shared."""
    kind = as_dtype("frombuffer", dtype)
    try:
        data = np.frombuffer(buffer, np.uint8 if kind is dtypes.bool_ else kind.numpy, count, offset)
    except ValueError as error:
        raise errors.invalid_argument("frombuffer", f"for {kind.label}, {error}.") from None
    return from_numpy(data != 0 if kind is dtypes.bool_ else data)


class MmapStorage:
    """The first `nbytes` of a file, as a source of tensors.

    Each slice is read when it is asked for. Mapping the file would end the process if the file were then cut short,
    as saving over it does.
    """

    def __init__(self, filename: str | os.PathLike[str], nbytes: int) -> None:
        self._nbytes, self._lock = as_int("MmapStorage", "nbytes", nbytes), threading.Lock()
        self._file = open(os.fspath(filename), "rb")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        if not 0 <= self._nbytes <= (size := os.fstat(self._file.fileno()).st_size):
            raise errors.invalid_argument("MmapStorage", f"{filename} has {size} bytes, but nbytes is {nbytes}.")

    def get_slice(self, dtype: DTypeLike = "uint8", start: int = 0, stop: int = -1, step: int = 1) -> Tensor:
        """Every `step`th of the `stop - start` elements that begin at byte `start`. A stop of -1 reaches the end."""
        kind = as_dtype("get_slice", dtype)
        if step < 1:
            raise errors.invalid_argument("get_slice", f"step must be positive, but is {step}.")
        span = range(self._nbytes)[start : None if stop == -1 else stop]
        data = np.empty((len(span) // kind.itemsize if stop == -1 else len(span)) * kind.itemsize, np.uint8)
        with self._lock:
            self._file.seek(span.start)
            if span.start + data.size > self._nbytes or self._file.readinto(data.data) < data.size:
                raise errors.invalid_argument(
                    "get_slice", f"{self._file.name} does not hold {len(span)} {kind.label} from byte {span.start}."
                )
        return from_array(np.ascontiguousarray((data != 0 if kind is dtypes.bool_ else data.view(kind.numpy))[::step]))
