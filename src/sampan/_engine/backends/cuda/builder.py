"""What an op with kernels or library calls of its own writes its plan with."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from sampan._engine.backends.building import PORTABLE, BaseBuilder, Lowerings, none_empty, of_floats
from sampan._engine.backends.cuda import loops
from sampan._engine.backends.cuda.kernel import Template
from sampan._engine.backends.cuda.steps import Launch, LibraryCall
from sampan._engine.compiler.frozen import Frozen
from sampan._engine.compiler.layout import Buffer, Ref
from sampan._engine.compiler.terms import Loop
from sampan._engine.core.types import Array

__all__ = ["Builder", "lowering", "none_empty", "of_floats"]


class Builder(BaseBuilder):
    lowerings = Lowerings(PORTABLE)

    def __init__(self, host: Collection[int] = ()) -> None:
        """`host` holds the positions of the plan's inputs whose single elements loops may take by value."""
        super().__init__()
        self._host = host
        self._latest: tuple[Loop, int, int] | None = None  # a fused loop, and where its steps start and stop

    def launch(self, template: Template, threads: int, /, **arguments: Any) -> None:
        """Runs a kernel on at least that many threads, in whole blocks."""
        if threads > 0:
            self.steps.append(Launch(template, [-(-threads // template(False).threads)], arguments, threads))

    def cover(self, template: Template, shape: Sequence[int], /, **arguments: Any) -> None:
        """Runs a thread for each element of a shape, which is given outermost first. See `Kernel.coordinates`."""
        self.launch(template, count := math.prod(shape), count=count, shape=list(shape[1:]), **arguments)

    def call(self, function: Callable[..., object], reads: Sequence[Ref | None], writes: Sequence[Ref]) -> None:
        """Has `function(session, *addresses)` called with the address of each of these in turn, or 0 for a None."""
        self.steps.append(LibraryCall(function, reads, writes))

    @staticmethod
    def constant(array: Array) -> Ref:
        """A table that the plan keeps on the device."""
        values = Frozen.of(np.ascontiguousarray(array))
        return Buffer(values.type, frozen=values).whole()

    def loop(self, loop: Loop) -> None:
        self.steps += loops.lower(loop, self._host)

    def fused(self, loop: Loop) -> None:
        if self._latest and self._latest[2] == len(self.steps) and (both := loops.with_tail(self._latest[0], loop)):
            del self.steps[self._latest[1] :]
            loop = both
        start = len(self.steps)
        self.loop(loop)
        self._latest = loop, start, len(self.steps)

    def copy_parts(self, pairs: Iterable[tuple[Ref, Ref]]) -> None:
        start, alike = len(self.steps), collections.defaultdict(list)
        super().copy_parts(pairs)
        for step in self.steps[start:]:
            alike[step.kernel].append(step)
        del self.steps[start:]
        for steps in alike.values():
            while steps:
                (first, *others), steps = steps[: (room := max(steps[0].room, 1))], steps[room:]
                self.steps.append(first.joined(others) if others else first)


lowering = Builder.lowerings.register
