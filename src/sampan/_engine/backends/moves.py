"""Ops that only move elements, as copies into parts of a new buffer."""

from __future__ import annotations

import itertools

from sampan._engine import ops
from sampan._engine.backends.building import PORTABLE, BaseBuilder
from sampan._engine.compiler.layout import Ref, leading_order
from sampan._engine.core.tensor import Chain
from sampan._engine.core.types import Shape
from sampan._engine.ops.shapes import Index, unsubscript


@PORTABLE.register(ops.arranged)
def _arranged(b: BaseBuilder, x: Ref, *, order: Shape) -> Ref:
    b.copy(x, result := b.allocate(x.shape, x.dtype, order))
    return result


@PORTABLE.register(ops.concat)
def _concat(b: BaseBuilder, *xs: Ref, axis: int) -> Ref:
    widest = max(xs, key=lambda x: x.shape[axis])
    shape = (*widest.shape[:axis], sum(x.shape[axis] for x in xs), *widest.shape[axis + 1 :])
    order = leading_order(widest.shape, [widest]) if widest.shape[axis] > 1 else None
    result, starts = b.allocate(shape, widest.dtype, order), itertools.accumulate([0, *[x.shape[axis] for x in xs]])
    b.copy_parts((x, result.strided(x.shape, result.strides, at * result.strides[axis])) for x, at in zip(xs, starts))
    return result


@PORTABLE.register(unsubscript)
def _unsubscript(b: BaseBuilder, x: Ref, like: Ref, *, index: Index) -> Ref:
    keeps_axes = all(isinstance(entry, tuple) for entry in index) and 1 not in x.shape
    result = b.allocate(like.shape, x.dtype, leading_order(x.shape, [x]) if keeps_axes else None)
    window = result.viewed(ops.subscript, (("index", index),))
    assert window is not None
    b.fill(result, 0)
    b.copy(x, window)
    return result


def _never_copies(*_: object, chain: Chain) -> bool:
    return all(op is not ops.reshape for op, _ in chain)


@PORTABLE.register(ops.replace_view, when=_never_copies)
def _replace_view(b: BaseBuilder, x: Ref, value: Ref, *, chain: Chain) -> Ref:
    window = result = b.allocate(x.shape, x.dtype, leading_order(x.shape, [x]))
    for op, attrs in chain:
        window = window.viewed(op, attrs) or window
    b.copy(x, result)
    b.copy(value, window)
    return result
