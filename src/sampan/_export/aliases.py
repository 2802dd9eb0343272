"""Writes to views. A program's variables share no memory, so each alias of a changed tensor gets a new value."""

from __future__ import annotations

import weakref
from typing import Any

from sampan._engine import ops
from sampan._engine.core.op import Attrs, Op


def link(view: Any, base: Any, op: Op, attrs: Attrs) -> None:
    """Notes a result that in eager mode shares its operand's memory. A reshape of a slice or a transpose may not."""
    if op in (ops.subscript, ops.transpose) or (op is ops.reshape and (not base._origin or base._origin[1] is op)):
        view._origin = base, op, attrs
        vars(base).setdefault("_views", []).append(weakref.ref(view))


def _views(base: Any) -> list[Any]:
    living = [view for reference in vars(base).get("_views", ()) if (view := reference()) is not None]
    return [view for view in living if view._origin]


def unlink(tensor: Any) -> None:
    for each in (tensor, *_views(tensor)):
        each._origin = None


def write(tracer: Any, target: Any, value: Any, cause: Any = None) -> None:
    """Changes the target, the tensor that it is a view of, and their other views. `cause` has changed already."""
    tracer.repoint(target, value)
    if target._origin and target._origin[0] is not cause:
        base, op, attrs = target._origin
        write(tracer, base, ops.replace_view(base, target, chain=((op, attrs),)), target)
    for view in _views(target):
        if view is not cause and tracer.writer.sees(view._value):
            write(tracer, view, tracer.apply(view._origin[1], (target,), view._origin[2]), target)
