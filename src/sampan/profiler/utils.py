"""Marking ranges of time, and reading a saved trace."""

from __future__ import annotations

import contextlib
import enum
import os
from typing import Any

from sampan._engine.core import errors, timing

__all__ = ["RecordEvent", "TracerEventType", "in_profiler_mode", "load_profiler_result"]


class TracerEventType(enum.Enum):
    """What a range stands for."""

    Operator = 0
    Dataloader = 1
    ProfileStep = 2
    CudaRuntime = 3
    Kernel = 4
    Memcpy = 5
    Memset = 6
    UserDefined = 7
    OperatorInner = 8
    Forward = 9
    Backward = 10
    Optimization = 11
    Communication = 12
    PythonOp = 13
    PythonUserDefined = 14
    DygraphKernelLaunch = 15
    StaticKernelLaunch = 16


def in_profiler_mode() -> bool:
    """Whether a profiler is recording."""
    return bool(timing.listeners)


def load_profiler_result(filename: str) -> Any:
    """The trace in a file that `export_protobuf` wrote, here or in Paddle. Its `save` converts it to JSON."""
    from sampan.profiler import _nodes

    with open(os.fspath(filename), "rb") as file:
        trace = _nodes.decode(file.read())
    if trace is None:
        problem = f"{os.fspath(filename)!r} is no trace in the format 'pb', or is damaged. Read JSON with json.load."
        raise errors.invalid_argument("load_profiler_result", problem)
    return trace


class RecordEvent(contextlib.ContextDecorator):
    """A named range: a block, a decorated function, or what lies between `begin` and `end`."""

    def __init__(self, name: str, event_type: TracerEventType = TracerEventType.PythonUserDefined) -> None:
        self.name, self.event_type = name, TracerEventType(event_type)
        self._span: timing.span | None = None

    def begin(self) -> None:
        self.end()
        self._span = timing.span(self.event_type.name, str(self.name))
        self._span.__enter__()

    def end(self) -> None:
        if self._span is not None:
            span, self._span = self._span, None
            span.__exit__()

    def _recreate_cm(self) -> RecordEvent:
        """Each call of a decorated function, which may recurse, has a range of its own."""
        return RecordEvent(self.name, self.event_type)

    def __enter__(self) -> RecordEvent:
        self.begin()
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()
