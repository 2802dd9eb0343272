"""Element types and their limits."""

from __future__ import annotations

import ml_dtypes as _ml_dtypes
import numpy as _np

from sampan._engine.core import dtypes as _dtypes
from sampan._engine.core import errors as _errors
from sampan._engine.core.dtypes import DType as dtype
from sampan._engine.core.dtypes import (
    bfloat16,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
)
from sampan._engine.core.dtypes import bool_ as bool
from sampan.framework._dtypes import DTypeLike as _DTypeLike
from sampan.framework._dtypes import as_dtype as _as_dtype

__all__ = [
    "bfloat16", "bool", "complex64", "complex128", "dtype", "finfo", "float16", "float32", "float64", "iinfo", "int8",
    "int16", "int32", "int64", "uint8",
]  # fmt: skip


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, dtype: _DTypeLike) -> None:
        kind = _as_dtype("iinfo", dtype)
        if kind not in _dtypes.INTEGERS:
            raise _errors.invalid_argument("iinfo", f"{kind.label} is not an integer dtype. See finfo.")
        limits = _np.iinfo(kind.numpy)
        self.min, self.max, self.bits, self.dtype = limits.min, limits.max, limits.bits, kind.label

    def __repr__(self) -> str:
        return f"paddle.iinfo(min={self.min}, max={self.max}, bits={self.bits}, dtype={self.dtype})"


class finfo:
    """The limits of a floating-point dtype, or of the parts of a complex one."""

    def __init__(self, dtype: _DTypeLike) -> None:
        kind = _as_dtype("finfo", dtype)
        if not kind.inexact:
            raise _errors.invalid_argument("finfo", f"{kind.label} is not a floating-point dtype. See iinfo.")
        limits = _ml_dtypes.finfo(kind.numpy)
        self.min, self.max, self.eps = float(limits.min), float(limits.max), float(limits.eps)
        self.resolution = 10.0 ** -int(limits.precision)
        self.smallest_normal = self.tiny = float(limits.tiny)
        self.bits, self.dtype = int(limits.bits), limits.dtype.name

    def __repr__(self) -> str:
        names = ("min", "max", "eps", "resolution", "smallest_normal", "tiny")
        limits = ", ".join(f"{name}={getattr(self, name):g}" for name in names)
        return f"paddle.finfo({limits}, bits={self.bits}, dtype={self.dtype})"
