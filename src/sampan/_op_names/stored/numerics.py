"""What stored programs mean by factorizations, spectra, scans and special functions."""

from __future__ import annotations

from typing import Any

from sampan._engine.core import dtypes, errors
from sampan._engine.core.types import Shape
from sampan._engine.ops import (
    factorizations,
    ordering,
    pairwise,
    sampling,
    scans,
    shapes,
    solvers,
    special,
    spectra,
)
from sampan._engine.ops.basic import cast
from sampan._engine.ops.complex import complex_
from sampan._engine.ops.products import swapped
from sampan._engine.ops.shapes import along, reshape, subscript, transpose
from sampan._op_names.legacy import _axis, _chosen
from sampan._op_names.rows import dtype_of, stored

# Matrices

stored("svd", "X -> U S VH")(lambda x, *, full_matrices=False: factorizations.svd(x, full=full_matrices))
stored("eig", "X -> Eigenvalues Eigenvectors")(lambda x: factorizations.eig(x))
stored("eigvals", "X -> Out")(lambda x: factorizations.eigvals(x))
stored("eigh", "X -> Eigenvalues Eigenvectors")(lambda x, *, UPLO="L": factorizations.eigh(x, triangle=UPLO))
stored("qr", "X -> Q R")(lambda x, *, mode="reduced": factorizations.qr(x, complete=mode == "complete"))
stored("slogdeterminant", "Input -> Out")(lambda x: shapes.stack(*solvers.slogdet(x)[::-1], axis=0))


@stored("solve", "X Y -> Out")
def _solve(x: Any, y: Any) -> Any:
    if y.ndim > 1 and y.shape != x.shape[:-1]:
        return solvers.solve(x, y)
    columns = solvers.solve(x, subscript(y, index=along(y.ndim, None)))  # the right-hand sides are vectors
    return subscript(columns, index=along(columns.ndim - 1, 0))


@stored("cholesky", "X -> Out")
def _cholesky(x: Any, *, upper: bool = False) -> Any:
    return swapped(factorizations.cholesky(swapped(x))) if upper else factorizations.cholesky(x)


@stored("triangular_solve", "X Y -> Out")
def _triangular_solve(
    x: Any, y: Any, *, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Any:
    return solvers.triangular_solve(swapped(x) if transpose else x, y, upper=upper != transpose, unit=unitriangular)


@stored("cross", "X Y -> Out")
def _cross(x: Any, y: Any, *, dim: int = 9) -> Any:
    """9 stands for the first axis of three elements."""
    axis = x.shape.index(3) if dim == 9 else _axis(dim, x.ndim)
    a, b = (shapes.unbind(each, axis=axis) for each in (x, y))
    return shapes.stack(*[a[at - 2] * b[at - 1] - a[at - 1] * b[at - 2] for at in range(3)], axis=axis)


# Spectra


def _transform(x: Any, axes: Shape, normalization: str, forward: bool) -> dict[str, Any]:
    return {"axes": tuple(_axis(axis, x.ndim) for axis in axes), "norm": normalization, "forward": forward}


@stored("fft_c2c", "X -> Out")
def _fft_c2c(x: Any, *, axes: Shape, normalization: str, forward: bool) -> Any:
    return spectra.fft_c2c(x, **_transform(x, axes, normalization, forward))


@stored("fft_r2c", "X -> Out")
def _fft_r2c(x: Any, *, axes: Shape, normalization: str, forward: bool, onesided: bool) -> Any:
    if not onesided:
        x = cast(x, dtype=dtypes.complex128 if x.dtype is dtypes.float64 else dtypes.complex64)
    return (spectra.fft_r2c if onesided else spectra.fft_c2c)(x, **_transform(x, axes, normalization, forward))


@stored("fft_c2r", "X -> Out")
def _fft_c2r(x: Any, *, axes: Shape, normalization: str, forward: bool, last_dim_size: int = 0) -> Any:
    return spectra.fft_c2r(x, None, length=last_dim_size or None, **_transform(x, axes, normalization, forward))


def _reversed(x: Any, axis: int) -> Any:
    """Frames along the first axis are those along the last, with all the axes in reverse."""
    return x if axis else transpose(x, perm=tuple(range(x.ndim))[::-1])


@stored("frame", "X -> Out")
def _frame(x: Any, *, frame_length: int, hop_length: int, axis: int = -1) -> Any:
    return _reversed(swapped(spectra.frame(_reversed(x, axis), length=frame_length, hop=hop_length)), axis)


@stored("overlap_add", "X -> Out")
def _overlap_add(x: Any, *, hop_length: int, axis: int = -1) -> Any:
    frames = swapped(_reversed(x, axis))
    return _reversed(spectra.overlap_add(frames, length=frames.shape[-1], hop=hop_length), axis)


# Along an axis


@stored("kthvalue", "X -> Out ~Indices")
def _kthvalue(x: Any, *, k: int = 1, axis: int = -1, keepdim: bool = False) -> Any:
    def find(rows: Any) -> Any:
        return subscript(ordering.ranking(rows, count=k, descending=False), index=along(x.ndim - 1, (k - 1, k, 1)))

    return _chosen("kthvalue", x, axis, find, keepdim)


stored("mode", "X -> Out ~Indices")(
    lambda x, *, axis=-1, keepdim=False: _chosen("mode", x, axis, ordering.place_of_mode, keepdim)
)


def _running(type_: str) -> None:
    @stored(type_, "x -> out ~indices")
    def _(x: Any, *, axis: int = -1, dtype: Any = 3) -> Any:
        largest = type_ == "cummax"
        values, places = _chosen(type_, x, axis, lambda rows: scans.leaders(rows, axis=x.ndim - 1, largest=largest))
        return values, cast(places, dtype=dtype_of(dtype))


_running("cummax")
_running("cummin")


@stored("logcumsumexp", "X -> Out")
def _logcumsumexp(
    x: Any, *, axis: int = -1, flatten: bool = False, exclusive: bool = False, reverse: bool = False
) -> Any:
    if exclusive or reverse:
        raise errors.unimplemented("logcumsumexp", "exclusive and reverse are not supported.")
    x, axis = (reshape(x, shape=(-1,)), 0) if flatten else (x, _axis(axis, x.ndim))
    return scans.logcumsumexp(x, axis=axis)


# Special functions


def _bessel(type_: str) -> None:
    stored(type_, "x -> out")(lambda x: special.bessel(x, order=int(type_[1]), scaled=type_.endswith("e")))


for _type in ("i0", "i0e", "i1", "i1e"):
    _bessel(_type)
stored("digamma", "X -> Out")(lambda x: special.polygamma(x, n=0))
stored("complex", "X Y -> Out")(lambda x, y: complex_(x, y))
stored("poisson", "X Key? -> Out", differentiable=False)(lambda x, key: sampling.poisson(key, x))
stored("polygamma", "x -> out")(lambda x, *, n: special.polygamma(x, n=n))
stored("nextafter", "x y -> out", differentiable=False)(lambda x, y: pairwise.nextafter(x, y))
