"""Adam with Nesterov's momentum (Dozat, 2016)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core.op import Attrs
from sampan._engine.core.tensor import Tensor
from sampan._engine.ops import updates
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.adam import _WithSchedule
from sampan.optimizer.lr import LRScheduler
from sampan.optimizer.optimizer import _Group
from sampan.regularizer import WeightDecayRegularizer

__all__ = ["NAdam"]


class NAdam(_WithSchedule):
    """Adam that steps along the next step's momentum. That starts at half of `beta1` and rises by `momentum_decay`."""

    type = "nadam"
    _op = updates.nadam
    _uniform = ("momentum_decay_pow", "beta2_pow", "mu_product")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.002,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        momentum_decay: float = 0.004,
        parameters: Iterable[Any] | None = None,
        weight_decay: float | WeightDecayRegularizer | None = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        self._set_betas(learning_rate, beta1, beta2, epsilon)
        Arguments(self).non_negative("momentum_decay", momentum_decay)
        self._momentum_decay = momentum_decay
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)

    def _attrs(self, group: _Group) -> Attrs:
        return (*super()._attrs(group), ("momentum_decay", float(group.get("momentum_decay", self._momentum_decay))))
