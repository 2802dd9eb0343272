"""From a stored program to a Program, in which ops mean what they did in Paddle 1.x and sequences have offsets."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator

from sampan import _op_names
from sampan._engine.core import dtypes
from sampan._formats import program_desc as stored
from sampan._formats.source import FormatError
from sampan._op_names.rows import CODES, STORED
from sampan.base import _loading
from sampan.base._meaning import FEED, IF, WHILE
from sampan.base._program import Block, Operator, Program
from sampan.fluid import _lod
from sampan.fluid._files import boxes, recurrences
from sampan.fluid._files import old_ops as old_ops
from sampan.fluid._files.table import PREFIX as OLD
from sampan.fluid._sequences import KINDS, PREFIX, join_levels
from sampan.fluid._sequences.table import SUFFIX, thread
from sampan.static._loading import program_maker

_Operands = dict[str, stored.VarDesc]  # the first variable in each input slot
_INTEGERS = {CODES[dtype] for dtype in dtypes.INTEGERS}
_WAY_OUT = "Build the network again, and call fluid.io.load_params"
_UNREAD = "beam_search_decode"  # a sequence op here, but in a file it takes arrays that carry a LoD


def _transposes_a_vector(x: _Operands, attrs: dict[str, object]) -> bool:
    return any(attrs.get(f"transpose_{slot}") and len(x[slot].shape) == 1 for slot in "XY")


# Types that later releases have too, and whether an op of a 1.x file would give another result there.
_CHANGED: dict[str, Callable[[_Operands, dict[str, object]], bool]] = {
    "round": lambda *_: True,
    "mish": lambda _, attrs: attrs.get("threshold", 20) != 20,
    "elementwise_mod": lambda x, _: x["X"].dtype in _INTEGERS,
    "elementwise_floordiv": lambda x, _: x["X"].dtype in _INTEGERS,
    "cross_entropy2": lambda x, _: len(x["Label"].shape) < len(x["X"].shape),
    "matmul": _transposes_a_vector,
}


def unknown_ops(desc: stored.ProgramDesc) -> dict[str, int]:
    """How often each type occurs that not even fluid can read."""
    return {
        type_: count
        for type_, count in _loading.unknown_ops(desc).items()
        if type_ == _UNREAD or not (PREFIX + type_ in KINDS or OLD + type_ in STORED or type_ in recurrences.TYPES)
    }


def _retype(op: stored.OpDesc, operands: _Operands, is_old: bool) -> None:
    """Gives an op the type under which it has its meaning. Until `_restore` fills the slots for offsets and counts,
    those that the loader insists on hold the operands themselves."""
    has_both = PREFIX + op.type in KINDS and OLD + op.type in STORED  # one is for padded sequences
    if PREFIX + op.type in KINDS and not (has_both and len(operands["X"].shape) == 3):
        op.type = PREFIX + op.type
        for slot in KINDS[op.type].offsets_needed:
            op.inputs[slot] = op.inputs.get(slot.removesuffix(SUFFIX), [])
        op.outputs = {slot: names for slot, names in op.outputs.items() if slot not in KINDS[op.type].spare}
    elif op.type in _CHANGED:
        op.type = OLD * (is_old and _CHANGED[op.type](operands, op.values())) + op.type
    elif op.type == "softmax":  # in a file that `save_inference_model` wrote here too
        op.type = OLD + op.type
    elif op.type == "crop" and "Y" not in operands:
        op.type = "crop_tensor"
    elif op.type in ("flip", "roll") and "dims" in op.attrs:
        op.attrs["axis"] = op.attrs.pop("dims")
    elif op.type == "add_position_encoding" and len(operands["X"].shape) == 2:
        raise _loading.UnknownOps(f"Sampan does not read add_position_encoding of sequences from a file. {_WAY_OUT}")
    elif OLD + op.type in STORED and not _op_names.is_readable(op.type):
        if op.type == "collect_fpn_proposals" and not op.inputs.get("MultiLevelRoIsNum"):
            op.inputs["MultiLevelRoIsNum"] = op.inputs["MultiLevelRois"]
        op.type = OLD + op.type
    elif op.type == "write_to_array" and is_old:
        op.attrs["leaves_gaps"] = stored.Attr(stored.AttrType.BOOLEAN, True)


def _respelt(desc: stored.ProgramDesc) -> stored.ProgramDesc:
    desc = copy.deepcopy(desc)
    is_old = desc.version < 2_000_000 and not desc.op_versions  # a build between releases writes version 0
    try:
        recurrences.as_loops(desc)
        declared = {var.name: var for block in desc.blocks for var in block.vars}
        for op in (op for block in desc.blocks for op in block.ops):
            operands = {slot: declared[names[0]] for slot, names in op.inputs.items() if names and names[0] in declared}
            _retype(op, operands, is_old)
    except FormatError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise FormatError(f"it is damaged: an op lacks a slot, an attribute or a variable ({error!r:.80})") from None
    return desc


def _inner_blocks(op: Operator) -> list[Block]:
    keys = ("sub_block", "true_block", "false_block") if op.type in (WHILE, IF) else ()
    return [op.block.program.blocks[op.desc._attrs[key]] for key in keys if key in op.desc._attrs]


def _pass_offsets_in(op: Operator) -> None:
    """Makes a loop or a branch read the offsets that the ops inside it take from outside."""
    attrs, inner = op.desc._attrs, [each for block in _inner_blocks(op) for each in block.ops]
    known = {*attrs["reads"], *(name for each in inner for name in each.output_arg_names)}
    more = {name for each in inner for name in each.input_arg_names if _lod.MARK in name} - known
    attrs["reads"] = [*attrs["reads"], *sorted(more)]
    op.desc.set_input("X", attrs["reads"])


def _count_sequences(op: Operator) -> None:
    """The batch of an input that has a LoD is one of sequences, not of rows."""
    if not op.desc._attrs.get("input_dim_idx") and (rows := op.block._var_recursive(op.input("Input")[0])).lod_level:
        op.desc.set_input("Input", [boxes.lengths_before(op, rows)])


def _restore(block: Block, fed_levels: dict[str, int]) -> None:
    """Joins each op to its operands' offsets, in the order in which they run."""
    for op in list(block.ops):
        if op.type == FEED:
            _lod.declare(block.var(name := op.output("Out")[0]), fed_levels[name])
        elif op.type in KINDS:
            thread(op)
        elif op.type == "concat":
            join_levels(op)
        elif op.type == "fill_constant_batch_size_like":
            _count_sequences(op)
        elif inner := _inner_blocks(op):
            for each in inner:
                _restore(each, fed_levels)
            _pass_offsets_in(op)
        else:
            boxes.restore_levels(op)


def to_program(desc: stored.ProgramDesc, origin: str = "a stored program") -> Program:
    """Raises FormatError if it cannot be run. Errors in later runs name `origin`."""
    stored.check(desc)
    fed_levels = {var.name: var.lod_level for block in desc.blocks[::-1] for var in block.vars}
    if max(fed_levels.values(), default=0) > stored.MAX_RANK:
        raise FormatError(f"it is damaged: a variable has a LoD of {max(fed_levels.values())} levels")
    if unknown := unknown_ops(desc):
        raise _loading.UnknownOps(f"Sampan does not read the ops {', '.join(unknown)} from a file. {_WAY_OUT}")
    program = _loading.to_program(_respelt(desc), origin)
    _restore(program.global_block(), fed_levels)
    return program


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """Inside the block, models are read by `to_program`."""
    token = program_maker.set(to_program)
    try:
        yield
    finally:
        program_maker.reset(token)
