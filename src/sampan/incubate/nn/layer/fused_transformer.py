"""Transformer layers whose parameters are laid out for Paddle's fused kernels."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan.incubate.nn import functional as fused
from sampan.incubate.nn.functional._blocks import check_undivided
from sampan.nn import Layer
from sampan.nn.functional._attending import refuse
from sampan.nn.initializer import Constant
from sampan.nn.layer._multihead import _convert_attention_mask, _convert_param_attr_to_list, check_positive
from sampan.tensor import Tensor

__all__ = [
    "FusedBiasDropoutResidualLayerNorm",
    "FusedFeedForward",
    "FusedMultiHeadAttention",
    "FusedTransformerEncoderLayer",
]


def _norm_parameters(layer: Layer, width: int, scale_attr: Any, bias_attr: Any, used: bool = True) -> tuple[Any, Any]:
    if not used:
        return None, None
    scale = layer.create_parameter([width], scale_attr, default_initializer=Constant(1.0))
    return scale, layer.create_parameter([width], bias_attr, is_bias=True)


class FusedBiasDropoutResidualLayerNorm(Layer):
    """layer_norm(residual + dropout(x + bias))."""

    def __init__(
        self,
        embed_dim: int,
        dropout_rate: float = 0.5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        epsilon: float = 1e-5,
        name: str | None = None,
    ) -> None:
        super().__init__()
        check_positive(self, embed_dim=embed_dim)
        self.embed_dim, self.dropout_rate, self._epsilon, self.name = embed_dim, dropout_rate, epsilon, name
        self.linear_bias = self.create_parameter([embed_dim], bias_attr, is_bias=True)
        self.ln_scale, self.ln_bias = _norm_parameters(self, embed_dim, weight_attr, bias_attr)

    def forward(self, x: Tensor, residual: Tensor) -> Tensor:
        weights = self.linear_bias, self.ln_scale, self.ln_bias
        return fused.fused_bias_dropout_residual_layer_norm(
            x, residual, *weights, self.dropout_rate, self._epsilon, self.training
        )


class FusedMultiHeadAttention(Layer):
    """Self-attention with its norm, dropout and residual connection."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout_rate: float = 0.5,
        attn_dropout_rate: float = 0.5,
        kdim: int | None = None,
        vdim: int | None = None,
        normalize_before: bool = False,
        need_weights: bool = False,
        qkv_weight_attr: Any = None,
        qkv_bias_attr: Any = None,
        linear_weight_attr: Any = None,
        linear_bias_attr: Any = None,
        pre_ln_scale_attr: Any = None,
        pre_ln_bias_attr: Any = None,
        ln_scale_attr: Any = None,
        ln_bias_attr: Any = None,
        epsilon: float = 1e-5,
        nranks: int = 1,
        ring_id: int = -1,
        transpose_qkv_wb: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        check_positive(self, embed_dim=embed_dim, num_heads=num_heads)
        check_undivided(call := type(self).__name__, ring_id, nranks)
        refuse(call, "it is self-attention", kdim=kdim not in (None, embed_dim), vdim=vdim not in (None, embed_dim))
        check = Arguments(self).require
        check(embed_dim % num_heads == 0, "embed_dim", embed_dim, f"a multiple of {num_heads} heads", AssertionError)
        check(not need_weights, "need_weights", need_weights, "False", AssertionError)
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.dropout_rate, self.attn_dropout_rate, self._epsilon = dropout_rate, attn_dropout_rate, epsilon
        self.normalize_before, self.transpose_qkv_wb, self.name = normalize_before, transpose_qkv_wb, name
        packed = [3 * embed_dim] if transpose_qkv_wb else [3, num_heads, self.head_dim]
        shape = [embed_dim, *packed] if transpose_qkv_wb else [*packed, embed_dim]
        self.qkv_weight = self.create_parameter(shape, qkv_weight_attr)
        self.qkv_bias = self.create_parameter(packed, qkv_bias_attr, is_bias=True)
        self.linear_weight = self.create_parameter([embed_dim, embed_dim], linear_weight_attr)
        self.linear_bias = self.create_parameter([embed_dim], linear_bias_attr, is_bias=True)
        self.pre_ln_scale, self.pre_ln_bias = _norm_parameters(
            self, embed_dim, pre_ln_scale_attr, pre_ln_bias_attr, normalize_before
        )
        self.ln_scale, self.ln_bias = _norm_parameters(
            self, embed_dim, ln_scale_attr, ln_bias_attr, not normalize_before
        )

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Tensor | None = None,
    ) -> Any:
        others = {name: x is not None and x is not query for name, x in (("key", key), ("value", value))}
        refuse(type(self).__name__, "it must be the query, or use nn.MultiHeadAttention", **others)
        norms = self.pre_ln_scale, self.pre_ln_bias, self.ln_scale, self.ln_bias, self._epsilon
        return fused.fused_multi_head_attention(
            query, self.qkv_weight, self.linear_weight, self.normalize_before, *norms, self.qkv_bias, self.linear_bias,
            cache, _convert_attention_mask(attn_mask, query.dtype), self.dropout_rate, self.attn_dropout_rate,
            self._epsilon, self.training, num_heads=self.num_heads, transpose_qkv_wb=self.transpose_qkv_wb,
        )  # fmt: skip


class FusedFeedForward(Layer):
    """Two linear layers with their norm, dropouts and residual connection."""

    def __init__(
        self,
        d_model: int,
        dim_feedforward: int,
        dropout_rate: float = 0.1,
        epsilon: float = 1e-5,
        activation: str = "relu",
        act_dropout_rate: float | None = None,
        normalize_before: bool = False,
        linear1_weight_attr: Any = None,
        linear1_bias_attr: Any = None,
        linear2_weight_attr: Any = None,
        linear2_bias_attr: Any = None,
        ln1_scale_attr: Any = None,
        ln1_bias_attr: Any = None,
        ln2_scale_attr: Any = None,
        ln2_bias_attr: Any = None,
        nranks: int = 1,
        ring_id: int = -1,
        name: str | None = None,
    ) -> None:
        super().__init__()
        check_positive(self, d_model=d_model, dim_feedforward=dim_feedforward)
        check_undivided(type(self).__name__, ring_id, nranks)
        self._rates = dropout_rate if act_dropout_rate is None else act_dropout_rate, dropout_rate
        self._act_method, self._epsilon, self._normalize_before, self.name = activation, epsilon, normalize_before, name
        self._linear1_weight = self.create_parameter([d_model, dim_feedforward], linear1_weight_attr)
        self._linear1_bias = self.create_parameter([dim_feedforward], linear1_bias_attr, is_bias=True)
        self._linear2_weight = self.create_parameter([dim_feedforward, d_model], linear2_weight_attr)
        self._linear2_bias = self.create_parameter([d_model], linear2_bias_attr, is_bias=True)
        self._ln1_scale, self._ln1_bias = _norm_parameters(
            self, d_model, ln1_scale_attr, ln1_bias_attr, normalize_before
        )
        self._ln2_scale, self._ln2_bias = _norm_parameters(
            self, d_model, ln2_scale_attr, ln2_bias_attr, not normalize_before
        )

    def forward(self, src: Tensor, cache: Any = None) -> Tensor:
        """No step depends on another, so there is nothing to cache."""
        weights = self._linear1_weight, self._linear2_weight, self._linear1_bias, self._linear2_bias
        norms = self._ln1_scale, self._ln1_bias, self._ln2_scale, self._ln2_bias
        options: Any = self._act_method, self._epsilon, self._epsilon, self._normalize_before, self.training
        return fused.fused_feedforward(src, *weights, *norms, *self._rates, *options)


class FusedTransformerEncoderLayer(Layer):
    """`FusedMultiHeadAttention`, then `FusedFeedForward`."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout_rate: float = 0.1,
        activation: str = "relu",
        attn_dropout_rate: float | None = None,
        act_dropout_rate: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        config = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        self._config, self.normalize_before = config, normalize_before
        first, second = zip(*[_convert_param_attr_to_list(attr, 2) for attr in (weight_attr, bias_attr)], strict=True)
        rate = dropout_rate if attn_dropout_rate is None else attn_dropout_rate
        self.fused_attn = FusedMultiHeadAttention(
            d_model, nhead, dropout_rate, rate, None, None, normalize_before, False, *first * 4
        )
        self.ffn = FusedFeedForward(
            d_model, dim_feedforward, dropout_rate, 1e-5, activation, act_dropout_rate, normalize_before, *second * 2
        )

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Tensor | None = None) -> Any:
        out = self.fused_attn(src, attn_mask=src_mask, cache=cache)
        return self.ffn(out) if cache is None else (self.ffn(out[0]), out[1])
