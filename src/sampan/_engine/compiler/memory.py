"""Places temporary buffers in one scratch block, and finds which steps must wait for which."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Protocol

from sampan._engine.compiler.layout import Buffer

_ALIGNMENT = 64


class Access(Protocol):
    reads: set[Buffer]
    writes: set[Buffer]

    @property
    def checks(self) -> bool: ...


def place(steps: Sequence[Access], temporaries: Collection[Buffer]) -> tuple[dict[Buffer, int], int]:
    """Each temporary's offset, and the block's size. Buffers that are never alive together may overlap."""
    last_use = {buffer: number for number, step in enumerate(steps) for buffer in step.reads | step.writes}
    offsets: dict[Buffer, int] = {}
    alive: list[tuple[int, int, int]] = []  # start, end, last use
    size = 0
    for number, step in enumerate(steps):
        alive = [entry for entry in alive if entry[2] >= number]
        for buffer in (step.reads | step.writes).difference(offsets):
            if buffer in temporaries:
                needed, start = -(-buffer.nbytes // _ALIGNMENT) * _ALIGNMENT, 0
                for begin, end, _ in sorted(alive):
                    if begin - start >= needed:
                        break
                    start = end
                offsets[buffer], size = start, max(size, start + needed)
                alive.append((start, start + needed, last_use[buffer]))
    return offsets, size


def dependencies(steps: Sequence[Access], offsets: dict[Buffer, int]) -> list[list[int]]:
    """For each step, the earlier ones that it must follow. Inputs are written only once every check has passed."""
    writer: dict[Buffer, int] = {}
    readers: dict[Buffer, list[int]] = {}
    checks: list[int] = []
    result = []
    for number, step in enumerate(steps):
        after = {writer[buffer] for buffer in step.reads if buffer in writer}
        for buffer in step.writes:
            rivals = [buffer]
            if buffer in offsets and buffer not in writer:
                start, end = offsets[buffer], offsets[buffer] + buffer.nbytes
                rivals = [b for b in writer if b in offsets and offsets[b] < end and start < offsets[b] + b.nbytes]
            for rival in rivals:
                after.update(readers.get(rival, ()), [writer[rival]] if rival in writer else ())
            if buffer.argument is not None:
                after.update(checks)
        for buffer in step.reads:
            readers.setdefault(buffer, []).append(number)
        for buffer in step.writes:
            writer[buffer], readers[buffer] = number, []
        checks += [number] if step.checks else []
        result.append(sorted(after))
    return result
