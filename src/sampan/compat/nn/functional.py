"""Functions of `paddle.nn.functional`, with PyTorch's arguments and layouts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan._engine.core import errors
from sampan.nn import functional as F
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_ints
from sampan.tensor._calling import api
from sampan.tensor._idioms import softmax

__all__ = ["linear", "pad", "scaled_dot_product_attention", "softmax", "unfold"]


@api
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias."""
    product = input.matmul(weight, transpose_y=True)
    return product if bias is None else product + bias


@api
def pad(input: Tensor, pad: Tensor | Sequence[int], mode: str = "constant", value: float = 0.0) -> Tensor:
    """Adds borders. `pad` lists (before, after) pairs, flat, from the last axis backwards."""
    amounts, rank = list(as_ints("pad", "pad", pad)), input.ndim
    most = rank if mode == "constant" else min(rank - 1, 3)
    if len(amounts) % 2 or len(amounts) > 2 * most:
        raise errors.invalid_argument("pad", f"{mode} padding of rank {rank} takes up to {most} pairs, not {amounts}.")
    if mode == "constant" or not amounts:
        return F.pad(input, amounts + [0] * (2 * rank - len(amounts)), value=value, pad_from_left_axis=False)
    spare = max(5 - rank, 0)
    padded = F.pad(input[(None,) * spare], amounts + [0] * (6 - len(amounts)), mode, value, "NCDHW")
    return padded[(0,) * spare]


def unfold(input: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor:
    """Each patch of an image as a column."""
    sizes = (kernel_size, stride, padding, dilation)
    return F.unfold(input, *[size.tolist() if isinstance(size, Tensor) else size for size in sizes])


@api
def scaled_dot_product_attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, dropout_p: float = 0.0,
    is_causal: bool = False, scale: float | None = None, enable_gqa: bool = False,
) -> Tensor:  # fmt: skip
    """Attention over [batch, heads, length, size]."""
    if is_causal and attn_mask is not None:
        raise errors.precondition_not_met("scaled_dot_product_attention", "give only one of attn_mask and is_causal.")
    q, k, v = (each.moveaxis(-3, -2) for each in (query, key, value))
    result = F.scaled_dot_product_attention(
        q, k, v, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )
    return result.moveaxis(-3, -2)
