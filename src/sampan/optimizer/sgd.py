"""Stochastic gradient descent."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sampan._engine.ops import updates
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.lr import LRScheduler
from sampan.optimizer.optimizer import Optimizer, _Group
from sampan.regularizer import WeightDecayRegularizer

__all__ = ["SGD"]


class SGD(Optimizer):
    """`weight -= rate * gradient`."""

    type = "sgd"
    _op = updates.sgd

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        parameters: Iterable[Any] | None = None,
        weight_decay: float | WeightDecayRegularizer | None = None,
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        self._require_given(ValueError, learning_rate=learning_rate)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._multi_precision = multi_precision

    def _skips_absent_rows(self, group: _Group, penalized: bool) -> bool:
        return not penalized
