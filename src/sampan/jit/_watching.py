"""Watches the Python between a run's ops: what it mentions, and whether it touches the outside world."""

from __future__ import annotations

import gc
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any

from sampan._engine.capture.recorder import Holder, Recorder
from sampan._engine.core import tracing
from sampan._engine.core.collector import collector_paused
from sampan._engine.core.op import Attrs, Op
from sampan._engine.core.tensor import Tensor
from sampan.jit import _handlers
from sampan.jit._vocabulary import Vocabulary, origin_of_frame

# Built-in functions whose effect or result no graph can repeat: whole modules, and single ones by qualified name.
_OUTSIDE_MODULES = frozenset(
    {"time", "posix", "nt", "_io", "io", "_random", "random", "_socket", "_queue", "sqlite3", "_csv"}
)
_OUTSIDE_FUNCTIONS = frozenset(
    {"print", "input", "datetime.now", "datetime.utcnow", "date.today", "start_new_thread", "start_joinable_thread"}
)
_HARMLESS = frozenset({"fspath"})


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    """The frames of the watched run, innermost first."""
    while frame is not None and frame.f_code is not Watcher.run.__code__:
        yield frame
        frame = frame.f_back


def _is_importing(frame: FrameType) -> bool:
    return any(caller.f_code.co_filename.startswith("<frozen importlib") for caller in _callers(frame))


def _random_states(generators: Sequence[Any]) -> list[str]:
    numpy_random = sys.modules.get("numpy.random")
    states = []
    for generator in (random, *generators, *([numpy_random] if numpy_random else [])):
        read = getattr(generator, "getstate", None) or getattr(generator, "get_state", None)
        state = read() if read else generator.bit_generator.state
        states.append(repr([part.tobytes() if hasattr(part, "tobytes") else part for part in _parts(state)]))
    return states


def _parts(state: Any) -> list[Any]:
    if isinstance(state, dict):
        return [part for value in state.values() for part in _parts(value)]
    return list(state) if isinstance(state, tuple) else [state]


@contextmanager
def _profiling(function: Any) -> Iterator[None]:
    previous = sys.getprofile()
    sys.setprofile(function)
    try:
        yield
    finally:
        sys.setprofile(previous if callable(previous) else None)
        if previous is not None and not callable(previous):
            previous.enable()  # cProfile's


def _unwatched(function: Callable[..., Any], *arguments: Any) -> Any:
    with _profiling(None):
        return function(*arguments)


class Watcher(Recorder):
    """Records a run's ops, and profiles the Python between them.

    Code that merely happens to run meanwhile is not the function's. So garbage is collected only inside an op, where
    nothing listens, and a signal's handler is ignored. If that uses tensors, the run is `spoilt` and of no use.
    """

    def __init__(
        self, vocabulary: Vocabulary, known: Mapping[int, Holder], arguments: Sequence[Tensor], problem: str | None
    ) -> None:
        self._vocabulary, self._handlers = vocabulary, _handlers.installed()
        self._collects = self.spoilt = False
        super().__init__(known, arguments, problem)

    def run(self, function: Callable[[], Any], generators: Sequence[Any]) -> Any:
        before = _random_states(generators)
        with collector_paused() as self._collects, tracing.using(self), _profiling(self._event):
            result = function()
        self.finish()
        if _random_states(generators) != before:
            super().refuse("draws from Python's or NumPy's random numbers")
        return result

    def _event(self, frame: FrameType, event: str, target: Any) -> None:
        if event == "call":
            if not (self._vocabulary.knows(frame) or _is_importing(frame) or self._is_handling(frame)):
                self._vocabulary.learn(frame)
        elif event == "c_call" and self.problem is None:
            name = target.__qualname__
            module = getattr(target, "__module__", None) or type(getattr(target, "__self__", None)).__module__
            outside = name in _OUTSIDE_FUNCTIONS or (module in _OUTSIDE_MODULES and name not in _HARMLESS)
            if outside and not (_is_importing(frame) or self._is_handling(frame)):
                self.refuse(f"calls {name}()")

    def _is_handling(self, frame: FrameType) -> bool:
        return bool(self._handlers) and any(_handlers.is_handling(each, self._handlers) for each in _callers(frame))

    def _check_caller(self) -> None:
        if self.problem is None and self._is_handling(sys._getframe()):
            self.problem, self.spoilt = "was interrupted", True

    def refuse(self, deed: str) -> None:
        self._check_caller()
        if self.problem is None:
            frame = next((each for each in _callers(sys._getframe()) if origin_of_frame(each) == "user"), None)
            super().refuse(f"{deed} ({frame.f_code.co_filename}, line {frame.f_lineno})" if frame else deed)

    def apply(self, op: Op, inputs: Sequence[Tensor | None], attrs: Attrs) -> Any:
        return _unwatched(self._apply_and_collect, op, inputs, attrs)

    def _apply_and_collect(self, op: Op, inputs: Sequence[Tensor | None], attrs: Attrs) -> Any:
        self._check_caller()
        if not self._collects:
            return super().apply(op, inputs, attrs)
        gc.enable()
        try:
            return super().apply(op, inputs, attrs)
        finally:
            gc.disable()

    def read(self, tensor: Tensor) -> None:
        self._check_caller()
        super().read(tensor)

    def unwatched(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return _unwatched(function, *arguments)

    # What these two read is read again at every run, so it needs no guard.

    def live(self, produce: Callable[[], Tensor]) -> Any:
        self._check_caller()
        return _unwatched(super().live, produce)

    def repeated(self, owner: object, action: Callable[[], None]) -> None:
        self._check_caller()
        _unwatched(super().repeated, owner, action)
