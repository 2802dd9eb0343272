"""Products with a side too short for a register tile. Vectors run along the depth, and the long side is read once."""

from __future__ import annotations

import itertools
import math
import operator

from sampan._engine.backends.cpu.axes import Axes, axes_table, unravel
from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.compiler.layout import Ref, collapse
from sampan._engine.core.dtypes import DType
from sampan._engine.dsl import V, fma, minimum
from sampan._engine.runtime.kernel import Kernel, kernel

_MANY, _FEW = 4, 3  # rows of each side in a register block
_TASK = 1 << 16  # multiply-adds
_DEEPEST = 1 << 14  # a longer sum would round worse than one that is taken in blocks
_MOST_RUNS = 512


@kernel(flushes=True)
def dot_rows(k: Kernel, dtype: DType, block: int) -> None:
    many, few, bias, out = *(k.input(name, dtype) for name in ("many", "few", "bias")), k.output("out", dtype)
    batch, rows, runs = Axes(k, "batch", 4), Axes(k, "rows", 3), k.table("runs")
    counts, (row_count, share, few_count, run_count, length) = k.integers("counts", 2), k.integers("sizes", 5)
    few_step, out_step, bias_step = k.integers("steps", 3)
    lanes = k.isa.lanes(dtype)

    with k.tasks() as task:
        item, part = unravel(task, counts)
        many_at, few_at, out_at, bias_at = batch.offsets(item)
        with (
            rows.runs(part * share, minimum((part + 1) * share, row_count)) as (_, height, offsets),
            k.loop(0, apart := (height + _MANY - 1) // _MANY) as top,
            k.loop(0, few_count, block) as first,
        ):
            # Rows that lie far apart make steady streams, however short each is. A short block repeats its last row.
            down = [minimum(top + apart * row, height - 1) for row in range(_MANY)]
            across = [minimum(first + row, few_count - 1) for row in range(block)]
            lines = [many + (many_at + offsets[0] + row * rows.steps[0]) for row in down]
            others = [few + (few_at + row * few_step) for row in across]
            sums = [[k.variable(k.constant(0, dtype, lanes)) for _ in across] for _ in down]
            with k.loop(0, run_count) as run:
                start, packed = runs[run], run * length

                def accumulate(at: V, mask: V | None) -> None:
                    factors = [(other + packed + at).load(lanes, mask) for other in others]
                    for line, totals in zip(lines, sums):
                        vector = (line + start + at).load(lanes, mask)
                        for total, factor in zip(totals, factors):
                            total.value = fma(vector, factor, total.value)

                k.vectors(0, length, lanes, accumulate)
            for row, totals in zip(down, sums):
                for column, total in zip(across, totals):
                    result = k.variable(total.value.fold(operator.add))
                    with k.when(bias.address().ne(0)):
                        result.value += bias[bias_at + offsets[2] + row * rows.steps[2] + column * bias_step]
                    out[out_at + offsets[1] + row * rows.steps[1] + column * out_step] = result.value


def suits(many: Ref, depth_rank: int, shortest: int) -> bool:
    """Whether the depth lies in runs of at least so many adjacent elements."""
    depth = collapse(many.shape[-depth_rank:], many.strides[-depth_rank:])
    if not depth or many.dtype.kind != "f":
        return False
    (length, step), total = depth[-1], math.prod(many.shape[-depth_rank:])
    return step == 1 and length >= shortest and total <= min(_DEEPEST, _MOST_RUNS * length)


def multiply(b: Builder, out: Ref, many: Ref, few: Ref, bias: Ref | None, batch_rank: int) -> None:
    """out[batch..., rows..., j] = bias + the sum over d... of many[batch..., rows..., d...] * few[batch..., j, d...]

    The bias has the shape of `out`.
    """
    batch, rank = out.shape[:batch_rank], out.ndim - 1
    *outer, (length, _) = collapse(many.shape[rank:], many.strides[rank:])
    runs = [sum(starts) for starts in itertools.product(*[[at * step for at in range(n)] for n, step in outer])]
    count, total, row_count = out.shape[-1], len(runs) * length, math.prod(out.shape[batch_rank:-1])
    flat = few.reshaped((*batch, count, total))
    few = flat if flat and flat.strides[-1] == 1 else b.reshape(b.dense(few), (*batch, count, total))
    strides = many.strides, out.strides, bias.strides if bias else (0,) * out.ndim
    share = -(-_TASK // (count * total * _MANY)) * _MANY
    counts = [math.prod(batch), -(-row_count // share)]
    b.launch(
        dot_rows(out.dtype, 2 if count == 4 else min(count, _FEW)),
        math.prod(counts),
        many=many,
        few=few,
        bias=bias,
        out=out,
        batch=axes_table(batch, *[steps[:batch_rank] for steps in (strides[0], few.strides, *strides[1:])]),
        rows=axes_table(out.shape[batch_rank:-1], *[steps[batch_rank:rank] for steps in strides]),
        runs=runs,
        counts=counts,
        sizes=[row_count, share, count, len(runs), length],
        steps=[few.strides[-2], strides[1][-1], strides[2][-1]],
    )
