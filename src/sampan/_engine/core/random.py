"""The state behind random draws: a seed, and a count of the draws made since it was set."""

from __future__ import annotations

import os
import struct
import threading
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, tracing
from sampan._engine.core.devices import current
from sampan._engine.core.modes import mode
from sampan._engine.core.tensor import from_array, wrap
from sampan._engine.core.types import TensorType

_WORDS, _KEY = struct.Struct("=QQ"), TensorType((2,), dtypes.int64, (1,))


class Generator:
    """Hands out keys. A random op is a pure function of its key, so when and where it runs changes nothing."""

    def __init__(self, seed: int | None = None) -> None:
        self._lock = threading.RLock()  # a signal's handler may draw while its own thread holds this
        self.state = (int.from_bytes(os.urandom(8), "little") if seed is None else seed % (1 << 64), 0)

    def seed(self, seed: int) -> None:
        if self is generator:
            tracing.refuse("sets the random seed")
        self.state = (seed % (1 << 64), 0)

    def next_key(self) -> Any:
        """An int64 tensor of the seed and the number of this draw."""
        if mode.keys is None and mode.tracer is None:
            return self._advance()
        return self._draw() if mode.keys is None else mode.keys(self._draw)

    def _draw(self) -> Any:
        return tracing.live(self._advance) if self is generator else self._advance()

    def _advance(self) -> Any:
        with self._lock:
            seed, draws = self.state
            self.state = (seed, draws + 1)
        words: Any = np.empty(2, np.int64)
        _WORDS.pack_into(words, 0, seed, draws)
        return wrap(words, _KEY) if mode.tracer is None and current.device is None else from_array(words)

    def _after_fork(self) -> None:
        self._lock = threading.RLock()


generator = Generator()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=generator._after_fork)
