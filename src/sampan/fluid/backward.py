"""Adding gradient ops to a Program."""

from __future__ import annotations

from typing import Any

from sampan.base import backward
from sampan.base._variable import Variable
from sampan.base.backward import gradients
from sampan.base.backward import gradients as calc_gradient

__all__ = ["append_backward", "calc_gradient", "gradients"]


def append_backward(
    loss: Variable, parameter_list: Any = None, no_grad_set: Any = None, callbacks: Any = None, checkpoints: Any = None
) -> list[tuple[Variable, Variable]]:
    """Adds the gradient ops of a loss, and returns a (parameter, gradient) pair for each parameter that gets one."""
    return backward.append_backward(loss, parameter_list, no_grad_set, callbacks, checkpoints)
