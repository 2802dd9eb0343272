"""Ops that other processes see must happen exactly once, though a graph may be given up after it has run some.

A graph that fails a guard is followed by another, or by the Python function, which comes to the same ops with the same
values. Those then get the results that were noted the first time.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any


class _Journal(threading.local):
    noting = False
    position = 0

    def __init__(self) -> None:
        self.entries: list[tuple[Any, Any]] = []


_journal = _Journal()


def are_owed() -> bool:
    """Whether the next effect has happened already."""
    return _journal.position < len(_journal.entries)


def once(call: Any, action: Callable[[], Any]) -> Any:
    journal = _journal
    if are_owed() and journal.entries[journal.position][0] == call:
        journal.position += 1
        return journal.entries[journal.position - 1][1]
    del journal.entries[journal.position if journal.noting else 0 :]
    result = action()
    if journal.noting:
        journal.entries.append((call, result))
    journal.position = len(journal.entries)
    return result


def attempt(run: Callable[[Any], Any], inputs: Any) -> Any:
    """Runs a graph. If `run` gives it up, by returning None, its effects are owed to whatever runs in its place."""
    journal = _journal
    del journal.entries[: journal.position]
    journal.position, journal.noting = 0, True
    try:
        if (outputs := run(inputs)) is not None:
            del journal.entries[: journal.position]  # the rest are owed to the function that called this graph
        return outputs
    except BaseException:
        journal.entries.clear()
        raise
    finally:
        journal.position, journal.noting = 0, False
