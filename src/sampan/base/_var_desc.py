"""The declaration of one variable of a Program."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from sampan._engine.core import dtypes
from sampan._engine.core.types import UNKNOWN, TensorType
from sampan.tensor._arguments import as_dtype

if TYPE_CHECKING:
    from sampan.base._variable import Variable


def declared_shape(shape: Iterable[int | None] | None) -> tuple[int, ...] | None:
    return None if shape is None else tuple(UNKNOWN if n is None or n < 0 else int(n) for n in shape)


class VarDesc:
    """A variable, seen through methods. Changing one changes the other."""

    class VarType:
        """The dtypes by their legacy names, and the kinds of variable. Only tensors and their arrays occur here."""

        BOOL, UINT8, INT8, INT16 = dtypes.bool_, dtypes.uint8, dtypes.int8, dtypes.int16
        INT32, INT64, COMPLEX64, COMPLEX128 = dtypes.int32, dtypes.int64, dtypes.complex64, dtypes.complex128
        FP16, BF16, FP32, FP64 = dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64
        DENSE_TENSOR = LOD_TENSOR = 7
        DENSE_TENSOR_ARRAY = LOD_TENSOR_ARRAY = 13
        SELECTED_ROWS, FEED_MINIBATCH, FETCH_LIST, STEP_SCOPES, READER, RAW = 8, 9, 10, 11, 15, 17

    def __init__(self, variable: Variable) -> None:
        self._variable = variable

    def _retype(self, shape: Any, dtype: Any) -> None:
        self._variable._type = TensorType(shape, dtype)
        self._variable.block.program._edited()

    def name(self) -> str:
        return self._variable.name

    def type(self) -> Any:
        return self._variable.type

    def shape(self) -> list[int]:
        return list(self._variable.shape)

    def set_shape(self, shape: Iterable[int]) -> None:
        self._retype(declared_shape(shape), self.dtype())

    def dtype(self) -> Any:
        return self._variable.dtype

    def set_dtype(self, dtype: Any) -> None:
        self._retype(self._variable._type.shape, as_dtype("set_dtype", dtype))

    def persistable(self) -> bool:
        return self._variable.persistable

    def set_persistable(self, persistable: bool) -> None:
        self._variable.persistable = persistable

    def stop_gradient(self) -> bool:
        return self._variable.stop_gradient

    def set_stop_gradient(self, stop_gradient: bool) -> None:
        self._variable.stop_gradient = stop_gradient

    def need_check_feed(self) -> bool:
        return self._variable.need_check_feed
