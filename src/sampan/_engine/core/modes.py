"""What each thread's ops do besides running."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sampan._engine.core.origins import Origin
    from sampan._engine.core.tracing import Tracer


class _Mode(threading.local):
    recording = True  # on the tape, for backward
    tracer: Tracer | None = None
    packer: Callable[[Any], Any] | None = None  # replaces what the tape saves
    keys: Callable[[Callable[[], Any]], Any] | None = None  # stands between random ops and their generator
    origin: Origin | None = None  # the op and the line that new nodes stand for, where the stack would not tell
    flushes = False  # new nodes stand for an op that flushes denormals: see `passes.decompose`
    # `apply` looks at these two only while `overrides` is not empty.
    autocast: Any = None  # the policy of mixed precision: its `apply` casts the inputs first
    repeating = False  # code is running a second time, so running statistics have already moved


mode = _Mode()
overrides: list[None] = []  # one item for each override in any thread, since a list is quicker to test than the mode


@contextmanager
def setting(**values: Any) -> Iterator[None]:
    """Sets fields of this thread's mode for a while."""
    previous = {name: getattr(mode, name) for name in values}
    overriding = values.get("autocast") is not None or values.get("repeating")
    if overriding:
        overrides.append(None)
    vars(mode).update(values)
    try:
        yield
    finally:
        vars(mode).update(previous)
        if overriding:
            overrides.pop()
