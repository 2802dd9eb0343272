"""Layers that Paddle fuses by hand for GPUs."""

from sampan import _missing
from sampan.incubate.nn import attn_bias as attn_bias
from sampan.incubate.nn import functional as functional
from sampan.incubate.nn import memory_efficient_attention as memory_efficient_attention
from sampan.incubate.nn.layer.fused_dropout_add import FusedDropoutAdd
from sampan.incubate.nn.layer.fused_linear import FusedLinear
from sampan.incubate.nn.layer.fused_transformer import (
    FusedBiasDropoutResidualLayerNorm,
    FusedFeedForward,
    FusedMultiHeadAttention,
    FusedTransformerEncoderLayer,
)

__all__ = [
    "FusedBiasDropoutResidualLayerNorm",
    "FusedDropoutAdd",
    "FusedFeedForward",
    "FusedLinear",
    "FusedMultiHeadAttention",
    "FusedTransformerEncoderLayer",
]

__getattr__ = _missing.getter(__name__)
