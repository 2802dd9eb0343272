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
from sampan._engine.compiler.terms import Axis, Loop, Term, load, overwrites, replaced

PACKED_FROM = 1 << 16  # elements; fewer do not fill a device even at one a thread
_BLOCKS = 1024  # enough to fill any device
_WORTH_A_LAUNCH = 1 << 17  # elements
_LARGEST_TEAM = 1024
_SHORTEST_RUN, _LONGEST_RUN = 4, 256  # of one thread's sum: shorter is not worth a split, and longer is less exact
_IN_FLIGHT = 8  # elements that a thread asks for before it waits, which hides the latency of memory
_MAX_STAGED = 4
_MAX_TERMS = 160
_SHORT_FORMULA = 32  # terms; eight copies of a longer one take too many registers


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _lanes(loop: Loop, inner: Axis) -> int:
    if math.prod(loop.shape) < PACKED_FROM or 1 not in inner.strides:
        return 1
    doubles = any(term.dtype.itemsize == 8 and (term.reduces or term.dtype.kind == "f") for term in loop.terms())
    streamed = [term for term in loop.terms() if term.ref is not None and term.shape == loop.shape]
    streamed += [term for term, ref in loop.stores if ref.shape == loop.shape]
    halves = all(term.dtype.itemsize <= 2 for term in streamed) and (inner.reduced or not loop.axes)
    return math.gcd(inner.extent, 2 if doubles else 8 if halves and len(loop.terms()) <= _SHORT_FORMULA else 4)


class _Encoding:
    """A loop as a program, which is compiled, and the arguments that it is launched with."""

    def __init__(self, loop: Loop, axes: list[Axis], inner: int, lanes: int, host: Collection[int]) -> None:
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
        for term, target in loop.stores:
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
    moving = [term for term in loop.terms() if term.strides(loop.shape) is not None]
    if down := _turning_axis(nest, [number for number, term in enumerate(moving) if term.ref is not None]):
        axes = [*[axis for axis in nest[:-1] if axis is not down], down, nest[-1]]
        code = _Encoding(loop, axes, len(axes) - 1, 1, host)
        staged = [number for number, strides in code.strides.items() if strides[-2] == 1 and abs(strides[-1]) > 1]
        sides = [axis.extent for axis in axes[-2:]]
        tiles = [*[axis.extent for axis in axes[:-2]], *[-(-side // WARP) for side in sides]]
        arguments = code.arguments | {"sides": sides, "tiles": tiles[1:]}
        template = emitter.transposing(code.program, tuple(staged[:_MAX_STAGED]))
        return [Launch(template, [math.prod(tiles)], arguments, code.reach)]
    code = _Encoding(loop, nest, len(nest) - 1, lanes := _lanes(loop, nest[-1]), host)
    extents = [*[axis.extent for axis in nest[:-1]], nest[-1].extent // lanes]
    arguments = code.arguments | {"count": (count := math.prod(extents)), "kept": extents[1:]}
    return [Launch(emitter.elementwise(code.program), [-(-count // THREADS)], arguments, code.reach)]


def _team(count: int, length: int, downward: bool, sweeps_again: bool) -> int:
    """How many threads share each of `count` results."""
    if downward:
        alone = length <= 2 * _SHORTEST_RUN or (count >= _BLOCKS * THREADS // 4 and length <= _LONGEST_RUN)
        # With few results, narrower blocks make more of them. Eight neighbours still use all of a 32-byte sector.
        return 1 if alone else THREADS // min(_power_of_two(count), 8 if count < 4 * _BLOCKS else WARP)
    if sweeps_again or length <= WARP:
        return min(_power_of_two(length), _LARGEST_TEAM)
    return WARP if length <= (THREADS if count < _BLOCKS else WARP * WARP) else THREADS


def _splits(blocks: int, run: int, size: int) -> int:
    """Among how many blocks to divide sums of which each thread would otherwise have a `run` of terms."""
    leaves_idle = blocks < _BLOCKS // 8 and size > _WORTH_A_LAUNCH
    if run <= _SHORTEST_RUN * (2 if leaves_idle else 8):
        return 1
    return min(max(_BLOCKS // blocks, -(-run // _LONGEST_RUN)), run // _SHORTEST_RUN, MAX_GRID[1])


def _sweeps_again(loop: Loop) -> bool:
    """Whether the result of a reduction is needed all along the axes that it came from."""
    later: set[Term] = set()
    for term in loop.terms():
        if term.reduces and term.operands[0] in later:
            return True
        if term.reduces or not later.isdisjoint(term.operands):
            later.add(term)
    return any(term in later and ref.shape == loop.shape for term, ref in loop.stores)


def _in_two_stages(loop: Loop, splits: int, host: Collection[int]) -> list[Launch]:
    order, totals = (0, *[axis + 1 for axis in loop.order]), {}
    early = [(term, ref) for term, ref in loop.stores if ref.shape == loop.shape]
    for term in (term for term in loop.terms() if term.reduces):
        partials = allocate((splits, *term.shape), term.dtype, order)
        early.append((term, partials[0]))
        totals[term] = Term((1, *term.shape), term.dtype, term.op, (load(partials),))
    done: dict[Term, Term] = {}
    late = [(replaced(term, totals.get, done), ref) for term, ref in loop.stores if ref.shape != loop.shape]
    first, second = Loop(loop.shape, loop.order, loop.axes, early), Loop(partials.shape, order, (0,), late)
    return [*_reduction(first, first.nest(first.terms()), host, splits), *lower(second, host)]


def _reduction(loop: Loop, nest: list[Axis], host: Collection[int], splits: int = 1) -> list[Launch]:
    """With several `splits`, each result is followed in memory by room for the other partial results."""
    innermost, lanes = nest[-1], _lanes(loop, nest[-1])
    kept = [axis for axis in nest if not axis.reduced] or [Axis(1, False, (0,) * len(innermost.strides))]
    axes = [*kept, *[axis for axis in nest if axis.reduced]]
    inner = len(axes) - 1 if innermost.reduced else len(kept) - 1
    extents = [axis.extent // (lanes if number == inner else 1) for number, axis in enumerate(axes)]
    count, length = math.prod(extents[: len(kept)]), math.prod(extents[len(kept) :])
    team = _team(count, length, not innermost.reduced, sweeps_again := _sweeps_again(loop))
    is_large = math.prod(loop.shape) >= PACKED_FROM and len(loop.terms()) <= _SHORT_FORMULA
    if is_large and sweeps_again and team > WARP and length <= team and lanes < 8:
        team //= 2  # the shuffles then weigh less beside the work on the row
    blocks = -(-count // max(THREADS // team, 1))
    may_split = splits == 1 and not sweeps_again and any(term.reduces for term in loop.terms())
    if may_split and (wanted := _splits(blocks, length // team, math.prod(loop.shape))) > 1:
        return _in_two_stages(loop, wanted, host)

    code = _Encoding(loop, axes, inner, lanes, host)
    arguments = code.arguments | {"counts": [count, length, splits], "results": math.prod(a.extent for a in kept)}
    arguments |= {"kept": extents[1 : len(kept)], "reduced": extents[len(kept) + 1 :]}
    run = -(-length // (team * splits))
    depth = min(max(_IN_FLIGHT // lanes, 1), 4, 1 << run.bit_length() - 1) if is_large else 1
    template = emitter.reducing(code.program, team, depth, sweeps_again and run <= depth)
    return [Launch(template, [blocks, splits], arguments, code.reach)]


def with_tail(loop: Loop, tail: Loop) -> Loop | None:
    """A reduction that goes on to an elementwise loop over its results, which saves that one's launch."""
    shape = tuple(1 if axis in loop.axes else extent for axis, extent in enumerate(loop.shape))
    if not loop.axes or 0 in loop.shape or tail.axes or tail.shape != shape or loop.writes.isdisjoint(tail.reads):
        return None
    results = {ref: term for term, ref in loop.stores if ref.shape == shape}
    if any(term.ref and term.ref.buffer in loop.writes and term.ref not in results for term in tail.terms()):
        return None
    if any(ref.buffer.is_argument for _, ref in tail.stores) or len(loop.terms()) + len(tail.terms()) > _MAX_TERMS:
        return None
    done: dict[Term, Term] = {}
    stores = [(replaced(term, lambda each: each.ref and results.get(each.ref), done), ref) for term, ref in tail.stores]
    return Loop(loop.shape, loop.order, loop.axes, loop.stores + stores)


def lower(loop: Loop, host: Collection[int] = ()) -> list[Launch]:
    if not loop.stores or 0 in loop.shape:
        return []
    nest = loop.nest(loop.terms())
    steps = (_reduction if any(axis.reduced for axis in nest) else _elementwise)(loop, nest, host)
    # A thread past the end of a row reads its last element again, and must not check what has taken its place.
    steps[0].overwrites = [] if loop.axes and loop.checks else overwrites(loop)
    return steps
