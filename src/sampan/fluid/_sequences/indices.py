"""Indices that follow from offsets. NumPy makes them, in shapes that do not depend on the offsets' values.

Rows past the last offset are slack (see `_slack`). They are sent to a real row, or to a sequence that is dropped.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors
from sampan._engine.core.types import UNKNOWN, Array, TensorType, product
from sampan._engine.ops.basic import scalar_like
from sampan._engine.ops.shapes import concat, expand, reshape, subscript
from sampan.fluid._sequences.table import on_numpy
from sampan.fluid._slack import room_for


def integers(*shape: int) -> TensorType:
    return TensorType(shape, dtypes.int64)


def _per_row(offsets: TensorType, like: TensorType, **_: Any) -> TensorType:
    return integers(like.shape[0])


def check(call: str, offsets: Array, rows: int) -> Array:
    """The lengths of the sequences."""
    if not len(offsets):
        raise errors.invalid_argument(call, "its input was fed no sequences. Use create_lod_tensor or a DataFeeder.")
    lengths = offsets[1:] - offsets[:-1]
    if offsets[0] or (lengths < 0).any() or rows not in (offsets[-1], room_for(int(offsets[-1]))):
        raise errors.invalid_argument(call, f"the offsets {offsets.tolist()!s:.200} do not divide {rows} rows.")
    return lengths


def check_lengths(call: str, lengths: Array, batch: int, steps: int) -> Array:
    """Those of padded sequences, as an int64 vector."""
    if lengths.size != batch or ((lengths < 0) | (lengths > steps)).any():
        problem = f"it needs {batch} lengths from 0 to {steps}, but they are {lengths.ravel().tolist()!s:.200}."
        raise errors.invalid_argument(call, problem)
    return lengths.reshape(-1).astype(np.int64)


def running(lengths: Array) -> Array:
    """The offsets of sequences of these lengths."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: Array, lengths: Array) -> Array:
    """The rows of some runs, one run after another."""
    return np.repeat(starts - running(lengths)[:-1], lengths) + np.arange(lengths.sum())


def _bounds(offsets: Array, rows: int) -> tuple[Array, Array, Array]:
    """Each row's own index, and the start and the end of its sequence. Slack takes the last real row's."""
    owner = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    row = np.minimum(np.arange(rows), offsets[-1] - 1)
    return row, offsets[owner[row]], offsets[owner[row] + 1]


@on_numpy(lambda offsets, *_, call: offsets)
def checked(offsets: Array, like: Array, *each: Any, call: str) -> Array:
    """The same offsets, which kernels may now trust. Tensors in `each` have a row for each sequence."""
    batch = len(check(call, offsets, len(like)))
    if wrong := [len(x) for x in each if x is not None and len(x) != batch]:
        raise errors.invalid_argument(
            call, f"there are {batch} sequences, but an operand has {wrong[0]} rows for them."
        )
    return offsets.copy()


@on_numpy(_per_row)
def owners(offsets: Array, like: Array) -> Array:
    """The sequence of each row. Slack belongs to one more."""
    return np.repeat(np.arange(len(offsets)), np.diff(offsets, append=len(like)))


@on_numpy(lambda offsets, like, *, first, count: integers(like.shape[0], count))
def windows(offsets: Array, like: Array, *, first: int, count: int) -> Array:
    """Each row's neighbours from `first` on. One outside its sequence is the row after all those of `like`."""
    row, start, end = (each[:, None] for each in _bounds(offsets, len(like)))
    near = row + np.arange(first, first + count)
    return np.where((near >= start) & (near < end), near, len(like))


@on_numpy(_per_row)
def mirrored(offsets: Array, like: Array) -> Array:
    row, start, end = _bounds(offsets, len(like))
    return start + end - 1 - row


@on_numpy(lambda offsets: (integers(offsets.shape[0] - 1),) * 4, "starts lengths order rank")
def longest_first(offsets: Array) -> Any:
    """The sequences by falling length: where each starts, its length and its number. Last comes each one's place."""
    lengths = np.diff(offsets)
    order = np.argsort(-lengths, kind="stable")
    return offsets[order], lengths[order], order, np.argsort(order)


def _packed_types(_: TensorType, like: TensorType, **__: Any) -> tuple[TensorType, TensorType]:
    return integers(product(like.shape[:2])), integers(UNKNOWN if like.shape[0] == UNKNOWN else like.shape[0] + 1)


@on_numpy(_packed_types, "rows offsets")
def packing(lengths: Array, like: Array, *, call: str) -> Any:
    """For padded sequences: the real rows, then slack up to the same count, and the offsets."""
    batch, steps = like.shape[:2]
    lengths = check_lengths(call, lengths, batch, steps)
    rows = ranges(np.arange(batch) * steps, lengths)
    return np.pad(rows, (0, batch * steps - len(rows)), "edge" if len(rows) else "constant"), running(lengths)


def filled(like: Any, value: float, *shape: int) -> Any:
    return expand(scalar_like(like, value=value), shape=shape)


def with_row(x: Any, value: float = 0) -> Any:
    """`x` and one more row, for the indices that point outside."""
    return concat(x, filled(x, value, 1, *x.shape[1:]), axis=0)


def rows_of(x: Any, start: int, stop: int) -> Any:
    return subscript(x, index=((start, stop, 1),))


def columns_of(x: Any, start: int, stop: int) -> Any:
    return subscript(x, index=((0, x.shape[0], 1), (start, stop, 1)))


def column(x: Any, ndim: int = 2) -> Any:
    """A vector, to be broadcast along rows of that many dimensions."""
    return reshape(x, shape=(x.shape[0], *[1] * (ndim - 1)))


def ends(offsets: Any) -> tuple[Any, Any]:
    """Where each sequence starts, and where the next does."""
    return rows_of(offsets, 0, offsets.shape[0] - 1), rows_of(offsets, 1, offsets.shape[0])
