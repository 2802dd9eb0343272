"""The kernel of non-maximum suppression. Each box depends on those before it, so there is one task."""

from __future__ import annotations

from sampan._engine.backends.cpu.builder import Builder, lowering
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, float32, int64
from sampan._engine.dsl import V, maximum, minimum, select
from sampan._engine.ops import overlaps
from sampan._engine.runtime.kernel import Kernel, kernel


@kernel()
def walk_rivals(k: Kernel, dtype: DType, mode: str) -> None:
    """`worst` holds each box's largest IoU with a rival so far, which is final by the time its turn comes."""
    sides, ends = k.input("sides", dtype), k.input("ends", int64)
    out, worst, count = k.output("out", dtype), k.output("worst", dtype), k.integer("count")
    extra, bound, eta = k.number("extra", dtype), k.number("bound", float32), k.number("eta", float32)
    lanes, limit, last_end = k.isa.vector_bytes // dtype.itemsize, k.variable(bound), k.variable(0)

    def clear(at: V, mask: V | None) -> None:
        (worst + at).store(k.constant(0, dtype, lanes), mask)
        (out + at).store(k.constant(int(mode == "linear"), dtype, lanes), mask)

    k.vectors(0, count, lanes, clear)
    with k.loop(0, count) as at:
        end, own, box = minimum(ends[at], count), worst[at], [sides[row * count + at] for row in range(5)]
        limit.value, last_end.value = select(last_end.value > at, limit.value, bound), end

        def meet(later: V, mask: V | None) -> None:
            other = [(sides + (row * count + later)).load(lanes, mask) for row in range(5)]
            width, height = (
                minimum(other[axis + 2], box[axis + 2]) - maximum(other[axis], box[axis]) for axis in (0, 1)
            )
            shared = select((width >= 0) & (height >= 0), (width + extra) * (height + extra), 0)
            iou = maximum(shared / (other[4] + box[4] - shared), 0)
            (worst + later).store(maximum(iou, (worst + later).load(lanes, mask)), mask)
            if mode != "greedy":
                factor = (1 - iou) / (1 - own) if mode == "linear" else (own * own - iou * iou) * bound.to(dtype)
                (out + later).store(minimum(factor, (out + later).load(lanes, mask)), mask)

        with k.when((end > at) & (own <= limit.value.to(dtype)) if mode == "greedy" else end > at):
            if mode == "greedy":
                out[at] = 1
                limit.value = select((eta < 1) & (limit.value > 0.5), limit.value * eta, limit.value)
            k.vectors(at + 1, end, lanes, meet)


@lowering(overlaps.rivalry)
def _rivalry(b: Builder, sides: Ref, ends: Ref, *, mode: str, **numbers: float) -> Ref:
    out, worst = b.allocate(ends.shape, sides.dtype), b.allocate(ends.shape, sides.dtype)
    operands = {"sides": b.dense(sides), "ends": b.dense(ends), "out": out, "worst": worst}
    b.launch(walk_rivals(sides.dtype, mode), 1, count=ends.size, **operands, **numbers)
    return out
