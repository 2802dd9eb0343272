"""Which ops run in low precision (white) and which in float32 (black), by Paddle's names for them."""

from __future__ import annotations

__all__ = ["black_list", "white_list"]

_PRODUCTS = "conv2d einsum flash_attn fused_gemm_epilogue linear_v2 matmul matmul_v2 mul"
_SENSITIVE = """
    acos asin atanh cosh erfinv exp expm1 log log10 log2 pow reciprocal rsqrt sinh softmin softplus square tan
    tanh_shrink cumprod cumsum dist frobenius_norm mean pnorm reduce_mean reduce_prod reduce_sum renorm group_norm
    layer_norm log_softmax softmax c_softmax_with_cross_entropy c_softmax_with_multi_label_cross_entropy cross_entropy
    cross_entropy2 hsigmoid_loss huber_loss log_loss margin_cross_entropy nll_loss sigmoid_cross_entropy_with_logits
    softmax_with_cross_entropy triplet_margin_loss
"""
_ACCUMULATING = """
    bicubic_interp_v2 bilinear_interp_v2 linear_interp_v2 lookup_table lookup_table_v2 nearest_interp_v2 scatter
    trilinear_interp_v2
"""


def _by_dtype(**levels: str) -> dict[str, dict[str, set[str]]]:
    return {dtype: {level: set(names.split()) for level, names in levels.items()} for dtype in ("float16", "bfloat16")}


_WHITE = _by_dtype(OD=_PRODUCTS, O1=_PRODUCTS, O2=_PRODUCTS)
_BLACK = _by_dtype(OD="", O1=_SENSITIVE + _ACCUMULATING, O2=_ACCUMULATING)


def white_list() -> dict[str, dict[str, set[str]]]:
    """The ops that run in low precision, by dtype and then by level."""
    return _WHITE


def black_list() -> dict[str, dict[str, set[str]]]:
    """The ops that run in float32, by dtype and then by level."""
    return _BLACK
