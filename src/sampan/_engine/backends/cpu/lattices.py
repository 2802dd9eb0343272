"""The sum over a lattice's paths, vectorised over states, and the walk back along beams. A task is a row."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

from sampan._engine.backends.cpu.builder import Builder, lowering, none_empty
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, int64
from sampan._engine.dsl import V, maximum, select, vmath
from sampan._engine.ops.lattices import NEVER, gather_tree, path_sum
from sampan._engine.runtime.kernel import Kernel, kernel


@kernel(flushes=True)
def sum_paths(k: Kernel, dtype: DType, jumps: int) -> None:
    """The way out leaves each arc's share of the state that it reaches. The way back scales that by the state's own.

    `scratch` has three lines per row, full of NEVER: the old and the new states behind a margin, and the visits.
    """
    all_arcs, ends = k.input("arcs", dtype), k.input("ends", int64)
    out, all_shares, scratch = (k.output(name, dtype) for name in ("out", "shares", "scratch"))
    (steps, states), lanes = k.integers("sizes", 2), k.isa.lanes(dtype)
    pitch, per_step = states + jumps, states * jumps

    with k.tasks() as row:
        arcs, shares = (each + row * steps * per_step for each in (all_arcs, all_shares))
        lines = scratch + (row * 3 * pitch + jumps)
        lines[0], visits = 0, lines + 2 * pitch
        with k.loop(0, steps) as step:
            old, new = lines + (step & 1) * pitch, lines + (~step & 1) * pitch

            def advance(at: V, mask: V | None) -> None:
                places = [step * per_step + jump * states + at for jump in range(jumps)]
                terms = [
                    (old + (at - n)).load(lanes, mask) + (arcs + p).load(lanes, mask) for n, p in enumerate(places)
                ]
                terms = [select(term < NEVER, NEVER, term) for term in terms]
                peak = functools.reduce(maximum, terms)
                powers = [vmath.exp(term - peak) for term in terms]
                total = functools.reduce(operator.add, powers)
                (new + at).store(peak + vmath.log(total), mask)
                for place, power in zip(places, powers, strict=True):
                    (shares + place).store(power / total, mask)

            k.vectors(0, states, lanes, advance)

        out[row] = -math.inf
        with k.loop(0, states) as state:
            visits[state], reached = 0, lines[(steps & 1) * pitch + state]
            with k.when(state.eq(ends[row]) & ~(reached < NEVER / 2)):
                out[row], visits[state] = reached, 1

        with k.loop(0, steps) as done:
            here = shares + (steps - 1 - done) * per_step

            def scale(at: V, mask: V | None) -> None:
                visited = (visits + at).load(lanes, mask)
                for jump in reversed(range(jumps)):
                    place = here + (jump * states + at)
                    place.store(share := place.load(lanes, mask) * visited, mask)
                (visits + at).store(share, mask)

            def collect(jump: int, at: V, mask: V | None) -> None:
                share = (here + (jump * states + at + jump)).load(lanes, mask)
                (visits + at).store((visits + at).load(lanes, mask) + share, mask)

            k.vectors(0, states, lanes, scale)
            for jump in range(1, jumps):
                k.vectors(0, maximum(states - jump, 0), lanes, functools.partial(collect, jump))


@lowering(path_sum, when=none_empty)
def _path_sum(b: Builder, arcs: Ref, ends: Ref) -> Any:
    (batch, steps, jumps, states), dtype = arcs.shape, arcs.dtype
    results = {"out": b.allocate((batch,), dtype), "shares": b.allocate(arcs.shape, dtype)}
    b.fill(scratch := b.allocate((batch, 3, states + jumps), dtype), NEVER)
    operands = {"arcs": b.dense(arcs), "ends": b.dense(ends), "scratch": scratch}
    b.launch(sum_paths(dtype, jumps), batch, sizes=[steps, states], **operands, **results)
    return list(results.values())


@kernel()
def follow_parents(k: Kernel, dtype: DType) -> None:
    all_ids, all_parents, out = k.input("ids", dtype), k.input("parents", dtype), k.output("out", dtype)
    steps, batch, beams = k.integers("sizes", 3)
    with k.tasks() as row, k.loop(0, beams) as last:
        beam = k.variable(last)
        with k.loop(0, steps) as done:
            first, valid = ((steps - 1 - done) * batch + row) * beams, (beam.value >= 0) & (beam.value < beams)
            k.require(valid)
            place = first + select(valid, beam.value, 0)
            out[first + last], beam.value = all_ids[place], all_parents[place].to(int64)


@lowering(gather_tree)
def _gather_tree(b: Builder, ids: Ref, parents: Ref) -> Ref:
    out, operands = b.allocate(ids.shape, ids.dtype), {"ids": b.dense(ids), "parents": b.dense(parents)}
    b.launch(follow_parents(ids.dtype), ids.shape[1], sizes=list(ids.shape), out=out, **operands)
    return out
