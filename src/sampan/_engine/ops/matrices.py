"""Diagonals and inverses, and what the ops of linear algebra share."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg  # type: ignore[attr-defined, unused-ignore]

from sampan._engine.core import blas, dtypes, errors, types
from sampan._engine.core.op import Function, Op, primitive
from sampan._engine.core.types import UNKNOWN, Array, Shape, TensorType
from sampan._engine.ops.complex import conjugate
from sampan._engine.ops.products import matmul, swapped
from sampan._engine.ops.shapes import EVERYTHING, Placement, full_like, replace_view, subscript

SINGULAR = "a matrix is singular, so it has no inverse. See linalg.pinv and linalg.lstsq."


def adjoint(x: Any) -> Any:
    return swapped(conjugate(x))


def times(*factors: Any) -> Any:
    return functools.reduce(lambda x, y: matmul(x, y, None), factors)


def appended(x: Any, count: int) -> Any:
    """x with more axes of extent 1 at its end."""
    return subscript(x, index=(EVERYTHING,) * x.ndim + (None,) * count)


def square(call: str, x: TensorType) -> TensorType:
    """The type itself, if it is that of square matrices of an inexact dtype."""
    if x.ndim < 2 or not types.same_extent(*x.shape[-2:]):
        raise errors.invalid_argument(call, f"the last two axes of {list(x.shape)} must form a square matrix.")
    return TensorType(x.shape, types.common_dtype(call, dtypes.INEXACT, x))


def lapack(op: Op, failure: str | None = None) -> Callable[[Function], Function]:
    """Sets a reference that calls LAPACK. It runs on one thread, and `failure` words its LinAlgError."""

    def define(function: Function) -> Function:
        def reference(*arrays: Array, **attrs: Any) -> Any:
            try:
                with blas.one_thread():
                    return function(*arrays, **attrs)
            except np.linalg.LinAlgError as error:
                raise errors.invalid_argument(op.name, failure or str(error)) from None

        op.fallible = failure is not None
        return op.reference(reference)

    return define


@primitive()
def diagonal(x: TensorType, *, offset: int) -> TensorType:
    """A view of one diagonal of each matrix."""
    rows, columns = x.shape[-2:]
    length = max(0, min(rows + min(offset, 0), columns - max(offset, 0)))
    return TensorType((*x.shape[:-2], UNKNOWN if UNKNOWN in (rows, columns) else length), x.dtype)


@diagonal.reference
def _(x: Array, *, offset: int) -> Array:
    offset = max(-x.shape[-2], min(offset, x.shape[-1]))  # NumPy takes only 32 bits
    fixed = x.diagonal(offset, -2, -1)  # NumPy makes it read-only
    if x.flags.writeable and x.flags.c_contiguous and fixed.size:  # at a fifth of the cost
        first = offset * x.strides[-1] if offset > 0 else -offset * x.strides[-2]
        return np.ndarray(fixed.shape, x.dtype, x, first, fixed.strides)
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
    return square("inverse", x)


lapack(inverse, SINGULAR)(np.linalg.inv)
_checked_inverse: Any = inverse.evaluate
_SMALL = 32  # rows, for which LAPACK uses no threads


@inverse.reference
def _(x: Array) -> Array:
    """Skips NumPy's wrapper, which takes longer than a small inverse. Like it, this works in double precision."""
    if x.dtype.char in "fd" and x.size and x.shape[-1] <= _SMALL:
        result = _umath_linalg.inv(x, signature="d->d")
        if not math.isnan(result.item(0) if x.ndim == 2 else result.sum()):  # a singular matrix gives only NaN
            return result
    return _checked_inverse(x)


inverse.derivative(lambda dy, *, out: -times(adjoint(out), dy, adjoint(out)))


def _resized_shape(x: Any, like: Any, axes: tuple[tuple[int, int], ...]) -> Shape:
    shape = list(x.shape)
    for own, other in axes:
        shape[own] = like.shape[other]
    return tuple(shape)


@primitive()
def resized(x: TensorType, like: TensorType, *, axes: tuple[tuple[int, int], ...]) -> TensorType:
    """Crops or pads with zeros. Each pair of negative axes names one of x, and the one of `like` that it must match."""
    return TensorType(_resized_shape(x, like, axes), x.dtype)


@resized.reference
def _(x: Array, like: Array, *, axes: tuple[tuple[int, int], ...]) -> Array:
    result = np.zeros(_resized_shape(x, like, axes), x.dtype)
    shared = tuple(slice(min(pair)) for pair in zip(x.shape, result.shape))
    result[shared] = x[shared]
    return result


resized.derivative(lambda dy, *, x, axes: resized(dy, x, axes=tuple((own, own) for own, _ in axes)))
