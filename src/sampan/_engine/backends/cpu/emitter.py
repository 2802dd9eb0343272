"""The kernel of a fused loop. Each value is computed as far out as it can be: per task, per row or per column."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from sampan._engine.backends.cpu.axes import unravel
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import Attrs, Op
from sampan._engine.dsl import Pointer, V, minimum, select
from sampan._engine.runtime.kernel import Kernel, kernel

MAX_ACCUMULATED_COLUMNS = 1024
Level = IntEnum("Level", ["TASK", "ROW", "COLUMN"])
Stride = IntEnum("Stride", ["ZERO", "UNIT", "ANY"])  # from one column to the next


class Instruction(NamedTuple):
    op: Op | str  # or "number", "load" or "index"
    dtype: DType
    level: Level
    operands: tuple[int, ...] = ()
    attrs: Attrs = ()
    stride: Stride = Stride.ZERO


class Store(NamedTuple):
    source: int
    stride: Stride


class Skeleton(NamedTuple):
    batch_rank: int
    lanes: int
    reduces_down: bool  # over rows, leaving a value per column; otherwise over columns
    whole_vectors: bool
    partial_vector: bool


class _Operand:
    """Where a load, an index or a store is, in the current tile."""

    def __init__(self, k: Kernel, name: str, rank: int, base: Pointer | None) -> None:
        self.base = base
        *self.batch, self.down, self.across = k.integers(f"{name}_strides", rank + 2)

    def enter_tile(self, batch: Sequence[V], zero: V) -> None:
        self.tile = self.row = sum((index * step for index, step in zip(batch, self.batch)), zero)

    def enter_row(self, row: V) -> None:
        self.row = self.tile + row * self.down

    def at(self, column: V | None, stride: Stride) -> tuple[Any, V | None]:
        """The place of a column in the current row, and the stride to pass to a load or store."""
        start = self.row if self.base is None else self.base + self.row
        if column is None or stride is Stride.ZERO:
            return start, None
        return (start + column, None) if stride is Stride.UNIT else (start + column * self.across, self.across)


class _Emitter:
    def __init__(self, k: Kernel, skeleton: Skeleton, program: Sequence[Instruction], stores: Sequence[Store]) -> None:
        self.k, self.skeleton, self.program, self.stores, self.lanes = k, skeleton, program, stores, skeleton.lanes
        rank = skeleton.batch_rank
        self.values: dict[int, V] = {}
        self.spread: dict[int, V] = {}  # outer values, already copied to every lane
        self.sources: dict[int, _Operand] = {}
        self.sweep_of: list[int] = []  # how many reductions must finish before each value can be computed
        for number, step in enumerate(program):
            name = f"t{number}"
            if step.op == "number":
                self.values[number] = k.number(name, step.dtype)
            elif isinstance(step.op, str):
                self.sources[number] = _Operand(k, name, rank, k.input(name, step.dtype) if step.op == "load" else None)
            self.sweep_of.append(max((self.sweep_of[each] for each in step.operands), default=0) + self.reduces(number))
        self.targets = [
            _Operand(k, f"s{number}", rank, k.output(f"s{number}", program[store.source].dtype))
            for number, store in enumerate(stores)
        ]
        self.reductions = [number for number in range(len(program)) if self.reduces(number)]

    def reduces(self, number: int) -> bool:
        op = self.program[number].op
        return isinstance(op, Op) and op.reduction is not None

    def reduction(self, number: int) -> tuple[Any, V]:
        """The combining formula and a vector of its identity."""
        step: Any = self.program[number]
        combine, identity = step.op.reduction
        return combine.element, self.k.constant(identity(step.dtype), step.dtype, self.lanes)

    def compute(self, number: int, values: dict[int, V], column: V | None = None, mask: V | None = None) -> V:
        step, lanes = self.program[number], 1 if column is None else self.lanes
        if isinstance(step.op, Op):
            assert step.op.element is not None
            return step.op.element(*[values[each] for each in step.operands], **dict(step.attrs))
        place, stride = self.sources[number].at(column, step.stride)
        if step.op == "load":
            return place.load(lanes, mask, stride=stride)
        offsets = self.k.iota(lanes, step.dtype)
        return (offsets if stride is None else offsets * stride.to(step.dtype)) + place.to(step.dtype)

    def compute_outer(self, level: Level, sweep: int) -> None:
        for number, step in enumerate(self.program):
            if step.level is level and self.sweep_of[number] == sweep:
                if step.op != "number" and not self.reduces(number):
                    self.values[number] = self.compute(number, self.values)
                if number in self.values:
                    self.spread[number] = self.values[number].splat(self.lanes)

    def columns(self, start: V, stop: V, body: Any) -> None:
        k, skeleton = self.k, self.skeleton
        whole = stop - ((stop - start) & (self.lanes - 1)) if skeleton.partial_vector else stop
        if skeleton.whole_vectors:
            with k.loop(start, whole, self.lanes) as column:
                body(column, None)
        if skeleton.partial_vector:
            with k.when(whole < stop):
                k.active = k.first_lanes(stop - whole, self.lanes)
                body(whole, k.active)
                k.active = None

    def sweep(self, sweep: int, start: V, stop: V, down: dict[int, Pointer]) -> None:
        """One pass along a row: the stores and the reductions whose operands are ready."""
        stores = [
            (store, target)
            for store, target in zip(self.stores, self.targets)
            if self.sweep_of[store.source] == sweep and store.stride is not Stride.ZERO
            if not self.reduces(store.source)
        ]
        reductions = [number for number in self.reductions if self.sweep_of[number] == sweep + 1]
        needed = {store.source for store, _ in stores} | {self.program[each].operands[0] for each in reductions}
        for number in reversed(range(len(self.program))):
            if number in needed and self.program[number].level is Level.COLUMN:
                needed.update(self.program[number].operands)
        totals = {} if down else {number: self.k.variable(self.reduction(number)[1]) for number in reductions}

        def body(column: V, mask: V | None) -> None:
            values = dict(self.spread)
            for number in sorted(needed):
                if self.program[number].level is Level.COLUMN:
                    values[number] = self.compute(number, values, column, mask)
            for number in reductions:
                (combine, identity), value = self.reduction(number), values[self.program[number].operands[0]]
                if down:
                    total = down[number] + (column - start)
                    total.store(combine(total.load(self.lanes), value))
                else:
                    value = value if mask is None else select(mask, value, identity)
                    totals[number].value = combine(totals[number].value, value)
            for store, target in stores:  # after every load, since a target may be a source too
                place, stride = target.at(column, store.stride)
                place.store(values[store.source], mask, stride=stride)

        if needed:
            self.columns(start, stop, body)
        for number, variable in totals.items():
            self.values[number] = variable.value.fold(self.reduction(number)[0])

    def tile(self, batch: Sequence[V], rows: tuple[V, V, V], columns: tuple[V, V, V]) -> None:
        """`rows` and `columns` are each the block's number, its start and its stop."""
        k, (row_block, top, bottom), (column_block, start, stop) = self.k, rows, columns
        operands = [*self.sources.values(), *self.targets]
        for operand in operands:
            operand.enter_tile(batch, k.index(0))
        self.compute_outer(Level.TASK, 0)
        down = {}
        for number in self.reductions if self.skeleton.reduces_down else ():
            down[number] = k.stack(MAX_ACCUMULATED_COLUMNS, self.program[number].dtype)
            with k.loop(0, stop - start, self.lanes) as column:
                (down[number] + column).store(self.reduction(number)[1])

        with k.loop(top, bottom) as row:
            for operand in operands:
                operand.enter_row(row)
            for sweep in range(1 if down else max(self.sweep_of) + 1):
                self.compute_outer(Level.ROW, sweep)
                self.sweep(sweep, start, stop, down)
            for store, target in zip(self.stores, self.targets):
                if store.source not in down and (store.stride is Stride.ZERO or self.reduces(store.source)):
                    target.at(column_block, Stride.ANY)[0].store(self.values[store.source])

        def flush(total: Pointer, target: _Operand, column: V, mask: V | None) -> None:
            target.at(column, Stride.UNIT)[0].store((total + (column - start)).load(self.lanes), mask)

        for store, target in zip(self.stores, self.targets):
            if store.source in down:
                target.enter_row(row_block)
                self.columns(start, stop, functools.partial(flush, down[store.source], target))


@kernel()
def fused(k: Kernel, skeleton: Skeleton, program: tuple[Instruction, ...], stores: tuple[Store, ...]) -> None:
    *batch_extents, rows, columns = k.integers("extents", skeleton.batch_rank + 2)
    height, width = k.integers("block", 2)
    tiles, group = k.integer("tiles"), k.integer("group")
    emitter = _Emitter(k, skeleton, program, stores)
    counts = [*batch_extents, (rows + height - 1) // height, (columns + width - 1) // width]
    with k.loop(k.begin * group, minimum(k.end * group, tiles)) as tile:
        *batch, row, column = unravel(tile, counts)
        top, left = row * height, column * width
        emitter.tile(batch, (row, top, minimum(top + height, rows)), (column, left, minimum(left + width, columns)))
