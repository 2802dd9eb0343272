"""Whether an op that was read from a file is well formed, as far as can be told without running it."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from sampan._engine.core.op import Function, parameters
from sampan._op_names.forms import rows_for, split_type
from sampan._op_names.rows import BY_TYPE, STORED, Description, Row
from sampan._op_names.settling import attribute_slots

_NUMBERS = (bool, int, float)
# By a parameter's annotation, or else by the type of its default: whether it is a list, the types that suit, in words.
_KINDS: dict[Any, tuple[bool, tuple[type, ...], str]] = {
    key: kind
    for keys, kind in (
        (("int", int), (False, (bool, int), "an integer")),
        (("bool", bool), (False, (bool, int), "a boolean")),
        (("float", float), (False, _NUMBERS, "a number")),
        (("str", str), (False, (str,), "a string")),
        (("Shape",), (True, (int,), "a list of integers")),
        (("Floats", tuple), (True, _NUMBERS, "a list of numbers")),
    )
    for key in keys
}

# Engine ops that files spell just as their generic rows do. Any other's name in a file means something else.
_SAME = frozenset(
    "abs acos acosh asin asinh atan atanh bitwise_and bitwise_not bitwise_or bitwise_xor ceil conj cos cosh erf erfinv "  # noqa: SIM905
    "exp expm1 floor imag lerp lgamma log log10 log1p log2 real reciprocal relu rsqrt sigmoid sign sin sinh softsign "
    "sqrt square tan tanh trunc".split()
)


def is_readable(type_: str) -> bool:
    """Whether the table knows what a file means by this type."""
    return any(row.type in _SAME or row.type in STORED or row.type in BY_TYPE for row in split_type(type_)[0])


@functools.cache
def _attributes(row: Row) -> dict[str, tuple[bool, Any]]:
    """For each attribute that the row reads, whether it is required, and its kind if that is known."""
    function: Function | None = row.op.body if isinstance(row.read, functools.partial) else row.read
    if function is None:
        return {}
    defaults, notes = function.__kwdefaults__ or {}, function.__annotations__
    return {
        name: (name not in defaults, _KINDS.get(notes.get(name, type(defaults.get(name)))))
        for name in parameters(function)[1]
    }


def _mistyped(row: Row, attrs: Mapping[str, Any]) -> str | None:
    for name, (_, kind) in _attributes(row).items():
        if kind and name in attrs:
            (plural, allowed, wording), value = kind, attrs[name]
            if plural != isinstance(value, list) or not isinstance((value or [0])[0] if plural else value, allowed):
                return f"its attribute {name} must be {wording}, but is {value!r:.60}"
    return None


def _incomplete(row: Row, description: Description, supplied: Mapping[str, str]) -> str | None:
    taken = [slot.rstrip("*") for slot in row.inputs]
    given = [slot for slot, names in description.inputs.items() if names and (slot in taken or slot not in supplied)]
    if missing := [slot for slot in taken if slot not in (*given, *row.optional, "Key")]:
        return f"its input {missing[0]} is missing"
    if extra := [slot for slot in given if slot not in taken]:
        return f"its input {extra[0]} is not supported"
    if not any(description.outputs.get(slot.rstrip("*")) for slot in row.outputs):
        return f"its output {row.outputs[0].rstrip('*')} is missing"
    present = {*description.attrs, *[attr.rstrip("*") for attr in supplied.values()]}
    absent = [name for name, (required, _) in _attributes(row).items() if required and name not in present]
    return f"its attribute {absent[0]} is missing" if absent else None


def fault_in(description: Description) -> str | None:
    """What is wrong with an op of a known type, as a clause, or None."""
    if description.type.endswith("_grad"):
        return None
    candidates, supplied = rows_for(description)[0], attribute_slots(description)
    faults = [_incomplete(row, description, supplied) for row in candidates]
    if all(faults):
        return faults[-1]
    if description.type == "split" and description.attrs.get("num") not in (None, 0, len(description.outputs["Out"])):
        return f"it gives {len(description.outputs['Out'])} parts, not num={description.attrs['num']!r:.20}"
    return next(filter(None, (_mistyped(row, description.attrs) for row in candidates)), None)
