"""Matrix factorisations. NumPy computes them, apart from LU, which only SciPy has.

A rule is given None for each factor that the loss does not use, and then leaves out that factor's terms. So the
gradient of eigenvalues and singular values exists even where they repeat.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine.core import blas, dtypes, errors, types
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import primitive
from sampan._engine.core.types import STAND_INS, UNKNOWN, Array, TensorType
from sampan._engine.ops.basic import cast_like, positions, scalar_like, where
from sampan._engine.ops.complex import conjugate, part_of
from sampan._engine.ops.filling import triangle
from sampan._engine.ops.logic import equal
from sampan._engine.ops.matrices import adjoint, appended, diagonal, lapack, resized, square, times
from sampan._engine.ops.products import swapped
from sampan._engine.ops.reductions import count
from sampan._engine.ops.shapes import full_like
from sampan._engine.ops.solvers import over_adjoint, solve, triangular_solve

_ROWS, _COLUMNS = ((-2, -2),), ((-1, -1),)
_BOTH = _ROWS + _COLUMNS
_DIVERGED = "the iteration did not converge. Check the matrices for extreme values."


def _extents(call: str, x: TensorType) -> tuple[int, int, int, DType]:
    """The rows, the columns, the fewer of the two, and the dtype."""
    if x.ndim < 2:
        raise errors.invalid_argument(call, f"x must have at least 2 axes, but its shape is {list(x.shape)}.")
    rows, columns = x.shape[-2:]
    return rows, columns, min(rows, columns), types.common_dtype(call, dtypes.INEXACT, x)  # UNKNOWN is the least


def _each(x: TensorType, dtype: DType, *extents: int) -> TensorType:
    return TensorType((*x.shape[:-2], *extents), dtype)


def _may_exceed(a: int, b: int) -> bool:
    """Only for leaving out terms that are known to be zero."""
    return a > b or not {a, b}.isdisjoint((UNKNOWN, *STAND_INS))


def _where_finite(function: Any, x: Array) -> list[Array]:
    """LAPACK may fail or hang on NaN and infinity, so a matrix with one gets NaN for all its factors."""
    finite = np.asarray(np.isfinite(x).all((-2, -1)))
    if finite.all():
        return list(function(x))
    factors = function(np.where(finite[..., None, None], x, 0))
    return [np.where(finite.reshape(finite.shape + (1,) * (f.ndim - finite.ndim)), f, np.nan) for f in factors]


def _on_diagonal(x: Any) -> Any:
    return equal(*[positions(x, axis=x.ndim - back, dtype=dtypes.int64) for back in (2, 1)])


def as_row(vector: Any, like: Any) -> Any:
    return swapped(appended(cast_like(vector, like), 1))


def _over(x: Any, y: Any) -> Any:
    """x / y, where 0 / 0 is 0: a vector that the loss does not use adds nothing, even if it has no derivative."""
    zero = scalar_like(x, value=0)
    return x / where(equal(x, zero) & equal(y, zero), 1, y)


def _over_gaps(x: Any, row: Any) -> Any:
    """x[i, j] / (row[j] - row[i]), with zeros on the diagonal."""
    same = _on_diagonal(x)
    return where(same, 0, _over(x, where(same, 1, row - swapped(row))))


def _plus_diagonal(x: Any, vector: Any) -> Any:
    return x if vector is None else x + where(_on_diagonal(x), as_row(vector, x), 0)


def _skew(x: Any) -> Any:
    return x - adjoint(x)


def mirrored(x: Any) -> Any:
    """The Hermitian matrix that has x's lower triangle."""
    lower = triangle(x, diagonal=0, lower=True)
    return where(_on_diagonal(x), (lower + adjoint(lower)) * 0.5, lower + adjoint(lower))


def _times_inverse_adjoint(b: Any, upper: Any) -> Any:
    return adjoint(triangular_solve(upper, adjoint(b), upper=True, unit=False))


def _thinned(basis: Any, gradient: Any, vector: Any) -> tuple[Any, Any]:
    """The leading columns of a full basis. The others move only as far as they must to stay orthogonal to those."""
    thin = resized(basis, vector, axes=_COLUMNS)
    if gradient is None:
        return thin, None
    d_thin = resized(gradient, vector, axes=_COLUMNS)
    return thin, d_thin - times(basis, times(adjoint(gradient), thin)) + times(thin, times(adjoint(d_thin), thin))


@primitive()
def cholesky(x: TensorType) -> TensorType:
    """The lower factor, from x's lower triangle. The gradient is Hermitian, as x is taken to be."""
    return square("cholesky", x)


lapack(cholesky, "a matrix is not positive definite. Adding a little to its diagonal may help.")(np.linalg.cholesky)


@cholesky.derivative
def _(dy: Any, *, out: Any) -> Any:
    half = over_adjoint(out, mirrored(times(adjoint(out), dy)) * 0.5, upper=False)
    return over_adjoint(out, adjoint(half), upper=False)


@primitive(outputs=["q", "r"])
def qr(x: TensorType, *, complete: bool) -> tuple[TensorType, ...]:
    rows, columns, fewer, dtype = _extents("qr", x)
    inner = rows if complete else fewer
    return _each(x, dtype, rows, inner), _each(x, dtype, inner, columns)


lapack(qr)(lambda x, *, complete: np.linalg.qr(x, "complete" if complete else "reduced"))


@qr.derivative
def _(dq: Any, dr: Any, *, q: Any, r: Any, complete: bool) -> Any:
    dr = full_like(r, value=0) if dr is None else dr
    if complete:
        q, dq = _thinned(q, dq, diagonal(r, offset=0))
        r, dr = (resized(each, q, axes=((-2, -1),)) for each in (r, dr))
    dq = full_like(q, value=0) if dq is None else dq
    lead, d_lead = (resized(each, q, axes=_COLUMNS) for each in (r, dr))
    d_rest = dr - resized(d_lead, r, axes=_COLUMNS) if _may_exceed(r.shape[-1], q.shape[-2]) else None
    if d_rest is not None:  # the columns beyond the leading square are only rotated by q
        dq = dq + times(q, times(r, adjoint(d_rest)))
    inner = mirrored(times(lead, adjoint(d_lead)) - times(adjoint(dq), q))
    dx = _times_inverse_adjoint(dq + times(q, inner), lead)
    return dx if d_rest is None else resized(dx, r, axes=_COLUMNS) + times(q, d_rest)


@primitive(outputs=["u", "s", "vh"])
def svd(x: TensorType, *, full: bool) -> tuple[TensorType, ...]:
    rows, columns, fewer, dtype = _extents("svd", x)
    left, right = (rows, columns) if full else (fewer, fewer)
    return _each(x, dtype, rows, left), _each(x, part_of(dtype), fewer), _each(x, dtype, right, columns)


lapack(svd, _DIVERGED)(lambda x, *, full: _where_finite(lambda x: np.linalg.svd(x, full), x))


@svd.derivative
def _(du: Any, ds: Any, dvh: Any, *, u: Any, s: Any, vh: Any, full: bool) -> Any:
    v, dv = adjoint(vh), None if dvh is None else adjoint(dvh)
    if full:
        (u, du), (v, dv) = _thinned(u, du, s), _thinned(v, dv, s)
    if du is None and dv is None:
        return times(u * as_row(ds, u), adjoint(v))
    du, dv = (full_like(factor, value=0) if d is None else d for factor, d in ((u, du), (v, dv)))
    row, left, right = as_row(s, u), times(adjoint(u), du), times(adjoint(v), dv)
    inner = _plus_diagonal(_over_gaps(_skew(left) * row + swapped(row) * _skew(right), row * row), ds)
    if u.dtype in dtypes.COMPLEX:  # the phase between a left vector and its right one
        inner = inner + where(_on_diagonal(inner), _over(_skew(left) - _skew(right), 4 * row), 0)
    leading = times(u, inner)
    if _may_exceed(u.shape[-2], v.shape[-2]):
        leading = leading + _over(du - times(u, left), row)
    dx = times(leading, adjoint(v))
    return dx + times(u, adjoint(_over(dv - times(v, right), row))) if _may_exceed(v.shape[-2], u.shape[-2]) else dx


@primitive()
def singular_values(x: TensorType) -> TensorType:
    """Largest first."""
    *_, fewer, dtype = _extents("svdvals", x)
    return _each(x, part_of(dtype), fewer)


lapack(singular_values, _DIVERGED)(lambda x: _where_finite(lambda x: [np.linalg.svd(x, compute_uv=False)], x)[0])


@singular_values.derivative
def _(dy: Any, *, x: Any) -> Any:
    u, _, vh = svd(x, full=False)
    return times(u * as_row(dy, u), vh)


@primitive(outputs=["w", "v"])
def eigh(x: TensorType, *, triangle: str) -> tuple[TensorType, ...]:
    """Of the Hermitian matrix that has x's "L" or "U" triangle, in ascending order."""
    return _each(x, part_of(square("eigh", x).dtype), x.shape[-1]), x


@primitive()
def eigvalsh(x: TensorType, *, triangle: str) -> TensorType:
    return _each(x, part_of(square("eigvalsh", x).dtype), x.shape[-1])


def _read_half(x: Array, triangle: str) -> Array:
    return x if np.isfinite(x).all() else (np.tril if triangle == "L" else np.triu)(x)


@lapack(eigh, _DIVERGED)
def _(x: Array, *, triangle: Any) -> Any:
    return _where_finite(lambda x: np.linalg.eigh(x, triangle), _read_half(x, triangle))


@lapack(eigvalsh, _DIVERGED)
def _(x: Array, *, triangle: Any) -> Array:
    return _where_finite(lambda x: [np.linalg.eigvalsh(x, triangle)], _read_half(x, triangle))[0]


@eigh.derivative
def _eigh_gradient(dw: Any, dv: Any, *, w: Any, v: Any) -> Any:
    if dv is None:
        return times(v * as_row(dw, v), adjoint(v))
    return times(v, _plus_diagonal(_over_gaps(_skew(times(adjoint(v), dv)) * 0.5, as_row(w, v)), dw), adjoint(v))


eigvalsh.derivative(lambda dy, *, x, triangle: _eigh_gradient(dy, None, w=None, v=eigh(x, triangle=triangle)[1]))


def _spectrum(call: str, x: TensorType) -> TensorType:
    double = part_of(square(call, x).dtype) is dtypes.float64
    return _each(x, dtypes.complex128 if double else dtypes.complex64, x.shape[-1])


@primitive(outputs=["w", "v"])
def eig(x: TensorType) -> tuple[TensorType, ...]:
    values = _spectrum("eig", x)
    return values, TensorType(x.shape, values.dtype)


@primitive(differentiable=False)
def eigvals(x: TensorType) -> TensorType:
    """Their order may differ from that of `eig`, whose vectors a derivative would need."""
    return _spectrum("eigvals", x)


lapack(eig, _DIVERGED)(lambda x: _where_finite(np.linalg.eig, x))
lapack(eigvals, _DIVERGED)(lambda x: _where_finite(lambda x: [np.linalg.eigvals(x)], x)[0])


@eig.derivative
def _(dw: Any, dv: Any, *, x: Any, w: Any, v: Any) -> Any:
    inner = full_like(v, value=0)
    if dv is not None:
        projected = times(adjoint(v), dv)
        stretch = as_row(diagonal(projected + conjugate(projected), offset=0) * 0.5, v)  # which the unit norm forbids
        inner = _over_gaps(projected - times(adjoint(v), v * stretch), conjugate(as_row(w, v)))
    return cast_like(solve(adjoint(v), times(_plus_diagonal(inner, dw), adjoint(v))), x)


@primitive(outputs=["out", "pivots", "infos"])
def lu(x: TensorType) -> tuple[TensorType, ...]:
    """Both triangles in one matrix, the row swapped in at each step and the first zero pivot, counted from 1."""
    return x, _each(x, dtypes.int32, _extents("lu", x)[2]), _each(x, dtypes.int32)


def _eliminated(x: Array) -> tuple[Array, ...]:
    """For many tiny matrices, where a call for each would cost more than its work. It pivots as LAPACK does."""
    packed, each, pivots = x.copy(), np.arange(len(x)), []
    for step in range(min(x.shape[1:])):
        column = packed[:, step:, step]
        pivots.append(best := step + (np.abs(column.real) + np.abs(column.imag)).argmax(1))
        packed[each, best], packed[:, step] = packed[:, step].copy(), packed[each, best]
        column[:, 1:] /= np.where(column[:, :1] == 0, 1, column[:, :1])
        packed[:, step + 1 :, step + 1 :] -= column[:, 1:, None] * packed[:, step, None, step + 1 :]
    zero = packed.diagonal(0, 1, 2) == 0
    return packed, np.stack(pivots, 1), zero.any(1) * (zero.argmax(1) + 1)


@lapack(lu)
def _(x: Array) -> tuple[Array, ...]:
    try:
        from scipy.linalg import get_lapack_funcs
    except ImportError:
        raise ImportError("lu: this function needs SciPy. Run `pip install scipy`.") from None
    factorise, batch, steps = get_lapack_funcs("getrf", (x,)), x.shape[:-2], min(x.shape[-2:])
    if not x.size:
        return x.copy(), np.zeros((*batch, steps)), np.zeros(batch)
    stack = x.reshape(-1, *x.shape[-2:])
    with blas.one_thread("scipy.linalg._flapack"):
        tiny = len(stack) >= 100 and max(x.shape[-2:]) <= 6
        packed, pivots, infos = _eliminated(stack) if tiny else map(np.array, zip(*map(factorise, stack)))
    return packed.reshape(x.shape), pivots.reshape(*batch, steps) + 1, infos.reshape(batch)


@lu.derivative
def _(dy: Any, *, out: Any, pivots: Any) -> Any:
    top, left = ((-2, -1),), _COLUMNS
    lead, d_lead = (resized(each, pivots, axes=top + left) for each in (out, dy))
    d_lower, d_upper, rest = d_lead, d_lead, []
    if _may_exceed(out.shape[-1], out.shape[-2]):  # the columns of U beyond the leading square
        beyond = resized(dy, pivots, axes=top) - resized(d_lead, out, axes=_COLUMNS)
        rest.append(over_adjoint(lead, beyond, upper=False, unit=True))
        d_lower = d_lead - times(rest[-1], adjoint(resized(out, pivots, axes=top)))
    if _may_exceed(out.shape[-2], out.shape[-1]):  # the rows of L below it
        below = resized(dy, pivots, axes=left) - resized(d_lead, out, axes=_ROWS)
        rest.append(_times_inverse_adjoint(below, lead))
        d_upper = d_lead - times(adjoint(resized(out, pivots, axes=left)), rest[-1])
    # Nothing is divided by the last pivot, so the gradient does not depend on it, and a zero there can be replaced.
    row = positions(lead, axis=lead.ndim - 2, dtype=dtypes.int64)
    last = equal(row + 1, count(row, axes=(lead.ndim - 2,))) & _on_diagonal(lead)
    lead = where(last & equal(lead, scalar_like(lead, value=0)), 1, lead)
    lower, upper = unpacked(lead)
    inner = triangle(times(adjoint(lower), d_lower), diagonal=-1, lower=True)
    inner = inner + triangle(times(d_upper, adjoint(upper)), diagonal=0, lower=False)
    dx = resized(_times_inverse_adjoint(over_adjoint(lead, inner, upper=False, unit=True), lead), out, axes=_BOTH)
    for part in rest:
        dx = dx + resized(part, out, axes=_BOTH)
    return swap_rows(dx, pivots, undo=True)


def unpacked(x: Any) -> tuple[Any, Any]:
    """The lower triangle with ones on its diagonal, and the upper one."""
    return where(_on_diagonal(x), 1, triangle(x, diagonal=-1, lower=True)), triangle(x, diagonal=0, lower=False)


@primitive()
def swap_rows(x: TensorType, pivots: TensorType, *, undo: bool) -> TensorType:
    """Makes the swaps that `lu` lists, or undoes them. The batches are broadcast."""
    types.common_dtype("pivots", dtypes.INDICES, pivots)
    return TensorType((*types.broadcast_shapes("pivots", x.shape[:-2], pivots.shape[:-1]), *x.shape[-2:]), x.dtype)


@swap_rows.reference
def _(x: Array, pivots: Array, *, undo: bool) -> Array:
    rows, steps, batch = x.shape[-2], pivots.shape[-1], types.product(pivots.shape[:-1])
    if steps > rows or ((pivots < 1) | (pivots > rows)).any():
        problem = f"{rows} rows take at most as many pivots, from 1 to {rows}. Pass the pivots that lu() gave."
        raise errors.invalid_argument("pivots", problem)
    order, each = np.tile(np.arange(rows), (batch, 1)), np.arange(batch)
    for step, other in enumerate(pivots.reshape(batch, steps).T - 1):
        order[each, other], order[:, step] = order[:, step].copy(), order[each, other]
    order = (np.argsort(order) if undo else order).reshape(*pivots.shape[:-1], rows, 1)
    return np.take_along_axis(x[(None,) * (order.ndim - x.ndim)], order[(None,) * (x.ndim - order.ndim)], -2)


swap_rows.broadcasts = swap_rows.fallible = True
swap_rows.derivative(lambda dy, *, pivots, undo: swap_rows(dy, pivots, undo=not undo))
