"""Writing into a tensor, and what that does to its history and to that of its views."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan._engine import ops
from sampan._engine.autodiff.gradients import record
from sampan._engine.autodiff.transfer import moved
from sampan._engine.core import errors, graph, tape, types, views
from sampan._engine.core.dispatch import apply
from sampan._engine.core.op import Op
from sampan._engine.core.tensor import Storage, Tensor, storage_of


def overwrite(call: str, target: Tensor, value: Tensor) -> None:
    """Copies `value`, which has the target's dtype and broadcasts to its shape, into the target's memory."""
    shape, given = target._type.shape, value._type.shape
    fits = given in (shape, ()) or types.broadcast_shapes(call, shape, given) == shape
    if value._type.dtype is not target._type.dtype or not fits:
        raise errors.invalid_argument(
            call, f"a {value._type} result cannot be stored in a {target._type} tensor. Use the out-of-place form."
        )
    if target._type.strides is None or value._type.strides is None:  # a Program has no memory to share, and no tape
        ops.assign(target, value)
        return
    if value._type.device != target._type.device and (value._type.device is not None or value._type.size > 1):
        value = moved(value, target._type.device)
    base = _owner(target)
    tracked = not (base.stop_gradient and value.stop_gradient) and tape.mode.recording and target.dtype.inexact
    if tracked:
        _refuse_leaf(call, base)
    if not value._literal and np.may_share_memory(target._data, value._data):
        value = ops.copy(value)
    announce(target)
    apply(ops.assign, (target, value))
    if tracked:
        rewrite_history(call, target, value)


def announce(target: Tensor) -> None:
    """Comes just before a write. The tape copies what it has on loan, and will refuse the rest."""
    storage = storage_of(target)
    if storage.on_loan:
        for alias in [member for member in storage.living() if member._taped]:
            with tape.recording(True):
                vars(alias).update(vars(ops.copy(alias)), _chain=(), _taped=False)
            Storage(alias._data).join(alias)
            alias._storage.version = storage.version
        storage.on_loan = False


def rewrite_history(call: str, target: Tensor, value: Tensor) -> None:
    """Records that the target's memory now holds `value`, for the target, its base and their other views."""
    base = _owner(target)
    _refuse_leaf(call, base)
    depth = len(base._chain)
    record(ops.replace_view, (("chain", target._chain[depth:]),), (base, value), (base,), None)
    for member in base._storage.living():
        if member is not base and _owner(member) is base:
            fresh = base
            for op, attrs in member._chain[depth:]:
                fresh = apply(op, (fresh,), attrs)
            member.stop_gradient = member.stop_gradient and member._node is not None  # the user's choice stands
            member._node, member._slot = fresh._node, fresh._slot


def _refuse_leaf(call: str, tensor: Tensor) -> None:
    if tensor._node is None and not tensor.stop_gradient:
        raise errors.invalid_argument(
            call,
            f"a leaf {tensor._type} tensor with stop_gradient=False, or a view of one, can't use inplace strategy. "
            "Change it under paddle.no_grad(), or change a clone().",
        )


def is_constant(tensor: Tensor) -> bool:
    """Whether writing constants into the tensor changes no history."""
    return _owner(tensor).stop_gradient


def _owner(tensor: Tensor) -> Tensor:
    """The tensor whose history covers this one: its base, unless the view has been made a leaf of its own."""
    is_leaf = tensor._node is None and not tensor.stop_gradient
    return tensor if tensor._base is None or is_leaf else tensor._base


def update(call: str, target: Tensor, function: Callable[..., Tensor], *others: Any) -> None:
    """Replaces the target's values by `function(target, *others)`. A result of another dtype needs new memory."""
    if graph.is_symbolic(target) and tape.mode.tracer is not None:
        tape.mode.tracer.update(target, function(target, *others))
        return
    operands = (target, *others)
    if tape.mode.recording and [x for x in operands if isinstance(x, Tensor) and not x.stop_gradient]:
        # The gradient may need the values that are about to be lost.
        shares = [
            x is target or (isinstance(x, Tensor) and np.may_share_memory(x._data, target._data)) for x in operands
        ]
        operands = tuple(ops.copy(x) if shared else x for x, shared in zip(operands, shares, strict=True))
    result = function(*operands)
    if result.dtype is target.dtype or result._type.shape != target._type.shape:
        overwrite(call, target, result)
    else:
        retype(call, target, lambda _: result)


def update_in_one_pass(op: Op, target: Tensor, *others: Tensor) -> bool:
    """`update` by an elementwise op, with no temporary. It declines all but plain floats that have no history."""
    type_, recording = target._type, tape.mode.recording
    if tape.mode.tracer is not None or tape.mode.autocast is not None or type_.dtype.kind != "f":
        return False
    if type_.device is not None or (recording and not (target.stop_gradient and is_constant(target))):
        return False
    for other in others:
        if other._type.dtype is not type_.dtype or other._type.device is not None:
            return False
        if not other._literal and (
            other._type.shape != type_.shape
            or (recording and not other.stop_gradient)
            or np.may_share_memory(target._data, other._data)
        ):
            return False
    announce(target)
    apply(_updating(op), (target, *others))
    return True


@functools.cache
def _updating(op: Op) -> Op:
    variant = Op(f"{op.name}_", op.inputs, op.inputs[:1])
    variant.body, variant.updates, variant.differentiable = op, (0,), False
    return variant


def retype(call: str, target: Tensor, function: Callable[[Tensor], Tensor]) -> None:
    """Turns the target into `function(target)`, which may be a view of it or have another shape or dtype."""
    if graph.is_symbolic(target) and tape.mode.tracer is not None:
        tape.mode.tracer.rebind(target, function(target))
        return
    if tape.mode.recording:
        _refuse_leaf(call, target)
    former = views.detach(target)  # carries on as what the target was, for its views and its history
    former._base, former._node, former._slot = target._base, target._node, target._slot
    former.stop_gradient = target.stop_gradient or target._node is None
    with tape.recording(tape.mode.recording or not former.stop_gradient):  # a history must fit the new shape
        result = function(former)
    for member in target._storage.living():
        if member._base is target:
            member._base = former
    views.rebind(target, result)
    target._base, target._grad = result._base, None
    if target._node is not None or result._node is not None:
        target._node, target._slot, target.stop_gradient = result._node, result._slot, result.stop_gradient
