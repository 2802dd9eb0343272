"""Where the values of persistable variables live between runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine.core import errors, tracing
from sampan.framework._places import PlaceLike, as_place
from sampan.tensor import to_tensor


class DenseTensor:
    """One entry of a scope. It is also what `get_tensor()` gives: read it with `np.array`, and write it with `set`."""

    def __init__(self, tensor: Any = None) -> None:
        self._tensor = tensor

    def get_tensor(self) -> DenseTensor:
        return self

    def _is_initialized(self) -> bool:
        return self._tensor is not None

    def _held(self) -> Any:
        if self._tensor is None:
            raise errors.precondition_not_met("get_tensor", "it holds no value yet. Give it one with set().")
        return self._tensor

    def _dtype(self) -> Any:
        return self._held().dtype

    def shape(self) -> list[int]:
        return [] if self._tensor is None else list(self._tensor.shape)

    def set(self, array: Any, place: PlaceLike | None = None, zero_copy: bool = False) -> None:
        as_place("set", place)
        with tracing.using(None):
            self._tensor = to_tensor(array._held() if isinstance(array, DenseTensor) else array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._held().__array__(dtype)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """It is saved as a plain array."""
        return np.asarray(self).__reduce__()

    def __repr__(self) -> str:
        return f"DenseTensor({'' if self._tensor is None else self._tensor.numpy()})"


class Scope:
    """Values by name. A scope made by `new_scope` also sees those of its parent."""

    def __init__(self) -> None:
        self._entries: dict[str, DenseTensor] = {}
        self._parent: Scope | None = None

    def var(self, name: str) -> DenseTensor:
        """This scope's own entry of that name, which is made if need be."""
        return self._entries.get(name) or self._entries.setdefault(name, DenseTensor())

    def find_var(self, name: str) -> DenseTensor | None:
        found = self._entries.get(name)
        return self._parent.find_var(name) if found is None and self._parent is not None else found

    def local_var_names(self) -> list[str]:
        return list(self._entries)

    def size(self) -> int:
        return len(self._entries)

    def erase(self, names: Iterable[str]) -> None:
        for name in names:
            self._entries.pop(name, None)

    def new_scope(self) -> Scope:
        child = Scope()
        child._parent = self
        return child


_current = Scope()


def global_scope() -> Scope:
    """The scope that an executor uses unless it is given another."""
    return _current


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Makes `scope` the global scope inside the block."""
    global _current
    Arguments("scope_guard").require(isinstance(scope, Scope), "scope", scope, "a Scope", TypeError)
    previous, _current = _current, scope
    try:
        yield
    finally:
        _current = previous
