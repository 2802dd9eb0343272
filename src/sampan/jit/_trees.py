"""Arguments and results as a hashable outline and the tensors in it."""

from __future__ import annotations

import enum
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan._engine.core.dtypes import DType
from sampan._engine.core.tensor import Tensor

_PLAIN = frozenset({bool, int, str, bytes, type(None), type(...), DType})


class Same:
    """An object that is known by its identity."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.value is self.value


def is_plain(value: Any) -> bool:
    return type(value) in _PLAIN or isinstance(value, float | complex | np.generic | enum.Enum | np.dtype)


def outline(value: Any, tensors: list[Tensor], objects: list[Any]) -> Any:
    """Adds the distinct tensors, and the objects that are not plain values or containers, to the two lists."""
    kind = type(value)
    if isinstance(value, Tensor):
        for position, tensor in enumerate(tensors):
            if tensor is value:
                return position
        tensors.append(value)
        return len(tensors) - 1
    if kind in (tuple, list) or (isinstance(value, tuple) and hasattr(kind, "_fields")) or kind.__name__ == "Size":
        return "items", kind, tuple([outline(item, tensors, objects) for item in value])
    if kind in (dict, OrderedDict):
        return "pairs", kind, tuple([outline(pair, tensors, objects) for pair in value.items()])
    if kind is slice:
        return "fields", kind, tuple([outline(x, tensors, objects) for x in (value.start, value.stop, value.step)])
    if is_plain(value):
        return "plain", kind, value, value == 0 and repr(value)  # 0.0 and -0.0 are equal
    objects.append(value)
    return "object", Same(value)


def rebuild(shape: Any, tensors: Sequence[Tensor]) -> Any:
    if isinstance(shape, int):
        return tensors[shape]
    if shape[0] in ("plain", "object"):
        return shape[2] if shape[0] == "plain" else shape[1].value
    _, kind, parts = shape
    items = [rebuild(part, tensors) for part in parts]
    return kind(*items) if shape[0] == "fields" or hasattr(kind, "_fields") else kind(items)
