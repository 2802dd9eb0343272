"""Attention under the name that xFormers gave it."""

from __future__ import annotations

from sampan._checks import Arguments
from sampan.incubate.nn.attn_bias import LowerTriangularMask
from sampan.nn.functional import scaled_dot_product_attention
from sampan.tensor import Tensor

__all__ = ["memory_efficient_attention"]


def memory_efficient_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | LowerTriangularMask | None = None,
    p: float = 0.0,
    scale: float | None = None,
    training: bool = True,
) -> Tensor:
    """`scaled_dot_product_attention` with dropout `p`. A negative scale means the default."""
    known, rule = isinstance(attn_bias, Tensor | LowerTriangularMask | None), "a Tensor, a LowerTriangularMask or None"
    Arguments("memory_efficient_attention").require(known, "attn_bias", attn_bias, rule, AssertionError)
    bias = attn_bias if isinstance(attn_bias, Tensor) else getattr(attn_bias, "_bias", None)
    causal, scale = isinstance(attn_bias, LowerTriangularMask), None if scale is None or scale < 0 else scale
    return scaled_dot_product_attention(query, key, value, bias, p, causal, training, scale=scale)
