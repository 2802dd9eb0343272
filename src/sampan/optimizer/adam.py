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


class _WithBetas(Optimizer):
    """An optimizer with the options beta1, beta2 and epsilon."""

    def _set_betas(self, rate: Any, beta1: Any, beta2: Any, epsilon: Any) -> None:
        self._require_given(AssertionError, learning_rate=rate, beta1=beta1, beta2=beta2, epsilon=epsilon)
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon
        self._check_options({})

    def _check_options(self, group: _Group) -> None:
        for label, value in _WithBetas._attrs(self, group):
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

    def _moments(self, param: Any, *kinds: str) -> list[Any]:
        return [self._add_accumulator(kind, param, self._moment_dtype(param)) for kind in kinds]

    def _powers(self, param: Any, group: _Group, *betas: str) -> list[Any]:
        options = dict(self._attrs(group))
        return [self._add_accumulator(f"{x}_pow_acc", param, working_dtype(param), options[x], [1]) for x in betas]


class _WithSchedule(_WithBetas):
    """One whose state is two moments and the numbers that `_uniform` names, which start at 1."""

    def _set_betas(self, rate: Any, beta1: Any, beta2: Any, epsilon: Any) -> None:
        if isinstance(rate, int | float):
            Arguments(self).non_negative("learning_rate", rate)
        super()._set_betas(rate, beta1, beta2, epsilon)

    def _operands(self, param: Any, group: _Group) -> Sequence[Any]:
        numbers = [self._add_accumulator(kind, param, working_dtype(param), 1.0, [1]) for kind in self._uniform]
        return [*self._moments(param, "moment1", "moment2"), *numbers]


class _AdamFamily(_WithBetas):
    """What Adam and AdamW share. In Paddle neither derives from the other, and programs tell them apart that way."""

    _op = updates.adam

    def _configure(
        self, rate: Any, beta1: Any, beta2: Any, epsilon: Any, lazy_mode: bool, multi_precision: bool, amsgrad: bool
    ) -> None:
        self._lazy_mode, self._multi_precision, self._amsgrad = lazy_mode, multi_precision, amsgrad
        self._set_betas(rate, beta1, beta2, epsilon)

    def _operands(self, param: Any, group: _Group) -> Sequence[Any]:
        return [
            *self._moments(param, "moment1", "moment2"),
            *(self._moments(param, "moment2_max") if self._amsgrad else [None]),
            *self._powers(param, group, "beta1", "beta2"),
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
