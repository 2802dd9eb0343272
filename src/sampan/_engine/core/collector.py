"""Keeps Python's garbage collector from running for a while."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_pauses: list[None] = []


@contextmanager
def collector_paused() -> Iterator[bool]:
    """Yields whether it was on. Planning makes many objects and little garbage, so scans would take a third of it."""
    if was_on := gc.isenabled():  # if another thread has paused it, that one may resume it at any moment
        _pauses.append(None)
        gc.disable()
    try:
        yield was_on
    finally:
        if was_on:
            gc.enable()
            del _pauses[-1:]


def _resume_after_fork() -> None:
    """The thread that would have resumed the collector stayed with the parent."""
    if _pauses:
        _pauses.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_after_fork)
