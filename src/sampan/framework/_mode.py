"""Whether ops run at once, or are added to a Program. Each thread has its own mode."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sampan._engine.core.modes import mode
from sampan.framework._places import PlaceLike, as_place

if TYPE_CHECKING:
    from sampan.base._builder import Builder

__all__ = ["disable_static", "enable_static", "in_dynamic_mode"]

_builder: Builder | None = None  # loaded when static mode is first asked for


def static_builder() -> Builder | None:
    """In static mode, what adds ops and variables to the default programs."""
    return _builder if mode.tracer is _builder else None


def in_dynamic_mode() -> bool:
    """Whether ops run as they are called."""
    return static_builder() is None


def enable_static() -> None:
    """From now on, ops are added to the default main program, for an Executor to run."""
    global _builder
    from sampan.base._builder import builder

    mode.tracer = _builder = builder


def disable_static(place: PlaceLike | None = None) -> None:
    """From now on, ops run as they are called. That is how a program starts."""
    as_place("disable_static", place)
    if static_builder() is not None:
        mode.tracer = None
