"""Functions that run before and after a layer's forward."""

from __future__ import annotations

import itertools
import warnings
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from sampan._engine.core import errors

if TYPE_CHECKING:
    from sampan.nn.layer.layers import Layer

Hooks: TypeAlias = OrderedDict[int, Callable[..., Any]]
_ids = itertools.count()


class HookRemoveHelper:
    """What registering a hook returns."""

    def __init__(self, hooks: Hooks, hook_id: int) -> None:
        self._hooks_ref, self._hook_id = weakref.ref(hooks), hook_id

    def remove(self) -> None:
        if (hooks := self._hooks_ref()) is not None:
            hooks.pop(self._hook_id, None)

    def __reduce__(self) -> tuple[Any, ...]:
        # A layer that keeps its own handles gives its copy handles on the copy's hooks.
        return HookRemoveHelper, (self._hooks_ref() or OrderedDict(), self._hook_id)


class _WithOptions:
    """A hook that takes the call's keyword arguments too, or that runs even if forward fails."""

    def __init__(self, hook: Callable[..., Any], with_kwargs: bool, always_call: bool) -> None:
        self.hook, self.with_kwargs, self.always_call = hook, with_kwargs, always_call

    def __call__(self, *args: Any) -> Any:
        return self.hook(*args)


def register(
    hooks: Hooks, hook: Callable[..., Any], prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
) -> HookRemoveHelper:
    if not callable(hook):
        raise TypeError(f"a hook must be callable, but got {hook!r:.200}.")
    hook_id = next(number for number in _ids if number not in hooks)  # an unpickled layer brings its own numbers
    hooks[hook_id] = _WithOptions(hook, with_kwargs, always_call) if with_kwargs or always_call else hook
    hooks.move_to_end(hook_id, last=not prepend)
    return HookRemoveHelper(hooks, hook_id)


def _wants_kwargs(hook: Callable[..., Any]) -> bool:
    return isinstance(hook, _WithOptions) and hook.with_kwargs


def _build(layer: Layer, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    for name, parameter in layer._parameters.items():
        if getattr(parameter, "_init_func", None) and parameter._is_waiting():
            raise errors.invalid_argument(
                type(layer).__name__,
                f"{name!r} was made under LazyGuard and has no values yet. Load it, or call its initialize().",
            )
    layer._build_once(*inputs, **kwargs)
    layer._built = True


def call_with_hooks(layer: Layer, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    outputs, called = None, set()

    def run_after(hook_id: int, hook: Callable[..., Any]) -> Any:
        called.add(hook_id)
        result = hook(layer, inputs, kwargs, outputs) if _wants_kwargs(hook) else hook(layer, inputs, outputs)
        return outputs if result is None else result

    try:
        for hook in list(layer._forward_pre_hooks.values()):  # a list, since a hook may remove itself
            if not _wants_kwargs(hook):
                if (result := hook(layer, inputs)) is not None:
                    inputs = result if isinstance(result, tuple) else (result,)
            elif (result := hook(layer, inputs, kwargs)) is not None:
                if not (isinstance(result, tuple) and len(result) == 2):
                    raise RuntimeError(
                        f"a forward pre-hook with_kwargs must return None or (args, kwargs), not {result!r:.200}."
                    )
                inputs, kwargs = result
        if not layer._built:
            _build(layer, inputs, kwargs)
        outputs = layer.forward(*inputs, **kwargs)
        for hook_id, hook in list(layer._forward_post_hooks.items()):
            outputs = run_after(hook_id, hook)
    except Exception:
        for hook_id, hook in list(layer._forward_post_hooks.items()):
            if isinstance(hook, _WithOptions) and hook.always_call and hook_id not in called:
                try:
                    outputs = run_after(hook_id, hook)
                except Exception as error:
                    warnings.warn(f"An always_call hook failed too, after the layer's call: {error!r}", stacklevel=3)
        raise
    return outputs
