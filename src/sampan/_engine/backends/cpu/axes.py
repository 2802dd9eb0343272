"""Any number of strided axes, passed to a kernel as a table, so that one kernel serves every rank."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sampan._engine.compiler.layout import collapse
from sampan._engine.dsl import V, minimum
from sampan._engine.runtime.kernel import Kernel


def unravel(index: V, extents: Sequence[V]) -> list[V]:
    """The coordinates of a position in C order."""
    coordinates = []
    for extent in reversed(extents[1:]):
        coordinates.append(index % extent)
        index = index // extent
    return [index, *reversed(coordinates)]


def axes_table(extents: Sequence[int], *strides: Sequence[int]) -> list[int]:
    """The rank, then each axis's extent and its stride in each operand, innermost first."""
    merged = collapse(extents, *strides) or [(1,) + (0,) * len(strides)]
    return [len(merged), *[word for axis in reversed(merged) for word in axis]]


class Axes:
    """The kernel's side of `axes_table`."""

    def __init__(self, k: Kernel, name: str, operands: int) -> None:
        self._k, self._table, self._operands = k, k.table(name), operands
        self.steps = [self._table[2 + operand] for operand in range(operands)]  # along the innermost axis

    def offsets(self, index: V) -> list[V]:
        """Each operand's offset at a position, counted in C order."""
        k = self._k
        rest, totals = k.variable(index), [k.variable(0) for _ in range(self._operands)]
        with k.loop(0, self._table[0]) as number:
            axis, position = self._table + (number * (self._operands + 1) + 1), rest.value
            extent = axis[0]
            for operand, total in enumerate(totals):
                total.value += position % extent * axis[1 + operand]
            rest.value = position // extent
        return [total.value for total in totals]

    @contextmanager
    def runs(self, start: V, stop: V) -> Iterator[tuple[V, V, list[V]]]:
        """Loops over the stretches of a range that lie along the innermost axis: (position, length, offsets)."""
        k, extent = self._k, self._table[1]
        cursor = k.variable(start)
        with k.forever() as leave_if:
            position = cursor.value
            leave_if(position >= stop)
            length = minimum(stop - position, extent - position % extent)
            yield position, length, self.offsets(position)
            cursor.value = position + length
