"""A graph on the tape: a forward graph that also returns what its backward graphs read.

It is usually one step of the tape. But a program may hook a result from which another was computed, or run backward
from unrelated results in turn, so the results are divided into parts, with a step for each.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan._engine import ops
from sampan._engine.autodiff import backward
from sampan._engine.autodiff.gradients import Mask, inputs_read
from sampan._engine.backends.runner import Runner
from sampan._engine.core import dispatch, errors, graph, origins, tape
from sampan._engine.core.graph import Graph, Node, Value
from sampan._engine.core.tensor import Tensor
from sampan._engine.ops import basic


def _is_free(node: Node) -> bool:
    """Whether backward may as well do it again. A saved view would also hide writes to its base."""
    return bool(node.op.restride or node.op.pieces or node.op in (basic.stop_gradient, ops.constant))


def _zeros(like: Value) -> Value:
    zero = Node(ops.constant, (), (("value", 0), ("dtype", like.type.dtype))).output
    return Node(ops.expand, [zero], (("shape", like.type.shape),)).output


def _leaf(value: Value, needs_gradient: bool = True) -> Any:
    leaf = graph.symbolic(value)
    leaf.stop_gradient = not needs_gradient
    return leaf


def _divided(roots: dict[int, Tensor], leaves: dict[int, Tensor]) -> list[tuple[list[int], list[int]]]:
    """Groups of roots, each with the leaves behind it, in an order in which they can go on the tape."""
    places, levels = {id(leaf): place for place, leaf in leaves.items()}, dict.fromkeys(leaves, 0)
    groups: list[tuple[int, list[int], set[int], set[Any]]] = []
    for place, root in roots.items():
        nodes: set[Any] = set()
        sources: set[int] = set()
        pending: list[Any] = [root._node]
        while pending:
            if isinstance(end := pending.pop(), Tensor):
                sources.add(places[id(end)])
            elif end is not None and end not in nodes:
                nodes.add(end)
                pending += [edge[0] for edge in end.edges if edge]
        level = levels[place] = 1 + max((levels[source] for source in sources), default=0)
        members, nodes = [place], {node for node in nodes if not node.op.restride}
        for other in [group for group in groups if group[0] == level and not nodes.isdisjoint(group[3])]:
            groups.remove(other)
            members, sources, nodes = other[1] + members, other[2] | sources, other[3] | nodes
        groups.append((level, members, sources, nodes))
    return [(members, sorted(sources)) for _, members, sources, _ in sorted(groups, key=lambda group: group[0])]


class DifferentiableRunner:
    """Like Runner. `needs` marks the inputs that want gradients, and `tracked` the results that give them.

    A place is a position among the inputs followed by the forward graph's results.
    """

    def __init__(self, body: Graph, name: str, needs: Mask, tracked: Mask, *, sequential: bool) -> None:
        leaves = {at: _leaf(Value(value.type), needs[at]) for at, value in enumerate(body.inputs)}
        inputs, self._count = [leaf._data for leaf in leaves.values()], len(tracked)
        flowing = {x: len(inputs) + at for at, x in enumerate(body.outputs[len(body.writes) :]) if tracked[at]}
        roots: dict[int, Tensor] = {}

        def visit(node: Node, operands: list[Any]) -> Sequence[Any]:
            tensors = list(dispatch.apply_node(node, operands))
            for slot, value in enumerate(node.outputs):
                if (place := flowing.get(value)) is not None:  # what is computed from a result starts anew there
                    roots[place], leaves[place] = tensors[slot], _leaf(tensors[slot]._data)
                    tensors[slot] = leaves[place]
            return tensors

        with tape.recording(True):
            values = [tensor._data for tensor in body.evaluate(list(leaves.values()), visit)]
        forward = set(Graph(inputs, values).nodes)
        self._parts = [
            _Part(
                name, inputs, forward, {at: roots[at] for at in members}, {at: leaves[at] for at in sources}, sequential
            )
            for members, sources in _divided(roots, leaves)
        ]
        known = [*inputs, *values[len(body.writes) :]]
        saved, present = dict.fromkeys(value for part in self._parts for value in part.saved), set(known)
        extras = [value for value in saved if value not in present]
        places = {value: place for place, value in reversed(list(enumerate([*known, *extras])))}
        self._saved_at = [[places[value] for value in part.saved] for part in self._parts]
        self._overwritten = [at for at in body.writes if any(at in part.used for part in self._parts)]
        self._forward = Runner(Graph(inputs, values + extras, body.writes), name, sequential=sequential)

    def __call__(self, inputs: Sequence[Tensor]) -> Sequence[Any]:
        before = list(inputs)
        for position in self._overwritten:
            before[position] = ops.copy(inputs[position])
        outputs = self._forward(inputs)
        tensors = (*before, *outputs)
        for part, saved_at in zip(self._parts, self._saved_at):
            node = _CompiledNode(part.name, [tensors[at] for at in part.sources], [tensors[at] for at in part.results])
            node.part, node.used = part, {at: (tensors[at], tensors[at]._storage.version) for at in part.used}
            for place in saved_at:
                node.save(tensors[place])
        return outputs[: self._count]


class _Part:
    """Some results, and the inputs and other results (`sources`) to which their gradients go, all by place."""

    def __init__(
        self,
        name: str,
        inputs: list[Value],
        forward: set[Node],
        results: dict[int, Tensor],
        sources: dict[int, Tensor],
        sequential: bool,
    ) -> None:
        self.name, self.results, self.sources = name, results, sources
        self._forward_nodes, self._sequential = forward, sequential
        self.graph = Graph(inputs, [result._data for result in results.values()])
        read = {value for node in self.graph.nodes for value in node.inputs}
        self.used = {*sources, *[position for position, value in enumerate(inputs) if value in read]}
        self.saved: dict[Value, Value] = {}  # each forward value that backward reads, and its stand-in there
        self._backward: dict[tuple[Mask, Mask], Runner] = {}
        self.backward((True,) * len(results), (True,) * len(sources))

    def backward(self, present: Mask, needs: Mask) -> Runner:
        """Maps a gradient (or None) per result, then the saved values, to a gradient (or None) per source."""
        if (present, needs) not in self._backward:
            results = self.results.values()
            seeds = [Value(result._type) if given else None for result, given in zip(results, present, strict=True)]
            roots = [(result, graph.symbolic(seed)) for result, seed in zip(results, seeds) if seed]
            wanted = [leaf if needed else None for leaf, needed in zip(self.sources.values(), needs, strict=True)]
            found = [graph.value_of(x) for x in backward.gradients(roots, wanted, retain_graph=True)]
            outputs = self._cut_loose(Graph(seeds, found))
            body = Graph([*seeds, *self.saved.values()], outputs)
            runner = Runner(body, f"{self.name} backward", lends=True, sequential=self._sequential)
            self._backward[present, needs] = runner
        return self._backward[present, needs]

    def _cut_loose(self, joint: Graph) -> list[Any]:
        """The outputs of the backward part of a graph, on stand-ins for the forward values."""
        new: dict[Any, Any] = {seed: seed for seed in joint.inputs} | {None: None}
        may_save = not self._backward  # the first gradient is the fullest, and fixes what forward returns

        def find(value: Value) -> Any:
            if value not in new:
                node = value.node
                if value in self.saved or node is None or (may_save and not _is_free(node)):
                    assert may_save or value in self.saved
                    new[value] = self.saved.setdefault(value, Value(value.type))
                else:
                    new.update(zip(node.outputs, Node(node.op, list(map(find, node.inputs)), node.attrs).outputs))
            return new[value]

        for node in joint.nodes:
            if node not in self._forward_nodes:
                types = tuple(value and value.type for value in node.inputs)
                reads = inputs_read(node.op, types, node.attrs, (True,) * len(node.outputs))
                operands = [
                    value and (find(value) if read else _zeros(value)) for value, read in zip(node.inputs, reads)
                ]
                with origins.at(node.origin):
                    new.update(zip(node.outputs, Node(node.op, operands, node.attrs).outputs))
        return [new[value] for value in joint.outputs]


class _CompiledNode(tape.GradNode):
    __slots__ = ("part", "used")
    part: _Part
    used: dict[int, tuple[Tensor, int]]  # with their versions

    def backward(self, gradients: list[Any], needs: Mask) -> Sequence[Any]:
        saved = self.restore()
        if tape.mode.recording:
            return self._differentiably(gradients, needs)
        return self.part.backward(tuple(x is not None for x in gradients), needs)(gradients + saved)

    def _differentiably(self, gradients: list[Any], needs: Mask) -> Sequence[Any]:
        """The saved values have no history, so for a higher derivative forward runs again, op by op."""
        part, tensors = self.part, {}
        for place, (tensor, version) in self.used.items():
            if tensor._storage.version != version:
                raise errors.permission_denied(
                    "backward", f"a {tensor._type} input of {self.name} has been modified by an inplace operation."
                )
            # A copy keeps an input apart from any other that was computed from it.
            tensors[place] = tensor if tensor.stop_gradient else ops.copy(tensor)
        sources = {leaf._data: tensors[place] for place, leaf in part.sources.items()}

        def visit(node: Node, operands: list[Any]) -> Sequence[Any]:
            result = dispatch.apply(node.op, operands, node.attrs)
            return list(map(sources.get, node.outputs, [result] if node.op.single else result))

        results = part.graph.evaluate([tensors.get(place) for place in range(len(part.graph.inputs))], visit)
        roots = [(result, gradient) for result, gradient in zip(results, gradients) if gradient is not None]
        wanted = [tensor if needed else None for tensor, needed in zip(sources.values(), needs, strict=True)]
        return backward.gradients(roots, wanted, retain_graph=True, create_graph=True)

    def release(self) -> None:
        self.saved, self.used = None, {}
