"""Chooses how an op runs. The choice depends on types alone, so that results repeat to the bit."""

from __future__ import annotations

from sampan._engine.backends import reference
from sampan._engine.compiler import passes
from sampan._engine.core.dispatch import Plan
from sampan._engine.core.graph import Graph, Node, Value
from sampan._engine.core.op import Attrs, Op, Types


def plan(op: Op, inputs: Types, attrs: Attrs) -> Plan:
    node = Node(op, [type_ and Value(type_.abstract()) for type_ in inputs], attrs)
    if op.restride:
        view = Plan(reference.bound(op, attrs), tuple(reference.placed(node, inputs)))
        view.aliases = op.restride(inputs[0], **dict(attrs)) is not None
        return view
    graph = Graph(node.inputs, node.outputs, op.updates)
    if op.pieces:
        return reference.plan(passes.decompose(graph, lambda _: False), inputs, False, ())
    prepared, borrowed = passes.prepare(graph, lambda _: False, op.lends)
    return reference.plan(prepared, inputs, op.single, borrowed)
