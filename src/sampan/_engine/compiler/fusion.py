"""Groups elementwise ops and reductions into loops, and gives every value that needs memory its layout.

Most values never get memory: they are inlined as terms into their users. Each of the rest, a root, joins an
existing loop if it can, where users in the same loop get it from a register. It is stored only if others need it.
A reshape or transpose of an inlined value is pushed down to its loads.
"""

from __future__ import annotations

import collections
import dataclasses
import math

from sampan._engine import ops
from sampan._engine.compiler.layout import Buffer, Ref, allocate, leading_order
from sampan._engine.compiler.ordering import Stage
from sampan._engine.compiler.terms import Loop, Term, has_whole_rows, load, replaced, walk
from sampan._engine.core.graph import Graph, Node, Value
from sampan._engine.core.types import Shape, TensorType, dense_strides
from sampan._engine.ops.arithmetic import negative

_MAX_INLINED = 48  # terms under one root
_MAX_WAITING = 4  # full-size operands under one root: each stays alive until the root is computed
_MAX_TERMS = 160  # in one loop; these limits bound the time to compile it
_MAX_STORES = 8
_MAX_REPEATED = 6  # cheap ops, on at most two full-size operands, that each user computes for itself
_LOOKBACK = 8  # stages
_CHEAP = (ops.add, ops.subtract, ops.multiply, negative, ops.cast, ops.copy)


def is_fusible(node: Node) -> bool:
    op = node.op
    if op is ops.expand:
        return node.inputs[0].op is ops.constant
    return op.element is not None or op.reduction is not None or op in (ops.constant, ops.iota)


def _loop_shape(node: Node) -> Shape:
    rearranges = node.op in (ops.reshape, ops.transpose)
    return (node.inputs[0] if node.op.reduction or rearranges else node.output).type.shape


def _viewed(term: Term, view: Node) -> Term | None:
    """The term with a reshape or transpose applied to each load and index, unless one of them would need a copy."""
    assert view.op.restride is not None
    shape = view.output.type.shape
    done: dict[Term, Term] = {}
    for each in walk([term]):
        if (strides := each.strides(term.shape)) is None:
            operands = tuple(done[operand] for operand in each.operands)
            extents = tuple(map(max, zip((1,) * len(shape), *[operand.shape for operand in operands], strict=True)))
            done[each] = dataclasses.replace(each, shape=extents, operands=operands)
            continue
        if (placed := view.op.restride(TensorType(term.shape, each.dtype, strides), **dict(view.attrs))) is None:
            return None
        extents = tuple(extent if step else 1 for extent, step in zip(shape, placed[0], strict=True))
        steps = tuple(step * (extent != 1) for extent, step in zip(shape, placed[0], strict=True))
        done[each] = load(each.ref.strided(extents, steps)) if each.ref else Term(extents, each.dtype, steps=steps)
    return done[term] if done[term].shape == shape else Term(shape, term.dtype, ops.copy, (done[term],))


class Fuser:
    """Takes a graph's nodes in order. `stages` holds the loops, between whatever else the back end adds."""

    def __init__(self, graph: Graph) -> None:
        self.stages: list[Stage] = []
        self._made_at: dict[Buffer, int] = {}
        self._roots: dict[Ref, Term] = {}
        self._users: dict[Value, list[Node]] = collections.defaultdict(list)
        self._stored = set(graph.outputs)  # the values that something needs in memory
        for node in reversed(graph.nodes):
            sees_through = node.op in (ops.reshape, ops.transpose) and node.output not in self._stored
            if not (is_fusible(node) or (sees_through and node.output.type.size)):
                self._stored.update(node.inputs)
            for value in dict.fromkeys(node.inputs):
                self._users[value].append(node)

    def add_stage(self, stage: Stage, results: list[Ref]) -> None:
        self._made_at |= {ref.buffer: len(self.stages) for ref in results}
        self.stages.append(stage)

    def view(self, node: Node, operand: Term) -> Term | None:
        """The term for a view of an inlined value, or None if the value must be stored first."""
        term = _viewed(operand, node)
        return term and (term if self._inlines(node.output, term) else load(self.root(term)))

    def fuse(self, node: Node, operands: list[Term], order: Shape | None = None) -> Term:
        """The term that stands for a fusible node's output: its expression, or a load if it became a root."""
        value, attrs = node.output, dict(node.attrs)
        shape, dtype = value.type.shape, value.type.dtype
        if node.op is ops.constant:
            term = Term(shape, dtype, number=attrs["value"])
        elif node.op is ops.iota:
            term = Term(shape, dtype, steps=tuple(step * (n != 1) for step, n in zip(attrs["steps"], shape)))
        elif node.op.reduction and 0 in operands[0].shape:
            term = Term(shape, dtype, number=node.op.reduction[1](dtype))
        elif node.op is ops.expand or (node.op.reduction and operands[0].shape == shape):
            term = Term(shape, dtype, ops.copy, tuple(operands))
        else:
            term = Term(shape, dtype, node.op, tuple(operands), () if node.op.reduction else node.attrs)
        term.origin, term.flushes = node.origin, node.flushes
        return term if self._inlines(value, term) else load(self.root(term, order))

    def _inlines(self, value: Value, term: Term) -> bool:
        users = self._users[value]
        if term.reduces or value in self._stored:
            return False
        under = walk([term])
        if term.op is None or len(under) > _MAX_INLINED:
            return term.op is None
        if value.type.size == 1:  # computed once per task, wherever it is used
            return True
        if any(_loop_shape(user) != term.shape for user in users):  # it would be recomputed for each repeat
            return False
        # With several users it may be computed in several loops, which must cost less than a trip to memory.
        steps = [each.op for each in under if each.op is not None]
        big_loads = sum(each.ref is not None and each.shape == term.shape for each in under)
        if len(users) == 1:
            return big_loads <= _MAX_WAITING
        return len(steps) <= _MAX_REPEATED and big_loads <= 2 and all(op in _CHEAP for op in steps)

    def root(self, term: Term, order: Shape | None = None) -> Ref:
        """Finds a loop for the term, and returns where its result will be."""
        shape = term.operands[0].shape if term.reduces else term.shape
        axes = tuple(axis for axis in range(len(shape)) if shape[axis] != term.shape[axis])
        refs = [each.ref for each in walk([term]) if each.ref is not None]
        earliest = max((self._made_at.get(ref.buffer, 0) for ref in refs), default=0)
        for position in range(max(earliest, len(self.stages) - _LOOKBACK), len(self.stages)):
            loop = self.stages[position]
            if isinstance(loop, Loop) and (result := self._join(position, loop, term, shape, axes, refs, order)):
                return result
        order = leading_order(shape, refs) if order is None else order
        result = allocate(term.shape, term.dtype, order)
        self._roots[result] = term
        self.add_stage(Loop(shape, order, axes, [(term, result)]), [result])
        return result

    def _join(
        self, position: int, loop: Loop, term: Term, shape: Shape, axes: Shape, refs: list[Ref], order: Shape | None
    ) -> Ref | None:
        row_shape = tuple(1 if axis in loop.axes else extent for axis, extent in enumerate(loop.shape))
        per_row = bool(loop.axes) and not axes and shape == row_shape
        if not (shape == loop.shape or per_row) or (axes and loop.axes and axes != loop.axes):
            return None
        if order is not None and (loop.axes or dense_strides(shape, order) != dense_strides(shape, loop.order)):
            return None
        own = [ref for ref in refs if self._made_at.get(ref.buffer) == position]
        if not all(ref in self._roots for ref in own) or len(loop.stores) >= 4 * _MAX_STORES:
            return None  # a view of this loop's result reads what other tasks write
        if not (own or math.prod(shape) == 1):
            shared = loop.reads.intersection([ref.buffer for ref in refs])
            if not (shared and any(t.ref and t.ref.buffer in shared and t.shape == shape for t in loop.terms())):
                return None  # nothing to gain

        if own:  # what the loop computes is taken from its registers
            term = replaced(term, lambda each: self._roots[each.ref] if each.ref in own else None, {})
        result = allocate(term.shape, term.dtype, loop.order)
        joined = loop.extended(term, result, axes)
        terms = joined.terms()
        if len(terms) > _MAX_TERMS or sum(each.reduces for each in terms) > _MAX_STORES:
            return None
        needs_rows = any(operand.reduces for each in terms for operand in each.operands) or any(
            not each.reduces and each.shape != loop.shape for each, _ in joined.stores
        )
        if needs_rows and not has_whole_rows(joined.nest(terms)):
            return None
        self.stages[position], self._roots[result], self._made_at[result.buffer] = joined, term, position
        return result
