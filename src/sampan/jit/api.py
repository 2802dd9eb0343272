"""`to_static` and its switches."""

from __future__ import annotations

import functools
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from sampan._checks import Arguments
from sampan._engine.core.modes import mode
from sampan.framework import _numerics
from sampan.jit._compiled import Compiled
from sampan.jit._spec import check_arguments
from sampan.nn.layer.layers import Layer
from sampan.tensor import Tensor, to_tensor

__all__ = ["enable_to_static", "ignore_module", "not_to_static", "to_static"]

_F = TypeVar("_F")
_enabled = True
# What an export does not rewrite.
_left_alone: weakref.WeakSet[Any] = weakref.WeakSet()
_ignored_modules: set[str] = set()


def enable_to_static(enable_to_static_bool: bool) -> None:
    """With False, every compiled function runs eagerly."""
    global _enabled
    Arguments("enable_to_static").flag("enable_to_static_bool", enable_to_static_bool, TypeError)
    _enabled = enable_to_static_bool


class _Methods(dict[Any, Any]):
    """An instance's compiled methods. A copy of the instance starts with none."""

    instance: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Methods, ()


def _outline(value: Any) -> Any:
    """With types in place of tensors, so that it keeps none alive."""
    if isinstance(value, Tensor):
        return value._type
    if type(value) in (list, tuple):
        return type(value)(map(_outline, value))
    return {key: _outline(item) for key, item in value.items()} if type(value) is dict else value


class _StaticFunction:
    """Calls a function, or a compiled graph that does the same."""

    _latest: Any = None  # the outline of the last call's arguments, for an export that is given no input_spec

    def __init__(self, function: Callable[..., Any], input_spec: Sequence[Any] | None, sequential: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._input_spec, self._sequential = function, input_spec, sequential
        self._name = getattr(function, "__qualname__", type(function).__name__)
        self._compiled = Compiled(function, self._name, sequential)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not _enabled:
            return self._function(*args, **kwargs)
        args = tuple([to_tensor(x) if type(x) is np.ndarray else x for x in args])
        kwargs = {name: to_tensor(x) if type(x) is np.ndarray else x for name, x in kwargs.items()}
        if mode.tracer is not None:  # an enclosing function, or a Program, takes these ops into its own graph
            return self._function(*args, **kwargs)
        if mode.packer is not None:  # what is saved must not depend on whether a recording exists yet
            return self._function(*args, **kwargs)
        if _numerics.is_on():  # a graph would hide the op at fault
            return self._function(*args, **kwargs)
        if self._input_spec is not None:
            check_arguments(self._name, self._input_spec, args)
        else:
            self._latest = _outline(args), _outline(kwargs) if kwargs else kwargs
        return self._compiled(args, kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """As a method, it keeps separate graphs for each instance, which go when the instance does."""
        if instance is None:
            return self
        if not hasattr(instance, "__dict__"):
            return types.MethodType(self, instance)
        methods = vars(instance).get("_static_methods")
        # A shallow copy of an instance comes with the methods of the original.
        if methods is None or methods.instance is not instance:
            methods = vars(instance)["_static_methods"] = _Methods()
        if self not in methods:
            bound = types.MethodType(self._function, instance)
            methods.instance, methods[self] = instance, _StaticFunction(bound, self._input_spec, self._sequential)
        return methods[self]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with no graphs."""
        return _StaticFunction, (self._function, self._input_spec, self._sequential)

    @property
    def dygraph_function(self) -> Callable[..., Any]:
        return self._function

    def rollback(self) -> Callable[..., Any]:
        """The original function. A layer goes back to calling it."""
        layer = getattr(self._function, "__self__", None)
        if isinstance(layer, Layer) and vars(layer).get("forward") is self:
            layer.forward = self._function
        return self._function


def to_static(
    function: Any = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: Any = None,
    backend: Any = "CINN",
    **kwargs: Any,
) -> Any:
    """Compiles a function, a method, a layer or a whole training step. It always does what the original would.

    `backend` and `full_graph` are tuning hints: what cannot be compiled runs eagerly, with a warning.
    """
    if kwargs.pop("property", False):
        raise NotImplementedError(
            "to_static: property=True is not supported: an export holds only programs and weights."
        )
    kwargs.pop("full_graph", None)
    if kwargs:
        raise TypeError(f"to_static: unexpected arguments {sorted(kwargs)}.")
    check = Arguments("to_static").require
    check(input_spec is None or isinstance(input_spec, list | tuple), "input_spec", input_spec, "a list", TypeError)
    ok = build_strategy is None or hasattr(build_strategy, "sequential_run")
    check(ok, "build_strategy", build_strategy, "a paddle.static.BuildStrategy", TypeError)
    sequential = any(getattr(build_strategy, name, False) for name in ("sequential_run", "force_sequential_run"))

    def decorate(target: Any) -> Any:
        check(callable(target), "function", target, "a function or a Layer", TypeError)
        original = target.forward if isinstance(target, Layer) else target
        original = original.dygraph_function if isinstance(original, _StaticFunction) else original
        static = _StaticFunction(original, input_spec, sequential)
        if not isinstance(target, Layer):
            return static
        target.forward = static
        return target

    return decorate if function is None else decorate(function)


def not_to_static(func: _F | None = None) -> Any:
    """Keeps a function's source as it is. Only an export rewrites any."""
    if isinstance(function := getattr(func, "__func__", func), types.FunctionType):
        _left_alone.add(function)
    return not_to_static if func is None else func


def ignore_module(modules: list[types.ModuleType]) -> None:
    """Keeps the source of these modules as it is in an export. `to_static` rewrites none."""
    ok = isinstance(modules, list | tuple) and all(isinstance(module, types.ModuleType) for module in modules)
    Arguments("ignore_module").require(ok, "modules", modules, "a list of modules", TypeError)
    _ignored_modules.update(module.__name__ for module in modules)


def set_verbosity(level: int = 0, also_to_stdout: bool = False) -> None:
    """How much to log about the rewriting of source, about which nothing is logged."""
    Arguments("set_verbosity").require(isinstance(level, int | None), "level", level, "an integer", TypeError)


def set_code_level(level: int = 100, also_to_stdout: bool = False) -> None:
    """Which stage of rewritten source to log. None is logged; SAMPAN_DUMP=graphs prints what is compiled."""
    Arguments("set_code_level").require(isinstance(level, int | None), "level", level, "an integer", TypeError)
