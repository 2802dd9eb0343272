"""A snapshot of the Python state that a function can reach, and a quick test that it still holds."""

from __future__ import annotations

import collections
import functools
import itertools
import operator
import random
import sys
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sampan._engine.core.tensor import Tensor
from sampan.jit._trees import is_plain
from sampan.jit._watching import Vocabulary, is_library, package_of

_MAX_ENTRIES = 200_000
_MAX_ARRAY_BYTES = 1 << 24
_ENGINE_FIELDS = frozenset({*Tensor.__annotations__, *vars(Tensor)}) - {"_hooks"}


def _same(now: Any, then: Any) -> bool:
    return now is then or (type(now) is type(then) and is_plain(now) and repr(now) == repr(then))


class Guard:
    """Follows closures, globals, containers, and those attributes whose names the executed code mentions."""

    def __init__(self, roots: Sequence[Any], vocabulary: Vocabulary) -> None:
        self.vocabulary_size, self._vocabulary = vocabulary.size(), vocabulary
        self.uses_gradients = vocabulary.uses_gradients
        self.tensors: list[Tensor] = []
        self.generators: list[Any] = []
        self.problem: str | None = None
        self.reached: dict[int, Any] = {}
        # Three kinds of probe, each checked by loops that run in C.
        self._items: list[tuple[Any, Any, str]] = []
        self._attributes: list[tuple[Any, str, str]] = []
        self._contents: list[tuple[Any, str]] = []
        self._sized: list[tuple[Any, str]] = []
        self._arrays: list[tuple[Any, Any, str]] = []
        self._pending = collections.deque((root, "an argument") for root in roots)
        for namespace, names in vocabulary.globals.values():
            self._watch_items(namespace, sorted(names & namespace.keys()), "")
        while self._pending and self.problem is None:
            value, label = self._pending.popleft()
            if not is_plain(value) and id(value) not in self.reached:
                self.reached[id(value)] = value
                self._visit(value, label)
        self._probes: list[Any] = [
            (function, [entry[0] for entry in entries], [entry[1] for entry in entries])
            for function, entries in ((operator.getitem, self._items), (getattr, self._attributes))
        ]
        self._collections, self._measured = [x for x, _ in self._contents], [x for x, _ in self._sized]
        self._lengths, self._values = list(map(len, self._measured)), list(self._current())

    def _current(self) -> Iterator[Any]:
        return itertools.chain(*[map(*probe) for probe in self._probes], *self._collections)

    def holds(self) -> bool:
        try:
            if list(map(len, self._measured)) != self._lengths:
                return False
            if not all(map(operator.is_, self._current(), self._values)):
                if not all(map(_same, self._current(), self._values)):
                    return False
                self._values = list(self._current())
        except (KeyError, AttributeError, ValueError):  # something was deleted
            return False
        return not self._arrays or all(_fingerprint(array) == then for array, then, _ in self._arrays)

    def first_change(self) -> str:
        """The name of something that no longer holds."""
        for (sized, label), length in zip(self._sized, self._lengths, strict=True):
            if len(sized) != length:
                return label
        labels = [entry[-1] for entry in (*self._items, *self._attributes)]
        labels += [label for collection, label in self._contents for _ in collection]
        current = self._current()
        for label, then in zip(labels, self._values, strict=True):
            try:
                if not _same(next(current), then):
                    return label
            except (KeyError, AttributeError, ValueError):
                return label
        return next((label for array, then, label in self._arrays if _fingerprint(array) != then), "its state")

    def _watch_items(self, mapping: Mapping[str, Any], names: Sequence[str], owner: str) -> None:
        for name in names:
            self._items.append((mapping, name, owner + name))
            self._pending.append((mapping[name], owner + name))

    def _watch_attribute(self, value: Any, name: str, label: str) -> None:
        try:
            self._pending.append((getattr(value, name), label))
        except (AttributeError, ValueError):  # an empty slot or cell
            return
        self._attributes.append((value, name, label))

    def _watch_contents(self, sized: Any, collections_: Sequence[Any], label: str) -> None:
        if len(sized) + len(self.reached) > _MAX_ENTRIES:
            self.problem = f"reaches {label}, which is too large to check at every call"
            return
        if not isinstance(sized, tuple | frozenset):
            self._sized.append((sized, label))
            self._contents += [(collection, label) for collection in collections_ if len(sized)]
        self._pending += [(item, label) for collection in collections_ for item in collection]

    def _visit(self, value: Any, label: str) -> None:
        kind, numpy_random = type(value), sys.modules.get("numpy.random")
        if isinstance(value, Tensor):
            self.tensors.append(value)
            for name in sorted({"_hooks"} | (vars(value).keys() & self._vocabulary.attributes) - _ENGINE_FIELDS):
                self._watch_attribute(value, name, f"{label}.{name}")
        elif isinstance(value, np.ndarray):
            if value.nbytes > _MAX_ARRAY_BYTES or value.dtype.hasobject:
                self.problem = f"reaches the NumPy array {label}, which is too costly to check at every call"
            else:
                self._arrays.append((value, _fingerprint(value), label))
        elif isinstance(value, random.Random) or (
            numpy_random and isinstance(value, numpy_random.Generator | numpy_random.RandomState)
        ):
            self.generators += [] if isinstance(value, random.SystemRandom) else [value]
        elif isinstance(value, Iterator):
            self.problem = f"reaches the iterator or file {label}"
        elif isinstance(value, types.ModuleType | type):
            self._visit_namespace(value)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, types.MethodType | types.BuiltinMethodType):
            self._pending += [(getattr(value, name, None), label) for name in ("__self__", "__func__")]
        elif isinstance(value, functools.partial):
            self._pending += [(part, label) for part in (value.func, value.args, value.keywords)]
        elif isinstance(value, property | staticmethod | classmethod):
            self._pending += [(getattr(value, name, None), label) for name in ("fget", "__func__")]
        elif kind.__module__.startswith("sampan.jit"):
            self._pending.append((getattr(value, "__wrapped__", None), label))
        elif not kind.__module__.startswith("sampan._engine"):
            if isinstance(value, dict | types.MappingProxyType):
                self._watch_contents(value, [value.keys(), value.values()], label)
            elif isinstance(value, list | tuple | set | frozenset | collections.deque | bytearray):
                self._watch_contents(value, [value], label)
            self._visit_object(value)

    def _visit_function(self, function: types.FunctionType) -> None:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._watch_attribute(cell, "cell_contents", name)
        if not is_library(function.__module__, function.__code__.co_filename):
            for name in ("__defaults__", "__kwdefaults__"):
                self._watch_attribute(function, name, f"a default of {function.__name__}")
            self._watch_items(vars(function), sorted(vars(function)), f"{function.__name__}.")

    def _visit_namespace(self, space: Any) -> None:
        module = sys.modules.get(space.__module__) if isinstance(space, type) else space
        if not is_library(getattr(module, "__name__", None), getattr(module, "__file__", None)):
            special = {"__call__", "__getitem__", "__getattr__"} if isinstance(space, type) else set()
            names = vars(space).keys() & (self._vocabulary.attributes | special)
            self._watch_items(vars(space), sorted(names - {"__dict__"}), f"{space.__name__}.")
            self._pending += [(base, "") for base in getattr(space, "__bases__", ())]

    def _visit_object(self, value: Any) -> None:
        kind, names = type(value), self._vocabulary.attributes
        self._pending.append((kind, ""))
        owner = f"{kind.__name__}."
        try:
            state = object.__getattribute__(value, "__dict__")
        except AttributeError:
            state = None
        if state is not None and state is not value:
            ours = package_of(kind.__module__) == "sampan"
            # Layers keep their members in tables that their code reaches by computed names.
            everything = kind.__module__.startswith("sampan.nn") if ours else self._vocabulary.is_dynamic
            wanted = names | {"_parameters", "_sub_layers", "_buffers"}
            self._sized.append((state, f"the set of attributes of a {kind.__name__}"))
            self._watch_items(state, [name for name in state if everything or name in wanted], owner)
        for base in kind.__mro__:
            if not is_library(base.__module__, None):
                for name, member in vars(base).items():
                    if isinstance(member, types.MemberDescriptorType) and (
                        name in names or self._vocabulary.is_dynamic
                    ):
                        self._watch_attribute(value, name, owner + name)


def _fingerprint(array: Any) -> tuple[Any, ...]:
    return array.shape, array.dtype, array.tobytes()
