"""Making layers without spending time or memory on first values that a checkpoint will replace."""

from __future__ import annotations

from sampan.framework._mode import static_builder

__all__ = ["LazyGuard", "LazyInitHelper", "lazy_init_helper"]


class LazyInitHelper:
    """The switch that initializers look at."""

    def __init__(self) -> None:
        self.state = False

    def enable(self) -> None:
        if static_builder() is not None:
            raise AssertionError("LazyGuard: it is for dynamic mode. A startup program already initializes later.")
        self.state = True

    def disable(self) -> None:
        self.state = False


_helper = LazyInitHelper()


def lazy_init_helper() -> LazyInitHelper:
    return _helper


class LazyGuard:
    """Parameters made inside get their values later, from `initialize()` or by being loaded."""

    def __enter__(self) -> None:
        self._was_lazy = _helper.state
        _helper.enable()

    def __exit__(self, exc_type: object, exc_val: object, exc_tb: object) -> None:
        _helper.state = self._was_lazy
