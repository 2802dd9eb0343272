"""Adding borders."""

from __future__ import annotations

from typing import Any

from sampan._engine.core.op import composite
from sampan._engine.core.tensor import Number
from sampan._engine.ops.basic import scalar_like
from sampan._engine.ops.shapes import along, concat, expand, subscript


def _border(x: Any, axis: int, width: int, leading: bool, mode: str, value: Number) -> Any:
    shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
    if mode == "constant":
        return expand(scalar_like(x, value=value), shape=shape)
    before, after = {
        "replicate": ((0, 1, 1), (-1, None, 1)),
        "reflect": ((width, 0, -1), (-2, -2 - width, -1)),
        "circular": ((-width, None, 1), (0, width, 1)),
    }[mode]
    return expand(subscript(x, index=along(axis, before if leading else after)), shape=shape)


@composite()
def pad(x: Any, *, widths: tuple[tuple[int, int], ...], mode: str, value: Number) -> Any:
    """`widths` has a (before, after) per axis, and a negative one crops."""
    for axis, (before, after) in enumerate(widths):
        pieces = [subscript(x, index=along(axis, (max(-before, 0), after if after < 0 else None, 1)))]
        if before > 0:
            pieces.insert(0, _border(x, axis, before, True, mode, value))
        if after > 0:
            pieces.append(_border(x, axis, after, False, mode, value))
        if before or after:
            x = concat(*pieces, axis=axis) if len(pieces) > 1 else pieces[0]
    return x
