"""A holder of a tensor's values, as Paddle's lower layers pass them round."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from sampan._engine.core import errors, tracing
from sampan.framework._places import CPU, Place, PlaceLike, place_of
from sampan.tensor._conversion import to_tensor


class DenseTensor:
    """What `get_tensor()` gives, and an entry of a scope. Read it with `np.array`, and write it with `set`."""

    def __init__(self, tensor: Any = None) -> None:
        self._tensor = tensor

    def get_tensor(self) -> DenseTensor:
        return self

    def _is_initialized(self) -> bool:
        return self._tensor is not None

    def _held(self) -> Any:
        if self._tensor is None:
            raise errors.precondition_not_met("get_tensor", "it holds no value yet. Give it one with set().")
        return self._tensor

    def _store(self, tensor: Any) -> None:
        self._tensor = tensor

    def _dtype(self) -> Any:
        return self._held().dtype

    def _place(self) -> Place:
        return place_of(self._tensor) if self._tensor is not None else CPU

    def shape(self) -> list[int]:
        return [] if self._tensor is None else list(self._tensor.shape)

    _get_dims = shape

    def lod(self) -> list[list[int]]:
        """Empty: a tensor carries no sequence lengths."""
        return []

    recursive_sequence_lengths = lod

    def set(self, array: Any, place: PlaceLike | None = None, zero_copy: bool = False) -> None:
        with tracing.using(None):
            self._store(to_tensor(array, place=place))

    def _copy_from(self, tensor: DenseTensor, place: PlaceLike | None = None) -> None:
        self.set(tensor, place)

    def _copy(self, place: PlaceLike | None = None) -> DenseTensor:
        (twin := DenseTensor()).set(self, place)
        return twin

    def _share_data_with(self, tensor: DenseTensor) -> None:
        self._tensor = tensor._held().detach()

    def _clear(self) -> None:
        self._tensor = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._held().__array__(dtype)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """It is saved as a plain array."""
        return np.asarray(self).__reduce__()

    def __repr__(self) -> str:
        return f"DenseTensor({'' if self._tensor is None else self._tensor.numpy()})"


class SelectedRows:
    """Some rows of a table that has `height` of them. It can be saved and loaded, and no op takes it."""

    def __init__(self, rows: Iterable[int] = (), height: int = 0) -> None:
        self.set_rows(rows)
        self.set_height(height)
        self._values = DenseTensor()

    def rows(self) -> list[int]:
        return list(self._rows)

    def set_rows(self, rows: Iterable[int]) -> None:
        self._rows = [operator.index(row) for row in rows]

    def height(self) -> int:
        return self._height

    def set_height(self, height: int) -> None:
        self._height = operator.index(height)

    def get_tensor(self) -> DenseTensor:
        return self._values
