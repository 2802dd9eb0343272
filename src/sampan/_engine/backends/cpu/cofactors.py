"""For each element, the product of the others along some axes: the gradient of `prod`."""

from __future__ import annotations

import math

from sampan._engine.backends.cpu.builder import Builder, lowering
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType
from sampan._engine.core.types import Shape, TensorType
from sampan._engine.dsl import V, minimum, select
from sampan._engine.ops import reductions
from sampan._engine.runtime.kernel import Kernel, kernel

_TASK = 1 << 14  # elements


@kernel()
def multiply_others(k: Kernel, dtype: DType, narrow: bool) -> None:
    """Over [lines, length, width]: the running products from the front are stored, and those from the back multiply.

    A `narrow` width is 1. Then the lanes share out a line, and each also takes the other lanes' totals.
    """
    source, target = k.input("source", dtype), k.output("target", dtype)
    pieces, length, width, share = k.integers("sizes", 4)
    lanes = k.isa.vector_bytes // dtype.itemsize
    blocks, steps = (width + (lanes - 1)) // lanes, (length + (lanes - 1)) // lanes if narrow else length
    with k.loop(k.begin * share, minimum(k.end * share, pieces)) as piece:
        left = piece % blocks * lanes
        origin, running = piece // blocks * length * width + left, k.variable(k.constant(1, dtype, lanes))

        def visit(step: V, second: bool) -> None:
            at = origin + (step * lanes if narrow else step * width)
            room = length - step * lanes if narrow else width - left

            def multiply(mask: V | None) -> None:
                (target + at).store(running.value * (target + at).load(lanes, mask) if second else running.value, mask)
                x = (source + at).load(lanes, mask)
                running.value = running.value * (x if mask is None else select(mask, x, 1))

            k.branch(room >= lanes, lambda: multiply(None), lambda: multiply(k.first_lanes(room, lanes)))

        with k.loop(0, steps) as step:
            visit(step, False)
        totals, others = running.value, k.constant(1, dtype, lanes)
        for turn in range(1, lanes) if narrow else ():
            others = others * totals.shuffle([(lane + turn) % lanes for lane in range(lanes)])
        running.value = others
        with k.loop(0, steps) as step:
            visit(steps - 1 - step, True)


def _has_adjacent_axes(x: TensorType, *, axes: Shape) -> bool:
    return x.dtype.kind == "f" and bool(axes) and max(axes) - min(axes) < len(axes)


@lowering(reductions.product_of_others, when=_has_adjacent_axes)
def _product_of_others(b: Builder, x: Ref, *, axes: Shape) -> Ref:
    start, stop, lanes = min(axes), max(axes) + 1, b.isa.vector_bytes // x.dtype.itemsize
    lines, length, width = (math.prod(part) for part in (x.shape[:start], x.shape[start:stop], x.shape[stop:]))
    pieces, share = lines * -(-width // lanes), max(_TASK // (length * min(width, lanes)), 1)
    result, sizes = b.allocate(x.shape, x.dtype), [pieces, length, width, share]
    b.launch(multiply_others(x.dtype, width == 1), -(-pieces // share), source=b.dense(x), target=result, sizes=sizes)
    return result
