"""Carrying an exception from a worker to the training loop with its type, even if it cannot be pickled."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sampan.framework import _tracebacks


class WorkerTraceback(Exception):
    """Shows where in the worker an exception arose. It is that exception's `__cause__`."""


class Failure:
    """A record of an exception, which itself always pickles."""

    def __init__(self, error: BaseException, worker: int) -> None:
        self._traceback = f"in DataLoader worker {worker}\n{_tracebacks.formatted(error).rstrip()}"
        self._text = str(error)
        self._whole = _pickled(error)
        self._class = _pickled(type(error))
        self._args = _pickled(error.args)
        self._attributes = {name: _pickled(value) for name, value in vars(error).items()}
        self._lineage = [(kind.__module__, kind.__qualname__, id(kind)) for kind in type(error).__mro__]

    def rebuild(self) -> BaseException:
        error = _unpickled(self._whole)
        # Unpickling calls the class with `args`, which goes wrong if its __init__ takes anything but a message.
        if error is None or str(error) != self._text:
            kind: Any = _unpickled(self._class) or self._nearest_class()
            error = kind.__new__(kind)
            error.args = _unpickled(self._args) or (self._text,)
            vars(error).update({name: _unpickled(value) for name, value in self._attributes.items()})
        error.__cause__ = WorkerTraceback(self._traceback)
        return error

    def _nearest_class(self) -> type[BaseException]:
        """A class made inside a function has no name to import, but a forked worker inherited it from this process."""
        known = list(_subclasses(BaseException))
        for module, name, address in self._lineage:
            if namesakes := [kind for kind in known if (kind.__module__, kind.__qualname__) == (module, name)]:
                return next((kind for kind in namesakes if id(kind) == address), namesakes[-1])
        return BaseException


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
