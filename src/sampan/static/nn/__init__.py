"""Layers and control flow for Programs."""

from sampan.static.nn.common import (
    batch_norm,
    conv2d,
    conv2d_transpose,
    conv3d,
    conv3d_transpose,
    embedding,
    fc,
    group_norm,
    instance_norm,
    layer_norm,
    prelu,
)
from sampan.static.nn.control_flow import case, cond, switch_case, while_loop

__all__ = [
    "batch_norm", "case", "cond", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose", "embedding", "fc",
    "group_norm", "instance_norm", "layer_norm", "prelu", "switch_case", "while_loop",
]  # fmt: skip
