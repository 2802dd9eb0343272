"""From steps to a Plan: memory for every buffer, and one native call per run of kernels."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from sampan._engine.backends import reference
from sampan._engine.backends.building import Origin, PythonStep
from sampan._engine.backends.cpu.lower import lower
from sampan._engine.backends.cpu.steps import KernelStep
from sampan._engine.compiler import memory
from sampan._engine.compiler.layout import Buffer, Ref
from sampan._engine.core import dtypes
from sampan._engine.core.dispatch import Plan
from sampan._engine.core.graph import Graph
from sampan._engine.core.op import Types
from sampan._engine.core.types import TensorType
from sampan._engine.core.views import replay
from sampan._engine.runtime import buffers, scheduler, stretch

if TYPE_CHECKING:
    from sampan._engine.backends.measuring import Meter

SHARE_SCRATCH = True  # tests turn it off, to put each temporary against a guard page
_BRIEF = 64 << 10  # bytes touched
_WAKING, _HANDING_OVER = 128 << 10, 4 << 10  # what sharing a stretch costs, and each step of it, in bytes touched


def _getter(origin: Origin | None, positions: dict[Buffer, int]) -> Callable[[Sequence[Any]], Any]:
    if origin is None:
        return lambda _: None
    if (constant := origin[0].frozen) is not None:
        return lambda _: replay(constant.array, origin[1])
    position, steps = positions[origin[0]], [reference.bound(*step) for step in origin[1]]

    def viewed(arrays: Sequence[Any]) -> Any:
        array = arrays[position]
        for step in steps:
            array = step(array)
        return array

    return viewed if steps else operator.itemgetter(position)


def _python_part(step: PythonStep, positions: dict[Buffer, int]) -> Callable[..., int]:
    getters = [_getter(origin, positions) for origin in step.inputs]

    def run(*arrays: Any) -> int:
        for buffer, result in zip(step.outputs, step.function(*[get(arrays) for get in getters]), strict=True):
            if buffer is not None:
                arrays[positions[buffer]][...] = result
        return 0

    return run


def _is_wide(weights: list[int], after: list[list[int]]) -> bool:
    """Whether enough work lies off the longest path to be worth a second thread."""
    ends: list[int] = []
    for weight, earlier in zip(weights, after, strict=True):
        ends.append(weight + max([ends[step] for step in earlier], default=0))
    return min(sum(weights) - max(ends), sum(weights) // 2) > _WAKING + _HANDING_OVER * len(weights)


def _native_part(
    steps: Sequence[KernelStep], after: list[list[int]], positions: dict[Buffer, int], offsets: dict[Buffer, int]
) -> Callable[..., int]:
    def word(argument: Any) -> Any:
        if not isinstance(argument, Ref):
            return argument
        if (constant := argument.buffer.frozen) is not None:
            return constant.address + argument.offset * argument.dtype.itemsize
        return positions[argument.buffer], offsets.get(argument.buffer, 0) + argument.offset * argument.dtype.itemsize

    launches = [
        stretch.Launch(step.kernel, step.tasks, [word(argument) for argument in step.words], earlier, step.rounds)
        for step, earlier in zip(steps, after, strict=True)
    ]
    weights = [sum(buffer.nbytes for buffer in step.reads | step.writes) for step in steps]
    return stretch.bind(launches, brief=sum(weights) < _BRIEF, wide=len(steps) > 1 and _is_wide(weights, after))


def _launcher(steps: list[Any], positions: dict[Buffer, int], schedule: memory.Schedule) -> Callable[..., int]:
    parts: list[Callable[..., int]] = []
    for native, group in itertools.groupby(range(len(steps)), lambda number: isinstance(steps[number], KernelStep)):
        numbers = list(group)
        if not native:
            parts += [_python_part(steps[number], positions) for number in numbers]
            continue
        for first in numbers[:: scheduler.MAX_STEPS]:
            run = slice(first, min(first + scheduler.MAX_STEPS, numbers[-1] + 1))
            after = [[step - first for step in earlier if step >= first] for earlier in schedule.after[run]]
            parts.append(_native_part(steps[run], after, positions, schedule.offsets))
    return parts[0] if len(parts) == 1 else lambda *arrays: any(part(*arrays) for part in parts)


def _apart(steps: list[Any], positions: dict[Buffer, int], schedule: memory.Schedule) -> list[Callable[..., int]]:
    return [
        _native_part([step], [[]], positions, schedule.offsets)
        if isinstance(step, KernelStep)
        else _python_part(step, positions)
        for step in steps
    ]


def plan(
    graph: Graph, inputs: Types, single: bool, borrowed: Sequence[int], explain: Callable[..., Any], sequential: bool,
    meter: Meter | None = None,
) -> Plan:  # fmt: skip
    """`explain` takes the input arrays after a kernel has failed, and raises the error."""
    steps, outputs = lower(graph, inputs)
    used = dict.fromkeys(buffer for step in steps for buffer in (*step.writes, *step.reads))
    constants = [buffer.frozen for buffer in used if buffer.frozen is not None]
    used = {buffer: None for buffer in used if buffer.frozen is None}
    as_arrays = [output[0][0] for output in outputs if output]
    as_arrays += [b for step in steps if isinstance(step, PythonStep) for b in (*step.reads, *step.writes)]
    as_arrays += [] if SHARE_SCRATCH else used
    own = [buffer for buffer in dict.fromkeys(as_arrays) if not buffer.is_argument]
    positions = {buffer: buffer.argument for buffer in (*used, *as_arrays) if buffer.argument is not None}
    positions |= {buffer: len(inputs) + number for number, buffer in enumerate(own)}
    makers = [buffers.allocator(buffer.type) for buffer in own]
    schedule = memory.schedule(steps, used.keys() - positions.keys(), sequential)
    if schedule.offsets:
        positions |= dict.fromkeys(schedule.offsets, len(inputs) + len(own))
        makers.append(buffers.allocator(TensorType((schedule.size,), dtypes.uint8).dense()))

    if meter is None:
        launch = _launcher(steps, positions, schedule)
    else:
        launch = meter.launcher(steps, _apart(steps, positions, schedule), schedule.size)
    getters = [_getter(output and output[0], positions) for output in outputs]
    types = tuple(output and output[1].type for output in outputs)

    if single and len(makers) == 1 and outputs and outputs[0] and own and outputs[0][0] == (own[0], ()):
        (make,) = makers

        def run_simple(*arrays: Any) -> Any:
            result = make()
            if launch(*arrays, result):
                explain(*arrays)
            return result

        return Plan(run_simple, types, borrowed, constants)

    def run(*arrays: Any) -> Any:
        everything, results = [*arrays], []
        for make in makers:  # here and below, a comprehension would cost a call of its own
            everything.append(make())  # noqa: PERF401
        if launch(*everything):
            explain(*arrays)
        for get in getters:
            results.append(get(everything))  # noqa: PERF401
        return results[0] if single and results else results

    return Plan(run, types, borrowed, constants)
