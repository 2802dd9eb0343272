"""Norms with a bias and a residual in front."""

from __future__ import annotations

from typing import Any

from sampan._engine.ops import normalization
from sampan._engine.ops.shapes import reshape_like
from sampan.nn import functional as F
from sampan.nn.functional._attending import refuse
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_axis, check_tensor
from sampan.tensor._promotion import converted


def refuse_quantising(call: str, quant_scale: float, **others: Any) -> None:
    refuse(call, "Sampan has no quantisation", quant_scale=quant_scale > 0, **others)


def plus(x: Any, *others: Any) -> Any:
    """x plus those of the others that are given, in x's dtype."""
    for other in others:
        x = x if other is None else x + converted(other, x.dtype)
    return x


def _as_rows(call: str, x: Tensor, first: int) -> Tensor:
    check_tensor(call, "x", x)
    return x.flatten(as_axis(call, first, x.ndim))


def _flat(weight: Any, like: Tensor) -> Any:
    return None if weight is None else converted(weight, like.dtype).flatten()


def fused_rms_norm_ext(
    x: Tensor, scale: Tensor, epsilon: float = 1e-5, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """RMS norm over the last axis in the dtype of `scale`, and each row's reciprocal root mean square."""
    check_tensor("fused_rms_norm_ext", "x", x)
    out, factors = normalization.rms_norm(x, _flat(scale, x), shape=(x.shape[-1],), epsilon=float(epsilon))
    return out if scale is None else converted(out, scale.dtype), factors.flatten().detach()


def fused_rms_norm(
    x: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor | None,
    epsilon: float,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor]:
    """The RMS norm of x + bias + residual over the axes from `begin_norm_axis` on, and that sum."""
    refuse_quantising(call := "fused_rms_norm", quant_scale)
    rows = _as_rows(call, x, begin_norm_axis)
    rows = plus(rows, _flat(bias, x), None if residual is None else _as_rows(call, residual, begin_norm_axis))
    out = normalization.rms_norm(rows, _flat(norm_weight, x), shape=(rows.shape[-1],), epsilon=float(epsilon))[0]
    return reshape_like(plus(out, _flat(norm_bias, x)), x), reshape_like(rows, x)


def fused_layer_norm(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    epsilon: float,
    residual_alpha: float = 1.0,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The layer norm of x + bias + residual_alpha * residual, that sum, and each row's mean and variance.

    With neither `norm_weight` nor `norm_bias` the sum is not normalised, as in Paddle.
    """
    refuse_quantising(call := "fused_layer_norm", quant_scale)
    rows = _as_rows(call, x, begin_norm_axis)
    shortcut = None if residual is None else _as_rows(call, residual, begin_norm_axis) * residual_alpha
    out = rows = plus(rows, _flat(bias, x), shortcut)
    if norm_weight is not None or norm_bias is not None:
        out = F.layer_norm(rows, rows.shape[-1], _flat(norm_weight, x), _flat(norm_bias, x), epsilon)
    wide = normalization.widened(rows.detach())
    return reshape_like(out, x), reshape_like(rows, x), wide.mean(-1).flatten(), wide.var(-1, False).flatten()


def fused_bias_dropout_residual_layer_norm(
    x: Tensor,
    residual: Tensor,
    bias: Tensor | None = None,
    ln_scale: Tensor | None = None,
    ln_bias: Tensor | None = None,
    dropout_rate: float = 0.5,
    ln_epsilon: float = 1e-5,
    training: bool = True,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """layer_norm(residual + dropout(x + bias)) over the last axis."""
    total = residual + F.dropout(plus(x, bias), dropout_rate, training=training, mode=mode)
    return F.layer_norm(total, total.shape[-1], ln_scale, ln_bias, ln_epsilon)
