"""Cuts a fused loop into tasks. Every loop becomes batches of rows of columns, with the columns in vectors.

A reduction that one task cannot finish leaves partial results, which a second, smaller loop reduces. The sizes here
fix the order of every sum, so they depend on shapes alone.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from sampan._engine.backends.cpu.emitter import (
    MAX_ACCUMULATED_COLUMNS,
    Instruction,
    Level,
    Skeleton,
    Store,
    Stride,
    fused,
)
from sampan._engine.backends.cpu.steps import KernelStep
from sampan._engine.compiler.layout import Ref, allocate
from sampan._engine.compiler.terms import Axis, Loop, Term, has_whole_rows, load, overwrites
from sampan._engine.ops.random import philox
from sampan._engine.ops.reductions import reduce_max, reduce_min
from sampan._engine.ops.transcendental import cos, erf, exp, log, sigmoid, sin, tanh
from sampan._engine.runtime import isa

_TASK = 1 << 14  # elements
_SHORT_ROW = 32
_LARGE = 1 << 19  # elements; a smaller loop gains less than compiling another kernel costs
_CHAINS = (exp, erf, log, sigmoid, tanh, reduce_max, reduce_min)


def _blocks(rows: Axis, columns: Axis, whole_rows: bool) -> tuple[int, int]:
    """The rows and columns of one task."""
    if rows.reduced and not columns.reduced:
        width = min(columns.extent, MAX_ACCUMULATED_COLUMNS)
        return min(max(_TASK // width, 32), 512), width
    transposes = any(
        abs(across) > 8 and 0 < abs(down) < abs(across) for across, down in zip(columns.strides, rows.strides)
    )
    # A narrow tile uses the rest of each cache line before it is evicted.
    width = columns.extent if whole_rows else min(columns.extent, 64 if transposes else _TASK)
    return max(_TASK // width, 1), width


def _folding(loop: Loop, rows: Axis, columns: Axis) -> int:
    """How many short rows of a reduction to take as one, which fills the vectors and keeps several sums in flight."""
    if columns.extent >= _SHORT_ROW or rows.extent * columns.extent < _TASK:
        return 1
    totals = [False] * (len(rows.strides) - len(loop.stores)) + [term.reduces for term, _ in loop.stores]
    steps = zip(totals, rows.strides, columns.strides, strict=True)
    even = all(total or down == across * columns.extent for total, down, across in steps)
    return math.gcd(rows.extent, 16) if even else 1


def _partials(result: Ref, axes: list[Axis], counts: list[int], operand: int, fold: int) -> tuple[Ref, list[int]]:
    """Where a reduction leaves one result per combination of `counts`, and the strides that reach them."""
    copies = fold * math.prod(count for axis, count in zip(axes, counts, strict=True) if axis.reduced)
    strides, step = [], result.size * fold
    for axis, count in zip(axes, counts, strict=True):
        strides.append(step if axis.reduced else axis.strides[operand])
        step *= count if axis.reduced else 1
    return result if copies == 1 else allocate((copies, result.size), result.dtype), strides


def _stride(step: int) -> Stride:
    return {0: Stride.ZERO, 1: Stride.UNIT}.get(step, Stride.ANY)


def _waits(terms: list[Term]) -> bool:
    """Whether a chain of steps, each waiting for the last, sets the pace. Two vectors at a time then gain a fifth."""
    chains = _CHAINS if any(term.reduces for term in terms) else (*_CHAINS, philox, sin, cos)
    return any(term.op in chains for term in terms)


def _lanes(terms: list[Term], axes: list[Axis]) -> int:
    """They follow the widest float. Wider integers, as in random bits, take two registers."""
    sizes = [term.dtype.itemsize for term in terms if term.dtype.kind == "f"] or [t.dtype.itemsize for t in terms]
    lanes, columns = isa.current().vector_bytes // max(4, *sizes), axes[-1].extent
    if all(term.dtype.kind == "b" for term in terms) and not any(term.reduces for term in terms):
        lanes *= 4 if columns >= 64 * lanes else 1  # logic on flags, which are bytes
    if _waits(terms) and columns >= 16 * lanes and math.prod(axis.extent for axis in axes) >= _LARGE:
        lanes *= 2
    return lanes


def _program(numbers: dict[Term, int], axes: list[Axis], arguments: dict[str, Any]) -> list[Instruction]:
    """An instruction for each term. Their numbers, operands and strides are added to the launch's `arguments`."""
    program: list[Instruction] = []
    walks = zip(*[axis.strides for axis in axes], strict=True)
    for term, number in numbers.items():
        if term.op is not None:
            operands = tuple(numbers[each] for each in term.operands)
            level = Level.ROW if term.reduces else max(program[each].level for each in operands)
            program.append(Instruction(term.op, term.dtype, level, operands, term.attrs))
        elif term.ref is None and term.steps is None:
            program.append(Instruction("number", term.dtype, Level.TASK))
            arguments[f"t{number}"] = term.number
        else:
            strides = arguments[f"t{number}_strides"] = list(next(walks))
            level = Level.COLUMN if strides[-1] else Level.ROW if strides[-2] else Level.TASK
            kind = "index" if term.ref is None else "load"
            program.append(Instruction(kind, term.dtype, level, stride=_stride(strides[-1])))
            arguments |= {} if term.ref is None else {f"t{number}": term.ref}
    return program


def lower(loop: Loop) -> list[KernelStep]:
    return lower_nest(loop, loop.nest(loop.terms())) if loop.stores and 0 not in loop.shape else []


def lower_nest(loop: Loop, nest: list[Axis], block: tuple[int, int] | None = None) -> list[KernelStep]:
    """With a `block` of rows and columns, each task is one of those."""
    terms = loop.terms()
    *batch, columns = nest
    down = [axis for axis in batch if axis.reduced] if not columns.reduced else []
    rows = max(down, key=lambda axis: axis.extent) if down else batch[-1] if batch else None
    batch = [axis for axis in batch if axis is not rows]
    rows = rows or Axis(1, False, (0,) * len(columns.strides))
    fold = _folding(loop, rows, columns) if down and not batch else 1
    if fold > 1:
        rows = Axis(rows.extent // fold, True, tuple(step * fold for step in rows.strides))
        columns = Axis(columns.extent * fold, False, columns.strides)
    axes = [*batch, rows, columns]
    height, width = block or _blocks(rows, columns, has_whole_rows(nest))
    row_blocks, column_blocks = -(-rows.extent // height), -(-columns.extent // width)

    arguments: dict[str, Any] = {"extents": [axis.extent for axis in axes], "block": [height, width]}
    numbers = {term: number for number, term in enumerate(terms)}
    program = _program(numbers, axes, arguments)

    stores, unfinished, first = [], [], len(columns.strides) - len(loop.stores)
    for number, (term, ref) in enumerate(loop.stores):
        target, strides = ref, [axis.strides[first + number] for axis in axes]
        if term.reduces:
            counts = [axis.extent for axis in batch] + [row_blocks if down else rows.extent, column_blocks]
            target, strides = _partials(ref, axes, counts, first + number, fold)
            if target is not ref:
                total = Term((1, ref.size), ref.dtype, term.op, (load(target),), flushes=term.flushes)
                unfinished.append((total, ref.strided(total.shape, (0, 1))))
        arguments |= {f"s{number}": target, f"s{number}_strides": strides}
        stores.append(Store(numbers[term], Stride.UNIT if term.reduces else _stride(strides[-1])))

    lanes = _lanes(terms, axes)
    ragged = bool(columns.extent % lanes or min(width, columns.extent) % lanes)
    skeleton = Skeleton(len(batch), lanes, bool(down), columns.extent >= lanes, ragged)
    tasks = math.prod(axis.extent for axis in batch) * row_blocks * column_blocks
    # Batches of small tiles share a task, so that a task's size does not depend on the layout.
    group = 1 if block else max(_TASK // (min(height, rows.extent) * width), 1)
    arguments |= {"tiles": tasks, "group": group}
    code = fused(skeleton, tuple(program), tuple(stores))
    if any(term.flushes for term in terms):
        code = dataclasses.replace(code, flushes=True, calls=(code,))
    steps = [KernelStep(code, -(-tasks // group), arguments)]
    steps[0].overwrites = overwrites(loop)
    if unfinished:
        steps += lower(Loop(unfinished[0][0].operands[0].shape, (0, 1), (0,), unfinished))
    return steps
