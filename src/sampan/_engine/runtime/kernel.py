"""The decorators that turn a generator of DSL code into native code, once per set of parameters."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sampan._engine.core.dtypes import DType, bool_, int64
from sampan._engine.dsl import Function, Pointer, V
from sampan._engine.runtime import isa, jit

_KEPT = 1024  # variants of one kernel that stay loaded though no plan uses them


class Routine(Function):
    """A function that kernels call, through `call_at`. It declares its own parameters."""

    def __init__(self, target: isa.Isa) -> None:
        super().__init__()
        self.isa = target


class Kernel(Routine):
    """`kernel(args, begin, end) -> status` runs the tasks from `begin` to `end`.

    Tasks run in any order and on any thread, so each writes its own part of the output. The methods here declare the
    named arguments that `Builder.launch` fills in; call them at the top, outside loops and branches.
    """

    def __init__(self, target: isa.Isa) -> None:
        super().__init__(target)
        self._args = self.pointer_at(self.parameter(), int64)
        self.begin, self.end = self.parameter(), self.parameter()
        self.fields: list[tuple[str, str, Any]] = []  # name, kind, and the dtype or count
        self._words = 0

    def _field(self, name: str, kind: str, detail: Any = None, words: int = 1) -> Pointer:
        self.fields.append((name, kind, detail))
        self._words += words
        return self._args + (self._words - words)

    def input(self, name: str, dtype: DType) -> Pointer:
        """The first element of a Ref that is only read. None gives address 0."""
        return self.pointer_at(self._field(name, "input", dtype).load(), dtype)

    def output(self, name: str, dtype: DType) -> Pointer:
        """The first element of a Ref that is written, and perhaps read too."""
        return self.pointer_at(self._field(name, "output", dtype).load(), dtype)

    def integer(self, name: str) -> V:
        return self._field(name, "integer").load()

    def integers(self, name: str, count: int) -> list[V]:
        first = self._field(name, "integers", count, words=count)
        return [first[position] for position in range(count)]

    def number(self, name: str, dtype: DType) -> V:
        """A Python number, converted to `dtype`."""
        word = self._field(name, "number", dtype)
        return word.load().to(bool_) if dtype is bool_ else word.as_(dtype).load()

    def table(self, name: str) -> Pointer:
        """A sequence of integers of any length."""
        return self.pointer_at(self._field(name, "table").load(), int64)

    def rest(self) -> Pointer:
        """The words that follow the declared arguments."""
        return self._args + self._words

    def tasks(self) -> Any:
        """`with k.tasks() as task:` is the loop over this call's share."""
        return self.loop(self.begin, self.end)


@dataclass(frozen=True)
class Compiled:
    """A kernel stays loaded for as long as one of these is held."""

    name: str
    address: int
    fields: tuple[tuple[str, str, Any], ...]
    checks: bool  # it may return a failure
    flushes: bool  # denormals count as zero while it runs
    most: int  # tasks in one call, so that Ctrl-C is noticed in time
    calls: tuple[Compiled, ...] = ()  # the kernels that it is given by address, which this keeps loaded


def kernel(*, flushes: bool = False, most: int = 0) -> Callable[[Callable[..., None]], Callable[..., Compiled]]:
    """Wraps `generate(k, *parameters)`. The parameters are hashable, and never extents: each set is compiled."""

    def wrap(generate: Callable[..., None]) -> Callable[..., Compiled]:
        @functools.lru_cache(maxsize=_KEPT)
        def build(target: isa.Isa, *parameters: Any, **named: Any) -> Compiled:
            generate(k := Kernel(target), *parameters, **named)
            name = generate.__name__
            return Compiled(
                name, jit.load(k, target, name), tuple(k.fields), k.checks, flushes, most or (4 if flushes else 256)
            )

        return functools.wraps(generate)(lambda *parameters, **named: build(isa.current(), *parameters, **named))

    return wrap


def routine(generate: Callable[..., None]) -> Callable[..., int]:
    """Like `kernel`, for a Routine. The result is an address, which a kernel takes as an integer argument.

    It is never unloaded, so its parameters must come from a small set.
    """

    @functools.cache
    def build(target: isa.Isa, *parameters: Any, **named: Any) -> int:
        generate(f := Routine(target), *parameters, **named)
        return jit.load(f, target, generate.__name__)

    return lambda *parameters, **named: build(isa.current(), *parameters, **named)
