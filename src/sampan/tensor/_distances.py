"""Distances, condition numbers and covariance."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from sampan._checks import Arguments
from sampan._engine.core import dtypes
from sampan._engine.core.types import common_dtype, same_shape
from sampan._engine.ops import checks, matrices
from sampan._engine.ops.complex import complex_, conjugate, real_part
from sampan._engine.ops.products import swapped
from sampan.tensor._arguments import check_choice, known_extent, known_shape
from sampan.tensor._calling import api, unmixed
from sampan.tensor._creation import zeros
from sampan.tensor._decompositions import check_matrices, svdvals
from sampan.tensor._products import matrix_norm, vector_norm
from sampan.tensor._promotion import converted

if TYPE_CHECKING:
    from sampan.tensor import Tensor

_MODES = ("use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")
_FEW_ROWS = 25


@api
def dist(x: Tensor, y: Tensor, p: float = 2, name: str | None = None) -> Tensor:
    """The p-norm of x - y, over all its elements."""
    return vector_norm(x - y, p)


@unmixed
@api
def cdist(
    x: Tensor, y: Tensor, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """The p-norm distance from each row of x to each row of y. For p = 2 and many rows, a matrix product finds it."""
    check_choice("cdist", "compute_mode", compute_mode, *_MODES)
    require, shapes = Arguments("cdist").require, (list(x.shape), list(y.shape))
    fits = min(x.ndim, y.ndim) >= 2 and known_extent(x, -1) == known_extent(y, -1)
    require(fits, "the shapes of x and y", shapes, "[..., m, d] and [..., n, d]", AssertionError)
    require(p >= 0, "p", p, "zero or more", AssertionError)
    by_size = p == 2 and compute_mode == _MODES[0] and max(known_extent(x, -2), known_extent(y, -2)) > _FEW_ROWS
    if by_size or (p == 2 and compute_mode == _MODES[1]):
        squares = (x * -2) @ swapped(y) + y.square().sum(-1)[..., None, :] + x.square().sum(-1, keepdim=True)
        return squares.masked_fill(squares <= 0, 0).sqrt()  # the mask also stops the root's infinite slope at 0
    return vector_norm(x[..., None, :] - y[..., None, :, :], p, -1)


@api
def cond(x: Tensor, p: float | str | None = None, name: str | None = None) -> Tensor:
    """The condition number in one of the norms of `matrix_norm`, by default the spectral one."""
    check_matrices("cond", "x", x)
    check_choice("cond", "p", p, None, "fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)
    if not (known_extent(x, -1) and known_extent(x, -2)):
        return zeros(known_shape(x)[:-2], x.dtype)
    if p is not None and p not in (2, -2):
        return matrix_norm(x, p) * matrix_norm(matrices.inverse(x), p)
    values = svdvals(x)
    return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]


@api
def vecdot(x: Tensor, y: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The sum of conj(x) * y along an axis."""
    return (conjugate(x) * y).sum(axis)


@api
def matrix_transpose(x: Tensor, name: str | None = None) -> Tensor:
    """A view with the last two axes swapped."""
    check_matrices("matrix_transpose", "x", x)
    return swapped(x)


def _weights(name: str, weights: Tensor, rows: Tensor) -> Tensor:
    fits = same_shape(weights._type.shape, rows._type.shape[1:])
    Arguments("cov").require(fits, f"the shape of {name}", list(weights.shape), str(list(rows.shape[1:])))
    whole = name == "fweights"
    valid = (weights >= 0) & (weights == weights.floor()) if whole else weights >= 0
    problem = f"{name} must be {'whole numbers, ' * whole}zero or more."
    return checks.checked(converted(weights, rows.dtype), valid, call="cov", problem=problem)


@unmixed
@api
def cov(
    x: Tensor, rowvar: bool = True, ddof: bool = True, fweights: Tensor | None = None, aweights: Tensor | None = None,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """The covariance matrix of x's rows, or columns. `fweights` repeats observations and `aweights` rates them."""
    Arguments("cov").require(x.ndim in (1, 2), "the shape of x", list(x.shape), "1-D or 2-D")
    common_dtype("cov", dtypes.INEXACT, x._type)
    rows = x[None] if x.ndim == 1 else x if rowvar or x._type.shape[0] == 1 else swapped(x)
    weights = None if fweights is None else _weights("fweights", fweights, rows)
    ratings = None if aweights is None else _weights("aweights", aweights, rows)
    if ratings is not None:
        weights = ratings if weights is None else weights * ratings
    if weights is None:
        centred = rows - rows.mean(1, keepdim=True)
        return (centred @ matrices.adjoint(centred) / max(known_extent(rows, 1) - ddof, 0)).squeeze()
    total = weights.sum()
    total = checks.checked(total, total != 0, call="cov", problem="the weights must not all be zero.")
    centred = rows - (rows * weights).sum(1, keepdim=True) / total
    freedom = total - (ddof if ratings is None else (weights * ratings).sum() / total * ddof)
    return ((centred * weights) @ matrices.adjoint(centred) / real_part(freedom).clip(min=0)).squeeze()


@api
def corrcoef(x: Tensor, rowvar: bool = True, name: str | None = None) -> Tensor:
    """The matrix of Pearson's correlations between x's rows, or columns."""
    covariance = cov(x, rowvar)
    if covariance.ndim == 0:
        return covariance / covariance
    spread = real_part(matrices.diagonal(covariance, offset=0)).sqrt()
    result = covariance / spread[:, None] / spread
    if result.dtype.kind == "c":
        return complex_(result.real().clip(-1, 1), result.imag().clip(-1, 1))
    return result.clip(-1, 1)
