"""Layers and control flow for Programs."""

from sampan import _missing
from sampan.nn._param_attr import create_parameter
from sampan.static._callbacks import py_func
from sampan.static.nn._rarer import bilinear_tensor_product, deform_conv2d, nce, row_conv, spectral_norm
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
from sampan.static.nn.control_flow import case, cond, static_pylayer, switch_case, while_loop

__all__ = [
    "batch_norm", "bilinear_tensor_product", "case", "cond", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose",
    "create_parameter", "deform_conv2d", "embedding", "fc", "group_norm", "instance_norm", "layer_norm", "nce", "prelu",
    "py_func", "row_conv", "spectral_norm", "static_pylayer", "switch_case", "while_loop",
]  # fmt: skip

__getattr__ = _missing.getter(__name__)
