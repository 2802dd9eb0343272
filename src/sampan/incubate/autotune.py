"""Paddle's searches for faster kernels, layouts and numbers of workers."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments

__all__ = ["set_config"]


def set_config(config: dict[str, Any] | str | None = None) -> None:
    """A pure tuning hint: Sampan picks kernels and layouts from shapes alone."""
    known = isinstance(config, dict | str | None)
    Arguments("set_config").require(known, "config", config, "a dict or a file's name", TypeError)
