"""Lowerings of the ops that rearrange, cut, join and index tensors. Their attributes may hold extents."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan._engine.core import dtypes
from sampan._engine.core.dispatch import apply
from sampan._engine.core.dtypes import DType
from sampan._engine.core.tensor import OPS, scalar
from sampan._engine.core.types import UNKNOWN, Shape, TensorType
from sampan._engine.ops import basic, extents, filling, padding, points, rows, shapes
from sampan._engine.ops import complex as parts
from sampan._engine.ops.basic import cast, scalar_like
from sampan._engine.ops.shapes import EVERYTHING, along, concat, expand, reshape, stack, subscript, transpose
from sampan._export.extents import Extent, as_tensor, is_natural, is_pending
from sampan._export.lowerings.elementwise import filled, number_in
from sampan._export.tracer import emit, like, lowers
from sampan._op_names.rows import CODES
from sampan._op_names.twins import FAR


def listed(numbers: Sequence[Any]) -> list[Any] | None:
    """For a slot that takes a tensor for each number. None, if the attribute says it all."""
    if not is_pending(numbers):
        return None
    vector = TensorType((1,), dtypes.int32)
    return [
        reshape(n.tensor(dtypes.int32), shape=(1,)) if isinstance(n, Extent)
        else emit("fill_constant", vector, shape=[1], **filled(n, dtypes.int32))
        for n in numbers
    ]  # fmt: skip


def known(numbers: Sequence[Any], otherwise: int = UNKNOWN) -> list[int]:
    return [otherwise if isinstance(n, Extent) else n for n in numbers]


def joined(numbers: Sequence[Any], dtype: DType = dtypes.int32) -> Any:
    return stack(*[as_tensor(n, dtype) for n in numbers], axis=0)


def as_integers(function: Any, x: Any, *others: Any) -> Any:
    """For what Paddle does not do on booleans."""
    if x.dtype is not dtypes.bool_:
        return function(x, *others)
    return cast(function(*[cast(each, dtype=dtypes.int32) for each in (x, *others)]), dtype=dtypes.bool_)


@lowers(reshape, any_dtype=True)
def _reshape(x: Any, *, shape: Any) -> Any:
    """A 0 keeps an extent, and a -1 serves for one more, so most shapes need no tensors."""
    if shape == x.shape:
        return x
    kept = [at < x.ndim and isinstance(n, Extent) and n is x.shape[at] for at, n in enumerate(shape)]
    spelt = [0 if same else n for same, n in zip(kept, shape)]
    others = [n for at, n in enumerate(x.shape) if not (at < len(kept) and kept[at])]
    open_ends = [at for at, n in enumerate(spelt) if isinstance(n, Extent) or n == UNKNOWN]
    if 0 in shape:
        return expand(scalar_like(x, value=0), shape=tuple(0 if n == UNKNOWN else n for n in shape))
    if len(open_ends) == 1 and not is_pending(others):
        rest = math.prod(n for at, n in enumerate(spelt) if n and at not in open_ends)
        if count := math.prod(others) // rest:
            shape = (*shape[: open_ends[0]], count, *shape[open_ends[0] + 1 :])
            spelt[open_ends[0]] = count
    tensors = listed(spelt) if len(open_ends) > 1 else None
    return emit("reshape2", like(x, shape), X=x, ShapeTensor=tensors, shape=known(spelt))


lowers(shapes.reshape_like, any_dtype=True)(lambda x, like: reshape(x, shape=like.shape))
lowers(shapes.expand_like, extents.fill_like, any_dtype=True)(lambda x, like: expand(x, shape=like.shape))


@lowers(transpose)
def _transpose(x: Any, *, perm: Shape) -> Any:
    if perm == tuple(range(x.ndim)):
        return x
    return emit("transpose2", like(x, [x.shape[axis] for axis in perm]), X=x, axis=perm)


@lowers(expand, filling.fill)
def _expand(x: Any, *, shape: Any) -> Any:
    old = (None,) * (len(shape) - x.ndim) + x.shape
    shape = tuple(m if isinstance(m, int) and m != 1 else n for m, n in zip(old, shape, strict=True))
    if shape == x.shape:
        return x
    if (number := number_in(x)) is not None:
        return emit(
            "fill_constant",
            like(x, shape),
            ShapeTensorList=listed(shape),
            shape=known(shape),
            **filled(number, x.dtype),
        )
    if 0 in shape:
        return expand(scalar_like(x, value=0), shape=shape)
    if x.ndim == 0:
        x = reshape(x, shape=(1,))
    spelt = [UNKNOWN if isinstance(n, Extent) and n is m else n for m, n in zip(old, shape)]
    return emit("expand_v2", like(x, shape), X=x, expand_shapes_tensor=listed(spelt), shape=known(spelt))


@lowers(extents.shape_of, any_dtype=True)
def _shape_of(like: Any) -> Any:
    shape = cast(emit("shape", TensorType((like.ndim,), dtypes.int32), Input=like), dtype=dtypes.int64)
    shape._value.entries = np.array(like.shape, object)
    return shape


def counted(count: Any, dtype: DType) -> Any:
    """0, 1, 2... up to a number or an extent."""
    start, end, step = (as_tensor(n, dtype) for n in (0, count, 1))
    return emit("range", TensorType((count,), dtype), Start=start, End=end, Step=step)


@lowers(basic.iota)
def _iota(*, shape: Any, steps: Any, dtype: DType) -> Any:
    total = None
    for axis, (extent, step) in enumerate(zip(shape, steps, strict=True)):
        if extent != 1 and step != 0:
            term = reshape(counted(extent, dtypes.int64), shape=(extent, *[1] * (len(shape) - axis - 1)))
            term = term if step == 1 else term * step
            total = term if total is None else total + term
    return expand(scalar(0, dtype) if total is None else cast(total, dtype=dtype), shape=shape)


def flipped(x: Any, axes: Sequence[int]) -> Any:
    return emit("flip", x._type, X=x, axis=axes) if axes else x


def _spans(x: Any, index: Any) -> tuple[list[int], dict[int, tuple[Any, Any, int]]]:
    """The axes to turn round first, and then a start, an end and a positive step for each axis that is cut."""
    backwards, spans = [], {}
    for axis, entry in enumerate(entry for entry in index if entry is not None):
        extent = x.shape[axis]
        if not isinstance(entry, tuple):
            entry = entry if is_natural(entry) or (is_pending(extent) and not is_pending(entry)) else entry % extent
            spans[axis] = entry, FAR if entry == -1 else entry + 1, 1
            continue
        start, end, step = *entry[:2], 1 if entry[2] is None else int(entry[2])
        if step < 0:
            backwards.append(axis)
            start, end, step = *[None if n is None else -1 - n for n in (start, end)], -step
        if not is_pending((start, end, extent)):
            start, end, _ = slice(start, end).indices(extent)
            start, end = (start, None if end == extent else end) if start < end else (0, 0)
        start, end = (
            n if isinstance(n, Extent) else max(-FAR, min(n, FAR))
            for n in (0 if start is None else start, FAR if end is None else end)
        )
        if (start, end, step) != (0, FAR, 1):
            spans[axis] = start, end, step
    return backwards, spans


def _length(extent: Any, start: Any, end: Any, step: int = 1) -> int:
    return UNKNOWN if is_pending((extent, start, end)) else len(range(extent)[start:end:step])


def _bounds(spans: dict[int, tuple[Any, Any, int]]) -> dict[str, Any]:
    starts, ends = ([span[side] for span in spans.values()] for side in (0, 1))
    return {
        "axes": list(spans), "starts": known(starts), "ends": known(ends), "StartsTensorList": listed(starts),
        "EndsTensorList": listed(ends),
    }  # fmt: skip


@lowers(subscript)
def _subscript(x: Any, *, index: Any) -> Any:
    backwards, spans = _spans(x, index)
    x, entries = flipped(x, backwards), [entry for entry in index if entry is not None]
    dropped = [axis for axis, entry in enumerate(entries) if not isinstance(entry, tuple)]
    if stepped := {axis: (0, FAR, span[2]) for axis, span in spans.items() if span[2] > 1}:
        cut = tuple((*spans[axis][:2], 1) if axis in stepped else EVERYTHING for axis in range(x.ndim))
        x = subscript(x, index=cut)
        shape = [_length(n, *stepped[axis]) if axis in stepped else n for axis, n in enumerate(x.shape)]
        steps = [span[2] for span in stepped.values()]
        x = emit(
            "strided_slice", like(x, shape), Input=x, strides=steps, infer_flags=[1] * len(steps), **_bounds(stepped)
        )
    if spans := {axis: span for axis, span in spans.items() if axis not in stepped}:
        shape = [
            _length(n, *spans[axis]) if axis in spans else n for axis, n in enumerate(x.shape) if axis not in dropped
        ]
        flags = [-1 if is_pending(span) else 1 for span in spans.values()]
        x = emit("slice", like(x, shape), Input=x, decrease_axis=dropped, infer_flags=flags, **_bounds(spans))
    left = [entry for entry in index if entry is None or isinstance(entry, tuple)]
    if added := [at for at, entry in enumerate(left) if entry is None]:
        shape = list(x.shape)
        for at in added:
            shape.insert(at, 1)
        x = emit("unsqueeze2", like(x, shape), X=x, axes=added)
    return x


@lowers(shapes.replace_view)
def _replace_view(x: Any, value: Any, *, chain: Any) -> Any:
    if not chain:
        return expand(value, shape=x.shape)
    (op, attrs), rest = chain[0], chain[1:]
    value = shapes.replace_view(apply(op, (x,), attrs), value, chain=rest)
    if op is transpose:
        return transpose(value, perm=tuple(np.argsort(attrs[0][1]).tolist()))
    if op is reshape:
        return reshape(value, shape=x.shape)
    if op is not subscript:  # the same view of the elements' numbers tells where each value goes
        places = apply(op, (reshape(counted(math.prod(x.shape), dtypes.int64), shape=x.shape),), attrs)
        return reshape(points.put_rows(reshape(x, shape=(-1,)), places, value, combine="assign"), shape=x.shape)
    index = attrs[0][1]
    value = subscript(
        value, index=tuple(0 if e is None else EVERYTHING if isinstance(e, tuple) else None for e in index)
    )
    backwards, spans = _spans(x, index)
    if 0 in value.shape:
        return x
    if spans:
        steps = [span[2] for span in spans.values()]
        given = {"Input": flipped(x, backwards), "ValueTensor": value, "dtype": CODES[x.dtype]}
        value = emit("set_value", x._type, steps=steps, **given, **_bounds(spans))
    return flipped(value, backwards)


@lowers(shapes.unsubscript)
def _unsubscript(x: Any, like: Any, *, index: Any) -> Any:
    zeros = expand(scalar_like(x, value=0), shape=like.shape)
    return shapes.replace_view(zeros, x, chain=((subscript, (("index", index),)),))


@lowers(shapes.split, filling.split_copies)
def _split(x: Any, *, sizes: Any, axis: int) -> Any:
    types_ = [like(x, (*x.shape[:axis], size, *x.shape[axis + 1 :])) for size in sizes]
    if len(sizes) == 1:
        return [reshape(x, shape=types_[0].shape)]
    if is_pending(sizes) or 0 in sizes:
        ends = [sum(sizes[: at + 1]) for at in range(len(sizes))]
        return [subscript(x, index=along(axis, (start, end, 1))) for start, end in zip([0, *ends], ends)]
    return emit("split", types_, X=x, sections=sizes, axis=axis)


@lowers(shapes.unbind, filling.unstack)
def _unbind(x: Any, *, axis: int) -> Any:
    return [subscript(x, index=along(axis, at)) for at in range(x.shape[axis])]


def _best_known(xs: Sequence[Any]) -> list[Any]:
    return [next((n for n in column if isinstance(n, int)), column[0]) for column in zip(*[x.shape for x in xs])]


@lowers(concat)
def _concat(out: TensorType, *xs: Any, axis: int) -> Any:
    xs = tuple(x for x in xs if x.shape[axis] != 0) or xs[:1]
    shape = _best_known(xs)
    shape[axis] = out.shape[axis]
    return xs[0] if len(xs) == 1 else emit("concat", like(xs[0], shape), X=list(xs), axis=axis)


@lowers(stack)
def _stack(*xs: Any, axis: int) -> Any:
    shape = _best_known(xs)
    return emit("stack", like(xs[0], (*shape[:axis], len(xs), *shape[axis:])), X=list(xs), axis=axis)


@lowers(filling.triangle)
def _triangle(x: Any, *, diagonal: Any, lower: bool) -> Any:
    if is_pending(diagonal) or abs(diagonal) > FAR:
        return NotImplemented
    return emit("tril_triu", x._type, X=x, diagonal=diagonal, lower=lower)


@lowers(padding.pad)
def _pad(x: Any, *, widths: Any, mode: str, value: Any) -> Any:
    widths = (*widths, *[(0, 0)] * (x.ndim - len(widths)))
    flat = [n for pair in widths for n in pair]
    exact = (not is_pending(value) and float(np.float32(value).real) == value) or x.dtype is dtypes.float32
    if min(known(flat, 0), default=0) < 0 or x.dtype is dtypes.bool_ or not exact or not any(flat):
        return NotImplemented
    out = like(x, [n + before + after for n, (before, after) in zip(x.shape, widths)])
    if mode == "constant" and not is_pending(flat):
        return emit("pad", out, X=x, paddings=flat, pad_value=value)
    if x.ndim > 5 or any(flat[:-6]):
        return NotImplemented if not is_pending(flat) else int(next(filter(is_pending, flat)))
    spare = 5 - x.ndim
    six = [n for pair in (*widths[::-1], (0, 0), (0, 0))[:3] for n in pair]
    padded = emit(
        "pad3d", like(x, (1,) * spare + out.shape), X=subscript(x, index=(None,) * spare), mode=mode, value=value,
        **{"Paddings": joined(six)} if is_pending(six) else {"paddings": six},
    )  # fmt: skip
    return emit("squeeze2", out, X=padded, axes=range(spare)) if spare else padded


@lowers(rows.take_rows)
def _take_rows(table: Any, ids: Any) -> Any:
    flat = ids if ids.ndim == 1 else reshape(ids, shape=(-1,))
    found = as_integers(lambda x: emit("gather", like(x, flat.shape + x.shape[1:]), X=x, Index=flat), table)
    return reshape(found, shape=ids.shape + table.shape[1:])


@lowers(rows.embedding)
def _embedding(table: Any, ids: Any, *, padding: int | None) -> Any:
    if table.ndim != 2 or table.dtype not in dtypes.FLOATS or not ids.ndim:
        return NotImplemented
    out = like(table, ids.shape + table.shape[1:])
    return emit("lookup_table_v2", out, W=table, Ids=ids, padding_idx=-1 if padding is None else padding)


@lowers(points.put_rows)
def _put_rows(table: Any, ids: Any, rows: Any, *, combine: str) -> Any:
    flat = reshape(ids, shape=(-1,))
    rows = reshape(expand(rows, shape=ids.shape + table.shape[1:]), shape=flat.shape + table.shape[1:])
    column = subscript(flat, index=(EVERYTHING, *[None] * (1 if combine == "add" else table.ndim - 1)))

    def written(x: Any, updates: Any) -> Any:
        if x.dtype.kind == "c" and combine != "multiply":
            return parts.complex_(*[written(part(x), part(updates)) for part in (parts.real, parts.imag)])
        if combine == "assign":
            return emit("scatter", x._type, X=x, Ids=flat, Updates=updates, overwrite=True)
        if combine == "add":
            return emit("scatter_nd_add", x._type, X=x, Index=column, Updates=updates)
        index, how = expand(column, shape=updates.shape), {"multiply": "mul", "max": "amax", "min": "amin"}[combine]
        return emit(
            "put_along_axis", x._type, Input=x, Index=index, Value=updates, Axis=0, Reduce=how, Include_self=True
        )

    return as_integers(written, table, rows)


@lowers(rows.add_rows)
def _add_rows(rows: Any, ids: Any, like: Any) -> Any:
    return points.put_rows(expand(scalar_like(rows, value=0), shape=like.shape), ids, rows, combine="add")


@lowers(OPS["diagonal"])
def _diagonal(out: TensorType, x: Any, *, offset: int) -> Any:
    return emit("diagonal", out, Input=x, offset=offset, axis1=x.ndim - 2, axis2=x.ndim - 1)
