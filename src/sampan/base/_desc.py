"""The description of one op of a Program: its legacy type, the names in its slots, and its attributes."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from sampan._engine.core import errors
from sampan._engine.core.origins import users_line
from sampan._formats.program_desc import AttrType as AttrType
from sampan._op_names import EMPTY, Description

if TYPE_CHECKING:
    from sampan.base._program import Block, Program
    from sampan.base._var_desc import VarDesc

_ids = itertools.count(1)
# Attributes that the API gives as inputs instead, each made by a fill_constant op.
_NUMBER_SLOTS = {
    ("scale", "scale"): "ScaleTensor", ("scale", "bias"): "BiasTensor", ("dropout", "dropout_prob"): "Prob",
    ("clip", "min"): "Min", ("clip", "max"): "Max",
}  # fmt: skip


class OpRole(enum.IntEnum):
    """The part of training that an op belongs to."""

    Forward = 0
    Backward = 1
    Optimize = 2


def _text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name


def _copied(slots: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    return {slot: list(names) for slot, names in slots.items()}


def names_in(slots: Mapping[str, Iterable[str]]) -> list[str]:
    return [name for names in slots.values() for name in names if name != EMPTY]


def renamed(slots: Mapping[str, Iterable[str]], names: Mapping[str, str]) -> dict[str, list[str]]:
    return {slot: [names.get(name, name) for name in listed] for slot, listed in slots.items()}


class OpDesc:
    """Every change is reported to the block's program, so that executors drop their plans for it."""

    def __init__(self, description: Description | None = None, block: Block | None = None) -> None:
        self._block, self._id = block, next(_ids)
        self._role, self._line = OpRole.Forward, users_line()
        self._take(description or Description("", {}, {}, {}))

    def _take(self, description: Description) -> None:
        self._type, self._attrs = description.type, dict(description.attrs)
        self._inputs, self._outputs = _copied(description.inputs), _copied(description.outputs)
        self._edited()

    def _described(self) -> Description:
        return Description(self._type, self._inputs, self._outputs, self._attrs)

    def _edited(self) -> None:
        if self._block is not None:
            self._block.program._edited()

    def _look_up(self, kind: str, table: dict[str, Any], name: str) -> Any:
        if name not in table:
            raise errors.invalid_argument(self._type, f"the op has no {kind} {name!r}, only {sorted(table)}.")
        return table[name]

    def copy_from(self, other: OpDesc) -> None:
        self._role, self._line = other._role, other._line
        self._take(other._described())

    def block(self) -> Block | None:
        return self._block

    def id(self) -> int:
        return self._id

    original_id = id

    def type(self) -> str:
        return self._type

    def set_type(self, type: str) -> None:
        self._type = type
        self._edited()

    def input(self, slot: str) -> list[str]:
        return list(self._look_up("input", self._inputs, slot))

    def output(self, slot: str) -> list[str]:
        return list(self._look_up("output", self._outputs, slot))

    def inputs(self) -> dict[str, list[str]]:
        return _copied(self._inputs)

    def outputs(self) -> dict[str, list[str]]:
        return _copied(self._outputs)

    def input_names(self) -> list[str]:
        return sorted(self._inputs)

    def output_names(self) -> list[str]:
        return sorted(self._outputs)

    def input_arg_names(self) -> list[str]:
        return [name for slot in self.input_names() for name in self._inputs[slot]]

    def output_arg_names(self) -> list[str]:
        return [name for slot in self.output_names() for name in self._outputs[slot]]

    def set_input(self, slot: str, names: Iterable[str]) -> None:
        self._inputs[slot] = list(names)
        self._edited()

    def set_output(self, slot: str, names: Iterable[str]) -> None:
        self._outputs[slot] = list(names)
        self._edited()

    def remove_input(self, slot: str) -> None:
        self._inputs.pop(slot, None)
        self._edited()

    def remove_output(self, slot: str) -> None:
        self._outputs.pop(slot, None)
        self._edited()

    def _rename_input(self, old: str, new: str) -> None:
        self._inputs = renamed(self._inputs, {old: new})
        self._edited()

    def _rename_output(self, old: str, new: str) -> None:
        self._outputs = renamed(self._outputs, {old: new})
        self._edited()

    def _number_behind(self, name: str) -> OpDesc | None:
        """The fill_constant op whose value stands for an attribute, so that reading or editing that reaches it."""
        names = self._inputs.get(_NUMBER_SLOTS.get((self._type, name), ""))
        if not names or name in self._attrs or self._block is None:
            return None
        op = getattr(self._block._find_var_recursive(names[0]), "op", None)
        return op.desc if op is not None and op.type == "fill_constant" else None

    def has_attr(self, name: str) -> bool:
        return name in self._attrs or name == "op_role" or self._number_behind(name) is not None

    def attr(self, name: str) -> Any:
        if (number := self._number_behind(name)) is not None:
            return number.attr("value")
        value = self._role if name == "op_role" else self._look_up("attribute", self._attrs, name)
        return list(value) if isinstance(value, list) else value

    def attr_names(self) -> list[str]:
        return list(self._attrs)

    def get_attr_map(self) -> dict[str, Any]:
        return {name: self.attr(name) for name in self._attrs}

    def attr_type(self, name: str) -> AttrType:
        if name.endswith("_block") and self.has_attr(name):
            return AttrType.BLOCK
        value = self.attr(name)
        listed = isinstance(value, list | tuple)
        sample = (value[0] if value else 0) if listed else value
        kinds = ((bool, "BOOLEAN"), (int, "INT"), (float, "FLOAT"), (object, "STRING"))
        return AttrType[next(label for kind, label in kinds if isinstance(sample, kind)) + "S" * listed]

    def _set_attr(self, name: str, value: Any) -> None:
        if name == "op_role":
            self._role = OpRole(int(value) & 1 or int(value) & 2)
        elif (number := self._number_behind(name)) is not None:
            number._attrs["value"] = value
        elif (self._type, name) == ("batch_norm", "is_test") and "axis" in self._attrs and value != self._attrs[name]:
            raise errors.unimplemented("batch_norm", "is_test cannot be edited. Use Program.clone(for_test=True).")
        else:
            self._attrs[name] = value
        self._edited()

    _set_bool_attr = _set_int32_attr = _set_int64_attr = _set_float32_attr = _set_float64_attr = _set_attr
    _set_str_attr = _set_bools_attr = _set_int32s_attr = _set_int64s_attr = _set_float32s_attr = _set_attr
    _set_float64s_attr = _set_strs_attr = _set_attr

    def remove_attr(self, name: str) -> None:
        self._attrs.pop(name, None)
        self._edited()

    def set_block_attr(self, name: str, block: Any) -> None:
        self._set_attr(name, block.id)

    def _block_attr_id(self, name: str) -> int:
        return self.attr(name)

    def infer_shape(self, block: BlockDesc) -> None:
        """Gives the op's output variables their shapes and dtypes."""
        block._block._infer(self)

    infer_var_type = infer_shape

    def check_attrs(self) -> None:
        """Raises the error that a run would, if the attributes do not suit the type and the declared inputs."""
        if self._block is not None:
            self._block._infer(self)

    def __repr__(self) -> str:
        def listed(slots: dict[str, list[str]]) -> str:
            return ", ".join(f"{slot}={names}" for slot, names in slots.items() if names)

        attrs = "".join(f", {name} = {' '.join(repr(value).split()):.120}" for name, value in self._attrs.items())
        return f"{{{listed(self._outputs)}}} = {self._type}(inputs={{{listed(self._inputs)}}}{attrs})"


class BlockDesc:
    """A block, seen through the descriptions of its ops."""

    def __init__(self, block: Block) -> None:
        self._block = block

    @property
    def id(self) -> int:
        return self._block.idx

    @property
    def parent(self) -> int:
        return self._block.parent_idx

    def op_size(self) -> int:
        return len(self._block.ops)

    def op(self, index: int) -> OpDesc:
        return self._block.ops[index].desc

    def append_op(self) -> OpDesc:
        """An empty op at the end of the block, to be filled in with `copy_from` or the setters."""
        return self._block._add(Description("", {}, {}, {})).desc

    def has_var(self, name: str | bytes) -> bool:
        return self._block.has_var(_text(name))

    def find_var(self, name: str | bytes) -> VarDesc | None:
        return self._block.vars[_text(name)].desc if self.has_var(name) else None

    def var(self, name: str | bytes) -> VarDesc:
        """The variable of that name, which is declared if need be."""
        return self.find_var(name) or self._block.create_var(name=_text(name)).desc

    def all_vars(self) -> list[VarDesc]:
        return [variable.desc for variable in self._block.vars.values()]


class ProgramDesc:
    """A program, seen through the descriptions of its blocks."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def _ends(self, type_: str) -> list[OpDesc]:
        descs = [op.desc for op in self._program.global_block().ops if op.type == type_]
        return sorted(descs, key=lambda desc: desc._attrs.get("col", 0))

    def get_feed_target_names(self) -> list[str]:
        """The inputs of a program that was loaded, in order."""
        return [desc.output("Out")[0] for desc in self._ends("feed")]

    def get_fetch_target_names(self) -> list[str]:
        return [desc.input("X")[0] for desc in self._ends("fetch")]

    def serialize_to_string(self) -> bytes:
        """The bytes of a `.pdmodel` file, which `Program.parse_from_string` reads."""
        from sampan.static._exporting import serialized

        return serialized(self._program)

    def num_blocks(self) -> int:
        return self._program.num_blocks

    def block(self, index: int) -> BlockDesc:
        return self._program.blocks[index].desc
