"""Element types and their limits."""

from __future__ import annotations

import builtins as _builtins
import math as _math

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
from sampan.framework._dtypes import Unheld as _Unheld
from sampan.framework._dtypes import as_dtype as _as_dtype

__all__ = [
    "bfloat16", "bool", "cdouble", "cfloat", "complex64", "complex128", "double", "dtype", "finfo", "float",
    "float8_e4m3fn", "float8_e5m2", "float16", "float32", "float64", "half", "iinfo", "int8", "int16", "int32", "int64",
    "pstring", "raw", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip

half, float, double, cfloat, cdouble = float16, float32, float64, complex64, complex128
short, int, long = int16, int32, int64  # as in Paddle, `import *` leaves these out
uint16, uint32, uint64 = _Unheld("uint16"), _Unheld("uint32"), _Unheld("uint64")
float8_e4m3fn, float8_e5m2 = _Unheld("float8_e4m3fn"), _Unheld("float8_e5m2")
pstring, raw = _Unheld("pstring"), _Unheld("raw")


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

    def __init__(self, dtype: _DTypeLike | _Unheld) -> None:
        if isinstance(dtype, _Unheld) and dtype in (float8_e4m3fn, float8_e5m2):
            limits = _ml_dtypes.finfo(getattr(_ml_dtypes, dtype.label))
        elif (kind := _as_dtype("finfo", dtype)).inexact:  # type: ignore[arg-type]
            limits = _ml_dtypes.finfo(kind.numpy)
        else:
            raise _errors.invalid_argument("finfo", f"{kind.label} is not a floating-point dtype. See iinfo.")
        self.min, self.max, self.eps, self.tiny = map(
            _builtins.float, (limits.min, limits.max, limits.eps, limits.tiny)
        )
        self.resolution, self.smallest_normal = 10.0 ** _math.ceil(_math.log10(self.eps)), self.tiny
        self.bits, self.dtype = _builtins.int(limits.bits), limits.dtype.name

    def __repr__(self) -> str:
        names = ("min", "max", "eps", "resolution", "smallest_normal", "tiny")
        limits = ", ".join(f"{name}={getattr(self, name):g}" for name in names)
        return f"paddle.finfo({limits}, bits={self.bits}, dtype={self.dtype})"
