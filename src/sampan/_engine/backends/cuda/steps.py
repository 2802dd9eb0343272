"""What a plan for a GPU is made of: kernel launches, library calls, and calls of a reference where there is neither.

The steps run in order, on one stream.
"""

from __future__ import annotations

import copy
import enum
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from sampan._engine.backends.building import PythonStep
from sampan._engine.backends.cuda.kernel import Compiled, Extent, Template
from sampan._engine.backends.cuda.ptx import MOST_WORDS
from sampan._engine.compiler.layout import Buffer, Ref
from sampan._engine.core.tensor import scalar_array

NARROW = 1 << 30  # 32-bit indices serve below this, with room for a sum of two
MAX_GRID = ((1 << 31) - 1, 65535)
_MOST_MEMBERS = 32


class Supplied(enum.Enum):
    """Words that whoever runs the plan fills in."""

    STATUS = "the address of an int64 on the device, which is 0 while all is well"
    MARK = "what a failed check stores there, unless an earlier one has; not 0"


@dataclass(frozen=True)
class ByValue:
    """The bytes of the one element of a Ref on the host, as the low end of a word."""

    ref: Ref


Word: TypeAlias = int | Ref | ByValue | Supplied  # a Ref stands for the address of its first element


def _magnitudes(arguments: Any) -> Iterator[int]:
    for argument in arguments:
        if isinstance(argument, Ref):
            yield from (argument.size, *map(abs, argument.buffer.reach))
        elif isinstance(argument, list | tuple):
            yield from _magnitudes(argument)
        elif isinstance(argument, int):
            yield abs(argument)


class Launch:
    """Every parameter of the kernel is a signed 64-bit word. Its shared memory is static.

    A kernel that writes to a plan's input does nothing while the status word is set, so an update never follows a
    failed check. Every buffer that is not an input must start at a multiple of 16 bytes.
    """

    def __init__(self, template: Template, grid: Sequence[int], arguments: dict[str, Any], reach: int = 0) -> None:
        """`reach` is the largest integer that the kernel works out, if that may exceed its arguments."""
        kernel = template(False)
        indices = [arguments[name] for name, kind, _ in kernel.fields if name and kind != "number"]
        wide = max(reach, grid[0] * kernel.threads, *_magnitudes(indices)) >= NARROW
        self._template, kernel = functools.partial(template, wide), template(wide)
        assert all(0 < count <= most for count, most in zip(grid, MAX_GRID)), f"{kernel.name} on a grid of {grid}"
        self.kernel: Compiled = kernel
        self.grid, self.block, self.checks = (*grid, 1, 1)[:3], (kernel.threads, 1, 1), kernel.checks
        self.reads: set[Buffer] = set()
        self.writes: set[Buffer] = set()
        self.overwrites: list[tuple[Buffer, Buffer]] = []
        assert arguments.keys() == {name for name, _, _ in kernel.fields if name}, f"{kernel.name}: {kernel.fields}"
        self.words: list[Word] = [
            word for name, kind, detail in kernel.fields for word in self._words(kind, detail, arguments.get(name))
        ]
        self.room = min(MOST_WORDS // (len(self.words) + 1), _MOST_MEMBERS)  # how many like it can be joined

    def joined(self, others: Sequence[Launch]) -> Launch:
        """One launch for this and others of the same kernel and height of grid, none of which needs another.

        Each member's words follow the number of its first block. Members without blocks round their count up.
        """
        members, both = [self, *others], copy.copy(self)
        size = min(1 << len(others).bit_length(), self.room)
        firsts = [0, *itertools.accumulate(member.grid[0] for member in members)]
        both.kernel, both.grid, both.words, both.overwrites = self._template(size), (firsts[-1], *self.grid[1:]), [], []
        for number in range(size):
            both.words += [firsts[min(number, len(members))], *members[min(number, len(others))].words]
        both.reads = {buffer for member in members for buffer in member.reads}
        both.writes = {buffer for member in members for buffer in member.writes}
        both.room = 1
        return both

    def _words(self, kind: str, detail: Any, argument: Any) -> list[Word]:
        if kind in ("input", "output"):
            assert argument.dtype is detail, f"{self.kernel.name} takes {detail}, not {argument.dtype}"
            (self.reads if kind == "input" else self.writes).add(argument.buffer)
            return [argument]
        if kind in ("integers", "extents", "strides"):
            argument = argument.strides if kind == "strides" else argument
            assert len(argument) == detail, f"{self.kernel.name} takes {detail} {kind}, not {argument}"
            values = [int(value) for value in argument]
            return [word for n in values for word in ((n, Extent.magic_of(n)) if kind == "extents" else (n,))]
        if kind == "number":
            if isinstance(argument, Ref):
                return [ByValue(argument)]
            return [int.from_bytes(scalar_array(argument, detail).tobytes(), "little", signed=True)]
        return [int(argument) if kind == "integer" else Supplied[kind.upper()]]


class LibraryCall:
    """`function(session, *addresses)`: those of the reads and then of the writes, with 0 for a None."""

    checks = False

    def __init__(self, function: Callable[..., object], reads: Sequence[Ref | None], writes: Sequence[Ref]) -> None:
        self.function, self.arguments = function, [*reads, *writes]
        self.reads = {ref.buffer for ref in reads if ref}
        self.writes = {ref.buffer for ref in writes}
        self.overwrites: list[tuple[Buffer, Buffer]] = []


Step: TypeAlias = Launch | LibraryCall | PythonStep
