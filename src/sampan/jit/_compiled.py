"""Decides, at each call, between a recording and the function itself.

Recordings are filed by the outline of the arguments (an entry), then by the Python state that they assume (a state),
then by the tensors' types (a case), and last by the branches that the values take (a path).
"""

from __future__ import annotations

import sys
import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sampan._engine.capture.recorder import Untraceable
from sampan._engine.core import settings
from sampan._engine.core.collector import collector_paused
from sampan.jit._guard import Guard
from sampan.jit._paths import Call, Path, WatchedRun
from sampan.jit._vocabulary import Vocabulary, origin_of_frame

_MAX_ENTRIES = 32
_MAX_STATES = 4  # per entry
_MAX_CASES = 64  # per state
_MAX_PATHS = 16  # per case
_EAGERLY = 8  # this many entries, or cases, are recorded at first sight, and later ones when they come again

# An entry runs up a debt with watched runs that should not have been needed, and pays it off with replays.
_BANKRUPT = 8
_CHANGED_BY_CALLER, _CHANGED_BY_FUNCTION, _UNTRACEABLE, _NEW_PATH, _REPLAY = 1, 2, 1, 0.25, -0.25


@dataclass
class _Case:
    paths: list[Path] = field(default_factory=list)  # latest first
    closed: bool = False  # a run could not be recorded, so no more are watched


@dataclass(eq=False)
class _State:
    guard: Guard
    cases: OrderedDict[Any, _Case] = field(default_factory=OrderedDict)


@dataclass
class _Entry:
    states: list[_State] = field(default_factory=list)  # latest first
    debt: float = 0
    stays_eager: bool = False

    def state_that_holds(self) -> _State | None:
        for position, state in enumerate(self.states):
            if state.guard.holds():
                if position:
                    self.states.insert(0, self.states.pop(position))
                return state
        return None


def _sighted(cache: OrderedDict[Any, Any], key: Any, make: Callable[[], Any], limit: int) -> Any:
    """The item under the key, or None while it is not worth recording: watching pays only if the same case returns."""
    if (item := cache.get(key)) is not None:
        if len(cache) > _EAGERLY:  # hashing a key is not cheap, and until then nothing is near eviction
            cache.move_to_end(key)
        return item
    item = cache[key] = make()
    if len(cache) > limit:
        cache.popitem(last=False)
    return item if len(cache) <= _EAGERLY else None


class Compiled:
    def __init__(self, function: Callable[..., Any], name: str, sequential: bool) -> None:
        self._function, self._name, self._sequential = function, name, sequential
        self._entries: OrderedDict[Any, _Entry] = OrderedDict()
        self._vocabulary = Vocabulary()
        self._last: Path | None = None
        self._busy = threading.Lock()
        self._warned = False
        self.replays = 0

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        outcome = None
        if self._busy.acquire(blocking=False):  # a second thread does not wait, but runs the function itself
            try:
                outcome = self._serve(Call(args, kwargs))
            finally:
                self._busy.release()
        return self._function(*args, **kwargs) if outcome is None else outcome[0]

    def _serve(self, call: Call) -> list[Any] | None:
        """A list of the result, or None if the function is to run unwatched."""
        entry = _sighted(self._entries, call.key, _Entry, _MAX_ENTRIES)
        if entry is None and len(self._entries) == _MAX_ENTRIES:
            self._warn("keeps being called with new Python values. Pass what changes as a tensor")
        if entry is None or entry.stays_eager:
            return None
        if (state := entry.state_that_holds()) is None:
            return [self._learn(entry, call)]
        if (case := _sighted(state.cases, call.signature(state.guard), _Case, _MAX_CASES)) is None:
            return None
        paths, likely = case.paths, self._last and self._last.successor
        for path in sorted(paths, key=lambda path: path is not likely) if len(paths) > 1 else paths:
            if (outcome := path.repeat(call, state.guard)) is not None:
                if self._last is not None:
                    self._last.successor = path
                self._last, entry.debt = path, max(entry.debt + _REPLAY, 0)
                self.replays += 1
                return outcome
        return None if case.closed else [self._record(entry, state, case, call)]

    def _learn(self, entry: _Entry, call: Call) -> Any:
        """Runs the function to see what it reaches, where no guard holds."""
        change = entry.states[0].guard.first_change() if entry.states else None
        self._explain(f"depends on {change}, which changed" if change else "meets new arguments")
        result = WatchedRun(self._function, call, None, self._vocabulary).result
        self._add_state(entry, call)
        if change:
            self._charge(entry, _CHANGED_BY_CALLER, f"depends on {change}, which keeps changing")
        return result

    def _record(self, entry: _Entry, state: _State, case: _Case, call: Call) -> Any:
        """Runs the function. If the guard is complete and still holds afterwards, the run becomes a path."""
        guard = state.guard
        self._explain("takes a new path through its branches" if case.paths else "meets new shapes or dtypes")
        run = WatchedRun(self._function, call, guard, self._vocabulary)
        if not guard.holds():  # perhaps only this once, as when an optimizer makes its state
            change = guard.first_change()
            self._add_state(entry, call)
            self._charge(entry, _CHANGED_BY_FUNCTION, f"changes {change}")
        elif guard.vocabulary_size != self._vocabulary.size():
            entry.states.remove(state)
            self._add_state(entry, call)
            self._charge(entry, _NEW_PATH, "keeps running new code")
        elif run.spoilt:
            self._charge(entry, _NEW_PATH, "keeps being interrupted by a signal handler that uses tensors")
        else:
            try:
                with collector_paused():
                    case.paths = [run.path(guard, self._name, self._sequential), *case.paths[: _MAX_PATHS - 1]]
            except (Untraceable, NotImplementedError) as reason:  # the second is from an op with no derivative
                case.closed = True
                self._warn(str(reason) if isinstance(reason, Untraceable) else f"meets this limit: {reason}")
                self._charge(entry, _UNTRACEABLE, "")
            if len(case.paths) > 1:
                self._charge(entry, _NEW_PATH, "takes too many different paths through its branches on tensors")
        return run.result

    def _add_state(self, entry: _Entry, call: Call) -> None:
        if entry.states:
            entry.states[0].guard.note_variables()
        with collector_paused():
            guard = Guard([self._function, *call.objects], self._vocabulary)
        entry.states = [_State(guard), *entry.states[: _MAX_STATES - 1]]
        if guard.problem:
            self._charge(entry, _BANKRUPT, guard.problem)

    def _charge(self, entry: _Entry, cost: float, reason: str) -> None:
        entry.debt += cost
        if entry.debt >= _BANKRUPT:
            entry.stays_eager, entry.states = True, []
            self._warn(reason)

    def _explain(self, why: str) -> None:
        if settings.dump == "graphs":
            print(f"to_static watches {self._name}, as it {why}", file=sys.stderr)

    def _warn(self, reason: str) -> None:
        if not self._warned:
            self._warned = True
            frame, level = sys._getframe(), 1
            while frame.f_back is not None and origin_of_frame(frame) == "sampan":
                frame, level = frame.f_back, level + 1
            warnings.warn(f"to_static: {self._name} runs eagerly, because it {reason}.", stacklevel=level)
