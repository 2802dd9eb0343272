"""The enumerations of `paddle.inference`, and its small functions."""

from __future__ import annotations

import enum
from typing import Any

from sampan import version
from sampan._checks import Arguments
from sampan._engine.core import dtypes
from sampan._engine.core.dtypes import DType


class DataType(enum.IntEnum):
    """The element type of a handle."""

    FLOAT32 = 0
    INT64 = 1
    INT32 = 2
    UINT8 = 3
    INT8 = 4
    FLOAT16 = 5
    BOOL = 6
    FLOAT64 = 7
    BFLOAT16 = 8


class PlaceType(enum.IntEnum):
    """A kind of device."""

    UNK = -1
    CPU = 0
    GPU = 1
    XPU = 2
    CUSTOM = 4


class PrecisionType(enum.IntEnum):
    """What an accelerator is asked to compute in."""

    Float32 = 0
    Int8 = 1
    Half = 2
    Bfloat16 = 3


def data_type(dtype: DType) -> DataType:
    if dtype.label.upper() not in DataType.__members__:
        raise NotImplementedError(f"type: DataType has no member for {dtype.label}. Use copy_to_cpu().dtype.")
    return DataType[dtype.label.upper()]


def get_num_bytes_of_data_type(dtype: DataType) -> int:
    """The size of one element."""
    Arguments("get_num_bytes_of_data_type").require(
        isinstance(dtype, DataType), "dtype", dtype, "a DataType", TypeError
    )
    return dtypes.BY_NAME[dtype.name.lower()].itemsize


def get_version() -> str:
    """Three lines, of which the first gives the release of Paddle that is followed."""
    return f"version: {version.full_version}\ncommit: {version.commit[:7]}\nbranch: HEAD\n"


def get_trt_compile_version() -> tuple[int, int, int]:
    """Zeros, which stand for no TensorRT."""
    return 0, 0, 0


def get_trt_runtime_version() -> tuple[int, int, int]:
    """Zeros, which stand for no TensorRT."""
    return 0, 0, 0


def convert_to_mixed_precision(
    model_file: str, params_file: str, mixed_model_file: str, mixed_params_file: str, mixed_precision: PrecisionType,
    backend: PlaceType, keep_io_types: bool = True, black_list: set[str] = set(), **kwargs: Any,  # noqa: B006
) -> None:  # fmt: skip
    """Not available: it prepares a model for accelerators."""
    raise NotImplementedError(
        "convert_to_mixed_precision is not available: the predictor runs a model in the dtypes that it was saved with. "
        "Give it the float32 model."
    )


def _get_phi_kernel_name(op_type: str, /) -> str:
    """The name that a legacy op has in PIR, or its own if it has no twin there."""
    from sampan._op_names.pir.rows import all_rows

    return next((row.name.rstrip("_") for row in all_rows() if row.type == op_type), op_type)
