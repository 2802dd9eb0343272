"""Programs with sequence ops, to and from files. A file spells them as Paddle does, with no offsets."""

from __future__ import annotations

import contextlib
import copy
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sampan._engine.core import errors
from sampan._formats import program_desc as stored
from sampan.base import _loading
from sampan.base._meaning import FEED, FETCH, IF, VERBATIM, WHILE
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
    _pass_offsets_in(program)
    if desc.version < 2_000_000:
        _warn_of_changed_ops(program)
    return program


def _warn_of_changed_ops(program: Program) -> None:
    """A stored op has the meaning that it has in later releases."""
    found = set()
    for op in (op for block in program.blocks for op in block.ops if op.input_arg_names):
        x = op.block._var_recursive(op.input_arg_names[0])
        if op.type in ("elementwise_mod", "elementwise_floordiv") and x.dtype and not x.dtype.inexact:
            found.add(f"{op.type} rounds a negative quotient down")
        elif op.type == "round":
            found.add("round takes a tie to the even number")
        elif op.type == "fill_constant_batch_size_like" and x.lod_level:
            found.add(f"{op.type} counts rows and not sequences")
    if found:
        warnings.warn(
            f"load_inference_model: unlike in Paddle 1.x, {', and '.join(sorted(found))}. If that matters, build the "
            "network again, and call load_params.",
            stacklevel=2,
        )


def _pass_offsets_in(program: Program) -> None:
    """Makes each loop and branch read the offsets that the sequence ops inside it take from outside."""
    for op in [op for block in reversed(program.blocks) for op in block.ops if op.type in (WHILE, IF)]:
        attrs = op.desc._attrs
        blocks = [program.blocks[attrs[key]] for key in ("sub_block", "true_block", "false_block") if key in attrs]
        inner = [each for block in blocks for each in block.ops]
        known = {*attrs["reads"], *(name for each in inner for name in each.output_arg_names)}
        more = {name for each in inner for name in each.input_arg_names if _lod.MARK in name} - known
        attrs["reads"] = [*attrs["reads"], *sorted(more)]
        op.desc.set_input("X", attrs["reads"])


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
    try:
        model = _exported(call, feeds, fetches, {"program": _without_offsets(program)})
    except ValueError as error:
        if not any(offsets.name in str(error) for feed in feeds for offsets in _lod.offsets(feed)):
            raise
        raise errors.unimplemented(
            call,
            "a file cannot say how this model uses the LoD of its feeds, as a beam search does, and a layer such as "
            "roi_align on boxes that are fed. Call save_params, and build the network again where it is to run.",
        ) from None
    counts = {variable.name: variable.lod_level for variable in feeds}
    for var in model.desc.blocks[0].vars:
        var.lod_level = counts.get(var.name, 0)
    _warn_of_lost_levels(call, model.desc, fetches if isinstance(fetches, list | tuple) else [fetches])
    return model


def _warn_of_lost_levels(call: str, desc: stored.ProgramDesc, fetches: Sequence[Variable]) -> None:
    if not any(fetch.lod_level for fetch in fetches):
        return
    block = _to_program(desc).global_block()
    loaded = [block.var(op.input("X")[0]) for op in block.ops if op.type == FETCH]
    if lost := [fetch.name for fetch, twin in zip(fetches, loaded) if fetch.lod_level and not twin.lod_level]:
        warnings.warn(f"{call}: the saved model gives the rows of {', '.join(lost)} without their LoD.", stacklevel=4)
