"""Ops that make other sequences of their operand's rows. Most results' shapes depend on the offsets' values.

NumPy works out which rows to take. That index is kept for the gradient, whose shapes are then all known.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan._engine.core import errors
from sampan._engine.core.op import Op
from sampan._engine.core.types import UNKNOWN, Array, Shape, TensorType
from sampan._engine.ops.basic import cast, where
from sampan._engine.ops.rows import add_rows, take_rows
from sampan._engine.ops.shapes import concat, expand, reshape, transpose
from sampan._op_names.stored.layers import _unfold
from sampan.fluid._sequences.indices import check, check_lengths, filled, integers, ranges, rows_of, running, with_row
from sampan.fluid._sequences.table import Names, on_numpy, sequence_op
from sampan.fluid._slack import room_for


def _regrouped(*_: Any, **__: Any) -> tuple[TensorType, TensorType]:
    return integers(UNKNOWN), integers(UNKNOWN)


def _gathers(op: Op) -> Op:
    op.derivative(lambda dy, *, x, Index: add_rows(dy, Index, x))
    return op


def _merged(x: Any) -> Any:
    return reshape(x, shape=(x.shape[0] * x.shape[1], *x.shape[2:]))


@on_numpy(lambda offsets, _, *, steps: (integers(offsets.shape[0] - 1, steps), integers(offsets.shape[0] - 1)), "a b")
def _padding(offsets: Array, like: Array, *, steps: int) -> Any:
    lengths = check("sequence_pad", offsets, len(like))
    longest = lengths.max(initial=0)
    if 0 <= steps < longest:
        raise errors.invalid_argument("sequence_pad", f"maxlen is {steps}, but a sequence has {longest} rows.")
    step = np.arange(longest if steps < 0 else steps)
    return np.where(step < lengths[:, None], offsets[:-1, None] + step, len(like)), lengths


@sequence_op("sequence_pad", "X PadValue XLoD -> Out Length ~Index", lambda X: X[:-1], roomy="X ->")
def _pad(x: Any, value: Any, offsets: Any, *, padded_length: int = -1) -> Any:
    if value._type.size not in (1, math.prod(x.shape[1:])):
        problem = f"pad_value must be one number or one row of {list(x.shape[1:])}, but is {list(value.shape)}."
        raise errors.invalid_argument("sequence_pad", problem)
    shape, (index, lengths) = (1, *x.shape[1:]), _padding(offsets, x, steps=padded_length)
    row = expand(reshape(value, shape=(1,) * x.ndim if value._type.size == 1 else shape), shape=shape)
    return take_rows(concat(x, cast(row, dtype=x.dtype), axis=0), index), lengths, index


_pad.derivative(lambda dy, *, x, Index: rows_of(add_rows(dy, Index, with_row(x)), 0, x.shape[0]))


def _unpadded(lengths: TensorType, like: TensorType, *, rows: int, roomy: bool) -> tuple[TensorType, TensorType]:
    return integers(rows), integers(like.shape[0] + 1)


@on_numpy(_unpadded, "rows offsets")
def _unpadding(lengths: Array, like: Array, *, rows: int, roomy: bool) -> Any:
    lengths = check_lengths("sequence_unpad", lengths, *like.shape[:2])
    index = ranges(np.arange(len(like)) * like.shape[1], lengths)
    rows = rows if rows != UNKNOWN else room_for(len(index)) if roomy else len(index)
    return index.take(np.arange(rows), mode="clip"), running(lengths)


@sequence_op(
    "sequence_unpad", "X Length Like? -> Out ~Index NewLoD", lambda Like, new: Like or new, roomy="Like -> Out"
)
def _unpad(x: Any, lengths: Any, like: Any, *, roomy: bool = False) -> Any:
    """`like`, which no file has, is sequences of these very lengths. It tells the result's shape beforehand."""
    if x.ndim < 2:
        raise errors.invalid_argument("sequence_unpad", f"x must be [batch, steps, ...], but is {list(x.shape)}.")
    index, offsets = _unpadding(lengths, x, rows=UNKNOWN if like is None else like.shape[0], roomy=roomy)
    return take_rows(_merged(x if x.ndim > 2 else reshape(x, shape=(*x.shape, 1))), index), index, offsets


@_unpad.derivative
def _(dy: Any, *, x: Any, Index: Any) -> Any:
    return reshape(add_rows(dy, Index, filled(x, 0, x.shape[0] * x.shape[1], *dy.shape[1:])), shape=x.shape)


@on_numpy(_regrouped, "rows offsets")
def _repeating(like: Array, own: Array | None, other: Array) -> Any:
    own, counts = np.arange(len(like) + 1) if own is None else own, np.diff(other)
    lengths = check("sequence_expand", own, len(like))
    if len(lengths) != len(counts):
        problem = f"x has {len(lengths)} sequences, or rows, but y has {len(counts)} sequences at ref_level."
        raise errors.invalid_argument("sequence_expand", problem)
    lengths = np.repeat(lengths, counts)
    return ranges(np.repeat(own[:-1], counts), lengths), running(lengths)


def _reference_level(X: Names, Y: Names, attrs: dict[str, Any], call: str) -> dict[str, Sequence[str]]:
    if len(X) > 1 or not -1 <= (level := attrs.get("ref_level", -1)) < len(Y):
        problem = f"x may have one level and ref_level must be one of y's, but they have {len(X)} and {len(Y)}."
        raise errors.invalid_argument(call, problem)
    return {"XLoD": X, "YLoD": [Y[level]]}


@_gathers
@sequence_op(
    "sequence_expand", "X Y XLoD? YLoD -> Out ~Index NewLoD", lambda X, new: X and new, roomy="Y ->",
    picks=_reference_level,
)  # fmt: skip
def _(x: Any, like: Any, own: Any, other: Any) -> Any:
    index, offsets = _repeating(x, own, other)
    return take_rows(x, index), index, offsets


@on_numpy(_regrouped, "rows offsets")
def _slicing(offsets: Array, like: Array, skips: Array, counts: Array) -> Any:
    lengths, skips, counts = check("sequence_slice", offsets, len(like)), skips.ravel(), counts.ravel()
    if not len(lengths) == len(skips) == len(counts) or ((skips < 0) | (counts < 0) | (skips + counts > lengths)).any():
        problem = f"offset {skips.tolist()} and length {counts.tolist()} do not fit the lengths {lengths.tolist()}."
        raise errors.invalid_argument("sequence_slice", problem)
    return ranges(offsets[:-1] + skips, counts), running(counts)


@_gathers
@sequence_op("sequence_slice", "X Offset Length XLoD -> Out ~Index NewLoD", lambda new: new, roomy="X ->")
def _(x: Any, skips: Any, counts: Any, offsets: Any) -> Any:
    index, offsets = _slicing(offsets, x, skips, counts)
    return take_rows(x, index), index, offsets


@on_numpy(lambda *all_, heights: (integers(sum(heights)), all_[0]), "rows offsets")
def _weaving(*offsets: Array, heights: tuple[int, ...]) -> Any:
    lengths = [check("sequence_concat", each, height) for each, height in zip(offsets, heights)]
    if len(counts := {len(each) for each in lengths}) > 1:
        raise errors.invalid_argument("sequence_concat", f"the inputs have {sorted(counts)} sequences, not as many.")
    starts = [each[:-1] + base for each, base in zip(offsets, running(np.array(heights)))]
    return ranges(np.stack(starts, 1).ravel(), np.stack(lengths, 1).ravel()), running(np.sum(lengths, 0))


@sequence_op("sequence_concat", "X* XLoD* -> Out NewLoD", lambda X, new: X[:-1] + new)
def _(*operands: Any) -> Any:
    xs, offsets = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    index, joined = _weaving(*offsets, heights=tuple(x.shape[0] for x in xs))
    return take_rows(concat(*xs, axis=0), index), joined


def _divided(x: Any, offsets: Any) -> Any:
    """Both, but the rows wait for the offsets, whose check would be dropped if nothing read them."""
    return where(rows_of(offsets, 0, 1) < 1, x, 0), offsets


@on_numpy(lambda offsets, *_, **__: offsets)
def _rescaled(offsets: Array, like: Array, *, width: int) -> Array:
    check("sequence_reshape", offsets, len(like))
    scaled, left = np.divmod(offsets * like.shape[1], width)
    if left.any():
        problem = f"new_dim={width} must divide each sequence, but rows of {like.shape[1]} have offsets {offsets}."
        raise errors.invalid_argument("sequence_reshape", problem)
    return scaled


@sequence_op("sequence_reshape", "X XLoD -> Out NewLoD", lambda new: new)
def _(x: Any, offsets: Any, *, new_dim: int) -> Any:
    rows = x._type.size // new_dim  # if that leaves some over, the offsets are refused
    whole = rows_of(reshape(x, shape=(x._type.size,)), 0, rows * new_dim)
    return _divided(reshape(whole, shape=(rows, new_dim)), _rescaled(offsets, x, width=new_dim))


@on_numpy(lambda _, y, *, given: integers(len(given) if y is None else y.size))
def _as_offsets(like: Array, y: Array | None, *, given: tuple[int, ...]) -> Array:
    offsets = np.array(given if y is None else y.ravel(), np.int64)
    if len(offsets) < 2 or offsets[-1] != len(like):
        raise errors.invalid_argument("lod_reset", f"the offsets {offsets.tolist()} do not divide {len(like)} rows.")
    check("lod_reset", offsets, len(like))
    return offsets


def _reset_levels(X: Names, Y: Names, new: Names, attrs: dict[str, Any]) -> Names:
    return X + new if attrs.get("append") else Y or new


@sequence_op("lod_reset", "X Y? YLoD? -> Out NewLoD", _reset_levels, picks=lambda Y: {"YLoD": Y[-1:]})
def _(x: Any, y: Any, offsets: Any, *, target_lod: tuple[int, ...] = ()) -> Any:
    return _divided(x, _as_offsets(x, y if offsets is None else offsets, given=target_lod))


def _patches_type(like: TensorType, sizes: TensorType | None, *, grid: Shape, **_: Any) -> Any:
    return integers(like.shape[0] * math.prod(grid) if sizes is None else UNKNOWN), integers(like.shape[0] + 1)


@on_numpy(_patches_type, "rows offsets")
def _patches(like: Array, sizes: Array | None, *, grid: Shape, strides: Shape, spare: Shape, shrink: Shape) -> Any:
    """Of the patches of whole images, those within each one's real size. `spare` is the padding less the filter."""
    counts = np.tile(grid, (len(like), 1))
    if sizes is not None and len(like) > 1:
        counts = (-(-sizes.astype(np.int64).reshape(len(like), 2) // shrink) + spare) // strides + 1
        if ((counts < 1) | (counts > grid)).any():
            raise errors.invalid_argument("im2sequence", f"the sizes {sizes.tolist()} do not fit {list(like.shape)}.")
    inside = (np.indices(grid) < counts[:, :, None, None]).all(1)
    return np.flatnonzero(inside), running(counts.prod(1))


@sequence_op("im2sequence", "X Y? -> Out NewLoD", lambda new: new)
def _(
    x: Any, sizes: Any, *, kernels: Shape, strides: Shape = (1, 1), paddings: Shape = (0, 0, 0, 0),
    out_stride: Shape = (1, 1),
) -> Any:  # fmt: skip
    spare = tuple(paddings[axis] + paddings[axis + 2] - kernels[axis] for axis in range(2))
    grid = tuple((extent + more) // step + 1 for extent, more, step in zip(x.shape[2:], spare, strides))
    columns = _unfold(x, kernel_sizes=kernels, strides=strides, paddings=paddings, dilations=(1, 1))
    index, offsets = _patches(x, sizes, grid=grid, strides=strides, spare=spare, shrink=out_stride)
    rows = _merged(transpose(columns, perm=(0, 2, 1)))
    return rows if sizes is None else take_rows(rows, index), offsets


@on_numpy(lambda *offsets: integers(sum(max(each.shape[0] - 1, 0) for each in offsets) + 1))
def _end_to_end(*offsets: Array) -> Array:
    """If one operand was fed no sequences, the result's do not fit its rows, and whatever needs them says so."""
    return running(np.concatenate([np.diff(each) for each in offsets]))


sequence_op("joined_offsets", "X* -> Out", differentiable=False)(lambda *offsets: _end_to_end(*offsets))
