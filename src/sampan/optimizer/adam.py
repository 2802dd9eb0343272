"""Adam (Kingma and Ba, 2015)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import dtypes
from sampan._engine.core.op import Attrs
from sampan._engine.core.tensor import Tensor
from sampan._engine.ops import updates
from sampan.nn.clip import ClipGradBase
from sampan.optimizer._state import working_dtype
from sampan.optimizer.lr import LRScheduler
from sampan.optimizer.optimizer import Optimizer, _Group
from sampan.regularizer import WeightDecayRegularizer

__all__ = ["Adam"]


class _AdamFamily(Optimizer):
    """What Adam and AdamW share. In Paddle neither derives from the other, and programs tell them apart that way."""

    _op = updates.adam

    def _configure(
        self, rate: Any, beta1: Any, beta2: Any, epsilon: Any, lazy_mode: bool, multi_precision: bool, amsgrad: bool
    ) -> None:
        for label, value in (("learning_rate", rate), ("beta1", beta1), ("beta2", beta2), ("epsilon", epsilon)):
            Arguments(self).require(value is not None, label, None, "given", AssertionError)
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon
        self._lazy_mode, self._multi_precision, self._amsgrad = lazy_mode, multi_precision, amsgrad
        self._check_options({})

    def _check_options(self, group: _Group) -> None:
        for label, value in self._attrs(group):
            is_beta = label != "epsilon"
            ok = 0 <= value < 1 if is_beta else value >= 0
            Arguments(self).require(ok, label, value, "at least 0 and less than 1" if is_beta else "zero or more")

    def _add_param_group(self, param_group: dict[str, Any]) -> None:
        self._check_options(param_group)
        super()._add_param_group(param_group)

    def _attrs(self, group: _Group) -> Attrs:
        return (
            ("beta1", float(group.get("beta1", self._beta1))),
            ("beta2", float(group.get("beta2", self._beta2))),
            ("epsilon", float(group.get("epsilon", self._epsilon))),
        )

    def _moment_dtype(self, param: Any) -> dtypes.DType:
        return working_dtype(param)

    def _operands(self, param: Any, group: _Group) -> Sequence[Any]:
        add, dtype, options = self._add_accumulator, self._moment_dtype(param), dict(self._attrs(group))
        return [
            add("moment1", param, dtype),
            add("moment2", param, dtype),
            add("moment2_max", param, dtype) if self._amsgrad else None,
            add("beta1_pow_acc", param, working_dtype(param), options["beta1"], [1]),
            add("beta2_pow_acc", param, working_dtype(param), options["beta2"], [1]),
            None,  # the decoupled decay
        ]

    def _skips_absent_rows(self, group: _Group, penalized: bool) -> bool:
        return bool(group.get("lazy_mode", self._lazy_mode))


class Adam(_AdamFamily):
    """Steps along a running mean of the gradient, divided by the root of a running mean of its square.

    `amsgrad` divides by the largest such root so far. With `lazy_mode`, the rows that a sparse gradient does not list
    keep their weights and moments. `use_multi_tensor` is a tuning hint.
    """

    type = "adam"

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Iterable[Any] | None = None,
        weight_decay: float | WeightDecayRegularizer | None = None,
        grad_clip: ClipGradBase | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        self._configure(learning_rate, beta1, beta2, epsilon, lazy_mode, multi_precision, amsgrad)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
