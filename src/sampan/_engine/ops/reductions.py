"""Reductions. The primitives keep the reduced axes, so that their results broadcast back and fuse."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import Op, composite, primitive
from sampan._engine.core.types import Array, Shape, TensorType
from sampan._engine.ops.arithmetic import add, maximum, minimum, multiply
from sampan._engine.ops.basic import scalar_like, where
from sampan._engine.ops.complex import conjugate
from sampan._engine.ops.logic import equal
from sampan._engine.ops.shapes import along, concat, expand_like, full_like, reshape, reshape_like, subscript, transpose


def _kept(call: str, x: TensorType, axes: Shape, allowed: Collection[DType], needs_element: bool = False) -> TensorType:
    types.check_axes(call, axes, x.shape)
    if needs_element and any(x.shape[axis] == 0 for axis in axes):
        raise errors.invalid_argument(call, f"axes {list(axes)} of shape {list(x.shape)} hold no element to choose.")
    shape = tuple(1 if axis in axes else extent for axis, extent in enumerate(x.shape))
    return TensorType(shape, types.common_dtype(call, allowed, x))


def _reduces(op: Op, ufunc: np.ufunc, combine: Op, identity: Callable[[DType], Any]) -> None:
    @op.reference
    def _(x: Array, *, axes: Shape) -> Array:
        # NumPy sums pairwise along the last axis only, so widen instead.
        wide = np.float64 if x.dtype == np.float32 and ufunc is np.add else x.dtype
        return ufunc.reduce(x, axes, wide, keepdims=True)

    op.reduction = (combine, identity)


def _extreme(dtype: DType, highest: bool) -> Any:
    if dtype.kind in "bf":
        return highest if dtype.kind == "b" else math.inf if highest else -math.inf
    return np.iinfo(dtype.numpy).max if highest else np.iinfo(dtype.numpy).min


@primitive()
def reduce_sum(x: TensorType, *, axes: Shape) -> TensorType:
    return _kept("sum", x, axes, dtypes.NUMBERS)


@primitive()
def reduce_prod(x: TensorType, *, axes: Shape) -> TensorType:
    return _kept("prod", x, axes, dtypes.NUMBERS)


@primitive()
def reduce_max(x: TensorType, *, axes: Shape) -> TensorType:
    """Every element that ties for the maximum gets the whole gradient."""
    return _kept("max", x, axes, dtypes.REALS | dtypes.BOOL, needs_element=True)


@primitive()
def reduce_min(x: TensorType, *, axes: Shape) -> TensorType:
    return _kept("min", x, axes, dtypes.REALS | dtypes.BOOL, needs_element=True)


_reduces(reduce_sum, np.add, add, lambda _: 0)
_reduces(reduce_prod, np.multiply, multiply, lambda _: 1)
_reduces(reduce_max, np.maximum, maximum, lambda dtype: _extreme(dtype, highest=False))
_reduces(reduce_min, np.minimum, minimum, lambda dtype: _extreme(dtype, highest=True))
reduce_sum.derivative(lambda dy, *, x: expand_like(dy, x))
for _op in (reduce_max, reduce_min):
    _op.derivative(lambda dy, *, x, out: where(equal(x, out), dy, 0))


@composite()
def product_of_others(x: Any, *, axes: Shape) -> Any:
    """Multiplies the running products from both ends. With no division, zeros are exact at every order."""
    perm = (*axes, *[axis for axis in range(x.ndim) if axis not in axes])
    moved = transpose(x, perm=perm)
    count = math.prod(moved.shape[: len(axes)])
    if count <= 1:
        return full_like(x, value=1)
    rows = reshape(moved, shape=(count, *moved.shape[len(axes) :]))

    def shifted(values: Any, by: int) -> Any:
        ones = full_like(subscript(values, index=along(0, (0, by, 1))), value=1)
        return concat(ones, subscript(values, index=along(0, (0, -by, 1))), axis=0)

    def before(values: Any) -> Any:
        values = shifted(values, 1)
        for doubling in range((count - 2).bit_length()):
            values = values * shifted(values, 1 << doubling)
        return values

    backwards = along(0, (None, None, -1))
    others = before(rows) * subscript(before(subscript(rows, index=backwards)), index=backwards)
    return transpose(reshape_like(others, moved), perm=tuple(map(perm.index, range(x.ndim))))


product_of_others.type_rule(lambda x, *, axes: x)
reduce_prod.derivative(lambda dy, *, x, axes: dy * conjugate(product_of_others(x, axes=axes)))


def drop_axes(x: Any, axes: Shape) -> Any:
    """Removes axes of extent 1."""
    return subscript(x, index=tuple(0 if axis in axes else (None, None, None) for axis in range(x.ndim))) if axes else x


@composite(differentiable=False)
def count(like: Any, *, axes: Shape) -> Any:
    """How many elements lie along the axes, as a 0-D tensor of the same dtype."""
    return scalar_like(like, value=math.prod(like.shape[axis] for axis in axes))


@composite()
def sum_(x: Any, *, axes: Shape, keepdim: bool) -> Any:
    return drop_axes(reduce_sum(x, axes=axes), () if keepdim else axes)


@composite()
def mean(x: Any, *, axes: Shape, keepdim: bool) -> Any:
    types.common_dtype("mean", dtypes.INEXACT, x._type)
    return drop_axes(reduce_sum(x, axes=axes) / count(x, axes=axes), () if keepdim else axes)


@composite()
def sum_like(x: Any, like: Any) -> Any:
    """Undoes a broadcast."""
    padded = (1,) * (x.ndim - like.ndim) + like.shape
    axes = tuple(axis for axis in range(x.ndim) if padded[axis] != x.shape[axis])
    return reshape_like(reduce_sum(x, axes=axes) if axes else x, like)


sum_like.type_rule(lambda x, like: TensorType(like.shape, x.dtype))
sum_like.derivative(lambda dy, *, x: expand_like(dy, x))
