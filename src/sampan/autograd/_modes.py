"""Switching the recording of gradients on and off. Each thread has its own switch."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from sampan._engine.core import errors, tape
from sampan._engine.core.tape import mode as _mode

F = TypeVar("F", bound=Callable[..., Any])


def _resumed(generator: Generator[Any, Any, Any], enabled: bool) -> Generator[Any, Any, Any]:
    """Runs a generator in a mode that does not leak to its consumer between items."""
    resume: Callable[[Any], Any] = generator.send
    value = None
    while True:
        try:
            with tape.recording(enabled):
                item = resume(value)
        except StopIteration as stop:
            return stop.value
        try:
            resume, value = generator.send, (yield item)
        except BaseException as error:
            resume, value = generator.throw, error


def _decorated(function: F, enabled: bool) -> F:
    def generating(*args: Any, **kwargs: Any) -> Any:
        return (yield from _resumed(function(*args, **kwargs), enabled))

    def calling(*args: Any, **kwargs: Any) -> Any:
        previous, _mode.recording = _mode.recording, enabled
        try:
            return function(*args, **kwargs)
        finally:
            _mode.recording = previous

    return cast(F, functools.wraps(function)(generating if inspect.isgeneratorfunction(function) else calling))


class _Switch:
    _enabled: bool
    _outer: tuple[bool, ...] = ()  # a stack, since one object may be entered again

    def __new__(cls, func: Callable[..., Any] | None = None) -> Any:
        return super().__new__(cls) if func is None else _decorated(func, cls._enabled)

    def __enter__(self) -> None:
        self._outer += (_mode.recording,)
        _mode.recording = self._enabled

    def __exit__(self, *_: object) -> None:
        _mode.recording, self._outer = self._outer[-1], self._outer[:-1]

    def __call__(self, func: F) -> F:
        return _decorated(func, self._enabled)


class no_grad(_Switch):
    """A context or decorator in which results have stop_gradient=True."""

    _enabled = False


class enable_grad(_Switch):
    """A context or decorator that undoes `no_grad`."""

    _enabled = True


class set_grad_enabled:
    """Switches recording at once. Used as a context or decorator, it switches back afterwards."""

    def __init__(self, mode: bool) -> None:
        if mode not in (True, False):
            raise errors.invalid_type("set_grad_enabled", f"mode must be True or False, but is {mode!r}.")
        self._enabled, self._outer = bool(mode), _mode.recording
        _mode.recording = self._enabled

    def __enter__(self) -> None:
        _mode.recording = self._enabled

    def __exit__(self, *_: object) -> None:
        _mode.recording = self._outer

    def __call__(self, func: F) -> F:
        _mode.recording = self._outer
        return _decorated(func, self._enabled)

    def clone(self) -> set_grad_enabled:
        """Another of the same mode, which switches at once too."""
        return type(self)(self._enabled)


def is_grad_enabled() -> bool:
    """Whether ops are being recorded for backward."""
    return _mode.recording
