"""Products, activations and dropout with what follows them."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan.incubate.nn.functional._norms import plus, refuse_quantising
from sampan.nn import functional as F
from sampan.tensor import Tensor, matmul
from sampan.tensor._arguments import check_tensor

_ACTIVATIONS: dict[str, Any] = {"gelu": F.gelu, "relu": F.relu, "silu": F.silu, "swish": F.silu}


def fused_matmul_bias(
    x: Tensor,
    y: Tensor,
    bias: Tensor | None = None,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
) -> Tensor:
    """x @ y + bias."""
    check_tensor("fused_matmul_bias", "y", y)
    if transpose_x or y.ndim != 2:
        return plus(matmul(x, y, transpose_x, transpose_y), bias)
    return F.linear(x, y.transpose([1, 0]) if transpose_y else y, bias)


def fused_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, transpose_weight: bool = False, name: str | None = None
) -> Tensor:
    """`linear`, optionally with a weight of [out_features, in_features]."""
    return fused_matmul_bias(x, weight, bias, False, transpose_weight)


def fused_linear_activation(
    x: Tensor, y: Tensor, bias: Tensor, trans_x: bool = False, trans_y: bool = False, activation: str | None = None
) -> Tensor:
    """x @ y + bias, then "relu" or the tanh form of "gelu"."""
    Arguments("fused_linear_activation").choice("activation", activation, None, "none", "relu", "gelu")
    out = fused_matmul_bias(x, y, bias, trans_x, trans_y)
    return F.relu(out) if activation == "relu" else F.gelu(out, True) if activation == "gelu" else out


def fused_bias_act(
    x: Tensor,
    bias: Tensor | None = None,
    dequant_scales: Tensor | None = None,
    shift: Tensor | None = None,
    smooth: Tensor | None = None,
    act_method: str = "gelu",
    compute_dtype: str = "default",
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> Tensor:
    """(activation(x + bias) + shift) * smooth. "geglu" and "swiglu" gate one half of the last axis by the other."""
    check_tensor(call := "fused_bias_act", "x", x)
    refuse_quantising(call, quant_scale, dequant_scales=dequant_scales)
    dtypes: dict[str, Any] = {"default": x.dtype, "fp16": "float16", "bf16": "bfloat16", "fp32": "float32"}
    Arguments(call).choice("compute_dtype", compute_dtype, *dtypes)
    Arguments(call).choice("act_method", act_method, *_ACTIVATIONS, "geglu", "swiglu")
    x = plus(x.astype(dtypes[compute_dtype]), bias)
    if act_method in _ACTIVATIONS:
        out = _ACTIVATIONS[act_method](x)
    else:
        gate, value = x.chunk(2, -1)
        out = F.swiglu(gate, value) if act_method == "swiglu" else F.gelu(gate) * value
    return plus(out, shift) if smooth is None else plus(out, shift) * smooth


def fused_dropout_add(
    x: Tensor, y: Tensor, p: float = 0.5, training: bool = True, mode: str = "upscale_in_train", name: str | None = None
) -> Tensor:
    """dropout(x) + y."""
    return F.dropout(x, p, training=training, mode=mode) + y


def cal_aux_loss(
    gate_prob: Tensor,
    dispatch_mask: Tensor,
    tokens_mask: Tensor | None,
    dispatch_tokens_mask: Tensor | None,
    num_experts: int,
    use_group: bool,
    moe_k: int,
    clip_min: float,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The loss that balances a mixture of experts, the number of tokens, and each expert's share of them."""
    dtype = gate_prob.dtype
    own, sent = (None if mask is None else mask.astype(dtype).sum() for mask in (tokens_mask, dispatch_tokens_mask))
    counted = own if sent is None else sent
    tokens = (gate_prob.numel().astype(dtype) / num_experts if counted is None else counted).clip(min=clip_min)
    shares = (dispatch_mask.sum(0) if dispatch_mask.ndim == 2 else dispatch_mask).astype(dtype).detach() / tokens
    loss = (gate_prob.sum(0) / tokens * shares).sum() * (num_experts / (moe_k if use_group else 1))
    if own is not None and dispatch_tokens_mask is not None and gate_prob.shape[0] != dispatch_tokens_mask.shape[0]:
        loss = loss + (sent / own.clip(min=clip_min) - 1) * loss.detach()  # rescales the value but not the gradient
    return loss, tokens, shares
