"""Matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine.core import blas, dtypes, errors, types
from sampan._engine.core.op import composite, primitive
from sampan._engine.core.types import Array, TensorType
from sampan._engine.ops.complex import conjugate
from sampan._engine.ops.reductions import sum_like
from sampan._engine.ops.shapes import reshape, transpose

_BLAS_THREADS_FROM = 64**3  # multiply-adds; above it, NumPy's bits would depend on its thread count


@primitive()
def matmul(x: TensorType, y: TensorType, bias: TensorType | None) -> TensorType:
    """x [..., m, k] times y [..., k, n], with the leading axes broadcast, plus a bias [n] if there is one."""
    if x.ndim < 2 or y.ndim < 2 or not types.same_extent(x.shape[-1], y.shape[-2]):
        raise errors.invalid_argument(
            "matmul",
            f"x's last dimension must equal y's second to last, but x is {list(x.shape)} and y is {list(y.shape)}."
            + (" Did you mean to transpose y?" if x.shape[-1:] == y.shape[-1:] else ""),
        )
    if bias is not None and not types.same_shape(bias.shape, y.shape[-1:]):
        raise errors.invalid_argument("linear", f"the bias must be {list(y.shape[-1:])}, but is {list(bias.shape)}.")
    batch = types.broadcast_shapes("matmul", x.shape[:-2], y.shape[:-2])
    return TensorType((*batch, x.shape[-2], y.shape[-1]), types.common_dtype("matmul", dtypes.NUMBERS, x, y, bias))


@matmul.reference
def matmul_arrays(x: Array, y: Array, bias: Array | None = None) -> Array:
    """For every reference that multiplies matrices: it never lets NumPy start threads."""
    depth, (rows, columns) = x.shape[-1], (x.shape[-2], y.shape[-1])
    if rows * columns * depth <= (_BLAS_THREADS_FROM if min(rows, columns) > 1 else 8192):
        product = np.matmul(x, y)
    else:
        with blas.one_thread() as held:
            quick = held and x.dtype.char in "fdFD"
            product = np.matmul(x, y) if quick else np.einsum("...mk,...kn->...mn", x, y)
    return product if bias is None else product + bias


def swapped(x: Any) -> Any:
    """Each matrix transposed."""
    return transpose(x, perm=(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


@composite()
def as_rows(x: Any) -> Any:
    """All the matrices, one under another."""
    return reshape(x, shape=(types.product(x.shape[:-1]), x.shape[-1]))


@matmul.derivative
def _(dy: Any, *, x: Any, y: Any, bias: Any) -> Any:
    dx = sum_like(matmul(dy, swapped(conjugate(y)), None), x)
    # With one y for the whole batch, a single long product replaces a sum of short ones.
    left, right = (as_rows(x), as_rows(dy)) if y.ndim == 2 and x.ndim > 2 else (x, dy)
    return dx, sum_like(matmul(swapped(conjugate(left)), right, None), y), None if bias is None else sum_like(dy, bias)
