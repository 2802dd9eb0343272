"""Constants, copies, casts and selection."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine import dsl
from sampan._engine.core import dtypes, errors, graph, types
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import composite, elementwise, primitive
from sampan._engine.core.tensor import Number, scalar_array
from sampan._engine.core.types import Array, Shape, TensorType
from sampan._engine.dsl import V, halves


@primitive(differentiable=False)
def constant(*, value: Number, dtype: DType) -> TensorType:
    """Kernels take it as an argument, so a new value compiles nothing."""
    return TensorType((), dtype)


constant.reference(scalar_array)


@composite(differentiable=False)
def scalar_like(like: Any, *, value: Number) -> Any:
    return graph.emit(constant, value=value, dtype=like.dtype)


@primitive(differentiable=False)
def iota(*, shape: Shape, steps: Shape, dtype: DType) -> TensorType:
    """The sum of each index times its axis's step. Fused into a kernel, it takes no memory."""
    return TensorType(shape, dtype)


@iota.reference
def _(*, shape: Shape, steps: Shape, dtype: DType) -> Array:
    terms = (index * step for index, step in zip(np.indices(shape, sparse=True), steps, strict=True))
    return sum(terms, np.zeros(shape, np.int64)).astype(dtype.numpy)


@composite(differentiable=False)
def positions(like: Any, *, axis: int, dtype: DType) -> Any:
    """0, 1, 2... along one axis of `like`, shaped to broadcast against it. The dtype is int32 or int64."""
    shape = tuple(extent if at == axis else 1 for at, extent in enumerate(like.shape))
    return graph.emit(iota, shape=shape, steps=(1,) * len(shape), dtype=dtype)


@elementwise(dtypes.ALL, lambda x: np.array(x, order="C"))
def copy(x: V) -> V:
    return x


copy.derivative(lambda dy: dy)


@composite(differentiable=False)
def stop_gradient(x: Any) -> Any:
    """For bodies: the same values, as a constant."""
    return x


stop_gradient.type_rule(lambda x: x)


@primitive()
def arranged(x: TensorType, *, order: Shape) -> TensorType:
    """A copy whose axes lie in memory in `order`, outermost first."""
    return x


@arranged.reference
def _(x: Array, *, order: Shape) -> Array:
    return x.transpose(order).copy().transpose([order.index(axis) for axis in range(x.ndim)])


arranged.derivative(lambda dy: dy)


def _cast_array(x: Array, *, dtype: DType) -> Array:
    return (x.real if x.dtype.kind == "c" and dtype.kind not in "cb" else x).astype(dtype.numpy)


@elementwise(dtypes.ALL, _cast_array)
def cast(x: V, *, dtype: DType) -> V:
    return halves.convert(x, dtype)


cast.type_rule(lambda x, *, dtype: TensorType(x.shape, dtype))


@cast.derivative
def _(dy: Any, *, x: Any) -> Any:
    return cast_like(dy, x)


@composite()
def cast_like(x: Any, like: Any) -> Any:
    return x if x.dtype is like.dtype else cast(x, dtype=like.dtype)


@elementwise(dtypes.ALL, np.where)
def select(condition: V, x: V, y: V) -> V:
    return dsl.select(condition, x, y)


@select.type_rule
def _(condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
    types.common_dtype("where", dtypes.BOOL, condition)
    shape = types.broadcast_shapes("where", condition.shape, x.shape, y.shape)
    return TensorType(shape, types.common_dtype("where", dtypes.ALL, x, y))


@select.derivative
def _(dy: Any, *, condition: Any) -> Any:
    return None, where(condition, dy, 0), where(condition, 0, dy)


def where(condition: Any, x: Any, y: Any) -> Any:
    """`select` for bodies and rules, where one of the choices may be a Python number."""
    if isinstance(x, Number):
        return select(condition, scalar_like(y, value=x), y)
    return select(condition, x, scalar_like(x, value=y) if isinstance(y, Number) else y)


def _check_range(x: Array, limit: Array, *, call: str, what: str) -> Array:
    if (bad := (x < 0) | (x >= limit)).any():
        raise errors.invalid_argument(
            call, f"each {what} must be at least 0 and less than {limit}, but one is {x[bad][0]}."
        )
    return x.copy()


@elementwise(dtypes.INDICES, _check_range, differentiable=False)
def in_range(x: V, limit: V, *, call: str, what: str) -> V:
    """x itself, or an error that names `call` if an element is outside [0, limit). The limit is 0-D."""
    x.f.require((x >= 0) & (x < limit))
    return x


def _check_equal(x: Array, wanted: Array) -> Array:
    if not (x == wanted).all():
        raise errors.precondition_not_met("to_static", "the values take another branch than the recorded one.")
    return x.copy()


@elementwise(dtypes.INTEGERS | dtypes.BOOL, _check_equal, differentiable=False)
def expect(x: V, wanted: V) -> V:
    """Fails unless the two are equal. It guards a graph that follows one side of a branch."""
    x.f.require(x.eq(wanted))
    return x


in_range.fallible = expect.fallible = True
