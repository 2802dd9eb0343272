"""Rotary positions, and attention with a length for each row."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan._engine.ops.normalization import widened
from sampan._engine.ops.rows import take_rows
from sampan.nn.functional._attending import attend, barred, check_operands, grid, heads_swapped
from sampan.tensor import Tensor, arange, concat, stack
from sampan.tensor._arguments import known_extent
from sampan.tensor._calling import deferrable
from sampan.tensor._promotion import converted

_ROTARY = "fused_rotary_position_embedding"


def _by_position(table: Tensor, ids: Tensor | None, steps: int, size: int) -> Tensor:
    """Sines or cosines as [batch or 1, steps, 1, size]."""
    rows = table.reshape([-1, table.shape[-1]]) if table.ndim in (2, 4) else None
    if rows is None or rows.shape[1] != size or (ids is None and known_extent(rows, 0) < steps):
        raise errors.invalid_argument(
            _ROTARY,
            f"sin and cos must be [{steps}, {size}] or [1, {steps}, 1, {size}], but one is {list(table.shape)}.",
        )
    return (rows[None, :steps] if ids is None else take_rows(rows, ids))[:, :, None]


@deferrable
def fused_rotary_position_embedding(
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    sin: Tensor | None = None,
    cos: Tensor | None = None,
    position_ids: Tensor | None = None,
    use_neox_rotary_style: bool = True,
    time_major: bool = False,
    rotary_emb_base: float = 10000.0,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Turns pairs of features by an angle that grows with the position, in each of q, k and v that is given.

    As in Paddle, `use_neox_rotary_style` pairs neighbours. Without it, the two halves of the last axis are paired.
    """
    given = {name: x for name, x in zip("qkv", (q, k, v), strict=True) if x is not None or name == "q"}
    check_operands(_ROTARY, "batch, length, heads, size", **given)
    steps, size, check = known_extent(q, 0 if time_major else 1), known_extent(q, 3), Arguments(_ROTARY).require
    check(size % 2 == 0, "the size of a head", size, "even")
    if sin is None or cos is None:
        rule = "given with position_ids, or without use_neox_rotary_style"
        check(position_ids is None and use_neox_rotary_style, "sin and cos", None, rule, AssertionError)
        speeds = rotary_emb_base ** (-(arange(size) // 2 * 2).astype("float64") / size)
        angles = arange(steps, dtype="float64")[:, None] * speeds
        sin, cos = angles.sin(), angles.cos()
    tables = [_by_position(table, position_ids, steps, size) for table in (sin, cos)]
    tables = [table.transpose([1, 0, 2, 3]) for table in tables] if time_major else tables

    def turned(x: Any) -> Any:
        wide = widened(x)
        if use_neox_rotary_style:
            across = stack([-wide[..., 1::2], wide[..., ::2]], axis=4).flatten(3)
        else:
            across = concat([-wide[..., size // 2 :], wide[..., : size // 2]], axis=3)
        sines, cosines = (converted(table, wide.dtype) for table in tables)
        return converted(wide * cosines + across * sines, x.dtype)

    return turned(q), None if k is None else turned(k), None if v is None else turned(v)


@deferrable
def variable_length_memory_efficient_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seq_lens: Tensor,
    kv_seq_lens: Tensor,
    mask: Tensor | None = None,
    scale: float | None = None,
    causal: bool = False,
    pre_cache_length: int = 0,
) -> Tensor:
    """Attention on [batch, heads, length, size] between each row's first queries and keys. Later queries give zeros.

    `pre_cache_length` more keys come before those that `kv_seq_lens` counts. The mask may be larger than the scores.
    """
    call = "variable_length_memory_efficient_attention"
    check_operands(call, "batch, heads, length, size", query=query, key=key, value=value)
    q, k, v = heads_swapped(query, key, value)
    rows, columns = grid(q, k)
    queries, keys = (lengths.astype("int64").reshape([-1, 1, 1, 1]) for lengths in (seq_lens, kv_seq_lens))
    visible = (rows < queries) & (columns < keys + pre_cache_length)
    visible = visible & (columns <= rows + pre_cache_length) if causal else visible
    mask = None if mask is None else mask[..., : known_extent(q, 1), : known_extent(k, 1)]
    return heads_swapped(attend(q, k, v, barred(mask, visible), scale=scale)[0])[0]
