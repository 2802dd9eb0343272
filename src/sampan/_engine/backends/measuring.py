"""Puts a clock round each eager op, each compiled graph, and each kernel of a graph. It all goes to `core.timing`.

While someone listens, a graph runs on a second plan with the same kernels, launched one at a time. So it gives the
same bits, but independent kernels no longer overlap.
"""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from sampan._engine.backends import costs
from sampan._engine.backends.building import PythonStep
from sampan._engine.backends.cpu.steps import Step
from sampan._engine.compiler.terms import Loop
from sampan._engine.core import dispatch, origins, timing
from sampan._engine.core.devices import DeviceArray
from sampan._engine.core.dispatch import Call, Plan
from sampan._engine.core.graph import Graph, Node, Value
from sampan._engine.core.origins import Origin

Launch = Callable[..., int]
_MOST_NAMED = 4  # of the ops in a fused kernel


def listen(listener: timing.Listener, on: bool) -> None:
    timing.listeners[:] = [other for other in timing.listeners if other != listener] + [listener] * on
    dispatch.observe(_observe, bool(timing.listeners))
    if not timing.listeners:
        _cost.cache_clear()


def _wait_for_gpus(arrays: Sequence[Any]) -> None:
    """A GPU works behind the program's back, and its time would go to whatever waited for it next."""
    for session in {array.memory.session for array in arrays if type(array) is DeviceArray}:
        session.wait()


def _timed(kind: str, name: str, run: Callable[..., Any], arrays: Any) -> tuple[Any, list[Any], timing.Event]:
    clock = timing.span(kind, name)
    clock.begin()
    try:
        result = run(*arrays)
        results = list(result) if isinstance(result, list | tuple) else [result]
        _wait_for_gpus([*arrays, *results])
    finally:
        event = clock.end()
    return result, results, event


def _fresh(results: Sequence[Any], borrowed: Sequence[int]) -> list[Any]:
    return [array for at, array in enumerate(results) if array is not None and at not in borrowed]


# Eager ops


@functools.lru_cache(maxsize=dispatch.MAX_PLANS)
def _cost(call: Call) -> tuple[float, int]:
    node = Node(call.op, [type_ and Value(type_.abstract()) for type_ in call.inputs], call.attrs)
    results = tuple([value and value.type for value in node.outputs])
    return costs.flops_of_node(node), costs.traffic_of_op(call.op, call.inputs, call.attrs, results)


def _observe(call: Call, run: Callable[..., Any], *arrays: Any) -> Any:
    if not timing.listeners or timing.OPERATOR in timing.progress.open:  # a reference may borrow another op's kernels
        return run(*arrays)
    op = call.op
    result, results, event = _timed(timing.OPERATOR, op.name, run, arrays)
    event.flops, event.nbytes = _cost(call)
    event.shares, event.types = ((origins.here(op.name), 1),), call.inputs
    timing.report(event, () if op.restride or op.pieces or op.updates else _fresh(results, call.borrowed))
    return result


# Graphs


class _Work(NamedTuple):
    name: str
    flops: float
    shares: list[tuple[Origin, float]]


def _pieces(sources: Sequence[Node | Loop]) -> Iterator[tuple[str, Origin | None, float]]:
    for source in sources:
        if isinstance(source, Node):
            yield source.op.name, source.origin, costs.flops_of_node(source)
        else:
            yield from ((t.op.name, t.origin, costs.flops_of_term(t)) for t in source.terms() if t.op is not None)


def _work(sources: Sequence[Node | Loop]) -> _Work:
    """It is named after the ops that the user called, and divided among their lines by their arithmetic."""
    pieces = list(_pieces(sources))
    known = [piece for piece in pieces if piece[1] is not None]
    names = list(dict.fromkeys(origin.op if origin else name for name, origin, _ in known or pieces)) or ["copy"]
    weights: dict[Any, float] = collections.defaultdict(float)
    for _, origin, flops in known:
        weights[origin] += max(flops, 1)
    total = sum(weights.values())
    name = "+".join(names[:_MOST_NAMED]) + (f"+{len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else "")
    return _Work(name, sum(piece[2] for piece in pieces), [(origin, part / total) for origin, part in weights.items()])


def _sources(step: Step) -> Sequence[Node | Loop]:
    return [step.node] if isinstance(step, PythonStep) else step.sources


class _Kernel(NamedTuple):
    name: str
    launch: Launch
    flops: float
    nbytes: int
    details: dict[str, Any]


def _kernel(step: Step, launch: Launch, flops: float) -> _Kernel:
    if isinstance(step, PythonStep):
        return _Kernel("NumPy", launch, flops, costs.traffic_of_steps([step]), {"tasks": 1})
    main = step.product or step
    details = {"tasks": step.tasks, "sizes": list(main.arguments.get("sizes") or main.arguments.get("extents") or ())}
    name = main.kernel.name + ", then a loop" * (main is not step)
    return _Kernel(name, launch, flops, costs.traffic_of_steps([step]), details)


class _Stage:
    """The kernels of one op or of one fused loop."""

    def __init__(self, steps: Sequence[Step], launches: Sequence[Launch]) -> None:
        self._work, self._nbytes = _work(_sources(steps[-1])), costs.traffic_of_steps(steps)
        flops = list(map(costs.flops_of_kernel, steps))
        if all(count is None for count in flops):  # the others only pack, pad or add up partial results
            kernels = [None if isinstance(step, PythonStep) else step.kernel for step in steps]
            heavy = [at for at, kernel in enumerate(kernels) if kernel and kernel.flushes and kernel.name != "fused"]
            flops[heavy[-1] if heavy else 0] = self._work.flops
        self._kernels = list(map(_kernel, steps, launches, [count or 0 for count in flops]))

    def __call__(self, arrays: Sequence[Any]) -> int:
        work, events, status = self._work, [], 0
        whole = timing.span(timing.OPERATOR, work.name)
        whole.begin()
        try:
            for kernel in self._kernels:
                clock = timing.span(timing.KERNEL, kernel.name)
                clock.begin()
                try:
                    status = kernel.launch(*arrays)
                finally:
                    events.append(clock.end())
                if status:
                    break
        finally:
            event = whole.end()
        for each, kernel in zip(events, self._kernels):
            each.flops, each.nbytes, each.details, each.owner = kernel.flops, kernel.nbytes, kernel.details, work.name
            timing.report(each)
        event.net = sum(each.net for each in events)
        event.flops, event.nbytes, event.shares = work.flops, self._nbytes, work.shares
        timing.report(event)
        return status


class Meter:
    """Goes along as a graph is planned. A back end that can launch its steps apart hands them to `launcher`."""

    def __init__(self) -> None:
        self._apart, self._scratch = False, 0

    def launcher(self, steps: Sequence[Step], launches: Sequence[Launch], scratch: int) -> Launch:
        self._apart, self._scratch = True, scratch
        stages = []
        for _, group in itertools.groupby(range(len(steps)), lambda at: next(iter(_sources(steps[at])), at)):
            numbers = list(group)
            stages.append(_Stage([steps[at] for at in numbers], [launches[at] for at in numbers]))
        return lambda *arrays: any(stage(arrays) for stage in stages)

    def plan(self, plan: Plan, graph: Graph, name: str) -> Plan:
        """The plan, with a clock round it. On NumPy and on a GPU the whole graph counts as one op."""
        work = _work(graph.nodes)
        nbytes = sum(costs.nbytes(value.type) for value in (*graph.inputs, *graph.outputs) if value)

        def run(*arrays: Any) -> Any:
            if self._apart:
                result, results, event = _timed(timing.GRAPH, name, plan.run, arrays)
            else:
                with timing.span(timing.GRAPH, name):
                    result, results, event = _timed(timing.OPERATOR, name, plan.run, arrays)
                event.nbytes = nbytes
            event.flops, event.shares, event.scratch = work.flops, work.shares, self._scratch
            timing.report(event, _fresh(results, plan.borrowed))
            return result

        return Plan(run, plan.types, plan.borrowed, plan)
