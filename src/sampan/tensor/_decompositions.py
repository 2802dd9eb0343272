"""Matrix factorisations, and what is read off them. Each works on a batch, over the last two axes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sampan._checks import Arguments
from sampan._engine.core import dtypes, errors
from sampan._engine.core.types import same_shape
from sampan._engine.ops import factorizations, solvers
from sampan._engine.ops.basic import positions
from sampan._engine.ops.matrices import adjoint, diagonal, resized
from sampan._engine.ops.products import swapped
from sampan.framework.dtype import finfo
from sampan.tensor._arguments import as_int, check_choice, known_extent
from sampan.tensor._calling import api, unmixed
from sampan.tensor._creation import eye, zeros
from sampan.tensor._joining import stack
from sampan.tensor._promotion import converted, like
from sampan.tensor._sampling import randn

if TYPE_CHECKING:
    from sampan.tensor import Tensor


def check_matrices(call: str, name: str, x: Tensor, error: type[Exception] = ValueError) -> None:
    Arguments(call).require(x.ndim >= 2, f"the shape of {name}", list(x.shape), "that of matrices", error)


@api
def cholesky(x: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """The lower or the upper factor of a positive definite matrix, of which only that triangle is read."""
    square = x.ndim >= 2 and same_shape(x._type.shape[-1:], x._type.shape[-2:-1])
    Arguments("cholesky").require(square, "the shape of x", list(x.shape), "that of square matrices", AssertionError)
    return adjoint(factorizations.cholesky(adjoint(x))).clone() if upper else factorizations.cholesky(x)


@api
def qr(x: Tensor, mode: str = "reduced", name: str | None = None) -> Any:
    """Q and R. Q is square in mode "complete", and mode "r" gives R alone."""
    check_choice("qr", "mode", mode, "reduced", "complete", "r")
    q, r = factorizations.qr(x, complete=mode == "complete")
    return r if mode == "r" else (q, r)


@api
def svd(
    x: Tensor, full_matrices: bool = False, name: str | None = None, *, out: tuple[Tensor, ...] | None = None
) -> tuple[Tensor, ...]:
    """U, S and VH, with x = U @ diag(S) @ VH and the largest singular value first."""
    return tuple(factorizations.svd(x, full=bool(full_matrices)))


@api
def svdvals(x: Tensor, name: str | None = None) -> Tensor:
    """The singular values, largest first."""
    return factorizations.singular_values(x)


@api
def eig(x: Tensor, name: str | None = None) -> tuple[Tensor, ...]:
    """The eigenvalues and the right eigenvectors, as columns of unit length. Both are complex."""
    return tuple(factorizations.eig(x))


@api
def eigvals(x: Tensor, name: str | None = None) -> Tensor:
    """The eigenvalues, as complex numbers."""
    check_matrices("eigvals", "x", x)
    turned = swapped(x)  # which gives them in Paddle's order
    return factorizations.eigvals(turned) if x.stop_gradient else factorizations.eig(turned)[0]


@api
def eigh(x: Tensor, UPLO: str = "L", name: str | None = None) -> tuple[Tensor, ...]:
    """Ascending eigenvalues, and eigenvectors, of the Hermitian matrix that has x's lower or upper triangle."""
    check_choice("eigh", "UPLO", UPLO, "L", "U")
    return tuple(factorizations.eigh(x, triangle=UPLO))


@api
def eigvalsh(x: Tensor, UPLO: str = "L", name: str | None = None) -> Tensor:
    """The eigenvalues that `eigh` gives."""
    check_choice("eigvalsh", "UPLO", UPLO, "L", "U")
    return factorizations.eigvalsh(x, triangle=UPLO)


@api
def lu(x: Tensor, pivot: bool = True, get_infos: bool = False, name: str | None = None) -> tuple[Tensor, ...]:
    """L and U packed in one matrix, the pivots and, if asked, where U first has a zero pivot. Needs SciPy."""
    if not pivot:
        raise errors.invalid_argument("lu", "pivot=False is not available on the CPU.")
    return tuple(factorizations.lu(x))[: 3 if get_infos else 2]


@api
def lu_unpack(
    x: Tensor, y: Tensor, unpack_ludata: bool = True, unpack_pivots: bool = True, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """P, L and U from the two results of `lu`. What is not asked for is empty."""
    check_matrices("lu_unpack", "x", x)
    Arguments("lu_unpack").require(y.ndim >= 1, "the shape of y", list(y.shape), "that of vectors of pivots")
    permutation, lower, upper = (zeros([0], x.dtype) for _ in range(3))
    if unpack_pivots:
        rows = positions(x, axis=x.ndim - 2, dtype=dtypes.int64)
        permutation = factorizations.swap_rows(converted(rows == swapped(rows), x.dtype), y, undo=True)
    if unpack_ludata:
        middle = diagonal(x, offset=0)
        lower = factorizations.unpacked(resized(x, middle, axes=((-1, -1),)))[0]
        upper = resized(x, middle, axes=((-2, -1),)).triu()
    return permutation, lower, upper


@api
def det(x: Tensor, name: str | None = None) -> Tensor:
    """The determinant."""
    return solvers.determinant(x)


@api
def slogdet(x: Tensor, name: str | None = None) -> Tensor:
    """The determinant's sign and the logarithm of its magnitude, stacked along a new first axis."""
    size, sign = solvers.slogdet(x)
    return stack([sign, converted(size, x.dtype)])


@api
def matrix_rank(
    x: Tensor, tol: float | Tensor | None = None, hermitian: bool = False, atol: float | Tensor | None = None,
    rtol: float | Tensor | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """How many singular values exceed `tol`, or both `atol` and `rtol` times the largest. The default is rounding."""
    if tol is not None and (atol is not None or rtol is not None):
        raise errors.invalid_argument("matrix_rank", "tol cannot be given together with atol or rtol.")
    values = eigvalsh(x.detach()).abs() if hermitian else svdvals(x.detach())
    if tol is not None:
        return (values > like("matrix_rank", tol, values)[..., None]).sum(-1)
    if not min(known_extent(x, -2), known_extent(x, -1)):
        return (values > 0).sum(-1)
    floor, largest = like("matrix_rank", 0.0 if atol is None else atol, values), values.max(-1)
    if rtol is None:  # a positive atol replaces the default
        relative = (largest * (finfo(values.dtype).eps * max(x.shape[-2:]))) * converted(floor <= 0, values.dtype)
    else:
        relative = largest * like("matrix_rank", rtol, values)
    return (values > relative.maximum(floor)[..., None]).sum(-1)


@unmixed
def _reflected(call: str, x: Tensor, tau: Tensor) -> Tensor:
    require, shapes = Arguments(call).require, (list(x.shape), list(tau.shape))
    require(x.dtype is tau.dtype, "the dtypes of x and tau", (x.dtype, tau.dtype), "equal", AssertionError)
    fits = x.ndim >= 2 and same_shape(x._type.shape[:-2], tau._type.shape[:-1]) and tau.ndim
    fits = fits and known_extent(x, -2) >= known_extent(x, -1) >= known_extent(tau, -1)
    require(fits, "the shapes of x and tau", shapes, "[..., m, n] and [..., k], with m >= n >= k", AssertionError)
    # The product of the reflections is I - V T V*, where T is the solution of a small triangular system.
    vectors, scales = factorizations.unpacked(x[..., : tau.shape[-1]])[0], tau[..., None]
    tops = adjoint(resized(vectors, x, axes=((-2, -1),)))
    mixed = solvers.triangular_solve(scales * (adjoint(vectors) @ vectors), scales * tops, upper=True, unit=True)
    return eye(x.shape[-2], x.shape[-1], x.dtype) - vectors @ mixed


@api
def householder_product(x: Tensor, tau: Tensor, name: str | None = None) -> Tensor:
    """The leading columns of the product of the reflections I - tau v v*, whose v lie below x's diagonal."""
    return _reflected("householder_product", x, tau)


@unmixed
@api
def ormqr(
    x: Tensor, tau: Tensor, y: Tensor, left: bool = True, transpose: bool = False, name: str | None = None
) -> Tensor:
    """y multiplied, from the left or the right, by `householder_product(x, tau)` or by its transpose."""
    q = _reflected("ormqr", x, tau)
    q = swapped(q) if transpose else q
    first, second = (q, y) if left else (y, q)
    fits = y.ndim == x.ndim and y.dtype is x.dtype and known_extent(first, -1) == known_extent(second, -2)
    Arguments("ormqr").require(fits, "y", y._type, f"fit to be multiplied with Q, a {q._type}", AssertionError)
    return first @ second


@unmixed
def _low_rank(call: str, x: Tensor, rank: int | None, rounds: int) -> tuple[Tensor, Tensor, Tensor]:
    """Subspace iteration from random vectors (Halko, Martinsson and Tropp, 2011)."""
    fewer = min(known_extent(x, -2), known_extent(x, -1))
    rank, rounds = min(6, fewer) if rank is None else as_int(call, "q", rank), as_int(call, "niter", rounds)
    Arguments(call).require(0 <= rank <= fewer, "q", rank, f"from 0 to {fewer}")
    Arguments(call).non_negative("niter", rounds)
    basis = qr(x @ randn([x.shape[-1], rank], x.dtype))[0]
    for _ in range(rounds):
        basis = qr(x @ qr(adjoint(x) @ basis)[0])[0]
    u, s, vh = svd(adjoint(basis) @ x)
    return basis @ u, s, adjoint(vh).clone()


@api
def svd_lowrank(
    x: Tensor, q: int | None = None, niter: int = 2, M: Tensor | None = None, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """A randomised estimate of the q leading singular triples of x - M: U, S and V, which is not transposed."""
    check_matrices("svd_lowrank", "x", x)
    return _low_rank("svd_lowrank", x if M is None else x - M, q, niter)


@api
def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of rows of observations, by default less their mean. V's columns are the principal directions."""
    check_matrices("pca_lowrank", "x", x)
    return _low_rank("pca_lowrank", x - x.mean(-2, keepdim=True) if center else x, q, niter)
