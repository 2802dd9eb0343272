"""Averages of a Program's parameters over its steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan import tensor
from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.ops import updates
from sampan.autograd import no_grad
from sampan.base._program import Program, default_main_program, program_guard
from sampan.fluid._counters import step_counter
from sampan.fluid._mode import building
from sampan.static._weights import Swapping
from sampan.utils import unique_name


class _Average(Swapping):
    def _start(self) -> list[Any]:
        self._builder = building(type(self).__name__)
        self.apply_program, self.restore_program = Program(), Program()
        return [each for each in default_main_program().all_parameters() if each.do_model_average is not False]

    def _swap(self, parameter: Any, average: Callable[[], tuple[Any, Any]]) -> None:
        """`average` adds the ops for a weighted sum and for its weight, which is 0 before the first step."""
        options = {"shape": parameter.shape, "dtype": parameter.dtype, "persistable": True}
        kept = self.apply_program.global_block().create_var(name=unique_name.generate("average@KEPT"), **options)
        with program_guard(self.apply_program), no_grad():
            ops.assign(kept, parameter)
            total, weight = average()
            weight = weight.reshape([]).astype(total.dtype)
            ops.assign(parameter, tensor.where(weight > 0, total / weight, parameter))
        with program_guard(self.restore_program), no_grad():
            ops.assign(parameter, kept)


class ModelAverage(_Average):
    """Make it after `minimize`. A window closes when it holds `average_window_rate` of all steps, within the bounds."""

    def __init__(
        self, average_window_rate: float, min_average_window: int = 10000, max_average_window: int = 10000,
        regularization: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        self.average_window, self._prefix = average_window_rate, f"{name}_" if name else ""
        self.min_average_window, self.max_average_window = min_average_window, max_average_window
        for parameter in self._start():
            self._follow(parameter)

    def _follow(self, parameter: Any) -> None:
        def state(kind: str, shape: Any, dtype: Any) -> Any:
            name = unique_name.generate(f"{parameter.name}_{self._prefix}{kind}")
            return self._builder.state(name, shape, dtype, 0, belong_to_optimizer=True)

        sums = [state(f"sum_{number}", parameter.shape, parameter.dtype) for number in (1, 2, 3)]
        counts = [state(kind, [1], "int64") for kind in ("num_accumulates", "old_num_accumulates", "num_updates")]
        with default_main_program()._optimized_guard(), no_grad():
            updates.average_accumulates(
                parameter, *sums, *counts, share=float(self.average_window), shortest=int(self.min_average_window),
                longest=int(self.max_average_window),
            )  # fmt: skip
        self._swap(parameter, lambda: (sums[0] + sums[1] + sums[2], counts[0] + counts[1]))


class ExponentialMovingAverage(_Average):
    """Averages of the parameters that exist so far. With `thres_steps` t, the decay is at most (1 + t) / (10 + t)."""

    _COUNTER = "@EMA_STEP_COUNTER@"

    def __init__(self, decay: float = 0.999, thres_steps: Any = None, name: str | None = None) -> None:
        parameters = self._start()
        Arguments(self).require(0 <= decay < 1, "decay", decay, "at least 0 and less than 1")
        self._decay_var = self._builder.state("scheduled_ema_decay_rate", [1], "float32", decay)
        if thres_steps is not None:
            with default_main_program()._lr_schedule_guard(), no_grad():
                steps = tensor.to_tensor(thres_steps).astype("float32").reshape([1])
                ops.assign(self._decay_var, ((steps + 1) / (steps + 10)).clip(max=decay))
        with program_guard(self.apply_program):
            weight = 1 - self._decay_var ** self._builder.state(self._COUNTER, [1], "int64", 0).astype("float32")
        self._averages = []
        for each in parameters:
            label = unique_name.generate(f"{name or ''}{each.name}_ema")
            self._averages.append((each, average := self._builder.state(label, each.shape, each.dtype, 0)))
            self._swap(each, lambda: (average, weight))

    def update(self) -> None:
        """Adds the ops that move the averages in each run. Call it after `minimize`."""
        with default_main_program()._optimized_guard(), no_grad():
            step_counter(self._COUNTER, 1, 1)
            for parameter, average in self._averages:
                decay = self._decay_var.reshape([]).astype(average.dtype)
                ops.assign(average, average * decay + parameter * (1 - decay))


class LookaheadOptimizer:
    """Once in `k` steps, slow weights move `alpha` of the way to the optimizer's, which then start from there."""

    type = "lookahead"

    def __init__(self, inner_optimizer: Any, alpha: float = 0.5, k: int = 5) -> None:
        self._builder, check = building("LookaheadOptimizer"), Arguments(self)
        check.require(inner_optimizer is not None, "inner_optimizer", None, "given", AssertionError)
        check.require(0 <= alpha <= 1, "alpha", alpha, "from 0 to 1", AssertionError)
        check.require(isinstance(k, int) and k > 0, "k", k, "a positive integer", AssertionError)
        self.inner_optimizer, self.alpha, self.k = inner_optimizer, alpha, k

    def minimize(self, loss: Any, startup_program: Program | None = None) -> Any:
        """The inner optimizer's `minimize`, and then the ops of the slow weights."""
        result, state = self.inner_optimizer.minimize(loss, startup_program=startup_program), self._builder.state
        with program_guard(program := loss.block.program, startup_program), program._optimized_guard(), no_grad():
            period, steps = state("lookahead_k", [1], "int32", self.k), state("lookahead_step", [1], "int32", 0)
            alpha = state("lookahead_alpha", [1], "float32", self.alpha).reshape([])
            ops.assign(steps, steps + 1)
            due = (steps % period == 0).reshape([])
            for fast in program.all_parameters():
                slow = state(f"{fast.name}@SLOW", fast.shape, fast.dtype, fast)
                between = slow + alpha.astype(fast.dtype) * (fast - slow)
                for target in (slow, fast):
                    ops.assign(target, tensor.where(due, between, target))
        return result
