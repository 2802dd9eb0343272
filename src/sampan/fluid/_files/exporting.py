"""From a Program that may have sequence ops to a model for a file."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sampan._engine.core import errors
from sampan._formats import program_desc as stored
from sampan.base._meaning import FETCH, VERBATIM
from sampan.base._program import Program
from sampan.base._variable import Variable
from sampan.fluid import _lod
from sampan.fluid._files.loading import to_program
from sampan.fluid._sequences.table import KINDS, PREFIX, SUFFIX
from sampan.static._exporting import _exported

if TYPE_CHECKING:
    from sampan._export import Model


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


def exported(call: str, program: Program, feeds: Sequence[Variable], fetches: Any) -> Model:
    try:
        model = _exported(call, feeds, fetches, {"program": _without_offsets(program)})
    except NotImplementedError as error:
        if not isinstance(error.__cause__, errors.NotKnownYet):
            raise
        raise errors.unimplemented(
            call,
            "a layer needs an extent that only a run will tell, as warpctc of sequences does. Leave that layer out of "
            "the targets, declare the extent in fluid.data, or call save_params and build the network again.",
        ) from error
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
    block = to_program(desc).global_block()
    loaded = [block.var(op.input("X")[0]) for op in block.ops if op.type == FETCH]
    if lost := [fetch.name for fetch, twin in zip(fetches, loaded) if fetch.lod_level and not twin.lod_level]:
        warnings.warn(f"{call}: the saved model gives the rows of {', '.join(lost)} without their LoD.", stacklevel=4)
