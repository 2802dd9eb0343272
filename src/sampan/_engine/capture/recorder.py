"""Follows a real eager run, and writes down the same computation as a graph with no side effects.

Memory is followed, not tensors: each storage has a cell that holds its present value, a view is its chain replayed on
that value, and a write gives the cell a new one.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sampan._engine import ops
from sampan._engine.core import dispatch, origins, random, tape, tracing
from sampan._engine.core.graph import Graph, Node, Value
from sampan._engine.core.modes import mode
from sampan._engine.core.op import Attrs, Op
from sampan._engine.core.tensor import UNSHARED, Chain, Tensor, wrap
from sampan._engine.core.types import UNKNOWN, Array
from sampan._engine.ops import basic, shapes

_MAX_EXPECTED = 8  # elements that Python may branch on at once


class Untraceable(Exception):
    """Completes the sentence "it stays eager because it..."."""


@dataclass(frozen=True)
class Holder:
    """One of the tensors that a call starts from (its arguments, then those it captures), or that one's gradient."""

    number: int
    gradient: bool = False


@dataclass(eq=False)
class Cell:
    value: Value
    prefix: Chain = ()  # from the storage's root to what `value` stands for
    tracked: bool = False  # gradients flow through it
    tensor: Tensor | None = None  # set for what existed before the run
    position: int | None = None  # among the graph's inputs
    literal: bool = False  # it does not depend on any tensor's values
    views: dict[Chain, Value] = field(default_factory=dict)


def _root(tensor: Tensor) -> Array:
    return tensor._data if tensor._storage is UNSHARED else tensor._storage.root


def _leads_to(prefix: Chain, chain: Chain) -> bool:
    return chain[: len(prefix)] == prefix


def _shares_history(a: Tensor, b: Tensor | None) -> bool:
    """Whether two tensors on one storage are a base and its views. A detached alias is neither."""
    return b is not None and any(x is y is not None for x in (a, a._base) for y in (b, b._base))


def _output(op: Op, *inputs: Value, **attrs: Any) -> Value:
    return Node(op, inputs, tuple(attrs.items())).output


class Recorder(tracing.Tracer):
    """The run goes on as usual whatever happens here. If it cannot be recorded, `problem` says why."""

    runs = True

    def __init__(self, known: Mapping[int, Holder], arguments: Sequence[Tensor], problem: str | None = None) -> None:
        self.problem = problem
        self.inputs: list[Value] = []
        self.sources: list[Holder | Tensor | Callable[[], Tensor]] = []
        self.outside: list[Cell] = []
        self._expectations: list[Value] = []
        self._results: list[Value] = []
        self.history_problem: str | None = None  # matters only if backward can reach the run from its results
        self.actions: list[tuple[object, Callable[[], None]]] = []
        self.spans: list[Callable[[], Any]] = []
        self.effects = 0  # the ops that other processes see
        self.has_walked = False  # a backward pass ran
        self._settings: list[tuple[Callable[[], Tensor], Tensor]] = []  # the live tensors that are not random keys
        self._start = tape.next_serial()
        self._known = known
        self._cells: dict[int, tuple[Any, list[Cell]]] = {}
        self._adopted: set[int] = set()
        for argument in arguments:
            self.notice(argument)

    def refuse(self, deed: str) -> None:
        self.problem = self.problem or deed

    def _attempt(self, step: Callable[..., Any], *arguments: Any) -> Any:
        if self.problem is None:
            try:
                return step(*arguments)
            except Untraceable as reason:
                self.refuse(str(reason))
        return None

    def history(self, tensors: Iterable[Tensor]) -> Iterator[tuple[Any, int]]:
        """The edges that lead back from the tensors, as far as leaves and nodes from before the run."""
        seen, pending = set(), [tape.edge_to(tensor) for tensor in tensors]
        while pending:
            if edge := pending.pop():
                yield edge
                if self.is_own(node := edge[0]) and node not in seen:
                    seen.add(node)
                    pending += node.edges  # type: ignore[union-attr]

    def is_own(self, node: tape.GradNode | Tensor) -> bool:
        return isinstance(node, tape.GradNode) and node.serial > self._start

    def is_older(self, end: tape.GradNode | Tensor) -> bool:
        """Whether a node or a leaf is from before the run."""
        return id(end) in self._known if isinstance(end, Tensor) else not self.is_own(end)

    # Finding values

    def _cells_of(self, root: Array) -> list[Cell]:
        key, cells = id(root), self._cells
        if key not in cells:  # the recording must not keep the run's memory alive
            cells[key] = weakref.ref(root, lambda _: cells.pop(key, None)), []
        return cells[key][1]

    def _input(self, source: Any, tensor: Tensor) -> Value:
        self.sources.append(source)
        self.inputs.append(Value(tensor._type.abstract()))
        return self.inputs[-1]

    def _constant(self, tensor: Tensor) -> Value:
        data, type_ = tensor._data, tensor._type
        if data.size == 1 or (data.size and not any(data.strides)):
            return _output(ops.expand, _output(ops.constant, value=data.item(0), dtype=type_.dtype), shape=type_.shape)
        return self._input(wrap(data.copy(), type_.dense()), tensor)

    def cell(self, tensor: Tensor) -> Cell:
        cells = self._cells_of(_root(tensor))
        if not tensor._literal and id(tensor) in self._known and id(tensor) not in self._adopted:
            self._adopted.add(id(tensor))
            if any(_leads_to(cell.prefix, tensor._chain) or _leads_to(tensor._chain, cell.prefix) for cell in cells):
                raise Untraceable("is given two tensors of which one is a view of the other")
            value = self._input(self._known[id(tensor)], tensor)
            self.outside.append(Cell(value, tensor._chain, not tensor.stop_gradient, tensor, len(self.inputs) - 1))
            cells.append(self.outside[-1])
        elif not cells and tensor._literal:
            cells.append(Cell(self._constant(tensor), literal=True))
        for cell in cells:
            if _leads_to(cell.prefix, tensor._chain):
                return cell
        raise Untraceable(f"uses a {tensor._type} tensor that its arguments, closure and globals do not lead to")

    def value(self, tensor: Tensor) -> Value:
        cell = self.cell(tensor)
        value, chain = cell.value, tensor._chain[len(cell.prefix) :]
        for depth, (op, attrs) in enumerate(chain, 1):
            value = cell.views.get(chain[:depth]) or cell.views.setdefault(
                chain[:depth], Node(op, [value], attrs).output
            )
        return value

    def _operand(self, tensor: Tensor | None, differentiable: bool) -> Value | None:
        """The tensor's value, cut off from its history wherever the tape is."""
        if tensor is None:
            return None
        cell, value = self.cell(tensor), self.value(tensor)
        if cell.tensor is not None and not cell.tensor.stop_gradient:
            cell.tracked = True  # the run may have just made it a leaf
        if not (differentiable and (cell.tracked or (cell.tensor is not None and tensor.dtype.inexact))):
            return value
        fresh_leaf = any(x is not None and x._node is None and x is not cell.tensor for x in (tensor, tensor._base))
        cut = tensor.stop_gradient or not mode.recording or (fresh_leaf and tensor is not cell.tensor)
        return _output(basic.stop_gradient, value) if cut else value

    # What the run does

    def apply(self, op: Op, inputs: Sequence[Tensor | None], attrs: Attrs) -> Any:
        with origins.at(origins.here(op.name)):
            return self._apply(op, inputs, attrs)

    def _apply(self, op: Op, inputs: Sequence[Tensor | None], attrs: Attrs) -> Any:
        differentiable = op is ops.assign or (op.differentiable and not (op.restride or op.pieces))
        operands = self._attempt(lambda: [self._operand(tensor, differentiable) for tensor in inputs])
        viewed = [(tensor, _root(tensor)) for tensor in inputs if op.restride and tensor is not None]
        try:
            result = dispatch.apply(op, inputs, attrs)
        except Exception:  # the function may go on, along a path that no graph would know to take
            self.refuse(f"catches an error from {op.name}")
            raise
        for tensor, root in viewed:  # a reshape may have rearranged it
            if _root(tensor) is not root:
                self.moved(root, _root(tensor))
        if op.updates:
            self._attempt(self._updated, op, inputs, operands, attrs)
        else:
            self._attempt(self._computed, op, inputs, operands, attrs, [result] if op.single else result)
        return result

    def _computed(self, op: Op, inputs: Any, operands: Any, attrs: Attrs, results: Sequence[Any]) -> None:
        if op.restride or op.pieces:
            if all(result._storage is inputs[0]._storage is not UNSHARED for result in results):
                cell = self.cell(inputs[0])
                for result, value in zip(results, Node(op, operands, attrs).outputs, strict=True):
                    cell.views.setdefault(result._chain[len(cell.prefix) :], value)
                return
            operands = [self._operand(inputs[0], True)]  # a reshape that had to copy
        literal = all(tensor is None or self.cell(tensor).literal for tensor in inputs)
        self.effects += op.effects
        node = Node(op, operands, (*attrs, ("turn", self.effects)) if op.effects else attrs)
        if not op.lends:  # a gradient op repeats its forward op's checks at most
            self._results.append(node.output)
        for result, value in zip(results, node.outputs, strict=True):
            if result is not None and value.type.size == UNKNOWN:
                raise Untraceable(f"calls {op.name}, whose result has a shape that depends on values")
            if result is not None and not (cells := self._cells_of(result._data)):  # else it is an input, lent back
                cells.append(Cell(value, tracked=not result.stop_gradient, literal=literal))

    def _updated(self, op: Op, inputs: Any, operands: Any, attrs: Attrs) -> None:
        assigns = op is ops.assign
        values = [_output(shapes.expand_like, *operands[::-1])] if assigns else Node(op, operands, attrs).outputs
        tracks = assigns and mode.recording and not inputs[1].stop_gradient
        for position, value in zip(op.updates, values, strict=True):
            if value is None:
                continue
            target = inputs[position]
            cell = self.cell(target)
            keeps_history = assigns and mode.recording and not target.stop_gradient
            if (cell.tracked and not keeps_history) or (cell.tensor is not None and (tracks or cell.tracked)):
                self.history_problem = "changes a tensor that has a history in place, outside that history"
            if (tracks or keeps_history) and _shares_history(target, cell.tensor):
                raise Untraceable("changes the history of a tensor from outside, by writing to it in place")
            chain = target._chain[len(cell.prefix) :]
            cell.value = _output(ops.replace_view, cell.value, value, chain=chain) if chain else value
            cell.tracked, cell.literal, cell.views = cell.tracked or tracks, False, {}

    def checks(self, outputs: Sequence[Value]) -> list[Value]:
        """What a graph with these outputs must compute as well, so that it fails wherever the run would."""
        used = {
            *outputs,
            *[value for node in Graph((), [*outputs, *self._expectations]).nodes for value in node.inputs],
        }
        return self._expectations + [x for x in self._results if x not in used and x.node and x.node.may_fail()]

    def made(self, tensor: Tensor) -> Any:
        if self.problem is None and not (cells := self._cells_of(tensor._data)):
            cells.append(Cell(self._constant(tensor), literal=True))
        return tensor

    def live(self, produce: Callable[[], Tensor]) -> Any:
        tensor = produce()
        tensor = wrap(tensor._data.copy(), tensor._type)  # it may be a shared scalar
        self._cells_of(tensor._data).append(Cell(self._input(produce, tensor)))
        if getattr(produce, "__self__", None) is not random.generator:
            if self.actions:
                self.refuse("steps a scheduler before an optimizer")
            self._settings.append((produce, tensor))
        return tensor

    def repeated(self, owner: object, action: Callable[[], None]) -> None:
        self.finish()
        self.actions.append((owner, action))
        action()

    def spanning(self, ask: Callable[[], Any]) -> None:
        self.spans.append(ask)

    def finish(self) -> None:
        """A graph's live inputs are all produced at one moment, which must give what the run got."""
        while self._settings:
            produce, tensor = self._settings.pop()
            if produce()._data != tensor._data:
                self.refuse("changes a learning rate after using it")

    def rehoused(self, tensor: Tensor, source: Tensor) -> None:
        self.notice(source)
        same_memory = _root(tensor) is _root(source)
        if id(tensor) in self._known and not (same_memory and tensor._chain == source._chain):
            self.refuse("gives a tensor from outside another shape, dtype or memory")
        elif not (same_memory or tensor.stop_gradient):
            self.history_problem = "moves a tensor that has a history onto other memory"

    def walking(self, roots: Sequence[Tensor], targets: Sequence[Tensor | None] | None) -> None:
        """History from before the run differs from call to call, so a walk may only end where that begins."""
        self.has_walked = True
        ends: list[Any] = [x for x in self.history(roots) if isinstance(x[0], tape.GradNode) and self.is_older(x[0])]
        older = [edge for tensor in targets or () if (edge := tape.edge_to(tensor)) and self.is_older(edge[0])]
        # An older target may lie behind any of the ends, unless it is itself the only one.
        alone = len({(id(end), slot) for end, slot in (*ends, *older)}) == 1
        if ends and (targets is None or (older and (not alone or ends[0][0].hooks))):
            self.refuse("runs backward through history from before the call")

    def notice(self, tensor: Tensor) -> None:
        self._attempt(self.cell, tensor)

    def moved(self, old: Array, new: Array) -> None:
        self._cells_of(new).extend(self._cells_of(old))

    def read(self, tensor: Tensor) -> None:
        with tracing.using(None):
            self._attempt(self._expect, tensor)

    def _expect(self, tensor: Tensor) -> None:
        """Python may branch on what it reads, so the graph holds only where the values are the same."""
        if self.cell(tensor).literal:
            return
        if tensor.dtype.inexact or tensor._type.size > _MAX_EXPECTED:
            raise Untraceable(f"reads the values of a {tensor._type} tensor into Python")
        self._expectations.append(_output(basic.expect, self.value(tensor), self._constant(tensor)))
