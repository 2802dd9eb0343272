"""Kernels that rank short lines, pick the first few of long ones, and search. NumPy is quicker at long sorts."""

from __future__ import annotations

import math

from sampan._engine.backends.cpu.builder import Builder, lowering
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, bool_, int64
from sampan._engine.core.types import TensorType
from sampan._engine.dsl import V, minimum
from sampan._engine.ops import ordering, points
from sampan._engine.runtime.kernel import Kernel, kernel

_FEW, _SHORT = 32, 256  # how many may be kept in order: of any number of lines, and in all
_TASK = 1 << 12  # elements


def _is_below(x: V, y: V) -> V:
    """NaN counts as the largest value."""
    return ~(x >= y) & x.eq(x) if x.dtype.inexact else x < y


@kernel()
def rank_by_insertion(k: Kernel, dtype: DType, descending: bool) -> None:
    source, target = k.input("source", dtype), k.output("target", int64)
    lines, extent, count, share = k.integers("sizes", 4)
    values, places = k.stack(_SHORT + 1, dtype), k.stack(_SHORT + 1, int64)  # what drops out lands in the spare one
    with k.loop(k.begin * share, minimum(k.end * share, lines)) as line:
        with k.loop(0, extent) as position:
            x, slot = source[line * extent + position], k.variable(minimum(position, count))
            with k.forever() as leave_if:
                leave_if((at := slot.value).eq(0))
                other = values[at - 1]
                leave_if(~(_is_below(other, x) if descending else _is_below(x, other)))
                values[at], places[at], slot.value = other, places[at - 1], at - 1
            values[slot.value], places[slot.value] = x, position
        with k.loop(0, count) as position:
            target[line * count + position] = places[position]


def _keeps_few(x: TensorType, *, count: int | None, descending: bool) -> bool:
    return x.dtype is not bool_ and (x.size <= _SHORT or (x.shape[-1] if count is None else count) <= _FEW)


@lowering(ordering.ranking, when=_keeps_few)
def _ranking(b: Builder, x: Ref, *, count: int | None, descending: bool) -> Ref:
    lines, extent = math.prod(x.shape[:-1]), x.shape[-1]
    result, share = b.allocate((*x.shape[:-1], count or extent), int64), max(_TASK // extent, 1)
    sizes = [lines, extent, result.shape[-1], share]
    b.launch(rank_by_insertion(x.dtype, descending), -(-lines // share), source=b.dense(x), target=result, sizes=sizes)
    return result


@kernel()
def bisect(k: Kernel, dtype: DType, right: bool) -> None:
    """Each run of `width` values has a sorted row of its own."""
    rows, values, target = k.input("rows", dtype), k.input("values", dtype), k.output("target", int64)
    count, width, extent = k.integers("sizes", 3)
    with k.loop(k.begin * _TASK, minimum(k.end * _TASK, count)) as position:
        x, row = values[position], rows + position // width * extent
        target[position] = k.bisect(extent, lambda at: ~_is_below(x, row[at]) if right else _is_below(row[at], x))


@lowering(ordering.searchsorted, when=lambda sequence, values, right: sequence.size and sequence.dtype is not bool_)
def _searchsorted(b: Builder, sequence: Ref, values: Ref, *, right: bool) -> Ref:
    result = b.allocate(values.shape, int64)
    sizes = [values.size, values.size if sequence.ndim == 1 else values.shape[-1], sequence.shape[-1]]
    operands = {"rows": b.dense(sequence), "values": b.dense(values), "target": result}
    b.launch(bisect(values.dtype, right), -(-values.size // _TASK), sizes=sizes, **operands)
    return result


@kernel()
def find_last(k: Kernel, dtype: DType) -> None:
    ids, target, count = k.input("ids", dtype), k.output("target", bool_), k.integer("count")
    with k.loop(0, count) as position:
        last = k.variable(k.constant(True, bool_))
        with k.loop(position + 1, count) as later:
            last.value = last.value & ids[later].ne(ids[position])
        target[position] = last.value


@lowering(points.is_last, when=lambda ids: ids.size <= _SHORT)
def _is_last(b: Builder, ids: Ref) -> Ref:
    b.launch(find_last(ids.dtype), 1, ids=b.dense(ids), target=(result := b.allocate(ids.shape, bool_)), count=ids.size)
    return result
