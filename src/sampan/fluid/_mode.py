"""Which mode a fluid call is meant for. Paddle 1.x started in static mode, and Sampan starts in eager mode."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sampan._engine.core import errors
from sampan.base._program import default_main_program
from sampan.base._variable import Variable
from sampan.fluid import _operators
from sampan.framework import _mode
from sampan.tensor import Tensor, _single

if TYPE_CHECKING:
    from sampan.base._builder import Builder

SWITCH = "Run the script with `sampan run --paddle 1.8`, or call paddle.enable_static() at its top."


class _Choice(threading.local):
    eager = False  # whether the script has asked for eager mode in fluid's own words


_choice = _Choice()


def prefer_static() -> None:
    """Enters static mode, unless the script is inside `dygraph.guard`."""
    if not _choice.eager and _mode.in_dynamic_mode():
        _mode.enable_static()
        _operators.adopt(default_main_program())


def building(call: str = "fluid") -> Builder:
    """For a call that only has a meaning in a Program: enters static mode, and gives what adds the ops."""
    prefer_static()
    if (builder := _mode.static_builder()) is None:
        raise AssertionError(f"{call}: this adds to a Program, so it does not work in dygraph mode.")
    return builder


def symbolic(call: str, name: str, value: Any) -> Variable:
    """`value`, which must be a variable of a Program. An eager tensor here shows that the mode was guessed wrong."""
    if isinstance(value, Variable):
        return value
    if isinstance(value, Tensor):
        raise errors.invalid_argument(
            call, f"{name} was computed at once, since nothing before it showed that a Program was meant. {SWITCH}"
        )
    raise TypeError(f"{call}: {name} must be a Variable, but is {type(value).__name__}.")


def enable_dygraph(place: Any = None) -> None:
    """From now on, ops run as they are called."""
    _mode.disable_static(place)
    _choice.eager = True
    _single.wanted.set(True)


def disable_dygraph() -> None:
    """From now on, ops are added to the default main program."""
    _choice.eager = False
    _single.wanted.set(False)
    _mode.enable_static()


@contextlib.contextmanager
def eager_guard(place: Any = None) -> Iterator[None]:
    """Eager mode inside the block, which no fluid call leaves by itself."""
    previous, _choice.eager = _choice.eager, True
    _single.wanted.set(True)
    try:
        with _mode.guard(place):
            yield
    finally:
        _choice.eager = previous
        _single.wanted.set(previous)
