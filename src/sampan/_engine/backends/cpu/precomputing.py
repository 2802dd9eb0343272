"""What a lowering derives from frozen weights, such as their panels, is computed once, as the plan is made."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan._engine.backends.cpu.builder import Builder
from sampan._engine.backends.cpu.steps import KernelStep
from sampan._engine.compiler.frozen import Frozen
from sampan._engine.compiler.layout import Buffer, Ref
from sampan._engine.core.types import Array
from sampan._engine.runtime import buffers, stretch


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
