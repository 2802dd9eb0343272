"""The kernels of a fused loop. Neighbouring threads take neighbouring elements, a few of them each.

The axes are numbered with those that are kept first and those that are reduced after them.
"""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Iterable, MutableMapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from sampan._engine import ops
from sampan._engine.backends.cuda import teams
from sampan._engine.backends.cuda.kernel import THREADS, WARP, Kernel, kernel, unravel
from sampan._engine.core.dtypes import DType, bool_
from sampan._engine.core.op import Attrs, Op
from sampan._engine.dsl import Pointer, V, minimum, select

Lanes: TypeAlias = list[V]  # a thread's elements, or one value that stands for all of them
Values: TypeAlias = MutableMapping[int, Lanes]  # by the number of their instruction
Walk: TypeAlias = tuple[int | None, ...]  # for each axis a stride of 0 or 1, or None for one that is an argument


class Instruction(NamedTuple):
    op: Op | str  # or "number", "load", "index" or "store"
    dtype: DType
    operands: tuple[int, ...] = ()
    attrs: Attrs = ()
    walk: int = 0  # which of the walks it follows
    packed: bool = False  # a thread's elements are adjacent, and aligned if the operand's first is
    foreign: bool = False  # the memory is the caller's, who may have aligned it to an element only


class Program(NamedTuple):
    instructions: tuple[Instruction, ...]
    walks: tuple[Walk, ...]
    kept: int  # how many axes
    reduced: int
    lanes: int = 1
    inner: int = -1  # the axis that the lanes lie along


class _Place:
    """A position in the loop, and how far each walk has come there."""

    def __init__(self, emitter: _Emitter, coordinates: Sequence[V]) -> None:
        self._emitter, self._coordinates, self._offsets = emitter, list(coordinates), dict[int, V]()
        if (inner := emitter.program.inner) < len(coordinates) and emitter.program.lanes > 1:
            self._coordinates[inner] *= emitter.program.lanes

    def offset(self, walk: int) -> V:
        if walk not in self._offsets:
            k, steps = self._emitter.k, zip(self._coordinates, self._emitter.strides[walk])
            parts = [at * step if isinstance(step, V) else at for at, step in steps if isinstance(step, V) or step]
            self._offsets[walk] = functools.reduce(V.__add__, parts) if parts else k.constant(0, k.indices)
        return self._offsets[walk]

    def offsets(self, walk: int) -> Lanes:
        first, step = self.offset(walk), self._emitter.strides[walk][self._emitter.program.inner]
        moves = isinstance(step, V) or step
        return [first + step * lane if lane else first for lane in range(self._emitter.program.lanes if moves else 1)]


class _Emitter:
    def __init__(self, k: Kernel, program: Program) -> None:
        self.k, self.program, self.steps = k, program, program.instructions
        self.strides: list[list[Any]] = []
        for number, walk in enumerate(program.walks):
            given = iter(k.integers(f"w{number}", walk.count(None)))
            self.strides.append([next(given) if step is None else step for step in walk])
        self.values: dict[int, Lanes] = {}
        self.pointers: dict[int, Pointer] = {}
        for number, step in enumerate(self.steps):
            if step.op == "number":
                self.values[number] = [k.number(f"t{number}", step.dtype)]
            elif step.op in ("load", "store"):
                self.pointers[number] = (k.input if step.op == "load" else k.output)(f"t{number}", step.dtype)
        if any(step.op == "store" and step.foreign for step in self.steps):
            k.unless_failed()

    def _either(self, numbers: list[int], together: Any, apart: Any) -> None:
        """Emits accesses of whole vectors and, if some operand may turn out not to be aligned, of elements too."""
        k, doubtful = self.k, [number for number in numbers if self.steps[number].foreign]
        if not doubtful:
            return together()
        masks = [k.alignment(self.steps[number].dtype, self.program.lanes) - 1 for number in doubtful]
        stray = [self.pointers[number].address() & mask for number, mask in zip(doubtful, masks, strict=True)]
        return k.branch(functools.reduce(operator.or_, stray).eq(0), together, apart)

    def _load_packed(self, numbers: list[int], values: Values, place: _Place) -> None:
        k, lanes = self.k, range(self.program.lanes)
        sources = [self.pointers[number] + place.offset(self.steps[number].walk) for number in numbers]
        slots = [[k.variable(k.constant(0, source.dtype)) for _ in lanes] for source in sources]

        def read(whole: bool) -> None:
            for source, variables in zip(sources, slots, strict=True):
                vector = source.as_(source.stored).load(len(lanes)) if whole else None
                for lane, variable in enumerate(variables):
                    variable.value = source[lane] if vector is None else vector.lane(lane).to(source.dtype)

        self._either(numbers, lambda: read(True), lambda: read(False))
        values.update(zip(numbers, [[slot.value for slot in variables] for variables in slots], strict=True))

    def compute(self, numbers: Iterable[int], values: Values, place: _Place) -> None:
        """Adds the values that are missing. The loads come first, so that all are in flight together."""
        numbers = [number for number in numbers if number not in values]
        self._load_packed([number for number in numbers if self.steps[number].packed], values, place)
        for number in sorted(numbers, key=lambda number: self.steps[number].op != "load"):
            step = self.steps[number]
            if isinstance(step.op, Op):
                formula: Any = self.k.convert if step.op is ops.cast else step.op.element
                operands = [values[each] for each in step.operands]
                values[number] = [
                    formula(*[operand[lane % len(operand)] for operand in operands], **dict(step.attrs))
                    for lane in range(max(map(len, operands)))
                ]
            elif step.op == "index":
                values[number] = [self.k.convert(offset, step.dtype) for offset in place.offsets(step.walk)]
            elif not step.packed:
                values[number] = [self.pointers[number][offset] for offset in place.offsets(step.walk)]

    def store(self, numbers: Sequence[int], values: Values, place: _Place, when: V | None = None) -> None:
        k, jobs = self.k, {}
        for number in numbers:
            step = self.steps[number]
            offsets, source = place.offsets(step.walk), values[step.operands[0]]
            jobs[number] = [(offset, source[lane % len(source)]) for lane, offset in enumerate(offsets)]
        packed = [number for number in numbers if self.steps[number].packed]

        def apart(chosen: Iterable[int]) -> None:
            for number in chosen:
                for offset, value in jobs[number]:
                    self.pointers[number][offset] = value

        def together() -> None:
            for number in packed:
                target = self.pointers[number].as_(self.pointers[number].stored)
                vector = V(k, "poison", target.dtype, self.program.lanes)
                for lane, (_, value) in enumerate(jobs[number]):
                    vector = vector.with_lane(lane, value.to(target.dtype))
                (target + jobs[number][0][0]).store(vector)

        if numbers:
            with k.when(k.constant(True, bool_) if when is None else when):
                self._either(packed, together, lambda: apart(packed))
                apart(number for number in numbers if number not in packed)

    def run(self, place: _Place, known: Values) -> None:
        """The whole of a program with no reduction. Every load precedes every store, since a target may be a source."""
        stores = [number for number, step in enumerate(self.steps) if step.op == "store"]
        self.compute([number for number in range(len(self.steps)) if number not in stores], known, place)
        self.store(stores, known, place)


@kernel
def elementwise(k: Kernel, program: Program) -> None:
    count, extents, emitter = k.integer("count"), k.extents("kept", program.kept - 1), _Emitter(k, program)
    emitter.run(_Place(emitter, unravel(k.position(count), extents)), emitter.values)


@kernel
def transposing(k: Kernel, program: Program, staged: tuple[int, ...]) -> None:
    """A block takes a square of the last two axes. The staged loads run down it, and are turned in shared memory."""
    (rows, columns), tiles = k.integers("sides", 2), k.extents("tiles", program.kept - 1)
    emitter, pitch = _Emitter(k, program), WARP + 1  # a column then lies in 32 different banks
    *batch, top, left = unravel(k.block(), tiles)
    top, left, lane, warp = top * WARP, left * WARP, k.thread() & WARP - 1, k.thread().shift_in_zeros(5)
    squares = {number: k.shared(WARP * pitch, emitter.steps[number].dtype) for number in staged}
    found: list[tuple[V, Values]] = [(warp + first, {}) for first in range(0, WARP, THREADS // WARP)]
    for column, values in found:
        place = _Place(emitter, [*batch, minimum(top + lane, rows - 1), minimum(left + column, columns - 1)])
        emitter.compute(staged, values, place)
    for column, values in found:
        for number, square in squares.items():
            square[column * pitch + lane] = values[number][0]
    k.barrier()
    k.leave_if(left + lane >= columns)
    with k.loop(warp, minimum(rows - top, WARP), THREADS // WARP) as row:
        turned = {number: [square[lane * pitch + row]] for number, square in squares.items()}
        emitter.run(_Place(emitter, [*batch, top + row, left + lane]), emitter.values | turned)


class _Spot(NamedTuple):
    values: Values
    place: _Place
    inside: V | None  # if it may be false, the place is the row's last and what is found there is dropped


class _Reducer(_Emitter):
    """A team of threads sweeps the reduced axes once for each generation of reductions, and once more for stores."""

    def __init__(self, k: Kernel, program: Program) -> None:
        super().__init__(k, program)
        self.moves: list[bool] = []  # whether each value changes along the reduced axes
        self.sweep_of: list[int] = []  # how many sweeps must finish before it can be computed
        self.reductions = [n for n, step in enumerate(self.steps) if isinstance(step.op, Op) and step.op.reduction]
        for number, step in enumerate(self.steps):
            reduces = number in self.reductions
            if isinstance(step.op, Op) or step.op == "number":
                self.moves.append(not reduces and any(self.moves[each] for each in step.operands))
            else:
                self.moves.append(any(stride != 0 for stride in program.walks[step.walk][program.kept :]))
            self.sweep_of.append(max((self.sweep_of[each] for each in step.operands), default=0) + reduces)

    def chosen(self, sweep: int, *, moves: bool, stores: bool) -> list[int]:
        return [
            number
            for number, step in enumerate(self.steps)
            if (self.sweep_of[number], self.moves[number], step.op == "store") == (sweep, moves, stores)
        ]

    def formula(self, number: int) -> tuple[teams.Combine, V]:
        step: Any = self.steps[number]
        combine, identity = step.op.reduction
        return combine.element, self.k.constant(identity(step.dtype), step.dtype)

    def visit(self, sweep: int, spots: Sequence[_Spot]) -> dict[int, Lanes]:
        """Does a sweep's work at a few places, and returns what that adds to each reduction."""
        stores = self.chosen(sweep, moves=True, stores=True)
        reductions = [number for number in self.reductions if self.sweep_of[number] == sweep + 1]
        needed = {self.steps[number].operands[0] for number in (*stores, *reductions)}
        for number in reversed(range(len(self.steps))):
            if number in needed and self.moves[number]:
                needed.update(self.steps[number].operands)
        for spot in spots:
            self.compute(
                [number for number in sorted(needed) if self.steps[number].op == "load"], spot.values, spot.place
            )
        for spot in spots:
            self.compute(sorted(needed), spot.values, spot.place)
            self.store(stores, spot.values, spot.place, spot.inside)
        return {number: self._gathered(number, spots) for number in reductions}

    def _gathered(self, number: int, spots: Sequence[_Spot]) -> Lanes:
        (combine, identity), shares = self.formula(number), []
        for values, _, inside in spots:
            found = values[self.steps[number].operands[0]]
            found = [found[lane % len(found)] for lane in range(self.program.lanes)]
            found = [teams.fold(found, combine)] if self.program.inner >= self.program.kept else found
            shares.append(found if inside is None else [select(inside, value, identity) for value in found])
        return [teams.fold(lane, combine) for lane in zip(*shares, strict=True)]


@kernel
def reducing(k: Kernel, program: Program, team: int, depth: int, resident: bool) -> None:
    """Blocks along y share the reduced axes, and each stores a partial result.

    A thread works at `depth` places at a time. A `resident` row takes only one such step, and stays in registers.
    """
    k.threads = max(THREADS, team)
    count, length, splits = k.integers("counts", 3)
    kept, reduced = k.extents("kept", program.kept - 1), k.extents("reduced", program.reduced - 1)
    emitter, thread, width = _Reducer(k, program), k.thread(), k.threads // team
    downward = program.inner < program.kept
    low, high = (width, team) if downward else (team, width)
    near, far = thread & low - 1, thread.shift_in_zeros(low.bit_length() - 1) & high - 1
    slot, member = (near, far) if downward else (far, near)
    # Threads past the end repeat the last result and store nothing, since their warp needs them for its shuffles.
    position = k.block() * width + slot
    active, outer = position < count, unravel(minimum(position, count - 1), kept)
    row, values = _Place(emitter, outer), emitter.values

    def spots(first: V, sure: bool) -> list[_Spot]:
        """The first place may be `sure` to lie in the row."""
        found: list[_Spot] = []
        for index in (first + team * step for step in range(depth)):
            inside, index = (
                (None, index) if sure and not found else (active & (index < length), minimum(index, length - 1))
            )
            place = _Place(emitter, [*outer, *unravel(index, reduced)])
            found.append(_Spot(collections.ChainMap({}, values), place, inside))
        return found

    held = spots(member, sure=False) if resident else []
    for sweep in range(max(emitter.sweep_of) + 1):
        emitter.compute(emitter.chosen(sweep, moves=False, stores=False), values, row)
        reductions = [number for number in emitter.reductions if emitter.sweep_of[number] == sweep + 1]
        if resident:
            totals = emitter.visit(sweep, held)
        elif reductions or emitter.chosen(sweep, moves=True, stores=True):
            lanes, stride = range(program.lanes if downward else 1), team * depth
            running = {number: [k.variable(emitter.formula(number)[1]) for _ in lanes] for number in reductions}
            with k.loop(k.block("y") * stride + member, select(active, length, 0), splits * stride) as index:
                for number, terms in emitter.visit(sweep, spots(index, sure=True)).items():
                    for total, term in zip(running[number], terms, strict=True):
                        total.value = emitter.formula(number)[0](total.value, term)
            totals = {number: [total.value for total in variables] for number, variables in running.items()}
        if reductions:
            pairs = [(total, emitter.formula(number)[0]) for number in reductions for total in totals[number]]
            results = iter(teams.reduce(k, pairs, team, width if downward else 1))
            values |= {number: [next(results) for _ in totals[number]] for number in reductions}

    stores = [n for n, step in enumerate(program.instructions) if step.op == "store" and not emitter.moves[n]]
    share = k.block("y") * k.integer("results")
    for number in stores:
        emitter.pointers[number] += share
    emitter.store(stores, values, row, active & member.eq(0))
