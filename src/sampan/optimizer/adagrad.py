"""Adagrad (Duchi, Hazan and Singer, 2011)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core.op import Attrs
from sampan._engine.ops import updates
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.lr import LRScheduler
from sampan.optimizer.optimizer import Optimizer, _Group
from sampan.regularizer import WeightDecayRegularizer

__all__ = ["Adagrad"]


class Adagrad(Optimizer):
    """Divides the gradient by the root of the sum of its squares so far."""

    type = "adagrad"
    _op = updates.adagrad

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        epsilon: float = 1e-6,
        parameters: Iterable[Any] | None = None,
        weight_decay: float | WeightDecayRegularizer | None = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        self._require_given(AssertionError, learning_rate=learning_rate, epsilon=epsilon)
        Arguments(self).non_negative("initial_accumulator_value", initial_accumulator_value)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._epsilon, self.initial_accumulator_value = epsilon, initial_accumulator_value

    def _attrs(self, group: _Group) -> Attrs:
        return (("epsilon", float(group.get("epsilon", self._epsilon))),)

    def _operands(self, param: Any, group: _Group) -> Sequence[Any]:
        start = group.get("initial_accumulator_value", self.initial_accumulator_value)
        return [self._add_accumulator("moment", param, fill_value=start)]

    def _skips_absent_rows(self, group: _Group, penalized: bool) -> bool:
        return not penalized
