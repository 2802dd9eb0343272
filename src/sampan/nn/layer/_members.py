"""Where a layer keeps its parameters, buffers and sublayers.

`Layer.__getattr__` is slow, so it leaves what it finds in the instance's `__dict__`, where the next look-up ends at
once. Programs also edit `layer._parameters` and its like directly, so it is these tables that drop such shortcuts.
"""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

TABLES = ("_parameters", "_sub_layers", "_buffers")


class Members(OrderedDict[str, Any]):
    def __init__(self, items: Any = (), owner: object = None) -> None:
        self._owner = None if owner is None else weakref.ref(owner)  # weak, so that a dropped model is freed at once
        self.shortcuts: set[str] = set()
        super().__init__(items)

    def fetch(self, layer: object, name: str) -> Any:
        """The member, which from now on is found as a plain attribute."""
        member = self[name]
        if self._owner is not None and self._owner() is layer and not hasattr(type(layer), name):
            vars(layer)[name] = member
            self.shortcuts.add(name)
        return member

    def forget(self, *names: str) -> None:
        for name in self.shortcuts.intersection(names):
            self.shortcuts.discard(name)
            if self._owner is not None and (layer := self._owner()) is not None:
                vars(layer).pop(name, None)

    def __setitem__(self, name: str, member: Any) -> None:
        self.forget(name)
        super().__setitem__(name, member)

    def __delitem__(self, name: str) -> None:
        self.forget(name)
        super().__delitem__(name)

    def pop(self, key: str, *default: Any) -> Any:
        self.forget(key)
        return super().pop(key, *default)

    def popitem(self, last: bool = True) -> tuple[str, Any]:
        self.forget(*self.shortcuts)
        return super().popitem(last)

    def clear(self) -> None:
        self.forget(*self.shortcuts)
        super().clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, (), None, None, iter(self.items())


def install(layer: object, table: str, members: Mapping[str, Any]) -> None:
    """Replaces one of a layer's tables."""
    if isinstance(old := vars(layer).get(table), Members):
        old.forget(*old.shortcuts)
    vars(layer)[table] = Members(members, layer)
