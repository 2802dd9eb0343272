"""A graph as one step of the tape: a forward graph that also returns what its backward graph reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan._engine import ops
from sampan._engine.autodiff import backward
from sampan._engine.autodiff.gradients import Mask, inputs_read
from sampan._engine.backends.runner import Runner
from sampan._engine.core import dispatch, errors, graph, tape
from sampan._engine.core.graph import Graph, Node, Value
from sampan._engine.core.tensor import Tensor
from sampan._engine.ops import basic


def _is_free(node: Node) -> bool:
    """Whether backward may as well do it again. A saved view would also hide writes to its base."""
    return bool(node.op.restride or node.op.pieces or node.op in (basic.stop_gradient, ops.constant))


def _zeros(like: Value) -> Value:
    zero = Node(ops.constant, (), (("value", 0), ("dtype", like.type.dtype))).output
    return Node(ops.expand, [zero], (("shape", like.type.shape),)).output


class DifferentiableRunner:
    """Like Runner. `needs` marks the inputs that want gradients, and `tracked` the results that give them."""

    def __init__(self, body: Graph, name: str, needs: Mask, tracked: Mask, *, sequential: bool) -> None:
        self._name, self._tracked, self._sequential = name, tracked, sequential
        self._leaves = [graph.symbolic(Value(value.type)) for value in body.inputs]
        for leaf, needed in zip(self._leaves, needs, strict=True):
            leaf.stop_gradient = not needed
        with tape.recording(True):
            outputs = body.evaluate(self._leaves, dispatch.apply_node)
        self._results = outputs[len(body.writes) :]
        inputs, values = [leaf._data for leaf in self._leaves], [tensor._data for tensor in outputs]
        self._inputs = inputs
        self._forward_nodes = set(Graph(inputs, values).nodes)
        self.differentiated = Graph(inputs, [x._data for x, flows in zip(self._results, tracked) if flows])
        used = {value for node in self.differentiated.nodes for value in node.inputs}
        self._overwritten = [position for position in body.writes if inputs[position] in used]
        self.used = [position for position, value in enumerate(inputs) if value in used]

        self._saved: dict[Value, Value] = {}  # each forward value that backward reads, and its stand-in there
        self._backward: dict[tuple[Mask, Mask], Runner] = {}
        self.backward(tuple(True for flows in tracked if flows), needs)
        results = values[len(body.writes) :]
        extras = [value for value in self._saved if value.node is not None and value not in results]
        places = {value: place for place, value in reversed(list(enumerate([*inputs, *results, *extras])))}
        self._saved_at = [places[value] for value in self._saved]
        self._forward = Runner(Graph(inputs, values + extras, body.writes), name, sequential=sequential)

    def backward(self, present: Mask, needs: Mask) -> Runner:
        """Maps a gradient (or None) per tracked result, then the saved values, to a gradient (or None) per input."""
        if (present, needs) not in self._backward:
            results = [result for result, flows in zip(self._results, self._tracked) if flows]
            seeds = [Value(result._type) if given else None for result, given in zip(results, present, strict=True)]
            roots = [(result, graph.symbolic(seed)) for result, seed in zip(results, seeds) if seed]
            wanted = [leaf if needed else None for leaf, needed in zip(self._leaves, needs, strict=True)]
            found = [graph.value_of(x) for x in backward.gradients(roots, wanted, retain_graph=True)]
            outputs = self._cut_loose(Graph(seeds, found))
            body = Graph([*seeds, *self._saved.values()], outputs)
            runner = Runner(body, f"{self._name} backward", lends=True, sequential=self._sequential)
            self._backward[present, needs] = runner
        return self._backward[present, needs]

    def _cut_loose(self, joint: Graph) -> list[Any]:
        """The outputs of the backward part of a graph, on stand-ins for the forward values."""
        new: dict[Any, Any] = {seed: seed for seed in joint.inputs} | {None: None}
        may_save = not self._backward  # the first gradient is the fullest, and fixes what forward returns

        def find(value: Value) -> Any:
            if value not in new:
                node = value.node
                if value in self._saved or node is None or (may_save and not _is_free(node)):
                    assert may_save or value in self._saved
                    new[value] = self._saved.setdefault(value, Value(value.type))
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
                new.update(zip(node.outputs, Node(node.op, operands, node.attrs).outputs))
        return [new[value] for value in joint.outputs]

    def __call__(self, inputs: Sequence[Tensor]) -> Sequence[Any]:
        before = list(inputs)
        for position in self._overwritten:
            before[position] = ops.copy(inputs[position])
        outputs = self._forward(inputs)
        results = outputs[: len(self._results)]
        node = _CompiledNode(self._name, inputs, [x for x, flows in zip(results, self._tracked) if flows])
        node.runner, node.inputs = self, {at: (before[at], before[at]._storage.version) for at in self.used}
        everything = (*before, *outputs)
        for place in self._saved_at:
            node.save(everything[place])
        return results


class _CompiledNode(tape.GradNode):
    __slots__ = ("inputs", "runner")
    runner: DifferentiableRunner
    inputs: dict[int, tuple[Tensor, int]]

    def backward(self, gradients: list[Any], needs: Mask) -> Sequence[Any]:
        saved = self.restore()
        if tape.mode.recording:
            return self._differentiably(gradients, needs)
        return self.runner.backward(tuple(x is not None for x in gradients), needs)(gradients + saved)

    def _differentiably(self, gradients: list[Any], needs: Mask) -> Sequence[Any]:
        """The saved values have no history, so for a higher derivative forward runs again, op by op."""
        inputs: list[Any] = [None] * len(needs)
        for position, (tensor, version) in self.inputs.items():
            if tensor._storage.version != version:
                raise errors.permission_denied(
                    "backward", f"a {tensor._type} input of {self.name} has been modified by an inplace operation."
                )
            # A copy keeps an input apart from any other that was computed from it.
            inputs[position] = tensor if tensor.stop_gradient else ops.copy(tensor)

        def visit(node: Node, operands: list[Any]) -> Sequence[Any]:
            result = dispatch.apply(node.op, operands, node.attrs)
            return [result] if node.op.single else result

        results = self.runner.differentiated.evaluate(inputs, visit)
        roots = [(result, gradient) for result, gradient in zip(results, gradients) if gradient is not None]
        wanted = [tensor if needed else None for tensor, needed in zip(inputs, needs, strict=True)]
        return backward.gradients(roots, wanted, retain_graph=True, create_graph=True)

    def release(self) -> None:
        self.saved, self.inputs = None, {}
