"""The switch of `paddle.incubate.autograd`, which is apart from those of `paddle.base.core`."""

from __future__ import annotations

from typing import Any as _Any

from sampan.framework._prim import switches as _switches

__all__ = ["disable_prim", "enable_prim", "prim2orig", "prim_enabled"]


def enable_prim() -> None:
    """From now on, gradients in a program are made of primitives, and `forward_grad` is allowed."""
    _switches.incubate = True


def disable_prim() -> None:
    """Undoes `enable_prim`."""
    _switches.incubate = False


def prim_enabled() -> bool:
    """Whether `enable_prim` is in force."""
    return _switches.incubate


def prim2orig(block: _Any = None, blacklist: list[str] | None = None) -> None:
    """Paddle must turn primitives into ordinary ops before they run. Here they are ordinary ops already."""
