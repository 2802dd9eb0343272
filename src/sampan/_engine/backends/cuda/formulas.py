"""Lets a lowering write one loop with ops, and store each result where it likes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from sampan._engine import ops
from sampan._engine.backends.building import BaseBuilder
from sampan._engine.compiler import passes
from sampan._engine.compiler.layout import Ref
from sampan._engine.compiler.terms import Loop, Term, load
from sampan._engine.core.graph import Graph, Node, trace
from sampan._engine.core.op import Types
from sampan._engine.core.types import TensorType


@functools.lru_cache(maxsize=256)
def traced(function: Callable[..., Any], types: Types, attrs: tuple[tuple[str, Any], ...]) -> Graph:
    """As primitives, with halves computed in float32."""
    return passes.widen(passes.decompose(trace(functools.partial(function, **dict(attrs)), types), lambda _: False))


def _term(node: Node, operands: list[Any]) -> list[Term]:
    shape, dtype, attrs = node.output.type.shape, node.output.type.dtype, dict(node.attrs)
    if node.op is ops.constant:
        return [Term(shape, dtype, number=attrs["value"])]
    if node.op is ops.iota:
        return [Term(shape, dtype, steps=tuple(step * (n != 1) for step, n in zip(attrs["steps"], shape)))]
    if node.op.restride and operands[0].ref is not None:
        return [load(operands[0].ref.viewed(node.op, node.attrs))]
    if node.op is ops.expand or (node.op.reduction and operands[0].shape == shape):
        return [Term(shape, dtype, ops.copy, tuple(operands))]
    assert node.op.element or node.op.reduction, node.op
    return [Term(shape, dtype, node.op, tuple(operands), () if node.op.reduction else node.attrs)]


def compute(
    b: BaseBuilder,
    function: Callable[..., Any],
    inputs: Sequence[Ref | Term | None],
    targets: Sequence[Ref],
    **attrs: Any,
) -> None:
    """Stores what `function(*inputs, **attrs)` returns. The targets have one shape, and may be among the inputs.

    The function may take views of its inputs, then use elementwise ops, and end with a single reduction.
    """
    terms = [load(x) if isinstance(x, Ref) else x for x in inputs]
    types = tuple(x and TensorType(x.shape, x.dtype) for x in terms)
    results = traced(function, types, tuple(attrs.items())).evaluate(terms, _term)
    shape = results[0].operands[0].shape if results[0].reduces else targets[0].shape
    axes = tuple(axis for axis, extent in enumerate(targets[0].shape) if extent != shape[axis])
    order = tuple(range(len(shape))) if axes else targets[0].order
    b.loop(Loop(shape, order, axes, list(zip(results, targets, strict=True))))
