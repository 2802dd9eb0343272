"""What an op with kernels of its own writes its plan with."""

from __future__ import annotations

from typing import Any

from sampan._engine.backends.building import PORTABLE, BaseBuilder, Lowerings, none_empty, of_floats
from sampan._engine.backends.cpu import epilogue, loops
from sampan._engine.backends.cpu.steps import Blocks, KernelStep
from sampan._engine.compiler.layout import Ref
from sampan._engine.compiler.terms import Loop
from sampan._engine.core.graph import Node
from sampan._engine.runtime import isa, pool
from sampan._engine.runtime.kernel import Compiled

__all__ = ["Builder", "lowering", "none_empty", "of_floats"]


class Builder(BaseBuilder):
    lowerings = Lowerings(PORTABLE)

    def __init__(self) -> None:
        super().__init__()
        self.isa = isa.current()
        self.threads = pool.count()  # may decide how work is divided, but never the order of a sum

    def launch(self, kernel: Compiled, tasks: int, rounds: int = 1, /, **arguments: Any) -> None:
        """Runs `tasks` tasks of a kernel. A task should take some microseconds; a lone one wakes no thread.

        With several `rounds` of that many tasks, numbered on from one to the next, each waits for the one before.
        """
        if tasks > 0:
            self.steps.append(KernelStep(kernel, tasks, arguments, rounds))

    def finishes(self, matrix: Ref, rows: int, columns: int) -> None:
        """Says that each task of the last launch finishes a block of the matrix, so that it can take an epilogue."""
        step = self.steps[-1]
        assert isinstance(step, KernelStep)
        step.blocks = Blocks(matrix, rows, columns)

    def loop(self, loop: Loop) -> None:
        self.steps += loops.lower(loop)

    def fused(self, loop: Loop) -> None:
        if self.steps and (both := epilogue.attach(self.steps[-1], loop)):
            both.product, self.steps[-1] = self.steps[-1], both
            both.sources = (*both.product.sources, loop)
        else:
            first = len(self.steps)
            self.loop(loop)
            for step in self.steps[first:]:
                step.sources = (loop,)

    def credit(self, node: Node) -> None:
        for step in self.steps:
            step.sources = (node,)


lowering = Builder.lowerings.register
