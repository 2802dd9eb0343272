"""Streams and events on the CPU, where an op has finished when its call returns, so nothing ever waits."""

from __future__ import annotations

import threading
import time

from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.framework._places import CPU, PlaceLike, as_place


class Event:
    """A mark in a stream. Two of them time what ran in between."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        if interprocess:
            raise errors.unimplemented("Event", "interprocess=True is not supported.")
        self.device, self.enable_timing = CPU, enable_timing
        self._time: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        self._time = time.perf_counter()

    def query(self) -> bool:
        """Whether the work before the mark has finished."""
        return True

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to the other."""
        if self._time is None or end_event._time is None:
            raise errors.precondition_not_met("elapsed_time", "call record() on both events first.")
        return (end_event._time - self._time) * 1e3

    def synchronize(self) -> None:
        """Waits for the work before the mark."""


class Stream:
    """A queue of work. `priority` is a hint."""

    def __init__(self, device: PlaceLike | None = None, priority: int = 2, stream_base: Stream | None = None) -> None:
        self.device = as_place("Stream", device)

    def wait_event(self, event: Event) -> None:
        event.synchronize()

    def wait_stream(self, stream: Stream) -> None:
        stream.synchronize()

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        """Whether all the work has finished."""
        return True

    def synchronize(self) -> None:
        """Waits for all the work."""


class _Current(threading.local):
    stream = Stream()


_current = _Current()


def current_stream(device: PlaceLike | None = None) -> Stream:
    """The stream that this thread's ops go to."""
    as_place("current_stream", device)
    return _current.stream


def set_stream(stream: Stream) -> Stream:
    """Makes a stream current, and returns the one that was."""
    Arguments("set_stream").require(isinstance(stream, Stream), "stream", stream, "a Stream", TypeError)
    previous, _current.stream = _current.stream, stream
    return previous


class stream_guard:
    """Makes a stream current inside the block. None keeps the current one."""

    def __init__(self, stream: Stream | None = None) -> None:
        self.stream = stream

    def __enter__(self) -> None:
        self._previous = set_stream(self.stream or current_stream())

    def __exit__(self, *exception: object) -> None:
        set_stream(self._previous)


class device_guard:
    """Makes a device current inside the block. It must be the CPU."""

    def __init__(self, device: PlaceLike | None) -> None:
        as_place("device_guard", device)

    def __enter__(self) -> None:
        """The CPU is current already."""

    def __exit__(self, *exception: object) -> None:
        """And it stays so."""
