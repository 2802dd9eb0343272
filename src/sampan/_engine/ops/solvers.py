"""Linear systems, determinants and the matrix exponential. They run on NumPy."""

from __future__ import annotations

import ctypes
import functools
import math
import operator
from typing import Any

import numpy as np

from sampan._engine.core import blas, dtypes, errors, types
from sampan._engine.core.op import primitive
from sampan._engine.core.types import Array, TensorType
from sampan._engine.ops.basic import cast_like, scalar_like, where
from sampan._engine.ops.complex import complex_, conjugate, imag, part_of
from sampan._engine.ops.filling import triangle
from sampan._engine.ops.matrices import SINGULAR, adjoint, appended, inverse, lapack, square, times
from sampan._engine.ops.reductions import reduce_sum
from sampan._engine.ops.shapes import concat, full_like, split_like

_BLOCK = 32  # rows that substitution handles at once
_LONG = 1 << 30  # the cubes of the matrices' sides, summed


def _solution(call: str, a: TensorType, b: TensorType) -> TensorType:
    square(call, a)
    if b.ndim < 2 or not types.same_extent(a.shape[-1], b.shape[-2]):
        problem = f"matrices {list(a.shape)} need right-hand sides with as many rows, but those are {list(b.shape)}."
        raise errors.invalid_argument(call, problem)
    batch = types.broadcast_shapes(call, a.shape[:-2], b.shape[:-2])
    return TensorType((*batch, *b.shape[-2:]), types.common_dtype(call, dtypes.INEXACT, a, b))


def _as_one_system(solver: Any, a: Array, b: Array) -> Array:
    """A single matrix takes the whole batch as columns, so that it is factorised once."""
    if a.ndim > 2 or b.ndim == 2 or not b.size:
        return solver(a, b)
    rows_first = np.moveaxis(b, -2, 0)
    return np.moveaxis(solver(a, rows_first.reshape(len(a), -1)).reshape(rows_first.shape), 0, -2)


def _solved(a: Array, b: Array) -> Array:
    return np.linalg.solve(a, b[(None,) * (a.ndim - b.ndim)])  # NumPy 1 would take a b of lower rank for vectors


@primitive()
def solve(a: TensorType, b: TensorType) -> TensorType:
    """The X of a @ X = b, with the batches broadcast."""
    return _solution("solve", a, b)


@lapack(solve, SINGULAR)
def _(a: Array, b: Array) -> Array:
    return _as_one_system(_solved, a, b)


@solve.derivative
def _(dy: Any, *, a: Any, out: Any) -> Any:
    db = solve(adjoint(a), dy)
    return -times(db, adjoint(out)), db


@primitive()
def triangular_solve(a: TensorType, b: TensorType, *, upper: bool, unit: bool) -> TensorType:
    """`solve` with one triangle of a, and with ones on its diagonal if `unit`. A zero there gives NaN."""
    return _solution("triangular_solve", a, b)


def _substitute(a: Array, x: Array, upper: bool, unit: bool) -> None:
    """Turns the right-hand sides x into the solution. Halving leaves nearly all the work to matrix products."""
    size = a.shape[-1]
    if size > _BLOCK:
        head, tail = slice(size // 2), slice(size // 2, None)
        first, second = (tail, head) if upper else (head, tail)
        _substitute(a[..., first, first], x[..., first, :], upper, unit)
        x[..., second, :] -= a[..., second, first] @ x[..., first, :]
        _substitute(a[..., second, second], x[..., second, :], upper, unit)
        return
    if not upper:
        a, x = a[..., ::-1, ::-1], x[..., ::-1, :]
    block, at = np.triu(a), np.arange(size)  # elimination finds nothing to do in an upper triangle
    block[..., at, at] = 1 if unit else np.where(block[..., at, at] == 0, np.nan, block[..., at, at])
    x[...] = np.linalg.inv(block) @ np.ascontiguousarray(x) if x.shape[-1] > _BLOCK else _solved(block, x)


@lapack(triangular_solve)
def _(a: Array, b: Array, *, upper: bool, unit: bool) -> Array:
    def solver(a: Array, b: Array) -> Array:
        x = np.broadcast_to(b, np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:]).copy()
        _substitute(a, x, upper, unit)
        return x

    return _as_one_system(solver, a, b)


def over_adjoint(a: Any, b: Any, *, upper: bool, unit: bool = False) -> Any:
    """The inverse of a's adjoint, times b, for a triangular a."""
    return triangular_solve(adjoint(a), b, upper=not upper, unit=unit)


@triangular_solve.derivative
def _(dy: Any, *, a: Any, out: Any, upper: bool, unit: bool) -> Any:
    db = over_adjoint(a, dy, upper=upper, unit=unit)
    return triangle(-times(db, adjoint(out)), diagonal=unit * (1 if upper else -1), lower=not upper), db


solve.broadcasts = triangular_solve.broadcasts = True


def _logs_of_determinants(x: Array) -> tuple[Array, Array] | None:
    """The signs and logarithms of a long call, or else None.

    NumPy keeps the GIL for a few matrices, however large, so Ctrl-C would wait. These are its steps, to the bit.
    """
    side = x.shape[-1]
    if side < 256 or x.size * side < _LONG or x.dtype.kind != "f" or (factorise := blas.routine("dgetrf")) is None:
        return None
    signs, logs = np.zeros(x.shape[:-2]), np.full(x.shape[:-2], -math.inf)
    rows, pivots, zero_at = ctypes.byref(ctypes.c_int64(side)), np.empty(side, np.int64), ctypes.c_int64()
    for at in np.ndindex(x.shape[:-2]):
        packed = np.array(x[at], np.float64, order="F")
        factorise(rows, rows, packed.ctypes, rows, pivots.ctypes, ctypes.byref(zero_at))
        if not zero_at.value:
            diagonal = packed.diagonal()
            signs[at] = (-1) ** int((pivots != np.arange(1, side + 1)).sum() + (diagonal < 0).sum())
            logs[at] = functools.reduce(operator.add, map(math.log, np.abs(diagonal).tolist()))
    return signs, logs


def _determinants(x: Array) -> Any:
    found = _logs_of_determinants(x)
    return np.linalg.det(x) if found is None else (found[0] * _exp(found[1])).astype(x.dtype)


@functools.partial(np.vectorize, otypes=[np.float64])
def _exp(x: float) -> float:
    """The C library's, whose last bit may differ from that of `np.exp`."""
    try:
        return math.exp(x)
    except OverflowError:
        return math.inf


@primitive()
def determinant(x: TensorType) -> TensorType:
    return TensorType(x.shape[:-2], square("det", x).dtype)


lapack(determinant)(_determinants)


@primitive()
def cofactors(x: TensorType) -> TensorType:
    """Their conjugates, which are the determinant's gradient. Unlike the inverse, they always exist."""
    return square("det", x)


@lapack(cofactors)
def _(x: Array) -> Array:
    scale = np.asarray(_determinants(x))
    singular, identity = scale == 0, np.eye(x.shape[-1], dtype=x.dtype)
    inverses = np.linalg.inv(np.where(singular[..., None, None], identity, x))
    result = np.conj(scale[..., None, None] * inverses.swapaxes(-1, -2))
    if singular.any():
        left, values, right = np.linalg.svd(np.nan_to_num(x[singular]))
        others = np.where(identity == 1, 1, values[:, None, :]).prod(-1)
        phase = np.conj(np.linalg.det(left) * np.linalg.det(right))
        result[singular] = (left * (phase[:, None] * others)[:, None, :]) @ right
    return result


@primitive()
def cofactor_slopes(x: TensorType, way: TensorType) -> TensorType:
    """The determinant's Hessian times a direction. It too exists at a singular matrix."""
    return square("det", x)


@lapack(cofactor_slopes)
def _(x: Array, way: Array) -> Array:
    finite, diagonal = np.isfinite(x).all((-2, -1), keepdims=True), np.eye(x.shape[-1], dtype=bool)
    left, values, right = np.linalg.svd(np.where(finite, x, 0))
    factors = np.where(diagonal, 1, values[..., None, :])
    others = np.ones_like(factors)  # at [i, j], the product of all singular values but those two
    others[..., 1:] *= factors[..., :-1].cumprod(-1)
    others[..., :-1] *= factors[..., :0:-1].cumprod(-1)[..., ::-1]
    others, turned = np.where(diagonal, 0, others), right @ np.conj(way).swapaxes(-1, -2) @ left
    core = np.where(diagonal, others @ turned.diagonal(0, -2, -1)[..., None], -others * turned)
    phase = np.conj(np.linalg.det(left) * np.linalg.det(right))[..., None, None]
    return np.where(finite, phase * (left @ core @ right), np.nan).astype(x.dtype)


@cofactor_slopes.derivative
def _(dy: Any, *, x: Any, way: Any) -> Any:
    turned, plane = adjoint(inverse(x)), (x.ndim - 2, x.ndim - 1)
    back, moved = cofactor_slopes(x, dy), times(turned, adjoint(dy), turned)
    by_trace = reduce_sum(conjugate(way) * turned, axes=plane) * back
    by_trace -= reduce_sum(conjugate(way) * moved, axes=plane) * cofactors(x)
    return by_trace + times(moved, adjoint(way), cofactors(x)) - times(turned, adjoint(way), back), back


cofactors.derivative(lambda dy, *, x: cofactor_slopes(x, dy))
determinant.derivative(lambda dy, *, x: appended(dy, 2) * cofactors(x))


@primitive(outputs=["size", "sign"])
def slogdet(x: TensorType) -> tuple[TensorType, TensorType]:
    """The logarithm of the determinant's magnitude, and its sign."""
    dtype = square("slogdet", x).dtype
    return TensorType(x.shape[:-2], part_of(dtype)), TensorType(x.shape[:-2], dtype)


lapack(slogdet)(lambda x: (_logs_of_determinants(x) or np.linalg.slogdet(x))[::-1])


@slogdet.derivative
def _(d_size: Any, d_sign: Any, *, x: Any, sign: Any, size: Any) -> Any:
    factor = cast_like(full_like(size, value=0) if d_size is None else d_size, x)
    if d_sign is not None and x.dtype in dtypes.COMPLEX:
        factor = factor + complex_(scalar_like(size, value=0), imag(d_sign * conjugate(sign)))
    return appended(factor, 2) * adjoint(inverse(where(appended(size, 2) > -math.inf, x, math.nan)))


@primitive()
def matrix_exp(x: TensorType) -> TensorType:
    return square("matrix_exp", x)


@lapack(matrix_exp)
def _(x: Array) -> Array:
    """Halves each matrix until a Pade approximant is exact to rounding, and squares the result (Higham, 2005)."""
    degree, reach = (13, 5.37) if np.finfo(x.dtype).bits == 64 else (7, 3.92)
    size = np.abs(x).sum(-2).max(-1, initial=0)[..., None, None]
    finite = np.isfinite(size)
    halvings = np.where(finite, np.ceil(np.log2(np.maximum(size / reach, 1))), 0)
    a = np.where(finite, x * np.exp2(-halvings), 0).astype(x.dtype)
    weights = [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]
    powers = [np.eye(x.shape[-1], dtype=x.dtype), a @ a]
    while len(powers) <= degree // 2:
        powers.append(powers[-1] @ powers[1])
    even, odd = (sum(weight * power for weight, power in zip(weights[start::2], powers)) for start in (0, 1))
    odd = a @ odd
    result = np.linalg.solve(even - odd, even + odd)
    for done in range(int(halvings.max(initial=0))):
        result = np.where(done < halvings, result @ result, result)
    return np.where(finite, result, np.nan)


@matrix_exp.derivative
def _(dy: Any, *, x: Any) -> Any:
    """The gradient is the top right block of the exponential of [[x*, dy], [0, x*]]."""
    turned, rows, columns = adjoint(x), x.ndim - 2, x.ndim - 1
    top = concat(turned, dy, axis=columns)
    whole = matrix_exp(concat(top, concat(full_like(dy, value=0), turned, axis=columns), axis=rows))
    return split_like(split_like(whole, top, top, axis=rows)[0], x, x, axis=columns)[1]
