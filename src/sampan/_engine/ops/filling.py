"""Tensors that repeat or mask the elements of another, in memory of their own."""

from __future__ import annotations

from typing import Any

from sampan._engine.core.op import composite
from sampan._engine.core.types import Shape
from sampan._engine.ops.basic import copy
from sampan._engine.ops.shapes import expand


@composite()
def fill(x: Any, *, shape: Shape) -> Any:
    """x broadcast to a shape. Unlike that of `expand`, the result can be written."""
    return copy(expand(x, shape=shape))


fill.broadcasts = True
fill.derivative(lambda dy: dy)
