"""Numbers that only a run will tell, which the library's own code computes with as if they were Python's.

Arithmetic makes a new one, whose ops are written when a lowering first needs it. Nothing turns one into an `int`, so
code that needs the real number stops with NotKnownYet. Checks of arguments pass, since each counts as positive,
unless the library itself has subtracted to get it.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from sampan._engine.core import dtypes, errors
from sampan._engine.core.dtypes import DType
from sampan._engine.core.modes import mode
from sampan._engine.core.op import Op
from sampan._engine.core.tensor import scalar
from sampan._engine.core.types import UNKNOWN, Pending, TensorType
from sampan._engine.ops import arithmetic
from sampan._engine.ops.basic import cast

_LARGEST = (1 << 31) - 1


class _Comparing(threading.local):
    strictly = False


_comparing = _Comparing()


@contextlib.contextmanager
def comparing(*, strictly: bool) -> Iterator[None]:
    """Strictly, an extent equals only itself. Otherwise it equals `UNKNOWN` and any other, as in a Program."""
    previous, _comparing.strictly = _comparing.strictly, strictly
    try:
        yield
    finally:
        _comparing.strictly = previous


def attempted(function: Callable[[], Any]) -> Any:
    """Strictly first, where no shortcut for equal shapes is taken. A check that two shapes agree fails that way."""
    try:
        with comparing(strictly=True):
            return function()
    except (TypeError, ValueError, AssertionError, IndexError, RuntimeError) as error:
        if isinstance(error, NotImplementedError):
            raise
    with comparing(strictly=False):
        return function()


def as_tensor(number: Any, dtype: DType) -> Any:
    return number.tensor(dtype) if isinstance(number, Extent) else scalar(number, dtype)


def _dtype_of(number: Any) -> DType:
    if isinstance(number, Extent):
        return number.dtype
    return dtypes.float64 if isinstance(number, float) else dtypes.int32 if abs(number) <= _LARGEST else dtypes.int64


def is_natural(number: Any) -> bool:
    """Whether it is certain not to be negative."""
    return number.natural if isinstance(number, Extent) else bool(number >= 0)


def combined(op: Op, a: Any, b: Any, *, fraction: bool = False) -> Any:
    a, b = (n.item() if isinstance(n, np.generic) else n for n in (a, b))
    if not (isinstance(a, Extent | int | float) and isinstance(b, Extent | int | float)):
        return NotImplemented
    kinds = {_dtype_of(a), _dtype_of(b)}
    dtype = dtypes.int32 if kinds == {dtypes.int32} else dtypes.int64
    dtype = dtypes.float64 if fraction or any(kind.inexact for kind in kinds) else dtype
    natural = is_natural(b) and (op is arithmetic.remainder or (is_natural(a) and op is not arithmetic.subtract))
    result = Extent(lambda: op(as_tensor(a, dtype), as_tensor(b, dtype)), dtype, natural)
    result.is_remainder = op is arithmetic.remainder
    doubts = op is arithmetic.subtract or any(n.is_difference if isinstance(n, Extent) else n < 0 for n in (a, b))
    result.is_difference = doubts and not result.is_remainder
    return result


def _operators(
    op: Op, neutral: int | None = None, *, commutes: bool = False, fraction: bool = False
) -> tuple[Any, Any]:
    def forward(self: Extent, other: Any) -> Any:
        return self if type(other) is int and other == neutral else combined(op, self, other, fraction=fraction)

    return forward, forward if commutes else lambda self, other: combined(op, other, self, fraction=fraction)


class Extent(Pending):
    """An extent, a number that was computed from some, or the value of a tensor that was given in a number's place."""

    is_remainder = is_difference = False  # the two kinds that may well not be positive

    def __init__(self, build: Callable[[], Any], dtype: DType = dtypes.int32, natural: bool = True) -> None:
        self._build, self.dtype, self.natural = build, dtype, natural
        self._built: dict[DType, Any] = {}

    def tensor(self, dtype: DType | None = None) -> Any:
        """As a 0-D tensor of the block that is being written."""
        exporter: Any = mode.tracer
        dtype = dtype or self.dtype
        if dtype not in self._built or not exporter.writer.sees(self._built[dtype]):
            made = self._build() if dtype is self.dtype else cast(self.tensor(), dtype=dtype)
            self._built[dtype] = exporter.value(made)
        return exporter.handle(self._built[dtype])

    def trusted(self) -> Extent:
        """The same number as an argument, which a call may take to be valid."""
        return Extent(self.tensor, self.dtype, self.natural) if self.is_remainder or self.is_difference else self

    def broadcast(self, other: Any) -> Any:
        if other is self or not isinstance(other, Extent):
            return self if other is self or other in (1, UNKNOWN) else other
        least = combined(arithmetic.minimum, combined(arithmetic.minimum, self, other), 1)  # 0 against 1 gives 0
        return combined(arithmetic.maximum, self, other) * least

    __add__, __radd__ = _operators(arithmetic.add, 0, commutes=True)
    __sub__, __rsub__ = _operators(arithmetic.subtract, 0)
    __mul__, __rmul__ = _operators(arithmetic.multiply, 1, commutes=True)
    __floordiv__, __rfloordiv__ = _operators(arithmetic.floor_divide, 1)
    __mod__, __rmod__ = _operators(arithmetic.remainder)
    __truediv__, __rtruediv__ = _operators(arithmetic.divide, fraction=True)
    __pow__, __rpow__ = _operators(arithmetic.power, fraction=True)

    def __neg__(self) -> Any:
        return 0 - self

    def __floor__(self) -> Extent:
        if not self.dtype.inexact:
            return self
        return Extent(lambda: cast(arithmetic.floor(self.tensor()), dtype=dtypes.int32), natural=self.natural)

    def __ceil__(self) -> Any:
        return -(-self).__floor__()

    def __eq__(self, other: object) -> bool:
        if other is self or _comparing.strictly:
            return other is self
        return isinstance(other, Extent) or (isinstance(other, int) and other == UNKNOWN)

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        if self.is_difference or (self.is_remainder and _comparing.strictly):
            self.__index__()
        return not self.is_remainder  # a check that an extent divides evenly is left to the run

    def _exceeds(self, other: Any, *, or_equals: bool) -> bool:
        if other is self:
            return or_equals
        if isinstance(other, int | float) and not self.is_difference:
            if other <= 0 or (or_equals and other == 1 and not self.dtype.inexact):
                return True
            if other >= _LARGEST:
                return False
        return self.__index__()

    def __gt__(self, other: Any) -> bool:
        return self._exceeds(other, or_equals=False)

    def __ge__(self, other: Any) -> bool:
        return self._exceeds(other, or_equals=True)

    def __lt__(self, other: Any) -> bool:
        return not self >= other

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __index__(self) -> NoReturn:
        raise errors.NotKnownYet("it needs an extent or a value that only a run will tell.")

    __int__ = __float__ = __index__

    def __repr__(self) -> str:
        return "-1"


def is_pending(value: Any) -> bool:
    """Whether an attribute holds an extent, at any depth."""
    return any(map(is_pending, value)) if isinstance(value, tuple | list) else isinstance(value, Extent)


def erased(type_: Any) -> Any:
    """A type as the ops' own rules take it."""
    if type_ is None or type_.size != UNKNOWN:
        return type_ and type_.abstract()
    return TensorType(tuple(UNKNOWN if isinstance(n, Extent) else n for n in type_.shape), type_.dtype)
