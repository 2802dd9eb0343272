"""Unpooling and its derivatives, which move each pooled value to or from the place that its index names."""

from __future__ import annotations

import math

from sampan._engine.backends.cpu.builder import Builder, lowering, of_floats
from sampan._engine.backends.cpu.images import new_image, pixels
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, int64
from sampan._engine.core.types import Shape
from sampan._engine.dsl import minimum
from sampan._engine.ops import unpooling
from sampan._engine.runtime.kernel import Kernel, kernel

_CHANNEL_BLOCK = 64  # in a task


@kernel()
def move_marked(k: Kernel, dtype: DType, index_dtype: DType, action: str) -> None:
    """Between a pooled and a full image, channels-last. The action is "put", "add" or "take"."""
    source, indices, target = k.input("source", dtype), k.input("indices", index_dtype), k.output("target", dtype)
    blocks, pooled, full, channels = k.integers("sizes", 4)

    with k.tasks() as task, k.loop(0, pooled) as position:
        image, first = task // blocks, task % blocks * _CHANNEL_BLOCK
        with k.loop(first, minimum(first + _CHANNEL_BLOCK, channels)) as channel:
            here = (image * pooled + position) * channels + channel
            index = indices[here].to(int64)
            k.require(valid := (index >= 0) & (index < full))
            with k.when(valid):
                there = (image * full + index) * channels + channel
                if action == "take":
                    target[here] = source[there]
                else:
                    target[there] = target[there] + source[here] if action == "add" else source[here]


def _marked(b: Builder, action: str, x: Ref, indices: Ref, full: Shape) -> Ref:
    target, blocks = new_image(b, indices.shape if action == "take" else full, x.dtype), -(-full[1] // _CHANNEL_BLOCK)
    if action != "take":
        b.fill(target, 0)
    b.launch(
        move_marked(x.dtype, indices.dtype, action),
        full[0] * blocks,
        source=b.dense(pixels(x)),
        indices=b.dense(pixels(indices)),
        target=target,
        sizes=[blocks, math.prod(indices.shape[2:]), math.prod(full[2:]), full[1]],
    )
    return target


@lowering(unpooling.max_unpool, when=of_floats)
def _max_unpool(b: Builder, x: Ref, indices: Ref, *, extents: Shape) -> Ref:
    return _marked(b, "put", x, indices, x.shape[:2] + extents)


@lowering(unpooling.max_repool, when=of_floats)
def _max_repool(b: Builder, x: Ref, indices: Ref) -> Ref:
    return _marked(b, "take", x, indices, x.shape)


@lowering(unpooling.max_repool_back, when=of_floats)
def _max_repool_back(b: Builder, dy: Ref, indices: Ref, like: Ref) -> Ref:
    return _marked(b, "add", dy, indices, like.shape)
