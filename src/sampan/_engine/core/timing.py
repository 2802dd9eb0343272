"""Ranges of time, for whoever listens. While nobody does, a place that could report one pays a test of a list."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sampan._engine.core import tracing

if TYPE_CHECKING:
    from sampan._engine.core.origins import Origin

# The kinds that the engine reports. Any other string will do as well.
OPERATOR, KERNEL, GRAPH = "Operator", "Kernel", "CompiledGraph"
PLANNING, COMPILATION = "Planning", "Compilation"
LOADING, FORWARD, BACKWARD = "Dataloader", "Forward", "Backward"
OPTIMIZATION, COMMUNICATION = "Optimization", "Communication"


@dataclass(slots=True)
class Event:
    kind: str
    name: str
    start: int  # nanoseconds, on a clock that the processes of one host share
    duration: int
    net: int  # without the planning that went on inside
    nested: bool = False  # within another of its kind
    flops: float = 0
    nbytes: float = 0  # read and written
    shares: Sequence[tuple[Origin, float]] = ()  # the user's lines, each with its part of the work
    types: Sequence[Any] = ()  # of an op's inputs
    owner: str = ""  # the op that a kernel works for
    details: dict[str, Any] | None = None
    allocated: int = 0  # bytes of results
    scratch: int = 0  # bytes held only while it ran
    thread: int = field(default_factory=threading.get_native_id)


Listener = Callable[[Event, Sequence[Any]], None]  # it also gets the new arrays, which it must not keep
listeners: list[Listener] = []
load_listeners: list[Listener] = []  # these hear only of waits for data, which leaves the rest at full speed

if hasattr(os, "register_at_fork"):  # nobody would ever read what a loader's worker collected
    os.register_at_fork(after_in_child=listeners.clear)
    os.register_at_fork(after_in_child=load_listeners.clear)


class _Progress(threading.local):
    planning = 0  # nanoseconds so far

    def __init__(self) -> None:
        self.open: list[str] = []


progress = _Progress()


def report(event: Event, made: Sequence[Any] = ()) -> None:
    for listener in (*listeners, *load_listeners) if event.kind == LOADING else tuple(listeners):
        listener(event, made)


class span:
    """Reports the time that a block takes. `to_static` does not see the clock being read, so it still compiles."""

    __slots__ = ("began", "kind", "name")

    def __init__(self, kind: str, name: str) -> None:
        self.kind, self.name = kind, name
        self.began: tuple[int, int, list[str], bool] | None = None

    def __enter__(self) -> None:
        if listeners or (load_listeners and self.kind == LOADING):
            tracing.unwatched(self.begin)

    def __exit__(self, *_: object) -> None:
        if self.began is not None:
            tracing.unwatched(lambda: report(self.end()))

    def begin(self) -> None:
        opened = progress.open
        opened.append(self.kind)
        self.began = time.perf_counter_ns(), progress.planning, opened, opened.count(self.kind) > 1

    def end(self) -> Event:
        now = time.perf_counter_ns()
        assert self.began is not None
        (start, planning, opened, nested), self.began = self.began, None
        opened.remove(self.kind)
        event = Event(self.kind, self.name, start, now - start, now - start, nested)
        if self.kind == PLANNING:
            progress.planning = planning + event.duration
        elif opened is progress.open:  # a user may end a range in another thread
            event.net -= progress.planning - planning
        return event
