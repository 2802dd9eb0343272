"""Making tensors."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine import ops
from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.dtypes import DType
from sampan._engine.core.tensor import Number, from_array, scalar
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import Shape, TensorType
from sampan._engine.ops import filling
from sampan.framework._dtypes import default
from sampan.framework._places import PlaceLike
from sampan.tensor._arguments import DTypeLike, Ints, as_dtype, as_int, as_number, as_shape
from sampan.tensor._calling import api, deliver, named, spread
from sampan.tensor._conversion import as_tensor, from_numpy, to_tensor

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "arange", "as_tensor", "assign", "clone", "empty", "empty_like", "eye", "from_numpy", "full", "full_like",
    "linspace", "ones", "ones_like", "to_tensor", "zeros", "zeros_like",
]  # fmt: skip


def _filled(call: str, shape: Shape, value: Any, dtype: DType) -> Tensor:
    value = float(value) if isinstance(value, str) else as_number(call, "fill_value", value)
    return filling.fill(scalar(value, dtype), shape=shape)


@api
def full(
    shape: Ints, fill_value: Number | str | Tensor, dtype: DTypeLike | None = None, name: str | None = None, *,
    out: Tensor | None = None, device: PlaceLike | None = None, requires_grad: bool = False, pin_memory: bool = False,
) -> Tensor:  # fmt: skip
    """A tensor with every element `fill_value`."""
    usual = {bool: dtypes.bool_, complex: dtypes.complex128}.get(type(fill_value))
    return _filled("full", as_shape("full", shape), fill_value, as_dtype("full", dtype, usual))


@api
def full_like(
    x: Tensor, fill_value: Number | str | Tensor, dtype: DTypeLike | None = None, name: str | None = None, *,
    device: PlaceLike | None = None, requires_grad: bool = False, pin_memory: bool = False,
) -> Tensor:  # fmt: skip
    """`full`, with the shape and by default the dtype of `x`."""
    return _filled("full_like", x._type.shape, fill_value, as_dtype("full_like", dtype, x.dtype))


def _constant(call: str, value: int, doc: str) -> Any:
    def function(
        shape: Ints, dtype: DTypeLike | None = None, name: str | None = None, *, out: Tensor | None = None,
        device: PlaceLike | None = None, requires_grad: bool = False, pin_memory: bool = False,
    ) -> Tensor:  # fmt: skip
        return _filled(call, as_shape(call, shape), value, as_dtype(call, dtype))

    def like(
        x: Tensor, dtype: DTypeLike | None = None, name: str | None = None, *,
        device: PlaceLike | None = None, requires_grad: bool = False, pin_memory: bool = False,
    ) -> Tensor:  # fmt: skip
        return _filled(call, x._type.shape, value, as_dtype(f"{call}_like", dtype, x.dtype))

    like_doc = f"`{call}`, with the shape and by default the dtype of `x`."
    return spread(0)(api(named(function, call, doc))), api(named(like, f"{call}_like", like_doc))


zeros, zeros_like = _constant("zeros", 0, "A tensor of zeros.")
ones, ones_like = _constant("ones", 1, "A tensor of ones.")
empty, empty_like = _constant("empty", 0, "A tensor to be filled in. It holds zeros, so that runs repeat.")


def _steps(call: str, count: int, dtype: DType) -> Any:
    types.check_allocation(call, TensorType((count,), dtypes.int64))
    return np.arange(count, dtype=np.int64 if dtype.kind in "iu" else np.float64)


@api
def arange(
    start: float | Tensor = 0, end: float | Tensor | None = None, step: float | Tensor = 1,
    dtype: DTypeLike | None = None, *, out: Tensor | None = None, device: PlaceLike | None = None,
    requires_grad: bool = False, pin_memory: bool = False, name: str | None = None,
) -> Tensor:  # fmt: skip
    """The values from `start` up to but not including `end`, `step` apart."""
    bounds = (0, start, step) if end is None else (start, end, step)
    first, last, by = (as_number("arange", "a bound or step", bound) for bound in bounds)
    whole = isinstance(first + last + by, int)
    if by == 0 or not math.isfinite(first + last + by):
        raise errors.invalid_argument("arange", f"cannot go from {first} to {last} in steps of {by}.")
    count = max(0, -((first - last) // by) if whole else math.ceil((last - first) / by))
    kind = as_dtype("arange", dtype, dtypes.int64 if whole else default.dtype)
    return from_array((_steps("arange", count, kind) * by + first).astype(kind.numpy, copy=False))


@api
def linspace(
    start: float | Tensor, stop: float | Tensor, num: int | Tensor, dtype: DTypeLike | None = None,
    name: str | None = None, *, out: Tensor | None = None, device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:  # fmt: skip
    """`num` evenly spaced values from `start` to `stop`, both included."""
    count, kind = as_int("linspace", "num", num), as_dtype("linspace", dtype)
    types.check_allocation("linspace", TensorType((count,), dtypes.float64))
    first, last = as_number("linspace", "start", start), as_number("linspace", "stop", stop)
    if not kind.inexact:
        first, last = int(first), int(last)
    return from_array(np.linspace(first, last, count).astype(kind.numpy))


@api
def eye(
    num_rows: int, num_columns: int | None = None, dtype: DTypeLike | None = None, name: str | None = None, *,
    out: Tensor | None = None, device: PlaceLike | None = None, requires_grad: bool = False, pin_memory: bool = False,
) -> Tensor:  # fmt: skip
    """A matrix with ones on its diagonal."""
    rows, columns = as_shape("eye", [num_rows, num_rows if num_columns is None else num_columns])
    kind = as_dtype("eye", dtype)
    types.check_allocation("eye", TensorType((rows, columns), kind))
    return from_array(np.eye(rows, columns, dtype=kind.numpy))


@api
def clone(x: Tensor, name: str | None = None) -> Tensor:
    """A copy through which gradients flow."""
    return ops.copy(x)


@api
def assign(x: Any, output: Tensor | None = None) -> Tensor:
    """A copy of a tensor, array or list, in `output` if that is given."""
    result = ops.copy(x) if isinstance(x, EngineTensor) else to_tensor(x)
    return result if output is None else deliver("assign", result, output)
