"""Copies of a tensor with one part replaced, and the matrices that are made around a diagonal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sampan._engine import ops
from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.dispatch import apply
from sampan._engine.core.tensor import Chain, Number
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.ops import basic, matrices, ordering, shapes
from sampan._engine.ops.extents import fill_like
from sampan.tensor._arguments import Ints, as_axis, as_int, check_choice, known_extent
from sampan.tensor._calling import api, inplace
from sampan.tensor._conversion import to_tensor
from sampan.tensor._creation import diag, zeros
from sampan.tensor._gathering import put_along_axis
from sampan.tensor._points import fitted, picked
from sampan.tensor._promotion import converted
from sampan.tensor._shapes import flatten, permuted, slicing

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "diagonal_scatter", "masked_scatter", "masked_scatter_", "scatter_add", "scatter_add_", "scatter_reduce",
    "select_scatter", "slice_scatter",
]  # fmt: skip


def _seen(x: Any, chain: Chain) -> types.Shape:
    return shapes.seen_through(x._type, chain).shape


def _plane(call: str, rank: int, dim1: int, dim2: int, error: Any) -> list[int]:
    """The order of axes that puts two of them last."""
    pair = [as_int(call, "an axis", dim) for dim in (dim1, dim2)]
    if not all(-rank <= dim < rank for dim in pair) or (dim1 - dim2) % rank == 0:
        raise error(call, f"{dim1} and {dim2} must be distinct axes of a tensor that has {rank}.")
    pair = [dim % rank for dim in pair]
    return [axis for axis in range(rank) if axis not in pair] + pair


def _failed(call: str, problem: str) -> AssertionError:
    return AssertionError(f"{call}: {problem}")


def _on_diagonal(call: str, x: Tensor, y: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    perm, offset = tuple(_plane(call, x.ndim, dim1, dim2, _failed)), as_int(call, "offset", offset)
    chain = ((ops.transpose, (("perm", perm),)), (matrices.diagonal, (("offset", offset),)))
    if not types.same_shape(room := _seen(x, chain), y._type.shape):
        raise _failed(call, f"y must have the diagonal's shape, {list(room)}, but has {list(y.shape)}.")
    types.common_dtype(call, dtypes.ALL, x._type, y._type)
    return ops.replace_view(x, y, chain=chain)


@api
def fill_diagonal_tensor(
    x: Tensor, y: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, name: str | None = None
) -> Tensor:
    """A copy with `y` where `diagonal` would read."""
    return _on_diagonal("fill_diagonal_tensor", x, y, offset, dim1, dim2)


@api
def diagonal_scatter(
    x: Tensor, y: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Tensor:
    """A copy with `y` where `diagonal` would read."""
    return _on_diagonal("diagonal_scatter", x, y, offset, axis1, axis2)


@api
def diag_embed(input: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices of zeros along two axes of the result, with each vector of the last axis on a diagonal."""
    x: Any = input if isinstance(input, EngineTensor) else to_tensor(input)
    beyond = x.ndim and not all(-x.ndim - 1 <= as_int("diag_embed", "an axis", dim) <= x.ndim for dim in (dim1, dim2))
    perm = _plane("diag_embed", x.ndim + 1, dim1, dim2, errors.out_of_range if beyond else errors.invalid_argument)
    offset = as_int("diag_embed", "offset", offset)
    extents = [known_extent(x, axis) for axis in range(x.ndim)]
    empty = zeros([*extents[:-1], *[extents[-1] + abs(offset)] * 2], x.dtype)
    result = ops.replace_view(empty, x, chain=((matrices.diagonal, (("offset", offset),)),))
    return result if perm == sorted(perm) else ops.copy(permuted(result, list(map(perm.index, sorted(perm)))))


@api
def diagflat(x: Tensor, offset: int = 0, name: str | None = None) -> Tensor:
    """A matrix of zeros with all the elements of `x` on a diagonal."""
    return diag(flatten(x), offset)


@api
def select_scatter(x: Tensor, values: Tensor, axis: int, index: int, name: str | None = None) -> Tensor:
    """A copy with `values` at one position along an axis."""
    at = shapes.along(as_axis("select_scatter", axis, x.ndim), as_int("select_scatter", "index", index))
    chain = ((ops.subscript, (("index", at),)),)
    if not types.same_shape(room := _seen(x, chain), values._type.shape):
        raise RuntimeError(f"select_scatter: values must have shape {list(room)}, but have {list(values.shape)}.")
    return ops.replace_view(x, converted(values, x.dtype), chain=chain)


@api
def slice_scatter(
    x: Tensor, value: Tensor, axes: Sequence[int], starts: Ints, ends: Ints, strides: Ints, name: str | None = None
) -> Tensor:
    """A copy with `value`, which may broadcast, where `strided_slice` would read."""
    chain = ((ops.subscript, (("index", slicing("slice_scatter", x, axes, starts, ends, strides)),)),)
    return ops.replace_view(x, fitted("slice_scatter", converted(value, x.dtype), _seen(x, chain)), chain=chain)


@api
def masked_scatter(x: Tensor, mask: Tensor, value: Tensor, name: str | None = None) -> Tensor:
    """A copy with the elements of `value`, one after another, wherever the mask is true."""
    if mask.dtype is not dtypes.bool_ or value.dtype is not x.dtype:
        raise _failed(
            "masked_scatter", f"{x._type} needs a bool mask and like values, not {mask._type} and {value._type}."
        )
    shape = types.broadcast_shapes("masked_scatter", x._type.shape, mask._type.shape)
    chosen = fill_like(mask, x) if shape == x._type.shape else ops.expand(mask, shape=shape)
    turns = ordering.cumsum(converted(flatten(chosen), dtypes.int64), axis=0, reverse=False)
    supply = ops.concat(zeros([1], x.dtype), flatten(value), axis=0)  # the zero stands in until the first turn
    try:
        drawn = picked("masked_scatter", supply, [turns])
    except ValueError:
        raise _failed("masked_scatter", f"the mask asks for more than the {value._type.size} values given.") from None
    return apply(basic.select, (chosen, shapes.reshape_like(drawn, chosen), x))


@api
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor | Number) -> Tensor:
    """PyTorch's form of `put_along_axis` with reduce="add"."""
    return put_along_axis(input, index, src, dim, "add", True, False)


@api
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor | Number, reduce: str, *, include_self: bool = True
) -> Tensor:
    """PyTorch's form of `put_along_axis`. `reduce` is "sum", "prod", "mean", "amax" or "amin"."""
    check_choice("scatter_reduce", "reduce", reduce, "sum", "prod", "mean", "amax", "amin", "add", "mul", "multiply")
    return put_along_axis(
        input, index, src, dim, {"sum": "add", "prod": "mul"}.get(reduce, reduce), include_self, False
    )


fill_diagonal_tensor_ = inplace(fill_diagonal_tensor)
masked_scatter_, scatter_add_ = inplace(masked_scatter), inplace(scatter_add)
