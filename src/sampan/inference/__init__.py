"""Running exported models."""

from sampan import _missing
from sampan.inference._config import Config, XpuConfig
from sampan.inference._kinds import (
    DataType,
    PlaceType,
    PrecisionType,
    _get_phi_kernel_name,
    convert_to_mixed_precision,
    get_num_bytes_of_data_type,
    get_trt_compile_version,
    get_trt_runtime_version,
    get_version,
)
from sampan.inference._predictor import Predictor, PredictorPool, Tensor, create_predictor

__all__ = [
    "Config",
    "DataType",
    "PlaceType",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "Tensor",
    "XpuConfig",
    "_get_phi_kernel_name",
    "convert_to_mixed_precision",
    "create_predictor",
    "get_num_bytes_of_data_type",
    "get_trt_compile_version",
    "get_trt_runtime_version",
    "get_version",
]

__getattr__ = _missing.getter(__name__)
