"""Attention over a given pattern."""

from __future__ import annotations

from sampan._engine.core import errors
from sampan.nn.functional._arguments import check_optional
from sampan.nn.functional._attending import attend, check_operands, heads_swapped
from sampan.tensor import Tensor, arange, put_along_axis, searchsorted, where, zeros
from sampan.tensor._arguments import known_shape
from sampan.tensor._calling import deferrable


@deferrable
def sparse_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_csr_offset: Tensor,
    sparse_csr_columns: Tensor,
    key_padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Attention in which each query sees the keys that a CSR pattern lists. It costs as much as dense attention.

    A zero in `key_padding_mask` [batch, keys] or in `attn_mask` [queries, keys] hides a key too.
    """
    check_operands(call := "sparse_attention", "batch, heads, length, size", query=query, key=key, value=value)
    check_operands(call, "batch, heads, entries", offsets=sparse_csr_offset, columns=sparse_csr_columns)
    check_optional(call, "key_padding_mask", key_padding_mask)
    check_optional(call, "attn_mask", attn_mask)
    (batch, heads, queries, _), keys, columns = known_shape(query), known_shape(key)[2], sparse_csr_columns
    if known_shape(sparse_csr_offset) != (batch, heads, queries + 1) or known_shape(columns)[:2] != (batch, heads):
        raise errors.invalid_argument(
            call,
            f"the offsets must be {[batch, heads, queries + 1]} and the columns [{batch}, {heads}, entries], but they "
            f"are {list(sparse_csr_offset.shape)} and {list(columns.shape)}.",
        )
    entries = arange(columns.shape[2]).expand(columns.shape)
    rows = searchsorted(sparse_csr_offset[..., 1:].astype("int64"), entries, right=True)
    # Entries past the last offset, and columns that do not exist, land in one spare place.
    listed, spare = (rows < queries) & (columns >= 0) & (columns < keys), queries * keys
    places = where(listed, rows * keys + columns.astype("int64"), spare)
    pattern = put_along_axis(zeros([batch, heads, spare + 1], "int32"), places, 1, 2, broadcast=False)
    mask = pattern[..., :spare].reshape([batch, heads, queries, keys]) != 0
    mask = mask if key_padding_mask is None else mask & (key_padding_mask != 0)[:, None, None]
    mask = mask if attn_mask is None else mask & (attn_mask != 0)
    q, k, v = heads_swapped(query, key, value)
    return heads_swapped(attend(q, k, v, mask)[0])[0]
