"""LAMB (You and others, 2020)."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sampan._engine.core import dtypes
from sampan._engine.core.op import Attrs
from sampan._engine.core.tensor import Tensor, scalar
from sampan._engine.ops import updates
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.adam import _WithBetas
from sampan.optimizer.lr import LRScheduler
from sampan.optimizer.optimizer import _Adjuster, _Group

__all__ = ["Lamb"]

_DECAY = updates.lamb.inputs.index("decay")


class Lamb(_WithBetas):
    """Adam with decoupled decay, whose step for each parameter has `learning_rate` times that parameter's norm.

    A parameter that `exclude_from_weight_decay_fn` is true of takes a plain Adam step, unless `always_adapt`.
    """

    type = "lamb"
    _op = updates.lamb

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-6,
        parameters: Iterable[Any] | None = None,
        grad_clip: ClipGradBase | None = None,
        exclude_from_weight_decay_fn: Callable[[Any], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        self._set_betas(learning_rate, beta1, beta2, epsilon)
        self._lamb_weight_decay, self._exclude_from_weight_decay_fn = lamb_weight_decay, exclude_from_weight_decay_fn
        self._multi_precision, self.always_adapt = multi_precision, always_adapt
        super().__init__(learning_rate, parameters, None, grad_clip, name)

    def _attrs(self, group: _Group) -> Attrs:
        return (*super()._attrs(group), ("always_adapt", bool(self.always_adapt)))

    def _operands(self, param: Any, group: _Group) -> Sequence[Any]:
        return [*self._moments(param, "moment1", "moment2"), *self._powers(param, group, "beta1", "beta2"), None]

    def _adjuster(self, group: _Group) -> _Adjuster:
        decay = float(group.get("lamb_weight_decay", self._lamb_weight_decay))
        excluded = group.get("exclude_from_weight_decay_fn", self._exclude_from_weight_decay_fn)

        def adjust(param: Any, inputs: list[Any], dtype: dtypes.DType) -> None:
            if decay and not (excluded is not None and excluded(param)):
                inputs[_DECAY] = scalar(decay, dtype)

        return adjust
