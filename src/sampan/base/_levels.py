"""Which variables hold the offsets that divide another's rows into sequences (its LoD). Only fluid declares any.

Few variables say so themselves. The rest have the levels of the operand that their rows came from.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from sampan._op_names import GRAD
from sampan.base._desc import names_in

if TYPE_CHECKING:
    from sampan.base._variable import Variable

# Ops whose result may have as many rows as an operand, but other ones. Some keep the rows for certain attributes.
_REARRANGING = frozenset(
    "gather gather_nd index_select reverse flip expand_v2 unstack while if fill_constant_batch_size_like nonzero "  # noqa: SIM905
    "masked_select unique read_from_array".split()
)
_KEEPS_ROWS: dict[str, Callable[[Mapping[str, Any]], Any]] = {
    **dict.fromkeys(("transpose", "transpose2"), lambda attrs: list(attrs.get("axis", ()))[:1] == [0]),
    **dict.fromkeys(("concat", "split", "stack"), lambda attrs: attrs.get("axis")),
    **dict.fromkeys(("slice", "strided_slice"), lambda attrs: 0 not in attrs.get("axes", ())),
    "expand": lambda attrs: list(attrs.get("expand_times", ()))[:1] == [1],
    "tile": lambda attrs: list(attrs.get("repeat_times", ()))[:1] == [1],
}


def _sources(variable: Variable) -> list[str]:
    if (op := variable.op) is None:
        return []
    if variable.name.endswith(GRAD):
        return [variable.name.removesuffix(GRAD)]
    if op.type == "gather" and not op.desc._attrs.get("axis"):
        return op.input("Index")
    attrs = op.desc._attrs
    kind = attrs["function"].name if op.type == "py_call" else op.type
    keeps = _KEEPS_ROWS[kind](attrs) if kind in _KEEPS_ROWS else not (kind in _REARRANGING or kind.endswith("_grad"))
    return names_in(op.desc._inputs) if keeps else []


def lineage(variable: Variable) -> Iterator[Variable]:
    """The variable, and those that its rows came from, first operands first. It stops at any that has levels."""
    pending, seen = [variable], {variable.name}
    while pending:
        yield (current := pending.pop())
        for name in reversed(_sources(current) if current._levels is None else []):
            source = (current.op or current).block._find_var_recursive(name)
            if source is None or name in seen or source.persistable:
                continue
            if source.shape[:1] == current.shape[:1] or None in (source._type.shape, current._type.shape):
                seen.add(name)
                pending.append(source)


def levels(variable: Variable) -> tuple[str, ...]:
    """The names of the offsets, from the outermost level to the one that counts rows."""
    return next(filter(None, (each._levels for each in lineage(variable))), ())
