"""Moving the elements of images about. Each op's derivative is its inverse or its transpose."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from sampan._engine.core import errors, types
from sampan._engine.core.op import composite
from sampan._engine.core.types import UNKNOWN, Shape, TensorType
from sampan._engine.ops.arithmetic import add
from sampan._engine.ops.basic import arranged, copy, scalar_like
from sampan._engine.ops.padding import pad
from sampan._engine.ops.shapes import (
    EVERYTHING,
    along,
    concat,
    expand,
    reshape,
    stack,
    subscript,
    transpose,
    unsubscript,
)
from sampan._engine.ops.windows import Slide, slides, too_large


def _divided(call: str, x: Any, axis: int, divisor: int) -> int:
    if x.shape[axis] != UNKNOWN and x.shape[axis] % divisor:
        what = ("the batch", "the channels", "the height", "the width")[axis]
        raise errors.invalid_argument(call, f"{what}, {x.shape[axis]}, must be a multiple of {divisor}.")
    return UNKNOWN if x.shape[axis] == UNKNOWN else x.shape[axis] // divisor


def _regrouped(x: Any, split: Shape, perm: Shape, like: TensorType) -> Any:
    """Splits the axes of x, seen as [batch, height, width, channels], and permutes them. So it stays channels-last."""
    batch, channels, height, width = like.shape
    parts = transpose(reshape(transpose(x, perm=(0, 2, 3, 1)), shape=split), perm=perm)
    pixels = reshape(arranged(parts, order=tuple(range(len(perm)))), shape=(batch, height, width, channels))
    return transpose(pixels, perm=(0, 3, 1, 2))


def _shuffled(x: Any, *, factor: int) -> TensorType:
    extents = [types.product([extent, factor]) for extent in x.shape[2:]]
    return TensorType((x.shape[0], _divided("pixel_shuffle", x, 1, factor**2), *extents), x.dtype)


def _unshuffled(x: Any, *, factor: int) -> TensorType:
    extents = [_divided("pixel_unshuffle", x, axis, factor) for axis in (2, 3)]
    return TensorType((x.shape[0], types.product([x.shape[1], factor**2]), *extents), x.dtype)


@composite()
def pixel_shuffle(x: Any, *, factor: int) -> Any:
    """Lays each run of factor ** 2 channels out as a square of pixels."""
    out = _shuffled(x, factor=factor)
    return _regrouped(x, (x.shape[0], *x.shape[2:], out.shape[1], factor, factor), (0, 1, 4, 2, 5, 3), out)


@composite()
def pixel_unshuffle(x: Any, *, factor: int) -> Any:
    batch, _, height, width = (out := _unshuffled(x, factor=factor)).shape
    return _regrouped(x, (batch, height, factor, width, factor, x.shape[1]), (0, 1, 3, 5, 2, 4), out)


pixel_shuffle.type_rule(_shuffled)
pixel_unshuffle.type_rule(_unshuffled)
pixel_shuffle.derivative(lambda dy, *, factor: pixel_unshuffle(dy, factor=factor))
pixel_unshuffle.derivative(lambda dy, *, factor: pixel_shuffle(dy, factor=factor))


@composite()
def channel_shuffle(x: Any, *, groups: int, inverse: bool) -> Any:
    """Deals out the channels of the groups in turn."""
    members = _divided("channel_shuffle", x, 1, groups)
    split = (x.shape[0], *x.shape[2:], *((members, groups) if inverse else (groups, members)))
    return _regrouped(x, split, (0, 1, 2, 4, 3), x._type)


@channel_shuffle.type_rule
def _(x: TensorType, *, groups: int, inverse: bool) -> TensorType:
    _divided("channel_shuffle", x, 1, groups)
    return x


channel_shuffle.derivative(lambda dy, *, groups, inverse: channel_shuffle(dy, groups=groups, inverse=not inverse))


@composite()
def temporal_shift(x: Any, *, frames: int, ratio: float, step: int) -> Any:
    """In each clip of `frames` images, delays one share of the channels by `step` and advances the next."""
    clips = reshape(x, shape=(_divided("temporal_shift", x, 0, frames), frames, *x.shape[1:]))
    edges = (0, int(x.shape[1] * ratio), int(x.shape[1] * 2 * ratio), x.shape[1])
    parts = []
    for start, stop, delay in zip(edges, edges[1:], (step, -step, 0)):
        part = subscript(clips, index=along(2, (start, stop, 1)))
        parts.append(pad(part, widths=((0, 0), (delay, -delay)), mode="constant", value=0))
    return reshape(concat(*parts, axis=2), shape=x.shape)


@temporal_shift.type_rule
def _(x: TensorType, *, frames: int, ratio: float, step: int) -> TensorType:
    _divided("temporal_shift", x, 0, frames)
    return x


@temporal_shift.derivative
def _(dy: Any, *, frames: int, ratio: float, step: int) -> Any:
    return temporal_shift(dy, frames=frames, ratio=ratio, step=-step)


class Patches(NamedTuple):
    """The windows of a convolution over height and width."""

    sizes: Shape
    strides: Shape
    pads: tuple[tuple[int, int], ...]
    dilations: Shape

    def walks(self, call: str, extents: Shape) -> list[Slide]:
        walks = slides(call, extents, self.sizes, self.strides, self.pads, self.dilations)
        for walk, pads in zip(walks, self.pads, strict=True):
            if walk.extent != UNKNOWN and not 0 < walk.reach <= walk.extent + sum(pads):
                raise too_large(call, extents, self.sizes)
        return walks

    def columns(self, call: str, x: Any) -> TensorType:
        walks = self.walks(call, x.shape[2:])
        shape = (x.shape[0], types.product([x.shape[1], *self.sizes]), types.product(walk.steps for walk in walks))
        return TensorType(shape, x.dtype)


def _visited(walk: Slide, tap: int) -> tuple[int, int, int]:
    """The slice of the padded axis that one tap passes over."""
    return tap * walk.dilation, tap * walk.dilation + (walk.steps - 1) * walk.stride + 1, walk.stride


@composite()
def unfold(x: Any, *, patches: Patches) -> Any:
    """[batch, channels * taps, windows]. One axis at a time, which takes height + width copies, not their product."""
    out = pad(arranged(x, order=(0, 1, 2, 3)), widths=((0, 0), (0, 0), *patches.pads), mode="constant", value=0)
    for at, walk in enumerate(patches.walks("unfold", x.shape[2:])):
        taps = [subscript(out, index=along(2 + 2 * at, _visited(walk, tap))) for tap in range(walk.taps)]
        out = stack(*taps, axis=2 + at)
    return reshape(out, shape=patches.columns("unfold", x).shape)


unfold.type_rule(lambda x, *, patches: patches.columns("unfold", x))


def _folded(x: Any, *, extents: Shape, patches: Patches) -> TensorType:
    patches.walks("fold", extents)  # refuses a window of no taps, which the channels could not be divided by
    out = TensorType((x.shape[0], _divided("fold", x, 1, types.product(patches.sizes)), *extents), x.dtype)
    if not types.same_extent(windows := patches.columns("fold", out).shape[2], x.shape[2]):
        raise errors.invalid_argument(
            "fold", f"an image of extents {list(extents)} has {windows} such windows, but x is {list(x.shape)}."
        )
    return out


@composite()
def fold(x: Any, *, extents: Shape, patches: Patches) -> Any:
    """The transpose of `unfold`: windows add up where they overlap."""
    walks, shape = patches.walks("fold", extents), _folded(x, extents=extents, patches=patches).shape
    out = reshape(x, shape=(*shape[:2], *patches.sizes, *[walk.steps for walk in walks]))
    for at, walk in reversed(list(enumerate(walks))):
        taps = [subscript(out, index=along(2 + at, tap)) for tap in range(walk.taps)]
        room = list(taps[0].shape)
        room[2 + 2 * at] = walk.extent + sum(patches.pads[at])
        like = expand(scalar_like(x, value=0), shape=tuple(room))
        placed = [unsubscript(each, like, index=along(2 + 2 * at, _visited(walk, n))) for n, each in enumerate(taps)]
        out = functools.reduce(add, placed)
    inside = [(walk.before, walk.before + walk.extent, 1) for walk in walks]
    return copy(subscript(out, index=(EVERYTHING, EVERYTHING, *inside)))


fold.type_rule(_folded)
fold.derivative(lambda dy, *, patches: unfold(dy, patches=patches))


@composite()
def fold_like(x: Any, like: Any, *, patches: Patches) -> Any:
    return fold(x, extents=like.shape[2:], patches=patches)


unfold.derivative(lambda dy, *, x, patches: fold_like(dy, x, patches=patches))
fold_like.type_rule(lambda x, like, *, patches: like)
fold_like.derivative(lambda dy, *, patches: unfold(dy, patches=patches))
