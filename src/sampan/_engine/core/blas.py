"""The OpenBLAS under NumPy. It is held to one thread for each call, since its bits depend on how many it uses."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import os
import threading
from typing import Any

_NUMPY = "numpy.linalg._umath_linalg"


class _OneThread:
    """Counts the threads inside it, and gives the user's setting back when the last one leaves."""

    def __init__(self, get: Any, put: Any) -> None:
        self._get, self._put, self._lock = get, put, threading.Lock()
        self._inside, self._before = 0, 1
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    def _after_fork(self) -> None:
        """The threads that were inside stayed with the parent."""
        if self._inside:
            self._put(self._before)
        self._inside, self._lock = 0, threading.Lock()

    def __enter__(self) -> bool:
        with self._lock:
            if not self._inside:
                self._before = self._get()
                self._put(1)
            self._inside += 1
        return True

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._put(self._before)


def _library(extension: str) -> ctypes.CDLL | None:
    with contextlib.suppress(ImportError, OSError):
        return ctypes.CDLL(importlib.import_module(extension).__file__)
    return None


@functools.cache
def one_thread(extension: str = _NUMPY) -> contextlib.AbstractContextManager[bool]:
    """For the BLAS that an extension module links to. Entering it tells whether that one could be held."""
    library = _library(extension)
    for name in ("scipy_openblas_{}64_", "scipy_openblas_{}", "openblas_{}64_", "openblas_{}"):
        if put := getattr(library, name.format("set_num_threads"), None):
            return _OneThread(getattr(library, name.format("get_num_threads")), put)
    return contextlib.nullcontext(False)


@functools.cache
def routine(name: str) -> Any:
    """NumPy's own LAPACK routine with 64-bit integers, or None if it has no such thing. A call releases the GIL."""
    library = _library(_NUMPY)
    return getattr(library, f"scipy_{name}_64_", None) or getattr(library, f"{name}_64_", None)
