"""Adadelta (Zeiler, 2012)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from sampan._engine.core.op import Attrs
from sampan._engine.ops import updates
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.lr import LRScheduler
from sampan.optimizer.optimizer import Optimizer, _Group
from sampan.regularizer import WeightDecayRegularizer

__all__ = ["Adadelta"]


class Adadelta(Optimizer):
    """Scales the gradient by the running root mean square of past steps, over that of past gradients."""

    type = "adadelta"
    _op = updates.adadelta

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Iterable[Any] | None = None,
        weight_decay: float | WeightDecayRegularizer | None = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        self._require_given(ValueError, learning_rate=learning_rate, epsilon=epsilon, rho=rho)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._epsilon, self._rho = epsilon, rho

    def _attrs(self, group: _Group) -> Attrs:
        return ("rho", float(group.get("rho", self._rho))), ("epsilon", float(group.get("epsilon", self._epsilon)))

    def _operands(self, param: Any, group: _Group) -> Sequence[Any]:
        return [self._add_accumulator(f"_avg_squared_{kind}", param) for kind in ("grad", "update")]
