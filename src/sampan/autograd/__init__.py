"""Automatic differentiation."""

from sampan.autograd._jacobians import hessian, jacobian
from sampan.autograd._modes import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from sampan.autograd._passes import backward, grad
from sampan.autograd._pylayer import PyLayer, PyLayerContext
from sampan.autograd._saving import saved_tensors_hooks

Function = PyLayer

__all__ = [
    "Function", "PyLayer", "PyLayerContext", "backward", "enable_grad", "grad", "hessian", "is_grad_enabled",
    "jacobian", "no_grad", "saved_tensors_hooks", "set_grad_enabled",
]  # fmt: skip
