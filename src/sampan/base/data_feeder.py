"""The checks that libraries' own ops make of their arguments. As in Paddle, only a Program makes them."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from sampan._engine.core import dtypes
from sampan.framework._dtypes import DTypeLike, as_dtype
from sampan.framework._mode import in_dynamic_mode, static_builder
from sampan.tensor import Tensor

__all__ = ["check_dtype", "check_type", "check_variable_and_dtype", "convert_dtype"]


def convert_dtype(dtype: DTypeLike) -> str:
    """A dtype's name as NumPy knows it, so "uint16" for bfloat16."""
    if dtype is None:
        raise TypeError("convert_dtype: dtype must be a dtype or its name, but got None.")
    found = as_dtype("convert_dtype", dtype)
    return "uint16" if found is dtypes.bfloat16 else found.label


def check_type(input: Any, input_name: str, expected_type: Any, op_name: str, extra_message: str = "") -> None:
    """Raises TypeError unless `input` is of an expected type."""
    if not (static_builder() is None or isinstance(input, expected_type)):
        raise TypeError(f"{op_name}: {input_name} must be {expected_type}, but is {type(input)}. {extra_message}")


def check_dtype(
    input_dtype: DTypeLike, input_name: str, expected_dtype: Collection[str], op_name: str, extra_message: str = ""
) -> None:
    """Raises TypeError unless the dtype has one of the expected names."""
    if not in_dynamic_mode() and (name := convert_dtype(input_dtype)) not in expected_dtype:
        raise TypeError(
            f"{op_name}: the dtype of {input_name} must be {expected_dtype}, but is {name}. {extra_message}"
        )


def check_variable_and_dtype(
    input: Any, input_name: str, expected_dtype: Collection[str], op_name: str, extra_message: str = ""
) -> None:
    """Raises TypeError unless `input` is a variable of an expected dtype."""
    check_type(input, input_name, Tensor, op_name, extra_message)
    check_dtype(input.dtype, input_name, expected_dtype, op_name, extra_message)
