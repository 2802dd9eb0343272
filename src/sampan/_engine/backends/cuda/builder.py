"""What an op with kernels or library calls of its own writes its plan with."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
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

    def launch(self, template: Template, threads: int, /, **arguments: Any) -> None:
        """Runs a kernel on at least that many threads, in whole blocks."""
        if threads > 0:
            self.steps.append(Launch(template, [-(-threads // template(False).threads)], arguments, threads))

    def cover(self, template: Template, shape: Sequence[int], /, **arguments: Any) -> None:
        """Runs a thread for each element of a shape, which is given outermost first. See `Kernel.coordinates`."""
        self.launch(template, count := math.prod(shape), count=count, shape=list(shape[1:]), **arguments)

    def call(
        self,
        function: Callable[..., object],
        reads: Sequence[Ref | None],
        writes: Sequence[Ref | None],
        workspace: Sequence[Ref] = (),
    ) -> None:
        """Has `function(session, *addresses)` called with the address of each of these in turn, or 0 for a None."""
        self.steps.append(LibraryCall(function, reads, writes, workspace))

    @staticmethod
    def constant(array: Array) -> Ref:
        """A table that the plan keeps on the device."""
        values = Frozen.of(np.ascontiguousarray(array))
        return Buffer(values.type, frozen=values).whole()

    def loop(self, loop: Loop) -> None:
        self.steps += loops.lower(loop, self._host)


lowering = Builder.lowerings.register
