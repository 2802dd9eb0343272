"""Lets Ctrl-C end a long native call.

Now and then the main thread takes the GIL and looks whether a KeyboardInterrupt is on its way. It runs no handler,
since a program's own might save weights that are being written. It gives up only at the second look that finds one, so
a call of under 0.8 s is never cut short.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import ctypes
import functools
import sys
import threading
import time
from enum import IntEnum

from sampan._engine.core.dtypes import int32, int64
from sampan._engine.dsl import Pointer, V
from sampan._engine.runtime.kernel import Routine, routine

CANCELLED = -1  # the status of a call that was cut short
_PERIOD = 400  # milliseconds

# The words of the process's structure, and of one call's. DUE is 0 in a call that is not watched.
Setup = IntEnum("Setup", ["LOOK", "MAIN_THREAD", "GET_HANDLER", "DEFAULT_HANDLER"], start=0)
Watch = IntEnum("Watch", ["DUE", "SEEN", "THREAD_STATE", "SETUP"], start=0)

_get_handler = functools.partial(_signal.getsignal, _signal.SIGINT)  # `signal`'s is Python, which would run handlers
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_get_handler))


def setup_words() -> list[int]:
    main = threading.main_thread().ident
    assert main is not None
    return [look(), main, id(_get_handler), id(_signal.default_int_handler)]


def _milliseconds(f: Routine) -> V:
    if sys.platform == "win32":
        return f.call("GetTickCount64", returns=int64)
    f.call("clock_gettime", f"i32 {time.CLOCK_MONOTONIC}", now := f.stack(2, int64), returns=int32)
    return now[0] * 1000 + (now[1] >> 20)  # near enough


def start(f: Routine, setup: Pointer, thread_state: V) -> Pointer:
    """A watch on this call. `thread_state` is 0 if the GIL is still held."""
    watch = f.stack(len(Watch), int64)
    watch[Watch.DUE], watch[Watch.SEEN] = 0, 0
    watch[Watch.THREAD_STATE], watch[Watch.SETUP] = thread_state, setup.address()
    with f.when(thread_state.ne(0)):
        ident = f.call("PyThread_get_thread_ident", returns=int32 if sys.platform == "win32" else int64)
        with f.when(ident.to(int64, unsigned=True).eq(setup[Setup.MAIN_THREAD])):
            watch[Watch.DUE] = _milliseconds(f) + _PERIOD
    return watch


def check(f: Routine, watch: Pointer) -> V:
    """CANCELLED or 0."""
    status = f.variable(0)
    with f.when(watch[Watch.DUE].ne(0)), f.when(_milliseconds(f) >= watch[Watch.DUE]):
        status.value = f.call_at(f.pointer_at(watch[Watch.SETUP], int64)[Setup.LOOK], watch)
    return status.value


@routine
def look(f: Routine) -> None:
    """(watch) -> status"""
    watch = f.pointer_at(f.parameter(), int64)
    setup = f.pointer_at(watch[Watch.SETUP], int64)
    f.call("PyEval_RestoreThread", watch[Watch.THREAD_STATE])
    handler = f.call("PyObject_CallNoArgs", setup[Setup.GET_HANDLER], returns=int64)
    f.call("Py_DecRef", handler)
    with (
        f.when(handler.eq(setup[Setup.DEFAULT_HANDLER])),
        f.when(f.call("PyOS_InterruptOccurred", returns=int32).ne(0)),
    ):
        f.call("PyErr_SetInterrupt")  # asking took the signal away
        f.status.value = watch[Watch.SEEN] * CANCELLED
        watch[Watch.SEEN] = 1
    f.call("PyEval_SaveThread", returns=int64)
    watch[Watch.DUE] = _milliseconds(f) + _PERIOD
