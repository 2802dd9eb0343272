"""Runs the elementwise loop that follows a product on each finished block of it, while the block is in cache."""

from __future__ import annotations

import dataclasses

from sampan._engine.backends.cpu import loops
from sampan._engine.backends.cpu.steps import Blocks, KernelStep, Step
from sampan._engine.compiler.terms import Axis, Loop
from sampan._engine.runtime import scheduler
from sampan._engine.runtime.kernel import Kernel, kernel

# A loop over more big arrays than this, such as an optimizer's, loses more to short runs than it gains in cache.
_MAX_STREAMS = 3


@kernel(most=4)
def block_by_block(k: Kernel) -> None:
    """The words of the product's arguments follow this kernel's own, and then the loop's."""
    product, loop, product_words, down, across = k.integers("plan", 5)
    arguments = k.rest()
    with k.tasks() as task:
        with scheduler.rounding(k, k.index(1)):
            k.call_at(product, arguments, task, task + 1)
        tile = task % down * across + task // down  # the product counts its blocks down, and the loop across
        k.status.value |= k.call_at(loop, arguments + product_words, tile, tile + 1)


def _in_blocks(loop: Loop, blocks: Blocks) -> list[KernelStep]:
    """The loop with a task for each block, or nothing if some operand does not step evenly along rows and columns."""
    (rows, columns), nest = blocks.result.shape, loop.nest(loop.terms())
    if [axis.extent for axis in nest] == [rows * columns]:
        if blocks.columns >= columns:  # each block is one run, however short its rows
            return loops.lower_nest(loop, nest, (1, blocks.rows * columns))
        steps = nest[0].strides
        nest = [Axis(rows, False, tuple(step * columns for step in steps)), Axis(columns, False, steps)]
    fits = [axis.extent for axis in nest] == [rows, columns]
    return loops.lower_nest(loop, nest, (blocks.rows, blocks.columns)) if fits else []


def attach(step: Step, loop: Loop) -> KernelStep | None:
    """One step that does both, or None. Reductions stay apart, since the blocks depend on the number of threads."""
    if not isinstance(step, KernelStep) or (blocks := step.blocks) is None or loop.axes or loop.writes & step.reads:
        return None
    result = blocks.result
    if sum(buffer.type.size >= result.size for buffer in loop.reads | loop.writes) > _MAX_STREAMS:
        return None
    loads = [term.ref for term in loop.terms() if term.ref is not None and term.ref.buffer is result.buffer]
    aligned = (r.offset == result.offset and r.shape == loop.shape and r.is_dense(loop.order) for r in loads)
    if not loads or not all(aligned) or not (lowered := _in_blocks(loop, blocks)):
        return None
    (second,) = lowered
    down, across = -(-result.shape[0] // blocks.rows), -(-result.shape[1] // blocks.columns)
    assert step.tasks == second.tasks == down * across
    plan = [step.kernel.address, second.kernel.address, len(step.words), down, across]
    caller = dataclasses.replace(block_by_block(), flushes=second.kernel.flushes, calls=(step.kernel, second.kernel))
    both = KernelStep(caller, step.tasks, {"plan": plan})
    both.words += step.words + second.words
    both.reads, both.writes, both.checks = step.reads | second.reads, step.writes | second.writes, second.checks
    both.overwrites = [(target, source) for target, source in second.overwrites if source not in step.reads]
    both.overwrites.sort(key=lambda pair: pair[1] is not result.buffer)
    return both if len(both.words) <= scheduler.MAX_WORDS else None
