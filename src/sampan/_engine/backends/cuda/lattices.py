"""The sum over a lattice's paths, with a block for each row, and the walk back along beams."""

from __future__ import annotations

import functools
import math
from typing import Any

from sampan._engine.backends.cuda.builder import Builder, lowering, none_empty
from sampan._engine.backends.cuda.kernel import THREADS, Kernel, kernel
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, int64
from sampan._engine.dsl import V, maximum, minimum, select, vmath
from sampan._engine.ops.lattices import NEVER, gather_tree, path_sum


@kernel
def sum_paths(k: Kernel, dtype: DType, jumps: int) -> None:
    """The way out leaves each arc's share of the state that it reaches. The way back scales that by the state's own.

    `lines` holds the weights of a row's states before and after a step, and later how often each is visited.
    """
    arcs, ends, out = k.view("arcs", dtype, 4), k.view("ends", int64, 1), k.output("out", dtype)
    (steps, states), row = k.integers("sizes", 2), k.block()
    lines = k.output("lines", dtype) + row * 2 * states
    shares = k.output("shares", dtype) + row * steps * jumps * states

    def own_states() -> Any:
        return k.loop(k.thread(), states, THREADS)

    with own_states() as state:
        lines[state] = select(state.eq(0), k.constant(0, dtype), NEVER)
    with k.when(k.thread().eq(0)):
        out[row] = -math.inf
    with k.loop(0, steps) as step:
        k.barrier()
        old, new = lines + (step & 1) * states, lines + (~step & 1) * states
        with own_states() as state:
            origins = [select(state >= jump, old[maximum(state - jump, 0)], NEVER) for jump in range(jumps)]
            terms = [origin + arcs[row, step, row.like(jump), state] for jump, origin in enumerate(origins)]
            terms = [select(term < NEVER, NEVER, term) for term in terms]
            peak = functools.reduce(maximum, terms)
            total = functools.reduce(V.__add__, powers := [vmath.exp(term - peak) for term in terms])
            new[state] = peak + vmath.log(total)
            for jump, power in enumerate(powers):
                shares[(step * jumps + jump) * states + state] = power / total

    k.barrier()
    visits = lines + (steps & 1) * states
    with own_states() as state:
        reached = visits[state]
        with k.when(ending := state.to(int64).eq(ends[row,]) & ~(reached < NEVER / 2)):
            out[row] = reached
        visits[state] = ending.to(dtype)
    with k.loop(0, steps) as done:
        here = shares + (steps - 1 - done) * jumps * states
        with own_states() as state:
            for jump in range(jumps):
                here[jump * states + state] *= visits[state]
        k.barrier()
        with own_states() as state:
            leaving = [here[jump * states + minimum(state + jump, states - 1)] for jump in range(jumps)]
            visits[state] = functools.reduce(
                V.__add__, [select(state + n < states, x, 0) for n, x in enumerate(leaving)]
            )


@lowering(path_sum, when=none_empty)
def _path_sum(b: Builder, arcs: Ref, ends: Ref) -> list[Ref]:
    (batch, steps, jumps, states), dtype = arcs.shape, arcs.dtype
    out, shares, lines = (b.allocate(shape, dtype) for shape in ((batch,), arcs.shape, (batch, 2, states)))
    operands = {"arcs": arcs, "ends": ends, "out": out, "shares": shares, "lines": lines}
    b.launch(sum_paths(dtype, jumps), batch * THREADS, sizes=[steps, states], **operands)
    return [out, shares]


@kernel
def trace_beams(k: Kernel, dtype: DType) -> None:
    ids, parents, out = k.view("ids", dtype, 3), k.view("parents", dtype, 3), k.view("out", dtype, 3, writes=True)
    (steps, beams), (row, last) = k.integers("sizes", 2), k.coordinates((0, 1))
    beam = k.variable(last.to(int64))
    with k.loop(0, steps) as done:
        k.require(valid := (beam.value >= 0) & (beam.value < beams.to(int64)))
        place = [steps - 1 - done, row, select(valid, beam.value, 0).to(k.indices)]
        out[place[0], row, last], beam.value = ids[place], parents[place].to(int64)


@lowering(gather_tree)
def _gather_tree(b: Builder, ids: Ref, parents: Ref) -> Ref:
    out = b.allocate(ids.shape, ids.dtype)
    b.cover(trace_beams(ids.dtype), ids.shape[1:], ids=ids, parents=parents, out=out, sizes=ids.shape[::2])
    return out
