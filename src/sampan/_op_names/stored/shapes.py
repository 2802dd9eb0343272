"""What stored programs mean by the ops that make, rearrange, index and sort tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sampan._engine.core import dtypes, errors, graph, types
from sampan._engine.core.types import Shape
from sampan._engine.ops import basic, filling, lattices, logic, ordering, random, reductions, rows, shapes
from sampan._engine.ops.basic import cast, cast_like
from sampan._engine.ops.shapes import EVERYTHING, Index, along, reshape, subscript
from sampan._op_names import legacy
from sampan._op_names.legacy import _axis, _moved, _number
from sampan._op_names.rows import alias, dtype_of, stored
from sampan.tensor._points import fitted, picked, placed

# The spellings of Paddle 1

for _type in ("reshape", "transpose", "squeeze", "unsqueeze"):
    alias(_type, _type + "2")
alias("top_k", "top_k_v2")
alias("fill_zeros_like", "fill_any_like")

stored("flatten2", "X -> Out")(lambda x, *, axis=1: legacy._as_matrix(x, axis))
alias("flatten", "flatten2")
stored("expand", "X -> Out")(lambda x, *, expand_times: legacy._tile(x, repeat_times=expand_times))


@stored("expand_as", "X target_tensor -> Out")
def _expand_as(x: Any, like: Any) -> Any:
    if any(m == 0 < n for n, m in zip(like.shape, x.shape)):
        raise errors.invalid_argument("expand_as", f"no repeats of {list(x.shape)} make {list(like.shape)}.")
    return legacy._tile(x, repeat_times=tuple(n // (m or 1) for n, m in zip(like.shape, x.shape)))


def _ids(ids: Any) -> Any:
    """Paddle 1 ends a tensor of ids with an axis of one element."""
    return reshape(ids, shape=ids.shape[:-1])


@stored("lookup_table", "W Ids -> Out")
def _lookup_table(table: Any, ids: Any, *, padding_idx: int = -1) -> Any:
    return rows.embedding(table, _ids(ids), padding=None if padding_idx == -1 else padding_idx)


@stored("one_hot", "X -> Out", differentiable=False)
def _one_hot(ids: Any, *, depth: int, dtype: Any = 5, allow_out_of_range: bool = False) -> Any:
    return legacy._one_hot_v2(_ids(ids), depth=depth, dtype=dtype, allow_out_of_range=allow_out_of_range)


# Sources


def _counting(count: int, dtype: dtypes.DType = dtypes.int64) -> Any:
    return cast(graph.emit(basic.iota, shape=(count,), steps=(1,), dtype=dtypes.int64), dtype=dtype)


@stored("known_range", "-> Out", differentiable=False)
def _known_range(*, start: float, end: float, step: float, dtype: Any) -> Any:
    """What a `range` becomes once its bounds have been read."""
    if not step:
        raise errors.invalid_argument("range", "the step must not be 0.")
    exact = dtypes.float64 if dtype_of(dtype).inexact else dtypes.int64
    return cast(_counting(max(math.ceil((end - start) / step), 0), exact) * step + start, dtype=dtype_of(dtype))


@stored("linspace", "-> Out", differentiable=False)
def _linspace(*, start: float, stop: float, num: int, dtype: Any = 5) -> Any:
    return cast(_counting(num, dtypes.float64) * ((stop - start) / max(num - 1, 1)) + start, dtype=dtype_of(dtype))


@stored("eye", "-> Out", differentiable=False)
def _eye(*, num_rows: int, num_columns: int = -1, dtype: Any = 5) -> Any:
    columns = _counting(num_rows if num_columns == -1 else num_columns)
    return cast(logic.equal(reshape(_counting(num_rows), shape=(num_rows, 1)), columns), dtype=dtype_of(dtype))


@stored("empty", "-> Out", differentiable=False)
def _empty(*, shape: Shape = (), dtype: Any = 5) -> Any:
    return filling.fill(_number(0, dtype_of(dtype)), shape=shape)


@stored("fill_constant_batch_size_like", "Input -> Out", differentiable=False)
def _fill_constant_batch_size_like(
    like: Any, *, shape: Shape, value: Any = 0.0, str_value: str = "", dtype: Any = 5, input_dim_idx: int = 0,
    output_dim_idx: int = 0,
) -> Any:  # fmt: skip
    shape = (*shape[:output_dim_idx], like.shape[input_dim_idx], *shape[output_dim_idx + 1 :])
    return filling.fill(_number(legacy.exact_value(value, str_value), dtype_of(dtype)), shape=shape)


@stored("randint", "Key? -> Out", differentiable=False)
def _randint(key: Any, *, shape: Shape, low: int = 0, high: int, dtype: Any = 3, seed: int = 0) -> Any:
    return cast(random.integers(legacy._key(key, seed), shape=shape, bound=high - low) + low, dtype=dtype_of(dtype))


@stored("sequence_mask", "X -> Y", differentiable=False)
def _sequence_mask(lengths: Any, *, maxlen: int = -1, out_dtype: Any = 3) -> Any:
    if maxlen < 0:
        longest = reductions.reduce_max(reshape(lengths, shape=(-1,)), axes=(0,))
        steps = ordering.progression(_number(0, lengths.dtype), reshape(longest, shape=()), _number(1, lengths.dtype))
    else:
        steps = _counting(maxlen, lengths.dtype)
    return cast(steps < subscript(lengths, index=along(lengths.ndim, None)), dtype=dtype_of(out_dtype))


# Rearranging

stored("unstack", "X -> Y*")(lambda x, *, axis=0: filling.unstack(x, axis=_axis(axis, x.ndim)))
stored("unbind", "X -> Out*")(lambda x, *, axis=0: filling.unstack(x, axis=_axis(axis, x.ndim)))
stored("tril_triu", "X -> Out")(
    lambda x, *, diagonal=0, lower=True: filling.triangle(x, diagonal=diagonal, lower=lower)
)
stored("gather_tree", "Ids Parents -> Out", differentiable=False)(
    lambda ids, parents: lattices.gather_tree(ids, parents)
)


@stored("expand_as_v2", "X Y? -> Out")
def _expand_as_v2(x: Any, like: Any, *, target_shape: Shape = ()) -> Any:
    return filling.fill(x, shape=target_shape if like is None else like.shape)


@stored("broadcast_tensors", "X* -> Out*")
def _broadcast_tensors(*xs: Any) -> Any:
    shape = types.broadcast_shapes("broadcast_tensors", *[x.shape for x in xs])
    return [filling.fill(x, shape=shape) for x in xs]


@stored("meshgrid", "X* -> Out*")
def _meshgrid(*xs: Any) -> Any:
    shape = tuple(x._type.size for x in xs)
    lined = [reshape(x, shape=(shape[at],) + (1,) * (len(xs) - at - 1)) for at, x in enumerate(xs)]
    return [filling.fill(x, shape=shape) for x in lined]


@stored("flip", "X -> Out")
def _flip(x: Any, *, axis: Shape) -> Any:
    return subscript(x, index=_index(x, axis, [(None, None, -1)] * len(axis)))


alias("reverse", "flip")


@stored("roll", "X -> Out")
def _roll(x: Any, *, shifts: Shape, axis: Shape = ()) -> Any:
    out = x if axis else reshape(x, shape=(-1,))
    for at, shift in zip([_axis(at, x.ndim) for at in axis] or [0], shifts, strict=True):
        if cut := -shift % max(out.shape[at], 1):
            parts = (subscript(out, index=along(at, span)) for span in ((cut, None, 1), (None, cut, 1)))
            out = shapes.concat(*parts, axis=at)
    return out if axis else reshape(out, shape=x.shape)


@stored("repeat_interleave", "X -> Out")
def _repeat_interleave(x: Any, *, Repeats: int, dim: int = 0) -> Any:
    at = _axis(dim, x.ndim) + 1
    copies = filling.fill(subscript(x, index=along(at, None)), shape=(*x.shape[:at], Repeats, *x.shape[at:]))
    return reshape(copies, shape=(*x.shape[: at - 1], x.shape[at - 1] * Repeats, *x.shape[at:]))


# Slices


def _index(x: Any, axes: Shape, entries: Sequence[Any]) -> Index:
    chosen = dict(zip([_axis(axis, x.ndim) for axis in axes], entries, strict=True))
    return tuple(chosen.get(axis, EVERYTHING) for axis in range(max(x.ndim, max(chosen, default=0) + 1)))


def _spans(x: Any, axes: Shape, starts: Shape, ends: Shape, steps: Shape, dropped: Shape) -> Index:
    steps = steps or (1,) * len(axes)
    # Going backwards, an end of -1 lies before the first element.
    stops = [None if end == -1 and step < 0 else end for end, step in zip(ends, steps, strict=True)]
    spans = zip(axes, starts, stops, steps, strict=True)
    return _index(x, axes, [start if axis in dropped else (start, end, step) for axis, start, end, step in spans])


@stored("strided_slice", "Input -> Out")
def _strided_slice(
    x: Any, *, axes: Shape, starts: Shape, ends: Shape, strides: Shape, decrease_axis: Shape = ()
) -> Any:
    return subscript(x, index=_spans(x, axes, starts, ends, strides, decrease_axis))


@stored("crop_tensor", "X -> Out")
def _crop_tensor(x: Any, *, shape: Shape, offsets: Shape = ()) -> Any:
    starts = offsets or (0,) * x.ndim
    return subscript(x, index=tuple((at, None if n == -1 else at + n, 1) for at, n in zip(starts, shape, strict=True)))


@stored("set_value", "Input ValueTensor? -> Out")
def _set_value(
    x: Any, value: Any, *, axes: Shape = (), starts: Shape = (), ends: Shape = (), steps: Shape = (),
    decrease_axes: Shape = (), none_axes: Shape = (), shape: Shape = (), values: Any = (), fp32_values: Any = (),
    fp64_values: Any = (), int32_values: Any = (), int64_values: Any = (), bool_values: Any = (),
) -> Any:  # fmt: skip
    if value is None:
        numbers = values or fp32_values or fp64_values or int32_values or int64_values or bool_values
        value = shapes.stack(*[_number(number, x.dtype) for number in numbers], axis=0)
        value = reshape(value, shape=shape if len(numbers) > 1 else ())
    entries = list(_spans(x, axes, starts, ends, steps, decrease_axes)) if x.ndim else []
    for axis in sorted(none_axes, reverse=True):
        entries.insert(axis, None)
    view, value = subscript(x, index=tuple(entries)), cast_like(value, x)
    if value._type.size == view._type.size:  # releases differ in which axes of one element they keep
        value = reshape(value, shape=view.shape)
    chain = ((subscript, (("index", tuple(entries)),)),)
    return shapes.replace_view(x, fitted("set_value", value, view.shape), chain=chain)


# Indexing by tensors


def _grid(index: Any, axis: int) -> list[Any]:
    return [index if at == axis else basic.positions(index, axis=at, dtype=dtypes.int64) for at in range(index.ndim)]


@stored("index_select", "X Index -> Out")
def _index_select(x: Any, index: Any, *, dim: int = 0) -> Any:
    return legacy._gather(x, reshape(index, shape=(-1,)), axis=dim)


stored("index_sample", "X Index -> Out")(lambda x, index: picked("index_sample", x, _grid(index, 1)))


@stored("take_along_axis", "Input Index -> Result")
def _take_along_axis(x: Any, index: Any, *, Axis: int = 0) -> Any:
    return picked("take_along_axis", x, _grid(index, _axis(Axis, x.ndim)))


@stored("put_along_axis", "Input Index Value -> Result")
def _put_along_axis(
    x: Any, index: Any, value: Any, *, Axis: int = 0, Reduce: str = "assign", Include_self: bool = True
) -> Any:
    combine = {"mul": "multiply", "amax": "max", "amin": "min"}.get(Reduce, Reduce)
    if combine not in ("assign", "add", "multiply", "max", "min") or not (Include_self or combine == "assign"):
        raise errors.unimplemented(
            "put_along_axis", f"Reduce={Reduce!r}, Include_self={Include_self} is not supported."
        )
    value = subscript(value, index=tuple((0, n, 1) for n in index.shape)) if value.ndim == index.ndim else value
    return placed("put_along_axis", x, _grid(index, _axis(Axis, x.ndim)), value, combine)


@stored("scatter_nd_add", "X Index Updates -> Out")
def _scatter_nd_add(x: Any, index: Any, updates: Any) -> Any:
    return placed("scatter_nd_add", x, shapes.unbind(index, axis=index.ndim - 1), updates, "add")


@stored("index_add", "X Index AddValue -> Out")
def _index_add(x: Any, index: Any, value: Any, *, axis: int = 0) -> Any:
    axis = _axis(axis, x.ndim)
    return _moved(placed("index_add", _moved(x, axis, 0), [index], _moved(value, axis, 0), "add"), 0, axis)


@stored("index_put", "x value indices* -> out")
def _index_put(x: Any, value: Any, *indices: Any, accumulate: bool = False) -> Any:
    combine, masks = "add" if accumulate else "assign", [index.dtype is dtypes.bool_ for index in indices]
    if masks == [True] and value._type.size == 1:
        chosen = reshape(indices[0], shape=indices[0].shape + (1,) * (x.ndim - indices[0].ndim))
        return basic.select(chosen, x + reshape(value, shape=()) if accumulate else reshape(value, shape=()), x)
    places = [
        column
        for index, is_mask in zip(indices, masks)
        for column in (shapes.unbind(ordering.nonzero(index), axis=1) if is_mask else [index])
    ]
    return placed("index", x, places, value, combine)


@stored("masked_select", "X Mask -> Y")
def _masked_select(x: Any, mask: Any) -> Any:
    shape = types.broadcast_shapes("masked_select", x.shape, mask.shape)
    x, mask = (reshape(shapes.expand(v, shape=shape), shape=(-1,)) for v in (x, mask))
    return picked("masked_select", x, [subscript(ordering.nonzero(mask), index=(EVERYTHING, 0))])


# Order


@stored("argsort", "X -> Out ~Indices")
def _argsort(x: Any, *, axis: int = -1, descending: bool = False) -> Any:
    return legacy._top_k_v2(x, k=x.shape[axis], axis=axis, largest=descending)


@stored("searchsorted", "SortedSequence Values -> Out", differentiable=False)
def _searchsorted(sequence: Any, values: Any, *, out_int32: bool = False, right: bool = False) -> Any:
    wide = sequence.dtype if sequence.dtype is values.dtype else dtypes.float64
    found = ordering.searchsorted(*[cast(each, dtype=wide) for each in (sequence, values)], right=right)
    return cast(found, dtype=dtypes.int32 if out_int32 else dtypes.int64)
