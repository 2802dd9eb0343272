"""Requests to save memory, which every compiled program does anyway."""

from __future__ import annotations

from typing import Any


def memory_optimize(
    input_program: Any, skip_opt_set: Any = None, print_log: bool = False, level: int = 0, skip_grads: bool = True
) -> None:
    """A hint, which has no effect in Paddle 1.8 either."""


def release_memory(input_program: Any, skip_opt_set: Any = None) -> None:
    """A hint, which has no effect in Paddle 1.8 either."""
