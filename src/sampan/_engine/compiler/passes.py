"""Passes from Graph to Graph. `prepare` is the pipeline."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

from sampan._engine import ops
from sampan._engine.core import dtypes, settings
from sampan._engine.core.graph import Graph, Node, Value
from sampan._engine.core.op import Attrs, Op


def prepare(graph: Graph, keep: Callable[[Node], bool], lends: bool) -> tuple[Graph, list[int]]:
    """Returns a graph for a back end to run, and which of its outputs share memory with something else."""
    result, borrowed = own_outputs(widen(decompose(graph, keep)), lends)
    if settings.dump == "graphs":
        print(f"{graph}\nbecomes\n{result}\n", file=sys.stderr)
    return result, borrowed


class _Builder:
    """Makes nodes, and gives an existing one in place of its twin. Random ops differ by key, so never merge."""

    def __init__(self) -> None:
        self._made: dict[tuple[Any, ...], Node] = {}

    def __call__(self, op: Op, inputs: Sequence[Value | None], attrs: Attrs = ()) -> Sequence[Any]:
        key = (op, *inputs, attrs, repr(attrs))  # the spelling tells 0.0 from -0.0
        if key not in self._made:
            self._made[key] = Node(op, inputs, attrs)
        return self._made[key].outputs

    def cast(self, value: Value, dtype: dtypes.DType) -> Value:
        return value if value.type.dtype is dtype else self(ops.cast, [value], (("dtype", dtype),))[0]


def decompose(graph: Graph, keep: Callable[[Node], bool]) -> Graph:
    """Opens every composite but those that the back end keeps whole, and drops repeated and idle ops."""
    build = _Builder()

    def visit(node: Node, inputs: list[Any]) -> Sequence[Any]:
        op = node.op
        if op.body is not None and not keep(node):
            return op.open(tuple([value and value.type for value in inputs]), node.attrs).evaluate(inputs, visit)
        idle = op in (ops.cast, ops.reshape, ops.expand) and inputs[0].type is node.output.type
        return inputs if idle else build(op, inputs, node.attrs)

    return Graph(graph.inputs, graph.evaluate(graph.inputs, visit), graph.writes)


def widen(graph: Graph) -> Graph:
    """Computes float16 and bfloat16 in float32, rounding only at explicit casts and at the outputs."""
    if not any(value and value.type.dtype in dtypes.HALVES for n in graph.nodes for value in n.inputs + n.outputs):
        return graph
    build = _Builder()

    def wide(value: Any) -> Any:
        return build.cast(value, dtypes.float32) if value and value.type.dtype in dtypes.HALVES else value

    def visit(node: Node, inputs: list[Any]) -> Sequence[Any]:
        if node.op is ops.constant and node.output.type.dtype in dtypes.HALVES:
            return build(ops.constant, (), tuple((dict(node.attrs) | {"dtype": dtypes.float32}).items()))
        only_moves = node.op.restride or node.op in (ops.cast, ops.copy, ops.arranged, ops.take_rows)
        return build(node.op, inputs if only_moves else [wide(value) for value in inputs], node.attrs)

    outputs = zip(graph.evaluate(graph.inputs, visit), graph.outputs, strict=True)
    return Graph(graph.inputs, [new and build.cast(new, old.type.dtype) for new, old in outputs], graph.writes)


def viewed(value: Value) -> tuple[Value, bool]:
    """The value whose memory this one may share, and whether it covers each element of that exactly once."""
    whole = True
    while value.node is not None and value.node.op.restride:
        source = value.node.inputs[0]
        whole &= source.type.size == value.type.size
        value = source
    return value, whole


def own_outputs(graph: Graph, lends: bool) -> tuple[Graph, list[int]]:
    """Copies each output that would share memory, unless the op may lend it."""
    outputs, borrowed, taken = list(graph.outputs), [], set(graph.inputs)
    for position, value in enumerate(graph.outputs):
        if value is None:
            continue
        source, whole = viewed(value)
        if position < len(graph.writes):  # only a value that a loop computes can be stored straight into its target
            shared = value.op is None or value.op.element is None or value in taken
        else:
            shared = source in taken or not whole
        if shared and lends and position >= len(graph.writes) and source.op not in (ops.constant, ops.iota):
            borrowed.append(position - len(graph.writes))
        elif shared or source.op in (ops.constant, ops.iota):
            outputs[position] = Node(ops.copy, [value]).output
        if outputs[position] is value:
            taken.add(source)
    return Graph(graph.inputs, outputs, graph.writes), borrowed
