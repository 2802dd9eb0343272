"""The driver under every pass: it builds a graph anew, node by node, and offers each node to the rules for its op."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from sampan._engine.core.graph import Graph, Node, Value
from sampan._engine.core.op import Attrs, Op

Rule: TypeAlias = Callable[["Rewriter", Node], "Value | None"]


class Rules:
    """Small functions that each return a replacement for a node's only output, or None. The first to answer wins."""

    def __init__(self) -> None:
        self._listed: list[tuple[Callable[[Op], Any], Rule]] = []
        self._by_op: dict[Op, list[Rule]] = {}

    def on(self, *ops: Op, when: Callable[[Op], Any] | None = None) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self._listed.append((when or ops.__contains__, rule))
            return rule

        return register

    def __getitem__(self, op: Op) -> list[Rule]:
        if (found := self._by_op.get(op)) is None:
            found = self._by_op[op] = [rule for applies, rule in self._listed if applies(op)]
        return found


class Rewriter:
    """Makes nodes, and gives an existing one in place of its twin. Random ops differ by key, so they never merge.

    What a rule makes is offered to the rules in turn. Dead code needs no pass: a Graph holds only what it needs.
    """

    def __init__(self, rules: Rules | None = None) -> None:
        self._rules = rules
        self._made: dict[tuple[Any, ...], Sequence[Any]] = {}
        self.uses: collections.Counter[Value] = collections.Counter()  # of the values of the old graph that it replaces

    def __call__(self, op: Op, *inputs: Value, **attrs: Any) -> Value:
        return self.outputs(op, inputs, tuple(attrs.items()))[0]

    def outputs(self, op: Op, inputs: Iterable[Any], attrs: Attrs, twin: Node | None = None) -> Sequence[Any]:
        """`twin` is a node of the same op on inputs of the same types, whose output types need not be found again."""
        key = (op, *(inputs := tuple(inputs)), attrs, attrs and repr(attrs))  # the spelling tells 0.0 from -0.0
        if (results := self._made.get(key)) is None:
            node = Node(op, inputs, attrs, twin and [value and value.type for value in twin.outputs])
            results = node.outputs
            for rule in self._rules[op] if self._rules else ():
                if (replacement := rule(self, node)) is not None:
                    assert replacement.type is node.output.type, f"{rule.__name__} changed the type of {op}"
                    results = (replacement,)
                    break
            self._made[key] = results
        return results

    def copy(self, node: Node, inputs: Sequence[Any]) -> Sequence[Any]:
        return self.outputs(node.op, inputs, node.attrs, node)


def rewrite(graph: Graph, rules: Rules) -> Graph:
    build = Rewriter(rules)
    uses = collections.Counter([*graph.outputs, *[value for node in graph.nodes for value in node.inputs]])

    def visit(node: Node, inputs: list[Any]) -> Sequence[Any]:
        results = build.copy(node, inputs)
        for new, old in zip(results, node.outputs, strict=True):
            build.uses[new] += uses[old] - (new in inputs)
        return results

    return Graph(graph.inputs, graph.evaluate(graph.inputs, visit), graph.writes)


def check(new: Graph, old: Graph) -> None:
    """Asserts that a pass gave a well-formed graph with the interface of the one it took."""
    assert (new.inputs, new.writes) == (old.inputs, old.writes), "the inputs changed"
    assert [v and v.type for v in new.outputs] == [v and v.type for v in old.outputs], "the outputs' types changed"
    defined = {None, *new.inputs}
    for node in new.nodes:
        assert defined.issuperset(node.inputs), f"{node.op} reads a value that is not defined before it"
        inferred = node.op.infer(tuple([value and value.type for value in node.inputs]), node.attrs)
        assert list(inferred) == [value and value.type for value in node.outputs], f"{node.op} has the wrong types"
        defined.update(node.outputs)
    assert defined.issuperset(new.outputs), "an output is not defined"
