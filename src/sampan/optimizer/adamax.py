"""Adamax (Kingma and Ba, 2015)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from sampan._engine.core.tensor import Tensor
from sampan._engine.ops import updates
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.adam import _WithBetas
from sampan.optimizer.lr import LRScheduler
from sampan.optimizer.optimizer import _Group
from sampan.regularizer import WeightDecayRegularizer

__all__ = ["Adamax"]


class Adamax(_WithBetas):
    """Adam that divides by a fading maximum of the gradient's magnitude."""

    type = "adamax"
    _op = updates.adamax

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

    def _operands(self, param: Any, group: _Group) -> Sequence[Any]:
        return [*self._moments(param, "moment", "inf_norm"), *self._powers(param, group, "beta1")]
