"""Shuffles of pixels and channels, and patches that tile an image.

A shuffle is a copy in which one side has a very short innermost run. A plain loop would waste its vectors on that, so
a few long runs are interleaved, or taken apart, in registers.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sampan._engine.backends.cpu.builder import Builder, lowering, of_floats
from sampan._engine.backends.cpu.images import channel_lanes, new_image
from sampan._engine.compiler.layout import Ref, collapse
from sampan._engine.core.dtypes import DType
from sampan._engine.core.types import Shape, TensorType
from sampan._engine.dsl import V, minimum
from sampan._engine.ops import rearranging as ops
from sampan._engine.runtime.kernel import Kernel, kernel

_TASK = 1 << 14  # elements
_MOST_WAYS = 16


def _joined(vectors: list[V]) -> V:
    while len(vectors) > 1:
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[0]], strict=False)  # an odd one out gets a filler
        vectors = [first.shuffle(range(2 * first.lanes), second) for first, second in pairs]
    return vectors[0]


@kernel()
def weave(k: Kernel, dtype: DType, lanes: int, ways: int, apart: bool) -> None:
    """woven[i * ways + w] is strands[offsets[w] + i]. With `apart`, the strands are the target."""
    source, target = k.input("source", dtype), k.output("target", dtype)
    offsets, axes = k.table("offsets"), k.table("axes")
    total, rank, length, share = k.integers("sizes", 4)
    offset_of = [offsets[way] for way in range(ways)]

    with k.loop(k.begin * share, minimum(k.end * share, total)) as row:
        rest, on_woven, on_strands = k.variable(row), k.variable(0), k.variable(0)
        with k.loop(0, 3 * rank, 3) as axis:
            index, rest.value = rest.value % axes[axis], rest.value // axes[axis]
            on_woven.value += index * axes[axis + 1]
            on_strands.value += index * axes[axis + 2]
        with k.loop(0, length, lanes) as step:
            at = minimum(step, length - lanes)
            woven = (source if apart else target) + (on_woven.value + at * ways)
            strands = [(target if apart else source) + (on_strands.value + at + offset) for offset in offset_of]
            if apart:
                block = woven.load(lanes * ways)
                for way, strand in enumerate(strands):
                    strand.store(block.shuffle(range(way, lanes * ways, ways)))
            else:
                block = _joined([strand.load(lanes) for strand in strands])
                woven.store(block.shuffle([way * lanes + lane for lane in range(lanes) for way in range(ways)]))


def _move(b: Builder, source: Ref, target: Ref) -> None:
    """Both are gapless, in different orders."""
    options = []
    for apart, woven, strands in ((False, target, source), (True, source, target)):
        ordered = [[values[axis] for axis in woven.order] for values in (woven.shape, woven.strides, strands.strides)]
        axes = collapse(*ordered)
        if (at := next((at for at, axis in enumerate(axes) if axis[2] == 1), None)) is not None:
            options.append((axes[at][1], apart, axes[:at], axes[at][0], axes[at + 1 :]))
    ways, apart, outer, length, inner = min(options, default=(1, False, [], 0, []))
    if not 1 < ways <= _MOST_WAYS:
        b.copy(source, target)
        return
    offsets = sum(index * axis[2] for index, axis in zip(np.indices([axis[0] for axis in inner]), inner, strict=True))
    lanes = min(channel_lanes(b, source.dtype, length), 8 if ways > 4 else 16)  # the shuffles grow as lanes * ways ** 2
    total, share = source.size // (ways * length), -(-_TASK // (ways * length))
    b.launch(
        weave(source.dtype, lanes, ways, apart),
        -(-total // share),
        source=source,
        target=target,
        offsets=np.ravel(offsets).tolist(),
        axes=[number for axis in reversed(outer) for number in axis],
        sizes=[total, len(outer), length, share],
    )


def _permuted(b: Builder, x: Ref, split: Shape, perm: Sequence[int], shape: Shape, planar: bool) -> Ref:
    """Splits the axes of x, permutes the parts, and merges them into `shape`."""
    target = b.allocate(shape, x.dtype) if planar else new_image(b, shape, x.dtype)
    source = b.reshape(b.dense(x, None if planar else (0, 2, 3, 1)), split).transposed(perm)
    _move(b, source, b.reshape(target, source.shape))
    return target


@lowering(ops.pixel_shuffle, when=of_floats)
def _pixel_shuffle(b: Builder, x: Ref, *, factor: int) -> Ref:
    shape = (x.shape[0], x.shape[1] // factor**2, x.shape[2] * factor, x.shape[3] * factor)
    return _permuted(b, x, (*shape[:2], factor, factor, *x.shape[2:]), (0, 1, 4, 2, 5, 3), shape, x.is_dense())


@lowering(ops.pixel_unshuffle, when=of_floats)
def _pixel_unshuffle(b: Builder, x: Ref, *, factor: int) -> Ref:
    shape = (x.shape[0], x.shape[1] * factor**2, x.shape[2] // factor, x.shape[3] // factor)
    return _permuted(b, x, (*x.shape[:2], shape[2], factor, shape[3], factor), (0, 1, 3, 5, 2, 4), shape, x.is_dense())


@lowering(ops.channel_shuffle, when=of_floats)
def _channel_shuffle(b: Builder, x: Ref, *, groups: int, inverse: bool) -> Ref:
    rows = x.shape[1] // groups if inverse else groups
    return _permuted(b, x, (x.shape[0], rows, x.shape[1] // rows, *x.shape[2:]), (0, 2, 1, 3, 4), x.shape, x.is_dense())


def _tiles(x: TensorType, extents: Shape, patches: ops.Patches) -> bool:
    """Whether every pixel is in just one patch, as in a vision transformer."""
    plain = patches == (patches.sizes, patches.sizes, ((0, 0), (0, 0)), (1, 1))
    return of_floats(x) and plain and not any(extent % size for extent, size in zip(extents, patches.sizes))


@lowering(ops.unfold, when=lambda x, *, patches: _tiles(x, x.shape[2:], patches))
def _unfold(b: Builder, x: Ref, *, patches: ops.Patches) -> Ref:
    (batch, channels, height, width), (tall, wide) = x.shape, patches.sizes
    split = (batch, channels, height // tall, tall, width // wide, wide)
    return _permuted(b, x, split, (0, 1, 3, 5, 2, 4), patches.columns("unfold", x).shape, True)


@lowering(ops.fold, when=lambda x, *, extents, patches: _tiles(x, extents, patches))
def _fold(b: Builder, x: Ref, *, extents: Shape, patches: ops.Patches) -> Ref:
    (height, width), (tall, wide) = extents, patches.sizes
    shape = (x.shape[0], x.shape[1] // (tall * wide), height, width)
    return _permuted(b, x, (*shape[:2], tall, wide, height // tall, width // wide), (0, 1, 4, 2, 5, 3), shape, True)
