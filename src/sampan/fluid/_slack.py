"""Lets batches of different lengths share a compiled plan, by rounding their number of rows up.

The added rows are slack: copies of the last real one, past the last offset. Row-wise ops carry them along, sequence ops
pass over them, and their gradients are zero. A program with any other op on such rows is run on exact shapes.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sampan import _op_names
from sampan._engine.compiler import passes
from sampan._engine.core import dtypes, graph, tape, tracing
from sampan._engine.core.types import UNKNOWN, TensorType
from sampan._op_names import GRAD, Description
from sampan.base import _arrays, _meaning
from sampan.base._desc import OpDesc, OpRole, names_in
from sampan.base._program import Block, Program

_ROWS, _OTHER = 10007, 10009  # extents that no op has for a reason of its own
_SUMS = {"mean": True, "reduce_mean": True, "reduce_sum": False}  # and whether each divides by the count
# Primitives that leave each row to itself, provided that their result still has as many.
_ROW_WISE = frozenset(
    "reshape transpose expand subscript concat matmul take_rows reduce_sum reduce_max reduce_min reduce_prod "  # noqa: SIM905
    "arranged argmax argmin arg_extreme top_k".split()
)


def room_for(rows: int) -> int:
    """At most a quarter more, or 15 rows."""
    step = max(1 << max(rows.bit_length() - 3, 0), 16)
    return -(-rows // step) * step


def _is_row_wise(block: Block, desc: OpDesc, roomy: Mapping[str, str]) -> bool:
    """Traces the op with a tell-tale number of rows, and follows that through its primitives."""
    if _meaning.is_control(desc._type) or desc._type in _arrays.RUN or _op_names.attribute_slots(desc._described()):
        return False
    tensors = {}
    for name in names_in(desc._inputs):
        if None in ((type_ := block._var_recursive(name)._type).shape, type_.dtype):
            return False
        shape = [_OTHER if extent == UNKNOWN else extent for extent in type_.shape]
        shape[:1] = [_ROWS] if name in roomy else shape[:1]
        tensors[name] = graph.symbolic(graph.Value(TensorType(tuple(shape), type_.dtype)))
    try:
        with tracing.using(None), tape.recording(False):
            results = [x._data for x in _meaning.results_of(desc._described(), tensors).values()]
            whole = graph.Graph([x._data for x in tensors.values()], results)
            nodes = passes.decompose(whole, lambda _: False).nodes
    except (ValueError, TypeError, IndexError):  # it has an operand with the exact number of rows
        return False
    for node in nodes:
        if any(value and _ROWS in value.type.shape for value in node.inputs):
            backwards = any(type(entry) is tuple and entry[2] < 0 for entry in dict(node.attrs).get("index", ()))
            kept = all(value is None or value.type.shape.count(_ROWS) == 1 for value in node.outputs)
            looked_up = node.op.name == "take_rows" and node.inputs[0].type.shape[0] == _ROWS
            if backwards or looked_up or not (kept and (node.op.element or node.op.name in _ROW_WISE)):
                return False
    return all(value.type.shape[:1] == (_ROWS,) for value in results if value.type.size)


def _roomy_results(block: Block, desc: OpDesc, roomy: Mapping[str, str]) -> list[str] | None:
    """Which results of a forward op have slack, or None if it would take slack for real rows."""
    from sampan.fluid._sequences import KINDS

    if desc._type not in KINDS:
        return names_in(desc._outputs) if _is_row_wise(block, desc, roomy) else None
    takes, gives = (side.split() for side in KINDS[desc._type].roomy.split("->"))
    for slot, names in desc._inputs.items():
        if any((name in roomy) != (slot in takes) for name in names):
            return None
    return [name for slot in gives for name in desc._outputs.get(slot, ())]


def _sum_real_rows(block: Block, sums: Mapping[str, tuple[OpDesc, str]]) -> None:
    """Takes the slack out of what each of these reductions reads, and out of its gradient."""

    def insert(at: int, name: str, forward: OpDesc, offsets: str, after: bool) -> str:
        other = f"{name}@SLACK@{len(block.ops)}"
        block.create_var(name=other)._type = block.var(name)._type
        source, target = (other, name) if after else (name, other)
        attrs = {"averaged": _SUMS[forward._type]}
        block._add(
            Description("lod_without_slack", {"X": [source], "Offsets": [offsets]}, {"Out": [target]}, attrs), at
        )
        return other

    for at, op in reversed(list(enumerate(block.ops))):
        desc = op.desc
        if desc._type in _SUMS and (found := sums.get(desc.output("Out")[0])):
            desc.set_input("X", [insert(at, desc.input("X")[0], *found, False)])
        elif desc._type.removesuffix("_grad") in _SUMS and desc._outputs.get("X" + GRAD):
            found = next((each for each in sums.values() if each[0].input("X") == desc._inputs.get("X")), None)
            if found and found[0]._type + "_grad" == desc._type and _same_axes(found[0], desc):
                desc.set_output("X" + GRAD, [insert(at + 1, desc.output("X" + GRAD)[0], *found, True)])


def _same_axes(first: OpDesc, second: OpDesc) -> bool:
    return all(first._attrs.get(name) == second._attrs.get(name) for name in ("dim", "reduce_all"))


@dataclass
class Roomy:
    """What to run in place of a program, if not that itself, and the offsets of each variable that has slack."""

    version: int
    twin: Program | None
    offsets: dict[str, str]


def _analysed(program: Program, fed: Mapping[str, str]) -> Roomy:
    block, exact = program.global_block(), Roomy(program._version, None, {})
    roomy, sums, useful = dict(fed), dict[str, tuple[OpDesc, str]](), False
    gradients: set[str] = set()
    for desc in (op.desc for op in block.ops if op.type not in _meaning.ENDS):
        read, written = [name for name in names_in(desc._inputs) if name in roomy], names_in(desc._outputs)
        if desc._role is not OpRole.Forward:
            origins = {name: name.partition(GRAD)[0].removeprefix("grad/") for name in written}
            results = {name: roomy[origin] for name, origin in origins.items() if origin in roomy}
            if results and not ("_grad" in desc._type or (read and gradients.issuperset(read))):
                return exact  # a gradient that starts from rows would start from the slack too
            roomy |= results
            gradients.update(results)
        elif not roomy.keys().isdisjoint(written) or not gradients.isdisjoint(read):
            return exact
        elif read and (made := _roomy_results(block, desc, roomy)) is not None:
            if any(block.vars[name].persistable for name in made):
                return exact
            roomy, useful = roomy | dict.fromkeys(made, roomy[read[0]]), True
        elif read and desc._type in _SUMS and block.var(read[0]).dtype in dtypes.FLOATS | {dtypes.int64}:
            sums[desc.output("Out")[0]] = desc, roomy[read[0]]
        elif read:
            return exact
    twin = program.clone() if sums else None
    if twin is not None:
        _sum_real_rows(twin.global_block(), sums)
    return Roomy(program._version, twin, roomy) if useful else exact


_known: weakref.WeakKeyDictionary[Program, dict[Any, Roomy]] = weakref.WeakKeyDictionary()


def roomy(program: Program, fed: Mapping[str, str]) -> Roomy:
    """`fed` has the innermost offsets of each input that is fed sequences."""
    found = _known.setdefault(program, {})
    if (key := tuple(fed.items())) not in found or found[key].version != program._version:
        found[key] = _analysed(program, fed)
    return found[key]
