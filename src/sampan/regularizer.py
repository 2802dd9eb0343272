"""Penalties on the size of weights, for an optimizer's `weight_decay` or a ParamAttr's `regularizer`."""

from __future__ import annotations

from typing import Any

from sampan._checks import Arguments
from sampan._engine.ops.arithmetic import sign

__all__ = ["L1Decay", "L2Decay"]


class WeightDecayRegularizer:
    """A subclass defines `__call__`, which returns the term to add to a parameter's gradient."""

    def __init__(self) -> None:
        pass

    def __call__(self, param: Any, grad: Any, block: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(param, grad, block).")


class _Decay(WeightDecayRegularizer):
    def __init__(self, coeff: float = 0.0) -> None:
        Arguments(self).require(coeff is not None, "coeff", coeff, "a number", AssertionError)
        self._coeff = float(coeff)

    def __str__(self) -> str:
        return f"{type(self).__name__}, coeff={self._coeff:f}"


class L1Decay(_Decay):
    """Adds `coeff * sign(weight)` to the gradient, which drives weights to zero."""

    def __call__(self, param: Any, grad: Any, block: Any) -> Any:
        return sign(param) * self._coeff


class L2Decay(_Decay):
    """Adds `coeff * weight` to the gradient. A number given as `weight_decay` means this."""

    def __call__(self, param: Any, grad: Any, block: Any) -> Any:
        return param * self._coeff
