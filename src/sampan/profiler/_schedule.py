"""Which steps are recorded."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

from sampan._checks import Arguments


class ProfilerState(enum.Enum):
    """What happens in a step. After a RECORD_AND_RETURN step the trace is handed over."""

    CLOSED = 0
    READY = 1
    RECORD = 2
    RECORD_AND_RETURN = 3


Scheduler = Callable[[int], ProfilerState]


def make_scheduler(*, closed: int, ready: int, record: int, repeat: int = 0, skip_first: int = 0) -> Scheduler:
    """After `skip_first` steps, goes through the three phases `repeat` times, or for ever if that is 0."""
    check = Arguments("make_scheduler").require
    for name, count in {"closed": closed, "ready": ready, "repeat": repeat, "skip_first": skip_first}.items():
        check(count >= 0, name, count, "zero or more", AssertionError)
    check(record > 0, "record", record, "positive", AssertionError)
    ends = closed, closed + ready, closed + ready + record - 1  # of each state but the last

    def state(step: int) -> ProfilerState:
        cycle, position = divmod(step - skip_first, closed + ready + record)
        if cycle < 0 or 0 < repeat <= cycle:
            return ProfilerState.CLOSED
        return ProfilerState(sum(position >= end for end in ends))

    return state


def as_scheduler(given: Any) -> Scheduler:
    if given is None:
        return lambda _: ProfilerState.RECORD
    if callable(given):
        return given
    ordered = isinstance(given, list | tuple) and len(given) == 2 and given[1] > max(given[0], 0)
    Arguments("Profiler").require(ordered, "scheduler", given, "a function, or steps (start, end)", AssertionError)
    start = max(given[0], 0)
    return make_scheduler(closed=max(start - 1, 0), ready=min(start, 1), record=given[1] - start, repeat=1)
