"""Convolution and its gradients as contractions over overlapping views of channels-last images, with no im2col."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sampan._engine.backends.cpu import depthwise, sliding, winograd, winograd_blocks
from sampan._engine.backends.cpu.builder import Builder, lowering, none_empty
from sampan._engine.backends.cpu.contraction import contract
from sampan._engine.backends.cpu.images import new_image, padded, pixels
from sampan._engine.backends.cpu.packing import pack
from sampan._engine.backends.cpu.precomputing import once
from sampan._engine.compiler.frozen import Finish, finished_conv, finished_spread
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import HALVES, float32
from sampan._engine.ops import convolution as ops
from sampan._engine.ops.windows import Slide
from sampan._engine.runtime import isa


def _grouped(ref: Ref, groups: int) -> Ref:
    """[..., channels] as [groups, ..., a group's channels]."""
    size, step = ref.shape[-1] // groups, ref.strides[-1]
    return ref.strided((groups, *ref.shape[:-1], size), (size * step, *ref.strides[:-1], step))


def _filters(w: Ref) -> Ref:
    """[filters, channels, taps...] as [taps..., channels, filters], which is how a parameter lies in memory."""
    return w.transposed((*range(2, w.ndim), 1, 0))


def _windows(image: Ref, walks: Sequence[Slide]) -> Ref:
    """A padded [groups, batch, spatial..., channels] as [groups, batch, steps..., taps..., channels]."""
    apart = list(zip(walks, image.strides[2:-1], strict=True))
    return image.strided(
        (*image.shape[:2], *[walk.steps for walk in walks], *[walk.taps for walk in walks], image.shape[-1]),
        (
            *image.strides[:2],
            *[walk.stride * step for walk, step in apart],
            *[walk.dilation * step for walk, step in apart],
            image.strides[-1],
        ),
    )


def _canvas(b: Builder, x: Ref, befores: list[int], extents: list[int], groups: int) -> Ref:
    """The padded image, as [groups, batch, spatial..., a group's channels]."""
    group = x.shape[1] // groups
    if groups < 4 or group % b.isa.lanes(x.dtype) or not 0 < group * x.dtype.itemsize <= 128:
        return _grouped(padded(b, x, befores, extents), groups)
    # A line or two of each long pixel would crowd into a few cache sets, so each group gets rows of its own.
    last = x.ndim - 1
    split = _grouped(pixels(x), groups).transposed((1, last + 1, *range(2, last), 0, last))
    canvas = padded(b, split, [*befores[:-1], 0, befores[-1]], [*extents[:-1], groups, extents[-1]])
    return canvas.transposed((last - 1, *range(last - 1), last, last + 1))


def _input_windows(b: Builder, x: Ref, walks: list[Slide], groups: int) -> Ref:
    return _windows(_canvas(b, x, [walk.before for walk in walks], [walk.reach for walk in walks], groups), walks)


def _is_depthwise(w: Ref, groups: int, *images: Ref) -> bool:
    """Or nearly so. With a vector's worth of filters in each group, a contraction does as well."""
    (count, group), lanes = w.shape[:2], isa.current().lanes(float32 if w.dtype in HALVES else w.dtype)
    narrow = group in (2, 4, 8) and group < lanes and count == group * groups
    return groups > 1 and (narrow or (group == 1 and count < 8 * groups)) and all(image.size for image in images)


def _slides(w: Ref, groups: int, walks: list[Slide]) -> bool:
    return w.dtype is float32 and sliding.suits(w.shape, groups, walks[-1].stride, walks[-1].dilation)


def _is_pointwise(x: Ref, walks: list[Slide]) -> bool:
    """Such a convolution is a plain product, which is quicker to plan."""
    return x.strides[1] == 1 and all(walk[1:] == (walk.extent, 1, 1, 1, 0) for walk in walks)


def _by_winograd(b: Builder, size: int, out: Ref, x: Ref, filters: Ref, *rest: Any) -> None:
    if winograd_blocks.suits(b, size, filters):
        winograd_blocks.convolve(b, pixels(out), pixels(x), filters, *rest)
    else:
        winograd.convolve(b, size, pixels(out), pixels(x), filters, *rest)


def _is_spread(walk: Slide) -> bool:
    return walk.dilation >= 4 and 4 * walk.before >= walk.steps and walk.taps <= 3


def _bands(walk: Slide) -> list[tuple[slice, slice]]:
    """The stretches of steps in which the same taps meet the image, and those taps, or one if none does."""
    counts, first, _ = depthwise.taps_inside(walk, False)
    bands = []
    for (start, count), group in itertools.groupby(range(walk.steps), lambda step: (first[step], counts[step])):
        steps = list(group)
        bands.append((slice(steps[0], steps[-1] + 1), slice(int(start), int(start + count)) if count else slice(0, 1)))
    return bands


def _directly(
    b: Builder, out: Ref, x: Ref, w: Ref, bias: Ref | None, walks: list[Slide], groups: int, finish: Finish | None
) -> None:  # fmt: skip
    left, right = _input_windows(b, x, walks, groups), _grouped(_filters(w), groups)
    target, bias, whole = _grouped(pixels(out), groups), bias and _grouped(bias, groups), slice(None)
    if not _is_spread(walks[0]) or not left.size or w.dtype in HALVES:
        contract(b, target, left, right, bias, finish=finish)
        return
    # Widely spread taps spend much of their time on the padding, so each band of the image leaves out those that do.
    others = [_bands(walk) if _is_spread(walk) else [(whole, whole)] for walk in walks[1:]]
    for across in itertools.product(*others):
        steps, taps = [band[0] for band in across], [band[1] for band in across]
        panels = pack(b, right[(whole, whole, *taps)], 1)  # the first axis's taps are whole stretches of these
        each = panels.shape[2] // walks[0].taps
        for rows, down in _bands(walks[0]):
            windows = left[(whole, whole, rows, *steps, down, *taps)]
            part = panels[:, :, down.start * each : down.stop * each]
            contract(b, target[(whole, whole, rows, *steps)], windows, part, bias, packed=True, finish=finish)


@lowering(ops.conv)
def _conv(b: Builder, x: Ref, w: Ref, bias: Ref | None, finish: Finish | None = None, **attrs: Any) -> Ref:
    walks, groups = ops.walks_of(x.shape, w.shape, **attrs), attrs["groups"]
    out = new_image(b, (x.shape[0], w.shape[0], *[walk.steps for walk in walks]), x.dtype)
    if _is_depthwise(w, groups, x) and _slides(w, groups, walks):
        sliding.convolve(b, out, x, _filters(w)[..., 0, :], bias and b.dense(bias), walks, finish)
    elif _is_depthwise(w, groups, x):
        depthwise.forward(b, out, x, _filters(w), bias, walks)
    elif groups == 1 and _is_pointwise(x, walks):
        contract(b, pixels(out), pixels(x), w.strided(w.shape[1::-1], w.strides[1::-1]), bias, finish=finish)
    elif size := winograd.tile_size(b, w, x.shape[0], walks, groups):
        _by_winograd(b, size, out, x, _filters(w), bias, (walks[0].before, walks[1].before), finish)
    else:
        _directly(b, out, x, w, bias, walks, groups, finish)
    return out


def _can_finish(x: Any, w: Any, bias: Any, *, groups: int, **attrs: Any) -> bool:
    """The general depthwise kernel applies no activation."""
    slides = sliding.suits(w.shape, groups, attrs["strides"][-1], attrs["dilations"][-1])
    return none_empty(x) and (slides or not _is_depthwise(w, groups, x))


@lowering(finished_conv, when=_can_finish)
def _finished_conv(b: Builder, x: Ref, w: Ref, bias: Ref | None, *, finish: Finish | None, **attrs: Any) -> Ref:
    return _conv(b, x, w, bias, finish, **attrs)


def _along_rows(b: Builder, source: Ref, shape: tuple[int, ...]) -> Ref:
    """Broadcast, and with its last two axes as one."""
    return b.reshape(b.dense(source.expanded(shape)), (*shape[:-2], shape[-2] * shape[-1]))


def _widened(b: Builder, source: Ref, count: int) -> Ref:
    """The last axis, broadcast to `count` and then padded to a whole vector."""
    b.fill(wide := b.allocate((*source.shape[:-1], b.isa.lanes(source.dtype)), source.dtype), 0)
    b.copy(source, wide[..., :count])
    return wide


def _spread_plane(b: Builder, target: Ref, x: Ref, w: Ref, bias: Ref | None) -> None:
    """One filter's taps all fit in a vector, so a single product finds them, and they are dealt out after."""
    taps, size = w.shape[2:], math.prod(w.shape[2:])
    right = once(b, _widened, b.reshape(w, (w.shape[0], size)), size)
    sums = b.allocate((x.shape[0], *x.shape[2:], right.shape[-1]), x.dtype)
    contract(b, sums, pixels(x), right, bias and once(b, _widened, bias, size))
    for number, (*outer, last) in enumerate(itertools.product(*map(range, taps))):
        b.copy(sums[..., number], target[(*outer, ..., last)])


@lowering(finished_spread)
def _finished_spread(b: Builder, x: Ref, w: Ref, bias: Ref | None, *, finish: Finish | None) -> Ref:
    """The taps along a row lie side by side in the result, so they are just more columns. The others are a batch."""
    (batch, channels, *extents), (_, count, *taps), outer = x.shape, w.shape, x.ndim - 3
    out = new_image(b, (batch, count, *[extent * size for extent, size in zip(extents, taps)]), x.dtype)
    steps = out.strides[2:]
    target = out.strided(
        (*taps[:-1], batch, *extents, taps[-1] * count),
        (*steps[:-1], out.strides[0], *[step * size for step, size in zip(steps, taps)], 1),
    )
    if finish is None and count == 1 and math.prod(taps) <= b.isa.lanes(x.dtype):
        _spread_plane(b, target, x, w, bias)
        return out
    filters = w.transposed((*range(2, outer + 2), 0, outer + 2, 1))
    right, bias = once(b, _along_rows, filters, filters.shape), bias and once(b, _along_rows, bias, (taps[-1], count))
    contract(b, target, pixels(x).expanded((*taps[:-1], batch, *extents, channels)), right, bias, finish=finish)
    return out


class _Phase(NamedTuple):
    """The input positions that leave one remainder by the stride. Their gradient is a convolution of stride 1."""

    positions: slice
    taps: slice  # the ones that reach these positions, last first
    walk: Slide  # over dy


def _phases(walk: Slide) -> Iterator[_Phase]:
    common = math.gcd(walk.stride, walk.dilation)
    period = walk.stride // common
    for last in range(max(walk.taps - period, 0), walk.taps):
        before, first = divmod(last * walk.dilation - walk.before, walk.stride)
        if steps := len(range(first, walk.extent, walk.stride)):
            over_dy = Slide(walk.steps, steps, last // period + 1, 1, walk.dilation // common, before)
            yield _Phase(slice(first, None, walk.stride), slice(last, None, -period), over_dy)


def _by_phases(b: Builder, dx: Ref, dy: Ref, filters: Ref, walks: list[Slide], groups: int) -> None:
    axes = [list(_phases(walk)) for walk in walks]
    if any(len(phases) < min(walk.stride, walk.extent) for phases, walk in zip(axes, walks, strict=True)):
        b.fill(dx, 0)
    if not all(axes):
        return
    befores = [max(phase.walk.before for phase in phases) for phases in axes]
    overhangs = [max(phase.walk.reach - phase.walk.before for phase in phases) for phases in axes]
    canvas = _canvas(b, dy, befores, [before + rest for before, rest in zip(befores, overhangs, strict=True)], groups)
    filters = _grouped(filters, groups).transposed((*range(dx.ndim - 1), dx.ndim, dx.ndim - 1))
    for phases in itertools.product(*axes):
        positions, taps, over_dy = zip(*phases, strict=True)
        start = canvas[(..., *[slice(most - walk.before, None) for most, walk in zip(befores, over_dy)], slice(None))]
        target = _grouped(pixels(dx)[(slice(None), *positions)], groups)
        contract(b, target, _windows(start, over_dy), filters[(slice(None), *taps)])


def _by_row_taps(b: Builder, dx: Ref, dy: Ref, filters: Ref, walks: list[Slide]) -> None:
    """For too few channels to fill a tile: the taps along a row count as more channels, and are added up after."""
    (*outer, walk), (batch, channels) = walks, dx.shape[:2]
    wide = new_image(b, (batch, walk.taps * channels, *dx.shape[2:-1], walk.steps), dx.dtype)
    filters = b.reshape(filters, (*filters.shape[:-3], 1, walk.taps * channels, filters.shape[-1]))
    _by_phases(b, wide, dy, filters, [*outer, Slide(walk.steps, walk.steps, 1, 1, 1, 0)], 1)
    depthwise.overlap_add(b, dx, wide, walk)


@lowering(ops.conv_input_grad)
def _conv_input_grad(b: Builder, dy: Ref, w: Ref, like: Ref, **attrs: Any) -> Ref:
    walks, groups, filters = ops.walks_of(like.shape, w.shape, **attrs), attrs["groups"], _filters(w)
    dx = new_image(b, like.shape, dy.dtype)
    if not dy.size:
        b.fill(dx, 0)
    elif _is_depthwise(w, groups, dy) and _slides(w, groups, walks) and all(walk.stride == 1 for walk in walks):
        flipped = filters[(*[slice(None, None, -1)] * len(walks), 0)]
        sliding.convolve(b, dx, dy, flipped, None, [next(_phases(walk)).walk for walk in walks], None)
    elif _is_depthwise(w, groups, dy):
        depthwise.input_gradient(b, dx, dy, filters, walks)
    elif groups == 1 and walks[-1].taps > 1 and w.shape[1] <= min(b.isa.lanes(w.dtype), 8) and w.dtype not in HALVES:
        _by_row_taps(b, dx, dy, filters, walks)
    elif size := winograd.tile_size(b, w, dy.shape[0], walks, groups):
        flipped, before = filters[::-1, ::-1].transposed((0, 1, 3, 2)), (2 - walks[0].before, 2 - walks[1].before)
        _by_winograd(b, size, dx, dy, flipped, None, before, None)
    else:
        _by_phases(b, dx, dy, filters, walks, groups)
    return dx


@lowering(ops.conv_weight_grad)
def _conv_weight_grad(b: Builder, dy: Ref, x: Ref, like: Ref, **attrs: Any) -> Ref:
    walks, groups, rank = ops.walks_of(x.shape, like.shape, **attrs), attrs["groups"], x.ndim - 2
    if _is_depthwise(like, groups, dy):
        dw = depthwise.weight_gradient(b, dy, x, walks, like.shape[1])
    elif size := winograd.tile_size(b, like, x.shape[0], walks, groups):
        dw = winograd.weight_gradient(b, size, pixels(dy), pixels(x), (walks[0].before, walks[1].before))
    else:
        dw = b.allocate(_filters(like).shape, dy.dtype)
        windows = _input_windows(b, x, walks, groups)
        left = windows.transposed((0, *range(rank + 2, windows.ndim), *range(1, rank + 2)))
        contract(b, _grouped(dw, groups), left, _grouped(pixels(dy), groups))
    return dw.transposed((rank + 1, rank, *range(rank)))
