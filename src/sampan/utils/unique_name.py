"""Automatic names, such as linear_0.w_0. Optimizer checkpoints are keyed by them, so they must repeat exactly."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterator

__all__ = ["generate", "guard", "switch"]


class _Counter:
    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self.ids: collections.Counter[str] = collections.Counter()

    def __call__(self, key: str) -> str:
        self.ids[key] += 1
        return f"{self.prefix}{key}_{self.ids[key] - 1}"


class _Claims(set[str]):
    def __call__(self, name: str) -> bool:
        """Claims a parameter name, and tells whether it was taken already."""
        taken = name in self
        self.add(name)
        return taken


_generator: Callable[[str], str] = _Counter()
_claim: Callable[[str], bool] = _Claims()


def generate(key: str) -> str:
    """key_0, then key_1, and so on."""
    return _generator(key)


def switch(
    new_generator: Callable[[str], str] | None = None, new_para_name_checker: Callable[[str], bool] | None = None
) -> tuple[Callable[[str], str], Callable[[str], bool]]:
    """Enters another namespace, by default a fresh one. Pass it what it returned to go back."""
    global _generator, _claim
    previous = _generator, _claim
    _generator = _Counter() if new_generator is None else new_generator
    _claim = _Claims() if new_para_name_checker is None else new_para_name_checker
    return previous


@contextlib.contextmanager
def guard(new_generator: str | bytes | Callable[[str], str] | None = None) -> Iterator[None]:
    """Counts from 0 again inside the block. A string becomes the prefix of every name."""
    if isinstance(new_generator, bytes):
        new_generator = new_generator.decode()
    previous = switch(_Counter(new_generator) if isinstance(new_generator, str) else new_generator)
    try:
        yield
    finally:
        switch(*previous)


generate_with_ignorable_key = generate
