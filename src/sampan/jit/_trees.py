"""Arguments and results as a hashable outline and the tensors in it."""

from __future__ import annotations

import abc
import dataclasses
import enum
from collections import OrderedDict
from collections.abc import Container, Iterable, Sequence
from types import MethodType, SimpleNamespace
from typing import Any, Generic

import numpy as np

from sampan._engine.core.dtypes import DType
from sampan._engine.core.tensor import Tensor
from sampan.jit._vocabulary import origin_of_class
from sampan.tensor._size import ElementCount, Size

_PLAIN = frozenset({bool, int, str, bytes, range, type(None), type(...), DType, ElementCount})
_RECORD_BASES = (OrderedDict, dict, SimpleNamespace, object)
_FIELDS: dict[type, tuple[str, ...]] = {slice: ("start", "stop", "step"), MethodType: ("__func__", "__self__")}


class Same:
    """An object that is known by its identity."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.value is self.value


def is_plain(value: Any) -> bool:
    return type(value) in _PLAIN or isinstance(value, float | complex | np.generic | enum.Enum | np.dtype)


def pairs_of(mapping: Any) -> Any:
    """A dict's items, whatever a subclass makes of `items()`."""
    return (OrderedDict if isinstance(mapping, OrderedDict) else dict).items(mapping)


def _is_record(value: Any) -> bool:
    """Whether an object is no more than its class, its attributes and, for a dict, its items."""
    return hasattr(value, "__dict__") and all(
        base in (*_RECORD_BASES, abc.ABC, Generic)
        or (origin_of_class(base) == "user" and vars(base).keys().isdisjoint(("__new__", "__slots__", "__del__")))
        for base in type(value).__mro__
    )


def _is_batch(value: Any) -> bool:
    """Whether an argument is a bundle of tensors, such as a caller makes anew for every call."""
    if not (isinstance(value, dict | SimpleNamespace) or dataclasses.is_dataclass(value)) or not _is_record(value):
        return False
    pairs = (*vars(value).items(), *(pairs_of(value) if isinstance(value, dict) else ()))
    return any(isinstance(item, Tensor) for _, item in pairs)


class Tree:
    """Takes values apart. For results, `given` are the arguments' containers and `old` the ids of other objects."""

    def __init__(self, given: Sequence[Any] = (), old: Container[int] | None = None) -> None:
        self.tensors: list[Tensor] = []
        self.objects: list[Any] = []  # what is known by identity
        self.containers = list(given)  # the mutable ones, where a second sighting must stay the same object
        self._old = old
        self._seen: dict[int, Any] = {id(x): ("again", at) for at, x in enumerate(given)} if given else {}

    def outline(self, value: Any) -> Any:
        if (seen := self._seen.get(id(value))) is not None:
            return seen
        kind = type(value)
        if isinstance(value, Tensor):
            position = self._seen[id(value)] = len(self.tensors)
            self.tensors.append(value)
            return position
        if kind is tuple:
            return "tuple", kind, tuple(map(self.outline, value))
        if is_plain(value):  # by its spelling where == misleads: for zeros of either sign, and for NaN
            odd = kind not in _PLAIN and (value == 0 or value != value)
            return "plain", kind, (_Spelling(value) if odd else value)
        if self._old is None or id(value) not in self._old:
            if kind in _FIELDS:
                return "fields", kind, self._each(getattr(value, name) for name in _FIELDS[kind])
            if isinstance(value, tuple) and hasattr(kind, "_fields"):
                self.objects.append(kind)
                return "tuple", kind, self._each(value)
            if kind in (list, Size, dict, OrderedDict):
                return self._container(value, ())
            if _is_batch(value) if self._old is None else _is_record(value):
                self.objects.append(kind)
                return self._container(value, vars(value).items())
        self.objects.append(value)
        return "object", Same(value)

    def _each(self, values: Iterable[Any]) -> tuple[Any, ...]:
        return tuple(map(self.outline, values))

    def _container(self, value: Any, attributes: Iterable[Any]) -> Any:
        self._seen[id(value)] = "again", len(self.containers)
        self.containers.append(value)
        items = value if isinstance(value, list) else pairs_of(value) if isinstance(value, dict) else ()
        return "container", type(value), self._each(items), self._each(attributes)


class _Spelling(Same):
    def __hash__(self) -> int:
        return hash(repr(self.value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Spelling) and repr(other.value) == repr(self.value)


def rebuild(outline: Any, tensors: Sequence[Tensor], containers: list[Any]) -> Any:
    """The value with that outline. `containers` starts as those that were given, and gains the new ones."""
    if type(outline) is int:
        return tensors[outline]
    form, kind = outline[:2]
    if form == "again":
        return containers[kind]
    if form in ("plain", "object"):
        return outline[-1].value if isinstance(outline[-1], Same) else outline[-1]
    if form != "container":
        parts = [rebuild(part, tensors, containers) for part in outline[2]]
        return kind(*parts) if form == "fields" else tuple.__new__(kind, parts)
    base: Any = next(base for base in (list, *_RECORD_BASES) if issubclass(kind, base))
    containers.append(value := base.__new__(kind))
    for part in outline[2]:
        item = rebuild(part, tensors, containers)
        value.append(item) if base is list else base.__setitem__(value, *item)
    for part in outline[3]:
        vars(value).__setitem__(*rebuild(part, tensors, containers))
    return value
