"""A snapshot of the Python state that a function can reach, and a quick test that it still holds."""

from __future__ import annotations

import array
import collections
import contextvars
import functools
import gc
import itertools
import operator
import random
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sampan._engine.core.tensor import Tensor
from sampan.jit._trees import is_plain, pairs_of
from sampan.jit._vocabulary import Vocabulary, is_installed, origin, origin_of_class
from sampan.nn.layer._members import TABLES, Members
from sampan.tensor import Tensor as PublicTensor

_MAX_ENTRIES = 200_000
_MAX_ARRAY_BYTES = 1 << 24
_ENGINE_FIELDS = frozenset({*Tensor.__annotations__, *vars(Tensor)})
_DELETED = (LookupError, AttributeError, ValueError)  # the last is from an empty cell
_CONTAINERS = (dict, types.MappingProxyType, list, tuple, set, frozenset, collections.deque, bytearray)
_Cached = type(functools.cache(len))


class Slot(NamedTuple):
    """A place that holds a value: `read(owner, key)`."""

    read: Callable[[Any, Any], Any]
    owner: Any
    key: Any
    label: str

    def get(self) -> Any:
        try:
            return self.read(self.owner, self.key)
        except _DELETED:
            return _DELETED

    def set(self, value: Any) -> None:
        """Goes round the user's `__setattr__` or `__setitem__`, whose other effects the guard has shown to be none."""
        if self.read is getattr:
            object.__setattr__(self.owner, self.key, value)
        elif isinstance(self.owner, Members):
            self.owner[self.key] = value
        else:
            (dict if isinstance(self.owner, dict) else list).__setitem__(self.owner, self.key, value)


def _same(now: Any, then: Any) -> bool:
    if now is then or type(now) is not type(then):
        return now is then
    if type(now) is tuple:
        return len(now) == len(then) and all(map(_same, now, then))
    return is_plain(now) and repr(now) == repr(then)


def _fingerprint(buffer: Any) -> tuple[Any, ...]:
    return getattr(buffer, "shape", None), getattr(buffer, "dtype", None), buffer.tobytes()


def _referent(reference: Any, _: None) -> Any:
    return reference()


def _is_empty(slot: Slot, _: None) -> bool:
    return slot.get() is _DELETED


def _is_dunder(name: Any) -> bool:
    return isinstance(name, str) and name.startswith("__") and name.endswith("__")


class Guard:
    """Follows closures, globals, containers, and those attributes whose names the executed code mentions.

    Where one tensor has been seen to replace another, the slot is one of `variables`, which are read at every call.
    """

    def __init__(self, roots: Sequence[Any], vocabulary: Vocabulary) -> None:
        self.vocabulary_size, self._vocabulary = vocabulary.size(), vocabulary
        self.uses_gradients = vocabulary.uses_gradients
        mentioned = vocabulary.attributes
        self.tensor_attributes = (mentioned["user"] | (mentioned["sampan"] - {"name"})) - _ENGINE_FIELDS
        self.tensors: list[Tensor] = []
        self.variables: list[Slot] = []
        self.generators: list[Any] = []
        self.problem: str | None = None
        self.reached: dict[int, Any] = {}
        self._slots: dict[Any, list[Slot]] = collections.defaultdict(list)  # by how they are read
        self._contents: list[tuple[Any, str]] = []
        self._sized: list[tuple[Any, Callable[[], Any], Any, str]] = []  # with what its size stands for, now and then
        self._buffers: list[tuple[Any, Any, str]] = []
        self._tensor_slots: list[tuple[Slot, Tensor]] = []

        self._pending = collections.deque((root, "an argument") for root in roots)
        self._pending += [(sys.modules.get(name, value), name) for name, value in vocabulary.imported.items()]
        for namespace, names in vocabulary.globals.values():
            for name in sorted(names):  # one that is missing now may come to hide a built-in
                self._watch(Slot(dict.get, namespace, name, name))
        while self._pending and self.problem is None:
            value, label = self._pending.popleft()
            try:
                if id(value) not in self.reached and not is_plain(value):
                    self.reached[id(value)] = value
                    self._visit(value, label)
            except Exception as error:  # looking at a stranger's object runs its code
                self.problem = f"reaches {label}, which cannot be inspected ({error!r})"

        # Laid out so that `holds` loops only in C.
        self._probes = [
            (read, [slot.owner for slot in slots], [slot.key for slot in slots]) for read, slots in self._slots.items()
        ]
        self._collections, self._measured = [x[0] for x in self._contents], [x[0] for x in self._sized]
        self._lengths, self._values = list(map(len, self._measured)), list(self._current())

    # Checking

    def _current(self) -> Iterator[Any]:
        return itertools.chain(*itertools.starmap(map, self._probes), *self._collections)

    def holds(self) -> bool:
        try:
            if (lengths := list(map(len, self._measured))) != self._lengths:
                if self._resized() is not None:
                    return False
                self._lengths = lengths
            if not all(map(operator.is_, self._current(), self._values)):
                if not all(map(_same, self._current(), self._values)):
                    return False
                self._values = list(self._current())
        except _DELETED:
            return False
        if self.variables and not all(type(slot.get()) is PublicTensor for slot in self.variables):
            return False
        return not self._buffers or all(_fingerprint(buffer) == then for buffer, then, _ in self._buffers)

    def _resized(self) -> str | None:
        for (sized, summarise, then, label), length in zip(self._sized, self._lengths, strict=True):
            if len(sized) != length and summarise() != then:
                return label
        return None

    def first_change(self) -> str:
        """The name of something that no longer holds."""
        if (label := self._resized()) is not None:
            return label
        now = [(slot.get(), slot.label) for slots in self._slots.values() for slot in slots]
        now += [(item, label) for collection, label in self._contents for item in collection]
        labels = [label for (value, label), then in zip(now, self._values) if not _same(value, then)]
        labels += [slot.label for slot in self.variables if type(slot.get()) is not PublicTensor]
        labels += [label for buffer, then, label in self._buffers if _fingerprint(buffer) != then]
        return labels[0] if labels else "its state"

    def note_variables(self) -> None:
        """Tells the vocabulary where one tensor has replaced another, so that later guards allow it."""
        for slot, then in self._tensor_slots:
            if (now := slot.get()) is not then and type(now) is PublicTensor:
                self._vocabulary.variables.setdefault(id(slot.owner), (slot.owner, set()))[1].add(slot.key)

    # Kinds of probe

    def _watch(self, slot: Slot) -> None:
        if (value := slot.get()) is _DELETED:
            slot = Slot(_is_empty, slot, None, slot.label)
        if type(value) is PublicTensor and slot.read in (getattr, dict.get, list.__getitem__):
            if slot.key in self._vocabulary.variables.get(id(slot.owner), (None, ()))[1]:
                self.variables.append(slot)
                return
            self._tensor_slots.append((slot, value))
        self._slots[slot.read].append(slot)
        self._pending.append((value, slot.label))

    def _watch_names(self, space: Mapping[str, Any], wanted: Callable[[str], bool], owner: str) -> None:
        """Watches some of the names in a namespace, whether or not they are there yet."""

        def present() -> set[str]:
            return set(filter(wanted, list(space)))

        self._sized.append((space, present, present(), f"the set of attributes of {owner}"))
        read: Any = dict.get if isinstance(space, dict) else operator.getitem
        for name in sorted(present(), key=str):
            self._watch(Slot(read, space, name, f"{owner}.{name}"))

    def _watch_contents(self, value: Any, label: str) -> None:
        if len(value) + len(self.reached) > _MAX_ENTRIES:
            self.problem = f"reaches {label}, which is too large to check at every call"
            return
        parts: list[Any] = [value]
        slots = []
        if isinstance(value, dict):
            base: Any = collections.OrderedDict if isinstance(value, collections.OrderedDict) else dict
            parts = [base.keys(value), base.values(value)]
            slots = [Slot(dict.get, value, key, f"{label}[{key!r:.40}]") for key, _ in pairs_of(value) if is_plain(key)]
        elif isinstance(value, list):
            slots = [Slot(list.__getitem__, value, at, label) for at in range(len(value))]
        elif isinstance(value, types.MappingProxyType):
            parts = [value.keys(), value.values()]
        if len(slots) == len(value) and id(value) in self._vocabulary.variables:
            parts.pop()
            for slot in slots:
                self._watch(slot)
        else:
            self._tensor_slots += [(slot, item) for slot in slots if type(item := slot.get()) is PublicTensor]
        if not isinstance(value, tuple | frozenset):
            self._sized.append((value, value.__len__, len(value), label))
            self._contents += [(part, label) for part in parts if len(value)]
        self._pending += [(item, label) for part in parts for item in part]

    def _follow(self, label: str, *values: Any) -> None:
        self._pending += [(value, label) for value in values]

    # Kinds of value

    def _visit(self, value: Any, label: str) -> None:
        kind, numpy_random = type(value), sys.modules.get("numpy.random")
        if kind in weakref.ProxyTypes:
            self._follow(label, value.__repr__.__self__)
        elif isinstance(value, Tensor):
            self.tensors.append(value)
            self._watch_names(vars(value), lambda name: name == "_hooks" or name in self.tensor_attributes, label)
            self._follow(label, kind)
        elif isinstance(value, np.ndarray | array.array | memoryview):
            if getattr(value, "nbytes", 0) > _MAX_ARRAY_BYTES or getattr(value, "dtype", None) == np.object_:
                self.problem = f"reaches the array {label}, which is too costly to check at every call"
            else:
                self._buffers.append((value, _fingerprint(value), label))
        elif isinstance(value, random.Random):
            self.generators += [] if isinstance(value, random.SystemRandom) else [value]
        elif numpy_random and (
            value is numpy_random or isinstance(value, numpy_random.Generator | numpy_random.RandomState)
        ):
            self.generators.append(value)
            if not self._vocabulary.attributes["user"].isdisjoint(("seed", "set_state")):
                self.problem = "may set NumPy's random seed"  # which can leave the state just as it was
        elif isinstance(value, Iterator):
            self.problem = f"reaches the iterator or file {label}"
        elif isinstance(value, types.ModuleType):
            self._visit_module(value)
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif not self._visit_wrapper(value, label) and not kind.__module__.startswith("sampan._engine"):
            if isinstance(value, _CONTAINERS):
                self._watch_contents(value, label)
            if kind is not Members:
                self._visit_object(value)

    def _visit_wrapper(self, value: Any, label: str) -> bool:
        """Looks inside the objects that keep others where no `__dict__` shows them."""
        if isinstance(value, types.MethodType | types.BuiltinMethodType | types.MethodWrapperType):
            self._follow(label, value.__self__, getattr(value, "__func__", None))
        elif isinstance(value, property):
            self._follow(label, value.fget, value.fset)
        elif isinstance(value, staticmethod | classmethod):
            self._follow(label, value.__func__)
        elif isinstance(value, functools.partial):
            self._follow(label, value.func, value.args, value.keywords)
        elif isinstance(value, functools.cached_property | functools.partialmethod):
            self._follow(label, vars(value))
        elif isinstance(value, _Cached) or type(value).__name__.endswith(("dict_keys", "dict_values", "dict_items")):
            self._follow(label, *gc.get_referents(value))
        elif isinstance(value, weakref.ref):
            self._watch(Slot(_referent, value, None, label))
        elif isinstance(value, contextvars.ContextVar):
            self._watch(Slot(contextvars.ContextVar.get, value, None, label))
        elif isinstance(value, threading.local):
            self._watch(Slot(getattr, value, "__dict__", label))
        elif type(value).__module__.startswith("sampan.jit") and not hasattr(value, "_sub_layers"):
            self._follow(label, getattr(value, "__wrapped__", None))
        else:
            return False
        return True

    def _visit_function(self, function: types.FunctionType) -> None:
        code, name = function.__code__, function.__name__
        if origin(function.__globals__.get("__name__"), code.co_filename) == "user":
            self._watch_names(vars(function), self._vocabulary.attributes["user"].copy().__contains__, name)
            if id(code) not in self._vocabulary.user_code:  # it has never run, so what it would read does not matter
                return
            for attribute in ("__code__", "__defaults__", "__kwdefaults__"):
                self._watch(Slot(getattr, function, attribute, f"the code or a default of {name}"))
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._watch(Slot(getattr, cell, "cell_contents", variable))

    def _visit_module(self, module: types.ModuleType) -> None:
        space, names = vars(module), self._vocabulary.attributes["user"].copy()
        filename = space.get("__file__")
        if origin(module.__name__, filename) == "user":
            everything = self._vocabulary.is_reflective and not is_installed(filename)
            self._watch_names(
                space, lambda name: name in names or (everything and not _is_dunder(name)), module.__name__
            )
        elif module is not sys:  # a library's state stays as it is, but a program may patch its functions
            for name in sorted(names & space.keys()):
                self._slots[dict.get].append(Slot(dict.get, space, name, f"{module.__name__}.{name}"))
                if isinstance(value := space[name], types.ModuleType | types.FunctionType):
                    is_patch = (
                        isinstance(value, types.FunctionType) and id(value.__code__) in self._vocabulary.user_code
                    )
                    self._follow(name, value if is_patch or isinstance(value, types.ModuleType) else None)

    def _visit_class(self, kind: type) -> None:
        if origin_of_class(kind) != "user":
            return
        space, everything = vars(kind), self._vocabulary.is_reflective
        names = set().union(*self._vocabulary.attributes.values())

        def wanted(name: str) -> bool:
            return callable(space[name]) if _is_dunder(name) else everything or name in names

        self._watch_names(space, wanted, kind.__name__)
        self._follow("", type(kind), *kind.__bases__)

    def _visit_object(self, value: Any) -> None:
        kind = type(value)
        self._follow("", kind)
        try:
            state = object.__getattribute__(value, "__dict__")
        except AttributeError:
            state = None
        if state is None and not hasattr(kind, "__slots__"):
            return
        # Layers keep their members in tables that their code reaches by computed names.
        names = self._vocabulary.names_for(kind) | {*TABLES, "training"}
        ours = origin_of_class(kind) == "sampan"
        everything = kind.__module__.startswith("sampan.nn") if ours else self._vocabulary.is_reflective
        if state is not None and state is not value:
            table = state.get("_buffers")  # a buffer is in `__dict__` only as a shortcut, which comes and goes
            shortcuts = table if isinstance(table, Members) else ()
            self._watch_names(
                state, lambda name: (everything or name in names) and name not in shortcuts, kind.__name__
            )
        for base in kind.__mro__:
            for name, member in vars(base).items() if "__slots__" in vars(base) else ():
                if isinstance(member, types.MemberDescriptorType) and (everything or name in names):
                    self._watch(Slot(getattr, value, name, f"{kind.__name__}.{name}"))
