"""In a frozen model, a kernel applies the activation that follows it, and a scale and a shift after that."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from sampan._engine import ops
from sampan._engine.compiler import passes
from sampan._engine.compiler.frozen import Finish
from sampan._engine.core.dtypes import float32
from sampan._engine.core.graph import Graph, Node, Value
from sampan._engine.core.op import Attrs, Op
from sampan._engine.core.types import TensorType
from sampan._engine.dsl import Pointer, V, fma
from sampan._engine.runtime.kernel import Kernel

Activation: TypeAlias = tuple[Op, Attrs] | None


def activation_of(finish: Finish | None) -> Activation:
    """The part that a kernel is compiled for."""
    return finish and finish.activation


def numbers_of(finish: Finish | None) -> dict[str, float]:
    """The launch's arguments for `declare`."""
    return {"scale": finish.scale, "shift": finish.shift} if finish else {}


def declare(k: Kernel) -> Pointer:
    """The scale and the shift, side by side."""
    numbers = k.stack(2, float32)
    numbers[0], numbers[1] = k.number("scale", float32), k.number("shift", float32)
    return numbers


def finisher(activation: Activation, numbers: Pointer | None) -> Callable[[V], V]:
    """The formula, on the DSL's values."""
    if activation is None or numbers is None:
        return lambda x: x
    call = Node(activation[0], [Value(TensorType((), float32))], activation[1])
    body = passes.decompose(Graph(call.inputs, call.outputs), lambda _: False)

    def finished(x: V) -> V:
        def visit(node: Node, operands: list[V]) -> list[V]:
            if node.op is ops.constant:
                return [x.f.constant(lanes=x.lanes, **dict(node.attrs))]
            assert node.op.element is not None
            return [node.op.element(*operands, **dict(node.attrs))]

        return fma(body.evaluate([x], visit)[0], numbers[0], numbers[1])

    return finished
