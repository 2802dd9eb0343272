"""Constants, changes of shape, indexing and tensor arrays in ONNX."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from onnx import helper

from sampan._op_names.pir.rows import INT_MAX, Unsupported
from sampan.onnx._graph import CONVERSIONS, END, Graph, Name, TooOld, converts, element_type

_FEW = 64  # a filled tensor of more elements than this is made at run time

CONVERSIONS.update(
    full_int_array=lambda g, *, value: np.array(value, np.int64),
    assign_value=lambda g, *, values, shape: np.array(values, g.dtype).reshape(shape),
    full_with_tensor=lambda g, value, shape: g.Expand(g.scalar(value, g.results[0].dtype), g.ints(shape)),
    full_like=lambda g, x, value: g.Expand(g.scalar(value, g.results[0].dtype), g.Shape(x)),
    empty=lambda g, shape: g.Expand(np.zeros((), g.results[0].dtype), g.ints(shape)),
    assign=lambda g, x: x,
    shape=lambda g, x: g.cast(g.Shape(x), np.int32),
    numel=lambda g, x: g.Size(x),
    reshape=lambda g, x, shape: g.Reshape(x, g.ints(shape)),
    transpose=lambda g, x, *, perm: g.Transpose(x, perm=list(map(x.axis, perm))) if perm else x,
    expand_as=lambda g, x, y, *, target_shape: g.Expand(x, target_shape if y is None else g.Shape(y)),
    concat=lambda g, xs, axis: g.Concat(*xs, axis=xs[0].axis(axis.fixed()[0])),
    index_select=lambda g, x, index, *, axis: g.Gather(x, g.ints(index), axis=x.axis(axis)),
    index_sample=lambda g, x, index: g.GatherElements(x, index, axis=1),
    take_along_axis=lambda g, x, index, *, axis: g.GatherElements(x, index, axis=x.axis(axis)),
    gather_nd=lambda g, x, index: g.GatherND(x, g.cast(index, np.int64)),
    scatter_nd_add=lambda g, x, index, rows: g.ScatterND(x, g.cast(index, np.int64), rows, reduction="add"),
    nonzero=lambda g, x: g.Transpose(g.NonZero(x), perm=[1, 0]),
    masked_select=lambda g, x, mask: g.Compress(
        g.Expand(x, g.Shape(mask)), g.Reshape(g.Expand(mask, g.Shape(x)), [-1])
    ),
    create_array=lambda g: g.SequenceEmpty(dtype=element_type(g.dtype)),
    assign_array=lambda g, array: array,
    array_length=lambda g, array: g.Reshape(g.SequenceLength(array), [1]),
    array_read=lambda g, array, position: g.SequenceAt(array, g.scalar(position, np.int64)),
    slice_array_dense=lambda g, array, position: g.SequenceAt(array, g.scalar(position, np.int64)),
)

# Sources


@converts("full")
def _full(g: Graph, *, shape: list[int], value: Any) -> Any:
    with np.errstate(over="ignore"):
        number = np.array(value).astype(g.dtype)
    return np.full(shape, number) if math.prod(shape) <= _FEW else g.Expand(number, shape)


@converts("full_batch_size_like")
def _full_batch(g: Graph, x: Name, *, shape: list[int], value: Any, input_dim_idx: int, output_dim_idx: int) -> Name:
    parts = [g.extents(x, input_dim_idx) if axis == output_dim_idx else [n] for axis, n in enumerate(shape)]
    return g.Expand(np.array(value, g.results[0].dtype), g.Concat(*parts, axis=0))


@converts("arange")
def _arange(g: Graph, *bounds: Name) -> Any:
    start, end, step = (g.scalar(bound, g.results[0].dtype) for bound in bounds)
    if all(bound.known is not None for bound in (start, end, step)) and g.opset < 11:
        return np.arange(start.known, end.known, step.known, dtype=g.results[0].dtype)
    return g.Range(start, end, step)


@converts("linspace")
def _linspace(g: Graph, start: Name, stop: Name, count: Name) -> Name:
    g.dtype = np.dtype(np.float64)
    first, last, gaps = g.scalar(start), g.scalar(stop), g.Max(g.Sub(g.scalar(count), 1), 1)
    steps = g.Mul(g.cast(g.positions(g.ints(count)), np.float64), g.Div(g.Sub(last, first), gaps))
    return g.cast(g.Add(first, steps), g.results[0].dtype)


@converts("eye")
def _eye(g: Graph, rows: Name, columns: Name) -> Name:
    square = columns.known is not None and columns.fixed() == [-1]
    down, across = (g.positions(g.ints(count)) for count in (rows, rows if square else columns))
    return g.cast(g.Equal(g.Unsqueeze(down, axes=[1]), across), g.results[0].dtype)


@converts("one_hot")
def _one_hot(g: Graph, x: Name, classes: Name) -> Name:
    found = g.Equal(g.Unsqueeze(g.cast(x, np.int64), axes=[x.rank]), g.positions(g.ints(classes)))
    return g.cast(found, g.results[0].dtype)


@converts("sequence_mask")
def _sequence_mask(g: Graph, x: Name, limit: Name) -> Name:
    x = g.cast(x, np.int64)
    count = g.Reshape(g.ReduceMax(x), [1]) if limit.known is not None and limit.fixed()[0] < 0 else g.ints(limit)
    return g.cast(g.Less(g.positions(count), g.Unsqueeze(x, axes=[x.rank])), g.results[0].dtype)


# Shapes


@converts("flatten")
def _flatten(g: Graph, x: Name, *, start_axis: int, stop_axis: int) -> Name:
    start, stop = x.axis(start_axis), x.axis(stop_axis) + 1
    if (start, stop) == (1, x.rank):
        return g.Flatten(x, axis=1)
    kept = [0] * start + [-1]
    return g.Reshape(x, g.Concat(kept, g.extents(x, *range(stop, x.rank)), axis=0) if stop < x.rank else kept)


@converts("squeeze")
def _squeeze(g: Graph, x: Name, axis: Name) -> Name:
    """Paddle passes over an axis whose extent is not 1. The result's rank tells whether it took the unknown ones."""
    asked = set(map(x.axis, axis.fixed())) or set(range(x.rank))
    axes = [at for at in asked if at < x.rank and x.shape[at] == 1]
    if x.rank - len(axes) > g.results[0].rank:
        axes += [at for at in asked if x.shape[at] < 0]
    return g.squeezed(x, axes)


@converts("unsqueeze")
def _unsqueeze(g: Graph, x: Name, axis: Name) -> Name:
    added = [False] * x.rank
    for at in axis.fixed():
        added.insert(at % (len(added) + 1), True)
    return g.unsqueezed(x, [at for at, new in enumerate(added) if new])


@converts("expand")
def _expand(g: Graph, x: Name, shape: Name) -> Name:
    """ONNX keeps an extent for 1, as Paddle does for -1."""
    return g.Expand(x, list(map(abs, shape.fixed())) if shape.known is not None else g.Abs(g.ints(shape)))


@converts("broadcast_tensors meshgrid")
def _broadcast(g: Graph, xs: list[Name], *, op: str) -> list[Name]:
    if op == "meshgrid":
        xs = [g.Reshape(x, [-1] + [1] * (len(xs) - 1 - at)) for at, x in enumerate(xs)]
    whole = xs[0]
    for x in xs[1:]:
        whole = g.Expand(whole, g.Shape(x))
    return [g.Expand(x, g.Shape(whole)) for x in xs]


@converts("tile")
def _tile(g: Graph, x: Name, times: Name) -> Name:
    rank, counts = g.results[0].rank, g.ints(times)
    if (given := times.shape[0] if times.rank else 1) < rank:
        counts = g.Concat([1] * (rank - given), counts, axis=0)
    return g.Tile(g.unsqueezed(x, range(rank - x.rank)), counts)


@converts("repeat_interleave")
def _repeat(g: Graph, x: Name, *, repeats: int, axis: int) -> Name:
    each = g.Unsqueeze(g.positions(g.extents(x, x.axis(axis))), axes=[1])
    return g.Gather(x, g.Reshape(g.Tile(each, [1, repeats]), [-1]), axis=x.axis(axis))


@converts("stack")
def _stack(g: Graph, xs: list[Name], *, axis: int) -> Any:
    axis = g.results[0].axis(axis)
    if all(x.known is not None and x.known.size == 1 for x in xs):
        return np.stack([x.known for x in xs], axis)
    return g.Concat(*[g.Unsqueeze(x, axes=[axis]) for x in xs], axis=axis)


def _equal_parts(g: Graph, x: Name, axis: int) -> list[Name]:
    count = len(g.results[0])
    return g.Split(x, axis=x.axis(axis), num_outputs=count if g.opset >= 18 else None, results=count)


converts("split_with_num")(lambda g, x, axis: _equal_parts(g, x, axis.fixed()[0]))
converts("unbind unstack")(lambda g, x, *, axis: [g.squeezed(p, [x.axis(axis)]) for p in _equal_parts(g, x, axis)])


@converts("split")
def _split(g: Graph, x: Name, sections: Name, axis: Name) -> list[Name]:
    at, sizes = x.axis(axis.fixed()[0]), g.ints(sections)
    whole = g.extents(x, at)
    if sizes.known is None or (whole.known is None and -1 in sizes.fixed()):
        sizes = g.Where(g.Less(sizes, [0]), g.Sub(whole, g.Add(g.ReduceSum(sizes), [1])), sizes)
    elif -1 in sizes.fixed():
        sizes = g.value([n if n >= 0 else whole.fixed()[0] - sum(sizes.fixed()) - 1 for n in sizes.fixed()])
    return g.Split(x, axis=at, split=sizes, results=len(g.results[0]))


@converts("flip")
def _flip(g: Graph, x: Name, *, axis: list[int]) -> Name:
    back = [-1] * len(axis)
    return g.Slice(x, starts=back, ends=[-END] * len(axis), axes=list(map(x.axis, axis)), steps=back) if axis else x


@converts("roll")
def _roll(g: Graph, x: Name, shifts: Name, *, axis: list[int]) -> Name:
    out = x if axis else g.Reshape(x, [-1])
    for at, along in enumerate(list(map(x.axis, axis)) or [0]):
        length = g.extents(x, along) if axis else g.Shape(out)
        if shifts.known is not None and length.known is not None:
            cut: Any = -shifts.fixed()[at] % max(length.fixed()[0], 1)
        else:
            cut = g.Mod(g.Sub([0], g.Gather(g.ints(shifts), [at])), length)
        out = g.Concat(g.part(out, along, cut, END), g.part(out, along, 0, cut), axis=along)
    return out if axis else g.Reshape(out, g.Shape(x))


def padded(g: Graph, x: Name, pads: Any, value: Any, mode: str = "constant") -> Name:
    """`pads` has all the beginnings, and then all the ends."""
    filler = {"constant_value" if g.opset >= 11 else "value": value} if mode == "constant" else {}
    return g.Pad(x, pads=pads, mode=mode, **filler)


converts("pad")(lambda g, x, value, *, paddings: padded(g, x, paddings[::2] + paddings[1::2], g.scalar(value)))


@converts("pad3d")
def _pad3d(g: Graph, x: Name, paddings: Name, *, mode: str, pad_value: float, data_format: str) -> Name:
    """Paddle's six numbers begin with the last spatial axis. The seventh here is 0."""
    order = [6, 6, 4, 2, 0, 6, 6, 5, 3, 1] if data_format == "NCDHW" else [6, 4, 2, 0, 6, 6, 5, 3, 1, 6]
    if paddings.known is None:
        pads = g.Gather(g.Concat(g.ints(paddings), [0], axis=0), order)
    else:
        pads = [[*paddings.fixed(), 0][at] for at in order]
    if mode == "circular" and g.opset < 19:
        raise TooOld("Pad")
    return padded(g, x, pads, float(pad_value), {"replicate": "edge", "circular": "wrap"}.get(mode, mode))


# Indexing


def _sliced(g: Graph, x: Name, axes: list[int], starts: Name, ends: Name, steps: Name | None = None) -> Name:
    if not axes:
        return x
    ends = g.ints(ends)
    if ends.known is not None:  # ONNX Runtime gives a meaning of its own to the greatest int32
        ends = g.value([END if end >= INT_MAX else end for end in ends.fixed()])
    plain = steps is None or (steps.known is not None and set(steps.fixed()) == {1})
    return g.Slice(x, starts=g.ints(starts), ends=ends, axes=axes, steps=None if plain else g.ints(steps))  # type: ignore[arg-type]


@converts("slice")
def _slice(g: Graph, x: Name, starts: Name, ends: Name, *, axes: list[int], decrease_axis: list[int]) -> Name:
    """An axis that is dropped has one position. For -1 the end may be 0, which would leave nothing."""
    axes, dropped = list(map(x.axis, axes)), list(map(x.axis, decrease_axis))
    single = np.array([axis in dropped for axis in axes])
    if single.any() and ends.known is not None:
        ends = g.value(np.where(single & (g.ints(ends).known == 0), END, g.ints(ends).known))
    elif single.any():
        ends = Name.typed(g.Where(g.And(single, g.Equal(g.ints(ends), [0])), [END], g.ints(ends)), np.int64, (-1,))
    out = g.squeezed(_sliced(g, x, axes, starts, ends), dropped)
    return g.Reshape(out, [1]) if len(dropped) == x.rank and g.results[0].rank else out


converts("strided_slice")(lambda g, x, *bounds, axes: _sliced(g, x, list(map(x.axis, axes)), *bounds))


@converts("crop")
def _crop(g: Graph, x: Name, shape: Name, offsets: Name) -> Name:
    starts, sizes = g.ints(offsets), g.ints(shape)
    return g.Slice(x, starts=starts, ends=g.Where(g.Less(sizes, [0]), [END], g.Add(starts, sizes)))


@converts("set_value_with_tensor")
def _set_region(
    g: Graph, x: Name, value: Name, *bounds: Name, axes: list[int], decrease_axes: list[int], none_axes: list[int]
) -> Name:
    """The same slice of the elements' numbers says where the values go."""
    numbers = g.Reshape(g.positions(g.Reshape(g.Size(x), [1])), g.Shape(x))
    region = _sliced(g, numbers, list(map(x.axis, axes)), *bounds)
    layout: list[int | None] = list(range(x.rank))
    for axis in sorted(none_axes, reverse=True):
        layout.insert(axis, None)
    region = g.unsqueezed(region, [at for at, axis in enumerate(layout) if axis is None])
    region = g.squeezed(region, [layout.index(x.axis(axis)) for axis in decrease_axes])
    flat = [g.Reshape(each, [-1]) for each in (x, region, g.Expand(g.cast(value, x.dtype), g.Shape(region)))]
    return g.Reshape(g.ScatterElements(*flat), g.Shape(x))


@converts("set_value")
def _set_numbers(g: Graph, x: Name, *bounds: Name, values: list[Any], shape: list[int], attrs: dict[str, Any]) -> Name:
    value = g.value(np.array(values).astype(x.dtype).reshape(shape if len(values) > 1 else ()))
    return _set_region(g, x, value, *bounds, **{key: attrs[key] for key in ("axes", "decrease_axes", "none_axes")})


@converts("gather")
def _gather(g: Graph, x: Name, index: Name, axis: Name) -> Name:
    return g.Gather(x, g.ints(index) if index.rank else index, axis=x.axis(axis.fixed()[0]))


@converts("embedding")
def _embedding(g: Graph, ids: Name, table: Name, *, padding_idx: int) -> Name:
    rows = g.Gather(table, ids)
    if padding_idx == -1:
        return rows
    return g.Where(g.Unsqueeze(g.Equal(ids, padding_idx), axes=[ids.rank]), np.zeros((), table.dtype), rows)


@converts("scatter")
def _scatter(g: Graph, x: Name, index: Name, rows: Name, *, overwrite: bool) -> Name:
    places, rows = g.Reshape(g.ints(index), [-1, 1]), g.unsqueezed(rows, range(x.rank - rows.rank))
    if overwrite:
        return g.ScatterND(x, places, rows)
    return g.ScatterND(g.ScatterND(x, places, g.Expand(0, g.Shape(rows))), places, rows, reduction="add")


@converts("index_add")
def _index_add(g: Graph, x: Name, index: Name, rows: Name, *, axis: int) -> Name:
    first, added = (g.moved(each, x.rank, x.axis(axis), 0) for each in (x, rows))
    return g.moved(
        g.ScatterND(first, g.Reshape(g.ints(index), [-1, 1]), added, reduction="add"), x.rank, 0, x.axis(axis)
    )


@converts("put_along_axis")
def _put_along_axis(
    g: Graph, x: Name, index: Name, values: Name, *, axis: int, reduce: str, include_self: bool
) -> Name:
    reductions = {"assign": None, "add": "add", "mul": "mul", "multiply": "mul", "amax": "max", "amin": "min"}
    if reduce not in reductions or not include_self:
        raise Unsupported(f"with reduce={reduce!r} and include_self={include_self}")
    if reduce in ("amax", "amin") and g.opset < 18:
        raise TooOld("ScatterElements")
    return g.ScatterElements(
        x, index, g.Expand(values, g.Shape(index)), axis=x.axis(axis), reduction=reductions[reduce]
    )


@converts("index_put")
def _index_put(g: Graph, x: Name, indices: list[Name], value: Name, *, accumulate: bool) -> Name:
    columns: list[Name] = []
    for index in indices:
        if index.dtype.kind == "b":
            found = g.NonZero(index)
            columns += [g.Gather(found, np.int64(axis)) for axis in range(index.rank)]
        else:
            columns.append(g.cast(index, np.int64))
    columns = _broadcast(g, columns, op="broadcast_tensors")
    places = g.Concat(*[g.Unsqueeze(column, axes=[-1]) for column in columns], axis=-1)
    shape = g.Concat(g.Shape(columns[0]), g.extents(x, *range(len(columns), x.rank)), axis=0)
    return g.ScatterND(x, places, g.Reshape(g.Expand(value, shape), shape), reduction="add" if accumulate else None)


# Tensor arrays


@converts("array_write_")
def _array_write(g: Graph, array: Name, x: Name, position: Name) -> Name:
    """ONNX can only insert, so what was at that position, if anything, is erased afterwards."""
    at = g.scalar(position, np.int64)
    longer = g.SequenceInsert(array, x, at)
    element = helper.make_tensor_sequence_value_info
    with g.nested() as appended:
        appended.outputs.append(element(g.Identity(longer), element_type(x.dtype), None))
    with g.nested() as replaced:
        replaced.outputs.append(element(g.SequenceErase(longer, g.Add(at, np.int64(1))), element_type(x.dtype), None))
    return g.If(g.Equal(at, g.SequenceLength(array)), then_branch=appended, else_branch=replaced)


@converts("array_to_tensor")
def _array_to_tensor(g: Graph, array: Name, *, axis: int, use_stack: bool) -> Name:
    return g.ConcatFromSequence(array, axis=axis, new_axis=int(use_stack))


@converts("slice_array")
def _slice_array(g: Graph, array: Name, start: Name, end: Name) -> Name:
    if (start.fixed(), end.fixed()) not in (([0], [-1]), ([1], [INT_MAX])):
        raise Unsupported("that drops more than the first or the last element")
    return g.SequenceErase(array, np.int64(start.fixed()[0] - 1))
