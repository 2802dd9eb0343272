"""Respells the ops that Paddle 1.x made of a StaticRNN or a DynamicRNN, as a `while` over padded steps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sampan._engine.core import dtypes
from sampan._formats.program_desc import Attr, AttrType, BlockDesc, OpDesc, ProgramDesc, VarDesc, VarKind
from sampan._op_names.rows import CODES
from sampan.base._loading import UnknownOps
from sampan.fluid._files.table import PREFIX

TYPES = frozenset(
    "recurrent rnn_memory_helper lod_rank_table max_sequence_len lod_tensor_to_array array_to_lod_tensor "  # noqa: SIM905
    "reorder_lod_tensor_by_rank shrink_rnn_memory".split()
)
_LONG, _BOOL = CODES[dtypes.int64], CODES[dtypes.bool_]
_ATTRS = {bool: AttrType.BOOLEAN, int: AttrType.INT, float: AttrType.FLOAT, list: AttrType.INTS}


def _op(type_: str, out: str, inputs: dict[str, str], **attrs: Any) -> OpDesc:
    typed = {name: Attr(_ATTRS[type(value)], value) for name, value in attrs.items()}
    return OpDesc(type_, {slot: [name] for slot, name in inputs.items()}, {"Out": [out]}, typed)


def _copy(source: str, target: str) -> OpDesc:
    return _op("assign", target, {"X": source})


class _Respeller:
    def __init__(self, desc: ProgramDesc) -> None:
        self.desc, self.vars = desc, {var.name: var for block in reversed(desc.blocks) for var in block.vars}
        ops = [op for block in desc.blocks for op in block.ops]
        self.makers = {name: op for op in ops for name in op.outputs.get("Out", ())}
        self.tables: dict[str, str] = {}  # of each memory's array
        for op in ops:
            if op.type == "shrink_rnn_memory" and self.made_by(op.inputs["X"][0], "read_from_array"):
                self.tables[self.makers[op.inputs["X"][0]].inputs["X"][0]] = op.inputs["RankTable"][0]

    def made_by(self, name: str, type_: str) -> bool:
        return name in self.makers and self.makers[name].type == type_

    def fresh(self, block: BlockDesc, dtype: int | None, shape: list[int], kind: int = VarKind.TENSOR) -> str:
        name = f"step@{len(self.vars)}"
        self.vars[name] = VarDesc(name, dtype, shape, kind)
        block.vars.append(self.vars[name])
        return name

    def step_of(self, block: BlockDesc, whole: str, at: str, axis: int, out: str) -> Iterator[OpDesc]:
        shape = self.vars[whole].shape
        one = self.fresh(block, self.vars[whole].dtype, [*shape[:axis], 1, *shape[axis + 1 :]])
        yield _op("gather", one, {"X": whole, "Index": at}, axis=axis)
        yield _op("squeeze2", out, {"X": one}, axes=[axis]) if len(shape) > 1 else _copy(one, out)

    def rename(self, block: BlockDesc, names: dict[str, str]) -> None:
        block.vars = [replace(var, name=names.get(var.name, var.name)) for var in block.vars]
        self.vars |= {var.name: var for var in block.vars if var.name in names.values()}
        for op in block.ops:
            for slots in (op.inputs, op.outputs):
                slots.update({slot: [names.get(name, name) for name in listed] for slot, listed in slots.items()})
            for child in op.sub_blocks():
                self.rename(self.desc.blocks[child], names)

    def static_loop(self, block: BlockDesc, op: OpDesc) -> Iterator[OpDesc]:
        """In the block of a `recurrent`, one step of an input or of an output has the name of the whole."""
        attrs, sequences, outputs = op.values(), op.inputs["inputs"], op.outputs["outputs"]
        if attrs.get("reverse"):
            raise UnknownOps("it has a recurrent op that runs in reverse, which Sampan does not read")
        body = self.desc.blocks[attrs["sub_block"]]
        inner = {name: f"{name}@STEP@{body.idx}" for name in (*sequences, *outputs)}
        self.rename(body, inner)
        shape = self.fresh(block, CODES[dtypes.int32], [len(self.vars[sequences[0]].shape)])
        extent, steps, at, more = (self.fresh(block, code, [1]) for code in (CODES[dtypes.int32], _LONG, _LONG, _BOOL))
        yield _op("shape", shape, {"Input": sequences[0]})
        yield _op("slice", extent, {"Input": shape}, axes=[0], starts=[0], ends=[1], decrease_axis=[])
        yield _op("cast", steps, {"X": extent}, out_dtype=_LONG)
        yield _op("fill_constant", at, {}, shape=[1], dtype=_LONG, value=0.0)
        yield _op("less_than", more, {"X": at, "Y": steps})
        starts = op.inputs.get("initial_states", [])
        memories = [self.fresh(block, self.vars[name].dtype, self.vars[name].shape) for name in starts]
        yield from map(_copy, starts, memories)
        arrays = [self.fresh(block, self.vars[x].dtype, self.vars[x].shape[1:], VarKind.ARRAY) for x in outputs]
        body.ops = [
            *[each for name in sequences for each in self.step_of(body, name, at, 0, inner[name])],
            *[_copy(*pair) for pair in zip(memories, attrs["ex_states"], strict=True)],
            *body.ops,
            *[_copy(*pair) for pair in zip(attrs["states"], memories, strict=True)],
            *[_op("write_to_array", array, {"X": inner[name], "I": at}) for name, array in zip(outputs, arrays)],
            _op("increment", at, {"X": at}, step=1),
            _op("less_than", more, {"X": at, "Y": steps}),
        ]
        yield OpDesc("while", {"Condition": [more]}, {}, {"sub_block": op.attrs["sub_block"]})
        for name, array in zip(outputs, arrays):
            yield _op("tensor_array_to_tensor", name, {"X": array}, axis=0, use_stack=True)

    def padding(self, block: BlockDesc, rows: str, padded: str | None, lengths: str | None) -> Iterator[OpDesc]:
        """A result that is named was a table or an array in the file, and becomes a tensor."""
        source, zero = self.vars[rows], self.fresh(block, CODES[dtypes.float32], [1])
        names = []
        for name, dtype, shape in ((padded, source.dtype, [-1, -1, *source.shape[1:]]), (lengths, _LONG, [-1])):
            names.append(name or self.fresh(block, dtype, shape))
            vars(self.vars[names[-1]]).update(dtype=dtype, shape=shape, kind=VarKind.TENSOR)
        yield _op("fill_constant", zero, {}, shape=[1], dtype=CODES[dtypes.float32], value=0.0)
        yield OpDesc("sequence_pad", {"X": [rows], "PadValue": [zero]}, {"Out": names[:1], "Length": names[1:]})

    def respelt(self, block: BlockDesc, op: OpDesc) -> Iterator[OpDesc]:
        """As in `DynamicRNN` here, every step has a row for each sequence, in the batch's own order.

        So a rank table becomes the lengths, an array of input steps becomes a padded tensor, and nothing shrinks.
        """
        slots = op.inputs.get("X"), op.inputs.get("RankTable"), op.outputs.get("Out")
        x, table, out = (names[0] if names else "" for names in slots)
        if op.type == "recurrent":
            yield from self.static_loop(block, op)
        elif op.type in ("rnn_memory_helper", "shrink_rnn_memory", "reorder_lod_tensor_by_rank"):
            yield _copy(x, out)
        elif op.type == "lod_rank_table":
            if op.values().get("level", 0) < self.vars[x].lod_level - 1:
                raise UnknownOps("it has a DynamicRNN over an outer level, and Sampan steps through the innermost only")
            yield from self.padding(block, x, None, out)
        elif op.type == "max_sequence_len":
            yield _op("reduce_max", out, {"X": table}, dim=[0], keep_dim=True)
        elif op.type == "lod_tensor_to_array":
            yield from self.padding(block, x, out, None)
        elif op.type == "read_from_array" and self.made_by(x, "lod_tensor_to_array"):
            yield from self.step_of(block, x, op.inputs["I"][0], 1, out)
        elif op.type == "array_to_lod_tensor":
            padded = self.fresh(block, self.vars[out].dtype, [-1, -1, *self.vars[out].shape[1:]])
            yield _op("tensor_array_to_tensor", padded, {"X": x}, axis=1, use_stack=True)
            yield _op("sequence_unpad", out, {"X": padded, "Length": table, "Like": self.makers[table].inputs["X"][0]})
        elif op.type == "write_to_array" and out in self.tables:
            lengths = self.tables.pop(out)  # only the first write is of the memory's start
            if not self.made_by(x, "reorder_lod_tensor_by_rank"):
                op.inputs["X"] = [self.fresh(block, self.vars[x].dtype, self.vars[x].shape)]
                yield _op(PREFIX + "unsorted", op.inputs["X"][0], {"X": x, "Length": lengths})
            yield op
        else:
            yield op


def as_loops(desc: ProgramDesc) -> None:
    """Changes the program in place. A block comes after the one that runs it."""
    if any(op.type in TYPES for block in desc.blocks for op in block.ops):
        respeller = _Respeller(desc)
        for block in desc.blocks:
            block.ops = [new for op in block.ops for new in respeller.respelt(block, op)]
