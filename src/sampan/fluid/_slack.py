"""Lets batches of different lengths share a compiled plan, by rounding their number of rows up.

The added rows are slack: copies of the last real one, past the last offset. Row-wise ops carry them along, sequence ops
pass over them, and their gradients are zero. A program with any other op on such rows is run on exact shapes.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from sampan import _op_names
from sampan._engine.compiler import passes
from sampan._engine.core import graph, tape, tracing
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
    "arranged".split()
)


def room_for(rows: int) -> int:
    """At most a quarter more, or 15 rows. The longer a step takes, the more plans it is worth."""
    bits = rows.bit_length()
    step = 1 << max(bits - max(bits // 3, 3), 4)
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
            backwards = any(type(entry) is tuple and (entry[2] or 1) < 0 for entry in dict(node.attrs).get("index", ()))
            kept = all(value is None or value.type.shape.count(_ROWS) == 1 for value in node.outputs)
            looked_up = node.op.name == "take_rows" and node.inputs[0].type.shape[0] == _ROWS
            if backwards or looked_up or not (kept and (node.op.element or node.op.name in _ROW_WISE)):
                return False
    return all(value.type.shape[:1] == (_ROWS,) for value in results if value.type.size)


def _roomy_results(block: Block, desc: OpDesc, roomy: Mapping[str, str]) -> list[str] | None:
    """Which results of a forward op have slack, or None if it would take slack for real rows."""
    from sampan.fluid._sequences import KINDS

    if desc._type == "top_k" and block.var(desc.input("X")[0]).ndim > 1:  # its body sees the rows as one vector
        return names_in(desc._outputs)
    if desc._type not in KINDS:
        return names_in(desc._outputs) if _is_row_wise(block, desc, roomy) else None
    takes, gives = (side.split() for side in KINDS[desc._type].roomy.split("->"))
    for slot, names in desc._inputs.items():
        if any((name in roomy) != (slot in takes) for name in names):
            return None
    return [name for slot in gives for name in desc._outputs.get(slot, ())]


def _reduces_rows(block: Block, desc: OpDesc) -> bool:
    """Whether the op is a sum or a mean over the rows, or the gradient of one."""
    if (kind := desc._type.removesuffix("_grad")) not in _SUMS:
        return False
    x, axes = block.var(desc.input("X")[0]), desc._attrs.get("dim") or [0]
    over_rows = kind == "mean" or desc._attrs.get("reduce_all") or 0 in axes or -x.ndim in axes
    return bool(over_rows and (x.dtype.inexact or kind == "reduce_sum"))


def _count_real_rows(block: Block, totals: dict[int, str]) -> None:
    """Takes the slack out of what the ops at these positions add up, or out of the gradient that they give."""
    for at, offsets in reversed(totals.items()):
        if (desc := block.ops[at].desc)._type == "accuracy":
            desc.set_type("lod_accuracy_without_slack")
            desc.set_input("Offsets", [offsets])
            continue
        after = desc._type.endswith("_grad")
        names = desc._outputs["X" + GRAD] if after else desc._inputs["X"]
        own, names[0] = names[0], f"{names[0]}@SLACK@{at}"
        block.create_var(name=names[0])._type = block.var(own)._type
        source, target = (names[0], own) if after else (own, names[0])
        slots = {"X": [source], "Offsets": [offsets]}, {"Out": [target]}
        averaged = _SUMS[desc._type.removesuffix("_grad")]
        block._add(Description("lod_without_slack", *slots, {"averaged": averaged}), at + after)


@dataclass
class Roomy:
    """What to run in place of a program, if not that itself, and the offsets of each variable that has slack."""

    version: int
    twin: Program | None
    offsets: dict[str, str]


def _analysed(program: Program, fed: Mapping[str, str]) -> Roomy:
    block, exact = program.global_block(), Roomy(program._version, None, {})
    roomy, gradients, totals, sources = dict(fed), set[str](), dict[int, str](), []
    for at, desc in enumerate(op.desc for op in block.ops):
        read, written = [name for name in names_in(desc._inputs) if name in roomy], names_in(desc._outputs)
        counts = bool(read) and (_reduces_rows(block, desc) or (desc._type == "accuracy" and len(read) == 3))
        totals |= {at: roomy[read[0]]} if counts else {}
        if desc._role is not OpRole.Forward:
            origins = {name: name.partition(GRAD)[0].removeprefix("grad/") for name in written}
            results = {name: roomy[origin] for name, origin in origins.items() if origin in roomy}
            if results and not (desc._type.endswith("_grad") or (read and gradients.issuperset(read))):
                return exact  # a gradient that starts from rows would start from the slack too
            roomy |= results
            gradients.update(results)
        elif desc._type in _meaning.ENDS:
            continue
        elif not (roomy.keys().isdisjoint(written) and gradients.isdisjoint(read)):
            return exact
        elif desc._type == "lod_sequence_unpad" and not (read or "Like" in desc._inputs):
            roomy[desc.output("Out")[0]] = desc.output("NewLoD")[0]
            sources.append(at)
        elif read and not counts:
            made = _roomy_results(block, desc, roomy)
            if made is None or any(block.vars[name].persistable for name in made):
                return exact
            roomy |= dict.fromkeys(made, roomy[read[0]])
    if not (totals or sources):
        return Roomy(program._version, None, roomy)
    twin = program.clone()
    for at in sources:
        twin.global_block().ops[at]._set_attr("roomy", True)
    _count_real_rows(twin.global_block(), totals)
    return Roomy(program._version, twin, roomy)


def roomy(program: Program, fed: Mapping[str, str]) -> Roomy:
    """`fed` has the innermost offsets of each input that is fed sequences. `sequence_unpad` gives slack too."""
    found = vars(program).setdefault("_roomy", {})
    if (key := tuple(fed.items())) not in found or found[key].version != program._version:
        found[key] = _analysed(program, fed)
    return found[key]
