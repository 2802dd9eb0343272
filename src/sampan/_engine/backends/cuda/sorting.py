"""A stable merge sort of rows, and the ops that stand on it or search in order.

Two runs are merged by rank: each element counts, by bisection, those of the other run that go before it. A block does
that in shared memory until its tile is one run, and then a launch doubles the runs each time.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from sampan._engine.backends.cuda.builder import Builder, lowering
from sampan._engine.backends.cuda.kernel import Kernel, kernel
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, bool_, int32, int64
from sampan._engine.dsl import V, maximum, minimum, select
from sampan._engine.ops import ordering, points

TILE = 1024


class Sorted(NamedTuple):
    keys: Ref  # integers in the order of the values
    places: Ref  # where each was in its row, as int64


def _key(value: V) -> V:
    """An integer that sorts as the value does, with one zero, and with NaN after everything."""
    integer = int64 if value.dtype.itemsize == 8 else int32
    if value.dtype.kind != "f":
        return value.to(integer)
    bits, top = select(value.eq(0), 0, value).bits_as(integer), (1 << 8 * integer.itemsize - 1) - 1
    return select(value.ne(value), top, select(bits < 0, bits ^ top, bits))


def _merged_place(k: Kernel, keys: Any, key: V, at: V, run: V, length: V, wanted: V) -> V:
    """Where the element `at` goes as its run is merged with its neighbour, counting from the start of the two."""
    other, is_later = (at & -run) ^ run, (at & run).ne(0)

    def goes_before(offset: V) -> V:
        met = keys[other + offset]
        return (met < key) | (met.eq(key) & is_later)

    return (at & run - 1) + k.bisect(maximum(minimum(length - other, minimum(run, wanted)), 0), goes_before)


@kernel
def sort_tiles(k: Kernel, dtype: DType, descending: bool) -> None:
    """Each row is cut into pieces of `span` slots, a power of two. A block takes as many pieces as fill it."""
    k.threads, integer = TILE, int64 if dtype.itemsize == 8 else int32
    source, keys, places = k.view("source", dtype, 2), k.output("keys", integer), k.output("places", int64)
    (rows, length, span, shift), (pieces,) = k.integers("sizes", 4), k.extents("pieces", 1)
    slot = k.thread() & span - 1
    row, piece = pieces.divide((k.block() * TILE + k.thread()) >> shift)
    start, base = piece * span, k.thread() - slot
    filled = select(row < rows, minimum(length - start, span), 0)
    held_keys, held_slots = k.shared(2 * TILE, integer) + base, k.shared(2 * TILE, int32) + base
    with k.when(inside := slot < filled):
        key = _key(source[row, start + slot])
        held_keys[slot], held_slots[slot] = ~key if descending else key, slot.to(int32)
    with k.loop(0, shift) as level:
        k.barrier()
        old, run = (level & 1) * TILE, level.like(1) << level
        with k.when(inside):
            key = held_keys[old + slot]
            place = TILE - old + (slot & -2 * run) + _merged_place(k, held_keys + old, key, slot, run, filled, run)
            held_keys[place], held_slots[place] = key, held_slots[old + slot]
    k.barrier()
    with k.when(inside):
        found, at = (shift & 1) * TILE + slot, row * length + start + slot
        keys[at], places[at] = held_keys[found], (start + held_slots[found].to(k.indices)).to(int64)


@kernel
def merge_runs(k: Kernel, integer: DType) -> None:
    """Only the first `wanted` of each run are read or written, which is what makes a top-k cheap."""
    keys, places = k.input("keys", integer), k.input("places", int64)
    new_keys, new_places = k.output("new_keys", integer), k.output("new_places", int64)
    length, run, wanted = k.integers("sizes", 3)
    row, at = k.coordinates((0, 1))
    k.leave_if((at & run - 1) >= wanted)
    first = row * length
    place = _merged_place(k, keys + first, key := keys[first + at], at, run, length, wanted)
    with k.when(place < wanted):
        target = first + (at & -2 * run) + place
        new_keys[target], new_places[target] = key, places[first + at]


def sort(b: Builder, x: Ref, *, descending: bool = False, wanted: int | None = None) -> Sorted:
    """Sorts each row of a matrix that is not empty. Columns from `wanted` on are left undefined."""
    (rows, length), integer = x.shape, int64 if x.dtype.itemsize == 8 else int32

    def room() -> Sorted:
        return Sorted(b.allocate(x.shape, integer), b.allocate(x.shape, int64))

    shift = (min(length, TILE) - 1).bit_length()
    pieces, run, result = -(-length >> shift), 1 << shift, room()
    sizes = {"sizes": [rows, length, run, shift], "pieces": [pieces]}
    b.launch(sort_tiles(x.dtype, descending), rows * pieces * run, source=x, **sizes, **result._asdict())
    while run < length:
        former, result = result, room()
        operands = {**former._asdict(), "new_keys": result.keys, "new_places": result.places}
        b.cover(merge_runs(integer), x.shape, sizes=[length, run, wanted or length], **operands)
        run *= 2
    return result


def _rows(b: Builder, x: Ref) -> Ref:
    return b.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


@lowering(ordering.ranking)
def _ranking(b: Builder, x: Ref, *, count: int | None, descending: bool) -> Ref:
    places = sort(b, _rows(b, x), descending=descending, wanted=count).places
    return b.reshape(places, x.shape)[..., :count]


@lowering(ordering.place_of_rank)
def _place_of_rank(b: Builder, x: Ref, *, rank: int) -> Ref:
    return _ranking(b, x, count=rank + 1, descending=False)[..., rank:]


@kernel
def mark_last(k: Kernel, integer: DType) -> None:
    keys, places, flags = k.input("keys", integer), k.input("places", int64), k.output("flags", bool_)
    at = k.position(count := k.integer("count"))
    flags[places[at]] = (at + 1).eq(count) | keys[minimum(at + 1, count - 1)].ne(keys[at])


@lowering(points.is_last)
def _is_last(b: Builder, ids: Ref) -> Ref:
    found, flags = sort(b, b.reshape(ids, (1, ids.size))), b.allocate(ids.shape, bool_)
    b.launch(mark_last(found.keys.dtype), ids.size, count=ids.size, flags=flags, **found._asdict())
    return flags


@kernel
def search(k: Kernel, dtype: DType, right: bool) -> None:
    sequence, values = k.view("sequence", dtype, 2), k.view("values", dtype, 2)
    result, length, (row, column) = k.view("result", int64, 2, writes=True), k.integer("length"), k.coordinates((0, 1))
    key = _key(values[row, column])
    result[row, column] = k.bisect(length, lambda at: (V.__le__ if right else V.__lt__)(_key(sequence[row, at]), key))


@lowering(ordering.searchsorted)
def _searchsorted(b: Builder, sequence: Ref, values: Ref, *, right: bool) -> Ref:
    lines = _rows(b, sequence)
    shape, result = (lines.shape[0], values.size // lines.shape[0]), b.allocate(values.shape, int64)
    operands = {"sequence": lines, "values": b.reshape(values, shape), "result": b.reshape(result, shape)}
    b.cover(search(values.dtype, right), shape, length=lines.shape[1], **operands)
    return result


@kernel
def find_members(k: Kernel, dtype: DType) -> None:
    keys = k.input("keys", int64 if dtype.itemsize == 8 else int32)
    values, found, length = k.input("values", dtype), k.output("found", bool_), k.integer("length")
    at = k.position(k.integer("count"))
    key = _key(value := values[at])
    found[at] = keys[k.bisect(length - 1, lambda place: keys[place] < key)].eq(key) & value.eq(value)


@lowering(ordering.isin, when=lambda x, members: members.size > 0)
def _isin(b: Builder, x: Ref, members: Ref) -> Ref:
    keys, found = sort(b, b.reshape(members, (1, members.size))).keys, b.allocate(x.shape, bool_)
    b.launch(find_members(x.dtype), x.size, keys=keys, values=b.dense(x), found=found, length=keys.size, count=x.size)
    return found
