"""Resilient backpropagation (Riedmiller and Braun, 1993)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core.op import Attrs
from sampan._engine.ops import updates
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.optimizer import Optimizer, _Group

__all__ = ["Rprop"]


class Rprop(Optimizer):
    """Steps against the gradient's sign, by a size for each element that starts as `learning_rate`.

    The size grows by `etas[1]` while the sign holds and shrinks by `etas[0]` at a flip, within `learning_rate_range`.
    """

    type = "rprop"
    _op = updates.rprop

    def __init__(
        self,
        learning_rate: float = 0.001,
        learning_rate_range: tuple[float, float] = (1e-5, 50),
        parameters: Iterable[Any] | None = None,
        etas: tuple[float, float] = (0.5, 1.2),
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        self._require_given(ValueError, learning_rate=learning_rate)
        check, (low, high) = Arguments(self), learning_rate_range
        check.number("learning_rate", learning_rate)
        check.require(0 < low <= learning_rate <= high, "learning_rate", learning_rate, f"in 0 < {low} <= x <= {high}")
        check.require(0 < etas[0] < 1 < etas[1], "etas", etas, "a factor between 0 and 1, then one above 1")
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        self._initial_learning_rate, self._multi_precision = learning_rate, multi_precision
        self._learning_rate_range, self._etas = learning_rate_range, etas

    def _attrs(self, group: _Group) -> Attrs:
        values = (*group.get("etas", self._etas), *group.get("learning_rate_range", self._learning_rate_range))
        return tuple(zip(("shrink", "grow", "low", "high"), map(float, values), strict=True))

    def _operands(self, param: Any, group: _Group) -> Sequence[Any]:
        add = self._add_accumulator
        return [add("prevs", param), add("learning_rates", param, None, self._initial_learning_rate)]
