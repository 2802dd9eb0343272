"""Marking ranges of time."""

from __future__ import annotations

import contextlib
import enum
import threading
import time
from typing import Any, NamedTuple

__all__ = ["RecordEvent", "TracerEventType", "in_profiler_mode"]


class TracerEventType(enum.Enum):
    """What a range stands for."""

    Operator = 0
    Dataloader = 1
    ProfileStep = 2
    UserDefined = 7
    Forward = 9
    Backward = 10
    Optimization = 11
    Communication = 12
    PythonOp = 13
    PythonUserDefined = 14


class _Range(NamedTuple):
    name: str
    kind: TracerEventType
    start: int  # nanoseconds
    duration: int
    thread: int
    shapes: Any


_traces: dict[object, list[_Range]] = {}  # by the profilers that are recording


def _note(name: str, kind: TracerEventType, start: int, shapes: Any = None) -> _Range:
    return _Range(name, kind, start, time.perf_counter_ns() - start, threading.get_native_id(), shapes)


def in_profiler_mode() -> bool:
    """Whether a profiler is recording."""
    return bool(_traces)


class RecordEvent(contextlib.ContextDecorator):
    """A named range: a block, a decorated function, or what lies between `begin` and `end`."""

    def __init__(self, name: str, event_type: TracerEventType = TracerEventType.PythonUserDefined) -> None:
        self.name, self.event_type = name, TracerEventType(event_type)
        self._start: int | None = None

    def begin(self) -> None:
        self._start = time.perf_counter_ns() if _traces else None

    def end(self) -> None:
        if self._start is not None:
            noted, self._start = _note(str(self.name), self.event_type, self._start), None
            for trace in list(_traces.values()):
                trace.append(noted)

    def _recreate_cm(self) -> RecordEvent:
        """Each call of a decorated function, which may recurse, has a range of its own."""
        return RecordEvent(self.name, self.event_type)

    def __enter__(self) -> RecordEvent:
        self.begin()
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()
