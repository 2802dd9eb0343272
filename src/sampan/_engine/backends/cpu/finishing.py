"""What kernels do for frozen weights: they derive what they need from them once, and apply activations themselves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from sampan._engine import ops
from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.backends.cpu.steps import KernelStep
from sampan._engine.compiler import passes
from sampan._engine.compiler.frozen import Finish, Frozen
from sampan._engine.compiler.layout import Buffer, Ref
from sampan._engine.core.dtypes import float32
from sampan._engine.core.graph import Graph, Node, Value
from sampan._engine.core.op import Attrs, Op
from sampan._engine.core.types import Array, TensorType
from sampan._engine.dsl import Pointer, V, fma
from sampan._engine.runtime import buffers, stretch
from sampan._engine.runtime.kernel import Kernel

Activation: TypeAlias = tuple[Op, Attrs] | None


def _derived(source: Ref, make: Callable[..., Ref], parameters: tuple[Any, ...]) -> Ref:
    assert source.buffer.frozen is not None
    result = make(b := Builder(), Ref(given := Buffer(source.buffer.type, 0), *source.window), *parameters)
    arrays: dict[Buffer, Array] = {given: source.buffer.frozen.borrow()}
    for step in b.steps:
        assert isinstance(step, KernelStep)
        arrays |= {buffer: buffers.aligned(buffer.type) for buffer in step.writes - arrays.keys()}
        words = [
            arrays[word.buffer].ctypes.data + word.offset * word.dtype.itemsize if isinstance(word, Ref) else word
            for word in step.words
        ]
        stretch.bind([stretch.Launch(step.kernel, step.tasks, words, [], step.rounds)], brief=False)()
    return Ref(Buffer(result.buffer.type, frozen=Frozen.of(arrays[result.buffer])), *result.window)


def once(b: Builder, make: Callable[..., Ref], source: Ref, *parameters: Any) -> Ref:
    """`make(b, source, *parameters)`. If the source is frozen, that is run now, and serves every later plan too."""
    if (frozen := source.buffer.frozen) is None:
        return make(b, source, *parameters)
    key = make, parameters, source.window, b.isa
    return frozen.derived.get(key) or frozen.derived.setdefault(key, _derived(source, make, parameters))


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
