"""Tells a signal's handler from the function that it has interrupted."""

from __future__ import annotations

import functools
import signal
from types import CodeType, FrameType
from typing import Any


def _code_of(handler: Any) -> CodeType | None:
    while isinstance(handler, functools.partial):
        handler = handler.func
    function = handler if hasattr(handler, "__code__") or not callable(handler) else handler.__call__
    return getattr(function, "__code__", None)


def installed() -> set[CodeType]:
    """The code of the handlers that are written in Python."""
    return {code for number in signal.valid_signals() if (code := _code_of(signal.getsignal(number)))}


def is_handling(frame: FrameType, handlers: set[CodeType]) -> bool:
    """A handler's code may be a decorator's, which other functions share. But only a handler is given its caller."""
    if frame.f_code not in handlers:
        return False
    given = [item for value in frame.f_locals.values() for item in (value if type(value) is tuple else [value])]
    return any(item is frame.f_back for item in given)
