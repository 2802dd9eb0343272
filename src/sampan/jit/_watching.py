"""Learns which Python code a run executes, and so which names it can depend on."""

from __future__ import annotations

import functools
import os
import random
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from sampan._engine.capture.recorder import Recorder
from sampan._engine.core.op import Attrs, Op
from sampan._engine.core.tensor import Tensor

_STANDARD = (sysconfig.get_path("stdlib"), "<frozen")
_INSTALLED = ("site-packages", "dist-packages")
_DYNAMIC = frozenset({"getattr", "hasattr", "vars", "__dict__", "attrgetter", "asdict"})
# Built-in functions whose effect or result no graph can repeat, by module.
_OUTSIDE_WORLD = {"time", "_io", "io", "_random", "random", "_socket", "_queue"}
_OUTSIDE_FUNCTIONS = {print, input, os.urandom, os.system}


def package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


def is_library(module: str | None, filename: str | None) -> bool:
    """Whether code is Sampan's, NumPy's or Python's own, whose globals do not change under a program."""
    if package_of(module) in ("sampan", "numpy", "builtins"):
        return True
    if filename is None:
        return package_of(module) in sys.stdlib_module_names
    return filename.startswith(_STANDARD) and not any(folder in filename for folder in _INSTALLED)


@dataclass
class Vocabulary:
    """What a function's runs so far have mentioned. It only grows."""

    attributes: set[str] = field(default_factory=set)
    globals: dict[int, tuple[dict[str, Any], set[str]]] = field(default_factory=dict)
    is_dynamic: bool = False  # the user's code looks attributes up by computed names
    uses_gradients: bool = False
    seen: set[CodeType] = field(default_factory=set)

    def size(self) -> int:
        names = len(self.attributes) + sum(len(names) for _, names in self.globals.values())
        return names + self.is_dynamic + self.uses_gradients

    def learn(self, frame: FrameType) -> None:
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        self.seen.add(code)
        ours, library = package_of(module) == "sampan", is_library(module, code.co_filename)
        if module.startswith("sampan.jit") or (library and not ours):
            return
        self.uses_gradients |= "_grad" in code.co_names
        if not module.startswith("sampan._engine"):
            self.attributes.update(code.co_names, (text for text in code.co_consts if isinstance(text, str)))
        if not library:
            self.is_dynamic |= not _DYNAMIC.isdisjoint(code.co_names)
            self.globals.setdefault(id(frame.f_globals), (frame.f_globals, set()))[1].update(code.co_names)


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
    for generator in (random, *([numpy_random] if numpy_random else []), *generators):
        read = getattr(generator, "getstate", None) or getattr(generator, "get_state", None)
        state = read() if read else generator.bit_generator.state
        states.append(repr([getattr(part, "tobytes", lambda part=part: part)() for part in _parts(state)]))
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


class Watcher(Recorder):
    """Records a run's ops, and profiles the Python between them."""

    vocabulary: Vocabulary
    where: str = ""  # the user's line at which the problem arose

    def run(self, function: Callable[[], Any], generators: Sequence[Any]) -> Any:
        before = _random_states(generators)
        with _profiling(self._event):
            result = function()
        if _random_states(generators)[: len(before)] != before:
            self.refuse("draws from Python's or NumPy's random numbers")
        return result

    def _event(self, frame: FrameType, event: str, target: Any) -> None:
        if event == "call":
            if frame.f_code not in self.vocabulary.seen and not _is_importing(frame):
                self.vocabulary.learn(frame)
        elif event == "c_call":
            module = target.__module__ or type(target.__self__).__module__
            if (module in _OUTSIDE_WORLD or target in _OUTSIDE_FUNCTIONS) and not _is_importing(frame):
                self.refuse(f"calls {target.__qualname__}()")

    def refuse(self, deed: str) -> None:
        if self.problem is None:
            for frame in _callers(sys._getframe()):
                if not is_library(frame.f_globals.get("__name__"), frame.f_code.co_filename):
                    self.where = f" ({frame.f_code.co_filename}, line {frame.f_lineno})"
                    break
        super().refuse(deed)

    def apply(self, op: Op, inputs: Sequence[Tensor | None], attrs: Attrs) -> Any:
        return self._unwatched(functools.partial(super().apply, op, inputs, attrs))

    def live(self, produce: Callable[[], Tensor]) -> Any:
        """What `produce` reads is read again at every run, so it needs no guard."""
        return self._unwatched(functools.partial(super().live, produce))

    def _unwatched(self, function: Callable[[], Any]) -> Any:
        with _profiling(None):
            return function()
