"""RMSProp (Tieleman and Hinton, 2012)."""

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

__all__ = ["RMSProp"]


class RMSProp(Optimizer):
    """Divides the gradient by the root of a running mean of its square or, if `centered`, of its variance."""

    type = "rmsprop"
    _op = updates.rmsprop

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Iterable[Any] | None = None,
        weight_decay: float | WeightDecayRegularizer | None = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        self._require_given(ValueError, learning_rate=learning_rate)
        for label, value in (("rho", rho), ("epsilon", epsilon), ("momentum", momentum)):
            Arguments(self).require(value is not None and value >= 0, label, value, "zero or more")
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._rho, self._epsilon, self._momentum, self._centered = rho, epsilon, momentum, centered

    def _attrs(self, group: _Group) -> Attrs:
        return (
            ("rho", float(group.get("rho", self._rho))),
            ("epsilon", float(group.get("epsilon", self._epsilon))),
            ("mu", float(group.get("momentum", self._momentum))),
        )

    def _operands(self, param: Any, group: _Group) -> Sequence[Any]:
        # Paddle's checkpoints hold the mean gradient even where it is never used.
        velocity, square, mean = (
            self._add_accumulator(name, param) for name in ("momentum", "mean_square", "mean_grad")
        )
        return [velocity, square, mean if group.get("centered", self._centered) else None]
