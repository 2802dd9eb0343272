"""Which of the user's lines an op stands for, so that a gradient or a fused kernel can be traced back to it.

A graph's node and a step of the tape take `mode.origin` as they are made. `Graph.evaluate` sets it to that of each
node it visits, so what a pass makes of a node inherits the node's origin with no help from the pass.
"""

from __future__ import annotations

import functools
import linecache
import os
import sys
from types import FrameType
from typing import NamedTuple

from sampan._engine.core.modes import mode

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_STANDARD = (os.path.dirname(os.__file__) + os.sep, "<frozen ")


def source_line(file: str, line: int) -> str:
    linecache.checkcache(file)  # as a traceback does, since the file may have been written anew
    return linecache.getline(file, line).strip()


class Origin(NamedTuple):
    op: str
    file: str
    line: int  # 0 in a stored program

    @property
    def source(self) -> str:
        return source_line(self.file, self.line)


class at:
    """Sets this thread's origin for a while."""

    __slots__ = ("origin", "previous")

    def __init__(self, origin: Origin | None) -> None:
        self.origin = origin

    def __enter__(self) -> None:
        self.previous, mode.origin = mode.origin, self.origin

    def __exit__(self, *_: object) -> None:
        mode.origin = self.previous


def is_ours(file: str) -> bool:
    return file.startswith(_PACKAGE)


@functools.lru_cache(maxsize=1024)
def is_users(file: str) -> bool:
    """Neither Sampan's nor Python's own, as a decorator from contextlib is. Installed libraries count as the user's."""
    return not is_ours(file) and (not file.startswith(_STANDARD) or "-packages" in file)


def users_line() -> tuple[str, int]:
    frame: FrameType = sys._getframe(1)
    while frame.f_back is not None and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def here(op: str) -> Origin:
    """The origin of an op that runs now."""
    return mode.origin or Origin(op, *users_line())
