"""Timing the kernels of Programs and of dygraph."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from sampan import _missing
from sampan._checks import Arguments
from sampan.profiler import Profiler, SortedKeys

__all__ = ["profiler", "reset_profiler", "start_profiler", "stop_profiler"]

__getattr__ = _missing.getter(__name__)
_ORDERS = {"max": SortedKeys.CPUMax, "min": SortedKeys.CPUMin, "ave": SortedKeys.CPUAvg}
_running: list[Profiler] = []


def start_profiler(state: str, tracer_option: str = "Default") -> None:
    """Starts timing, unless that has been done. `tracer_option` is a hint."""
    Arguments("start_profiler").choice("state", state, "CPU", "GPU", "All")
    if not _running:
        _running.append(Profiler(on_trace_ready=lambda _: None))
        _running[0].start()


def reset_profiler() -> None:
    """Forgets what has been timed so far."""
    if _running:
        _running.pop().stop()
        start_profiler("CPU")


def stop_profiler(sorted_key: str | None = None, profile_path: str = "/tmp/profile") -> None:
    """Prints a table, and writes a trace that a browser's tracing page can show."""
    Arguments("stop_profiler").choice("sorted_key", sorted_key, None, "default", "calls", "total", *_ORDERS)
    if _running:
        (timer := _running.pop()).stop()
        timer.export(profile_path)
        timer.summary(_ORDERS.get(sorted_key or "", SortedKeys.CPUTotal))


@contextlib.contextmanager
def profiler(
    state: str, sorted_key: str | None = None, profile_path: str = "/tmp/profile", tracer_option: str = "Default"
) -> Iterator[None]:
    """Times the block."""
    start_profiler(state, tracer_option)
    try:
        yield
    finally:
        stop_profiler(sorted_key, profile_path)
