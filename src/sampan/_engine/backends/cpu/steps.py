"""What a plan is made of: kernel launches, and calls of a reference where an op has no kernel."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

from sampan._engine.backends.building import PythonStep
from sampan._engine.compiler.layout import Buffer, Ref
from sampan._engine.core.tensor import scalar_array
from sampan._engine.runtime.kernel import Compiled


class Blocks(NamedTuple):
    """Says that each task finishes one block of a dense matrix, counting down the rows first."""

    result: Ref
    rows: int
    columns: int


class KernelStep:
    def __init__(self, kernel: Compiled, tasks: int, arguments: dict[str, Any], rounds: int = 1) -> None:
        self.kernel, self.tasks, self.rounds, self.checks = kernel, tasks, rounds, kernel.checks
        self.reads: set[Buffer] = set()
        self.writes: set[Buffer] = set()
        self.overwrites: list[tuple[Buffer, Buffer]] = []
        self.blocks: Blocks | None = None
        # For the profiler: the node and the loops that it works for, and the step that it has taken in.
        self.arguments = arguments
        self.sources: tuple[Any, ...] = ()
        self.product: KernelStep | None = None
        self.words: list[int | list[int] | Ref] = []
        assert len(arguments) == len(kernel.fields), f"{kernel.name} takes {[field[0] for field in kernel.fields]}"
        for name, kind, detail in kernel.fields:
            argument = arguments[name]
            if kind in ("input", "output") and argument is not None:
                assert argument.dtype is detail, f"{kernel.name} takes {name} as {detail}, not {argument.dtype}"
                (self.reads if kind == "input" else self.writes).add(argument.buffer)
                self.words.append(argument)
            elif kind == "integers":
                assert len(argument) == detail, f"{kernel.name} takes {detail} {name}, not {argument}"
                self.words += map(int, argument)
            elif kind == "table":
                self.words.append(list(argument))
            elif kind == "number":
                self.words.append(int.from_bytes(scalar_array(argument, detail).tobytes(), "little", signed=True))
            else:
                self.words.append(int(argument or 0))


Step: TypeAlias = KernelStep | PythonStep
