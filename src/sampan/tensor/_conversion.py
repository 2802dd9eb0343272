"""Making tensors from Python and NumPy data, and the way back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine import ops
from sampan._engine.autodiff.transfer import moved
from sampan._engine.core import devices, dtypes, errors, tape
from sampan._engine.core.dtypes import DType
from sampan._engine.core.tensor import Number, from_array, storage_of
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import Array
from sampan._engine.ops import shapes
from sampan.framework._dtypes import complex_of, default
from sampan.framework._places import PlaceLike, as_place
from sampan.tensor._arguments import DTypeLike, as_dtype
from sampan.tensor._calling import api, deferrable
from sampan.tensor._moving import to_place

if TYPE_CHECKING:
    from sampan.tensor import Tensor


def exported(array: Array) -> Array:
    """The array as Paddle hands it to NumPy, where bfloat16 is its bits as uint16."""
    return array.view(np.uint16) if array.dtype == dtypes.bfloat16.numpy else array


def _imported(array: Array) -> Array:
    return array.view(dtypes.bfloat16.numpy) if array.dtype == np.uint16 else array


def holds_tensors(data: Any) -> bool:
    """Whether this is a list with a tensor among its own entries."""
    return isinstance(data, list | tuple) and any(issubclass(kind, EngineTensor) for kind in set(map(type, data)))


def _stackable(data: Any) -> bool:
    """Stacking reads no value, so it leaves a recording whole. Integers are better read: they are often extents."""
    first = data[0] if isinstance(data, list | tuple) and data else None
    if not isinstance(first, EngineTensor) or not first._type.dtype.inexact:
        return False
    return all(isinstance(x, EngineTensor) and x._type.abstract() is first._type.abstract() for x in data)


def _from_python(data: Any, dtype: DType | None) -> tuple[Array, DType | None]:
    """Python has one width of each kind of number, so such data takes the default dtype, or int64."""
    try:
        array = _imported(np.array(data))
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        array = np.empty(0, object)  # ragged lists
    if array.dtype.kind in "OUS":
        raise errors.invalid_argument(
            "to_tensor", f"the data must be numbers that fit 64 bits, in lists of equal length, but is {data!r:.80}."
        )
    if dtype is None and array.dtype != np.int64 and holds_tensors(data):
        return array, None
    if dtype is None and array.dtype.kind in "fc":
        dtype = default.dtype if array.dtype.kind == "f" else complex_of(default.dtype)
    if dtype is None and array.dtype == np.int32:
        dtype = dtypes.int64
    return array, dtype


@deferrable
def _from_variables(data: Any, dtype: DType | None) -> Tensor:
    array, dtype = _from_python(data, dtype)
    return to_tensor(array, dtype)


def to_tensor(
    data: Any, dtype: DTypeLike | None = None, place: PlaceLike | None = None, stop_gradient: bool = True
) -> Tensor:
    """A new leaf tensor with a copy of `data`: a number, nested lists, an array or a tensor."""
    if place is not None:
        with devices.at((place := as_place("to_tensor", place))._gpu):
            result = to_place("to_tensor", to_tensor(data, dtype), place)
        if not stop_gradient:
            result.stop_gradient = False
        return result
    wanted = None if dtype is None else as_dtype("to_tensor", dtype)
    if isinstance(data, EngineTensor):
        with tape.recording(False):
            result = ops.copy(data) if wanted in (None, data.dtype) else ops.cast(data, dtype=wanted)
            result = moved(result, devices.current.device)
    elif _stackable(data):
        with tape.recording(False):
            result = shapes.stack(*data, axis=0)
            result = result if wanted in (None, result.dtype) else ops.cast(result, dtype=wanted)
            result = moved(result, devices.current.device)
    else:
        if isinstance(data, np.ndarray | np.generic):
            array = np.asarray(data) if wanted and wanted is not dtypes.bfloat16 else _imported(np.asarray(data))
        elif isinstance(data, Number | list | tuple | range):
            try:
                array, wanted = _from_python(data, wanted)
            except errors.NotKnownYet:  # the list holds variables of a Program
                return _from_variables(data, wanted)
        elif hasattr(data, "_held"):  # a DenseTensor
            return to_tensor(data._held(), wanted, None, stop_gradient)
        else:
            raise errors.invalid_type(
                "to_tensor", f"the data must be a number, list, tuple, array or Tensor, not {type(data).__name__}."
            )
        if wanted is None or wanted.numpy == array.dtype:
            result = from_array(np.array(array, order="C"))
        else:
            with np.errstate(all="ignore"):
                result = from_array(np.array(array, wanted.numpy, order="C"))
    if not stop_gradient:
        result.stop_gradient = False
    return result


@api
def as_tensor(
    data: Any,
    dtype: DTypeLike | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`to_tensor` with PyTorch's arguments."""
    return to_tensor(data, dtype, device, not requires_grad)


def shared(array: Array) -> Tensor:
    """A tensor on memory that another library owns. Memory that kernels cannot address or write is copied."""
    tensor = from_array(_imported(array), None)
    storage_of(tensor).pinned = True
    return tensor


def from_numpy(ndarray: Array) -> Tensor:
    """A tensor that shares the array's memory."""
    if not isinstance(ndarray, np.ndarray):
        raise errors.invalid_type("from_numpy", f"the argument must be an array, not {type(ndarray).__name__}.")
    return shared(ndarray.view())  # a header of our own, since the user may set the shape of theirs
