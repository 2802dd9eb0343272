"""Spreads a fused loop over a grid.

A reduction with few results is split among blocks, and a second, smaller loop reduces their partial results. The
sizes here fix the order of every sum, so they depend on shapes alone, and not on the device.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

from sampan._engine.backends.cuda import emitter
from sampan._engine.backends.cuda.emitter import Instruction, Program
from sampan._engine.backends.cuda.kernel import THREADS, WARP
from sampan._engine.backends.cuda.steps import MAX_GRID, Launch
from sampan._engine.compiler.layout import Ref, allocate
from sampan._engine.compiler.terms import Axis, Loop, Term, load, overwrites

PACKED_FROM = 1 << 16  # elements; fewer do not fill a device even at one a thread
_BLOCKS = 1024  # enough to fill any device
_LARGEST_TEAM = 1024
_SHORTEST_RUN, _LONGEST_RUN = 8, 256  # of one thread's sum: shorter is not worth a split, and longer is less exact
_MAX_STAGED = 4


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _lanes(loop: Loop, inner: Axis) -> int:
    if math.prod(loop.shape) < PACKED_FROM or 1 not in inner.strides:
        return 1
    doubles = any(term.dtype.itemsize == 8 and (term.reduces or term.dtype.kind == "f") for term in loop.terms())
    return math.gcd(inner.extent, 2 if doubles else 4)


class _Encoding:
    """A loop as a program, which is compiled, and the arguments that it is launched with."""

    def __init__(
        self, loop: Loop, axes: list[Axis], inner: int, lanes: int, targets: list[Ref], host: Collection[int]
    ) -> None:
        self.arguments: dict[str, Any] = {}
        self.reach = 0
        self.strides: dict[int, tuple[int, ...]] = {}  # of the loads
        self._axes, self._inner, self._lanes = axes, inner, lanes
        self._columns = iter(zip(*[axis.strides for axis in axes], strict=True))
        self._walks: dict[tuple[int, ...], int] = {}
        self._steps: list[Instruction] = []
        numbers = {term: number for number, term in enumerate(loop.terms())}
        for term in numbers:
            if term.op is not None:
                self._steps.append(
                    Instruction(term.op, term.dtype, tuple(map(numbers.__getitem__, term.operands)), term.attrs)
                )
            elif term.ref is not None and term.ref.buffer.argument in host and not any(term.ref.strides):
                next(self._columns)
                self._add(Instruction("number", term.dtype), term.ref)
            elif term.ref is None and term.steps is None:
                self._add(Instruction("number", term.dtype), term.number)
            else:
                self._access(Instruction("index" if term.ref is None else "load", term.dtype), term.ref)
        for (term, _), target in zip(loop.stores, targets, strict=True):
            self._access(Instruction("store", term.dtype, (numbers[term],)), target)
        walks = tuple(tuple(step if step in (0, 1) else None for step in strides) for strides in self._walks)
        reduced = sum(axis.reduced for axis in axes)
        self.program = Program(tuple(self._steps), walks, len(axes) - reduced, reduced, lanes, inner)

    def _add(self, step: Instruction, argument: Any) -> None:
        self.arguments |= {} if step.op == "index" else {f"t{len(self._steps)}": argument}
        self._steps.append(step)

    def _access(self, step: Instruction, ref: Ref | None) -> None:
        strides = next(self._columns)
        walk = self._walks.setdefault(strides, len(self._walks))
        self.arguments[f"w{walk}"] = [stride for stride in strides if stride not in (0, 1)]
        self.reach = max(self.reach, sum(abs(stride) * axis.extent for stride, axis in zip(strides, self._axes)))
        self.strides |= {len(self._steps): strides} if step.op == "load" else {}
        step = step._replace(walk=walk)
        if ref is not None:
            starts = [ref.offset, *[stride for axis, stride in enumerate(strides) if axis != self._inner]]
            packed = self._lanes > 1 and strides[self._inner] == 1 and math.gcd(*starts) % self._lanes == 0
            step = step._replace(packed=packed, foreign=ref.buffer.is_argument and (packed or step.op == "store"))
        self._add(step, ref)


def _turning_axis(nest: list[Axis], loads: list[int]) -> Axis | None:
    """An axis along which some load is adjacent, if that load's elements lie far apart along the innermost."""
    *outer, inner = nest
    for axis in outer if inner.extent >= WARP // 2 else ():
        if axis.extent >= WARP // 2 and any(axis.strides[n] == 1 and abs(inner.strides[n]) > 1 for n in loads):
            return axis
    return None


def _elementwise(loop: Loop, nest: list[Axis], host: Collection[int]) -> list[Launch]:
    targets = [ref for _, ref in loop.stores]
    moving = [term for term in loop.terms() if term.strides(loop.shape) is not None]
    if down := _turning_axis(nest, [number for number, term in enumerate(moving) if term.ref is not None]):
        axes = [*[axis for axis in nest[:-1] if axis is not down], down, nest[-1]]
        code = _Encoding(loop, axes, len(axes) - 1, 1, targets, host)
        staged = [number for number, strides in code.strides.items() if strides[-2] == 1 and abs(strides[-1]) > 1]
        sides = [axis.extent for axis in axes[-2:]]
        tiles = [*[axis.extent for axis in axes[:-2]], *[-(-side // WARP) for side in sides]]
        arguments = code.arguments | {"sides": sides, "tiles": tiles[1:]}
        template = emitter.transposing(code.program, tuple(staged[:_MAX_STAGED]))
        return [Launch(template, [math.prod(tiles)], arguments, code.reach)]
    code = _Encoding(loop, nest, len(nest) - 1, lanes := _lanes(loop, nest[-1]), targets, host)
    extents = [*[axis.extent for axis in nest[:-1]], nest[-1].extent // lanes]
    arguments = code.arguments | {"count": (count := math.prod(extents)), "kept": extents[1:]}
    return [Launch(emitter.elementwise(code.program), [-(-count // THREADS)], arguments, code.reach)]


def _team(count: int, length: int, downward: bool, sweeps_again: bool) -> int:
    """How many threads share each of `count` results."""
    if downward:
        alone = length <= _SHORTEST_RUN or (count >= _BLOCKS * THREADS // 4 and length <= _LONGEST_RUN)
        return 1 if alone else THREADS // min(_power_of_two(count), WARP)
    if sweeps_again or length <= WARP:
        return min(_power_of_two(length), _LARGEST_TEAM)
    return WARP if length <= (THREADS if count < _BLOCKS else WARP * WARP) else THREADS


def _splits(blocks: int, run: int) -> int:
    """Among how many blocks to divide sums of which each thread would otherwise have a `run` of terms."""
    if run <= 4 * _SHORTEST_RUN:
        return 1
    return min(max(_BLOCKS // blocks, -(-run // _LONGEST_RUN)), run // _SHORTEST_RUN, MAX_GRID[1])


def _reduction(loop: Loop, nest: list[Axis], host: Collection[int]) -> list[Launch]:
    innermost, lanes = nest[-1], _lanes(loop, nest[-1])
    kept = [axis for axis in nest if not axis.reduced] or [Axis(1, False, (0,) * len(innermost.strides))]
    axes = [*kept, *[axis for axis in nest if axis.reduced]]
    inner = len(axes) - 1 if innermost.reduced else len(kept) - 1
    extents = [axis.extent // (lanes if number == inner else 1) for number, axis in enumerate(axes)]
    count, length = math.prod(extents[: len(kept)]), math.prod(extents[len(kept) :])

    sweeps_again = any(operand.reduces for term in loop.terms() for operand in term.operands)
    whole = sweeps_again or any(not term.reduces and ref.shape != loop.shape for term, ref in loop.stores)
    team = _team(count, length, not innermost.reduced, sweeps_again)
    blocks = -(-count // max(THREADS // team, 1))
    splits = 1 if whole else _splits(blocks, length // team)

    results = math.prod(axis.extent for axis in kept)
    targets, unfinished = [], []
    for term, ref in loop.stores:
        targets.append(allocate((splits, results), ref.dtype) if term.reduces and splits > 1 else ref)
        if targets[-1] is not ref:
            total = Term((1, results), ref.dtype, term.op, (load(targets[-1]),))
            unfinished.append((total, ref.strided(total.shape, (0, 1))))
    code = _Encoding(loop, axes, inner, lanes, targets, host)
    arguments = code.arguments | {"counts": [count, length, splits], "results": results}
    arguments |= {"kept": extents[1 : len(kept)], "reduced": extents[len(kept) + 1 :]}
    template = emitter.reducing(code.program, team, sweeps_again and length <= team)
    first = Launch(template, [blocks, splits], arguments, code.reach)
    return [first, *lower(Loop((splits, results), (0, 1), (0,), unfinished))]


def lower(loop: Loop, host: Collection[int] = ()) -> list[Launch]:
    if not loop.stores or 0 in loop.shape:
        return []
    nest = loop.nest(loop.terms())
    steps = (_reduction if any(axis.reduced for axis in nest) else _elementwise)(loop, nest, host)
    steps[0].overwrites = overwrites(loop)
    return steps
