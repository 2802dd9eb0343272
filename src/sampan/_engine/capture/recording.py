"""A finished recording: it does to tensors, and to their gradients, what the run did."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan._engine.autodiff.gradients import OpNode
from sampan._engine.backends.planner import CheckFailed
from sampan._engine.backends.runner import Runner
from sampan._engine.capture.differentiable import DifferentiableRunner
from sampan._engine.capture.recorder import Cell, Holder, Recorder, Untraceable
from sampan._engine.core import dispatch, random, tape, views
from sampan._engine.core.graph import Graph
from sampan._engine.core.tensor import UNSHARED, Chain, Tensor, ghost


class _Result(NamedTuple):
    place: int  # of its root, among the graph's inputs and then its results
    chain: Chain
    detached: bool


class _Spent(tape.GradNode):
    """The history of a loss whose backward ran inside the graph."""

    __slots__ = ()

    def backward(self, gradients: list[Any], needs: tuple[bool, ...]) -> Sequence[Any]:
        self.saved = None
        return self.restore()


_ANY_LEAF = Tensor()


def _has_live_history(tensor: Tensor, boundary: set[Any]) -> bool:
    """Whether backward could still run from the tensor. `boundary` holds the nodes from before the run."""
    seen, pending, foreign = set(boundary), [tensor._node], None
    while pending:
        if isinstance(node := pending.pop(), tape.GradNode) and node not in seen:
            seen.add(node)
            if node.saved is None:
                return False
            foreign = foreign or (node if node.hooks or type(node) is not OpNode else None)
            pending += [edge[0] for edge in node.edges if edge]  # type: ignore[misc]
    if foreign is not None:
        raise Untraceable(f"returns a tensor whose backward would run a hook, a PyLayer or a sparse {foreign.name}")
    return True


class Recording:
    """`holders` are the tensors that the run started from, and `gradients` what their gradients were then."""

    def __init__(
        self,
        recorder: Recorder,
        name: str,
        results: Sequence[Tensor],
        holders: Sequence[Tensor],
        gradients: Sequence[Any],
        *,
        sequential: bool,
    ) -> None:
        self._name = name
        self._cleared: list[tuple[int, bool]] = []  # a holder, and whether its gradient becomes zeros or None
        self._given: list[int] = []  # the holders whose new gradients follow the results
        tensors = list(results)
        for number, (holder, before) in enumerate(zip(holders, gradients, strict=True)):
            after = holder._grad
            if after is before:
                continue
            if after is None or getattr(after, "_literal", False):
                self._cleared.append((number, after is not None))
            elif not isinstance(after, Tensor) or not after.stop_gradient:
                raise Untraceable("leaves a gradient that is sparse, or has a history")
            else:
                self._given.append(number)
                tensors.append(after)

        cells = [recorder.cell(tensor) for tensor in tensors]
        inner = list(dict.fromkeys(cell for cell in cells if cell.position is None))
        flows, self._spent = self._histories(recorder, tensors, cells, inner)
        inputs = recorder.inputs
        self._results = [
            _Result(
                len(inputs) + inner.index(cell) if cell.position is None else cell.position,
                tensor._chain[len(cell.prefix) :],
                tensor.stop_gradient and tensor is not cell.tensor and (cell.tracked or cell.position is not None),
            )
            for tensor, cell in zip(tensors, cells, strict=True)
        ]
        written: list[Any] = [cell for cell in recorder.outside if cell.value is not inputs[cell.position or 0]]
        self._written = [cell.position for cell in written]
        outputs = [cell.value for cell in written + inner] + recorder.expectations
        self.graph = Graph(inputs, outputs, self._written)
        self._run: Callable[[Sequence[Any]], Sequence[Any]]
        if any(flows):
            if recorder.history_problem:
                raise Untraceable(recorder.history_problem)
            needy = {cell.position for cell in recorder.outside if tape.edge_to(cell.tensor)}
            needs = tuple(position in needy for position in range(len(inputs)))
            tracked = (*flows, *[False] * len(recorder.expectations))
            self._run = DifferentiableRunner(self.graph, name, needs, tracked, sequential=sequential)
        else:
            self._run = Runner(self.graph, name, sequential=sequential)

        sources = list(enumerate(recorder.sources))
        self._template = [source if isinstance(source, Tensor) else None for _, source in sources]
        self._held = [(at, x.number, x.gradient) for at, x in sources if isinstance(x, Holder)]
        self._live = [(at, x) for at, x in sources if not isinstance(x, Tensor | Holder)]

    @staticmethod
    def _histories(
        recorder: Recorder, tensors: list[Tensor], cells: list[Cell], inner: list[Cell]
    ) -> tuple[list[bool], list[int]]:
        """Whether gradients flow back from each of the `inner` cells, and which of them had a history that is spent."""
        boundary = {cell.tensor._node for cell in recorder.outside if cell.tensor is not None}
        flows, spent = [False] * len(inner), set()
        for tensor, cell in zip(tensors, cells, strict=True):
            if tensor.stop_gradient or tensor is cell.tensor:
                continue
            if tensor._node is None or not cell.tracked:
                raise Untraceable("returns a tensor that it made a leaf")
            if cell.position is None and _has_live_history(tensor, boundary):
                flows[inner.index(cell)] = True
            elif cell.position is None:
                spent.add(inner.index(cell))
        return flows, sorted(spent)

    def __call__(self, holders: Sequence[Tensor]) -> list[Any] | None:
        """The results, or None, with nothing changed, if the values take another path or an op refuses them."""
        inputs: list[Any] = self._template.copy()
        for position, number, gradient in self._held:
            inputs[position] = holders[number]._grad if gradient else holders[number]
        draws = random.generator.state
        for position, produce in self._live:
            inputs[position] = produce()
        outputs = None if self._written and self._writes_alias(inputs) else self._attempt(inputs)
        if outputs is None:
            random.generator.state = draws
            return None

        for position in self._spent:
            _ANY_LEAF._type, _ANY_LEAF.stop_gradient = outputs[position]._type, False
            _Spent(self._name, [_ANY_LEAF], [outputs[position]])
        roots, results = (*inputs, *outputs), []
        for place, chain, detached in self._results:
            tensor = views.detach(roots[place]) if detached else roots[place]
            for op, attrs in chain:
                tensor = dispatch.apply(op, (tensor,), attrs)
            results.append(tensor)
        for number in reversed(self._given):
            holders[number]._grad = results.pop()
        for number, to_zero in self._cleared:
            holders[number]._grad = ghost(holders[number]._type) if to_zero else None
        return results

    def _attempt(self, inputs: list[Any]) -> Sequence[Any] | None:
        try:
            return self._run(inputs)
        except (CheckFailed, ValueError, IndexError, RuntimeError):  # if it is a real error, an eager run will raise it
            return None

    def _writes_alias(self, inputs: list[Any]) -> bool:
        storages = [tensor._storage for tensor in inputs if tensor._storage is not UNSHARED]
        if len(set(storages)) == len(storages):
            return False
        return any(storages.count(inputs[position]._storage) > 1 for position in self._written)
