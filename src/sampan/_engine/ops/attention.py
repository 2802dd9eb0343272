"""Scaled dot-product attention, on tensors of [batch, length, heads, size].

A mask broadcasts against the scores, [batch, heads, queries, keys]. A boolean one says which keys a query may see, and
any other is added. Keys and values may have fewer heads than queries: each then serves a group of adjacent ones.
"""

from __future__ import annotations

import math
from typing import Any

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import composite
from sampan._engine.core.types import UNKNOWN, TensorType, same_extent
from sampan._engine.ops.basic import cast, cast_like, positions, scalar_like, where
from sampan._engine.ops.logic import equal
from sampan._engine.ops.products import matmul, swapped
from sampan._engine.ops.random import uniform_like
from sampan._engine.ops.reductions import reduce_max, reduce_sum, sum_, sum_like
from sampan._engine.ops.shapes import along, expand, reshape, subscript, transpose
from sampan._engine.ops.transcendental import exp

_CALL = "scaled_dot_product_attention"
_HEADS_FIRST = (0, 2, 1, 3)  # its own inverse


def _working(dtype: DType) -> DType:
    return dtypes.float32 if dtype in dtypes.HALVES else dtype


def _by_head(x: Any, heads: int) -> Any:
    """As [batch, heads, length, size] in the working dtype, with each head repeated for its group."""
    x = transpose(cast(x, dtype=_working(x.dtype)), perm=_HEADS_FIRST)
    batch, own, *rest = x.shape
    if own == heads:
        return x
    repeated = expand(subscript(x, index=along(2, None)), shape=(batch, own, heads // own, *rest))
    return reshape(repeated, shape=(batch, heads, *rest))


def _by_position(x: Any, like: Any) -> Any:
    """Undoes `_by_head`, summing over each group."""
    (batch, heads, *rest), own = x.shape, like.shape[2]
    if own != heads:
        x = sum_(reshape(x, shape=(batch, own, heads // own, *rest)), axes=(2,), keepdim=False)
    return cast_like(transpose(x, perm=_HEADS_FIRST), like)


def _exact_matmul(x: Any, y: Any) -> Any:
    return matmul(x, y, None)


@composite()
def rough_matmul(x: Any, y: Any) -> Any:
    """For equal batches that stand for halves. A GPU may round them to TF32, which is as fine as either half."""
    return _exact_matmul(x, y)


rough_matmul.derivative(lambda dy, *, x, y: (rough_matmul(dy, swapped(y)), rough_matmul(swapped(x), dy)))


def scores_of(query: Any, key: Any, mask: Any, scale: float, causal: bool, product: Any = _exact_matmul) -> Any:
    heads = query.shape[2]
    return masked(product(_by_head(query, heads) * scale, swapped(_by_head(key, heads))), mask, causal)


def masked(scores: Any, mask: Any, causal: bool) -> Any:
    if mask is not None:
        if mask.dtype is dtypes.bool_:
            mask = where(mask, scalar_like(scores, value=0), -math.inf)
        scores = scores + cast_like(mask, scores)
    if causal:
        row, column = (positions(scores, axis=axis, dtype=dtypes.int32) for axis in (2, 3))
        scores = where(column <= row, scores, -math.inf)
    return scores


def weights_of(scores: Any) -> tuple[Any, Any, Any]:
    """The weights, exp(scores - peak) / total, then peak and total. A query that sees no key has weights of 0."""
    peak = (reduce_max if scores.shape[3] else reduce_sum)(scores, axes=(3,))
    peak = where(equal(peak, scalar_like(peak, value=-math.inf)), 0, peak)
    powers = exp(scores - peak)
    total = reduce_sum(powers, axes=(3,))
    total = where(equal(total, scalar_like(total, value=0)), 1, total)
    return powers / total, peak, total


def mixed(weights: Any, query: Any, value: Any, product: Any = _exact_matmul) -> Any:
    return _by_position(product(weights, _by_head(value, query.shape[2])), query)


@composite(outputs=["out", "peak", "total"])
def attention(query: Any, key: Any, value: Any, mask: Any, *, scale: float, causal: bool) -> Any:
    """`peak` and `total` let backward rebuild the weights.

    They are not merged into a log-sum-exp, which would round the total away in a row that is masked with -1e9.
    """
    weights, peak, total = weights_of(scores_of(query, key, mask, scale, causal))
    return mixed(weights, query, value), peak, total


@attention.type_rule
def _results(query: TensorType, key: TensorType, value: TensorType, mask: TensorType | None, **_: Any) -> Any:
    def refuse(rule: str) -> ValueError:
        shapes = f"query is {list(query.shape)}, key {list(key.shape)} and value {list(value.shape)}"
        return errors.invalid_argument(_CALL, f"{rule}, but {shapes}. The layout is [batch, length, heads, size].")

    if not query.ndim == key.ndim == value.ndim == 4:
        raise refuse("each operand must have 4 dimensions")
    batch, queries, heads, size = query.shape
    if not types.same_shape(key.shape[:3], value.shape[:3]):
        raise refuse("key and value may differ only in their last dimension")
    if not (same_extent(batch, key.shape[0]) and same_extent(size, key.shape[3])):
        raise refuse("query and key must agree in their first and last dimensions")
    if not same_extent(heads, groups := key.shape[2]) and not (0 < groups < heads and heads % groups == 0):
        raise refuse("query's heads must be a multiple of key's")
    dtype = types.common_dtype(_CALL, dtypes.FLOATS, query, key, value)
    if mask is not None:
        scores = (batch, heads, queries, key.shape[1])
        fits = (extent in (1, UNKNOWN) or same_extent(extent, n) for extent, n in zip(mask.shape[::-1], scores[::-1]))
        if mask.ndim > 4 or not all(fits):
            raise errors.invalid_argument(
                _CALL,
                f"attn_mask must broadcast to [batch, heads, queries, keys], which is {list(scores)}, "
                f"but it is {list(mask.shape)}.",
            )
        if mask.dtype not in (dtypes.bool_, dtype, _working(dtype)):
            raise (errors.invalid_argument if mask.dtype.inexact else errors.invalid_type)(
                _CALL, f"attn_mask must be bool or {dtype.label}, as query is, not {mask.dtype.label}. Use astype()."
            )
    per_query = TensorType((batch, heads, queries, 1), _working(dtype))
    return TensorType((batch, queries, heads, value.shape[3]), dtype), per_query, per_query


@attention.derivative
def _(
    dy: Any, *, query: Any, key: Any, value: Any, mask: Any, out: Any, peak: Any, total: Any, scale: float, causal: bool
) -> Any:
    operands = (dy, query, key, value, mask, out, peak, total)
    additive = mask is not None and mask.dtype is not dtypes.bool_
    dmask = attention_mask_backward(*operands, scale=scale, causal=causal) if additive else None
    return *attention_backward(*operands, scale=scale, causal=causal), dmask


def _through_softmax(dy: Any, value: Any, out: Any, scores: Any, peak: Any, total: Any) -> tuple[Any, Any]:
    """The weights and the gradient of the scores."""
    dy, value, out = (_by_head(x, scores.shape[1]) for x in (dy, value, out))
    weights = exp(scores - peak) / total
    return weights, weights * (matmul(dy, swapped(value), None) - reduce_sum(dy * out, axes=(3,)))


@composite(outputs=["dquery", "dkey", "dvalue"])
def attention_backward(
    dy: Any, query: Any, key: Any, value: Any, mask: Any, out: Any, peak: Any, total: Any, *, scale: float, causal: bool
) -> Any:
    heads = query.shape[2]
    weights, dscores = _through_softmax(dy, value, out, scores_of(query, key, mask, scale, causal), peak, total)
    return (
        _by_position(matmul(dscores, _by_head(key, heads), None) * scale, query),
        _by_position(matmul(swapped(dscores), _by_head(query, heads) * scale, None), key),
        _by_position(matmul(swapped(weights), _by_head(dy, heads), None), value),
    )


attention_backward.type_rule(lambda dy, query, key, value, *_, **__: (query, key, value))


@composite()
def attention_mask_backward(
    dy: Any, query: Any, key: Any, value: Any, mask: Any, out: Any, peak: Any, total: Any, *, scale: float, causal: bool
) -> Any:
    """Apart from the other gradients, because it needs all the scores at once and is seldom wanted."""
    dscores = _through_softmax(dy, value, out, scores_of(query, key, mask, scale, causal), peak, total)[1]
    return cast_like(sum_like(dscores, mask), mask)


attention_mask_backward.type_rule(lambda dy, query, key, value, mask, *_, **__: mask)


@composite()
def attention_with_dropout(
    query: Any, key: Any, value: Any, mask: Any, draw: Any, *, scale: float, causal: bool, rate: float
) -> Any:
    """Zeroes each weight with probability `rate`, and scales up the rest. `draw` is a random key."""
    product = rough_matmul if query.dtype in dtypes.HALVES else _exact_matmul
    weights = weights_of(scores_of(query, key, mask, scale, causal, product))[0]
    kept = uniform_like(draw, weights, dtype=dtypes.float32) >= rate
    return mixed(where(kept, weights * (1 / (1 - rate) if rate < 1 else 0), 0), query, value, product)


attention_with_dropout.type_rule(lambda query, key, value, mask, draw, **_: _results(query, key, value, mask)[0])
