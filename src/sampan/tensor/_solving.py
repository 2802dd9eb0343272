"""Linear systems, inverses and functions of matrices."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sampan._checks import Arguments
from sampan._engine.core import dtypes, errors
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.tensor import scalar
from sampan._engine.core.types import UNKNOWN, common_dtype, same_extent, same_shape
from sampan._engine.ops import factorizations, matrices, solvers
from sampan._engine.ops.basic import stop_gradient, where
from sampan._engine.ops.complex import part_of
from sampan._engine.ops.matrices import adjoint
from sampan._engine.ops.products import swapped
from sampan._engine.ops.pseudoinverse import pseudo_inverse, reciprocals
from sampan.tensor._arguments import as_int, as_tensors, check_choice, known_extent, known_shape
from sampan.tensor._calling import api, unmixed
from sampan.tensor._conversion import to_tensor
from sampan.tensor._creation import eye, zeros
from sampan.tensor._decompositions import check_matrices, svd
from sampan.tensor._promotion import converted, like

if TYPE_CHECKING:
    from sampan.tensor import Tensor


@api
def solve(x: Tensor, y: Tensor, left: bool = True, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The solution of x @ out = y, or of out @ x = y. A y of shape x.shape[:-1], or 1-D, holds vectors."""
    if not left:
        check_matrices("solve", "x", x)
        check_matrices("solve", "y", y)
        return swapped(solvers.solve(swapped(x), swapped(y))).clone()
    if y.ndim == 1 or (same_shape(y._type.shape, x._type.shape[:-1]) and known_shape(y) == known_shape(x)[:-1]):
        return solvers.solve(x, y[..., None])[..., 0]
    return solvers.solve(x, y)


@api
def triangular_solve(
    x: Tensor, y: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """`solve` with one triangle of x or with that triangle's transpose. `unitriangular` takes its diagonal as ones."""
    check_matrices("triangular_solve", "x", x)
    a = swapped(x) if transpose else x
    return solvers.triangular_solve(a, y, upper=bool(upper) != bool(transpose), unit=bool(unitriangular))


@api
def cholesky_solve(x: Tensor, y: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """The solution of A @ out = x, where y is A's Cholesky factor."""
    check_matrices("cholesky_solve", "y", y)
    lower = adjoint(y) if upper else y
    return solvers.over_adjoint(lower, solvers.triangular_solve(lower, x, upper=False, unit=False), upper=False)


@unmixed
@api
def cholesky_inverse(x: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is x."""
    Arguments("cholesky_inverse").require(x.ndim == 2, "the shape of x", list(x.shape), "that of one matrix")
    undone = matrices.inverse(x)  # inverting the product instead would square the condition number
    return undone @ adjoint(undone) if upper else adjoint(undone) @ undone


@api
def lu_solve(b: Tensor, lu: Tensor, pivots: Tensor, trans: str = "N", name: str | None = None) -> Tensor:
    """The solution of A @ out = b, from what `lu` gave for A. "T" transposes A, and "C" also conjugates it."""
    check_choice("lu_solve", "trans", trans, "N", "T", "C")
    check_matrices("lu_solve", "b", b)
    check_matrices("lu_solve", "lu", lu)
    fits = same_shape(pivots._type.shape[-1:], lu._type.shape[-1:])
    Arguments("lu_solve").require(fits, "the shape of pivots", list(pivots.shape), f"[..., {lu.shape[-1]}]")
    if trans == "N":
        half = solvers.triangular_solve(lu, factorizations.swap_rows(b, pivots, undo=False), upper=False, unit=True)
        return solvers.triangular_solve(lu, half, upper=True, unit=False)
    turned = swapped(lu) if trans == "T" else adjoint(lu)
    half = solvers.triangular_solve(turned, b, upper=False, unit=False)
    return factorizations.swap_rows(solvers.triangular_solve(turned, half, upper=True, unit=True), pivots, undo=True)


@unmixed
@api
def pinv(x: Tensor, rcond: float | Tensor = 1e-15, hermitian: bool = False, name: str | None = None) -> Tensor:
    """The Moore-Penrose inverse. Singular values of at most `rcond` times the largest count as zero."""
    check_matrices("pinv", "x", x)
    common_dtype("pinv", dtypes.INEXACT, x._type)
    limit = like("pinv", rcond, scalar(0, part_of(x.dtype)))
    return pseudo_inverse(x, limit, hermitian=bool(hermitian))


@unmixed
@api
def lstsq(
    x: Tensor, y: Tensor, rcond: float | None = None, driver: str | None = None, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest of the solutions that minimise |x @ out - y|, the squared residuals, x's rank and singular values.

    `driver` only says which of the last three are left empty, since each is computed from the SVD.
    """
    check_choice("lstsq", "driver", driver, None, "gels", "gelsy", "gelsd", "gelss")
    require = Arguments("lstsq").require
    alike = x.dtype is y.dtype and x.dtype in (dtypes.float32, dtypes.float64)
    require(alike, "the dtypes of x and y", (x.dtype, y.dtype), "both float32 or both float64")
    fits = x.ndim == y.ndim >= 2 and known_shape(x)[:-1] == known_shape(y)[:-1]
    require(fits, "the shapes of x and y", (list(x.shape), list(y.shape)), "[..., m, n] and [..., m, k]")
    rows, columns = x.shape[-2:]
    if rcond is None:
        rcond = (1e-7 if x.dtype is dtypes.float32 else 1e-15) * max(rows, columns)
    u, values, vh = svd(x)
    limit = like("lstsq", 0.0 if driver == "gels" else rcond, x)
    inverted, dropped = reciprocals(values, limit)
    if x.stop_gradient:
        solution = swapped(vh) @ (inverted[..., None] * (swapped(u) @ y))
    else:  # the same value, with the gradient of the whole inverse: that of the factors fails where values repeat
        u, inverted, vh, whole = *map(stop_gradient, (u, inverted, vh)), pseudo_inverse(x, limit, hermitian=False)
        solution = swapped(vh) @ (inverted[..., None] * (swapped(u) @ y)) + (whole - stop_gradient(whole)) @ y
    pivoted, plain = driver in (None, "gelsy"), driver == "gels"
    has_residuals = rows > columns and not pivoted and (plain or not dropped.any())
    residuals = (x @ solution - y).square().sum(-2) if has_residuals else zeros([0], x.dtype)
    rank = zeros([0], dtypes.int64) if plain else converted((~dropped).sum(-1), dtypes.int32)
    return solution, residuals, rank, zeros([0], x.dtype) if plain or pivoted else values


@unmixed
@api
def matrix_power(x: Tensor, n: int, name: str | None = None) -> Tensor:
    """A square matrix to an integer power, which may be negative."""
    n = as_int("matrix_power", "n", n)
    matrices.square("matrix_power", x._type)
    if n == 0:
        return where(zeros([], dtypes.bool_), x, eye(known_extent(x, -1), dtype=x.dtype))  # still a function of x
    result = base = matrices.inverse(x) if n < 0 else x
    for bit in bin(abs(n))[3:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result.clone() if n == 1 else result


@api
def matrix_exp(x: Any, name: str | None = None) -> Tensor:
    """The exponential of a square matrix, or of a 0-D tensor."""
    x = x if isinstance(x, EngineTensor) else to_tensor(x)
    Arguments("matrix_exp").require(x.dtype.inexact, "the dtype of x", x.dtype, "floating-point or complex")
    return solvers.matrix_exp(x) if x.ndim else x.exp()


@unmixed
@api
def multi_dot(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The product of matrices, in the cheapest order. The first and the last may be vectors."""
    factors = as_tensors("multi_dot", "x", x)
    shapes, last = [factor._type.shape for factor in factors], len(factors) - 1
    ranks = all(len(shape) == 2 or (len(shape) == 1 and at in (0, last)) for at, shape in enumerate(shapes))
    if not (last and ranks and all(same_extent(a[-1], b[0]) for a, b in itertools.pairwise(shapes))):
        listed = [list(shape) for shape in shapes]
        raise errors.invalid_argument("multi_dot", f"x must be a chain of 2 or more matrices, but is {listed}.")
    sizes = [(1, *shapes[0])[-2], *[shape[0] for shape in shapes[1:]], (*shapes[-1], 1)[1]]
    sizes = [max(sizes) + 1 if size == UNKNOWN else size for size in sizes]  # a guess, which only affects the speed

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The multiplications that factors[start:stop] need, and where to cut them."""
        ends, cuts = sizes[start] * sizes[stop], range(start + 1, stop)
        costs = ((cheapest(start, cut)[0] + cheapest(cut, stop)[0] + ends * sizes[cut], cut) for cut in cuts)
        return min(costs, default=(0, start))

    def product(start: int, stop: int) -> Any:
        cut = cheapest(start, stop)[1]
        return factors[start] if cut == start else product(start, cut) @ product(cut, stop)

    return product(0, len(factors))
