"""The domains and codomains of transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import sampan as paddle
from sampan._checks import Arguments
from sampan.distribution import constraint

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Independent", "Positive", "Real", "Stack", "Variable", "positive", "real"]


class Variable:
    """A set of events, each of which takes up the last `event_rank` axes."""

    def __init__(self, is_discrete: bool = False, event_rank: int = 0, constraint: Any = None) -> None:
        self._is_discrete, self._event_rank, self._constraint = is_discrete, event_rank, constraint

    @property
    def is_discrete(self) -> bool:
        return self._is_discrete

    @property
    def event_rank(self) -> int:
        return self._event_rank

    def constraint(self, value: Tensor) -> Tensor:
        """Which events belong to the set."""
        Arguments(self).require(self._constraint is not None, "constraint", None, "given", AssertionError)
        return self._constraint.check(value)


class Real(Variable):
    """Any number."""

    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, constraint.real)


class Positive(Variable):
    """Zero or more."""

    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, constraint.positive)


class Independent(Variable):
    """`base`, with more axes to an event."""

    def __init__(self, base: Variable, reinterpreted_batch_rank: int) -> None:
        self._base, self._rank = base, reinterpreted_batch_rank
        super().__init__(base.is_discrete, base.event_rank + reinterpreted_batch_rank)

    def constraint(self, value: Tensor) -> Tensor:
        inside = self._base.constraint(value)
        return inside.all(list(range(-self._rank, 0))) if self._rank else inside


class Stack(Variable):
    """A variable for each position along an axis."""

    def __init__(self, vars: Sequence[Variable], axis: int = 0) -> None:
        self._vars, self._axis, rank = vars, axis, max(each.event_rank for each in vars)
        super().__init__(any(each.is_discrete for each in vars), rank + (axis + rank < 0))

    def constraint(self, value: Tensor) -> Tensor:
        pairs = zip(self._vars, value.unbind(self._axis), strict=True)
        return paddle.stack([each.constraint(piece) for each, piece in pairs], self._axis)


real, positive = Real(), Positive()
