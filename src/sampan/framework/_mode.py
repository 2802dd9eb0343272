"""Whether ops run at once, or are added to a Program. Each thread has its own mode."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from sampan._engine.core.modes import mode
from sampan.framework._flags import get_flags
from sampan.framework._places import PlaceLike, as_place, choose, current_place

if TYPE_CHECKING:
    from sampan.base._builder import Builder

__all__ = ["disable_static", "enable_static", "in_dynamic_mode"]

_builder: Builder | None = None  # loaded when static mode is first asked for


def static_builder() -> Builder | None:
    """In static mode, what adds ops and variables to the default programs."""
    return _builder if mode.tracer is _builder else None


def exporter() -> Any:
    """While a model is exported, what writes its ops. Otherwise None."""
    return mode.tracer if mode.tracer is not None and mode.tracer.exports else None


def in_dynamic_mode() -> bool:
    """Whether ops run as they are called."""
    return mode.tracer is None or (static_builder() is None and exporter() is None)


def enable_static() -> None:
    """From now on, ops are added to the default main program, for an Executor to run."""
    global _builder
    from sampan.base._builder import builder
    from sampan.base._variable import tell_apart_from_tensors

    mode.tracer = _builder = builder
    tell_apart_from_tensors()


def disable_static(place: PlaceLike | None = None) -> None:
    """From now on, ops run as they are called. That is how a program starts."""
    if place is not None:
        choose(as_place("disable_static", place))
    if static_builder() is not None:
        mode.tracer = None


@contextlib.contextmanager
def guard(place: PlaceLike | None = None) -> Iterator[None]:
    """Eager mode inside the block."""
    was_static, previous = static_builder() is not None, current_place()
    disable_static(place)
    try:
        yield
    finally:
        disable_static(None if place is None else previous)
        if was_static:
            enable_static()


def use_pir_api() -> bool:
    """FLAGS_enable_pir_api. It starts as False, since Programs have the legacy interface whatever it says."""
    return bool(get_flags("FLAGS_enable_pir_api")["FLAGS_enable_pir_api"])


def in_pir_mode() -> bool:
    """Whether ops are being added to a PIR program, which they never are."""
    return False


def in_to_static_mode() -> bool:
    """Whether `to_static` is running code on symbols. It never does: what it records is an eager run."""
    return False


def _only(dynamic: bool) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if in_dynamic_mode() is not dynamic:
                switch = "disable_static" if dynamic else "enable_static"
                raise AssertionError(f"{function.__name__}: it does not work in this mode. Call paddle.{switch}().")
            return function(*args, **kwargs)

        return wrapper

    return decorate


dygraph_only, static_only = _only(True), _only(False)
