"""Rectified Adam (Liu and others, 2020)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sampan._engine.core.tensor import Tensor
from sampan._engine.ops import updates
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.adam import _WithSchedule
from sampan.optimizer.lr import LRScheduler
from sampan.regularizer import WeightDecayRegularizer

__all__ = ["RAdam"]


class RAdam(_WithSchedule):
    """Adam that starts with plain momentum steps, and phases in the second moment as its variance falls."""

    type = "radam"
    _op = updates.radam
    _uniform = ("beta1_pow", "beta2_pow", "rho")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Iterable[Any] | None = None,
        weight_decay: float | WeightDecayRegularizer | None = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        self._set_betas(learning_rate, beta1, beta2, epsilon)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
