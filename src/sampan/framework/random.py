"""Seeding the random stream, and saving and restoring its position."""

from __future__ import annotations

import operator as _operator
import typing as _typing

from sampan._engine.core import errors as _errors
from sampan._engine.core import random as _random
from sampan._engine.core import tracing as _tracing
from sampan.framework import _places

__all__ = ["get_rng_state", "seed", "set_rng_state"]

_State = tuple[int, int]  # the seed and the number of draws: plain data, so that any checkpoint can hold it


class _Generator:
    """The process's random stream."""

    def manual_seed(self, seed: int) -> _Generator:
        try:
            _random.generator.seed(_operator.index(seed))
        except TypeError:
            raise _errors.invalid_type("seed", f"the seed must be an integer, but is {seed!r}.") from None
        return self

    def initial_seed(self) -> int:
        return _random.generator.state[0]

    def get_state(self) -> _State:
        _tracing.refuse("reads the random state")
        return _random.generator.state

    def set_state(self, state: _typing.Sequence[int]) -> None:
        words = tuple(state) if isinstance(state, tuple | list) else ()
        if len(words) != 2 or not all(isinstance(word, int) and 0 <= word < 1 << 64 for word in words):
            raise _errors.invalid_argument("set_rng_state", f"{state!r:.80} is not a state from get_rng_state().")
        _tracing.refuse("sets the random state")
        _random.generator.state = (words[0], words[1])


_generator = _Generator()


def seed(seed: int) -> _Generator:
    """Restarts the random stream."""
    return _generator.manual_seed(seed)


def get_rng_state(device: str | None = None) -> list[_State]:
    """The position of the random stream, one entry per device."""
    _places.as_place("get_rng_state", device)
    return [_generator.get_state()]


def set_rng_state(state_list: _typing.Sequence[_State], device: str | None = None) -> None:
    """Returns the random stream to a position from `get_rng_state`."""
    _places.as_place("set_rng_state", device)
    if not isinstance(state_list, list | tuple) or len(state_list) != 1:
        raise _errors.invalid_argument("set_rng_state", f"the list must hold one state, but is {state_list!r:.80}.")
    _generator.set_state(state_list[0])
