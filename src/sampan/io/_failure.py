"""Carrying an exception from a worker to the training loop with its type, even if it cannot be pickled."""

from __future__ import annotations

import builtins
import inspect
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from sampan.framework import _tracebacks

_GROUPS = getattr(builtins, "BaseExceptionGroup", ())  # from Python 3.11


class WorkerTraceback(Exception):
    """Shows where in the worker an exception arose. It is that exception's `__cause__`."""


class Failure:
    """A record of an exception, which itself always pickles."""

    def __init__(self, error: BaseException, worker: int) -> None:
        self._traceback = f"in DataLoader worker {worker}\n{_tracebacks.formatted(error).rstrip()}"
        self._text = _text_of(error)
        self._whole = _pickled(error)
        self._class = _pickled(type(error))
        self._lineage = [(kind.__module__, kind.__qualname__, id(kind)) for kind in type(error).__mro__]
        # Unlike `args`, these include what only the built-in class knows of, such as an OSError's file name.
        self._arguments = [_Part(value) for value in _built_in(type(error)).__reduce__(error)[1]]
        group: Any = error
        self._members = [Failure(member, worker) for member in group.exceptions] if isinstance(error, _GROUPS) else []
        own = [kind for kind in type(error).__mro__ if kind.__module__ != "builtins"]
        slots = [name for kind in own for name, member in vars(kind).items() if inspect.ismemberdescriptor(member)]
        names = [*vars(error), *(name for name in slots if hasattr(error, name))]
        self._attributes = {name: _Part(getattr(error, name)) for name in names}

    def rebuild(self) -> BaseException:
        error, kind = _unpickled(self._whole), _unpickled(self._class) or self._nearest_class()
        # Unpickling calls the class with `args`, which goes wrong if its __init__ takes anything but a message.
        if type(error) is not kind or _text_of(error) != self._text:
            error = self._assembled(kind)
            if self._text is not None and _text_of(error) is None:  # its words came from a part that was left behind
                members = {"__str__": lambda _: str(self._text), "__module__": kind.__module__}
                error = self._assembled(type(kind.__name__, (kind,), members))
        object.__setattr__(error, "__cause__", WorkerTraceback(self._traceback))
        return error

    def _assembled(self, kind: type[BaseException]) -> BaseException:
        """An instance made without the class's own `__new__`, `__init__` or `__setattr__`."""
        base, arguments = _built_in(kind), [part.value() for part in self._arguments]
        if self._members:
            arguments = [arguments[0], [member.rebuild() for member in self._members]]
        error: BaseException = base.__new__(kind, *arguments)
        with suppress(TypeError):  # a subclass may never have called it
            base.__init__(error, *arguments)
        for name, part in self._attributes.items():
            object.__setattr__(error, name, part.value())
        return error

    def _nearest_class(self) -> type[BaseException]:
        """A class made inside a function has no name to import, but a forked worker inherited it from this process."""
        known = list(_subclasses(BaseException))
        for module, name, address in self._lineage:
            if namesakes := [kind for kind in known if (kind.__module__, kind.__qualname__) == (module, name)]:
                return next((kind for kind in namesakes if id(kind) == address), namesakes[-1])
        return BaseException


class _Words:
    """Stands for a value that could not be sent, and prints as it did."""

    def __init__(self, value: object) -> None:
        self._str, self._repr = _text_of(value) or "", _text_of(value, repr) or ""

    def __str__(self) -> str:
        return self._str

    def __repr__(self) -> str:
        return self._repr


class _Part:
    """An argument or attribute of an exception. It travels alone, so that it cannot hold up the others."""

    def __init__(self, value: Any) -> None:
        self._bytes = _pickled((value,))
        self._fallback = _Words(value)

    def value(self) -> Any:
        return (_unpickled(self._bytes) or (self._fallback,))[0]


def _built_in(kind: type[BaseException]) -> Any:
    """The built-in class whose fields an exception has."""
    base: Any = kind
    while base.__module__ != "builtins":
        base = base.__base__
    return base if issubclass(base, BaseException) else BaseException


def _text_of(value: object, show: Callable[[object], str] = str) -> str | None:
    with suppress(Exception):
        return show(value)
    return None


def _subclasses(kind: type[BaseException]) -> Iterator[type[BaseException]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _pickled(value: object) -> bytes:
    with suppress(Exception):
        return pickle.dumps(value)
    return b""


def _unpickled(data: bytes) -> Any:
    with suppress(Exception):
        return pickle.loads(data)
    return None
