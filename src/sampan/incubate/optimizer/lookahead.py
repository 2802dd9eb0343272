"""Lookahead (Zhang and others, 2019)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import dtypes
from sampan._engine.ops import updates
from sampan.framework._mode import in_dynamic_mode
from sampan.optimizer._state import lasting, working_dtype
from sampan.optimizer.optimizer import Optimizer, _Group, _Pairs, _with_gradients

__all__ = ["LookAhead"]

_REST = "LookAhead"  # the key of what Paddle does not save


class LookAhead(Optimizer):
    """Every `k` steps of the inner optimizer, pulls the weights back to `alpha` of the way that they have come."""

    type = "lookahead"

    def __init__(self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5, name: str | None = None) -> None:
        self._require_given(AssertionError, inner_optimizer=inner_optimizer)
        Arguments(self).require(0 <= alpha <= 1, "alpha", alpha, "between 0 and 1", AssertionError)
        Arguments(self).count("k", k, AssertionError)
        super().__init__(float(alpha), inner_optimizer._all_parameters(), name=name)
        self.inner_optimizer, self.alpha, self.k = inner_optimizer, alpha, k
        self._steps: Any = None

    def _keep_masters(self, wanted: bool) -> None:
        self.inner_optimizer._keep_masters(wanted)

    def state_dict(self) -> dict[str, Any]:
        """The slow weights and, unlike in Paddle, the inner optimizer's state and the count of steps."""
        steps = None if self._steps is None else int(self._steps)
        return super().state_dict() | {_REST: {"steps": steps, "inner": self.inner_optimizer.state_dict()}}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """A state from Paddle leaves the inner optimizer as it is, and starts a new period."""
        if not isinstance(state_dict, Mapping) or _REST not in state_dict:
            super().set_state_dict(state_dict)
            return
        own, before = dict(state_dict), self._states
        rest = own.pop(_REST)
        super().set_state_dict(own)
        try:
            self.inner_optimizer.set_state_dict(rest["inner"])
        except BaseException:
            self._states = before
            raise
        self._steps = None if rest["steps"] is None else lasting("lookahead_step", rest["steps"], dtypes.int64)

    def _operands(self, param: Any, group: _Group) -> Sequence[Any]:
        return [self._add_accumulator("slow", param, working_dtype(param))]

    def _optimize(self, chosen: _Pairs | None) -> None:
        inner = self.inner_optimizer
        inner.step() if chosen is None else inner._optimize(chosen)
        if self._steps is None:  # a state that was loaded has its slow weights, so it starts after a whole period
            self._steps = lasting("lookahead_step", self.k if self._states else 0, dtypes.int64)
        ops.assign(self._steps, self._steps + 1)
        for param, _ in _with_gradients(self._param_groups) if chosen is None else chosen:
            master = inner._states[param].master if param in inner._states else None
            is_new, (slow,) = param not in self._states, self._operands(param, {})
            if is_new and in_dynamic_mode():  # it may get its first gradient after the first step
                ops.assign(slow, param.detach().astype(slow.dtype))
            updates.look_ahead(param, master, slow, self._steps, alpha=float(self.alpha), period=self.k)
