"""Functions that see, and may replace, a tensor's gradient on its way back."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from typing import Any

from sampan._engine import ops
from sampan._engine.autodiff import leaves
from sampan._engine.core import errors
from sampan._engine.core.tensor import Tensor
from sampan._engine.core.types import TensorType

Hooks = dict[int, Callable[[Any], Any]]
_RETAINER = -1  # the key of the hook behind retain_grads
_keys = itertools.count()


class TensorHookRemoveHelper:
    """The handle of a hook."""

    def __init__(self, hooks: Hooks, key: int) -> None:
        self._hooks, self._key = hooks, key

    def remove(self) -> bool:
        """Removes the hook, and says whether it was still there."""
        return self._hooks.pop(self._key, None) is not None


def as_gradient(call: str, gradient: Any, type_: TensorType) -> Any:
    """What a user's function returned, checked and cast to be the gradient of a tensor of the given type."""
    if not isinstance(gradient, Tensor) or gradient._type.shape != type_.shape:
        got = gradient._type if isinstance(gradient, Tensor) else type(gradient).__name__
        raise errors.invalid_argument(
            call, f"the gradient of a {type_} tensor must be a Tensor of that shape or None, but is {got}."
        )
    return gradient if gradient.dtype is type_.dtype else ops.cast(gradient, dtype=type_.dtype)


def _hooks_of(tensor: Tensor) -> Hooks:
    if (node := tensor._node) is None:
        tensor._hooks = {} if tensor._hooks is None else tensor._hooks
        return tensor._hooks
    node.hooks = node.hooks or {}
    return node.hooks.setdefault(tensor._slot, {})


def register(tensor: Tensor, hook: Callable[[Any], Any]) -> TensorHookRemoveHelper:
    if tensor.stop_gradient:
        raise RuntimeError("register_hook: a tensor with stop_gradient=True gets no gradient to hook.")
    if not callable(hook):
        raise errors.invalid_type("register_hook", f"the hook must be callable, but is {hook!r:.80}.")

    def checked(gradient: Any) -> Any:
        type_ = gradient._type
        result = hook(gradient)
        return None if result is None else as_gradient("register_hook", result, type_)

    hooks, key = _hooks_of(tensor), next(_keys)
    hooks[key] = checked
    if _RETAINER in hooks:  # what is retained is the gradient after every hook
        hooks[_RETAINER] = hooks.pop(_RETAINER)
    return TensorHookRemoveHelper(hooks, key)


def retain(tensor: Tensor) -> None:
    reference = weakref.ref(tensor)

    def keep(gradient: Any) -> None:
        if (kept := reference()) is not None:
            leaves.accumulate(kept, leaves.lent(gradient))

    if tensor._node is not None:
        _hooks_of(tensor)[_RETAINER] = keep
