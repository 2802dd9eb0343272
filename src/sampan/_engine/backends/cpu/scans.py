"""Kernels that carry a running value along an axis. Each line goes in order, so threads change no bit."""

from __future__ import annotations

import math

from sampan._engine.backends.cpu.builder import Builder, lowering
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dtypes import DType, int64
from sampan._engine.dsl import V, minimum, select
from sampan._engine.ops import ordering, scans
from sampan._engine.runtime.kernel import Kernel, kernel

_BLOCK = 1024  # columns whose running values a task holds
_TASK = 1 << 14  # elements


def _advanced(kind: str, state: list[V], x: V, position: V) -> list[V]:
    """The state after one more element. Its last entry is the result."""
    if kind in ("sum", "product"):
        return [state[0] + x if kind == "sum" else state[0] * x]
    leads = (x >= state[0] if kind == "largest" else x <= state[0]) | x.ne(x)
    return [select(leads, x, state[0]), select(leads, position, state[1])]


@kernel()
def scan(k: Kernel, kind: str, dtype: DType, narrow: bool) -> None:
    """Over [lines, length, width]. A `narrow` width is 1, and then the state stays in registers."""
    kinds = [dtype] if kind in ("sum", "product") else [dtype, int64]
    source, target = k.input("source", dtype), k.output("target", kinds[-1])
    lines, length, width, blocks, share = k.integers("sizes", 5)
    first, step = k.integers("walk", 2)
    lanes = k.isa.vector_bytes // max(kinds[-1].itemsize, 4)
    held = [] if narrow else [k.stack(_BLOCK, each) for each in kinds]
    with k.loop(k.begin * share, minimum(k.end * share, lines * blocks)) as piece:
        left = piece % blocks * _BLOCK
        origin, count = piece // blocks * length * width + left + first, minimum(width - left, _BLOCK)
        if narrow:
            running = [k.variable(value) for value in (source[origin], k.index(0))[: len(kinds)]]
            target[origin] = running[-1].value
            with k.loop(1, length) as position:
                at = origin + position * step
                state = _advanced(kind, [each.value for each in running], source[at], position)
                for each, value in zip(running, state):
                    each.value = value
                target[at] = running[-1].value
        else:
            with k.loop(0, length) as position:

                def visit(column: V, mask: V | None) -> None:
                    at = origin + position * step + column
                    x, former = (source + at).load(lanes, mask), [(each + column).load(lanes) for each in held]
                    for each, start, later in zip(held, (x, position), _advanced(kind, former, x, position)):
                        (each + column).store(value := select(position.eq(0), start, later))
                    (target + at).store(value, mask)

                k.vectors(0, count, lanes, visit)


def _scan(b: Builder, kind: str, x: Ref, axis: int, dtype: DType, reverse: bool = False) -> Ref:
    lines, length, width = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    blocks, share = -(-width // _BLOCK), max(_TASK // (length * min(width, _BLOCK)), 1)
    b.launch(
        scan(kind, x.dtype, width == 1),
        -(-lines * blocks // share),
        source=b.dense(x),
        target=(result := b.allocate(x.shape, dtype)),
        sizes=[lines, length, width, blocks, share],
        walk=[(length - 1) * width, -width] if reverse else [0, width],
    )
    return result


@lowering(ordering.cumsum)
def _cumsum(b: Builder, x: Ref, *, axis: int, reverse: bool) -> Ref:
    return _scan(b, "sum", x, axis, x.dtype, reverse)


@lowering(scans.cumprod)
def _cumprod(b: Builder, x: Ref, *, axis: int) -> Ref:
    return _scan(b, "product", x, axis, x.dtype)


@lowering(scans.leaders)
def _leaders(b: Builder, x: Ref, *, axis: int, largest: bool) -> Ref:
    return _scan(b, "largest" if largest else "smallest", x, axis, int64)
