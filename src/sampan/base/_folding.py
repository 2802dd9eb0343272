"""Values that follow from shapes alone, which a trace works out so that they can serve as attributes."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import TYPE_CHECKING

from sampan import _op_names
from sampan._engine.backends import reference
from sampan._engine.compiler import passes
from sampan._engine.core import types
from sampan._engine.core.graph import Graph, Node, Value
from sampan._engine.core.tensor import ghost
from sampan._engine.core.types import Array
from sampan.base import _meaning
from sampan.base._desc import names_in

if TYPE_CHECKING:
    from sampan.base._program import Program

# These take nothing from their input but its type.
_MEASURING = frozenset({"shape", "size", "fill_any_like", "fill_zeros_like", "fill_constant_batch_size_like"})
_FEW = 8  # a stored tensor of up to this many elements may be a shape or a bound


def steady_names(program: Program) -> set[str]:
    """The variables that are written once, from shapes and constants. Graphs may be specialised to their values."""
    descs = [op.desc for block in program.blocks for op in block.ops]
    writes = collections.Counter(name for desc in descs for name in names_in(desc._outputs))
    steady = {
        variable.name
        for variable in program.list_vars()
        if variable.persistable and not (variable.is_parameter or writes[variable.name])
        if variable._type.size in range(_FEW + 1)
    }
    for desc in descs:
        varies = desc._type in (_meaning.KEY, _meaning.LIVE, _meaning.FEED) or _meaning.is_control(desc._type)
        follows = desc._type in _MEASURING or steady.issuperset(names_in(desc._inputs))
        if follows and not (varies or _op_names.needs_key(desc._described())):
            steady.update(name for name in names_in(desc._outputs) if writes[name] == 1)
    return steady


class Folder:
    """Works out values of a graph in the making, on NumPy. `given` has the array of a graph's input."""

    def __init__(self, given: Callable[[Value], Array]) -> None:
        self._given = given
        self._known: dict[Value | None, Array | None] = {None: None}

    def __call__(self, wanted: Value) -> Array | None:
        known, pending = self._known, [wanted]
        while pending:
            if (value := pending[-1]) in known:
                pending.pop()
            elif (node := value.node) is None:
                known[value] = self._given(value)
            else:
                measured = [x for name, x in zip(node.op.inputs, node.inputs) if name == "like" and x]
                if missing := [x for x in node.inputs if x not in known and x not in measured]:
                    pending += missing
                else:
                    arrays = [known[x] if x in known else ghost(x.type)._data for x in node.inputs]
                    known.update((out, array) for out, array in zip(node.outputs, _computed(node, arrays)) if out)
        return known[wanted]


def _computed(node: Node, arrays: list[Array | None]) -> list[Array | None]:
    inputs = [value and Value(value.type) for value in node.inputs]
    alone = Graph(inputs, Node(node.op, inputs, node.attrs, [value and value.type for value in node.outputs]).outputs)

    def visit(step: Node, operands: list[Array]) -> list[Array]:
        for value in filter(None, step.outputs):
            types.check_allocation(node.op.name, value.type)
        results = reference.quieted(reference.evaluator(step))(*operands)
        return [results] if step.op.single else results

    return passes.decompose(alone, lambda _: False).evaluate(arrays, visit)
