"""The ways to name an element type, and the default one."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from sampan._engine.core import dtypes
from sampan._engine.core.dtypes import DType

DTypeLike: TypeAlias = "DType | str | type | np.dtype[Any]"

# Paddle spells bfloat16 as uint16 wherever NumPy is involved.
_BY_SPELLING: dict[str, DType] = {**dtypes.BY_NAME, "uint16": dtypes.bfloat16}


class Unheld:
    """A dtype of Paddle's that libraries list in their tables, but that no tensor here can have."""

    def __init__(self, label: str) -> None:
        self.label, self.name = label, label.upper()

    def __repr__(self) -> str:
        return f"paddle.{self.label}"


class default:
    dtype: DType = dtypes.float32


def as_dtype(call: str, dtype: DTypeLike | None, otherwise: DType | None = None) -> DType:
    """The element type that `dtype` names. None means `otherwise`, or failing that the default dtype."""
    if isinstance(dtype, DType):
        return dtype
    if dtype is None:
        return otherwise or default.dtype
    try:
        return _BY_SPELLING[dtype if isinstance(dtype, str) and dtype in _BY_SPELLING else np.dtype(dtype).name]
    except (KeyError, TypeError, ValueError):
        if isinstance(dtype, Unheld):
            raise NotImplementedError(f"{call}: no tensor holds {dtype.label}. (Unimplemented)") from None
        raise TypeError(
            f"{call}: data type {dtype!r} not understood. Use one of: {', '.join(dtypes.BY_NAME)}. (InvalidType)"
        ) from None


def complex_of(dtype: DType) -> DType:
    """The complex type with the precision of `dtype`."""
    return dtypes.complex128 if dtype in (dtypes.float64, dtypes.complex128) else dtypes.complex64


def get_default_dtype() -> str:
    """The name of the dtype that new floating-point tensors get."""
    return default.dtype.label


def set_default_dtype(d: DTypeLike) -> None:
    """Sets the dtype that new floating-point tensors get."""
    dtype = as_dtype("set_default_dtype", d)
    if d is None or dtype.kind != "f":
        raise TypeError(f"set_default_dtype: the dtype must be float16, bfloat16, float32 or float64, not {d!r}.")
    default.dtype = dtype
