"""Element types. There is one object per type, so they compare by identity."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

BY_NAME: dict[str, DType] = {}
BY_NUMPY: dict[np.dtype[Any], DType] = {}
_NUMBERS = {
    "bool": 1, "uint8": 2, "int8": 3, "int16": 5, "int32": 7, "int64": 9, "float32": 10, "float64": 11, "complex64": 12,
    "complex128": 13, "float16": 15, "bfloat16": 16,
}  # fmt: skip


class DType:
    """`kind` is b (boolean), i (signed), u (unsigned), f (floating) or c (complex)."""

    __slots__ = ("inexact", "itemsize", "kind", "label", "numpy")

    def __init__(self, numpy: Any, kind: str) -> None:
        self.numpy: np.dtype[Any] = np.dtype(numpy)
        self.label = self.numpy.name
        self.kind = kind
        self.itemsize = self.numpy.itemsize
        self.inexact = kind in "fc"
        BY_NAME[self.label] = BY_NUMPY[self.numpy] = self
        setattr(DType, self.name, self)  # as in DataType.FLOAT32

    @property
    def name(self) -> str:
        return self.label.upper()

    @property
    def value(self) -> int:
        """The number that Paddle's enumeration gives this type."""
        return _NUMBERS[self.label]

    def __repr__(self) -> str:
        return f"paddle.{self.label}"

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.label,)


def named(label: str) -> DType:
    return BY_NAME[label]


bool_ = DType(np.bool_, "b")
uint8 = DType(np.uint8, "u")
int8 = DType(np.int8, "i")
int16 = DType(np.int16, "i")
int32 = DType(np.int32, "i")
int64 = DType(np.int64, "i")
float16 = DType(np.float16, "f")
bfloat16 = DType(ml_dtypes.bfloat16, "f")
float32 = DType(np.float32, "f")
float64 = DType(np.float64, "f")
complex64 = DType(np.complex64, "c")
complex128 = DType(np.complex128, "c")

BOOL = frozenset({bool_})
INDICES = frozenset({int32, int64})
INTEGERS = INDICES | {uint8, int8, int16}
HALVES = frozenset({float16, bfloat16})
FLOATS = HALVES | {float32, float64}
COMPLEX = frozenset({complex64, complex128})
INEXACT = FLOATS | COMPLEX
REALS = INTEGERS | FLOATS
NUMBERS = REALS | COMPLEX
ALL = NUMBERS | BOOL
