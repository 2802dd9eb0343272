"""Threads that reduce together: by shuffles within a warp, then through shared memory. The order is always the same."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from sampan._engine.backends.cuda.kernel import WARP, Kernel
from sampan._engine.dsl import V

Combine: TypeAlias = Callable[[V, V], V]


def fold(values: Sequence[V], combine: Combine) -> V:
    """Combines a power of two of one thread's values, by pairs."""
    while len(values) > 1:
        values = [combine(a, b) for a, b in zip(values[::2], values[1::2], strict=True)]
    return values[0]


def butterfly(k: Kernel, value: V, combine: Combine, low: int = 1, high: int = WARP) -> V:
    """Combines the lanes whose numbers differ only in the bits from `low` up to, but without, `high`."""
    while (high := high // 2) >= low:
        value = combine(value, k.shuffle(value, "bfly", high))
    return value


def reduce(k: Kernel, totals: Sequence[tuple[V, Combine]], size: int, spacing: int) -> list[V]:
    """Gives each of `size` threads that lie `spacing` apart what their values come to. Not for use in a loop.

    Both are powers of two. With a spacing above 1, which is at most a warp's width, the teams fill the block.
    """
    span = size * spacing
    values = [butterfly(k, value, combine, spacing, min(span, WARP)) for value, combine in totals]
    if span <= WARP or size == 1:
        return values
    warps, thread = span // WARP, k.thread()
    lane, warp = thread & WARP - 1, thread.shift_in_zeros(5)
    boards = [k.shared(k.threads // WARP * spacing, value.dtype) for value in values]
    with k.when(lane < spacing):
        for board, value in zip(boards, values, strict=True):
            board[warp * spacing + lane] = value
    k.barrier()
    results = []
    for board, (_, combine) in zip(boards, totals, strict=True):
        if spacing == 1:
            results.append(butterfly(k, board[(warp & -warps) + (lane & warps - 1)], combine, 1, warps))
            continue
        results.append(fold([board[(lane & spacing - 1) + each * spacing] for each in range(warps)], combine))
    return results
