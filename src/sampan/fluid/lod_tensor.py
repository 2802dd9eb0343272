"""Tensors whose rows are divided into sequences."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sampan._engine.core import errors
from sampan.tensor._dense import DenseTensor

__all__ = ["create_lod_tensor", "create_random_int_lodtensor"]

Levels = list[list[int]]


def _listed(call: str, levels: Iterable[Iterable[int]]) -> Levels:
    try:
        return [list(map(operator.index, level)) for level in levels]
    except TypeError:
        raise TypeError(f"{call}: it takes a list of integers for each level, as in [[2, 3]], not {levels}.") from None


def _fault(offsets: Levels, rows: int | None) -> str | None:
    """What keeps these from being the offsets of so many rows."""
    for level, inner in zip(offsets, [*offsets[1:], None]):
        if len(level) < 2 or level[0] != 0 or any(a > b for a, b in itertools.pairwise(level)):
            return "each level needs a sequence, starts at 0, and has no negative length"
        if inner is not None and level[-1] != len(inner) - 1:
            return f"a level counts {level[-1]} sequences, but the next has {len(inner) - 1}"
    if offsets and rows not in (None, offsets[-1][-1]):
        return f"the sequences have {offsets[-1][-1]} rows in all, but the tensor has {rows}"
    return None


class _Holders(type):
    def __instancecheck__(cls, value: object) -> bool:
        """What a scope holds is one too, with no levels."""
        return isinstance(value, DenseTensor)


class LoDTensor(DenseTensor, metaclass=_Holders):
    """An array with levels of offsets. Sequence i of the last level is the rows from offset i up to offset i + 1."""

    def __init__(self, recursive_sequence_lengths: Sequence[Sequence[int]] = ()) -> None:
        super().__init__()
        self._offsets: Levels = []
        self.set_recursive_sequence_lengths(recursive_sequence_lengths)

    def lod(self) -> Levels:
        """The offsets."""
        return [list(level) for level in self._offsets]

    def recursive_sequence_lengths(self) -> Levels:
        """The differences of the offsets."""
        return [[b - a for a, b in itertools.pairwise(level)] for level in self._offsets]

    def _take(self, call: str, offsets: Levels) -> None:
        if fault := _fault(offsets, self.shape()[0] if self.shape() else None):
            raise errors.invalid_argument(call, f"{fault}. The offsets are {offsets!s:.200}.")
        self._offsets = offsets

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        self._take("set_lod", _listed("set_lod", lod))

    def set_recursive_sequence_lengths(self, recursive_sequence_lengths: Sequence[Sequence[int]]) -> None:
        lengths = _listed(call := "set_recursive_sequence_lengths", recursive_sequence_lengths)
        self._take(call, [list(itertools.accumulate(level, initial=0)) for level in lengths])

    def has_valid_recursive_sequence_lengths(self) -> bool:
        return _fault(self._offsets, [*self.shape(), 0][0]) is None

    def __repr__(self) -> str:
        return f"LoDTensor({'' if self._tensor is None else self._tensor.numpy()}, lod={self._offsets})"


Tensor = LoDTensor


class LoDTensorArray(list[DenseTensor]):
    """What a fetch of a tensor array gives."""


def _holding(tensor: Any, offsets: Levels) -> LoDTensor:
    holder = LoDTensor()
    holder._tensor, holder._offsets = tensor, offsets
    return holder


def _holder(array: Any, lengths: Sequence[Sequence[int]] = ()) -> LoDTensor:
    tensor = LoDTensor()
    tensor.set(array)
    tensor.set_recursive_sequence_lengths(lengths)
    return tensor


def create_lod_tensor(data: Any, recursive_seq_lens: Sequence[Sequence[int]], place: Any) -> LoDTensor:
    """From an array of all the rows, or from a list of sequences, whose elements each get an axis of extent 1."""
    if isinstance(data, list):
        lengths = [list(map(len, data))]
        if lengths != _listed("create_lod_tensor", recursive_seq_lens):
            raise AssertionError(f"create_lod_tensor: data has the lengths {lengths}, not {recursive_seq_lens}.")
        data = np.array([item for sequence in data for item in sequence])[..., None]
    elif not isinstance(data, np.ndarray | DenseTensor):
        raise TypeError(f"create_lod_tensor: data must be an array, a list or a LoDTensor, not {type(data).__name__}.")
    tensor = LoDTensor()
    tensor.set(np.asarray(data), place)
    tensor.set_recursive_sequence_lengths(recursive_seq_lens)
    return tensor


def create_random_int_lodtensor(
    recursive_seq_lens: Sequence[Sequence[int]], base_shape: list[int], place: Any, low: int, high: int
) -> LoDTensor:
    """Rows of `base_shape`, drawn by NumPy from `low` to `high` inclusive."""
    if not isinstance(base_shape, list):
        raise AssertionError(f"create_random_int_lodtensor: base_shape must be a list, but is {base_shape!r}.")
    data = np.random.randint(low, high + 1, [sum(recursive_seq_lens[-1]), *base_shape])
    return create_lod_tensor(data.astype(np.int64), recursive_seq_lens, place)
