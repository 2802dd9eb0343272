"""Making tensors."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine import ops
from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.devices import current
from sampan._engine.core.dispatch import apply
from sampan._engine.core.dtypes import DType
from sampan._engine.core.fusing import fused
from sampan._engine.core.modes import mode
from sampan._engine.core.tensor import Number, from_array, scalar, scalar_on
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import Shape, TensorType
from sampan._engine.ops import basic, filling, matrices
from sampan._engine.ops.extents import fill_like
from sampan.framework._dtypes import default
from sampan.framework._places import PlaceLike
from sampan.tensor._arguments import (
    DTypeLike,
    Ints,
    as_dtype,
    as_int,
    as_ints,
    as_number,
    as_shape,
    as_tensors,
    check_choice,
    known_shape,
)
from sampan.tensor._calling import api, deferrable, deliver, inplace, named, spread
from sampan.tensor._conversion import from_numpy, holds_tensors, to_tensor

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "arange", "assign", "clone", "diag", "empty", "empty_like", "eye", "from_numpy", "full", "full_like", "linspace",
    "meshgrid", "ones", "ones_like", "to_tensor", "tril", "tril_", "triu", "triu_", "zeros", "zeros_like",
]  # fmt: skip


def _filled(call: str, shape: Shape, value: Any, dtype: DType, like: Tensor | None = None) -> Tensor:
    value = float(value) if isinstance(value, str) else as_number(call, "fill_value", value)
    if like is not None and like._type.size == types.UNKNOWN:
        return fill_like(scalar(value, dtype), like).detach()
    number = scalar_on(value, dtype, current.device if like is None else like._type.device)
    return apply(filling.fill, (number,), (("shape", shape),))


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
    return _filled("full_like", x._type.shape, fill_value, as_dtype("full_like", dtype, x.dtype), x)


def _constant(call: str, value: int, doc: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def function(
        shape: Ints, dtype: DTypeLike | None = None, name: str | None = None, *, out: Tensor | None = None,
        device: PlaceLike | None = None, requires_grad: bool = False, pin_memory: bool = False,
    ) -> Tensor:  # fmt: skip
        return _filled(call, as_shape(call, shape), value, as_dtype(call, dtype))

    def like(
        x: Tensor, dtype: DTypeLike | None = None, name: str | None = None, *,
        device: PlaceLike | None = None, requires_grad: bool = False, pin_memory: bool = False,
    ) -> Tensor:  # fmt: skip
        return _filled(call, x._type.shape, value, as_dtype(f"{call}_like", dtype, x.dtype), x)

    like_doc = f"`{call}`, with the shape and by default the dtype of `x`."
    return spread(0)(api(named(function, call, doc))), api(named(like, f"{call}_like", like_doc))


zeros, zeros_like = _constant("zeros", 0, "A tensor of zeros.")
ones, ones_like = _constant("ones", 1, "A tensor of ones.")
empty, empty_like = _constant("empty", 0, "A tensor to be filled in. It holds zeros, so that runs repeat.")


def _steps(call: str, count: int, dtype: DType) -> Any:
    types.check_allocation(call, TensorType((count,), dtypes.int64))
    return np.arange(count, dtype=np.int64 if dtype.kind in "iu" else np.float64)


def _count_steps(first: float, last: float, by: float, dtype: DType) -> int:
    """Paddle counts a float32 range in float32, and with decimal steps the length often turns on that rounding."""
    with np.errstate(all="ignore"):
        rounded = float((np.float32(last) - np.float32(first)) / np.float32(by))
    return math.ceil(rounded if dtype is dtypes.float32 and math.isfinite(rounded) else (last - first) / by)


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
    kind = as_dtype("arange", dtype, dtypes.int64 if whole else default.dtype)
    count = max(0, -((first - last) // by) if whole else _count_steps(first, last, by, kind))
    if whole and kind in dtypes.INDICES and max(abs(first), abs(last), abs(by)) < 1 << 30:  # in one pass
        return from_array(np.arange(first, last, by, dtype=kind.numpy))
    return from_array((_steps("arange", count, kind) * by + first).astype(kind.numpy, copy=False))


@fused("linspace")
def _ramp(first: Tensor, last: Tensor, step: Tensor, *, count: int, dtype: DType) -> Tensor:
    """What NumPy computes, in one pass."""
    places = basic.positions(ops.expand(first, shape=(count,)), axis=0, dtype=dtypes.int32)
    return basic.select(places == count - 1, last, places.astype(dtypes.float64) * step + first).astype(dtype)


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
    if 2048 < count < 1 << 31 and kind.kind == "f" and mode.tracer is None and current.device is None:
        ends = [scalar(number, dtypes.float64) for number in (first, last, (last - first) / (count - 1))]
        return _ramp(*ends, count=count, dtype=kind)
    return from_array(np.linspace(first, last, count).astype(kind.numpy, copy=False))


@api
def eye(
    num_rows: int, num_columns: int | None = None, dtype: DTypeLike | None = None, name: str | None = None, *,
    out: Tensor | None = None, device: PlaceLike | None = None, requires_grad: bool = False, pin_memory: bool = False,
) -> Tensor:  # fmt: skip
    """A matrix with ones on its diagonal."""
    rows, columns = as_ints("eye", "the extents", [num_rows, num_rows if num_columns is None else num_columns])
    if min(rows, columns) < 0:
        raise errors.invalid_type("eye", f"the extents must be integers from 0 up, but are {rows} and {columns}.")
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
    if not isinstance(x, EngineTensor):
        x = to_tensor(x if isinstance(x, np.ndarray) or holds_tensors(x) else np.atleast_1d(x))
    return ops.copy(x) if output is None else deliver("assign", x, output)


def _triangle(call: str, x: Tensor, diagonal: int, lower: bool) -> Tensor:
    if x.ndim < 2:
        raise errors.invalid_argument(call, f"x must have at least 2 axes, but its shape is {list(x.shape)}.")
    return filling.triangle(x, diagonal=as_int(call, "diagonal", diagonal), lower=lower)


@api
def tril(x: Tensor, diagonal: int = 0, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Each matrix with zeros above a diagonal."""
    return _triangle("tril", x, diagonal, True)


@api
def triu(x: Tensor, diagonal: int = 0, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Each matrix with zeros below a diagonal."""
    return _triangle("triu", x, diagonal, False)


@api
def diag(x: Tensor, offset: int = 0, padding_value: float = 0, name: str | None = None) -> Tensor:
    """A matrix with the vector `x` on a diagonal, or a diagonal of the matrix `x`."""
    padding = float(padding_value) if isinstance(padding_value, str) else as_number("diag", "padding", padding_value)
    return _diag(x, scalar(padding, x._type.dtype), offset=as_int("diag", "offset", offset))


@fused("diag")
def _diag(x: Tensor, padding: Tensor, *, offset: int) -> Tensor:
    if x.ndim > 2:
        raise errors.invalid_argument("diag", f"x must be a vector or a matrix, but its shape is {list(x.shape)}.")
    if x.ndim == 2:
        return ops.copy(matrices.diagonal(x, offset=offset))
    padding = ops.expand(padding, shape=(math.prod(known_shape(x)) + abs(offset),) * 2)
    return ops.replace_view(padding, x, chain=((matrices.diagonal, (("offset", offset),)),))


@deferrable
def meshgrid(*args: Any, **kwargs: Any) -> list[Tensor]:
    """Each of n vectors, repeated over the n-dimensional grid that they span. `indexing` is "ij" or "xy"."""
    indexing = kwargs.pop("indexing", None) or "ij"
    check_choice("meshgrid", "indexing", indexing, "ij", "xy")
    if kwargs and (unknown := kwargs.keys() - {"name"}):
        raise TypeError(f"meshgrid: unexpected arguments {sorted(unknown)}.")
    vectors = as_tensors("meshgrid", "args", args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args)
    if len({vector.stop_gradient for vector in vectors}) > 1:  # one op would give every result a history
        return inspect.unwrap(_meshed)(*vectors, indexing=indexing)
    return list(_meshed(*vectors, indexing=indexing))


@fused("meshgrid", ["*out"])
def _meshed(*vectors: Tensor, indexing: str) -> list[Tensor]:
    if any(vector.ndim > 1 for vector in vectors):
        raise errors.invalid_argument("meshgrid", f"shapes {[list(x.shape) for x in vectors]} are not all vectors.")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = tuple(vectors[axis]._type.size for axis in axes)
    spans = [tuple(extent if at == axis else 1 for at, extent in enumerate(shape)) for axis in axes]
    return [filling.fill(ops.reshape(x, shape=span), shape=shape) for x, span in zip(vectors, spans)]


tril_, triu_ = inplace(tril), inplace(triu)
