"""Named random streams. They were made for tensor parallelism, but language models consult them in one process too."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from sampan.framework import random


class RNGStatesTracker:
    """Keeps the position of each named stream while another is in use."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.states_: dict[str, Any] = {}
        self.seeds_: set[int] = set()

    def add(self, name: str, seed: int) -> None:
        """Starts a stream. Neither its name nor its seed may be in use."""
        if seed in self.seeds_ or name in self.states_:
            raise ValueError(f"add: a random stream with the name {name!r} or the seed {seed} already exists.")
        outer = random.get_rng_state()
        random.seed(seed)
        self.states_[name] = random.get_rng_state()
        self.seeds_.add(seed)
        random.set_rng_state(outer)

    def _known(self, call: str, name: str) -> str:
        if name not in self.states_:
            raise ValueError(f"{call}: the random stream {name!r} does not exist. Make it with add(name, seed).")
        return name

    def get_states_tracker(self) -> dict[str, Any]:
        return dict(self.states_)

    def set_states_tracker(self, states: dict[str, Any]) -> None:
        self.states_.update({self._known("set_states_tracker", name): state for name, state in states.items()})

    @contextlib.contextmanager
    def rng_state(self, name: str = "model_parallel_rng") -> Iterator[None]:
        """Draws from the named stream within the block."""
        outer = random.get_rng_state()
        random.set_rng_state(self.states_[self._known("rng_state", name)])
        try:
            yield
        finally:
            self.states_[name] = random.get_rng_state()
            random.set_rng_state(outer)


_TRACKER = RNGStatesTracker()


def get_rng_state_tracker() -> RNGStatesTracker:
    """The process's own tracker."""
    return _TRACKER
