"""The gradient that a leaf holds: None, a tensor, row-sparse rows, or zeros that take no memory yet."""

from __future__ import annotations

from typing import Any

from sampan._engine import ops
from sampan._engine.autodiff.sparse import RowSparse, summed
from sampan._engine.autodiff.transfer import moved
from sampan._engine.core import dtypes
from sampan._engine.core.dispatch import apply
from sampan._engine.core.modes import mode
from sampan._engine.core.tensor import Tensor, ghost, wrap
from sampan._engine.core.types import TensorType

WIDENING = -2  # the key of the hook with which amp gathers a leaf's gradient in float32


def gradient_type(leaf: Tensor) -> TensorType:
    widened = leaf._hooks and WIDENING in leaf._hooks and leaf.dtype in dtypes.HALVES
    return TensorType(leaf._type.shape, dtypes.float32) if widened else leaf._type


def lent(gradient: Any) -> Any:
    """A handle on a gradient that someone else also holds, marked so that no leaf takes it over."""
    if gradient._type.strides is None:
        return gradient
    if mode.tracer is not None:
        mode.tracer.notice(gradient)
    handle = wrap(gradient._data, gradient._type)
    handle._storage, handle._chain = gradient._storage, gradient._chain
    if gradient._node is not None:
        handle._node, handle._slot, handle.stop_gradient = gradient._node, gradient._slot, gradient.stop_gradient
    elif not gradient.stop_gradient:  # a leaf is known by its identity, so go by an op
        handle = ops.copy(gradient)
    handle._borrowed = True
    return handle


def owned(gradient: Any) -> Any:
    """The gradient in memory of its own, fit to hand to a user."""
    return apply(ops.copy, (gradient,)) if isinstance(gradient, Tensor) and gradient._borrowed else gradient


def _is_cleared(gradient: Any) -> bool:
    return isinstance(gradient, Tensor) and gradient._borrowed


def accumulate(leaf: Tensor, gradient: Any) -> None:
    if isinstance(gradient, Tensor) and gradient._type.device != leaf._type.device:  # it was a lone number
        gradient = moved(gradient, leaf._type.device)
    while True:  # another thread may add its own gradient while the sum runs without the GIL
        held = leaf._grad
        total = owned(gradient) if held is None or _is_cleared(held) else summed(held, gradient)
        if leaf._grad is held:
            leaf._grad = total
            return


def clear(leaf: Tensor, to_zero: bool) -> None:
    if not to_zero or leaf._grad is None or isinstance(leaf._grad, RowSparse):
        leaf._grad = None
    else:
        leaf._grad = ghost(leaf._type)


def gradient_of(leaf: Tensor) -> Any:
    """The gradient for a user, who may write to it. Code that only reads can take `leaf._grad` as it is."""
    if _is_cleared(leaf._grad):
        leaf._grad = ops.copy(leaf._grad)
    return leaf._grad
