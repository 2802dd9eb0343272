"""Averaging the weights over a sliding window of steps."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from sampan._engine import ops
from sampan._engine.core import dtypes, tape
from sampan._engine.ops import updates
from sampan._engine.ops.basic import where
from sampan.base._program import Program, default_main_program, program_guard
from sampan.framework._mode import in_dynamic_mode
from sampan.optimizer._state import working_dtype
from sampan.optimizer.optimizer import Optimizer, _Group, _Pairs, _with_gradients

__all__ = ["ModelAverage"]


class ModelAverage(Optimizer):
    """Call its `step` after the optimizer's. Inside `with apply():` the weights are their recent averages.

    A window closes when it holds `average_window_rate` of all steps so far, within the two bounds. The average covers
    the last closed window and the open one. In static mode, making it adds its step to the main program.
    """

    type = "average_accumulates"

    def __init__(
        self,
        average_window_rate: float,
        parameters: Iterable[Any] | None = None,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        name: str | None = None,
    ) -> None:
        if not in_dynamic_mode():
            parameters = parameters or default_main_program().all_parameters()
        super().__init__(0.0, parameters, name=name)
        self.average_window = average_window_rate
        self.min_average_window, self.max_average_window = min_average_window, max_average_window
        if not in_dynamic_mode():
            self._append_step([(param, None) for param in self._all_parameters()], None)
            self.apply_program, self.restore_program = self._as_program(self._swap_in), self._as_program(self._swap_out)

    def _as_program(self, action: Callable[[], None]) -> Program:
        with program_guard(program := Program()):
            action()
        return program

    def _operands(self, param: Any, group: _Group) -> Sequence[Any]:
        add = self._add_accumulator
        sums = [add(f"sum_{number}", param, working_dtype(param)) for number in (1, 2, 3)]
        add("restore", param)
        counts = ("num_accumulates", "old_num_accumulates", "num_updates")
        return [*sums, *[add(kind, param, dtypes.int64, 0, [1]) for kind in counts]]

    def _optimize(self, chosen: _Pairs | None) -> None:
        for param, _ in _with_gradients(self._all_parameters()) if chosen is None else chosen:
            updates.average_accumulates(
                param, *self._operands(param, {}), share=float(self.average_window),
                shortest=int(self.min_average_window), longest=int(self.max_average_window),
            )  # fmt: skip

    def minimize(self, loss: Any, startup_program: Any = None, parameters: Any = None, no_grad_set: Any = None) -> Any:
        """The same as `step`. A Program has its step already."""
        if in_dynamic_mode():
            super().minimize(loss, startup_program, parameters, no_grad_set)

    def _swap_in(self) -> None:
        with tape.recording(False):
            for param in self._states:
                recent, spilt, closed, count, closed_count, _ = self._operands(param, {})
                count = (count + closed_count).reshape([]).astype(recent.dtype)
                ops.assign(self._get_accumulator("restore", param), param)
                ops.assign(param, where(count > 0, ((recent + spilt + closed) / count).astype(param.dtype), param))

    def _swap_out(self) -> None:
        with tape.recording(False):
            for param in self._states:
                ops.assign(param, self._get_accumulator("restore", param))

    def _perform(self, call: str, action: Callable[[], None], executor: Any) -> None:
        if in_dynamic_mode():
            action()
        elif executor is None:
            raise RuntimeError(f"ModelAverage.{call}: in static mode, pass the executor.")
        else:
            executor.run(getattr(self, f"{call}_program"))

    @contextlib.contextmanager
    def apply(self, executor: Any = None, need_restore: bool = True) -> Iterator[None]:
        """Replaces the weights by their averages, and at the end puts them back if `need_restore`."""
        self._perform("apply", self._swap_in, executor)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Any = None) -> None:
        """Puts back the weights that `apply` replaced."""
        self._perform("restore", self._swap_out, executor)
