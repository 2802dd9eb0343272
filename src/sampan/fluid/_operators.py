"""Python's operators on the variables of a Program that fluid builds, as Paddle 1.x had them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from numbers import Real
from typing import Any

from sampan import tensor, version
from sampan.base._program import Program
from sampan.tensor import Tensor


def _apply(name: str, usual: Callable[..., Any], x: Tensor, *others: Any) -> Any:
    """Sampan's own code means the same in every Program."""
    if sys._getframe(1).f_globals.get("__name__", "").startswith("sampan."):
        return usual(*others)
    if not others:  # `if mask:` asks whether there is one
        return True
    y = others[0]
    if isinstance(y, Tensor) and y.dtype is not x.dtype:
        y = y.astype(x.dtype)
    elif x.dtype.kind == "i" and isinstance(y, Real) and float(y).is_integer():
        y = int(y)  # type: ignore[call-overload]
    if x.dtype.kind != "i" or not isinstance(y, Tensor | int) or name not in ("truediv", "floordiv", "mod"):
        return usual(y)
    quotient = tensor.divide(x, y if isinstance(y, Tensor) else tensor.full([], y, x.dtype), rounding_mode="trunc")
    return x - quotient * y if name == "mod" else quotient


def adopt(program: Program) -> None:
    """A script that has named a 2.x release gets that one's operators."""
    if str(version.major) != "2":
        program._operators = _apply
