"""What libraries import to write ops of their own."""

from sampan.base import core
from sampan.base._var_desc import VarDesc
from sampan.base.data_feeder import check_dtype, check_type, check_variable_and_dtype, convert_dtype
from sampan.base.framework import (
    Variable,
    convert_np_dtype_to_dtype_,
    default_main_program,
    dygraph_only,
    in_dygraph_mode,
)
from sampan.base.layer_helper import LayerHelper
from sampan.nn._param_attr import ParamAttr
from sampan.static import device_guard

__all__ = [
    "LayerHelper", "ParamAttr", "VarDesc", "Variable", "check_dtype", "check_type", "check_variable_and_dtype",
    "convert_dtype", "convert_np_dtype_to_dtype_", "core", "default_main_program", "device_guard", "dygraph_only",
    "in_dygraph_mode",
]  # fmt: skip
