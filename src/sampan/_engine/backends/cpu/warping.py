"""Weighted sums of rows that are picked by index, and their two gradients. An id outside the table picks nothing."""

from __future__ import annotations

import functools
from collections.abc import Callable

from sampan._engine.backends.cpu.builder import Builder, lowering
from sampan._engine.backends.cpu.images import channel_lanes
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, int64
from sampan._engine.dsl import V, fma, minimum
from sampan._engine.ops import warping as ops
from sampan._engine.runtime.kernel import Kernel, kernel

_TASK = 1 << 14  # elements


@kernel()
def weigh_rows(k: Kernel, dtype: DType, lanes: int, result: str) -> None:
    """`result` names the operand that is written: "rows", "table" or "weights"."""
    rows, table, weights = (
        (k.output if name == result else k.input)(name, dtype) for name in ("rows", "table", "weights")
    )
    ids, (taps, count, height, width, share) = k.input("ids", int64), k.integers("sizes", 5)
    first, last, scatters = k.begin * share, k.end * share, result == "table"

    def columns(body: Callable[[V, int], None]) -> None:
        with k.loop(0, width & -lanes, lanes) as column:
            body(column, lanes)
        with k.loop(width & -lanes, width) as column:
            body(column, 1)

    def blend(column: V, size: int) -> None:
        total = k.variable(k.constant(0, dtype, size))
        with k.loop(position, taps * count, count) as at, k.when((ids[at] >= 0) & (ids[at] < height)):
            total.value = fma((table + (ids[at] * width + column)).load(size), weights[at], total.value)
        (row + column).store(total.value)

    def meet(at: V) -> None:
        """Adds the row into the one that it picks, or multiplies the two."""
        sums = {size: k.variable(k.constant(0, dtype, size)) for size in (1, lanes)}
        picked, weight = table + ids[at] * width, weights[at]

        def visit(column: V, size: int) -> None:
            here, there = (row + column).load(size), (picked + column).load(size)
            if scatters:
                (picked + column).store(fma(here, weight, there))
            else:
                sums[size].value = fma(here, there, sums[size].value)

        with k.when((ids[at] >= low) & (ids[at] < high)):
            columns(visit)
        if not scatters:
            weights[at] = functools.reduce(V.__add__, [each.value.fold(V.__add__) for each in sums.values()])

    # Ids repeat, so writing the table is divided by its rows, and each task reads all the ids in order.
    low, high = (first, minimum(last, height)) if scatters else (k.index(0), height)
    with k.loop(0, count) if scatters else k.loop(first, minimum(last, count)) as position:
        row = rows + position * width
        if result == "rows":
            columns(blend)
        else:
            with k.loop(position, taps * count, count) as tap:
                meet(tap)


def _weigh(b: Builder, result: str, ids: Ref, **operands: Ref) -> Ref:
    (height, width), dtype = operands["table"].shape, operands["table"].dtype
    refs = {name: ref if name == result else b.dense(ref) for name, ref in operands.items()}
    count, share = ids.size // ids.shape[0], max(_TASK // max(width, 8), 1)
    if result == "table":
        b.fill(refs[result], 0)
        share = -(-height // min(max(ids.size * width // _TASK, 1), b.threads))
    tasks, sizes = -(-(height if result == "table" else count) // share), [ids.shape[0], count, height, width, share]
    lanes = channel_lanes(b, dtype, max(width, 1))
    b.launch(weigh_rows(dtype, lanes, result), tasks, ids=b.dense(ids), sizes=sizes, **refs)
    return refs[result]


@lowering(ops.blend_rows)
def _blend_rows(b: Builder, table: Ref, ids: Ref, weights: Ref) -> Ref:
    rows = b.allocate((*ids.shape[1:], table.shape[1]), table.dtype)
    return _weigh(b, "rows", ids, rows=rows, table=table, weights=weights)


@lowering(ops.spread_rows)
def _spread_rows(b: Builder, rows: Ref, ids: Ref, weights: Ref, like: Ref) -> Ref:
    return _weigh(b, "table", ids, rows=rows, table=b.allocate(like.shape, rows.dtype), weights=weights)


@lowering(ops.dot_rows)
def _dot_rows(b: Builder, rows: Ref, table: Ref, ids: Ref) -> Ref:
    return _weigh(b, "weights", ids, rows=rows, table=table, weights=b.allocate(ids.shape, rows.dtype))
