"""Less common tensors that are made from numbers alone."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine.core import devices, dtypes, errors, types
from sampan._engine.core.tensor import from_array, scalar_array
from sampan._engine.core.types import TensorType
from sampan.framework._places import PlaceLike, as_device
from sampan.tensor._arguments import DTypeLike, Ints, as_dtype, as_int, as_number
from sampan.tensor._calling import api
from sampan.tensor._creation import full

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["logspace", "range", "tril_indices", "triu_indices"]


@api
def fill_constant(
    shape: Ints, dtype: DTypeLike, value: float | str | Tensor, force_cpu: bool = False, out: Tensor | None = None,
    place: PlaceLike | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """The older form of `full`. `force_cpu` is a hint."""
    if out is not None and out.dtype is not as_dtype("fill_constant", dtype):
        raise errors.invalid_type("fill_constant", f"out is {out._type}, so it cannot hold {dtype}.")
    with devices.at(as_device("fill_constant", place)):
        return full(shape, value, dtype)


@api
def logspace(
    start: float | Tensor, stop: float | Tensor, num: int | Tensor, base: float | Tensor = 10.0,
    dtype: DTypeLike | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """`base` raised to each value of `linspace`."""
    count, kind = as_int("logspace", "num", num), as_dtype("logspace", dtype)
    if count < 1:
        raise errors.invalid_argument("logspace", f"num must be at least 1, but is {count}.")
    types.check_allocation("logspace", TensorType((count,), dtypes.float64))
    given = [as_number("logspace", "start, stop and base", value) for value in (start, stop, base)]
    first, last, radix = given if kind.inexact else map(int, given)
    with np.errstate(all="ignore"):
        return from_array(np.power(float(radix), np.linspace(float(first), float(last), count)).astype(kind.numpy))


@api
def range(
    start: float | Tensor = 0, end: float | Tensor | None = None, step: float | Tensor = 1,
    dtype: DTypeLike | None = None, *, out: Tensor | None = None, device: PlaceLike | None = None,
    requires_grad: bool = False, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Deprecated: like `arange`, but with `end` included, and floating-point unless a dtype is given."""
    warnings.warn("paddle.range is deprecated, since it includes its end. Use paddle.arange.", DeprecationWarning, 3)
    kind, bounds = as_dtype("range", dtype), (0, start, step) if end is None else (start, end, step)
    first, last, by = (scalar_array(as_number("range", "a bound or step", bound), kind) for bound in bounds)
    with np.errstate(all="ignore"):
        steps = float((last - first) / by)
    if not 0 <= steps < math.inf:
        raise errors.precondition_not_met("range", f"cannot go from {first} to {last} in steps of {by}.")
    types.check_allocation("range", TensorType((int(steps) + 1,), dtypes.float64))
    return from_array((np.arange(int(steps) + 1) * by.item() + first.item()).astype(kind.numpy))


def _triangle(call: str, row: Any, col: Any, offset: int, dtype: DTypeLike, lower: bool) -> Tensor:
    col = row if col is None else col
    if not all(isinstance(extent, int | np.integer) and extent >= 0 for extent in (row, col)):
        raise errors.invalid_type(call, f"row and col must be integers from 0 up, but are {row!r} and {col!r}.")
    kind = types.common_dtype(call, dtypes.INDICES, TensorType((), as_dtype(call, dtype)))
    types.check_allocation(call, TensorType((int(row), int(col)), kind))
    offset = max(-row, min(as_int(call, "offset", offset), col))
    return from_array(np.array((np.tril_indices if lower else np.triu_indices)(row, offset, col), kind.numpy))


@api
def tril_indices(row: int, col: int, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """The rows and the columns, as a [2, n] tensor, of the elements that `tril` keeps."""
    return _triangle("tril_indices", row, col, offset, dtype, True)


@api
def triu_indices(row: int, col: int | None = None, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """The rows and the columns, as a [2, n] tensor, of the elements that `triu` keeps."""
    return _triangle("triu_indices", row, col, offset, dtype, False)
