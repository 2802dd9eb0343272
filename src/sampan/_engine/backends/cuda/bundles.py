"""Runs many small launches of one kernel as one, since starting a launch takes longer than a small one runs.

Small launches are put off until something needs them. Each then takes along others of its kernel that are ready, so
the updates of a hundred parameters become a few launches. The other steps keep their order.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from sampan._engine.backends.cuda.steps import Launch, Step
from sampan._engine.compiler.layout import Buffer

_MOST_BLOCKS = 1024  # of a launch that counts as small
_MOST_BYTES = 4 << 20  # of the temporaries that it touches, whose lives may grow longer
_PUT_OFF = 64 << 20  # bytes, for all those that wait


def _weight(step: Step) -> int:
    return sum(buffer.nbytes for buffer in step.reads | step.writes if not buffer.is_argument)


def _kind(step: Step) -> Hashable:
    """What a step has in common with those that it could run with, or None."""
    if not isinstance(step, Launch) or step.checks or step.grid[0] * step.grid[1] > _MOST_BLOCKS:
        return None
    return (step.kernel, step.grid[1]) if step.room > 1 and _weight(step) <= _MOST_BYTES else None


def _needs(steps: Sequence[Step]) -> list[set[int]]:
    """The earlier steps that each must follow."""
    needs: list[set[int]] = []
    writer: dict[Buffer, int] = {}
    readers: dict[Buffer, list[int]] = collections.defaultdict(list)
    last_check: list[int] = []
    for number, step in enumerate(steps):
        needs.append(earlier := {writer[buffer] for buffer in step.reads | step.writes if buffer in writer})
        for buffer in step.writes:
            earlier.update(readers.pop(buffer, ()), last_check if buffer.is_argument else ())
            writer[buffer] = number
        for buffer in step.reads - step.writes:
            readers[buffer].append(number)
        last_check = [number] if step.checks else last_check
    return needs


class _Queue:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.issued: list[Step] = []
        self.kinds = [_kind(step) for step in steps]
        self._steps: Sequence[Any] = steps
        self._needs, self._done = _needs(steps), [False] * len(steps)
        self._followers: list[list[int]] = [[] for _ in steps]
        self._ready: dict[Hashable, dict[int, None]] = collections.defaultdict(dict)
        for number, earlier in enumerate(self._needs):
            for each in earlier:
                self._followers[each].append(number)
            if not earlier:
                self._ready[self.kinds[number]][number] = None

    def _issue(self, number: int) -> None:
        step, ready = self._steps[number], self._ready[self.kinds[number]]
        del ready[number]
        others = [] if self.kinds[number] is None else list(itertools.islice(ready, step.room - 1))
        self.issued.append(step.joined([self._steps[each] for each in others]) if others else step)
        for member in (number, *others):
            ready.pop(member, None)
            self._done[member] = True
            for follower in self._followers[member]:
                self._needs[follower].remove(member)
                if not self._needs[follower]:
                    self._ready[self.kinds[follower]][follower] = None

    def demand(self, number: int) -> None:
        """Issues a step, after whatever it needs."""
        pending = [number]
        while pending:
            if self._done[top := pending[-1]]:
                pending.pop()
            elif self._needs[top]:
                pending += sorted(self._needs[top], reverse=True)
            else:
                self._issue(top)


def bundled(steps: Sequence[Step]) -> list[Step]:
    queue, waiting, held = _Queue(steps), collections.deque[int](), 0
    for number, step in enumerate(steps):
        if queue.kinds[number] is None:
            queue.demand(number)
            continue
        waiting.append(number)
        held += _weight(step)
        while held > _PUT_OFF:
            queue.demand(oldest := waiting.popleft())
            held -= _weight(steps[oldest])
    for number in waiting:
        queue.demand(number)
    return queue.issued
