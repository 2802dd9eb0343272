"""Linear maps that treat each spatial axis of an image by itself: a result is a weighted sum of a few positions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import composite, primitive
from sampan._engine.core.types import UNKNOWN, Array, Shape, TensorType


class Taps(NamedTuple):
    """A sparse matrix by rows: result i sums weights[j] * x[sources[j]] for j from edges[i] to edges[i + 1]."""

    edges: Array
    sources: Array
    weights: Array

    @staticmethod
    def of(sources: Array, weights: Array) -> Taps:
        """From two arrays of [results, taps]. Weights of 0 are dropped, so that a NaN there does not spread."""
        used = weights != 0
        return Taps(np.concatenate([[0], used.sum(1).cumsum()]), sources[used].astype(np.int64), weights[used])

    @staticmethod
    def identity(extent: int) -> Taps:
        return Taps(np.arange(extent + 1), np.arange(extent), np.ones(extent))

    @property
    def steps(self) -> int:
        return len(self.edges) - 1

    @property
    def targets(self) -> Array:
        return np.repeat(np.arange(self.steps), np.diff(self.edges))

    @staticmethod
    def gathered(targets: Array, sources: Array, weights: Array, steps: int) -> Taps:
        order = np.argsort(targets, kind="stable")
        return Taps(np.searchsorted(targets[order], np.arange(steps + 1)), sources[order], weights[order])

    def transposed(self, extent: int) -> Taps:
        return Taps.gathered(self.sources, self.targets, self.weights, extent)

    def applied(self, x: Array, axis: int) -> Array:
        x = np.moveaxis(x, axis, -1)
        total, counts = np.zeros((*x.shape[:-1], self.steps), x.dtype), np.diff(self.edges)
        for offset in range(counts.max(initial=0)):
            at = self.edges[:-1][counts > offset] + offset
            total[..., counts > offset] += x[..., self.sources[at]] * self.weights[at].astype(x.dtype)
        return np.moveaxis(total, -1, axis)


def _cubic(distance: Array, a: float) -> Array:
    """Keys' kernel."""
    d = abs(distance)
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, np.where(d < 2, a * (((d - 5) * d + 8) * d - 4), 0))


class Resizing(NamedTuple):
    """Interpolation to `sizes` or else by `scales`. The mode is "nearest", "linear" or "cubic"."""

    mode: str
    sizes: Shape | None
    scales: tuple[float, ...] | None
    align_corners: bool = False
    align_mode: int = 0
    antialias: bool = False

    def steps(self, extents: Shape) -> Shape:
        if self.scales is None:
            assert self.sizes is not None
            steps = self.sizes
        else:  # Paddle multiplies in float32, where 10 * 0.7 is 7
            scaled = [int(np.float32(n) * np.float32(scale)) for n, scale in zip(extents, self.scales)]
            steps = tuple(UNKNOWN if n == UNKNOWN else step for n, step in zip(extents, scaled))
        if len(steps) != len(extents) or any((n == 0) != (step == 0) for n, step in zip(extents, steps)):
            raise errors.invalid_argument("interpolate", f"extents {list(extents)} cannot be resized to {list(steps)}.")
        return steps

    def taps(self, extents: Shape, dtype: DType) -> Iterator[Taps]:
        sizes = self.steps(extents)
        # Positions round as in Paddle, since "nearest" would otherwise pick other pixels.
        real = np.float64 if dtype is dtypes.float64 and self.mode != "nearest" else np.float32
        for axis, (extent, size) in enumerate(zip(extents, sizes, strict=True)):
            if sizes == extents or size == 0:
                yield Taps.identity(size)
                continue
            if size == 1 and (self.align_corners or (len(extents) == 2 and not self.antialias)):
                ratio = real(0)
            elif self.align_corners:
                ratio = real(extent - 1) / real(size - 1)
            else:
                ratio = real(extent) / real(size) if self.scales is None else real(1 / self.scales[axis])
            sources, weights = self._weights(np.arange(size, dtype=real)[:, None], ratio, extent)
            yield Taps.of(sources.clip(0, extent - 1), weights)

    def _weights(self, at: Array, ratio: Any, extent: int) -> tuple[Array, Array]:
        if self.mode == "nearest":
            return np.floor(at * ratio + 0.5 * self.align_corners), np.ones_like(at)  # only Paddle 1 aligns them
        if self.antialias:
            centre, stretch = (at + 0.5) * ratio, max(float(ratio), 1)
            reach = stretch * (1 if self.mode == "linear" else 2)
            sources = np.floor(centre - reach + 0.5) + np.arange(2 * int(np.ceil(reach)) + 1)
            distance = (sources - centre + 0.5) / stretch
            weights = (1 - abs(distance)).clip(0) if self.mode == "linear" else _cubic(distance, -0.5)
            weights *= (sources >= 0) & (sources < extent)
            return sources, weights / weights.sum(1, keepdims=True)
        cornered = self.align_corners or (self.align_mode == 1 and self.mode == "linear")
        centre = at * ratio if cornered else (at + 0.5) * ratio - 0.5
        if self.mode == "cubic":
            sources = np.floor(centre) + np.arange(-1, 3)
            return sources, _cubic(sources - centre, -0.75)
        centre = centre.clip(0, extent - 1)
        sources = np.floor(centre) + np.arange(2)
        return sources, 1 - abs(sources - centre)


def _resampled(x: TensorType, how: Resizing) -> TensorType:
    exact = how.mode == "nearest"
    dtype = types.common_dtype("interpolate", dtypes.FLOATS | (dtypes.INTEGERS if exact else set()), x)
    return TensorType(x.shape[:2] + how.steps(x.shape[2:]), dtype)


@primitive()
def resample(x: TensorType, *, how: Resizing) -> TensorType:
    return _resampled(x, how)


@primitive()
def resample_back(dy: TensorType, like: TensorType, *, how: Resizing) -> TensorType:
    """The transpose of `resample`: each of dy is shared out to the positions that it drew on."""
    if not types.same_shape(shape := _resampled(like, how).shape, dy.shape):
        raise errors.invalid_argument("resample_back", f"{like} resamples to {list(shape)}, not to {list(dy.shape)}.")
    return TensorType(like.shape, dy.dtype)


resample.derivative(lambda dy, *, x, how: resample_back(dy, x, how=how))
resample_back.derivative(lambda ddx, *, how: resample(ddx, how=how))


@resample.reference
def _(x: Array, *, how: Resizing) -> Array:
    for axis, taps in enumerate(how.taps(x.shape[2:], dtypes.BY_NUMPY[x.dtype]), 2):
        x = taps.applied(x, axis)
    return x


@resample_back.reference
def _(dy: Array, like: Array, *, how: Resizing) -> Array:
    for axis, taps in enumerate(how.taps(like.shape[2:], dtypes.BY_NUMPY[dy.dtype]), 2):
        dy = taps.transposed(like.shape[axis]).applied(dy, axis)
    return dy


@composite()
def interpolate(
    x: Any, *, mode: str, sizes: Any, scales: Any, align_corners: bool, align_mode: int, antialias: bool
) -> Any:
    """Resizes the spatial axes of [batch, channels, spatial...]. See `Resizing`."""
    return resample(x, how=Resizing(mode, sizes, scales, align_corners, align_mode, antialias))
