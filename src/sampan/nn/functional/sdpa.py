"""Attention."""

from __future__ import annotations

from typing import Any

from sampan._engine.core import dtypes, errors
from sampan._engine.core.random import generator
from sampan._engine.ops import cast, expand, subscript
from sampan._engine.ops.attention import attention, attention_with_dropout
from sampan.tensor import Tensor
from sampan.tensor._arguments import check_tensor, known_extent
from sampan.tensor._calling import deferrable

__all__ = ["scaled_dot_product_attention"]

_CALL = "scaled_dot_product_attention"


@deferrable
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: str | None = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Tensor:
    """softmax(scale * query @ key.T + attn_mask) @ value, for each head of [batch, length, heads, size].

    The batch axis may be left out. A boolean mask is True where a query may look, and a query that may look nowhere
    gives zeros. `is_causal` also hides later keys. `backend` is a hint that one process has no use for.
    """
    for label, operand in (("query", query), ("key", key), ("value", value)):
        check_tensor(_CALL, label, operand)
    if attn_mask is not None:
        check_tensor(_CALL, "attn_mask", attn_mask)
        if attn_mask.dtype in dtypes.FLOATS and attn_mask.dtype.itemsize < query.dtype.itemsize:
            attn_mask = cast(attn_mask, dtype=query.dtype)
    if not 0 <= dropout_p <= 1:
        raise errors.invalid_argument(_CALL, f"dropout_p must be between 0 and 1, but is {dropout_p}.")
    operands = _batched([query, key, value])
    _check_heads(*[operand._type.shape[2] for operand in operands], grouped=enable_gqa)
    scale = float(max(known_extent(query, -1), 1) ** -0.5 if scale is None else scale)
    if dropout_p and training:
        draw = generator.next_key()
        out = attention_with_dropout(
            *operands, attn_mask, draw, scale=scale, causal=bool(is_causal), rate=float(dropout_p)
        )
    else:
        out = attention(*operands, attn_mask, scale=scale, causal=bool(is_causal))[0]
    return out if query.ndim == 4 else subscript(out, index=(0,))


def _batched(operands: list[Any]) -> list[Any]:
    """With a batch axis each, and a batch of 1 stretched to fit the others."""
    shapes = [operand._type.shape for operand in operands]
    if (ranks := set(map(len, shapes))) == {3}:
        return [subscript(operand, index=(None,)) for operand in operands]
    if ranks != {4}:
        raise errors.invalid_argument(
            _CALL,
            "query, key and value must all be [batch, length, heads, size] or all [length, heads, size], but they "
            f"are {', '.join(str(list(shape)) for shape in shapes)}.",
        )
    batch = next((shape[0] for shape in shapes if shape[0] != 1), 1)
    return [expand(x, shape=(batch, *shape[1:])) if shape[0] == 1 != batch else x for x, shape in zip(operands, shapes)]


def _check_heads(query: int, key: int, value: int, *, grouped: bool) -> None:
    if key != value or (query != key and not (grouped and key and query % key == 0)):
        rule = "query a multiple of that" if grouped else "so must query, unless enable_gqa=True"
        raise AssertionError(
            f"{_CALL}: key and value must have the same number of heads, and {rule}, but query has {query}, "
            f"key {key} and value {value}. The layout is [batch, length, heads, size]."
        )
