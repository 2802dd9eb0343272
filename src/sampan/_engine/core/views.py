"""Aliasing, and keeping physical layout out of sight.

To a user every tensor that is not a view is contiguous, though its axes may lie in memory in any order. When a view
that the user is entitled to cannot be had in that order, the storage is rearranged and its views are replayed.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine.core import errors, tape, tracing
from sampan._engine.core.devices import DeviceArray
from sampan._engine.core.tensor import OPS, UNSHARED, Chain, Tensor, storage_of, wrap
from sampan._engine.core.types import Shape, TensorType, dense_strides

if TYPE_CHECKING:
    from sampan._engine.core.op import Attrs, Op


def link(view: Tensor, source: Tensor, steps: Chain) -> None:
    """Records that `view` is `source` seen through `steps`."""
    (storage_of(source) if source._storage is UNSHARED else source._storage).join(view)
    view._chain = source._chain + steps
    if (constant := source.stop_gradient) or tape.mode.recording:
        base = source._base
        follows = base is not None and (base.stop_gradient if constant else source._node is not None)
        view._base = base if follows else source


def detach(tensor: Tensor) -> Any:
    """An alias with no history."""
    if (tracer := tape.mode.tracer) is not None:
        if tensor._type.strides is None:  # a variable of a Program
            return OPS["stop_gradient"](tensor)
        tracer.notice(tensor)
    alias = wrap(tensor._data, tensor._type)
    alias._chain = tensor._chain
    (storage_of(tensor) if tensor._storage is UNSHARED else tensor._storage).join(alias)
    return alias


def rebind(tensor: Tensor, source: Tensor) -> None:
    """Makes `tensor` an alias of `source`, whose shape and element type may differ. Its history stays."""
    if tape.mode.tracer is not None:
        tape.mode.tracer.rehoused(tensor, source)
    storage = storage_of(source)
    # Whoever saved the tensor compares versions, and must find that it changed.
    storage.version = max(storage.version, tensor._storage.version + 1)
    if tensor._storage is not UNSHARED:
        for member in tensor._storage.living():
            if member._base is tensor:
                member._base = None
    tensor._data, tensor._type, tensor._chain, tensor._base = source._data, source._type, source._chain, None
    storage.join(tensor)


def replay(array: Any, chain: Chain) -> Any:
    for op, attrs in chain:
        assert op.evaluate is not None
        array = array.viewed(op, attrs) if type(array) is DeviceArray else op.evaluate(array, **dict(attrs))
    return array


def identity(tensor: Tensor) -> tuple[int, TensorType]:
    """Equal for living tensors that are handles on one array."""
    return id(tensor._data), tensor._type


def may_overlap(a: Tensor, b: Tensor) -> bool:
    """Whether their memory may overlap. It reads no values, so no tracer hears of it."""
    return bool(np.may_share_memory(a._data, b._data))


def is_hidden(tensor: Tensor) -> bool:
    """Whether the tensor's physical strides may differ from those that a user must see."""
    storage = tensor._storage
    if storage is UNSHARED:
        return not tensor._type.contiguous
    return not (storage.pinned or storage.root.flags.c_contiguous)


def _restrided(type_: TensorType, op: Op, attrs: Attrs) -> TensorType | None:
    assert op.restride is not None
    (result,) = op.infer((type_,), attrs)
    placed = op.restride(type_, **dict(attrs))
    return None if placed is None or result is None else TensorType(result.shape, result.dtype, placed[0])


def logical_type(tensor: Tensor) -> TensorType:
    """The tensor's type with the strides that a user sees."""
    if not is_hidden(tensor):
        return tensor._type
    type_: Any = TensorType.of(tensor._storage.root).dense() if tensor._chain else tensor._type.dense()
    for op, attrs in tensor._chain:
        type_ = _restrided(type_, op, attrs)
    return type_


def may_view(tensor: Tensor, op: Op, attrs: Attrs) -> bool:
    """Whether, as a user sees the tensor, this view op aliases it rather than copying."""
    return _restrided(logical_type(tensor), op, attrs) is not None


def rearrange(tensor: Tensor, order: Sequence[int] | None = None) -> None:
    """Moves a tensor's storage so that its axes lie in `order` (by default C order). Users cannot tell."""
    storage = storage_of(tensor)
    root = wrap(storage.root, TensorType.of(storage.root))
    order = tuple(range(root.ndim) if order is None else order)
    with tracing.using(None) as tracer:
        moved = OPS["arranged"](root, order=order)._data
    if tracer is not None:
        tracer.moved(storage.root, moved)
    storage.root = moved
    for member in storage.living():
        data = replay(moved, member._chain)
        type_ = TensorType.of(data)
        member._data, member._type = data, type_


def prefer_order(tensor: Tensor, order: Shape) -> None:
    """Gives a long-lived tensor the layout that its kernels like, unless something else depends on the present one."""
    if tensor._type.strides in (None, dense_strides(tensor._type.shape, order)) or tensor._chain:
        return
    storage = storage_of(tensor)
    if not storage.pinned and not any(member._chain for member in storage.living()):
        rearrange(tensor, order)


def pin(tensor: Tensor) -> Any:
    """The tensor's memory, laid out as a user sees it and fixed there, for sharing with another library."""
    tracing.refuse("shares a tensor's memory with another library")
    if tensor._type.strides is None:
        tensor._read()  # raises, since there is no memory
    if is_hidden(tensor):
        rearrange(tensor)
    storage_of(tensor).pinned = True
    return tensor._data


def check_writable(call: str, type_: TensorType) -> None:
    """Refuses a target in which several elements are one place in memory."""
    reach = 0
    assert type_.strides is not None
    for stride, extent in sorted(zip(map(abs, type_.strides), type_.shape, strict=True)):
        if extent > 1 and type_.size:
            if stride <= reach:
                raise errors.invalid_argument(
                    call, f"elements of this {type_} tensor share memory, so it cannot be written. Write to a clone()."
                )
            reach += stride * (extent - 1)
