"""What an optimizer remembers about one parameter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan._engine import ops
from sampan._engine.core import dtypes, tape, views
from sampan._engine.core.dtypes import DType
from sampan._engine.core.tensor import from_array, scalar_on
from sampan._engine.core.types import TensorType, memory_order
from sampan._engine.ops.filling import fill
from sampan.framework._mode import static_builder
from sampan.tensor._moving import rehouse
from sampan.utils import unique_name

MASTER_SUFFIX = "_fp32_master_0"


def working_dtype(param: Any) -> DType:
    return dtypes.float64 if param.dtype is dtypes.float64 else dtypes.float32


def _declared(kind: str, param: Any, dtype: DType, initial: Any, shape: Sequence[int] | None) -> Any:
    """In static mode, a variable for part of a parameter's state, which the startup program fills."""
    if (builder := static_builder()) is None:
        return None
    name = unique_name.generate(f"{param.name}_{kind}")
    return builder.state(name, param.shape if shape is None else shape, dtype, initial, belong_to_optimizer=True)


def lasting(name: str, value: float, dtype: DType) -> Any:
    """A number that belongs to no one parameter, in shape [1]. In static mode the startup program fills it."""
    if (builder := static_builder()) is None:
        return from_array(np.full([1], value, dtype.numpy))
    return builder.state(unique_name.generate(name), [1], dtype, value, belong_to_optimizer=True)


class State:
    """A parameter's accumulators by kind and, for mixed precision, its float32 master weight."""

    def __init__(self, param: Any, multi_precision: bool) -> None:
        self.accumulators: dict[str, Any] = {}
        self.master: Any = None
        if multi_precision and param.dtype in dtypes.HALVES:
            with tape.recording(False):
                self.master = _declared("fp32_master", param, dtypes.float32, param, None)
                if self.master is None:
                    self.master = ops.cast(param, dtype=dtypes.float32)
        # Kept ready for the update op, for as long as the parameter's type and layout are `fitted`.
        self.fitted: TensorType | None = None
        self.dtype = working_dtype(param)
        self.operands: tuple[Any, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"fitted": None}

    def add(self, kind: str, param: Any, dtype: DType, value: float, shape: Sequence[int] | None) -> Any:
        self.fitted = None
        if (variable := _declared(kind, param, dtype, value, shape)) is not None:
            return self.accumulators.setdefault(kind, variable)
        if (device := param._type.device) is not None:
            extents = param._type.shape if shape is None else tuple(shape)
            self.accumulators[kind] = fill(scalar_on(value, dtype, device), shape=extents)
            return self.accumulators[kind]
        # full_like follows the parameter's physical order.
        array = np.full_like(param._read(), value, dtype.numpy) if shape is None else np.full(shape, value, dtype.numpy)
        self.accumulators[kind] = from_array(array, None)
        return self.accumulators[kind]

    def fit(self, param: Any, operands: Sequence[Any]) -> None:
        """Gives the state the parameter's device and layout, so that an update reads all of them in one order."""
        type_ = param._type
        for tensor in (self.master, *self.accumulators.values()):
            if tensor is not None:
                rehouse(tensor, type_.device)
            if tensor is not None and tensor._type.shape == type_.shape and tensor._type.strides != type_.strides:
                views.prefer_order(tensor, memory_order(type_.strides))
        self.fitted, self.dtype, self.operands = type_, working_dtype(param), tuple(operands)
