"""Chooses how an op runs. The choice depends on types alone, so that results repeat to the bit."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sampan._engine import ops
from sampan._engine.backends import reference
from sampan._engine.compiler import passes
from sampan._engine.core import errors, settings
from sampan._engine.core.dispatch import Plan, run_on_arrays
from sampan._engine.core.graph import Graph, Node, Value
from sampan._engine.core.op import Attrs, Op, Types
from sampan._engine.core.types import UNKNOWN, check_allocation

if TYPE_CHECKING:
    from sampan._engine.backends.measuring import Meter

# One elementwise call of NumPy on tiny arrays takes hardly longer than a kernel, and needs no compilation.
_TINY_ELEMENTS = 2048


def plan(op: Op, inputs: Types, attrs: Attrs) -> Plan:
    node = Node(op, [type_ and Value(type_.abstract()) for type_ in inputs], attrs)
    if (op.restride or op.pieces) and inputs[0] is not None and inputs[0].device is not None:
        from sampan._engine.backends.cuda import placing

        return placing.view(op, inputs[0], attrs)
    if op.restride:
        view = Plan(reference.bound(op, attrs), tuple(reference.placed(node, inputs)))
        view.aliases = op.restride(inputs[0], **dict(attrs)) is not None
        return view
    graph = Graph(node.inputs, node.outputs, op.updates)
    if op.pieces:
        return reference.plan(passes.decompose(graph, lambda _: False), inputs, False, ())
    return plan_graph(graph, inputs, op.name, single=op.single, lends=op.lends)


def session(device: int) -> Any:
    from sampan._engine.backends.cuda import sessions

    return sessions.of(device)


def compact(array: Any) -> Any:
    return run_on_arrays(ops.arranged, [array], (("order", tuple(range(array.ndim))),))


class CheckFailed(Exception):
    """A kernel met a value that its op refuses, and nothing was written back."""


def plan_graph(
    graph: Graph, inputs: Types, name: str, *, single: bool, lends: bool, whole: bool = False, sequential: bool = False,
    device: int | None = None, meter: Meter | None = None,
) -> Plan:  # fmt: skip
    """A `whole` program is simplified, and raises CheckFailed where a single op raises its own error.

    It runs where its inputs are. If they do not say, since they are single numbers, it runs on `device`.
    """
    if device is not None or any(type_ is not None and type_.device is not None for type_ in inputs):
        return _plan_with_gpu(graph, inputs, name, single, lends, whole, sequential, device)

    @functools.cache
    def on_numpy() -> Plan:
        prepared, borrowed = passes.prepare(graph, lambda _: False, lends)
        return reference.plan(prepared, inputs, single, borrowed)

    if settings.kernels == "reference":
        return on_numpy()
    from sampan._engine.backends.cpu import assemble, halves, lower  # not needed to import the package

    prepared, borrowed = passes.prepare(graph, lower.has_lowering, lends, whole, halves.takes_halves)
    _check_sizes(prepared, name)
    if not _suits_kernels(prepared):
        opened = all(node.op.body is None and not halves.takes_halves(node) for node in prepared.nodes)
        return reference.plan(prepared, inputs, single, borrowed) if opened else on_numpy()

    explain = functools.partial(_explain, name, None if whole else on_numpy)
    return assemble.plan(prepared, inputs, single, borrowed, explain, sequential, meter)


def _check_sizes(graph: Graph, name: str) -> None:
    for node in graph.nodes:
        for value in node.outputs:
            if value is not None and value.type.size != UNKNOWN:
                check_allocation(name, value.type)


def _explain(name: str, on_numpy: Callable[[], Plan] | None, *arrays: Any) -> None:
    """A kernel only says that it failed. The reference finds the value at fault and raises."""
    if on_numpy is None:
        raise CheckFailed
    on_numpy().run(*arrays)
    raise errors.precondition_not_met(name, "another thread changed its inputs as it ran.")


def _plan_with_gpu(
    graph: Graph, inputs: Types, name: str, single: bool, lends: bool, whole: bool, sequential: bool, usual: int | None
) -> Plan:
    from sampan._engine.backends.cuda import assemble, lower, placing, stepwise

    # A gradient or a program repeats a mixture that its forward ops have already been allowed.
    device = placing.device_for(name, inputs, graph.writes, not (lends or whole), usual)
    places = {at: type_.device for at, type_ in enumerate(inputs) if type_ is not None}

    def on_host(types: Types) -> Plan:
        return plan_graph(graph, types, name, single=single, lends=False, whole=whole, sequential=sequential)

    def through_host() -> Plan:
        leaving = [at for at, place in places.items() if place is not None]
        plan = placing.relocated(on_host, inputs, graph.writes, leaving, None)
        return plan if device is None else placing.returning(plan, device, single)

    if device is None or settings.kernels == "reference":
        return through_host()
    prepared, borrowed = passes.prepare(
        graph, lower.has_lowering, lends and None not in places.values(), whole, lower.takes_halves
    )
    _check_sizes(prepared, name)

    def on_numpy() -> Plan:
        opened, _ = passes.prepare(graph, lambda _: False, False)
        return reference.plan(opened, [type_ and type_.abstract() for type_ in inputs], single, ())

    def on_gpu(types: Types) -> Plan:
        explain = functools.partial(_explain, name, None if whole else on_numpy)
        return assemble.plan(prepared, types, borrowed, assemble.Request(name, device, single, whole, explain))

    if _needs_numpy(prepared):
        opened, _ = passes.prepare(graph, lambda node: lower.has_lowering(node) and reference.is_plain(node), False)
        astray = [at for at, place in places.items() if place != device]
        return placing.relocated(lambda _: stepwise.plan(opened, device, single), inputs, graph.writes, astray, device)
    astray = [at for at, place in places.items() if place != device and (place is not None or at in graph.writes)]
    return placing.relocated(on_gpu, inputs, graph.writes, astray, device)


def _needs_numpy(graph: Graph) -> bool:
    return not all(map(reference.is_plain, graph.nodes))


def _suits_kernels(graph: Graph) -> bool:
    from sampan._engine.backends.cpu import lower
    from sampan._engine.compiler.fusion import is_fusible

    work = [node for node in graph.nodes if node.inputs and not node.op.restride]
    types = [value.type for node in graph.nodes for value in node.inputs + node.outputs if value]
    if _needs_numpy(graph):
        return False
    generated = [node for node in work if is_fusible(node) or lower.has_lowering(node)]
    if not generated or settings.kernels == "generated":
        return bool(generated)
    is_one_call = len(work) == 1 and work[0].op.element and work[0].op.quick_reference and not graph.writes
    has_views = any(node.op.restride and node.inputs[0].type.size > 1 for node in graph.nodes)  # each is a call too
    return not is_one_call or has_views or max(type_.size for type_ in types) > _TINY_ELEMENTS
