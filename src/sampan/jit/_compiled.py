"""Decides, at each call, between a recording and the function itself."""

from __future__ import annotations

import functools
import sys
import warnings
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sampan._engine.capture.recorder import Holder, Untraceable
from sampan._engine.capture.recording import Recording
from sampan._engine.core import settings, tracing
from sampan._engine.core.modes import mode
from sampan._engine.core.tensor import Tensor
from sampan.framework import get_default_dtype
from sampan.jit import _trees
from sampan.jit._guard import Guard
from sampan.jit._watching import Vocabulary, Watcher

_MAX_OUTLINES = 32
_MAX_STATES = 4  # per outline
_MAX_SIGNATURES = 64  # per state
_MAX_PATHS = 16  # per signature
_EAGERLY = 8  # this many outlines, or signatures, are recorded at first sight, and later ones when they come again
_PATIENCE = 8  # recordings in a row that were never used


@dataclass(eq=False)
class _Path:
    """One way through the branches on tensors' values."""

    recording: Recording
    outline: Any
    made_leaves: list[int]  # the arguments whose stop_gradient the function clears
    successor: _Path | None = None  # what ran next, the last time


@dataclass(eq=False)
class _State:
    guard: Guard
    paths: OrderedDict[Any, list[_Path]] = field(default_factory=OrderedDict)  # by signature, latest first


@dataclass
class _Entry:
    """For one outline of the arguments."""

    states: list[_State] = field(default_factory=list)  # latest first
    debt: float = 0  # rises with each watched run, and falls with each use of a recording
    stays_eager: bool = False


def _is_worth_recording(cache: OrderedDict[Any, Any], key: Any, empty: Any, limit: int) -> bool:
    """Notes a sighting. Watching a run costs more than running it, which pays only if the same case returns."""
    if key in cache:
        cache.move_to_end(key)
        return True
    cache[key] = empty
    if len(cache) > limit:
        cache.popitem(last=False)
    return len(cache) <= _EAGERLY


def _signature(arguments: Sequence[Tensor], guard: Guard) -> tuple[Any, ...]:
    holders = (*arguments, *guard.tensors)
    signature: list[Any] = [(x._type, x.stop_gradient, x._node is None) for x in holders]
    signature += [(id(x) in guard.reached and id(x), bool(x._hooks)) for x in arguments]
    if guard.uses_gradients:
        signature += [(g._type, g._literal) if isinstance(g := x._grad, Tensor) else type(g) for x in holders]
    return tuple(signature)


class Compiled:
    def __init__(self, function: Callable[..., Any], name: str, sequential: bool) -> None:
        self._function, self._name, self._sequential = function, name, sequential
        self._entries: OrderedDict[Any, _Entry] = OrderedDict()
        self._vocabulary = Vocabulary()
        self._last: _Path | None = None
        self._warned = False
        self.replays = 0

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arguments: list[Tensor] = []
        objects: list[Any] = []
        outline = _trees.outline((args, kwargs) if kwargs else args, arguments, objects)
        key = (outline, bool(kwargs), mode.recording, get_default_dtype())
        if not _is_worth_recording(self._entries, key, _Entry(), _MAX_OUTLINES):
            if len(self._entries) == _MAX_OUTLINES:
                self._warn("keeps being called with new Python values. Pass what changes as a tensor")
            return self._function(*args, **kwargs)
        entry = self._entries[key]
        if entry.stays_eager:
            return self._function(*args, **kwargs)

        state = next((state for state in entry.states if state.guard.holds()), None)
        if state is None:
            cause = f"depends on {entry.states[0].guard.first_change()}, which keeps changing" if entry.states else ""
            return self._watch(entry, None, [], (args, kwargs), cause)
        if state is not entry.states[0]:
            entry.states = [state, *[other for other in entry.states if other is not state]]
        signature = _signature(arguments, state.guard)
        if not _is_worth_recording(state.paths, signature, [], _MAX_SIGNATURES):
            return self._function(*args, **kwargs)
        paths = state.paths[signature]
        holders = (*arguments, *state.guard.tensors)
        likely = self._last and self._last.successor
        for path in sorted(paths, key=lambda path: path is not likely) if len(paths) > 1 else paths:
            for position in path.made_leaves:
                arguments[position].stop_gradient = False
            if (results := path.recording(holders)) is not None:
                if self._last is not None:
                    self._last.successor = path
                self._last, entry.debt = path, max(entry.debt - 0.25, 0)
                self.replays += 1
                return _trees.rebuild(path.outline, results)
            for position in path.made_leaves:
                arguments[position].stop_gradient = True
        cause = "takes too many different paths through its branches on tensors" if paths else ""
        return self._watch(entry, state, paths, (args, kwargs), cause)

    def _watch(self, entry: _Entry, state: _State | None, paths: list[_Path], call: Any, cause: str) -> Any:
        """Runs the function. With a guard that held beforehand and holds afterwards, the run becomes a recording."""
        args, kwargs = call
        arguments: list[Tensor] = []
        objects: list[Any] = []
        outline = _trees.outline(call, arguments, objects)
        holders = [*arguments, *(state.guard.tensors if state else ())]
        before = [(holder._grad, holder.stop_gradient) for holder in holders]
        known = {id(x._grad): Holder(at, True) for at, x in enumerate(holders) if isinstance(x._grad, Tensor)}
        known |= {id(holder): Holder(at) for at, holder in enumerate(holders)}
        watcher = Watcher(known, arguments, None if state else "has no guard yet")
        watcher.vocabulary = self._vocabulary
        if settings.dump == "graphs":
            why = cause.replace("keeps changing", "changed").replace("too many different paths", "a new path")
            print(f"to_static watches {self._name}, as it {why or 'meets new shapes or arguments'}", file=sys.stderr)
        with tracing.using(watcher):
            result = watcher.run(
                functools.partial(self._function, *args, **kwargs), state.guard.generators if state else ()
            )

        entry.debt += bool(cause)
        unchanged = state is not None and state.guard.holds()
        try:
            if state is None or not unchanged or state.guard.vocabulary_size != self._vocabulary.size():
                if state is not None and not unchanged:  # perhaps only once, as an optimizer makes its state
                    cause, entry.debt = f"changes {state.guard.first_change()}", entry.debt + 2
                guard = Guard([self._function, *objects], self._vocabulary)
                if guard.problem:
                    raise Untraceable(guard.problem)
                others = [other for other in entry.states if not (unchanged and other is state)]
                entry.states = [_State(guard), *others[: _MAX_STATES - 1]]
            elif watcher.problem:
                raise Untraceable(watcher.problem + watcher.where)
            elif _trees.outline(call, list(arguments), []) != outline:
                raise Untraceable("changes a list or dict that it is given")
            else:
                paths[:] = [self._path(watcher, state.guard, result, holders, before, len(arguments)), *paths]
                del paths[_MAX_PATHS:]
                entry.debt -= bool(cause) * 0.75  # a new path is a smaller loss than a new state
            if entry.debt >= _PATIENCE:
                raise Untraceable(cause)
        except Untraceable as reason:
            entry.stays_eager, entry.states = True, []
            self._warn(str(reason))
        return result

    def _path(
        self, watcher: Watcher, guard: Guard, result: Any, holders: list[Tensor], before: list[Any], count: int
    ) -> _Path:
        tensors: list[Tensor] = []
        objects: list[Any] = []
        outline = _trees.outline(result, tensors, objects)
        if fresh := [value for value in objects if id(value) not in guard.reached]:
            raise Untraceable(f"returns a new {type(fresh[0]).__name__}")
        flipped = [at for at, (holder, (_, stop)) in enumerate(zip(holders, before)) if holder.stop_gradient != stop]
        if any(at >= count or holders[at].stop_gradient for at in flipped):
            raise Untraceable("changes stop_gradient of a tensor from outside")
        if any(holders[at]._hooks for at in range(count)) and guard.uses_gradients:
            raise Untraceable("runs backward to an argument that has a hook")
        if guard.uses_gradients and any(cell.tensor._node for cell in watcher.outside if cell.tensor is not None):
            raise Untraceable("uses gradients, and a tensor whose history began outside it")
        gradients = [gradient for gradient, _ in before]
        recording = Recording(watcher, self._name, tensors, holders, gradients, sequential=self._sequential)
        return _Path(recording, outline, flipped)

    def _warn(self, reason: str) -> None:
        if not self._warned:
            self._warned = True
            frame, level = sys._getframe(), 1
            while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("sampan."):
                frame, level = frame.f_back, level + 1
            warnings.warn(f"to_static: {self._name} runs eagerly, because it {reason}.", stacklevel=level)
