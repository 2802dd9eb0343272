"""Making `import torch` give Paddle's API, for code that was written for PyTorch."""

from __future__ import annotations

import contextlib
import importlib
import importlib.abc
import importlib.machinery
import sys
import types
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from sampan._engine.core import errors

__all__ = ["disable_torch_proxy", "enable_torch_proxy", "use_torch_proxy_guard"]


def _counterpart(name: str) -> str:
    return "sampan" + name.removeprefix("torch")


def _is_torch(name: str) -> bool:
    return name.partition(".")[0] == "torch"


class _Proxy(types.ModuleType):
    """Looks a name up in the matching module of `paddle.compat`, and then in Paddle's own."""

    def __getattr__(self, name: str) -> Any:
        with contextlib.suppress(ImportError):
            compat = importlib.import_module("sampan.compat" + self.__name__.removeprefix("torch"))
            if name in compat.__all__:
                return getattr(compat, name)
        source = importlib.import_module(_counterpart(self.__name__))
        value = getattr(source, name)
        if (
            isinstance(value, types.ModuleType)
            and value.__name__ == f"{source.__name__}.{name}"
            and not callable(value)
        ):
            value = _Proxy(f"{self.__name__}.{name}")
            setattr(self, name, value)
        return value

    def __dir__(self) -> Iterable[str]:
        return dir(importlib.import_module(_counterpart(self.__name__)))


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, fullname: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if not _is_torch(fullname):
            return None
        try:
            importlib.import_module(_counterpart(fullname))
        except ModuleNotFoundError:
            return None
        return importlib.machinery.ModuleSpec(fullname, self, is_package=True)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        return _Proxy(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        """A proxy has no code of its own."""


_finder = _Finder()
_displaced: dict[str, types.ModuleType] = {}  # the real PyTorch, if it had been imported


def _take_torch() -> dict[str, types.ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if _is_torch(name)}


def _refuse(call: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            problem = f"{name} is not supported. Put the imports inside `with paddle.use_compat_guard():` instead."
            raise errors.unimplemented(call, problem)


def enable_torch_proxy(
    *, scope: Any = None, blocked_modules: Any = None, backend: str = "torch", silent: bool = False
) -> None:
    """Makes every later `import torch` in this process give Paddle's API. It is always `silent`."""
    if backend != "torch":
        raise AssertionError(f"enable_compat: the only backend is 'torch', but this is {backend!r}.")
    _refuse("enable_compat", scope=scope, blocked_modules=blocked_modules)
    if _finder not in sys.meta_path:
        _displaced.update(_take_torch())
        sys.meta_path.insert(0, _finder)


def disable_torch_proxy() -> None:
    """Undoes `enable_torch_proxy`. Modules that have imported the proxy keep it."""
    if _finder not in sys.meta_path:
        warnings.warn("disable_compat: the proxy is not enabled.", stacklevel=2)
        return
    sys.meta_path.remove(_finder)
    _take_torch()
    sys.modules.update(_displaced)
    _displaced.clear()


def _switch(enable: bool) -> None:
    if enable != (_finder in sys.meta_path):
        enable_torch_proxy() if enable else disable_torch_proxy()


@contextlib.contextmanager
def use_torch_proxy_guard(*, enable: bool = True, scope: Any = None, silent: bool = False) -> Iterator[None]:
    """Turns the proxy on or off for a block."""
    _refuse("use_compat_guard", scope=scope)
    before = _finder in sys.meta_path
    _switch(bool(enable))
    try:
        yield
    finally:
        _switch(before)


enable_compat, disable_compat, use_compat_guard = enable_torch_proxy, disable_torch_proxy, use_torch_proxy_guard
