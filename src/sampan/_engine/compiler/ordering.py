"""What happens to a graph's stages once they are fused: write-backs, dead stores, and the order in which they run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from sampan._engine.compiler.layout import Buffer, Ref
from sampan._engine.compiler.terms import Loop, load

_NEGLIGIBLE = 16 << 10  # bytes


@dataclass(eq=False)
class Opaque:
    """Steps that a back end made for one op."""

    steps: list[Any]
    reads: set[Buffer]
    writes: set[Buffer]
    checks: bool


Stage: TypeAlias = Loop | Opaque


def _last_reads(stages: Sequence[Stage]) -> dict[Buffer, int]:
    return {buffer: position for position, stage in enumerate(stages) for buffer in stage.reads}


def write_back(stages: list[Stage], writes: Sequence[tuple[Ref, Ref]]) -> list[Stage]:
    """Puts each (result, target) in place: straight from its loop if nothing can see that, else by a final copy."""
    read, results = _last_reads(stages), {result.buffer for result, _ in writes}

    def can_wait(stage: Stage) -> bool:
        return not (stage.checks or results.isdisjoint(stage.writes) or any(b in read for b in stage.writes))

    stages = sorted(stages, key=can_wait)  # past every check, and every reader of the old values; `hoist` undoes it
    read, last_check = _last_reads(stages), max((at for at, stage in enumerate(stages) if stage.checks), default=-1)
    made_at = {buffer: position for position, stage in enumerate(stages) for buffer in stage.writes}
    for result, target in writes:
        position = made_at.get(result.buffer, -1)  # an empty result may have no stage
        if position > last_check and read.get(target.buffer, 0) <= position:
            loop = stages[position]
            assert isinstance(loop, Loop)
            loads = [each.ref for each in loop.terms() if each.ref and each.ref.buffer is target.buffer]
            if not loop.axes and all(ref == target for ref in loads):
                term = next(term for term, ref in loop.stores if ref.buffer is result.buffer)
                stages[position] = loop.extended(term, target)
                continue
        stages.append(Loop(target.shape, target.order, (), [(load(result), target)]))
    return stages


def prune(stages: Sequence[Stage], outputs: Iterable[Buffer]) -> list[Stage]:
    """Drops the stores that nothing reads, since their users all got the value from a register."""
    needed, kept = set(outputs), []
    for stage in reversed(stages):
        if isinstance(stage, Loop):
            stores = [(term, ref) for term, ref in stage.stores if ref.buffer in needed or ref.buffer.is_argument]
            if not stores:
                continue
            if len(stores) < len(stage.stores):
                stage = Loop(stage.shape, stage.order, stage.axes, stores)
        needed |= stage.reads
        kept.append(stage)
    return kept[::-1]


def hoist(stages: Sequence[Stage], outputs: Iterable[Buffer]) -> list[Stage]:
    """Moves each loop that frees as much memory as it takes up to the last stage that it depends on.

    A parameter is then updated while its gradient is still in cache, and the gradients are never all alive at once.
    """
    last_reads = _last_reads(stages) | dict.fromkeys(outputs, len(stages))
    written: dict[Buffer, int] = {}
    touched: dict[Buffer, int] = {}
    places, last_check = [], -1
    for position, stage in enumerate(stages):
        place = position
        if isinstance(stage, Loop):
            ending = [b for b in stage.reads if last_reads[b] == position and not b.is_argument]
            growth = sum(b.nbytes for b in stage.writes if not b.is_argument) - sum(b.nbytes for b in ending)
            if growth <= _NEGLIGIBLE:
                waits = [written.get(b, -1) for b in stage.reads]
                waits += [touched.get(b, -1) for b in (*stage.writes, *ending)]
                waits += [last_check] if any(b.is_argument for b in stage.writes) else []
                place = max(waits)
        written |= dict.fromkeys(stage.writes, place)
        for buffer in stage.reads | stage.writes:
            touched[buffer] = max(touched.get(buffer, -1), place)
        last_check = max(last_check, place) if stage.checks else last_check
        places.append(place)
    return [stages[position] for position in sorted(range(len(stages)), key=places.__getitem__)]
