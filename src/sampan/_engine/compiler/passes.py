"""Passes from Graph to Graph. `prepare` is the pipeline."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

from sampan._engine import ops
from sampan._engine.compiler import algebra, rewriting
from sampan._engine.compiler.frozen import frozen
from sampan._engine.compiler.rewriting import Rewriter
from sampan._engine.core import dtypes, settings
from sampan._engine.core.graph import Graph, Node, Value
from sampan._engine.core.modes import mode
from sampan._engine.core.types import UNKNOWN

CHECK = False  # tests turn it on, to check the graph after every pass


def prepare(
    graph: Graph,
    keep: Callable[[Node], bool],
    lends: bool,
    whole: bool = False,
    takes_halves: Callable[[Node], bool] | None = None,
) -> tuple[Graph, list[int]]:
    """Returns a graph for a back end to run, and which of its outputs share memory with something else.

    Only a `whole` program is simplified. An op's own body has little to gain, and its kernel would then depend on
    whether a number happened to be 1.
    """

    def passed(name: str, result: Graph) -> Graph:
        if CHECK:
            rewriting.check(result, graph)
        if settings.dump == "graphs":
            print(f"# {name}\n{result}\n", file=sys.stderr)
        return result

    result = passed("as traced", graph)
    result = passed("after decompose", decompose(result, keep))
    result = passed("after widen", widen(result, takes_halves))
    if whole:
        result = passed("after simplify", simplify(result))
    result, borrowed = own_outputs(result, lends)
    return passed("after own_outputs", result), borrowed


def _flushes(node: Node) -> bool:
    """An epsilon near the denormals would be flushed too, and leave a division by zero."""
    op = node.op if node.op.gradient_of is None else node.op.gradient_of[0]
    return op.flushes and dict(node.attrs).get("epsilon", 1) >= 1e-30


def decompose(graph: Graph, keep: Callable[[Node], bool]) -> Graph:
    """Opens every composite but those that the back end keeps whole, and drops repeated and idle ops."""
    build = Rewriter()

    def visit(node: Node, inputs: list[Any]) -> Sequence[Any]:
        op, types = node.op, tuple([value and value.type for value in inputs])
        if op.body is not None and not keep(node):
            mode.flushes = mode.flushes or _flushes(node)  # until `evaluate` moves on
            return op.open(types, node.attrs).evaluate(inputs, visit)
        if op in (ops.cast, ops.reshape, ops.expand) and types[0] is node.output.type:
            return inputs
        same = types == tuple([value and value.type for value in node.inputs])
        return build.outputs(op, inputs, node.attrs, node if same else None)

    return Graph(graph.inputs, graph.evaluate(graph.inputs, visit), graph.writes)


def widen(graph: Graph, takes_halves: Callable[[Node], bool] | None = None) -> Graph:
    """Computes float16 and bfloat16 in float32, rounding only at explicit casts and at the outputs.

    A node that `takes_halves` picks keeps its dtypes, so its operands and its result are rounded too.
    """
    if not any(value and value.type.dtype in dtypes.HALVES for n in graph.nodes for value in n.inputs + n.outputs):
        return graph
    build = Rewriter()

    def cast(value: Value, dtype: dtypes.DType) -> Value:
        return value if value.type.dtype is dtype else build(ops.cast, value, dtype=dtype)

    def wide(value: Any) -> Any:
        return cast(value, dtypes.float32) if value and value.type.dtype in dtypes.HALVES else value

    def visit(node: Node, inputs: list[Any]) -> Sequence[Any]:
        if node.op is ops.constant and node.output.type.dtype in dtypes.HALVES:
            return [build(ops.constant, **dict(node.attrs) | {"dtype": dtypes.float32})]
        # Another process may run an op with effects eagerly, and must see the same dtype and bits.
        if node.op.effects or (takes_halves and takes_halves(node)):
            return build.copy(node, [new and cast(new, old.type.dtype) for new, old in zip(inputs, node.inputs)])
        only_moves = node.op.restride or node.op in (ops.cast, ops.copy, ops.arranged, ops.take_rows)
        return build.outputs(node.op, inputs if only_moves else map(wide, inputs), node.attrs)

    outputs = zip(graph.evaluate(graph.inputs, visit), graph.outputs, strict=True)
    return Graph(graph.inputs, [new and cast(new, old.type.dtype) for new, old in outputs], graph.writes)


def simplify(graph: Graph) -> Graph:
    """Applies the rules of `algebra`, which need every extent."""
    if any(value and value.type.size == UNKNOWN for node in graph.nodes for value in node.outputs):
        return graph
    return rewriting.rewrite(graph, algebra.RULES)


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
        if shared and lends and position >= len(graph.writes) and source.op not in (ops.constant, ops.iota, frozen):
            borrowed.append(position - len(graph.writes))
        elif shared or source.op in (ops.constant, ops.iota, frozen):
            outputs[position] = Node(ops.copy, [value]).output
        if outputs[position] is value:
            taken.add(source)
    return Graph(graph.inputs, outputs, graph.writes), borrowed
