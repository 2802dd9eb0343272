"""Where the values of persistable variables live between runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from sampan._checks import Arguments
from sampan.tensor._dense import DenseTensor as DenseTensor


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

    def drop_kids(self) -> None:
        """There is nothing to do: a scope does not keep its children alive."""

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
