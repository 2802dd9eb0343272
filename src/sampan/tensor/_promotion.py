"""Which dtype two operands meet in.

| Operands                                | Result                                                          |
| --------------------------------------- | --------------------------------------------------------------- |
| tensor and Python or NumPy number       | the tensor's, unless the number is of a higher kind              |
| tensor and 0-D tensor                   | the tensor's, unless the 0-D one is of a higher kind             |
| two tensors, both floating or a complex | the narrowest that holds both                                    |
| any other two tensors                   | an error; if both are 0-D, the narrowest that holds both         |

The kinds, in rising order, are boolean, integer, floating and complex. An array counts as a tensor.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine import ops
from sampan._engine.core import dtypes, errors
from sampan._engine.core.dispatch import apply
from sampan._engine.core.dtypes import DType
from sampan._engine.core.tensor import Number, from_array, scalar
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import Pending
from sampan.framework._dtypes import complex_of, default

_KIND = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
_NUMBER_KIND = {bool: 0, int: 1, float: 2, complex: 3}


def converted(x: Any, dtype: DType) -> Any:
    """`x` itself if it has the dtype already."""
    return x if x._type.dtype is dtype else apply(ops.cast, (x,), (("dtype", dtype),))


def floating(x: Any) -> Any:
    """The operand of a function with fractional results: integers and booleans become float32."""
    return x if x._type.dtype.inexact else converted(x, dtypes.float32)


def widest(a: DType, b: DType) -> DType:
    """The narrowest dtype that holds both, where any float holds any integer."""
    low, high = sorted((a, b), key=lambda dtype: (_KIND[dtype.kind], dtype.itemsize))
    if high.kind == "c":
        return dtypes.complex128 if low is dtypes.float64 else high
    if low is not high and low.itemsize == high.itemsize and _KIND[low.kind] == _KIND[high.kind]:
        return dtypes.float32 if high.inexact else dtypes.int16
    return high


def _with_number(dtype: DType, kind: int) -> DType:
    if kind <= _KIND[dtype.kind]:
        return dtype
    return (dtypes.int64, dtypes.float32, complex_of(dtype))[kind - 1]


def _with_tensor(call: str, x: EngineTensor, y: EngineTensor) -> DType:
    a, b = x.dtype, y.dtype
    if (x.ndim == 0) != (y.ndim == 0):
        full, lone = (b, a) if x.ndim == 0 else (a, b)
        return full if _KIND[lone.kind] <= _KIND[full.kind] else widest(a, b)
    if x.ndim and not (a.kind == b.kind == "f" or "c" in (a.kind, b.kind)):
        raise errors.invalid_type(
            call,
            f"type promotion only works between floating-point tensors, or with a complex one, but these are "
            f"{a.label} and {b.label}. Use astype().",
        )
    return widest(a, b)


def _operand(call: str, value: Any, beside: Any) -> Any:
    """A tensor or a plain Python number. An array goes to the device of the other operand."""
    if isinstance(value, EngineTensor) or type(value) in _NUMBER_KIND:
        return value
    if isinstance(value, np.generic) and isinstance(number := value.item(), Number):
        return number
    if isinstance(value, np.ndarray):
        return from_array(np.array(value), beside._type.device if isinstance(beside, EngineTensor) else ...)
    if isinstance(value, Pending):
        return value.tensor()
    for kind in (int, float, complex):
        if isinstance(value, kind):
            return kind(value)  # type: ignore[arg-type]
    raise errors.invalid_type(
        call, f"an operand must be a Tensor, an array or a number, but is {type(value).__name__}. Use to_tensor()."
    )


def promote(call: str, x: Any, y: Any) -> tuple[Any, Any]:
    """Two tensors of one dtype. Either may be a shared constant, which must not be handed to the user."""
    if isinstance(x, EngineTensor):
        dtype = x._type.dtype
        if isinstance(y, EngineTensor):
            if y._type.dtype is dtype:
                return x, y
            dtype = _with_tensor(call, x, y)
            return converted(x, dtype), converted(y, dtype)
        if (kind := _NUMBER_KIND.get(type(y))) is None:
            return promote(call, x, _operand(call, y, x))
        if kind > _KIND[dtype.kind]:
            x = converted(x, dtype := _with_number(dtype, kind))
        return x, scalar(y, dtype)
    x, y = _operand(call, x, y), _operand(call, y, x)
    if isinstance(y, EngineTensor):
        y, x = promote(call, y, x)
        return x, y
    if not isinstance(x, EngineTensor):
        x = scalar(x, dtype_of_number(x))
    return promote(call, x, y)


def like(call: str, value: Any, x: EngineTensor) -> Any:
    """A number, array or tensor in the dtype of `x`, for functions whose result always has that."""
    value = _operand(call, value, x)
    return converted(value, x.dtype) if isinstance(value, EngineTensor) else scalar(value, x.dtype)


def dtype_of_number(value: Number) -> DType:
    """The dtype of a tensor that is made from a Python number alone."""
    return (dtypes.bool_, dtypes.int64, default.dtype, complex_of(default.dtype))[_NUMBER_KIND[type(value)]]
