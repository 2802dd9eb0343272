"""Derivatives of functions, forward mode, and gradients as primitives."""

from sampan.incubate.autograd import primapi as primapi
from sampan.incubate.autograd.functional import Hessian, Jacobian, jvp, vjp
from sampan.incubate.autograd.primapi import forward_grad, grad
from sampan.incubate.autograd.utils import disable_prim, enable_prim
from sampan.incubate.autograd.utils import prim2orig as prim2orig
from sampan.incubate.autograd.utils import prim_enabled as prim_enabled

__all__ = ["Hessian", "Jacobian", "disable_prim", "enable_prim", "forward_grad", "grad", "jvp", "vjp"]
