"""Paddle's kernels as libraries call them: every argument by position, and every output returned."""

from __future__ import annotations

from typing import Any

from sampan import _missing, tensor
from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.autograd import no_grad
from sampan.nn import functional
from sampan.nn.functional._arguments import channel_axis
from sampan.tensor import Tensor

# These take their arguments in the order of the public function of the same name.
_SAME = {
    "tensor": """abs acos add add_n all any asin assign atan bmm cast ceil clip concat cos cosh divide dot equal erf exp
        expand expm1 flatten flip floor floor_divide gather gather_nd greater_equal greater_than less_equal less_than
        log log1p logical_and logical_not logical_or matmul max maximum mean min minimum multiply not_equal pow
        reciprocal remainder reshape roll rsqrt scale scatter sign sin sinh split sqrt square squeeze stack
        subtract sum tan tanh tile transpose tril triu unsqueeze where""",
    "nn.functional": "elu gelu leaky_relu log_softmax one_hot relu relu6 sigmoid silu softmax softplus swish",
    "vision._kernels": """anchor_generator box_coder deformable_conv distribute_fpn_proposals generate_proposals
        matrix_nms multiclass_nms3 nms prior_box psroi_pool roi_align roi_pool yolo_box yolo_loss""",
}
__getattr__ = _missing.getter(__name__, {name: home for home, names in _SAME.items() for name in names.split()})


def argsort(x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False, /) -> tuple[Tensor, Tensor]:
    """The sorted values, and where they were."""
    order = tensor.argsort(x, axis, descending, stable)
    return tensor.take_along_axis(x, order, axis, broadcast=False) if x.ndim else x.clone(), order


def layer_norm(x: Tensor, scale: Any, bias: Any, epsilon: float = 1e-5, begin_norm_axis: int = 1, /) -> Tensor:
    """Normalizes over the axes from `begin_norm_axis` on."""
    return functional.layer_norm(x, x.shape[begin_norm_axis:], scale, bias, epsilon)


def batch_norm(
    x: Tensor, mean: Tensor, variance: Tensor, scale: Any, bias: Any, is_test: bool, momentum: float, epsilon: float,
    data_format: str, use_global_stats: bool, trainable_statistics: bool, /,
) -> tuple[Tensor, ...]:  # fmt: skip
    """The result, the running statistics, the mean and the inverse deviation that were used, and an empty workspace."""
    training = not (use_global_stats or (is_test and not trainable_statistics))
    out = functional.batch_norm(x, mean, variance, scale, bias, training, momentum, epsilon, data_format)
    others = [axis for axis in range(x.ndim) if axis != channel_axis("batch_norm", data_format, x.ndim)]
    with no_grad():
        centre, spread = (x.mean(others), x.var(others, unbiased=False)) if training else (mean.clone(), variance)
        return out, mean, variance, centre, (spread + epsilon).rsqrt(), tensor.zeros([0], "uint8")


def flash_attn(
    q: Tensor, k: Tensor, v: Tensor, fixed_seed_offset: Any = None, attn_mask: Any = None, dropout: float = 0.0,
    causal: bool = False, return_softmax: bool = False, is_test: bool = False, rng_name: str = "", /,
) -> tuple[Any, ...]:  # fmt: skip
    """Attention. The three outputs after it, which only Paddle's own gradient kernel reads, are None."""
    if fixed_seed_offset is not None or return_softmax or rng_name:
        raise errors.unimplemented("flash_attn", "fixed_seed_offset, return_softmax and rng_name are not supported.")
    out = functional.scaled_dot_product_attention(q, k, v, attn_mask, dropout, causal, not is_test)
    return out, None, None, None


def fused_bias_act(
    x: Tensor, bias: Any = None, dequant_scales: Any = None, shift: Any = None, smooth: Any = None,
    act_method: str = "gelu", compute_dtype: str = "default", quant_scale: float = -1, *quant_options: Any,
) -> Tensor:  # fmt: skip
    """An activation of x + bias. A gated one multiplies the activated first half of each row by the second."""
    if quant_scale > 0 or any(given is not None for given in (dequant_scales, shift, smooth)):
        raise errors.unimplemented("fused_bias_act", "quantisation is not supported.")
    activations = {"gelu": "gelu", "relu": "relu", "geglu": "gelu", "swiglu": "silu"}
    Arguments("fused_bias_act").choice("act_method", act_method, *activations)
    activate, total = getattr(functional, activations[act_method]), x if bias is None else x + bias
    if not act_method.endswith("glu"):
        return activate(total)
    gate, value = total.chunk(2, -1)
    return activate(gate) * value
