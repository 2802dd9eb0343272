"""How the meaning of an op that only Paddle 1.x's files have is written. Its type in a Program starts with `PREFIX`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan._engine.core import graph, tracing
from sampan._engine.core.op import Attrs, Function, Op
from sampan._engine.core.tensor import wrap
from sampan._engine.ops.basic import iota
from sampan._op_names.rows import stored
from sampan.framework._mode import exporter

PREFIX = "fluid_"


def _public(value: graph.Value | None) -> Any:
    return value and wrap(value, value.type)


class _Publicly(tracing.Tracer):
    """An op's body is traced on the engine's bare tensors. Under this tracer they have all of a Tensor's methods."""

    def apply(self, op: Op, inputs: Sequence[Any], attrs: Attrs) -> Any:
        results = tuple(map(_public, graph.Node(op, list(map(graph.value_of, inputs)), attrs).outputs))
        return results[0] if op.single else results

    def made(self, tensor: Any) -> Any:
        """A graph holds no arrays, so what `arange` has made is counted again."""
        with tracing.using(None):
            values = tensor._read()
            if values.ndim != 1 or (np.diff(values) != 1).any():
                return tensor
            counted = graph.emit(iota, shape=values.shape, steps=(1,), dtype=tensor.dtype)
            return _public(graph.value_of(counted + values[0].item() if values[:1].any() else counted))


class _Body:
    def __init__(self, function: Function) -> None:
        self._function = function
        functools.update_wrapper(self, function, ("__code__", "__kwdefaults__", "__annotations__"))  # a row reads these

    def __call__(self, *operands: Any, **attrs: Any) -> Any:
        if (writer := exporter()) is not None:
            return writer.publicly(functools.partial(self._function, **attrs), *operands)
        with tracing.using(_Publicly()):
            return self._function(*[_public(graph.value_of(x)) for x in operands], **attrs)


def old(type_: str, signature: str = "X -> Out", differentiable: bool = True) -> Callable[[Function], Op]:
    """Like `stored`, for a body that is written with public functions. It must read no tensor's values."""
    return lambda function: stored(PREFIX + type_, signature, differentiable=differentiable)(_Body(function))
