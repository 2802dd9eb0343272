"""What an op with kernels of its own writes its plan with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sampan._engine.backends.cpu import loops
from sampan._engine.backends.cpu.steps import Blocks, KernelStep, Step
from sampan._engine.compiler import layout
from sampan._engine.compiler.layout import Ref
from sampan._engine.compiler.terms import Loop, Term, load
from sampan._engine.core.op import Op
from sampan._engine.core.tensor import Number
from sampan._engine.ops.reductions import reduce_sum
from sampan._engine.runtime import isa, pool
from sampan._engine.runtime.kernel import Compiled

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]
    when: Callable[..., bool] | None


LOWERINGS: dict[Op, Lowering] = {}


def lowering(op: Op, *, when: Callable[..., bool] | None = None) -> Callable[[F], F]:
    """Registers `function(builder, *refs, **attrs)`, which returns a Ref (or None) for each of the op's outputs.

    Inputs may have any strides, zero and negative ones too, and may be empty; halves arrive as float32. It is not
    called if every output is empty. A result that is not the whole of a buffer from `allocate` costs a copy.
    `when(*types, **attrs)` may decline, and then a composite is opened and a primitive runs its reference.
    """

    def register(function: F) -> F:
        LOWERINGS[op] = Lowering(function, when)
        return function

    return register


def none_empty(*operands: Any, **_: Any) -> bool:
    """A `when` that leaves empty tensors to the op's body."""
    return all(operand is None or operand.size for operand in operands)


def of_floats(first: Any, *_: Any, **__: Any) -> bool:
    """A `when` that looks at the first operand's dtype."""
    return bool(first.dtype.kind == "f")


class Builder:
    """Collects steps. They run in any order that respects which buffers each reads and writes."""

    allocate = staticmethod(layout.allocate)

    def __init__(self) -> None:
        self.steps: list[Step] = []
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

    def copy(self, source: Ref, target: Ref) -> None:
        """The source is broadcast."""
        self.loop(Loop(target.shape, target.order, (), [(load(source), target)]))

    def fill(self, target: Ref, value: Number) -> None:
        self.loop(Loop(target.shape, target.order, (), [(Term((), target.dtype, number=value), target)]))

    def sum(self, source: Ref, axes: Sequence[int]) -> Ref:
        """The summed axes stay, with extent 1."""
        shape = tuple(1 if axis in axes else extent for axis, extent in enumerate(source.shape))
        total = self.allocate(shape, source.dtype, source.order)
        if source.size == 0:
            self.fill(total, 0)
        elif shape == source.shape:
            self.copy(source, total)
        else:
            term = Term(shape, source.dtype, reduce_sum, (load(source),))
            self.loop(Loop(source.shape, source.order, tuple(axes), [(term, total)]))
        return total

    def dense(self, source: Ref, order: Sequence[int] | None = None) -> Ref:
        """The source if it is gapless in `order` (by default C order), else a copy that is."""
        if source.is_dense(order):
            return source
        self.copy(source, target := self.allocate(source.shape, source.dtype, order))
        return target

    def reshape(self, source: Ref, shape: Sequence[int]) -> Ref:
        result = source.reshaped(shape) or self.dense(source).reshaped(shape)
        assert result is not None
        return result
