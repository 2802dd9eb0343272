"""A legacy program (`.pdmodel`, `__model__`) as plain data, and its protobuf encoding."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sampan._formats import messages
from sampan._formats.source import FormatError

VERSION = 2006002  # the release whose spelling we write
MAX_NESTING = 32  # of blocks
MAX_RANK = 32


class AttrType(enum.IntEnum):
    """How an attribute is stored. Paddle checks this, so INT is not LONG and FLOAT is not FLOAT64."""

    INT = 0
    FLOAT = 1
    STRING = 2
    INTS = 3
    FLOATS = 4
    STRINGS = 5
    BOOLEAN = 6
    BOOLEANS = 7
    BLOCK = 8
    LONG = 9
    BLOCKS = 10
    LONGS = 11
    FLOAT64S = 12
    VAR = 13
    VARS = 14
    FLOAT64 = 15
    SCALAR = 16
    SCALARS = 17


class VarKind(enum.IntEnum):
    """What a variable holds."""

    TENSOR = 7
    SELECTED_ROWS = 8
    FEED = 9
    FETCH = 10
    SCOPES = 11
    RANK_TABLE = 12
    ARRAY = 13
    PLACES = 14
    READER = 15
    RAW = 17


class Attr(NamedTuple):
    """A plural type has a list for its value. A block is its index, and a Scalar a bool, int, float or complex."""

    type: AttrType
    value: Any


@dataclass
class OpDesc:
    """Slots hold the names of variables."""

    type: str
    inputs: dict[str, list[str]] = field(default_factory=dict)
    outputs: dict[str, list[str]] = field(default_factory=dict)
    attrs: dict[str, Attr] = field(default_factory=dict)

    def values(self) -> dict[str, Any]:
        """The attributes without their types."""
        return {name: attr.value for name, attr in self.attrs.items()}

    def sub_blocks(self) -> Iterator[int]:
        for type_, value in self.attrs.values():
            yield from [value] if type_ is AttrType.BLOCK else value if type_ is AttrType.BLOCKS else ()


@dataclass
class VarDesc:
    """`dtype` is Paddle's number for the element type, or None for a kind that has none. -1 is an unknown extent."""

    name: str
    dtype: int | None = None
    shape: list[int] = field(default_factory=list)
    kind: int = VarKind.TENSOR
    persistable: bool = False
    is_parameter: bool = False
    stop_gradient: bool = False
    need_check_feed: bool = False
    lod_level: int = 0


@dataclass
class BlockDesc:
    idx: int = 0
    parent_idx: int = -1
    vars: list[VarDesc] = field(default_factory=list)
    ops: list[OpDesc] = field(default_factory=list)


@dataclass
class ProgramDesc:
    """`version` is that of the release that wrote it, as 2006002, or 0 if that is not known."""

    blocks: list[BlockDesc] = field(default_factory=list)
    version: int = VERSION
    op_versions: dict[str, int] = field(default_factory=dict)

    def _ends(self, type_: str) -> list[OpDesc]:
        ops = [op for op in self.blocks[0].ops if op.type == type_]
        return sorted(ops, key=lambda op: op.values().get("col", 0))

    def feed_names(self) -> list[str]:
        return [op.outputs["Out"][0] for op in self._ends("feed")]

    def fetch_names(self) -> list[str]:
        return [op.inputs["X"][0] for op in self._ends("fetch")]

    def stored(self) -> list[VarDesc]:
        """The variables whose values are saved, in the order in which a `.pdiparams` file holds them."""
        kept = {v.name: v for block in self.blocks for v in block.vars if v.persistable and v.kind == VarKind.TENSOR}
        return [kept[name] for name in sorted(kept)]


# Each message's fields, as "number type name", with * for a repeated one. Enums are read as their numbers, and text as
# bytes, since old files hold paths in any encoding.
_SCHEMA = {
    "Program": "1 Block* blocks, 4 Version version, 5 OpVersions op_versions",
    "Version": "1 int64 number",
    "OpVersions": "1 OpVersion* pairs",
    "OpVersion": "1 bytes name, 2 Version version",
    "Block": "1 int32 idx, 2 int32 parent_idx, 3 Var* vars, 4 Op* ops",
    "Var": "1 bytes name, 2 VarType type, 3 bool persistable, 4 bool need_check_feed, 5 bool is_parameter, "
    "6 bool stop_gradient",
    "VarType": "1 int32 kind, 2 Tensor rows, 3 Dense dense, 4 Dense array",
    "Dense": "1 Tensor tensor, 2 int32 lod_level",
    "Tensor": "1 int32 dtype, 2 int64* dims",
    "Op": "1 Slot* inputs, 2 Slot* outputs, 3 bytes type, 4 Attr* attrs",
    "Slot": "1 bytes name, 2 bytes* names",
    "Attr": "1 bytes name, 2 int32 type, 3 int32 INT, 4 float FLOAT, 5 bytes STRING, 6 int32* INTS, 7 float* FLOATS, "
    "8 bytes* STRINGS, 10 bool BOOLEAN, 11 bool* BOOLEANS, 12 int32 BLOCK, 13 int64 LONG, 14 int32* BLOCKS, "
    "15 int64* LONGS, 16 double* FLOAT64S, 17 bytes VAR, 18 bytes* VARS, 19 double FLOAT64, 20 Scalar SCALAR, "
    "21 Scalar* SCALARS",
    "Scalar": "1 int32 type, 2 bool flag, 3 int64 integer, 4 double real, 5 Complex pair",
    "Complex": "1 double real, 2 double imag",
}
_TEXTS = frozenset({AttrType.STRING, AttrType.STRINGS, AttrType.VAR, AttrType.VARS})
_SCALARS = frozenset({AttrType.SCALAR, AttrType.SCALARS})
_FIELDS = {int(type_): (type_, type_.name, type_.name.endswith("S")) for type_ in AttrType}
_FLAGS = ("persistable", "is_parameter", "stop_gradient", "need_check_feed")


def _message_class() -> Any:
    return messages.message_class("Program", tuple(_SCHEMA.items()))


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def decode(data: bytes) -> ProgramDesc:
    """The program in `data`, once it has passed `check`. `op_callstack`, a list of source paths, is dropped."""
    from google.protobuf.message import DecodeError

    try:
        program = _message_class().FromString(data)
    except DecodeError:
        raise FormatError("it is not a Paddle program, or is truncated or damaged. Copy or save it again") from None
    blocks = [
        BlockDesc(block.idx, block.parent_idx, list(map(_read_var, block.vars)), list(map(_read_op, block.ops)))
        for block in program.blocks
    ]
    versions = {_text(pair.name): pair.version.number for pair in program.op_versions.pairs}
    desc = ProgramDesc(blocks, program.version.number, versions)
    check(desc)
    return desc


def _read_var(message: Any) -> VarDesc:
    type_ = message.type
    var = VarDesc(_text(message.name), kind=type_.kind, **{flag: getattr(message, flag) for flag in _FLAGS})
    dense = type_.array if var.kind == VarKind.ARRAY else type_.dense
    tensor = type_.rows if var.kind == VarKind.SELECTED_ROWS else dense.tensor
    if tensor.HasField("dtype"):
        var.dtype, var.shape, var.lod_level = tensor.dtype, tensor.dims[:], dense.lod_level
    return var


def _read_op(message: Any) -> OpDesc:
    inputs, outputs = (
        {_text(slot.name): list(map(_text, slot.names)) for slot in slots}
        for slots in (message.inputs, message.outputs)
    )
    op = OpDesc(_text(message.type), inputs, outputs)
    for attr in message.attrs:
        if (name := _text(attr.name)) == "op_callstack":
            continue
        if attr.type not in _FIELDS:
            raise FormatError(f"it is damaged: the attribute {name!r} of an op {op.type!r} has no known type")
        type_, label, plural = _FIELDS[attr.type]
        value = getattr(attr, label)
        if convert := _text if type_ in _TEXTS else _read_scalar if type_ in _SCALARS else None:
            op.attrs[name] = Attr(type_, list(map(convert, value)) if plural else convert(value))
        else:
            op.attrs[name] = Attr(type_, value[:] if plural else value)
    return op


def _read_scalar(message: Any) -> bool | int | float | complex:
    if message.type == 4:
        return complex(message.pair.real, message.pair.imag)
    return message.flag if message.type == 1 else message.integer if message.type == 2 else message.real


def check(desc: ProgramDesc) -> None:
    """Raises unless the blocks form a shallow tree, shapes are possible, and inputs and outputs are named."""
    if not desc.blocks:
        raise FormatError("it is not a Paddle program, or is truncated: it has no block")
    for var in (var for block in desc.blocks for var in block.vars):
        if len(var.shape) > MAX_RANK or math.prod(max(n, 1) for n in var.shape) >= 1 << 56:
            raise FormatError(f"it is damaged: the shape of {var.name!r} is impossibly large")
    depths, waiting = {0: 0}, [0]
    while waiting:
        index = waiting.pop()
        for op in desc.blocks[index].ops:
            for child in op.sub_blocks():
                if child in depths or not 0 < child < len(desc.blocks):
                    fault = "is already in use" if child in depths else "does not exist"
                    raise FormatError(f"it is damaged: an op {op.type!r} runs block {child}, which {fault}")
                if depths[index] == MAX_NESTING:
                    raise FormatError(f"its control flow is nested more than {MAX_NESTING} deep, which is the limit")
                depths[child] = depths[index] + 1
                waiting.append(child)
    for op in desc.blocks[0].ops:
        if op.type in ("feed", "fetch"):
            names = op.outputs.get("Out") if op.type == "feed" else op.inputs.get("X")
            if not names or not isinstance(op.values().get("col", 0), int):
                raise FormatError(f"it is damaged: a {op.type} op lacks its variable or its column")


def encode(desc: ProgramDesc) -> bytes:
    program = _message_class()()
    for block in desc.blocks:
        message = program.blocks.add(idx=block.idx, parent_idx=block.parent_idx)
        for var in block.vars:
            _write_var(message.vars.add(name=var.name.encode()), var)
        for op in block.ops:
            _write_op(message.ops.add(type=op.type.encode()), op)
    program.version.number = desc.version
    for name, number in desc.op_versions.items():
        program.op_versions.pairs.add(name=name.encode()).version.number = number
    return program.SerializeToString()


def _write_var(message: Any, var: VarDesc) -> None:
    for flag in _FLAGS:
        setattr(message, flag, bool(getattr(var, flag)))
    message.type.kind = var.kind
    if var.dtype is None:
        return
    if var.kind == VarKind.SELECTED_ROWS:
        tensor = message.type.rows
    else:
        dense = message.type.array if var.kind == VarKind.ARRAY else message.type.dense
        tensor, dense.lod_level = dense.tensor, var.lod_level
    tensor.dtype = var.dtype
    tensor.dims.extend(var.shape)


def _write_op(message: Any, op: OpDesc) -> None:
    for slots, written in ((op.inputs, message.inputs), (op.outputs, message.outputs)):
        for slot, names in slots.items():
            written.add(name=slot.encode(), names=[name.encode() for name in names])
    for name, (type_, value) in op.attrs.items():
        _, label, plural = _FIELDS[type_]
        if convert := str.encode if type_ in _TEXTS else _scalar_fields if type_ in _SCALARS else None:
            value = list(map(convert, value)) if plural else convert(value)
        message.attrs.add(name=name.encode(), type=type_, **{label: value})


def _scalar_fields(value: Any) -> dict[str, Any]:
    if isinstance(value, bool):
        return {"type": 1, "flag": value}
    if isinstance(value, complex):
        return {"type": 4, "pair": {"real": value.real, "imag": value.imag}}
    return {"type": 2, "integer": value} if isinstance(value, int) else {"type": 3, "real": value}
