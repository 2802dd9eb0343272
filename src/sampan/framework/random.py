"""Seeding the random stream, and saving and restoring its position."""

from __future__ import annotations

import operator as _operator
import os as _os
import typing as _typing

import numpy as _np

from sampan._engine.core import errors as _errors
from sampan._engine.core import random as _random
from sampan._engine.core import tracing as _tracing
from sampan.framework import _places

__all__ = [
    "Generator", "get_cuda_rng_state", "get_rng_state", "manual_seed", "seed", "set_cuda_rng_state", "set_rng_state",
]  # fmt: skip

_State = tuple[int, int]  # the seed and the number of draws: plain data, so that any checkpoint can hold it


class Generator:
    """The process's random stream. As in Paddle, constructing one gives that stream and not a new one."""

    def __new__(cls, device: _places.PlaceLike | None = None) -> Generator:
        _places.as_place("Generator", device)
        return _generator

    def seed(self) -> int:
        """Restarts the stream from a seed that the system picks, and returns that."""
        return self.manual_seed(int.from_bytes(_os.urandom(8), "little") >> 11).initial_seed()

    def random(self) -> int:
        """64 random bits."""
        _tracing.refuse("draws a random Python number")
        with _tracing.using(None):
            key = _random.generator.next_key()._read()
        return int(_np.random.Philox(key=key.view(_np.uint64)).random_raw())

    def manual_seed(self, seed: int) -> Generator:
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


_generator: Generator = object.__new__(Generator)


def seed(seed: int) -> Generator:
    """Restarts the random stream."""
    if isinstance(seed, float | str | _np.floating) or hasattr(seed, "numpy"):  # as read from a config or the clock
        seed = int(seed)
    return _generator.manual_seed(seed)


manual_seed = seed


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


def get_cuda_rng_state() -> list[_State]:
    """The position of each GPU's stream. All devices draw from one, so the entries are equal."""
    return [_generator.get_state() for _ in range(_places.gpu_count())]


def set_cuda_rng_state(state_list: _typing.Sequence[_State]) -> None:
    """Restores each GPU's stream. With no GPU there is none, so a checkpoint that holds some still loads."""
    if state_list and _places.gpu_count():
        _generator.set_state(state_list[0])


def _manual_program_seed(seed: int) -> None:
    from sampan.base._program import default_main_program, default_startup_program

    default_main_program().random_seed = default_startup_program().random_seed = seed
