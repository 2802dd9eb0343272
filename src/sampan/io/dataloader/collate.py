"""Turning a list of samples into a batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

import sampan
from sampan._engine.core.tensor import Tensor

__all__ = ["default_collate_fn", "default_convert_fn"]


def default_collate_fn(batch: Sequence[Any]) -> Any:
    """Stack the samples field by field, along a new first axis. Strings are left as they are."""
    return _collate(batch, "sample")


def _collate(values: Sequence[Any], field: str) -> Any:
    first = values[0]
    if isinstance(first, (str, bytes)):
        return values
    if isinstance(first, (np.ndarray, Tensor)):
        try:
            return sampan.stack(list(values)) if isinstance(first, Tensor) else np.stack(values)
        except ValueError:
            shapes = sorted({tuple(np.shape(value)) for value in values})
            if len(shapes) == 1:
                raise
            raise ValueError(
                f"default_collate_fn: {field} must have one shape throughout a batch, but has {list(shapes[0])} and "
                f"{list(shapes[-1])}. Resize or pad the samples, or give the DataLoader a collate_fn."
            ) from None
    if isinstance(first, (Number, np.generic)):
        return np.array(values)
    if isinstance(first, Mapping):
        return {key: _collate([value[key] for value in values], f"{field}[{key!r}]") for key in first}
    if isinstance(first, Sequence):
        if len(lengths := sorted(set(map(len, values)))) > 1:
            raise RuntimeError(
                f"default_collate_fn: {field} must have one length throughout a batch, but has {lengths}. "
                "Pad the samples, or give the DataLoader a collate_fn."
            )
        return [_collate(column, f"{field}[{index}]") for index, column in enumerate(zip(*values))]
    raise TypeError(
        f"default_collate_fn: {field} is a {type(first).__name__}. Return tensors, arrays, numbers or strings, "
        "in lists or dicts, or give the DataLoader a collate_fn."
    )


def default_convert_fn(batch: Any) -> Any:
    """What stands in for collation when `batch_size` is None: sequences become lists, and mappings dicts."""
    return _map_fields(lambda field: field, batch)


def _map_fields(function: Callable[[Any], Any], batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: _map_fields(function, value) for key, value in batch.items()}
    if isinstance(batch, Sequence) and not isinstance(batch, (str, bytes)):
        return [_map_fields(function, value) for value in batch]
    return function(batch)
