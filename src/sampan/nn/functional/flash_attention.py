"""FlashAttention's entry points, on the tiled CPU kernel.

`flash_attention` and its packed form align a causal mask with the first key, as Paddle's CPU does. The others exist
only on Paddle's GPU, and like it align the last query with the last key.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import dtypes, errors
from sampan._engine.ops.rows import take_rows
from sampan.nn.functional._attending import attend, band, check_operands, grid, refuse
from sampan.nn.functional.sdpa import scaled_dot_product_attention
from sampan.tensor import Tensor, concat, zeros
from sampan.tensor._arguments import as_ints, known_extent
from sampan.tensor._calling import deferrable

__all__ = [
    "flash_attention",
    "flash_attention_v3_varlen",
    "flash_attn_qkvpacked",
    "flash_attn_unpadded",
    "flash_attn_varlen_qkvpacked",
    "flashmask_attention",
    "scaled_dot_product_attention",
    "sdp_kernel",
]

_BATCHED, _PACKED = "batch, length, heads, size", "total length, heads, size"
_BLOCK = 128  # the side of a square of `block_mask`


@contextlib.contextmanager
def sdp_kernel(
    enable_math: bool = False, enable_flash: bool = True, enable_mem_efficient: bool = True
) -> Iterator[Any]:
    """A choice of kernels, which changes no result."""
    if not (enable_math or enable_flash or enable_mem_efficient):
        raise errors.invalid_argument("sdp_kernel", "at least one kernel must be enabled.")
    yield {}


def _select_sdp(head_dim: int) -> str:
    """Libraries ask this whether a GPU kernel will run."""
    return "math"


def _check_seed(call: str, dropping: Any, fixed_seed_offset: Any, rng_name: str) -> None:
    if dropping:
        refuse(call, "dropout draws from paddle.seed's stream", fixed_seed_offset=fixed_seed_offset, rng_name=rng_name)


def _unpacked(qkv: Any) -> tuple[Any, Any, Any]:
    return qkv[..., :-2, :, :].flatten(-3, -2), qkv[..., -2, :, :], qkv[..., -1, :, :]


@deferrable
def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
) -> tuple[Tensor, Tensor | None]:
    """`scaled_dot_product_attention`, and the weights if `return_softmax`, else None."""
    check_operands("flash_attention", _BATCHED, query=query, key=key, value=value)
    _check_seed("flash_attention", dropout and training, fixed_seed_offset, rng_name)
    options: Any = {"causal": causal, "scale": softmax_scale, "rate": dropout, "training": training}
    return attend(query, key, value, None, **options, keep=return_softmax)[:2]


def flash_attn_qkvpacked(
    qkv: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None]:
    """`flash_attention` of one tensor, whose third axis holds groups of queries, then the keys, then the values."""
    check_operands("flash_attn_qkvpacked", "batch, length, groups + 2, heads, size", qkv=qkv)
    options: Any = {"fixed_seed_offset": fixed_seed_offset, "rng_name": rng_name, "training": training}
    return flash_attention(*_unpacked(qkv), dropout, causal, return_softmax, **options)


def _spans(call: str, name: str, offsets: Any, total: int, used: Any = None, pitch: int = 0) -> list[tuple[int, int]]:
    """Where each sequence starts and stops. With a `pitch`, each has that many rows to itself."""
    edges = as_ints(call, name, offsets)
    spans = list(itertools.pairwise(edges))
    if pitch:
        spans = [(at * pitch, at * pitch + stop - start) for at, (start, stop) in enumerate(spans)]
    if used is not None:
        counts = as_ints(call, "seqused", used)
        spans = [(start, min(start + count, stop)) for (start, stop), count in zip(spans, counts, strict=True)]
    ends = [0, *itertools.chain(*spans), total]
    if not spans or ends != sorted(ends):
        raise errors.invalid_argument(
            call, f"{name} must be two or more rising offsets into {total} rows, but is {list(edges)!s:.200}."
        )
    return spans


def _by_sequence(
    call: str, operands: Sequence[Any], spans: Sequence[Any], causal: bool, window: Sequence[int], **options: Any
) -> tuple[Any, Any]:
    """Attention within each sequence, and the log-sum-exp if asked. Rows that belong to none give zeros."""
    query, key, value = operands
    if len(spans[0]) != len(spans[1]):
        raise errors.invalid_argument(call, f"queries are in {len(spans[0])} sequences, but keys in {len(spans[1])}.")
    outs, totals, done, (rows, heads, _) = [], [], 0, query.shape
    for (top, bottom), (left, right) in [*zip(*spans), ((rows, rows), (0, 0))]:
        outs.append(zeros([top - done, heads, value.shape[2]], query.dtype))
        totals.append(zeros([heads, top - done], "float64" if query.dtype is dtypes.float64 else "float32"))
        if (done := bottom) > top:
            q, k, v = query[None, top:bottom], key[None, left:right], value[None, left:right]
            plain = max(window) < 0 and (not causal or bottom - top == right - left)
            mask = None if plain else band(q, k, window[0], 0 if causal else window[1])
            out, _, total = attend(q, k, v, mask, causal=causal and plain, **options)
            outs.append(out[0])
            totals += [] if total is None else [total[0]]
    return concat(outs), concat(totals, axis=1) if options.get("log_total") else None


@deferrable
def flash_attn_unpadded(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, None]:
    """Attention within sequences that lie end to end, at the offsets `cu_seqlens`. The maxima are hints."""
    check_operands(call := "flash_attn_unpadded", _PACKED, query=query, key=key, value=value)
    _check_seed(call, dropout and training, fixed_seed_offset, rng_name)
    refuse(call, "call flash_attention on each sequence", return_softmax=return_softmax)
    spans = [
        _spans(call, "cu_seqlens", at, known_extent(x, 0)) for at, x in ((cu_seqlens_q, query), (cu_seqlens_k, key))
    ]
    return _by_sequence(
        call, (query, key, value), spans, causal, (-1, -1), scale=scale, rate=dropout, training=training
    )


@deferrable
def flash_attn_varlen_qkvpacked(
    qkv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    varlen_padded: bool = True,
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, None]:
    """`flash_attn_unpadded` of one packed tensor. If `varlen_padded`, each sequence is padded to the maximum."""
    check_operands(call := "flash_attn_varlen_qkvpacked", "total length, groups + 2, heads, size", qkv=qkv)
    _check_seed(call, dropout and training, fixed_seed_offset, rng_name)
    refuse(call, "call flash_attention on each sequence", return_softmax=return_softmax)
    spans = [
        _spans(call, "cu_seqlens", offsets, known_extent(qkv, 0), pitch=int(longest) if varlen_padded else 0)
        for offsets, longest in ((cu_seqlens_q, max_seqlen_q), (cu_seqlens_k, max_seqlen_k))
    ]
    return _by_sequence(call, _unpacked(qkv), spans, causal, (-1, -1), scale=scale, rate=dropout, training=training)


@deferrable
def flash_attention_v3_varlen(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    seqused_q: Tensor | None = None,
    seqused_k: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    qv: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    num_splits: int = 1,
    pack_gqa: bool | None = None,
    sm_margin: int = 0,
) -> tuple[Tensor, Tensor]:
    """`flash_attn_unpadded` with a window and a cap on the scores. Also the log-sum-exp, [heads, rows]."""
    check_operands(call := "flash_attention_v3_varlen", _PACKED, query=query, key=key, value=value)
    refuse(call, "it is for GPU serving", qv=qv, q_descale=q_descale, k_descale=k_descale, v_descale=v_descale)
    spans = [
        _spans(call, "cu_seqlens", offsets, known_extent(x, 0), used)
        for offsets, x, used in ((cu_seqlens_q, query, seqused_q), (cu_seqlens_k, key, seqused_k))
    ]
    options = {"scale": softmax_scale, "cap": softcap, "log_total": True}
    return _by_sequence(call, (query, key, value), spans, causal, window_size, **options)


def _outside_rows(call: str, bounds: Any, query: Any, key: Any, causal: bool) -> Any:
    """Which queries may see each key, given for each key the rows that may not."""
    check_operands(call, "batch, heads, keys, bounds", startend_row_indices=bounds)
    check, count, rows = Arguments(call).require, bounds.shape[3], grid(query, key)[0]
    fits = bounds.dtype is dtypes.int32 and (bounds.shape[0], bounds.shape[2]) == (key.shape[0], key.shape[1])
    rule = f"int32 of [{key.shape[0]}, 1 or the heads, {key.shape[1]}, bounds]"
    fits = fits and bounds.shape[1] in (1, query.shape[2], key.shape[2])
    check(fits, "startend_row_indices", str(bounds._type), rule, AssertionError)
    check(count in ((1, 2) if causal else (2, 4)), "the number of bounds", count, "1 or 2 if causal, else 2 or 4")
    early = [rows < bound[:, :, None].astype("int64") for bound in bounds.unbind(3)]
    if causal:
        return early[0] if count == 1 else early[0] | ~early[1]
    return early[0] & ~early[1] if count == 2 else (early[0] | ~early[1]) & (early[2] | ~early[3])


@deferrable
def flashmask_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    startend_row_indices: Tensor | None = None,
    *,
    dropout: float = 0.0,
    causal: bool = False,
    window_size: int | tuple[int, int] | None = None,
    return_softmax_lse: bool = False,
    return_seed_offset: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
    block_mask: Tensor | None = None,
) -> Any:
    """Attention in which each key is hidden from ranges of queries, given by its bounds.

    If `causal`, those are (start) or (start, end). Otherwise they are (start below, end above), or (start, end) twice.
    """
    check_operands(call := "flashmask_attention", _BATCHED, query=query, key=key, value=value)
    _check_seed(call, dropout and training, fixed_seed_offset, rng_name)
    refuse(call, "dropout draws from paddle.seed's stream", return_seed_offset=return_seed_offset)
    check, mask, bounded = Arguments(call).require, None, startend_row_indices is not None
    check(window_size is None or not bounded, "window_size", window_size, "None with row indices", AssertionError)
    check(block_mask is None or bounded, "startend_row_indices", None, "given with block_mask", AssertionError)
    if bounded:
        mask = _outside_rows(call, startend_row_indices, query, key, causal)
        if block_mask is not None:
            rows, columns = (at.flatten() // _BLOCK for at in grid(query, key))
            blocks = take_rows(take_rows(block_mask.transpose([3, 2, 0, 1]), columns).transpose([1, 0, 2, 3]), rows)
            mask = mask & (blocks != 0).transpose([2, 3, 0, 1])
        if mask.shape[1] not in (1, query.shape[2]):
            mask = mask.repeat_interleave(query.shape[2] // mask.shape[1], 1)
    elif window_size is not None:
        mask = band(query, key, *((window_size,) * 2 if isinstance(window_size, int) else window_size))
    if causal and known_extent(query, 1) != known_extent(key, 1):
        mask, causal = band(query, key, after=0) & (True if mask is None else mask), False
    options: Any = {"causal": causal, "scale": softmax_scale, "rate": dropout, "training": training}
    out, _, log_total = attend(query, key, value, mask, **options, log_total=return_softmax_lse)
    return [out, log_total] if return_softmax_lse else out
