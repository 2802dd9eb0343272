"""The two halves of a Transformer layer, each with its norm, dropout and residual connection."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan.nn import functional as F
from sampan.nn.functional._attending import attend, check_operands, heads_swapped, refuse
from sampan.tensor import Tensor, concat, stack


def check_undivided(call: str, ring_id: int, nranks: int = 1) -> None:
    refuse(call, "Sampan has no tensor parallelism", ring_id=ring_id != -1, nranks=nranks != 1)


def _norm(x: Tensor, scale: Tensor | None, bias: Tensor | None, epsilon: float) -> Tensor:
    return F.layer_norm(x, x.shape[-1], scale, bias, epsilon)


def fused_feedforward(
    x: Tensor,
    linear1_weight: Tensor,
    linear2_weight: Tensor,
    linear1_bias: Tensor | None = None,
    linear2_bias: Tensor | None = None,
    ln1_scale: Tensor | None = None,
    ln1_bias: Tensor | None = None,
    ln2_scale: Tensor | None = None,
    ln2_bias: Tensor | None = None,
    dropout1_rate: float = 0.5,
    dropout2_rate: float = 0.5,
    activation: str = "relu",
    ln1_epsilon: float = 1e-5,
    ln2_epsilon: float = 1e-5,
    pre_layer_norm: bool = False,
    training: bool = True,
    mode: str = "upscale_in_train",
    ring_id: int = -1,
    add_residual: bool = True,
    name: str | None = None,
) -> Tensor:
    """Two linear layers. The first norm goes before them if `pre_layer_norm`, and otherwise the second goes last."""
    check_undivided("fused_feedforward", ring_id)
    Arguments("fused_feedforward").choice("activation", activation, "relu", "gelu")
    out = F.linear(_norm(x, ln1_scale, ln1_bias, ln1_epsilon) if pre_layer_norm else x, linear1_weight, linear1_bias)
    out = F.dropout(getattr(F, activation)(out), dropout1_rate, training=training, mode=mode)
    out = F.dropout(F.linear(out, linear2_weight, linear2_bias), dropout2_rate, training=training, mode=mode)
    out = x + out if add_residual else out
    return out if pre_layer_norm else _norm(out, ln2_scale, ln2_bias, ln2_epsilon)


def fused_multi_head_attention(
    x: Tensor,
    qkv_weight: Tensor,
    linear_weight: Tensor,
    pre_layer_norm: bool = False,
    pre_ln_scale: Tensor | None = None,
    pre_ln_bias: Tensor | None = None,
    ln_scale: Tensor | None = None,
    ln_bias: Tensor | None = None,
    pre_ln_epsilon: float = 1e-5,
    qkv_bias: Tensor | None = None,
    linear_bias: Tensor | None = None,
    cache_kv: Tensor | None = None,
    attn_mask: Tensor | None = None,
    dropout_rate: float = 0.5,
    attn_dropout_rate: float = 0.5,
    ln_epsilon: float = 1e-5,
    training: bool = True,
    mode: str = "upscale_in_train",
    ring_id: int = -1,
    add_residual: bool = True,
    num_heads: int = -1,
    transpose_qkv_wb: bool = False,
    name: str | None = None,
) -> Any:
    """Self-attention, and the grown cache if one of [2, batch, heads, length, size] is given.

    `qkv_weight` is [3, heads, size, features] or, with `transpose_qkv_wb` and `num_heads`, [features, 3 * features].
    """
    check_undivided(call := "fused_multi_head_attention", ring_id)
    check_operands(call, "batch, length, features", x=x)
    shape, width = list(qkv_weight.shape), x.shape[2]
    if transpose_qkv_wb:
        fits = shape == [width, 3 * width] and num_heads > 0 and width % num_heads == 0
        rule = f"[{width}, {3 * width}], with a num_heads that divides {width}"
    else:
        fits = len(shape) == 4 and shape[::3] == [3, width] and shape[1] * shape[2] == width
        rule = f"[3, heads, {width} / heads, {width}]"
    Arguments(call).require(fits, "qkv_weight's shape", shape, rule, AssertionError)
    heads, weight = (num_heads, qkv_weight) if transpose_qkv_wb else (shape[1], qkv_weight.flatten(0, 2).t())
    normed = _norm(x, pre_ln_scale, pre_ln_bias, pre_ln_epsilon) if pre_layer_norm else x
    packed = F.linear(normed, weight, None if qkv_bias is None else qkv_bias.flatten())
    q, k, v = packed.reshape([0, 0, 3, heads, width // heads]).unbind(2)
    if cache_kv is not None:
        cache_kv = concat([cache_kv, stack(heads_swapped(k, v))], axis=3)
        k, v = heads_swapped(*cache_kv.unbind(0))
    out = attend(q, k, v, attn_mask, rate=attn_dropout_rate, training=training)[0].flatten(2)
    out = out * (1 - attn_dropout_rate) if mode == "downscale_in_infer" else out
    out = F.dropout(F.linear(out, linear_weight, linear_bias), dropout_rate, training=training, mode=mode)
    out = x + out if add_residual else out
    out = out if pre_layer_norm else _norm(out, ln_scale, ln_bias, ln_epsilon)
    return out if cache_kv is None else (out, cache_kv)
