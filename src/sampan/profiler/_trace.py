"""What a profiler has heard: totals, which stay small however long it runs, and the events, up to a limit."""

from __future__ import annotations

import collections
import json
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sampan._engine.core import errors, timing
from sampan._engine.core.timing import Event
from sampan._formats import atomic

MAX_EVENTS = 300_000  # about 100 MB here, and as much as a browser opens with ease
STEP = "ProfileStep"
_RANKS = ("PADDLE_TRAINER_ID", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")


@dataclass(slots=True)
class Figures:
    calls: int = 0
    total: float = 0  # nanoseconds
    most: float = 0
    least: float = float("inf")
    flops: float = 0
    nbytes: float = 0
    allocated: float = 0
    allocations: int = 0  # the calls that allocated

    def count(self, event: Event, spent: float, share: float = 1) -> None:
        spent *= share
        self.calls += 1
        self.total += spent
        self.most, self.least = max(self.most, spent), min(self.least, spent)
        self.flops += event.flops * share
        self.nbytes += event.nbytes * share
        self.allocated += (event.allocated + event.scratch) * share
        self.allocations += bool(event.allocated or event.scratch)

    def __add__(self, other: Figures) -> Figures:
        return Figures(
            self.calls + other.calls, self.total + other.total, max(self.most, other.most),
            min(self.least, other.least), self.flops + other.flops, self.nbytes + other.nbytes,
            self.allocated + other.allocated, self.allocations + other.allocations,
        )  # fmt: skip


class Key(NamedTuple):
    kind: str
    name: str
    owner: str
    nested: bool
    thread: int


class _Watch(weakref.ref[Any]):
    __slots__ = ("nbytes",)
    nbytes: int


class _Memory:
    """The results that are still alive. A callback that is a list's `append` cannot swallow a Ctrl-C."""

    def __init__(self) -> None:
        self._watches: dict[int, _Watch] = {}
        self._freed: list[Any] = []
        self._alive = 0
        self._lock = threading.RLock()

    def add(self, arrays: Sequence[Any]) -> tuple[int, int]:
        """The bytes of these arrays, and of all that are alive now."""
        with self._lock:
            while self._freed:
                self._alive -= self._watches.pop(id(self._freed.pop())).nbytes
            before = self._alive
            for array in arrays:
                owner = getattr(array, "memory", array)  # on a GPU. On the host, views hold the first array too.
                while type(getattr(owner, "base", None)) is type(array):
                    owner = owner.base
                watch = _Watch(owner, self._freed.append)
                watch.nbytes, self._watches[id(watch)] = array.nbytes, watch
                self._alive += array.nbytes
            return self._alive - before, self._alive


def _peak_resident() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class Trace:
    """One process's record, which is also `Profiler.profiler_result`."""

    def __init__(self, shapes: bool = False, memory: bool = False) -> None:
        self.events: list[Event] = []
        self.dropped = 0
        self.totals: dict[Key, Figures] = collections.defaultdict(Figures)
        self.lines: dict[tuple[str, int, str], Figures] = collections.defaultdict(Figures)  # file, line, op
        self.threads: dict[int, str] = {}
        self.alive: list[tuple[int, int]] = []  # the time, and the bytes of tensors
        self.peak = self.resident = 0
        self.shapes, self.has_memory, self._memory = shapes, memory, _Memory() if memory else None
        self.process, self.role = os.getpid(), ""
        self.rank: int | None = None
        self.wall, self.busy = -time.perf_counter_ns(), -time.process_time_ns()

    def hear(self, event: Event, made: Sequence[Any] = ()) -> None:
        kind, kept = event.kind, len(self.events) < MAX_EVENTS
        if self._memory is not None and (made or event.scratch):
            event.allocated, alive = self._memory.add(made)
            self.peak = max(self.peak, alive + event.scratch)
            if kept:
                self.alive += [(event.start, alive + event.scratch)] if event.scratch else []
                self.alive.append((event.start + event.duration, alive))
        spent = event.net if kind in (timing.OPERATOR, timing.KERNEL, timing.GRAPH) else event.duration
        name = STEP if kind == STEP else event.name
        self.totals[Key(kind, name, event.owner, event.nested, event.thread)].count(event, spent)
        if kind == timing.OPERATOR:
            for origin, share in event.shares:
                self.lines[origin.file, origin.line, origin.op].count(event, spent, share)
        if event.thread not in self.threads:
            self.threads[event.thread] = threading.current_thread().name
        if kept:
            self.events.append(event)
        else:
            self.dropped += 1

    def close(self) -> Trace:
        self.wall += time.perf_counter_ns()
        self.busy += time.process_time_ns()
        self.resident, self._memory = _peak_resident(), None
        self.rank = next((int(text) for text in map(os.getenv, _RANKS) if text and text.isdecimal()), None)
        return self

    @property
    def label(self) -> str:
        names = ["" if self.rank is None else f"rank {self.rank}", self.role, f"process {self.process}"]
        return ", ".join(filter(None, names))

    def _arguments(self, event: Event) -> dict[str, Any]:
        figures = {"flops": event.flops, "bytes": event.nbytes, "allocated": event.allocated, "scratch": event.scratch}
        arguments: dict[str, Any] = {name: round(figure) for name, figure in figures.items() if figure}
        if event.kind == timing.OPERATOR and event.shares:
            arguments["lines"] = list(dict.fromkeys(f"{origin.file}:{origin.line}" for origin, _ in event.shares))
        if self.shapes and (types := list(filter(None, event.types))):
            arguments["input_shapes"] = [list(type_.shape) for type_ in types]
            arguments["input_dtypes"] = [type_.dtype.label for type_ in types]
        return arguments | (event.details or {})

    def chrome_events(self) -> Iterator[dict[str, Any]]:
        process = {"pid": self.process}
        for event in self.events:
            timed = {"name": event.name, "cat": event.kind, "ph": "X", "ts": event.start / 1e3}
            yield timed | {"dur": event.duration / 1e3, "tid": event.thread, "args": self._arguments(event)} | process
        for moment, alive in self.alive:
            yield {"name": "Tensors", "ph": "C", "ts": moment / 1e3, "args": {"bytes": alive}} | process
        yield {"name": "process_name", "ph": "M", "args": {"name": self.label}} | process
        if self.rank is not None:
            yield {"name": "process_sort_index", "ph": "M", "args": {"sort_index": self.rank}} | process
        for thread, name in self.threads.items():
            yield {"name": "thread_name", "ph": "M", "tid": thread, "args": {"name": name}} | process

    def save(self, path: str | os.PathLike[str], format: str = "json") -> None:
        """As JSON for Perfetto and chrome://tracing, or as "pb" for `load_profiler_result`."""
        check_format(format)
        if format == "json":
            write_chrome_trace(path, map(json.dumps, self.chrome_events()))
            return
        from sampan.profiler import _nodes

        with atomic.replacing(os.fspath(path)) as file:
            file.write(_nodes.encode(self))

    def get_data(self) -> dict[int, Any]:
        """For each thread, a tree of its events."""
        from sampan.profiler import _nodes

        return _nodes.trees(self)


def check_format(format: str) -> None:
    if format not in ("json", "pb"):
        raise errors.unimplemented("Profiler.export", f"format={format!r} is not supported. Use 'json' or 'pb'.")


def write_chrome_trace(path: str | os.PathLike[str], events: Iterator[str]) -> None:
    """`events` are JSON already, so that a long trace is never in memory twice."""
    with atomic.replacing(os.fspath(path)) as file:
        file.write(b'{"displayTimeUnit": "ms", "traceEvents": [')
        for number, event in enumerate(events):
            file.write((b",\n" if number else b"\n") + event.encode("ascii"))
        file.write(b"\n]}\n")
