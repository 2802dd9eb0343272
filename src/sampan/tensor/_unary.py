"""Elementwise functions of one tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from sampan._engine import ops
from sampan._engine.core.dispatch import apply
from sampan._engine.core.op import Op
from sampan._engine.ops import arithmetic, transcendental
from sampan.tensor._calling import api, inplace, named
from sampan.tensor._promotion import floating

if TYPE_CHECKING:
    from sampan.tensor import Tensor


def _unary(op: Op, doc: str) -> Callable[..., Tensor]:
    def function(x: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
        return apply(op, (floating(x),))

    return api(named(function, op.name, doc))


exp = _unary(transcendental.exp, "e to the power x.")
log = _unary(transcendental.log, "The natural logarithm.")
sqrt = _unary(transcendental.sqrt, "The square root.")
tanh = _unary(transcendental.tanh, "The hyperbolic tangent.")
sin = _unary(transcendental.sin, "The sine.")
cos = _unary(transcendental.cos, "The cosine.")
abs = _unary(arithmetic.abs_, "The magnitude.")
