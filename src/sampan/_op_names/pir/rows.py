"""What a row of the PIR table is, and the notation for one.

    pir_name>legacy_type  operands -> results | attributes

An operand or a result is its legacy slot, with * for a list. An operand "-" has no slot.
An attribute is `pir_name>legacy_name:kind=default`, where the kind is a letter of `pir_json.Operation`, followed
by the legacy one if that differs. Where two names are equal, one is enough.

    @name:kind/Slot/Slots*    an operand that is a legacy attribute if constant, and else goes into a slot
    !name:kind=value          only PIR has it, and the row is for that value alone
    ~name:kind=value          only PIR has it, and it makes no difference
    >name:kind=value          only the legacy op has it, and the row is for that value alone
"""

from __future__ import annotations

import ast
import functools
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from sampan._formats.program_desc import AttrType, OpDesc
from sampan._op_names.pir.table import TABLE

BOOL, INT32, INT64, FLOAT32, FLOAT64, UINT8 = 0, 2, 3, 5, 6, 20  # Paddle's numbers for element types
INTEGERS = frozenset({1, INT32, INT64, UINT8, 21})
INT_MAX = 2**31 - 1
WIRE = {
    "b": AttrType.BOOLEAN, "i": AttrType.INT, "l": AttrType.LONG, "f": AttrType.FLOAT, "d": AttrType.FLOAT64,
    "s": AttrType.STRING, "t": AttrType.INT, "I": AttrType.INTS, "L": AttrType.LONGS, "F": AttrType.FLOATS,
    "D": AttrType.FLOAT64S, "C": AttrType.SCALARS, "k": AttrType.BLOCK,
}  # fmt: skip
_FIELD = re.compile(r"([@!~]?)(\w*)(?:>(\w+))?:(\w)(\w?)(?:=([^/]*))?((?:/\w+\*?)*)")


class Unsupported(Exception):
    """A known op is used in a way that the other side cannot express. The message says which."""


class Field(NamedTuple):
    pir: str  # empty if only the legacy op has it
    legacy: str  # and the reverse
    kind: str
    wire: str
    default: Any  # None if there is none
    fixed: bool
    tensor_slot: str
    list_slot: str


@dataclass(frozen=True)
class Row:
    name: str
    type: str
    operands: tuple[str | Field, ...]
    results: tuple[str, ...]
    attrs: tuple[Field, ...]

    @functools.cached_property
    def slots(self) -> set[str]:
        """Those that the legacy op's inputs may be in."""
        groups = [(o.tensor_slot, o.list_slot) if isinstance(o, Field) else (o.rstrip("*"),) for o in self.operands]
        return {slot for group in groups for slot in group}


def _field(text: str) -> Field:
    match = _FIELD.fullmatch(text)
    assert match, text
    mark, pir, legacy, kind, wire, default, slots = match.groups()
    if default is not None and kind != "s":
        default = ast.literal_eval(default)
    slots = slots.split("/")[1:]
    tensor, listed = (next((s.rstrip("*") for s in slots if s.endswith("*") == many), "") for many in (False, True))
    legacy = "" if mark in ("!", "~") else legacy or pir
    return Field(pir, legacy, kind, wire or kind, default, mark == "!" or not pir, tensor, listed)


@functools.cache
def _rows() -> tuple[dict[str, list[Row]], dict[str, list[Row]]]:
    by_name: dict[str, list[Row]] = {}
    by_type: dict[str, list[Row]] = {}
    for names, signature in TABLE:
        slots, _, attrs = signature.partition("|")
        operands, results = (side.split() for side in slots.split("->"))
        parts = tuple(_field(o) if o[0] == "@" else o for o in operands), tuple(results)
        fields = tuple(map(_field, attrs.split()))
        for pair in names.split():
            name, _, type_ = pair.partition(">")
            row = Row(name, type_ or name, *parts, fields)
            by_name.setdefault(row.name, []).append(row)
            by_type.setdefault(row.type, []).append(row)
    return by_name, by_type


def all_rows() -> list[Row]:
    return [row for found in _rows()[0].values() for row in found]


def named(name: str) -> list[Row]:
    """The rows of a PIR op. The first that fits applies."""
    return _rows()[0].get(name, [])


def of_type(type_: str) -> list[Row]:
    """The rows of a legacy op, likewise."""
    return _rows()[1].get(type_, [])


def names_read(op: OpDesc) -> list[str]:
    """The variables in its inputs, and those that stand for attributes."""
    named = [[v] if t is AttrType.VAR else v for t, v in op.attrs.values() if t in (AttrType.VAR, AttrType.VARS)]
    return [name for names in (*op.inputs.values(), *named) for name in names]


def names_written(op: OpDesc) -> list[str]:
    return [name for names in op.outputs.values() for name in names]
