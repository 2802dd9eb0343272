"""Max and average pooling over any number of spatial axes, with several kinds of window.

Every kind of window is a box, given by a range of positions along each axis, so all the ops serve them all.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import ml_dtypes
import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import primitive
from sampan._engine.core.types import Array, Shape, TensorType
from sampan._engine.ops.windows import Pads, Slide, slides


class Ranges(NamedTuple):
    """For each step along an axis: the positions [start, stop) that it pools, and its share of an average's divisor.

    Starts and stops lie within the axis and never decrease. A window that holds only padding is an empty range.
    """

    starts: Array
    stops: Array
    counts: Array


class Sliding(NamedTuple):
    """Windows of one size. With `exclusive`, an average does not count the padding."""

    sizes: Shape
    strides: Shape
    pads: Pads
    ceil_mode: bool = False
    exclusive: bool = True

    def _walks(self, call: str, extents: Shape) -> list[Slide]:
        return slides(call, extents, self.sizes, self.strides, self.pads, (1,) * len(extents), self.ceil_mode)

    def steps(self, call: str, extents: Shape) -> Shape:
        return tuple(walk.steps for walk in self._walks(call, extents))

    def ranges(self, extents: Shape) -> Iterator[Ranges]:
        for walk in self._walks("pool", extents):
            first = np.arange(walk.steps, dtype=np.int64) * walk.stride - walk.before
            starts, stops = first.clip(0, walk.extent), (first + walk.taps).clip(0, walk.extent)
            # Paddle counts as much padding after the input as there is before it, whatever was asked for.
            padded = (walk.extent + walk.before - first).clip(0, walk.taps)
            yield Ranges(starts, stops, stops - starts if self.exclusive else padded)


class Adaptive(NamedTuple):
    """As many windows along each axis as `sizes` says (None for one per position), which together cover it."""

    sizes: tuple[int | None, ...]

    def steps(self, call: str, extents: Shape) -> Shape:
        return tuple(extent if size is None else size for size, extent in zip(self.sizes, extents, strict=True))

    def ranges(self, extents: Shape) -> Iterator[Ranges]:
        for steps, extent in zip(self.steps("pool", extents), extents, strict=True):
            edges = np.arange(steps + 1, dtype=np.int64) * extent
            starts, stops = edges[:-1] // max(steps, 1), -(-edges[1:] // max(steps, 1))
            yield Ranges(starts, stops, stops - starts)


class Summing(NamedTuple):
    """Sliding windows whose average is their sum."""

    window: Sliding

    @property
    def sizes(self) -> Shape:
        return self.window.sizes

    def steps(self, call: str, extents: Shape) -> Shape:
        return self.window.steps(call, extents)

    def ranges(self, extents: Shape) -> Iterator[Ranges]:
        return (each._replace(counts=np.ones_like(each.counts)) for each in self.window.ranges(extents))


class Fractional(NamedTuple):
    """Graham's pseudo-random windows, placed by `u` in [0, 1). Where a span is 0, they tile the axis."""

    sizes: tuple[int | None, ...]
    spans: Shape
    u: float

    def steps(self, call: str, extents: Shape) -> Shape:
        steps = Adaptive(self.sizes).steps(call, extents)
        for step, span, extent in zip(steps, self.spans, extents, strict=True):
            if extent != types.UNKNOWN and not 0 < step <= extent - max(span - 1, 0):
                problem = f"{list(steps)} windows do not fit in extents {list(extents)}. Ask for fewer or smaller ones."
                raise errors.invalid_argument(f"fractional_{call}", problem)
        return steps

    def ranges(self, extents: Shape) -> Iterator[Ranges]:
        real = np.float32  # edges are truncated, so they must round as Paddle's do
        for steps, span, extent in zip(self.steps("pool", extents), self.spans, extents, strict=True):
            pitch, u = real(extent - span) / real(max(steps - bool(span), 1)), real(self.u)
            if not span:
                base = extent // steps
                u *= min(real(base + 2) / pitch - real(1), real(extent + 1 - base) / pitch - real(steps - 1))
            edges = ((np.arange(steps + 1, dtype=real) + u) * pitch).astype(np.int64) - int(u * pitch)
            starts, stops = edges[:-1].clip(0, extent), (edges[:-1] + span if span else edges[1:]).clip(0, extent)
            yield Ranges(starts, stops, stops - starts)


Window: TypeAlias = Sliding | Adaptive | Summing | Fractional


def _pooled(kind: str, x: TensorType, window: Window) -> TensorType:
    call = f"{'adaptive_' * isinstance(window, Adaptive)}{kind}_pool{len(window.sizes)}d"
    if x.ndim != len(window.sizes) + 2:
        raise errors.invalid_argument(call, f"x must be {len(window.sizes) + 2}-D, but is {list(x.shape)}.")
    if kind == "max" and math.prod(x.shape[2:]) >= 1 << 31:
        raise errors.invalid_argument(call, f"int32 cannot number the positions of {list(x.shape)}. Pool it in parts.")
    return TensorType(x.shape[:2] + window.steps(call, x.shape[2:]), types.common_dtype(call, dtypes.FLOATS, x))


def _check_pooled(kind: str, x: TensorType, window: Window, *pooled: TensorType) -> None:
    shape = _pooled(kind, x, window).shape
    if odd := [type_ for type_ in pooled if not types.same_shape(type_.shape, shape)]:
        raise errors.invalid_argument(f"{kind}_pool", f"{x} pools to {list(shape)}, not to {list(odd[0].shape)}.")


@primitive(outputs=["out", "mask"])
def max_pool(x: TensorType, *, window: Window) -> tuple[TensorType, TensorType]:
    """Each window's first NaN or else its first maximum, and that element's flat position within its channel.

    An empty window gives the lowest finite number, at position -1.
    """
    out = _pooled("max", x, window)
    return out, TensorType(out.shape, dtypes.int32)


@primitive()
def max_pool_scatter(dy: TensorType, mask: TensorType, like: TensorType, *, window: Window) -> TensorType:
    """Zeros shaped as `like`, with each of dy added where `max_pool` found its element."""
    _check_pooled("max", like, window, dy, mask)
    types.common_dtype("max_pool_scatter", [dtypes.int32], mask)
    return TensorType(like.shape, dy.dtype)


@primitive()
def max_pool_gather(x: TensorType, mask: TensorType, *, window: Window) -> TensorType:
    """The elements of x at the positions that `max_pool` chose, and 0 for an empty window."""
    _check_pooled("max", x, window, mask)
    types.common_dtype("max_pool_gather", [dtypes.int32], mask)
    return TensorType(mask.shape, x.dtype)


@primitive()
def avg_pool(x: TensorType, *, window: Window) -> TensorType:
    return _pooled("avg", x, window)


@primitive()
def avg_pool_spread(dy: TensorType, like: TensorType, *, window: Window) -> TensorType:
    """The transpose of `avg_pool`: each of dy is shared out over its window."""
    _check_pooled("avg", like, window, dy)
    return TensorType(like.shape, dy.dtype)


max_pool.derivative(lambda dy, *, x, mask, window: max_pool_scatter(dy, mask, x, window=window))
max_pool_scatter.derivative(lambda ddx, *, mask, window: max_pool_gather(ddx, mask, window=window))
max_pool_gather.derivative(lambda dy, *, x, mask, window: max_pool_scatter(dy, mask, x, window=window))
avg_pool.derivative(lambda dy, *, x, window: avg_pool_spread(dy, x, window=window))
avg_pool_spread.derivative(lambda ddx, *, window: avg_pool(ddx, window=window))


def covering(ranges: Ranges, extent: int) -> tuple[Array, Array]:
    """For each position along an axis, the steps [start, stop) whose windows hold it."""
    positions = np.arange(extent)
    return np.searchsorted(ranges.stops, positions, "right"), np.searchsorted(ranges.starts, positions, "right")


def _members(starts: Array, stops: Array, trailing: int) -> Iterator[tuple[Array, Array]]:
    """Every range's first member, then its second...: the positions, and which ranges are that long."""
    for offset in range((stops - starts).max(initial=0)):
        present = starts + offset < stops
        yield (starts + offset) * present, present.reshape(-1, *[1] * trailing)


def _range_sums(x: Array, axis: int, starts: Array, stops: Array) -> Array:
    total = np.zeros((*x.shape[:axis], len(starts), *x.shape[axis + 1 :]), x.dtype)
    for positions, present in _members(starts, stops, x.ndim - 1 - axis):
        total += np.where(present, x.take(positions, axis), 0)
    return total


def divisors(ranges: list[Ranges]) -> Array:
    return functools.reduce(np.multiply.outer, [each.counts for each in ranges], np.ones((), np.int64))


@avg_pool.reference
def _(x: Array, *, window: Window) -> Array:
    ranges = list(window.ranges(x.shape[2:]))
    for axis, (starts, stops, _) in enumerate(ranges, 2):
        x = _range_sums(x, axis, starts, stops)
    return x / divisors(ranges).astype(x.dtype)


@avg_pool_spread.reference
def _(dy: Array, like: Array, *, window: Window) -> Array:
    ranges = list(window.ranges(like.shape[2:]))
    dx = dy / divisors(ranges).astype(dy.dtype)
    for axis, each in enumerate(ranges, 2):
        dx = _range_sums(dx, axis, *covering(each, like.shape[axis]))
    return dx


@max_pool.reference
def _(x: Array, *, window: Window) -> tuple[Array, Array]:
    ranges = list(enumerate(window.ranges(x.shape[2:]), 2))
    mask = np.arange(math.prod(x.shape[2:]), dtype=np.int32).reshape(1, 1, *x.shape[2:])
    for axis, (starts, stops, _) in reversed(ranges):  # the last axis first, so that ties go by C order
        shape = (*x.shape[:axis], len(starts), *x.shape[axis + 1 :])
        best, place = np.full(shape, ml_dtypes.finfo(x.dtype).min), np.full(shape, -1, np.int32)
        for positions, present in _members(starts, stops, x.ndim - 1 - axis):
            value = x.take(positions, axis)
            wins = present & ((place < 0) | (~(value <= best) & (best == best)))
            best, place = np.where(wins, value, best), np.where(wins, mask.take(positions, axis), place)
        x, mask = best, place
    return x, mask


def by_channel(x: Array) -> Array:
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


@max_pool_scatter.reference
def _(dy: Array, mask: Array, like: Array, *, window: Window) -> Array:
    dx = np.zeros((*like.shape[:2], math.prod(like.shape[2:]) + 1), dy.dtype)  # position -1 is a spare
    images, channels, _ = np.indices((*like.shape[:2], 1), sparse=True)
    np.add.at(dx, (images, channels, by_channel(mask)), by_channel(dy))
    return dx[..., :-1].reshape(like.shape)


@max_pool_gather.reference
def _(x: Array, mask: Array, *, window: Window) -> Array:
    with_spare = np.concatenate([by_channel(x), np.zeros((*x.shape[:2], 1), x.dtype)], 2)
    return np.take_along_axis(with_spare, by_channel(mask), 2).reshape(mask.shape)
