"""Images from channels first to channels last, a square of vectors at a time. A plain loop takes five times as long."""

from __future__ import annotations

import math

from sampan._engine.backends.cpu import blocks
from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.backends.cpu.images import pixels
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType
from sampan._engine.dsl import minimum
from sampan._engine.runtime.kernel import Kernel, kernel

_SPAN = 256  # pixels in a task


@kernel()
def turn_images(k: Kernel, dtype: DType) -> None:
    source, target, turn = k.input("source", dtype), k.output("target", dtype), k.integer("turn")
    channels, area, spans = k.integers("sizes", 3)
    with k.tasks() as task:
        image, first = task // spans * channels * area, task % spans * _SPAN
        read, written = source + (image + first), target + (image + first * channels)
        k.call_at(turn, written, channels, read, area, 1, channels, minimum(area - first, _SPAN))


def dense_pixels(b: Builder, image: Ref) -> Ref:
    """`b.dense(pixels(image))`."""
    view, channels, area = pixels(image), image.shape[1], math.prod(image.shape[2:])
    if min(channels, area) < 8 or image.dtype.kind != "f" or not image.is_dense(None):
        return b.dense(view)
    result, spans = b.allocate(view.shape, view.dtype), -(-area // _SPAN)
    arguments = {"source": image, "target": result, "turn": blocks.turn(image.dtype), "sizes": [channels, area, spans]}
    b.launch(turn_images(image.dtype), image.shape[0] * spans, **arguments)
    return result
