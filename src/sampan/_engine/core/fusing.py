"""`@fused`: a helper that is made of several ops runs eagerly as one.

That leaves one plan look-up, one native call and one step of the tape. A Program, a recording, an export and mixed
precision still meet the ops one by one, so nothing needs a name or a rule for the whole.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from sampan._engine.core import graph, tracing
from sampan._engine.core.dispatch import apply
from sampan._engine.core.modes import mode
from sampan._engine.core.op import Attrs, Op, parameters
from sampan._engine.core.tensor import Tensor, wrap


class _Collector(tracing.Tracer):
    """Adds each op to the body. Its results are public tensors, so that a helper may use the whole API."""

    def apply(self, op: Op, inputs: Sequence[Tensor | None], attrs: Attrs) -> Any:
        node = graph.Node(op, [graph.value_of(tensor) for tensor in inputs], attrs)
        outputs = [value and wrap(value, value.type) for value in node.outputs]
        return outputs[0] if op.single else tuple(outputs)


def is_fusing() -> bool:
    return type(mode.tracer) is _Collector


def fused(name: str, outputs: Sequence[str] = ("out",)) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """For a function of tensors, by position, and of hashable attributes, by keyword.

    It may use shapes and dtypes, but no values, no random stream and no tensor that it makes from an array. Its
    gradient computes again whatever it needs of the forward pass.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        op = Op(name, parameters(function)[0], outputs)

        def body(*tensors: Any, **attrs: Any) -> Any:
            with tracing.using(_Collector()):
                return function(*[None if x is None else wrap(x._data, x._type) for x in tensors], **attrs)

        @functools.wraps(function)
        def call(*tensors: Any, **attrs: Any) -> Any:
            if mode.tracer is None and mode.autocast is None and not any(map(graph.is_symbolic, tensors)):
                return apply(op, tensors, tuple(attrs.items()))
            return function(*tensors, **attrs)

        op.body, op.lets_indices_change = body, True
        return call

    return decorate
