"""What every back end writes a plan with: a table of lowerings, and a builder that can copy, fill and sum."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias, TypeVar

from sampan._engine.compiler import layout
from sampan._engine.compiler.layout import Buffer, Ref
from sampan._engine.compiler.terms import Loop, Term, load
from sampan._engine.core.graph import Node
from sampan._engine.core.op import Op
from sampan._engine.core.tensor import Chain, Number
from sampan._engine.ops.reductions import reduce_sum

F = TypeVar("F", bound=Callable[..., Any])
Origin: TypeAlias = tuple[Buffer, Chain]  # how to get a value as an ndarray: a buffer's array, then these views


@dataclass(eq=False)
class PythonStep:
    """A call of the reference, where an op has no kernel."""

    node: Node
    function: Callable[..., Any]  # gives a list of arrays
    inputs: list[Origin | None]
    outputs: list[Buffer | None]
    checks = True

    def __post_init__(self) -> None:
        self.reads = {origin[0] for origin in self.inputs if origin}
        self.writes = {buffer for buffer in self.outputs if buffer}
        self.overwrites: list[tuple[Buffer, Buffer]] = []


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]
    when: Callable[..., bool] | None


class Lowerings:
    """A back end's ways with the ops that do not fuse. Those of `inherited` serve where it has none of its own."""

    def __init__(self, inherited: Lowerings | None = None) -> None:
        self._own: dict[Op, Lowering] = {}
        self._inherited = inherited

    def register(self, op: Op, *, when: Callable[..., bool] | None = None) -> Callable[[F], F]:
        """Registers `function(builder, *refs, **attrs)`, which returns a Ref (or None) for each of the op's outputs.

        Inputs may have any strides, zero and negative ones too, and may be empty; halves arrive as float32 unless
        the back end `takes_halves`. It is not called if every output is empty. A result that is not the whole of a
        buffer from `allocate` costs a copy.
        `when(*types, **attrs)` may decline, and then a composite is opened and a primitive runs its reference.
        """

        def register(function: F) -> F:
            self._own[op] = Lowering(function, when)
            return function

        return register

    def find(self, node: Node) -> Callable[..., Any] | None:
        if (found := self._own.get(node.op)) is not None and (
            found.when is None or found.when(*[value and value.type for value in node.inputs], **dict(node.attrs))
        ):
            return found.function
        return None if self._inherited is None else self._inherited.find(node)


PORTABLE = Lowerings()  # written with a BaseBuilder alone, and so good for any device


def none_empty(*operands: Any, **_: Any) -> bool:
    """A `when` that leaves empty tensors to the op's body."""
    return all(operand is None or operand.size for operand in operands)


def of_floats(first: Any, *_: Any, **__: Any) -> bool:
    """A `when` that looks at the first operand's dtype."""
    return bool(first.dtype.kind == "f")


class BaseBuilder:
    """Collects steps. They run in any order that respects which buffers each reads and writes."""

    lowerings: ClassVar[Lowerings]
    allocate = staticmethod(layout.allocate)

    def __init__(self) -> None:
        self.steps: list[Any] = []

    def loop(self, loop: Loop) -> None:
        raise NotImplementedError

    def fused(self, loop: Loop) -> None:
        """A loop of the fuser's, which a back end may attach to the step before it."""
        self.loop(loop)

    def credit(self, node: Node) -> None:
        """Says which node all the steps so far work for."""

    def copy(self, source: Ref, target: Ref) -> None:
        """The source is broadcast."""
        self.loop(Loop(target.shape, target.order, (), [(load(source), target)]))

    def copy_parts(self, pairs: Iterable[tuple[Ref, Ref]]) -> None:
        """Copies each source to its target. No target overlaps another, or a source."""
        for source, target in pairs:
            self.copy(source, target)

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
