"""Lists, tuples, dicts and slices that hold tensors, taken apart and put together again."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def leaves(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    elif isinstance(value, slice):
        value = [value.start, value.stop, value.step]
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list | tuple) else [value]


def rebuilt(value: Any, others: Iterator[Any]) -> Any:
    """The nest that `value` is, around other leaves."""
    if isinstance(value, dict):
        filled = {key: rebuilt(value[key], others) for key in sorted(value)}
        return {key: filled[key] for key in value}
    if isinstance(value, slice):
        return slice(*rebuilt([value.start, value.stop, value.step], others))
    if isinstance(value, list | tuple):
        return getattr(type(value), "_make", type(value))([rebuilt(item, others) for item in value])
    return next(others)
