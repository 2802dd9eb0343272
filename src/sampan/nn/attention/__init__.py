"""Choosing among attention kernels. There is one kernel here, so the choice is a hint."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator
from typing import Any

from sampan._checks import Arguments

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.IntEnum):
    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2


@contextlib.contextmanager
def sdpa_kernel(backends: list[SDPBackend] | SDPBackend, set_priority: bool = False) -> Iterator[dict[str, Any]]:
    """Checks a choice of kernels, which changes no result."""
    check, rule = Arguments("sdpa_kernel").require, "an SDPBackend or a list of at least one"
    check(isinstance(backends, list | SDPBackend), "backends", backends, rule, AssertionError)
    listed = backends if isinstance(backends, list) else [backends]
    check(all(isinstance(backend, SDPBackend) for backend in listed), "backends", backends, rule, TypeError)
    check(listed, "backends", backends, rule)
    yield {}
