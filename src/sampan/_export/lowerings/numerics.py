"""Lowerings of reductions, sorting, linear algebra, spectra and random numbers."""

from __future__ import annotations

from typing import Any

from sampan._engine.core import dtypes
from sampan._engine.core.dtypes import DType
from sampan._engine.core.tensor import OPS
from sampan._engine.core.types import Shape, TensorType
from sampan._engine.ops.basic import cast
from sampan._engine.ops.products import matmul, swapped
from sampan._engine.ops.shapes import along, reshape, subscript
from sampan._export.extents import is_pending
from sampan._export.lowerings.layout import known, listed
from sampan._export.tracer import emit, like, lowers
from sampan._op_names.rows import CODES


def _reduction(type_: str, *names: str) -> None:
    @lowers(*map(OPS.__getitem__, names))
    def _(x: Any, *, axes: Shape, keepdim: bool = True) -> Any:
        if not axes:
            return x
        shape = [1 if at in axes else n for at, n in enumerate(x.shape) if keepdim or at not in axes]
        wide = x if x.dtype.inexact else cast(x, dtype=dtypes.int64)  # in which Paddle gives any sum of integers
        return cast(emit(type_, like(wide, shape), X=wide, dim=axes, keep_dim=keepdim), dtype=x.dtype)


for _name in ("sum", "prod", "max", "min"):
    _reduction(f"reduce_{_name}", f"reduce_{_name}", _name)
_reduction("reduce_mean", "mean")


@lowers(OPS["sum_like"])
def _sum_like(x: Any, like: Any) -> Any:
    """An unknown extent is taken to be x's own. If it turns out to be 1, the reshape fails."""
    spare = x.ndim - like.ndim
    axes = tuple(at for at in range(x.ndim) if at < spare or like.shape[at - spare] == 1 != x.shape[at])
    total, shape = OPS["reduce_sum"](x, axes=axes), like.shape
    if not is_pending(shape):
        return reshape(total, shape=shape)
    return emit("reshape2", TensorType(shape, x.dtype), X=total, ShapeTensor=listed(shape), shape=known(shape))


def _position(type_: str, name: str) -> None:
    @lowers(OPS[name])
    def _(out: TensorType, x: Any, *, axis: int, keepdim: bool, dtype: DType) -> Any:
        x = cast(x, dtype=dtypes.int32) if x.dtype is dtypes.bool_ else x
        found = emit(type_, TensorType(out.shape, dtypes.int64), X=x, axis=axis, keepdims=keepdim, dtype=3)
        return cast(found, dtype=dtype)


_position("arg_max", "argmax")
_position("arg_min", "argmin")


@lowers(OPS["ranking"])
def _ranking(x: Any, *, count: Any, descending: bool) -> Any:
    x = cast(x, dtype=dtypes.int32) if x.dtype is dtypes.bool_ else x
    values = like(x, x.shape if count is None else (*x.shape[:-1], count))
    out = values, TensorType(values.shape, dtypes.int64)
    if count is None:
        return emit("argsort", out, X=x, axis=-1, descending=descending)[1]
    given = {"K": (listed([count]) or [None])[0], "k": known([count], 1)[0]}
    return emit("top_k_v2", out, X=x, axis=-1, largest=descending, sorted=True, **given)[1]


@lowers(OPS["place_of_rank"])
def _place_of_rank(x: Any, *, rank: Any) -> Any:
    return subscript(OPS["ranking"](x, count=None, descending=False), index=along(x.ndim - 1, (rank, rank + 1, 1)))


@lowers(OPS["place_of_mode"])
def _place_of_mode(out: TensorType, x: Any) -> Any:
    return emit("mode", (like(x, out.shape), out), X=x, axis=-1, keepdim=True)[1]


@lowers(OPS["leaders"])
def _leaders(out: TensorType, x: Any, *, axis: int, largest: bool) -> Any:
    return emit("cummax" if largest else "cummin", (x._type, out), x=x, axis=axis, dtype=3)[1]


@lowers(OPS["searchsorted"])
def _searchsorted(out: TensorType, sequence: Any, values: Any, *, right: bool) -> Any:
    return emit("searchsorted", out, SortedSequence=sequence, Values=values, right=right)


@lowers(OPS["isin"])
def _isin(x: Any, members: Any) -> Any:
    same = OPS["equal"](subscript(x, index=along(x.ndim, None)), reshape(members, shape=(-1,)))
    return OPS["max"](same, axes=(x.ndim,), keepdim=False)


lowers(OPS["nonzero"])(lambda out, x: emit("where_index", out, Condition=cast(x, dtype=dtypes.bool_)))
lowers(OPS["progression"])(lambda out, start, stop, step: emit("range", out, Start=start, End=stop, Step=step))
lowers(OPS["cumsum"])(lambda x, *, axis, reverse: emit("cumsum", x._type, X=x, axis=axis, reverse=reverse))
lowers(OPS["cumprod"])(lambda x, *, axis: emit("cumprod", x._type, X=x, dim=axis))
lowers(OPS["logcumsumexp"])(lambda x, *, axis: emit("logcumsumexp", x._type, X=x, axis=axis))


@lowers(OPS["one_hot"])
def _one_hot(ids: Any, *, classes: Any) -> Any:
    depth = {"depth_tensor": (listed([classes]) or [None])[0], "depth": known([classes])[0]}
    return emit("one_hot_v2", TensorType((*ids.shape, classes), dtypes.float32), X=ids, dtype=5, **depth)


# Linear algebra


@lowers(matmul)
def _matmul(out: TensorType, x: Any, y: Any, bias: Any) -> Any:
    shape = (*x.shape[:-1], y.shape[-1]) if y.ndim == 2 else out.shape
    product = emit("matmul_v2", like(x, shape), X=x, Y=y)
    return product if bias is None else product + bias


def direct(name: str, type_: str, *slots: str, **spelling: str) -> None:
    """For an op that Paddle has just so. `spelling` has the legacy name of each attribute that has another."""

    @lowers(OPS[name])
    def _(out: Any, *inputs: Any, **attrs: Any) -> Any:
        return emit(type_, out, **dict(zip(slots, inputs)), **{spelling.get(key, key): attrs[key] for key in attrs})


direct("inverse", "inverse", "Input")
direct("determinant", "determinant", "Input")
direct("cholesky", "cholesky", "X")
direct("triangular_solve", "triangular_solve", "X", "Y", unit="unitriangular")
direct("svd", "svd", "X", full="full_matrices")
direct("eigh", "eigh", "X", triangle="UPLO")
direct("eig", "eig", "X")
direct("eigvals", "eigvals", "X")
direct("gather_tree", "gather_tree", "Ids", "Parents")
direct("viterbi_decode", "viterbi_decode", "Input", "Transition", "Length", bounded="include_bos_eos_tag")
lowers(OPS["qr"])(lambda out, x, *, complete: emit("qr", out, X=x, mode="complete" if complete else "reduced"))
lowers(OPS["singular_values"])(lambda x: OPS["svd"](x, full=False)[1])
lowers(OPS["eigvalsh"])(lambda x, *, triangle: OPS["eigh"](x, triangle=triangle)[0])


@lowers(OPS["solve"])
def _solve(out: TensorType, a: Any, b: Any) -> Any:
    """With one axis less than the matrices, the right-hand sides would be taken for vectors."""
    return emit("solve", out, X=a, Y=subscript(b, index=(None,) * (a.ndim - b.ndim)))


@lowers(OPS["slogdet"])
def _slogdet(x: Any) -> Any:
    if x.dtype.kind == "c":
        return NotImplemented
    both = emit("slogdeterminant", like(x, (2, *x.shape[:-2])), Input=x)
    both = reshape(both, shape=(2, *x.shape[:-2]))
    return subscript(both, index=(1,)), subscript(both, index=(0,))


# Spectra


@lowers(OPS["fft_c2c"])
def _fft_c2c(out: TensorType, x: Any, *, axes: Shape, norm: str, forward: bool) -> Any:
    return emit("fft_c2c", out, X=x, axes=axes, normalization=norm, forward=forward)


@lowers(OPS["fft_r2c"])
def _fft_r2c(out: TensorType, x: Any, *, axes: Shape, norm: str, forward: bool) -> Any:
    return emit("fft_r2c", out, X=x, axes=axes, normalization=norm, forward=forward, onesided=True)


@lowers(OPS["fft_c2r"])
def _fft_c2r(out: TensorType, x: Any, like: Any, *, axes: Shape, norm: str, forward: bool, length: Any) -> Any:
    size = int(like.shape[axes[-1]]) if like is not None else length or 0
    return emit("fft_c2r", out, X=x, axes=axes, normalization=norm, forward=forward, last_dim_size=size)


@lowers(OPS["frame"])
def _frame(out: TensorType, x: Any, *, length: int, hop: int) -> Any:
    columns = like(x, (*x.shape[:-1], length, out.shape[-2]))
    return swapped(emit("frame", columns, X=x, frame_length=length, hop_length=hop, axis=-1))


@lowers(OPS["overlap_add"])
def _overlap_add(out: TensorType, x: Any, *, length: int, hop: int) -> Any:
    return emit("overlap_add", out, X=swapped(x), hop_length=hop, axis=-1)


# Random numbers, which Paddle draws from its own generator


def _drawn(type_: str, shape: Any, dtype: DType, **attrs: Any) -> Any:
    wide = dtypes.float32 if dtype in dtypes.HALVES else dtype
    given = {"ShapeTensorList": listed(shape), "shape": known(shape), "dtype": CODES[wide]}
    return cast(emit(type_, TensorType(shape, wide), **given, **attrs), dtype=dtype)


lowers(OPS["uniform"])(lambda key, *, shape, dtype: _drawn("uniform_random", shape, dtype, min=0, max=1))
lowers(OPS["uniform_like"])(lambda key, like, *, dtype: _drawn("uniform_random", like.shape, dtype, min=0, max=1))
lowers(OPS["normal"])(lambda key, *, shape, dtype: _drawn("gaussian_random", shape, dtype, mean=0, std=1))
lowers(OPS["poisson"])(lambda out, key, rate: emit("poisson", out, X=rate))


@lowers(OPS["integers"])
def _integers(key: Any, *, shape: Any, bound: Any) -> Any:
    return cast(_drawn("uniform_random", shape, dtypes.float64, min=0, max=1) * bound, dtype=dtypes.int64)


@lowers(OPS["permutation"])
def _permutation(key: Any, *, count: Any) -> Any:
    return OPS["ranking"](OPS["uniform"](key, shape=(count,), dtype=dtypes.float64), count=None, descending=False)
