"""Attention in float16 and bfloat16 by cuDNN. What that cannot do is left to the op's body: products and a softmax.

cuDNN keeps one log-sum-exp for each query, in which a mask of -1e9 would round the sum away. So each row of a mask is
first shifted to a maximum of 0, which changes no weight.
"""

from __future__ import annotations

import math
from typing import Any

from sampan._engine.backends.cuda import sessions
from sampan._engine.backends.cuda.builder import Builder, lowering
from sampan._engine.backends.cuda.dnn_attention import Attention, Operand
from sampan._engine.backends.cuda.formulas import compute
from sampan._engine.backends.cuda.libraries import ALIGNMENT
from sampan._engine.compiler.layout import Ref, allocate
from sampan._engine.core import dtypes
from sampan._engine.core.types import UNKNOWN, Shape
from sampan._engine.ops.attention import attention, attention_backward, masked
from sampan._engine.ops.basic import cast, cast_like, scalar_like, where
from sampan._engine.ops.logic import equal
from sampan._engine.ops.reductions import reduce_max
from sampan._engine.ops.shapes import expand
from sampan._engine.ops.transcendental import exp, log

_FEWEST_QUERIES = 8  # decoding has a new length at each step, and each length would be compiled
_LARGEST_HEAD = 128
_VECTOR = ALIGNMENT // 2  # halves
_FLOORS = {dtypes.float16: -6e4, dtypes.bfloat16: -1e30}  # in place of -inf, which can make cuDNN's running sums NaN
_HEADS_FIRST = (0, 2, 1, 3)


def _operand(x: Ref) -> Operand:
    """cuDNN looks at every stride, so an axis of extent 1 gets the one that it would have if it were longer."""
    strides, step = list(x.strides), 1
    for axis in reversed(range(x.ndim)):
        strides[axis] = strides[axis] or step
        step = strides[axis] * x.shape[axis]
    return Operand(x.shape, tuple(strides), x.dtype)


def _by_head(x: Ref) -> Operand:
    shape, strides, dtype = _operand(x)
    return Operand(tuple(shape[axis] for axis in _HEADS_FIRST), tuple(strides[axis] for axis in _HEADS_FIRST), dtype)


def _forward(q: Ref, k: Ref, v: Ref, bias: Ref | None, out: Ref, sums: Ref, scale: float, causal: bool) -> Attention:
    inputs = (*map(_by_head, (q, k, v)), *([_operand(bias)] if bias else []))
    return Attention(inputs, (_by_head(out), _operand(sums)), scale, causal and bias is None)


def _backward(q: Ref, k: Ref, v: Ref, bias: Ref | None, out: Ref, sums: Ref, scale: float, causal: bool) -> Attention:
    """The result's gradient lies as the result does, and the other gradients are gapless."""
    inputs = (*map(_by_head, (q, k, v, out, out)), _operand(sums), *([_operand(bias)] if bias else []))
    gradients = tuple(_by_head(allocate(x.shape, x.dtype)) for x in (q, k, v))
    return Attention(inputs, gradients, scale, causal and bias is None)


def _results(q: Any, v: Any) -> tuple[Ref, Ref]:
    batch, queries, heads, _ = q.shape
    return allocate((batch, queries, heads, v.shape[3]), q.dtype), allocate((batch, heads, queries, 1), dtypes.float32)


def _bias_shape(q: Any, k: Any, mask: Any, causal: bool) -> Shape:
    batch, heads, queries, _ = (1,) * (4 - mask.ndim) + mask.shape
    return batch, heads, q.shape[1] if causal else queries, k.shape[1]


def _can(problems: Any, q: Any, k: Any, v: Any, mask: Any, scale: float, causal: bool) -> bool:
    """With no device at hand, a plan is for one that has the kernels."""
    if q.dtype not in dtypes.HALVES or any(x and x.size in (0, UNKNOWN) for x in (q, k, v, mask)):
        return False
    if q.shape[1] < _FEWEST_QUERIES or k.shape[1] == 1 or not 0 < scale < math.inf:
        return False
    if any(x.shape[3] % _VECTOR or x.shape[3] > _LARGEST_HEAD for x in (q, v)):
        return False
    bias = mask and allocate(_bias_shape(q, k, mask, causal), q.dtype)
    operands = *[allocate(x.shape, x.dtype) for x in (q, k, v)], bias, *_results(q, v)
    return all(make(*operands, scale, causal).runs_on(each) for make in problems for each in sessions.opened())


def _can_forward(q: Any, k: Any, v: Any, mask: Any, *, scale: float, causal: bool) -> bool:
    return _can([_forward], q, k, v, mask, scale, causal)


def _can_backward(dy: Any, q: Any, k: Any, v: Any, mask: Any, *_: Any, scale: float, causal: bool) -> bool:
    return _can([_forward, _backward], q, k, v, mask, scale, causal)


def _addressable(b: Builder, x: Ref) -> Ref:
    """Slices of one projection for all three operands are taken as they lie."""
    steps = [stride for stride, extent in zip(x.strides[:3], x.shape[:3], strict=True) if extent > 1]
    fits = x.strides[3] == 1 and all(step > 0 and step % _VECTOR == 0 for step in steps) and x.offset % _VECTOR == 0
    return x if fits else b.dense(x)


def _additive(mask: Any, shape: Shape, causal: bool) -> Any:
    zeros = expand(cast(scalar_like(mask, value=0), dtype=dtypes.float32), shape=shape)
    return masked(zeros, mask, causal)


def _is_shut(top: Any) -> Any:
    """Whether the query sees no key."""
    return equal(top, scalar_like(top, value=-math.inf))


def _row_maxima(mask: Any, *, shape: Shape, causal: bool) -> Any:
    return reduce_max(_additive(mask, shape, causal), axes=(3,))


def _shifted(mask: Any, top: Any, *, shape: Shape, causal: bool, dtype: dtypes.DType) -> Any:
    bias = _additive(mask, shape, causal) - where(_is_shut(top), 0, top)
    return cast(where(bias < _FLOORS[dtype], _FLOORS[dtype], bias), dtype=dtype)


def _bias(b: Builder, q: Ref, k: Ref, mask: Ref, causal: bool) -> tuple[Ref, Ref]:
    """The mask as cuDNN adds it, causality included, and what was taken off each row."""
    bias = b.allocate(shape := _bias_shape(q, k, mask, causal), q.dtype)
    top = b.allocate((*shape[:3], 1), dtypes.float32)
    compute(b, _row_maxima, [mask], [top], shape=shape, causal=causal)
    compute(b, _shifted, [mask, top], [bias], shape=shape, causal=causal, dtype=q.dtype)
    return bias, top


def _peak_and_total(sums: Any, top: Any) -> Any:
    """The total takes what rounding leaves out of the peak."""
    peak = sums + top
    return where(_is_shut(top), 0, peak), where(_is_shut(top), 1, exp(sums - (peak - top)))


def _log_sums(peak: Any, total: Any, top: Any) -> Any:
    return (peak if top is None else peak - where(_is_shut(top), 0, top)) + log(total)


def _silenced(out: Any, top: Any) -> Any:
    return cast_like(where(_is_shut(top), 0, cast_like(out, top)), out)


@lowering(attention, when=_can_forward)
def _attention(b: Builder, q: Ref, k: Ref, v: Ref, mask: Ref | None, *, scale: float, causal: bool) -> Any:
    q, k, v = (_addressable(b, x) for x in (q, k, v))
    (out, peak), (bias, top) = _results(q, v), _bias(b, q, k, mask, causal) if mask else (None, None)
    problem = _forward(q, k, v, bias, out, peak, scale, causal)
    b.call(problem.run, [q, k, v, *([bias] if bias else [])], [out, peak])
    total = b.allocate(peak.shape, peak.dtype)
    if top is None:
        b.fill(total, 1)
    else:
        compute(b, _peak_and_total, [peak, top], [peak, total])
        compute(b, _silenced, [out, top.transposed(_HEADS_FIRST)], [out])
    return out, peak, total


@lowering(attention_backward, when=_can_backward)
def _attention_backward(
    b: Builder, dy: Ref, q: Ref, k: Ref, v: Ref, mask: Ref | None, out: Ref, peak: Ref, total: Ref, **attrs: Any
) -> Any:
    q, k, v, out, dy = *[_addressable(b, x) for x in (q, k, v)], b.dense(out), b.dense(dy)
    bias, top = _bias(b, q, k, mask, attrs["causal"]) if mask else (None, None)
    compute(b, _log_sums, [peak, total, top], [sums := b.allocate(peak.shape, peak.dtype)])
    gradients = [b.allocate(x.shape, x.dtype) for x in (q, k, v)]
    problem = _backward(q, k, v, bias, out, sums, **attrs)
    b.call(problem.run, [q, k, v, out, dy, sums, *([bias] if bias else [])], gradients)
    return gradients
