"""Buffers, and strided windows on them."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, final

from sampan._engine import ops
from sampan._engine.compiler.frozen import Frozen
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import Attrs, Op
from sampan._engine.core.types import Shape, TensorType, dense_strides, memory_order


def _reach(shape: Shape, strides: Shape, offset: int) -> tuple[int, int]:
    """The lowest and highest element that a window touches."""
    low = high = offset
    for extent, stride in zip(shape, strides, strict=True):
        if stride < 0:
            low += (extent - 1) * stride
        else:
            high += (extent - 1) * stride
    return low, high


@final
class Buffer:
    """An input's memory (`argument` is its position), a constant's, or memory that the plan provides."""

    def __init__(self, type_: TensorType, argument: int | None = None, *, frozen: Frozen | None = None) -> None:
        self.type, self.argument, self.frozen = type_, argument, frozen
        self.is_argument = argument is not None or frozen is not None

    @property
    def nbytes(self) -> int:
        return self.type.size * self.type.dtype.itemsize

    @functools.cached_property
    def reach(self) -> tuple[int, int]:
        return _reach(*self.whole().window)

    def whole(self) -> Ref:
        assert self.type.strides is not None
        return Ref(self, self.type.shape, self.type.strides)


@final
@dataclass(frozen=True)
class Ref:
    """Strides and offset count elements. An axis of extent 1 has stride 0."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def dtype(self) -> DType:
        return self.buffer.type.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.dtype, self.strides)

    @property
    def window(self) -> tuple[Shape, Shape, int]:
        return self.shape, self.strides, self.offset

    def strided(self, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Ref:
        """Any window on the same buffer, `offset` elements on from this one. It is checked to lie inside."""
        steps = tuple(0 if extent == 1 else stride for extent, stride in zip(shape, strides, strict=True))
        window = Ref(self.buffer, tuple(shape), steps, self.offset + offset)
        if window.size:
            (low, high), (first, last) = _reach(window.shape, steps, window.offset), self.buffer.reach
            assert self.buffer.type.size and first <= low and high <= last, f"{window} leaves {self.buffer.type}"
        return window

    def viewed(self, op: Op, attrs: Attrs) -> Ref | None:
        assert op.restride is not None
        (result,) = op.infer((self.type,), attrs)
        placement = op.restride(self.type, **dict(attrs))
        return None if placement is None or result is None else self.strided(result.shape, *placement)

    def reshaped(self, shape: Sequence[int]) -> Ref | None:
        """None if it would take a copy, which `Builder.reshape` makes."""
        return self.viewed(ops.reshape, (("shape", tuple(shape)),))

    def transposed(self, perm: Sequence[int]) -> Ref:
        shape, strides = (tuple(values[axis] for axis in perm) for values in (self.shape, self.strides))
        return Ref(self.buffer, shape, strides, self.offset)

    def expanded(self, shape: Sequence[int]) -> Ref:
        return Ref(self.buffer, tuple(shape), (0,) * (len(shape) - self.ndim) + self.strides, self.offset)

    def __getitem__(self, index: Any) -> Ref:
        """Integers, slices, None and one Ellipsis, as in NumPy."""
        entries = list(index) if isinstance(index, tuple) else [index]
        if Ellipsis in entries:
            at, given = entries.index(Ellipsis), sum(entry is not None for entry in entries) - 1
            entries[at : at + 1] = [slice(None)] * (self.ndim - given)
        plain = tuple((e.start, e.stop, e.step) if isinstance(e, slice) else e for e in entries)
        window = self.viewed(ops.subscript, (("index", plain),))
        assert window is not None
        return window

    @property
    def order(self) -> Shape:
        return memory_order(self.strides)

    def is_dense(self, order: Sequence[int] | None = None) -> bool:
        return self.size == 0 or self.strides == dense_strides(self.shape, order)


def allocate(shape: Sequence[int], dtype: DType, order: Sequence[int] | None = None) -> Ref:
    """Uninitialised memory whose axes lie in `order`, outermost first."""
    shape = tuple(shape)
    return Buffer(TensorType(shape, dtype, dense_strides(shape, order))).whole()


def leading_order(shape: Shape, refs: Iterable[Ref]) -> Shape:
    """The order in which to walk and store a result: the one that most full-size operands have."""
    stepped = [axis for axis, extent in enumerate(shape) if extent != 1]
    votes: dict[Shape, float] = {}
    for ref in refs:
        if all((wide := ref.expanded(shape)).strides[axis] for axis in stepped) and stepped:
            # Such an operand wins a tie, so that images stay channels-last.
            keeps_layout = len(stepped) > 2 and list(wide.order[-len(stepped) :]) != stepped
            votes[wide.order] = votes.get(wide.order, 0.5 * keeps_layout) + 1
    return max(votes, key=votes.__getitem__, default=tuple(range(len(shape))))


def collapse(extents: Sequence[int], *strides: Sequence[int]) -> list[tuple[int, ...]]:
    """Merges neighbouring axes that every operand steps through evenly. Gives (extent, *strides) for those left."""
    merged: list[tuple[int, ...]] = []
    for extent, *steps in zip(extents, *strides, strict=True):
        if extent == 1:
            continue
        if merged and all(outer == extent * inner for outer, inner in zip(merged[-1][1:], steps, strict=True)):
            extent *= merged.pop()[0]
        merged.append((extent, *steps))
    return merged
