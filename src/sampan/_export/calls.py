"""What stands in for the API functions that compute on arrays, when their arguments are not known yet.

Each takes the function's own arguments, and returns NotImplemented where the function will do.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import sampan
from sampan._engine import ops
from sampan._engine.core import dtypes
from sampan._engine.core.op import Function
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import UNKNOWN, TensorType, same_shape
from sampan._engine.ops import ordering
from sampan._engine.ops.basic import cast
from sampan._engine.ops.shapes import expand, split
from sampan._export import control
from sampan._export.arrays import TensorArray
from sampan._export.control import is_undecided
from sampan._export.extents import Extent, as_tensor, is_pending
from sampan._export.lowerings.layers import dropped
from sampan._export.lowerings.layout import counted, joined, known, listed
from sampan._export.symbols import for_user
from sampan._export.tracer import OVERRIDES, emit, like
from sampan._op_names.rows import CODES
from sampan.base import _nests
from sampan.framework._dtypes import default
from sampan.nn import functional
from sampan.nn.layer import _unrolling
from sampan.nn.layer._cells import first_leaf, mapped
from sampan.tensor import _conversion, _indexing
from sampan.tensor._arguments import as_axis, as_dtype, as_int, as_ints, as_number, as_shape
from sampan.tensor._points import picked, placed
from sampan.tensor._promotion import dtype_of_number, widest


def _replaces(*functions: Any) -> Callable[[Function], Function]:
    def register(override: Function) -> Function:
        OVERRIDES.update({inspect.unwrap(function): override for function in functions})
        return override

    return register


def _is_open(*values: Any) -> bool:
    return any(is_undecided(value) or is_pending(value) for value in values)


@_replaces(sampan.arange)
def _arange(start: Any = 0, end: Any = None, step: Any = 1, dtype: Any = None, **_: Any) -> Any:
    bounds = [
        as_number("arange", "a bound or step", n) for n in ((0, start, step) if end is None else (start, end, step))
    ]
    if not is_pending(bounds):
        return NotImplemented
    whole = not any(n.dtype.inexact if isinstance(n, Extent) else isinstance(n, float) for n in bounds)
    kind = as_dtype("arange", dtype, dtypes.int64 if whole else default.dtype)
    if whole and bounds[::2] == [0, 1] and bounds[1].natural:
        return cast(counted(bounds[1], dtypes.int64), dtype=kind)
    working = dtypes.int64 if whole else dtypes.float64
    return cast(ordering.progression(*[as_tensor(n, working) for n in bounds]), dtype=kind)


@_replaces(sampan.linspace)
def _linspace(start: Any, stop: Any, num: Any, dtype: Any = None, *_: Any, **__: Any) -> Any:
    numbers, kind = [as_number("linspace", "each argument", n) for n in (start, stop, num)], as_dtype("linspace", dtype)
    if not is_pending(numbers):
        return NotImplemented
    first, last, count = (
        cast(as_tensor(n, dtypes.float64 if kind.inexact else dtypes.int64), dtype=dtypes.float64) for n in numbers
    )
    steps = cast(counted(numbers[2], dtypes.int64), dtype=dtypes.float64)
    return cast(first + (last - first) * steps / (count - 1).clip(min=1), dtype=kind)


@_replaces(sampan.eye)
def _eye(num_rows: Any, num_columns: Any = None, dtype: Any = None, *_: Any, **__: Any) -> Any:
    extents = as_ints("eye", "the extents", [num_rows, num_rows if num_columns is None else num_columns])
    if not is_pending(extents):
        return NotImplemented
    rows, columns = (counted(n, dtypes.int64) for n in extents)
    return cast(rows.unsqueeze(1) == columns, dtype=as_dtype("eye", dtype))


@_replaces(sampan.meshgrid)
def _meshgrid(*args: Any, **kwargs: Any) -> Any:
    vectors = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
    if not any(x._type.size == UNKNOWN for x in vectors):
        return NotImplemented
    axes = list(range(len(vectors)))
    axes[:2] = axes[1::-1] if kwargs.get("indexing") == "xy" else axes[:2]
    vectors = [x.reshape([-1]) if x.ndim == 0 else x for x in vectors]
    shape = tuple(vectors[axis].shape[0] for axis in axes)
    spans = [x[tuple(slice(None) if at == axis else None for at in range(len(axes)))] for x, axis in zip(vectors, axes)]
    return [expand(x, shape=shape) for x in spans]


@_replaces(sampan.squeeze)
def _squeeze(x: Any, axis: Any = None, name: Any = None) -> Any:
    """An unknown extent that is named is taken to be 1, as in a Program. If it is not, the run fails."""
    axes = [as_axis("squeeze", at, x.ndim) for at in as_ints("squeeze", "axis", () if axis is None else axis)]
    if not x.ndim or not any(is_pending(x.shape[at]) for at in axes):
        return NotImplemented
    kept = [n for at, n in enumerate(x.shape) if at not in axes or not (is_pending(n) or n == 1)]
    return ops.reshape(x, shape=tuple(kept))


@_replaces(sampan.tile)
def _tile(x: Any, repeat_times: Any, name: Any = None) -> Any:
    counts = as_shape("tile", repeat_times)
    rank = max(len(counts), x.ndim)
    if (
        not 0 < rank <= 6
        or 0 in counts
        or x.dtype not in (*dtypes.INDICES, dtypes.float32, dtypes.float64, dtypes.bool_)
    ):
        return NotImplemented
    x, counts = x[(None,) * (rank - x.ndim)], (1,) * (rank - len(counts)) + counts
    out = like(x, [count * extent for count, extent in zip(counts, x.shape)])
    return emit("tile", out, X=x, repeat_times_tensor=listed(counts), repeat_times=known(counts))


@_replaces(sampan.roll)
def _roll(x: Any, shifts: Any, axis: Any = None, name: Any = None) -> Any:
    distances = as_ints("roll", "shifts", shifts)
    if axis is None or not x.ndim or is_pending(distances) or x.dtype not in (dtypes.float32, dtypes.float64):
        return NotImplemented
    axes = [as_axis("roll", at, x.ndim) for at in as_ints("roll", "axis", axis)]
    return (
        emit("roll", x._type, X=x, shifts=distances, axis=axes) if 0 < len(axes) == len(distances) else NotImplemented
    )


@_replaces(sampan.split)
def _split(x: Any, num_or_sections: Any, axis: Any = 0, name: Any = None) -> Any:
    axis = as_axis("split", axis, x.ndim)
    if not isinstance(num_or_sections, int) or num_or_sections < 1 or not is_pending(x.shape[axis]):
        return NotImplemented
    return list(split(x, sizes=(x.shape[axis] // num_or_sections,) * num_or_sections, axis=axis))


_replaces(sampan.chunk)(lambda x, chunks, axis=0, name=None: _split(x, chunks, axis))


@_replaces(sampan.repeat_interleave)
def _repeat_interleave(x: Any, repeats: Any, axis: Any = None, name: Any = None, **_: Any) -> Any:
    if not (_is_open(repeats) or x._type.size == UNKNOWN):
        return NotImplemented
    x, axis = (x.reshape([-1]), 0) if axis is None or not x.ndim else (x, as_axis("repeat_interleave", axis, x.ndim))
    if isinstance(repeats, EngineTensor) and repeats._type.size != 1:
        ends = cast(repeats, dtype=dtypes.int64).cumsum(0)
        return x.index_select(sampan.searchsorted(ends, sampan.arange(ends[-1]), right=True), axis)
    count = as_int("repeat_interleave", "repeats", repeats)
    return x.index_select(counted(x.shape[axis] * count, dtypes.int64) // count, axis)


def _coordinates(index: Any, axis: int, shape: Any) -> list[Any]:
    """The index for its axis, and for each other the positions within `shape`."""
    spans = [counted(n, dtypes.int64)[(..., *[None] * (len(shape) - at - 1))] for at, n in enumerate(shape)]
    return [index if at == axis else span for at, span in enumerate(spans)]


@_replaces(sampan.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int, broadcast: bool = True, **_: Any) -> Any:
    if arr.ndim != indices.ndim or not arr.ndim or UNKNOWN not in (arr._type.size, indices._type.size):
        return NotImplemented
    axis = as_axis("take_along_axis", axis, arr.ndim)
    return picked("take_along_axis", arr, _coordinates(indices, axis, (arr if broadcast else indices).shape))


@_replaces(sampan.equal_all)
def _equal_all(x: Any, y: Any, name: Any = None) -> Any:
    if x.ndim != y.ndim or not same_shape(x.shape, y.shape) or UNKNOWN not in (x._type.size, y._type.size):
        return NotImplemented
    alike = (joined(x.shape) == joined(y.shape)).all()
    return control.cond(alike, lambda: (x == y).all(), lambda: sampan.to_tensor(False))


@_replaces(sampan.is_empty)
def _is_empty(x: Any, name: Any = None) -> Any:
    return x.numel() == 0 if x._type.size == UNKNOWN else NotImplemented


@_replaces(sampan.index_put)
def _index_put(x: Any, indices: Any, value: Any, accumulate: bool = False, name: Any = None) -> Any:
    return _replaced(x, tuple(indices), value, "add" if accumulate else "assign")


@_replaces(sampan.unique)
def _unique(
    x: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False, axis: Any = None,
    dtype: Any = "int64", *_: Any, **__: Any,
) -> Any:  # fmt: skip
    if not is_undecided(x) or x.dtype not in (*dtypes.INDICES, dtypes.float32, dtypes.float64):
        return NotImplemented
    axes = [] if axis is None or not x.ndim else [as_axis("unique", axis, x.ndim)]
    shape = [UNKNOWN if at in axes else n for at, n in enumerate(x.shape)] if axes else [UNKNOWN]
    places, asked = TensorType((UNKNOWN,), as_dtype("unique", dtype)), (return_index, return_inverse, return_counts)
    values, *details = emit(
        "unique", (like(x, shape), *[places] * 3), X=x if x.ndim else x[None], axis=axes, dtype=CODES[places.dtype],
        is_sorted=True, return_index=True, return_inverse=True, return_counts=True,
    )  # fmt: skip
    extras = [detail for detail, wanted in zip(details, asked) if wanted]
    return (values, *extras) if extras else values


@_replaces(_conversion._from_variables)
def _from_variables(data: Any, dtype: Any) -> Any:
    """`to_tensor` of lists that hold tensors."""
    kinds = [x.dtype if isinstance(x, EngineTensor | Extent) else dtype_of_number(x) for x in _nests.leaves(data)]
    dtype = dtype or functools.reduce(widest, kinds)

    def stacked(item: Any) -> Any:
        if isinstance(item, list | tuple):
            parts = list(map(stacked, item))
            rank = max(part.ndim for part in parts)
            return sampan.stack([part[(None,) * (rank - part.ndim)] for part in parts])
        return cast(item if isinstance(item, EngineTensor) else as_tensor(item, dtype), dtype=dtype)

    return stacked(data)


@_replaces(sampan.concat)
def _concat(x: Any, axis: Any = 0, *_: Any, **__: Any) -> Any:
    return x.joined(int(axis), stacked=False) if type(x) is TensorArray else NotImplemented


@_replaces(sampan.stack)
def _stack(x: Any, axis: Any = 0, *_: Any, **__: Any) -> Any:
    return x.joined(int(axis), stacked=True) if type(x) is TensorArray else NotImplemented


@_replaces(_indexing.replaced)
def _replaced(x: Any, key: Any, value: Any, combine: str = "assign") -> Any:
    """For keys with masks."""
    index, picks = _indexing._parse(key, x.ndim)
    if not any(pick.dtype is dtypes.bool_ for pick in picks.values()):
        return NotImplemented
    view, values = _indexing._view(x, index), _indexing._values(x, value)
    chain: Any = ((ops.subscript, (("index", index),)),)
    if (written := _indexing._selected(view, picks, values, combine)) is None:
        axes = [axis + at for axis, pick in picks.items() for at in range(_indexing._width(pick))]
        perm = (*axes, *[axis for axis in range(view.ndim) if axis not in axes])
        written = placed("index", *_indexing._lined_up(view, picks, values), combine)
        chain += ((ops.transpose, (("perm", perm),)),)
    return ops.replace_view(x, written, chain=chain)


@_replaces(functional.dropout)
def _dropout(
    x: Any, p: Any = 0.5, axis: Any = None, training: bool = True, inplace: bool = False,
    mode: str = "upscale_in_train", name: Any = None,
) -> Any:  # fmt: skip
    plain = isinstance(p, int | float) and 0 < p <= 1 and axis is None and not (training or inplace)
    if (
        not plain
        or x.dtype not in (dtypes.float32, dtypes.float64)
        or mode not in ("upscale_in_train", "downscale_in_infer")
    ):
        return NotImplemented
    return dropped(x, p, mode == "upscale_in_train")


@_replaces(_unrolling.rnn_of_any_length)
def _rnn(cell: Any, _: Any, inputs: Any, states: Any, lengths: Any, time_axis: int, reverse: bool, kwargs: Any) -> Any:
    """A loop whose first step is written before it, which shows what the outputs are like."""
    count = for_user(first_leaf(inputs).shape[time_axis])
    if states is None:
        states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=1 - time_axis)

    def advance(done: Any, old: Any) -> Any:
        at = count - 1 - done if reverse else done
        outputs, new = cell(mapped(lambda x: x[:, at] if time_axis else x[at], inputs), old, **kwargs)
        if lengths is not None:
            new = mapped(lambda yes, no: _unrolling.by_row(lengths.astype(dtypes.int64) > at, yes, no), new, old)
        return outputs, new

    def step(state: Any) -> Any:
        outputs, new = advance(*state)
        mapped(TensorArray.append, history, outputs)
        return state[0] + 1, new

    outputs, states = advance(0, states)
    history = mapped(lambda x: TensorArray("of outputs", [x], [x]), outputs)
    states = control.while_loop(lambda state: count > state[0], step, (1, states))[1]
    stacked = mapped(lambda array: array.joined(time_axis, stacked=True), history)
    return mapped(lambda x: x.flip(time_axis), stacked) if reverse else stacked, states
