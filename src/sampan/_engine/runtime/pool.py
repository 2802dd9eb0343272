"""The one pool of worker threads. They spin briefly in native code, then sleep."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
from typing import Any

from sampan._engine.runtime import interrupts, scheduler, threads
from sampan._engine.runtime.scheduler import Pool, Worker

_lock = threading.RLock()  # it is held while compiling, when a signal's handler may run an op
_started = 1  # the caller counts as thread 0
_count: int | None = None


def python_function(name: str, result: Any, *arguments: Any) -> Any:
    """A function of Python's C API, with a prototype of our own, since `ctypes.pythonapi`'s are shared."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _watch_main_thread(state: Any) -> None:
    state[Pool.INTERRUPTS : Pool.INTERRUPTS + len(interrupts.Setup)] = interrupts.setup_words()


@functools.cache
def _state() -> Any:
    """Never freed: workers outlive the interpreter."""
    address = python_function("PyMem_RawCalloc", ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
        scheduler.POOL_WORDS + scheduler.LINE, 8
    )
    state = (ctypes.c_int64 * scheduler.POOL_WORDS).from_address(address + -address % (8 * scheduler.LINE))
    state[Pool.THREADS], state[Pool.RUN] = 1, scheduler.run_tasks()
    _watch_main_thread(state)
    return state


def count() -> int:
    """The threads that share a kernel's tasks, the caller included."""
    global _count
    if _count is None:
        _count = threads.wanted()
    return _count


def resize(thread_count: int) -> None:
    global _count
    _count = min(thread_count, threads.MAX_THREADS)
    if _count > 1 or _started > 1:  # staying at one thread needs no native code
        address(start=True)


def address(*, start: bool) -> int:
    """The pool's native state. Workers start when the first plan that could use them is made."""
    global _started
    with _lock:
        state = _state()
        if start and count() > 1:
            state[Pool.WORK], state[Pool.SHARE] = scheduler.work(), scheduler.share()
            while _started < count() and _start_worker(state, _started):
                _started += 1
        if start:
            state[Pool.THREADS] = min(count(), _started)
        return ctypes.addressof(state)


def _start_worker(state: Any, number: int) -> bool:
    pointer = ctypes.c_void_p
    lock = python_function("PyThread_allocate_lock", pointer)()
    python_function("PyThread_acquire_lock", ctypes.c_int, pointer, ctypes.c_int)(lock, 1)
    first = scheduler.FIRST_WORKER + number * scheduler.LINE
    state[first + Worker.LOCK], state[first + Worker.NUMBER] = lock, number
    state[first + Worker.POOL] = ctypes.addressof(state)
    start = python_function("PyThread_start_new_thread", ctypes.c_long, pointer, pointer)
    return bool(start(scheduler.serve(), ctypes.addressof(state) + 8 * first) != -1)


def _after_fork() -> None:
    """A child has none of its parent's threads, and none of their jobs."""
    global _lock, _started
    _lock, had_workers, _started = threading.RLock(), _started > 1, 1
    if _state.cache_info().currsize:
        _watch_main_thread(_state())
    if had_workers:
        state = _state()
        state[Pool.SLEEPERS] = 0
        state[scheduler.FIRST_SLOT :] = [0] * (scheduler.POOL_WORDS - scheduler.FIRST_SLOT)
        address(start=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
