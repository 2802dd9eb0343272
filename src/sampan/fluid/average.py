"""A running mean, kept in Python."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._checks import Arguments

__all__ = ["WeightedAverage"]


class WeightedAverage:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.numerator: Any = None
        self.denominator: Any = None

    def add(self, value: Any, weight: Any) -> None:
        check, numeric = Arguments("WeightedAverage.add").require, (int, float, np.number, np.ndarray)
        check(isinstance(value, numeric), "value", value, "a number or an array")
        check(isinstance(weight, numeric) and np.size(weight) == 1, "weight", weight, "a number")
        before = (0, 0) if self.denominator is None else (self.numerator, self.denominator)
        self.numerator, self.denominator = before[0] + value * weight, before[1] + weight

    def eval(self) -> Any:
        if self.denominator is None:
            raise ValueError("WeightedAverage.eval: nothing has been added yet.")
        return self.numerator / self.denominator
