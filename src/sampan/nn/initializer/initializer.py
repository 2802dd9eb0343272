"""What all initializers share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import devices, dtypes, tape
from sampan._engine.core.tensor import from_array
from sampan.nn._parameter import EagerParamBase
from sampan.nn.initializer.lazy_init import lazy_init_helper
from sampan.tensor import Tensor
from sampan.tensor._arguments import check_tensor
from sampan.tensor._calling import deferrable

__all__ = ["Initializer", "calculate_gain"]


class Initializer:
    """Calling one with a tensor fills that tensor in place. A subclass overrides `forward`."""

    def __call__(self, param: Tensor, block: Any = None) -> None:
        check_tensor(type(self).__name__, "param", param)
        if lazy_init_helper().state and isinstance(param, EagerParamBase):
            param.set_init_func(self.forward)
            return
        with tape.recording(False), devices.at(param._type.device):
            self.forward(param, block)

    def forward(self, param: Tensor, block: Any = None) -> None:
        ops.assign(param, self._initial(param._type.shape, param.dtype))

    @deferrable
    def _initial(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Any:
        values = self._values(shape, dtype)
        if isinstance(values, np.ndarray):
            values = from_array(values.astype(dtype.numpy))
        return values if values.dtype is dtype else ops.cast(values, dtype=dtype)

    def _values(self, shape: tuple[int, ...], dtype: dtypes.DType) -> Any:
        """A tensor or an array, of any dtype, that broadcasts to `shape`."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(param, block).")

    def _compute_fans(self, var: Any) -> tuple[int, int]:
        return _fans(tuple(var.shape))


def _fans(shape: tuple[int, ...]) -> tuple[int, int]:
    """Inputs and outputs per unit. A matrix is [in, out], but a convolution's filter is [out, in, ...]."""
    if len(shape) <= 2:
        return (shape[0], shape[-1]) if shape else (1, 1)
    window = math.prod(shape[2:])
    return shape[1] * window, shape[0] * window


_global_initializers: list[Initializer | None] = [None, None]  # of weights, of biases


def set_global_initializer(weight_init: Initializer | None, bias_init: Initializer | None = None) -> None:
    """Overrides every layer's own default, but not a ParamAttr's initializer. None undoes it."""
    check = Arguments("set_global_initializer")
    for name, value in (("weight_init", weight_init), ("bias_init", bias_init)):
        check.require(isinstance(value, Initializer | None), name, value, "an Initializer or None", TypeError)
    _global_initializers[:] = weight_init, bias_init


_LINEAR = [form.format(rank) for rank in "123" for form in ("conv{}d", "conv{}d_transpose", "conv_transpose{}d")]
_GAINS = dict.fromkeys(["sigmoid", "linear", *_LINEAR], 1) | {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor by which to scale weights that feed `nonlinearity`. `param` is leaky_relu's slope."""
    check = Arguments("calculate_gain")
    check.require(isinstance(param, int | float | None), "param", param, "a number or None", AssertionError)
    check.choice("nonlinearity", nonlinearity, *_GAINS, "leaky_relu")
    return _GAINS.get(nonlinearity) or math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
