"""Places temporary buffers in one scratch block, and finds which steps must wait for which.

The two are decided together, since a step that reuses memory must wait for those that had it before.
"""

from __future__ import annotations

import bisect
import collections
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, Protocol

from sampan._engine.compiler.layout import Buffer

_ALIGNMENT = 64
_PAGE, _STAGGER = 4096, 320  # buffers of one size would otherwise compete for the same cache sets
_SMALL = 256 << 10  # bytes; a step on more has tasks for every thread, and loses nothing by waiting its turn
_RESTING = 64  # small blocks that are kept from steps that could run beside their last users
_HORIZON = 4096  # steps; how far back ancestors are known
_MANY_CHECKS = 8


class Access(Protocol):
    reads: set[Buffer]
    writes: set[Buffer]
    overwrites: list[tuple[Buffer, Buffer]]  # (result, operand): if the operand ends here, they may share memory

    @property
    def checks(self) -> bool: ...


class Schedule(NamedTuple):
    offsets: dict[Buffer, int]
    size: int
    after: list[list[int]]  # for each step, the earlier ones that it must follow


class _Arena:
    """Best fit among the holes, which merge as they meet. It remembers who last used each stretch of memory."""

    def __init__(self) -> None:
        self.size = 0
        self._holes: list[tuple[int, int]] = []  # size and start, sorted
        self._end_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}
        self._starts = [0]
        self._users: list[Sequence[int]] = [()]  # from each start to the next

    def _unlist(self, start: int) -> int:
        del self._start_of[end := self._end_of.pop(start)]
        del self._holes[bisect.bisect_left(self._holes, (end - start, start))]
        return end

    def _list(self, start: int, end: int) -> None:
        self._end_of[start], self._start_of[end] = end, start
        bisect.insort(self._holes, (end - start, start))

    def _cut(self, at: int) -> int:
        position = bisect.bisect_right(self._starts, at)
        if self._starts[position - 1] == at:
            return position - 1
        self._starts.insert(position, at)
        self._users.insert(position, self._users[position - 1])
        return position

    def take(self, size: int) -> tuple[int, list[int]]:
        """Where the block starts, and the steps that last used any of it."""
        position = bisect.bisect_left(self._holes, (size, 0))
        start = self._holes[position][1] if position < len(self._holes) else self._start_of.get(self.size, self.size)
        if start in self._end_of and (end := self._unlist(start)) > start + size:
            self._list(start + size, end)
        self.size = max(self.size, start + size)
        return start, [step for users in self._users[self._cut(start) : self._cut(start + size)] for step in users]

    def give(self, start: int, size: int, users: Sequence[int]) -> None:
        first, last = self._cut(start), self._cut(end := start + size)
        self._starts[first:last], self._users[first:last] = [start], [users]
        if end in self._end_of:
            end = self._unlist(end)
        if start in self._start_of:
            self._unlist(start := self._start_of[start])
        self._list(start, end)


def _room(buffer: Buffer) -> int:
    size = max(-(-buffer.nbytes // _ALIGNMENT), 1) * _ALIGNMENT
    return size + _STAGGER if size >= _PAGE else size


class _Planner:
    def __init__(self) -> None:
        self.arena = _Arena()
        self.offsets: dict[Buffer, int] = {}
        self.after: list[list[int]] = []
        self._ancestors: list[int] = []  # of each step: bit d stands for the step that is d before it
        self._writer: dict[Buffer, int] = {}
        self._users: dict[Buffer, list[int]] = collections.defaultdict(list)  # the last writer, and readers since
        self._checks: list[int] = []
        self._resting: collections.deque[tuple[int, int, list[int]]] = collections.deque()  # start, size, users

    def _follow(self, number: int, earlier: Iterable[int]) -> None:
        """Makes a step wait for others, unless it does already by way of a third."""
        known = self._ancestors[number]
        for step in sorted(earlier, reverse=True):
            if step != number and not known >> (distance := number - step) & 1:
                self.after[number].append(step)
                if distance < _HORIZON:
                    known |= (self._ancestors[step] | 1) << distance
        self._ancestors[number] = known & (1 << _HORIZON) - 1 if known.bit_length() > _HORIZON else known

    def _take(self, number: int, size: int) -> int:
        known = self._ancestors[number]
        for block in reversed(self._resting):  # the newest is the likeliest to be in cache
            if block[1] == size and known >> number - block[2][-1] & 1:
                self._follow(number, block[2])
                self._resting.remove(block)
                return block[0]
        start, users = self.arena.take(size)
        self._follow(number, users)
        return start

    def _give(self, buffer: Buffer) -> None:
        block = self.offsets[buffer], _room(buffer), self._users.pop(buffer)
        if block[1] > _SMALL:
            self.arena.give(*block)
            return
        self._resting.append(block)
        if len(self._resting) > _RESTING:
            self.arena.give(*self._resting.popleft())

    def add(self, step: Access, fresh: list[Buffer], ending: list[Buffer], sequential: bool) -> None:
        """`fresh` temporaries start at this step, and `ending` ones are not used after it."""
        number = len(self.after)
        earlier = [self._writer[buffer] for buffer in step.reads if buffer in self._writer]
        earlier += [user for buffer in step.writes for user in self._users[buffer]]
        earlier += [number - 1] if sequential and number else []
        if any(buffer.argument is not None for buffer in step.writes):
            earlier += self._checks
            self._checks = [number] if len(self._checks) > _MANY_CHECKS else self._checks  # this step stands for them
        self._checks += [number] if step.checks else []
        self.after.append([])
        self._ancestors.append(0)
        self._follow(number, earlier)

        heirs = {}
        for result, operand in step.overwrites:
            if result in fresh and operand in ending and _room(result) == _room(operand) > _SMALL:
                heirs[result] = operand
                fresh.remove(result)
                ending.remove(operand)
        for buffer in fresh:
            self.offsets[buffer] = self._take(number, _room(buffer))
        for result, operand in heirs.items():
            self.offsets[result] = self.offsets[operand]
            self._follow(number, self._users.pop(operand))

        for buffer in step.reads:
            self._users[buffer].append(number)
        for buffer in step.writes:
            self._writer[buffer], self._users[buffer] = number, [number]
        for buffer in ending:
            self._give(buffer)


def schedule(steps: Sequence[Access], temporaries: Collection[Buffer], sequential: bool = False) -> Schedule:
    """Buffers that are never alive together may overlap. Inputs are written only once every check has passed."""
    if len(steps) == 1 and not temporaries:
        return Schedule({}, 0, [[]])
    used = [[buffer for buffer in step.reads | step.writes if buffer in temporaries] for step in steps]
    last_use = {buffer: number for number, buffers in enumerate(used) for buffer in buffers}
    planner = _Planner()
    for number, (step, buffers) in enumerate(zip(steps, used, strict=True)):
        fresh = sorted([buffer for buffer in buffers if buffer not in planner.offsets], key=_room, reverse=True)
        planner.add(step, fresh, [buffer for buffer in buffers if last_use[buffer] == number], sequential)
    return Schedule(planner.offsets, planner.arena.size, planner.after)
