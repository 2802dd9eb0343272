"""Ops that take their extents from another tensor when they run, for programs that do not know them beforehand."""

from __future__ import annotations

from typing import Any

from sampan._engine.core import dtypes, graph
from sampan._engine.core.op import composite
from sampan._engine.core.types import TensorType
from sampan._engine.ops.basic import constant
from sampan._engine.ops.filling import fill
from sampan._engine.ops.shapes import stack


@composite(differentiable=False)
def shape_of(like: Any) -> Any:
    """The extents of a tensor that has some, as an int64 vector."""
    return stack(*[graph.emit(constant, value=extent, dtype=dtypes.int64) for extent in like.shape], axis=0)


@composite()
def fill_like(x: Any, like: Any) -> Any:
    """`fill` to the shape of another tensor."""
    return fill(x, shape=like.shape)


fill_like.type_rule(lambda x, like: TensorType(like.shape, x.dtype))
fill_like.broadcasts = True
fill_like.derivative(lambda dy: dy)
