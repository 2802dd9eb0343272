"""Programs with sequence ops, to and from files. A file spells them as Paddle does, with no offsets."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sampan._formats import program_desc as stored
from sampan.base import _loading
from sampan.base._meaning import FEED, VERBATIM
from sampan.base._program import Program
from sampan.base._variable import Variable
from sampan.fluid import _lod
from sampan.fluid._sequences.table import KINDS, PREFIX, SUFFIX, join_levels, thread
from sampan.fluid._stored_boxes import restore_levels
from sampan.static._exporting import _exported
from sampan.static._loading import program_maker

if TYPE_CHECKING:
    from sampan._export import Model


def _to_program(desc: stored.ProgramDesc, origin: str = "a stored program") -> Program:
    """As `base` loads any program, and then each sequence op is given its offsets."""
    desc = copy.deepcopy(desc)
    declared = {var.name: var for block in desc.blocks for var in block.vars}
    for each in (each for block in desc.blocks for each in block.ops if PREFIX + each.type in KINDS):
        if each.type != "row_conv" or all(
            len(declared[x].shape) != 3 for x in each.inputs.get("X", ()) if x in declared
        ):
            each.type = PREFIX + each.type
            # Until `thread` fills them, the slots that the loader insists on hold the operands themselves.
            for slot in KINDS[each.type].offsets_needed:
                each.inputs[slot] = each.inputs.get(slot.removesuffix(SUFFIX), [])
            each.outputs = {slot: names for slot, names in each.outputs.items() if slot not in KINDS[each.type].spare}
    program = _loading.to_program(desc, origin)
    for op in [op for block in program.blocks for op in block.ops]:
        if op.type == FEED:
            _lod.declare(op.block.var(name := op.output("Out")[0]), declared[name].lod_level)
        elif op.type in KINDS:
            thread(op)
        elif op.type == "concat":
            join_levels(op)
    restore_levels(program)
    return program


def _without_offsets(program: Program) -> Program:
    """A copy whose sequence ops the exporter writes as they stand."""
    twin = program.clone()
    for op in (op for block in twin.blocks for op in block.ops if op.type in KINDS):
        desc, first = op.desc, op.block._var_recursive(next(iter(op.desc._outputs.values()))[0])
        for slots in (desc._inputs, desc._outputs):
            for slot in [slot for slot in slots if slot.endswith(SUFFIX) or slot in ("Index", "Like")]:
                del slots[slot]
        for slot in KINDS[op.type].spare:
            desc.set_output(
                slot, [op.block.create_var(name=f"{first.name}@{slot}", shape=[-1], dtype=first.dtype).name]
            )
        desc.set_type(VERBATIM + op.type.removeprefix(PREFIX))
    return twin


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """Inside the block, models with sequence ops can be read."""
    token = program_maker.set(_to_program)
    try:
        yield
    finally:
        program_maker.reset(token)


def exported(call: str, program: Program, feeds: Sequence[Variable], fetches: Any) -> Model:
    model = _exported(call, feeds, fetches, {"program": _without_offsets(program)})
    counts = {variable.name: variable.lod_level for variable in feeds}
    for var in model.desc.blocks[0].vars:
        var.lod_level = counts.get(var.name, 0)
    return model
