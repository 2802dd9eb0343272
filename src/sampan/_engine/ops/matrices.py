"""Diagonals, inverses and singular values of matrices, and memory seen as another element type."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import primitive
from sampan._engine.core.types import UNKNOWN, Array, TensorType
from sampan._engine.ops.complex import conjugate
from sampan._engine.ops.products import matmul, matmul_arrays, swapped
from sampan._engine.ops.shapes import Placement, full_like, replace_view


@primitive()
def diagonal(x: TensorType, *, offset: int) -> TensorType:
    """A view of one diagonal of each matrix."""
    rows, columns = x.shape[-2:]
    length = max(0, min(rows + min(offset, 0), columns - max(offset, 0)))
    return TensorType((*x.shape[:-2], UNKNOWN if UNKNOWN in (rows, columns) else length), x.dtype)


@diagonal.reference
def _(x: Array, *, offset: int) -> Array:
    fixed = x.diagonal(offset, -2, -1)  # NumPy makes it read-only
    corner = x[..., max(-offset, 0) :, max(offset, 0) :]
    return np.lib.stride_tricks.as_strided(corner, fixed.shape, fixed.strides)


def _diagonal_strides(x: Any, *, offset: int) -> Placement:
    *outer, row, column = x.strides
    inside = -x.shape[-2] < offset < x.shape[-1]
    return (*outer, row + column), inside * (offset * column if offset > 0 else -offset * row)


diagonal.restride = _diagonal_strides


@diagonal.derivative
def _(dy: Any, *, x: Any, offset: int) -> Any:
    return replace_view(full_like(x, value=0), dy, chain=((diagonal, (("offset", offset),)),))


@primitive()
def inverse(x: TensorType) -> TensorType:
    if x.ndim < 2 or not types.same_extent(*x.shape[-2:]):
        raise errors.invalid_argument("inverse", f"the last two axes of {list(x.shape)} must form a square matrix.")
    return TensorType(x.shape, types.common_dtype("inverse", dtypes.INEXACT, x))


@inverse.reference
def _(x: Array) -> Array:
    try:
        return np.linalg.inv(x)
    except np.linalg.LinAlgError:
        raise errors.invalid_argument("inverse", "a matrix is singular, so it has no inverse.") from None


@inverse.derivative
def _(dy: Any, *, out: Any) -> Any:
    adjoint = swapped(conjugate(out))
    return -matmul(matmul(adjoint, dy, None), adjoint, None)


@primitive()
def singular_values(x: TensorType) -> TensorType:
    """Of each real matrix, largest first. Only the first derivative is defined."""
    return TensorType((*x.shape[:-2], min(x.shape[-2:])), types.common_dtype("norm", dtypes.FLOATS, x))


@primitive()
def with_singular_values(x: TensorType, values: TensorType) -> TensorType:
    """Each matrix with its singular vectors kept and its singular values replaced."""
    return x


def _decomposed(x: Array) -> tuple[Array, Array, Array]:
    """LAPACK may fail or hang on NaN and infinity, so a matrix with one gets NaN for its values."""
    finite = np.expand_dims(np.isfinite(x).all((-2, -1)), -1)
    left, values, right = np.linalg.svd(np.where(finite[..., None], x, 0), full_matrices=False)
    return left, np.where(finite, values, np.nan), right


@with_singular_values.reference
def _(x: Array, values: Array) -> Array:
    left, old, right = _decomposed(x)
    return matmul_arrays(left * np.where(np.isnan(old), old, values)[..., None, :], right)


singular_values.reference(lambda x: _decomposed(x)[1])
singular_values.derivative(lambda dy, *, x: with_singular_values(x, dy))


@primitive(differentiable=False)
def reinterpret(x: TensorType, *, dtype: DType) -> TensorType:
    """A view of the same bytes. With another width of element, the last axis must have no gaps."""
    if dtype.itemsize == x.dtype.itemsize:
        return TensorType(x.shape, dtype)
    if not x.shape or x.shape[-1] * x.dtype.itemsize % dtype.itemsize:
        raise errors.invalid_argument("view", f"the last axis of {x} does not hold whole {dtype.label} elements.")
    return TensorType((*x.shape[:-1], x.shape[-1] * x.dtype.itemsize // dtype.itemsize), dtype)


def _reinterpreted_strides(x: Any, *, dtype: DType) -> Placement:
    old, new = x.dtype.itemsize, dtype.itemsize
    return x.strides if old == new else (*[stride * old // new for stride in x.strides[:-1]], 1), 0


reinterpret.reference(lambda x, *, dtype: x.view(dtype.numpy))
reinterpret.restride = _reinterpreted_strides
