"""Writing into a tensor, and what that does to its history and to that of its views."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sampan._engine import ops
from sampan._engine.autodiff.gradients import record
from sampan._engine.core import errors, tape, types
from sampan._engine.core.dispatch import apply
from sampan._engine.core.tensor import Tensor


def overwrite(call: str, target: Tensor, value: Tensor) -> None:
    """Copies `value`, which has the target's dtype and broadcasts to its shape, into the target's memory."""
    shape = target._type.shape
    if value.dtype is not target.dtype or types.broadcast_shapes(call, shape, value._type.shape) != shape:
        raise errors.invalid_argument(
            call, f"a {value._type} result cannot be stored in a {target._type} tensor. Use the out-of-place form."
        )
    base = _owner(target)
    tracked = tape.mode.recording and target.dtype.inexact and not (base.stop_gradient and value.stop_gradient)
    if tracked and base._node is None and not base.stop_gradient:
        raise errors.invalid_argument(
            call,
            f"a leaf {base._type} tensor with stop_gradient=False, or a view of one, can't use inplace strategy. "
            "Change it under paddle.no_grad(), or change a clone().",
        )
    if np.may_share_memory(target._data, value._data):
        value = ops.copy(value)
    ops.assign(target, value)
    if not tracked:
        return

    depth = len(base._chain)
    record(ops.replace_view, (("chain", target._chain[depth:]),), (base, value), (base,), None)
    for member in base._storage.living():
        if member is not base and _owner(member) is base:
            fresh = base
            for op, attrs in member._chain[depth:]:
                fresh = apply(op, (fresh,), attrs)
            member._node, member._slot, member.stop_gradient = fresh._node, fresh._slot, False


def _owner(tensor: Tensor) -> Tensor:
    """The tensor whose history covers this one: its base, unless the view has been made a leaf of its own."""
    is_leaf = tensor._node is None and not tensor.stop_gradient
    return tensor if tensor._base is None or is_leaf else tensor._base


def update(call: str, target: Tensor, function: Callable[..., Tensor], *others: Any) -> None:
    """Replaces the target's values by `function(target, *others)`."""
    operands = (target, *others)
    if tape.mode.recording and any(isinstance(x, Tensor) and not x.stop_gradient for x in operands):
        # The gradient may need the values that are about to be lost.
        shares = [isinstance(x, Tensor) and np.may_share_memory(x._data, target._data) for x in operands]
        operands = tuple(ops.copy(x) if shared else x for x, shared in zip(operands, shares, strict=True))
    overwrite(call, target, function(*operands))
