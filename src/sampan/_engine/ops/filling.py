"""Tensors that repeat, mask or cut up the elements of another, in memory of their own."""

from __future__ import annotations

from typing import Any

from sampan._engine.core import dtypes
from sampan._engine.core.op import composite
from sampan._engine.core.types import Shape
from sampan._engine.ops.basic import copy, positions, where
from sampan._engine.ops.shapes import expand, split, unbind


@composite()
def fill(x: Any, *, shape: Shape) -> Any:
    """x broadcast to a shape. Unlike that of `expand`, the result can be written."""
    return copy(expand(x, shape=shape))


fill.broadcasts = True
fill.derivative(lambda dy: dy)


@composite()
def triangle(x: Any, *, diagonal: int, lower: bool) -> Any:
    """Each matrix with zeros above or below a diagonal."""
    row, column = (positions(x, axis=x.ndim - back, dtype=dtypes.int64) for back in (2, 1))
    return where(column - row <= diagonal if lower else column - row >= diagonal, x, 0)


@composite(outputs=["*out"])
def split_copies(x: Any, *, sizes: Shape, axis: int) -> Any:
    return [copy(piece) for piece in split(x, sizes=sizes, axis=axis)]


@composite(outputs=["*out"])
def unstack(x: Any, *, axis: int) -> Any:
    return [copy(piece) for piece in unbind(x, axis=axis)]


split_copies.rule, unstack.rule = split.rule, unbind.rule
