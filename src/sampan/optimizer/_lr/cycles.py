"""Schedulers whose rate rises and falls."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

from sampan._checks import Arguments
from sampan._engine.core import tracing
from sampan.optimizer._lr.base import LRScheduler


def _cosine(start: float, end: float, done: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * done)) / 2


def _linear(start: float, end: float, done: float) -> float:
    return start + (end - start) * done


class CosineAnnealingDecay(LRScheduler):
    """Falls to `eta_min` along half a cosine in `T_max` epochs, then climbs back the same way."""

    _first_epoch = 0

    def __init__(
        self, learning_rate: float, T_max: int, eta_min: float = 0, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        check = Arguments(self)
        check.count("T_max", T_max, AssertionError, TypeError)
        check.number("eta_min", eta_min)
        self.T_max, self.eta_min = T_max, float(eta_min)
        self._first_epoch = last_epoch + 1
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        # Scaling the previous rate lets a run that resumes with a new T_max go on from where it was.
        before = _cosine(1.0, 0.0, (self.last_epoch - 1) / self.T_max)
        if self.last_epoch == self._first_epoch or before == 0:
            return self._get_closed_form_lr()
        return self.eta_min + (self.last_lr - self.eta_min) * _cosine(1.0, 0.0, self.last_epoch / self.T_max) / before

    def _get_closed_form_lr(self) -> float:
        return _cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Falls to `eta_min` along half a cosine in `T_0` epochs, then restarts with a period `T_mult` times as long."""

    T_cur: float = 0

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        check = Arguments(self)
        check.count("T_0", T_0)
        check.count("T_mult", T_mult)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return _cosine(self.base_lr, self.eta_min, self.T_cur / self.T_i)

    def step(self, epoch: float | None = None) -> None:
        """Move to the next epoch, or jump to `epoch`, which may have a fraction."""
        Arguments(self).require(epoch is None or 0 <= epoch < math.inf, "epoch", epoch, "zero or more")
        tracing.repeated(self, lambda: self._move(epoch))

    def _move(self, epoch: float | None) -> None:
        if epoch is None:
            epoch = max(0, self.last_epoch + 1) + self.T_cur % 1
        self._locate(epoch)
        self.last_epoch = math.floor(epoch)
        self._set_rate(self.get_lr())

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().set_state_dict(state_dict)
        self._locate(self.last_epoch)

    def _locate(self, epoch: float) -> None:
        """Find the length `T_i` of the period that holds `epoch`, and the place `T_cur` in it."""
        self.T_i: int = self.T_0
        self.T_cur = epoch % self.T_0 if self.T_mult == 1 else epoch
        while self.T_cur >= self.T_i:
            self.T_cur -= self.T_i
            self.T_i *= self.T_mult


class OneCycleLR(LRScheduler):
    """Rises from `max_learning_rate / divide_factor` for `phase_pct` of the steps, then falls to `end_learning_rate`.

    With `three_phase` it first returns to its starting rate, as fast as it rose.
    """

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: Literal["cos", "linear"] = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        check = Arguments(self)
        check.non_negative("max_learning_rate", max_learning_rate)
        check.non_negative("end_learning_rate", end_learning_rate)
        check.count("total_steps", total_steps, ValueError, TypeError)
        check.number("phase_pct", phase_pct)
        check.require(0 <= phase_pct <= 1, "phase_pct", phase_pct, "from 0 to 1")
        check.require(not three_phase or phase_pct < 0.5, "phase_pct", phase_pct, "below 0.5 with three_phase")
        check.number("divide_factor", divide_factor)
        check.require(divide_factor > 0, "divide_factor", divide_factor, "positive")
        check.choice("anneal_strategy", anneal_strategy, "cos", "linear")
        self.total_steps = total_steps
        self.anneal_func = _cosine if anneal_strategy == "cos" else _linear

        first_rate, peak_step = max_learning_rate / divide_factor, phase_pct * total_steps - 1
        self._corners = [(0.0, first_rate), (peak_step, max_learning_rate)]
        if three_phase:
            self._corners.append((2 * peak_step, first_rate))
        self._corners.append((total_steps - 1, end_learning_rate))
        super().__init__(first_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        step = self.last_epoch
        if step > self.total_steps:
            raise ValueError(f"OneCycleLR: this is step {step}, but the schedule has total_steps={self.total_steps}.")
        phase = 1
        while phase < len(self._corners) - 1 and step > self._corners[phase][0]:
            phase += 1
        (first_step, start), (last_step, end) = self._corners[phase - 1 : phase + 1]
        if first_step == last_step:
            return end
        return self.anneal_func(start, end, (step - first_step) / (last_step - first_step))


class CyclicLR(LRScheduler):
    """Triangles between the two rates, whose height is scaled by `mode`, or by `scale_fn` if there is one."""

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: Literal["triangular", "triangular2", "exp_range"] = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: Literal["cycle", "iterations"] = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        step_size_down = step_size_up if step_size_down is None else step_size_down
        check = Arguments(self)
        check.non_negative("base_learning_rate", base_learning_rate)
        check.non_negative("max_learning_rate", max_learning_rate)
        check.count("step_size_up", step_size_up, ValueError, TypeError)
        check.count("step_size_down", step_size_down, ValueError, TypeError)
        check.number("exp_gamma", exp_gamma)
        check.choice("scale_mode", scale_mode, "cycle", "iterations")
        if scale_fn is None:
            check.choice("mode", mode, "triangular", "triangular2", "exp_range")
            scale_fn, scale_mode = self._scale_of_mode, "iterations" if mode == "exp_range" else "cycle"
        self.mode, self.gamma, self.scale_fn, self.scale_mode = mode, exp_gamma, scale_fn, scale_mode
        self.max_lr = float(max_learning_rate)
        self.amplitude = self.max_lr - base_learning_rate
        self.cycle_size = float(step_size_up + step_size_down)
        self.step_up_pct = step_size_up / self.cycle_size
        super().__init__(base_learning_rate, last_epoch, verbose)

    def _scale_of_mode(self, count: float) -> float:
        if self.mode == "exp_range":
            return self.gamma**count
        return 0.5 ** (count - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> float:
        finished, offset = divmod(self.last_epoch, self.cycle_size)
        done = offset / self.cycle_size
        height = min(done / self.step_up_pct, (1 - done) / (1 - self.step_up_pct))
        scale = self.scale_fn(finished + 1 if self.scale_mode == "cycle" else self.last_epoch)
        return self.base_lr + self.amplitude * height * scale
