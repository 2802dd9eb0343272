"""Rewriting a program's composite ops as primitives."""

from __future__ import annotations

from collections.abc import Sequence as _Sequence
from collections.abc import Set as _Set

from sampan.base import _composite
from sampan.base._program import Program as _Program
from sampan.base._variable import Variable as _Variable

__all__ = ["decompose"]


def decompose(
    program: _Program, src_vars: _Sequence[_Variable], blacklist: _Set[str] = frozenset(),
    whitelist: _Set[str] = frozenset(), start_index: int = 0, end_index: int = -1,
) -> list[_Variable]:  # fmt: skip
    """If forward prim is on, lowers the program in place. Returns the variables that now stand for `src_vars`.

    An op is lowered if no blacklist has its type, and the whitelist is empty or has it. The indices bound the ops of
    the global block, where -1 is its end; the blocks of control flow are lowered only if there are no bounds.
    """
    if not isinstance(program, _Program):
        raise TypeError(f"decompose: program must be a Program, not {type(program).__name__}.")
    if not _composite._is_fwd_prim_enabled():
        return list(src_vars)
    for block in program.blocks if (start_index, end_index) == (0, -1) else program.blocks[:1]:
        span = slice(start_index, None if end_index == -1 else end_index)
        _composite.lower("decompose", block, blacklist, whitelist, span)
    return list(src_vars)
