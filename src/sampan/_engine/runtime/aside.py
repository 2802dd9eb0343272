"""Lets Ctrl-C end the wait for a long call into LLVM, LAPACK or NumPy, none of which can be stopped.

The call runs on a thread of its own. After Ctrl-C it goes on to its end and its result is dropped, so it must change
nothing that the program can see.
"""

from __future__ import annotations

import _thread
import atexit
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from sampan._engine.core import tracing

T = TypeVar("T")
LARGE = 1 << 22  # elements; a pass over them takes milliseconds, which hides the start of a thread
_GLANCE = 0.1  # seconds; on Windows, or if the signal went to another thread, nothing wakes a waiter
_running: set[Any] = set()  # a lock for each call, held until it has ended


def call(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`. Only the main thread gets signals, so any other makes the call itself."""
    if _thread.get_ident() != threading.main_thread().ident:
        return function(*arguments)
    result: T = tracing.unwatched(_hand_over, function, arguments)
    return result


def call_if_large(size: int, function: Callable[..., T], *arguments: Any) -> T:
    """For a function whose time grows little faster than the `size` of its input."""
    return call(function, *arguments) if size >= LARGE else function(*arguments)


def _hand_over(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    results: list[Any] = []
    failures: list[BaseException] = []
    busy = _thread.allocate_lock()
    busy.acquire()

    def work() -> None:
        _running.add(busy)
        try:
            results.append(function(*arguments))
        except BaseException as failure:
            failures.append(failure)
        _running.discard(busy)
        busy.release()

    try:
        _thread.start_new_thread(work, ())
    except RuntimeError:  # the system has no thread to give, or Python is shutting down
        return function(*arguments)
    _wait(busy)
    if failures:
        raise failures.pop()
    return results.pop()


def _wait(busy: Any) -> None:
    while not busy.acquire(timeout=_GLANCE):
        pass


@atexit.register
def _let_them_end() -> None:
    """A normal exit would unload the libraries under a running call. An uncaught Ctrl-C does not, so needs no wait."""
    if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) or hasattr(sys, "ps1"):
        for busy in list(_running):
            _wait(busy)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)
