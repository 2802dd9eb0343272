"""Automatic differentiation."""

from sampan.autograd._modes import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from sampan.autograd._passes import backward, grad

__all__ = ["backward", "enable_grad", "grad", "is_grad_enabled", "no_grad", "set_grad_enabled"]
