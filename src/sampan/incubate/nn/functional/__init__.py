"""What Paddle fuses by hand for GPUs. Here these are compositions, which `to_static` and Programs fuse."""

from sampan import _missing
from sampan.incubate.nn.functional._attention import (
    fused_rotary_position_embedding,
    variable_length_memory_efficient_attention,
)
from sampan.incubate.nn.functional._blocks import fused_feedforward, fused_multi_head_attention
from sampan.incubate.nn.functional._dense import (
    cal_aux_loss,
    fused_bias_act,
    fused_dropout_add,
    fused_linear,
    fused_linear_activation,
    fused_matmul_bias,
)
from sampan.incubate.nn.functional._norms import (
    fused_bias_dropout_residual_layer_norm,
    fused_layer_norm,
    fused_rms_norm,
    fused_rms_norm_ext,
)
from sampan.nn.functional import swiglu

__all__ = [
    "cal_aux_loss",
    "fused_bias_act",
    "fused_bias_dropout_residual_layer_norm",
    "fused_dropout_add",
    "fused_feedforward",
    "fused_layer_norm",
    "fused_linear",
    "fused_linear_activation",
    "fused_matmul_bias",
    "fused_multi_head_attention",
    "fused_rms_norm",
    "fused_rms_norm_ext",
    "fused_rotary_position_embedding",
    "swiglu",
    "variable_length_memory_efficient_attention",
]

__getattr__ = _missing.getter(__name__)
