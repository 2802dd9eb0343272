"""Gradient descent with momentum."""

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

__all__ = ["Momentum"]


class Momentum(Optimizer):
    """`velocity = momentum * velocity + rescale_grad * gradient`, then `weight -= rate * velocity`.

    With `use_nesterov` the step is along `gradient + momentum * velocity`. `use_multi_tensor` is a tuning hint.
    """

    type = "momentum"
    _op = updates.momentum

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        momentum: float = 0.9,
        parameters: Iterable[Any] | None = None,
        use_nesterov: bool = False,
        weight_decay: float | WeightDecayRegularizer | None = None,
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        self._require_given(ValueError, learning_rate=learning_rate, momentum=momentum)
        Arguments(self).number("momentum", momentum)
        Arguments(self).number("rescale_grad", rescale_grad)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._momentum, self._use_nesterov, self._rescale_grad = momentum, use_nesterov, rescale_grad
        self._multi_precision = multi_precision

    def _adopt_decay(self, group: dict[str, Any]) -> None:
        if group.get("weight_decay", 0) is None:  # Paddle's other optimizers take None to mean their own decay
            group["weight_decay"] = 0.0
        super()._adopt_decay(group)

    def _attrs(self, group: _Group) -> Attrs:
        return (
            ("mu", float(group.get("momentum", self._momentum))),
            ("nesterov", bool(group.get("use_nesterov", self._use_nesterov))),
            ("rescale", float(group.get("rescale_grad", self._rescale_grad))),
        )

    def _operands(self, param: Any, group: _Group) -> Sequence[Any]:
        return [self._add_accumulator("velocity", param)]
