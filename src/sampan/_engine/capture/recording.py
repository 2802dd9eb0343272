"""A finished recording: it does to tensors, and to their gradients, what the run did."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sampan._engine.autodiff.gradients import OpNode
from sampan._engine.backends.planner import CheckFailed
from sampan._engine.backends.runner import Runner
from sampan._engine.capture.differentiable import DifferentiableRunner
from sampan._engine.capture.recorder import Cell, Holder, Recorder, Untraceable
from sampan._engine.core import devices, dispatch, effects, errors, random, tape, views
from sampan._engine.core.graph import Graph
from sampan._engine.core.tensor import UNSHARED, Chain, Tensor, ghost


class _Result(NamedTuple):
    place: int  # of its root, among the graph's inputs and then its results
    chain: Chain
    detached: bool
    hollow: bool  # it has stop_gradient=False, as `.grad` does, but its history leads nowhere


class _Spent(tape.GradNode):
    """The history of a loss whose backward ran inside the graph."""

    __slots__ = ()

    def backward(self, gradients: list[Any], needs: tuple[bool, ...]) -> Sequence[Any]:
        self.saved = None
        return self.restore()


_ANY_LEAF = Tensor()


def _history_of(recorder: Recorder, tensor: Tensor) -> str:
    """What backward from a result would do: be "spent", be "hollow", or "flow" to something from before the run."""
    ends = [end for end, _ in recorder.history([tensor])]
    nodes = [node for node in ends if recorder.is_own(node)]
    if any(node.saved is None for node in nodes):
        return "spent"
    for node in nodes:
        if node.hooks or (node.edges and type(node) is not OpNode):
            raise Untraceable(f"returns a tensor whose backward would run a hook, a PyLayer or a sparse {node.name}")
    older = list(filter(recorder.is_older, ends))
    if any(isinstance(end, Tensor) and end.stop_gradient for end in older):
        raise Untraceable("clears stop_gradient of a tensor from outside for a while")
    return "flow" if older else "hollow"


def _own_cells(recorder: Recorder, tensors: list[Tensor], cells: list[Cell], flowing: list[int]) -> None:
    """Gives a view from which another result was computed memory of its own, so that gradients pass through it."""
    views_ = [at for at in flowing if tensors[at]._chain != cells[at].prefix]
    edges = recorder.history(tensors[at] for at in flowing) if views_ else ()
    nodes = {node for node, _ in edges if recorder.is_own(node)}
    used = {(id(edge[0]), edge[1]) for node in nodes for edge in node.edges if edge}
    for at in views_:
        if (id((view := tensors[at])._node), view._slot) in used:
            overlaps = any(x is not view and np.shares_memory(x._data, view._data) for x in tensors)
            if overlaps or cells[at].position is not None:
                raise Untraceable("returns a view of an input or a result, and a tensor computed from that view")
            cells[at] = Cell(recorder.value(view), view._chain, tracked=True)


def _check_devices(recorder: Recorder, results: Sequence[Tensor], written: Sequence[Cell]) -> None:
    """A graph runs on one device, which its inputs choose, and all its results are there."""
    types = tuple(None if cell.tensor is None else cell.tensor._type for cell in recorder.outside)
    found, usual = {tensor._type.device for tensor in results}, devices.current.device
    if usual is None and found <= {None} and not any(type_ and type_.device is not None for type_ in types):
        return
    from sampan._engine.backends.cuda import placing

    with contextlib.suppress(errors.TwoDevices):
        if found <= {placing.device_for("", types, list(map(recorder.outside.index, written)), True, usual)}:
            return
    raise Untraceable("works on more than one device")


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
        tensors = [*results, *self._new_gradients(holders, gradients)]
        cells = [recorder.cell(tensor) for tensor in tensors]
        histories = list(map(functools.partial(self._history, recorder), tensors, cells))
        _own_cells(recorder, tensors, cells, [at for at, history in enumerate(histories) if history == "flow"])

        inputs = recorder.inputs
        inner = {cell: at for at, cell in enumerate(dict.fromkeys(cell for cell in cells if cell.position is None))}
        fates = {(cell, history) for cell, history in zip(cells, histories, strict=True)}
        flows = [(cell, "flow") in fates for cell in inner]
        self._spent = [at for cell, at in inner.items() if (cell, "spent") in fates]
        self._results = [
            _Result(
                len(inputs) + inner[cell] if cell.position is None else cell.position,
                tensor._chain[len(cell.prefix) :],
                history == "hollow"
                or (tensor.stop_gradient and tensor is not cell.tensor and (cell.tracked or cell.position is not None)),
                history == "hollow",
            )
            for tensor, cell, history in zip(tensors, cells, histories, strict=True)
        ]
        written: list[Any] = [cell for cell in recorder.outside if cell.value is not inputs[cell.position or 0]]
        self._written = [cell.position for cell in written]
        _check_devices(recorder, [*tensors, *[cell.tensor for cell in written]], written)
        outputs = [cell.value for cell in (*written, *inner)]
        outputs += (checks := recorder.checks(outputs))
        self.graph = Graph(inputs, outputs, self._written)
        self._run: Callable[[Sequence[Any]], Sequence[Any]]
        if any(flows):
            if recorder.history_problem:
                raise Untraceable(recorder.history_problem)
            needy = {cell.position for cell in recorder.outside if tape.edge_to(cell.tensor)}
            needs = tuple(position in needy for position in range(len(inputs)))
            tracked = (*flows, *[False] * len(checks))
            self._run = DifferentiableRunner(self.graph, name, needs, tracked, sequential=sequential)
        else:
            self._run = Runner(self.graph, name, sequential=sequential)
        self._has_effects = bool(recorder.effects)

        self._spans = [action for ask in recorder.spans if (action := ask())]
        sources = list(enumerate(recorder.sources))
        self._template = [source if isinstance(source, Tensor) else None for _, source in sources]
        self._held = [(at, x.number, x.gradient) for at, x in sources if isinstance(x, Holder)]
        self._live = [(at, x) for at, x in sources if not isinstance(x, Tensor | Holder)]
        self._actions = [action for _, action in recorder.actions]
        self._draws = any(getattr(produce, "__self__", None) is random.generator for _, produce in self._live)

    def _new_gradients(self, holders: Sequence[Tensor], gradients: Sequence[Any]) -> list[Tensor]:
        for number, (holder, before) in enumerate(zip(holders, gradients, strict=True)):
            if (after := holder._grad) is before:
                continue
            if after is None or getattr(after, "_literal", False):
                self._cleared.append((number, after is not None))
            elif not isinstance(after, Tensor) or not after.stop_gradient:
                raise Untraceable("leaves a gradient that is sparse, or has a history")
            else:
                self._given.append(number)
        return [holders[number]._grad for number in self._given]

    @staticmethod
    def _history(recorder: Recorder, tensor: Tensor, cell: Cell) -> str | None:
        if tensor.stop_gradient or tensor is cell.tensor:
            return None
        if tensor._node is None:
            raise Untraceable("returns a tensor that it made a leaf")
        return _history_of(recorder, tensor)

    def __call__(self, holders: Sequence[Tensor]) -> list[Any] | None:
        """The results, or None, with nothing changed, if the values take another path or an op refuses them."""
        inputs: list[Any] = self._template.copy()
        for position, number, gradient in self._held:
            inputs[position] = holders[number]._grad if gradient else holders[number]
        draws = random.generator.state
        for position, produce in self._live:
            inputs[position] = produce()
        first = self._spans and tape.next_serial()
        outputs = None
        if not (self._written and self._writes_alias(inputs)):
            outputs = effects.attempt(self._attempt, inputs) if self._has_effects else self._attempt(inputs)
        if outputs is None:
            if self._draws:
                random.generator.state = draws
            return None

        for position in self._spent:
            _ANY_LEAF._type, _ANY_LEAF.stop_gradient = outputs[position]._type, False
            _Spent(self._name, [_ANY_LEAF], [outputs[position]])
        roots, results = (*inputs, *outputs), []
        for place, chain, detached, hollow in self._results:
            tensor = views.detach(roots[place]) if detached else roots[place]
            if hollow:
                tape.GradNode(self._name, (), (tensor,))
            for op, attrs in chain:
                tensor = dispatch.apply(op, (tensor,), attrs)
            results.append(tensor)
        for number in reversed(self._given):
            holders[number]._grad = results.pop()
        for number, to_zero in self._cleared:
            holders[number]._grad = ghost(holders[number]._type) if to_zero else None
        for action in self._actions:
            action()
        for span in self._spans:
            span(first, tape.next_serial())
        return results

    def _attempt(self, inputs: list[Any]) -> Sequence[Any] | None:
        try:
            return self._run(inputs)
        except (CheckFailed, ValueError, IndexError, RuntimeError) as error:
            if errors.is_late(error):
                raise
            return None  # if it is a real error, an eager run will raise it

    def _writes_alias(self, inputs: list[Any]) -> bool:
        storages = [tensor._storage for tensor in inputs if tensor._storage is not UNSHARED]
        if len(set(storages)) == len(storages):
            return False
        return any(storages.count(inputs[position]._storage) > 1 for position in self._written)
