"""Which variables hold the offsets that divide another's rows into sequences (its LoD). Only fluid declares any.

Few variables say so themselves. The rest have the levels of the operand that their rows came from.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sampan.base._desc import OpDesc, names_in

if TYPE_CHECKING:
    from sampan.base._variable import Variable

# Ops whose result may have as many rows as an operand, but other ones.
_REARRANGING = frozenset(
    "transpose transpose2 gather gather_nd index_select reverse flip tile expand expand_v2 stack unstack while if "  # noqa: SIM905
    "fill_constant fill_constant_batch_size_like nonzero masked_select unique read_from_array".split()
)


def _keeps_rows(desc: OpDesc) -> bool:
    attrs = desc._attrs
    kind = attrs["function"].name if desc._type == "py_call" else desc._type
    if kind in ("transpose", "transpose2"):
        return bool((attrs.get("axis") or [1])[0] == 0)
    along_rows = (kind in ("concat", "split") and attrs.get("axis") == 0) or (
        kind in ("slice", "strided_slice") and 0 in attrs.get("axes", ())
    )
    return not (along_rows or kind in _REARRANGING or "_grad" in kind)


def lineage(variable: Variable) -> Iterator[Variable]:
    """The variable, and those that its rows came from, first operands first. It stops at any that has levels."""
    pending, seen = [variable], {variable.name}
    while pending:
        yield (current := pending.pop())
        if current._levels is not None or (op := current.op) is None or not _keeps_rows(op.desc):
            continue
        for name in reversed(names_in(op.desc._inputs)):
            source = op.block._find_var_recursive(name)
            if source is None or name in seen or source.persistable:
                continue
            if source.shape[:1] == current.shape[:1] or None in (source._type.shape, current._type.shape):
                seen.add(name)
                pending.append(source)


def levels(variable: Variable) -> tuple[str, ...]:
    """The names of the offsets, from the outermost level to the one that counts rows."""
    return next(filter(None, (each._levels for each in lineage(variable))), ())
