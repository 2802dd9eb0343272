"""Simplifications. Each holds for NaN and infinity too, so `x * 0`, `x - x` and `x + 0` (think of -0) all stay."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan._engine import ops
from sampan._engine.compiler.rewriting import Rewriter, Rules
from sampan._engine.core import dtypes, origins
from sampan._engine.core.graph import Node, Value
from sampan._engine.core.tensor import scalar_array
from sampan._engine.ops.arithmetic import negative
from sampan._engine.ops.products import matmul

RULES = Rules()


def _made_by(value: Value, *wanted: Any) -> Node | None:
    return value.node if value.op in wanted else None


def _number(value: Value) -> Any:
    """A constant's value, or None."""
    return dict(node.attrs)["value"] if (node := _made_by(value, ops.constant)) else None


def _unexpanded(value: Value) -> Value:
    return node.inputs[0] if (node := _made_by(value, ops.expand)) else value


def _expanded(build: Rewriter, value: Value, node: Node) -> Value:
    return build(ops.expand, value, shape=node.output.type.shape)


# Views


@RULES.on(ops.reshape, ops.expand, ops.cast, ops.copy)
def drop_idle(build: Rewriter, node: Node) -> Value | None:
    """A later pass copies any output that needs memory of its own."""
    return node.inputs[0] if node.inputs[0].type is node.output.type else None


@RULES.on(when=lambda op: op.restride)
def view_of_uniform(build: Rewriter, node: Node) -> Value | None:
    """Every view of one repeated number is that number repeated. This also merges expansions of a scalar."""
    source = _unexpanded(node.inputs[0])
    if source.type.ndim == 0 and (node.op is not ops.expand or source is not node.inputs[0]):
        return _expanded(build, source, node)
    return None


@RULES.on(ops.reshape, ops.expand)
def merge_twins(build: Rewriter, node: Node) -> Value | None:
    """Only the last of two reshapes, or of two expansions, matters."""
    inner = _made_by(node.inputs[0], node.op)
    return build(node.op, inner.inputs[0], shape=node.output.type.shape) if inner else None


@RULES.on(ops.transpose)
def merge_transposes(build: Rewriter, node: Node) -> Value | None:
    """Gradients of products leave these in pairs, which mostly cancel."""
    perm = dict(node.attrs)["perm"]
    if list(perm) == sorted(perm):
        return node.inputs[0]
    if inner := _made_by(node.inputs[0], ops.transpose):
        return build(ops.transpose, inner.inputs[0], perm=tuple(dict(inner.attrs)["perm"][axis] for axis in perm))
    return None


@RULES.on(ops.subscript)
def subscript_as_reshape(build: Rewriter, node: Node) -> Value | None:
    """One that only drops or inserts axes of extent 1 can then merge with other reshapes."""
    (x,), result = node.inputs, node.output.type
    forwards = all(not isinstance(entry, tuple) or (entry[2] or 1) > 0 for entry in dict(node.attrs)["index"])
    return build(ops.reshape, x, shape=result.shape) if forwards and x.type.size == result.size > 0 else None


# Elementwise ops


@RULES.on(when=lambda op: op.element)
def sink_expansions(build: Rewriter, node: Node) -> Value | None:
    """Broadcasting does what they did, and whatever stays small is computed once instead of for each repeat."""
    operands = list(map(_unexpanded, node.inputs))
    if tuple(operands) == node.inputs or node.output.type.size == 0:
        return None
    return _expanded(build, build(node.op, *operands, **dict(node.attrs)), node)


@RULES.on(when=lambda op: op.element and not op.fallible)
def fold_constants(build: Rewriter, node: Node) -> Value | None:
    """The result is one more run-time argument, so no kernel depends on it."""
    numbers, dtype = list(map(_number, node.inputs)), node.output.type.dtype
    if None in numbers or dtype in dtypes.HALVES:
        return None
    assert node.op.evaluate is not None
    with np.errstate(all="ignore"):
        operands = [scalar_array(number, x.type.dtype) for number, x in zip(numbers, node.inputs, strict=True)]
        result = np.asarray(node.op.evaluate(*operands, **dict(node.attrs)), dtype.numpy)
    return build(ops.constant, value=result.item(), dtype=dtype)


@RULES.on(ops.multiply, ops.divide)
def drop_unit_factor(build: Rewriter, node: Node) -> Value | None:
    """Backward starts from ones. A complex product with 1 is not exact: it turns infinity into NaN."""
    x, y = node.inputs
    if x.type.dtype in dtypes.COMPLEX:
        return None
    return x if _number(y) == 1 else y if node.op is ops.multiply and _number(x) == 1 else None


@RULES.on(ops.add, ops.subtract)
def drop_zero_term(build: Rewriter, node: Node) -> Value | None:
    """Among floats, adding -0 and subtracting +0 change nothing."""
    x, y = node.inputs
    if _number(y) != 0 or x.type.dtype in dtypes.COMPLEX:
        return None
    return x if x.type.dtype.kind != "f" or (math.copysign(1, _number(y)) < 0) == (node.op is ops.add) else None


@RULES.on(negative)
def cancel_negations(build: Rewriter, node: Node) -> Value | None:
    inner = _made_by(node.inputs[0], negative)
    return inner.inputs[0] if inner else None


@RULES.on(ops.cast)
def skip_exact_widening(build: Rewriter, node: Node) -> Value | None:
    """A cast to a wider type of the same kind loses nothing, so the next cast can start from the original."""
    if (inner := _made_by(node.inputs[0], ops.cast)) is None:
        return None
    first, middle, last = inner.inputs[0].type.dtype, inner.output.type.dtype, node.output.type.dtype
    if first.kind == middle.kind and first.itemsize < middle.itemsize:
        return build(ops.cast, inner.inputs[0], dtype=last)
    return None


@RULES.on(when=lambda op: op.element)
def sink_views(build: Rewriter, node: Node) -> Value | None:
    """An op on the same reshape or transpose of computed values moves before it, into the kernel that makes them."""
    views = [value.node for value in node.inputs if value.type.ndim]
    if not views or not all(view and view.op in (ops.reshape, ops.transpose) for view in views):
        return None
    first, sources = views[0], [view.inputs[0] for view in views]
    alike = all((view.op, view.attrs) == (first.op, first.attrs) for view in views)
    computed = any(x.op and (x.op.element or x.op.reduction or x.op is matmul) for x in sources)
    if not (alike and computed) or any(x.type.shape != sources[0].type.shape for x in sources):
        return None
    operands = [value.node.inputs[0] if value.type.ndim else value for value in node.inputs]
    return build(first.op, build(node.op, *operands, **dict(node.attrs)), **dict(first.attrs))


# Products


@RULES.on(ops.add)
def add_as_bias(build: Rewriter, node: Node) -> Value | None:
    """The product's tiles add a bias as they leave the registers."""
    for product, bias in (node.inputs, node.inputs[::-1]):
        inner = _made_by(product, matmul)
        if (
            inner
            and inner.inputs[2] is None
            and build.uses[product] == 1
            and bias.type.shape == product.type.shape[-1:]
        ):
            with origins.at(inner.origin):  # nearly all of the work is the product's
                return build(matmul, *inner.inputs[:2], bias)
    return None


@RULES.on(matmul)
def outer_product(build: Rewriter, node: Node) -> Value | None:
    """A sum of one term is a broadcast multiplication, which fuses. A layer with one output has it as its gradient."""
    x, y, bias = node.inputs
    if x.type.shape[-1] != 1 or x.type.dtype in dtypes.COMPLEX:
        return None
    product = build(ops.multiply, x, y)
    # A sum starts from +0, and so is never -0.
    return build(ops.add, product, bias or build(ops.constant, value=0, dtype=x.type.dtype))
