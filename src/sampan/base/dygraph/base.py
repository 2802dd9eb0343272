"""Switching to and from eager mode."""

from __future__ import annotations

import contextlib
from typing import Any

from sampan.autograd import grad, no_grad
from sampan.framework._mode import disable_static as enable_dygraph
from sampan.framework._mode import enable_static as disable_dygraph
from sampan.framework._mode import guard, in_to_static_mode
from sampan.framework._mode import in_dynamic_mode as enabled
from sampan.tensor import Tensor, to_tensor

__all__ = [
    "disable_dygraph", "enable_dygraph", "enabled", "grad", "guard", "in_declarative_mode", "in_to_static_mode",
    "no_grad", "no_grad_", "param_guard", "to_variable",
]  # fmt: skip

no_grad_, in_declarative_mode = no_grad, in_to_static_mode


def param_guard(parameters: Any) -> contextlib.AbstractContextManager[None]:
    """Lets a Program use eager parameters inside the block, which here it always can."""
    return contextlib.nullcontext()


def to_variable(value: Any, name: str | None = None, zero_copy: bool | None = None, dtype: Any = None) -> Tensor:
    """A tensor with a copy of the values, or the tensor that was given."""
    if isinstance(value, Tensor):
        return value
    tensor = to_tensor(value, dtype)
    if name is not None:
        tensor.name = name
    return tensor
