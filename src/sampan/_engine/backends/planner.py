"""Chooses how an op runs. The choice depends on types alone, so that results repeat to the bit."""

from __future__ import annotations

import functools
from typing import Any

from sampan._engine.backends import reference
from sampan._engine.compiler import passes
from sampan._engine.core import dtypes, errors, settings
from sampan._engine.core.dispatch import Plan
from sampan._engine.core.graph import Graph, Node, Value
from sampan._engine.core.op import Attrs, Op, Types
from sampan._engine.core.types import UNKNOWN, check_allocation

# One elementwise call of NumPy on tiny arrays takes hardly longer than a kernel, and needs no compilation.
_TINY_ELEMENTS = 2048


def plan(op: Op, inputs: Types, attrs: Attrs) -> Plan:
    node = Node(op, [type_ and Value(type_.abstract()) for type_ in inputs], attrs)
    if op.restride:
        view = Plan(reference.bound(op, attrs), tuple(reference.placed(node, inputs)))
        view.aliases = op.restride(inputs[0], **dict(attrs)) is not None
        return view
    graph = Graph(node.inputs, node.outputs, op.updates)
    if op.pieces:
        return reference.plan(passes.decompose(graph, lambda _: False), inputs, False, ())
    return plan_graph(graph, inputs, op.name, single=op.single, lends=op.lends)


class CheckFailed(Exception):
    """A kernel met a value that its op refuses, and nothing was written back."""


def plan_graph(
    graph: Graph, inputs: Types, name: str, *, single: bool, lends: bool, whole: bool = False, sequential: bool = False
) -> Plan:
    """A `whole` program is simplified, and raises CheckFailed where a single op raises its own error."""

    @functools.cache
    def on_numpy() -> Plan:
        prepared, borrowed = passes.prepare(graph, lambda _: False, lends)
        return reference.plan(prepared, inputs, single, borrowed)

    if settings.kernels == "reference":
        return on_numpy()
    from sampan._engine.backends.cpu import assemble, halves, lower  # not needed to import the package

    prepared, borrowed = passes.prepare(graph, lower.has_lowering, lends, whole, halves.takes_halves)
    for node in prepared.nodes:
        for value in node.outputs:
            if value is not None and value.type.size != UNKNOWN:
                check_allocation(name, value.type)
    if not _suits_kernels(prepared):
        opened = all(node.op.body is None and not halves.takes_halves(node) for node in prepared.nodes)
        return reference.plan(prepared, inputs, single, borrowed) if opened else on_numpy()

    def explain(*arrays: Any) -> None:
        """A kernel only says that it failed. The reference finds the value at fault and raises."""
        if whole:
            raise CheckFailed
        on_numpy().run(*arrays)
        raise errors.precondition_not_met(name, "it was cancelled, or another thread changed its inputs as it ran.")

    return assemble.plan(prepared, inputs, single, borrowed, explain, sequential)


def _suits_kernels(graph: Graph) -> bool:
    from sampan._engine.backends.cpu import lower
    from sampan._engine.compiler.fusion import is_fusible

    work = [node for node in graph.nodes if node.inputs and not node.op.restride]
    types = [value.type for node in graph.nodes for value in node.inputs + node.outputs if value]
    if any(type_.size == UNKNOWN or type_.dtype in dtypes.COMPLEX for type_ in types):
        return False
    generated = [node for node in work if is_fusible(node) or lower.has_lowering(node)]
    if not generated or settings.kernels == "generated":
        return bool(generated)
    is_one_call = len(work) == 1 and work[0].op.element and work[0].op.quick_reference and not graph.writes
    return not is_one_call or max(type_.size for type_ in types) > _TINY_ELEMENTS
