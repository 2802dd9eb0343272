"""Streams and events. On the CPU an op has finished when its call returns, so nothing there ever waits."""

from __future__ import annotations

import threading
import time
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import devices, errors, tracing
from sampan.framework._places import Place, PlaceLike, as_place, choose, current_place


def _session(place: Place) -> Any:
    """That of a GPU, made current for the calls that follow, or None."""
    if place._gpu is None:
        return None
    (session := devices.hooks.session(place._gpu)).activate()
    return session


class Event:
    """A mark in a stream. Two of them time what ran in between."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        if interprocess:
            raise errors.unimplemented("Event", "interprocess=True is not supported.")
        self.device, self.enable_timing, self._sleeps = current_place(), enable_timing, blocking
        self._time: float | None = None
        self._event: Any = None  # a GPU's, once it has been recorded there

    def record(self, stream: Stream | None = None) -> None:
        tracing.refuse("records an event")
        stream = stream or current_stream(self.device)
        self.device, self._time, self._event = stream.device, time.perf_counter(), None
        if session := _session(stream.device):
            self._event = stream._stream.record(session.new_event(bool(self.enable_timing), bool(self._sleeps)))

    def query(self) -> bool:
        """Whether the work before the mark has finished."""
        return self._event is None or bool(self._event.done)

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to the other. It waits for both."""
        if self._time is None or end_event._time is None or self.device != end_event.device:
            raise errors.precondition_not_met("elapsed_time", "call record() on both events first, on one device.")
        if (session := _session(self.device)) is None:
            return (end_event._time - self._time) * 1e3
        if not (self.enable_timing and end_event.enable_timing):
            raise errors.precondition_not_met("elapsed_time", "make both events with enable_timing=True.")
        self.synchronize()
        end_event.synchronize()
        return float(session.elapsed(self._event, end_event._event))

    def synchronize(self) -> None:
        """Waits for the work before the mark."""
        if self._event is not None:
            self._event.synchronize()


class Stream:
    """A queue of work. One with a `priority` of 1 or -1 goes first."""

    def __init__(self, device: PlaceLike | None = None, priority: int = 2, stream_base: Stream | None = None) -> None:
        self.device: Place = as_place("Stream", device) if stream_base is None else stream_base.device
        self._stream: Any = None
        if stream_base is not None:
            self._stream = stream_base._stream
        elif session := _session(self.device):
            self._stream = session.new_stream(urgent=priority in (1, -1))

    @property
    def stream_base(self) -> Stream:
        return self

    @property
    def cuda_stream(self) -> int:
        """The handle that other libraries know it by."""
        return 0 if self._stream is None else int(self._stream.ptr)

    def wait_event(self, event: Event) -> None:
        """What is queued from now on waits for the mark. The host does not."""
        if event._event is not None and _session(self.device):
            self._stream.wait_event(event._event)
        else:
            event.synchronize()

    def wait_stream(self, stream: Stream) -> None:
        self.wait_event(stream.record_event())

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        """Whether all the work has finished."""
        return _session(self.device) is None or bool(self._stream.done)

    def synchronize(self) -> None:
        """Waits for all the work, and raises any error that its kernels have found."""
        if session := _session(self.device):
            self._stream.synchronize()
            with session.on(self._stream):
                session.status.settle()

    def __eq__(self, other: object) -> bool:
        if self._stream is None or not isinstance(other, Stream):
            return self is other
        return (self.device, self.cuda_stream) == (other.device, other.cuda_stream)

    def __hash__(self) -> int:
        return hash((self.device, self.cuda_stream))


class _Current(threading.local):
    stream = Stream("cpu")


_current = _Current()


def current_stream(device: PlaceLike | None = None) -> Stream:
    """The stream that this thread's ops go to."""
    if (session := _session(place := as_place("current_stream", device))) is None:
        return _current.stream
    stream = Stream("cpu")
    stream.device, stream._stream = place, session.current_stream()
    return stream


def set_stream(stream: Stream) -> Stream:
    """Makes a stream current on its device, and returns the one that was."""
    Arguments("set_stream").require(isinstance(stream, Stream), "stream", stream, "a Stream", TypeError)
    previous = current_stream(stream.device)
    if session := _session(stream.device):
        tracing.refuse("changes the current stream")
        session.use_stream(stream._stream)
    else:
        _current.stream = stream
    return previous


class stream_guard:
    """Makes a stream, and its GPU, current inside the block. None keeps the current one."""

    def __init__(self, stream: Stream | None = None) -> None:
        self.stream = stream

    def __enter__(self) -> None:
        self._previous = set_stream(stream := self.stream or current_stream())
        self._device = devices.at(stream.device._gpu if stream.device.is_gpu_place() else devices.current.device)
        self._device.__enter__()

    def __exit__(self, *exception: object) -> None:
        self._device.__exit__(None, None, None)
        set_stream(self._previous)


class device_guard:
    """Makes a device current inside the block."""

    def __init__(self, device: PlaceLike | None) -> None:
        self._place = as_place("device_guard", device)

    def __enter__(self) -> None:
        self._previous = current_place()
        choose(self._place)

    def __exit__(self, *exception: object) -> None:
        choose(self._previous)
