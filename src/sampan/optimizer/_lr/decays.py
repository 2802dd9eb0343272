"""Schedulers whose rate follows one curve to its end."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

from sampan._checks import Arguments
from sampan.optimizer._lr.base import LRScheduler


class NoamDecay(LRScheduler):
    """`learning_rate / sqrt(d_model) * min(1 / sqrt(epoch), epoch / warmup_steps ** 1.5)`."""

    def __init__(
        self, d_model: int, warmup_steps: int, learning_rate: float = 1.0, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        check = Arguments(self)
        check.require(d_model > 0, "d_model", d_model, "positive")
        check.require(warmup_steps > 0, "warmup_steps", warmup_steps, "positive")
        self.d_model, self.warmup_steps = d_model, warmup_steps
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        epoch = self.last_epoch
        shape = epoch * self.warmup_steps**-1.5 if epoch < self.warmup_steps else epoch**-0.5
        return self.base_lr * self.d_model**-0.5 * shape


class PiecewiseDecay(LRScheduler):
    """`values[i]` until epoch `boundaries[i]`, and the last value after the last boundary."""

    def __init__(
        self, boundaries: Sequence[int], values: Sequence[float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        check = Arguments(self)
        check.require(len(boundaries) > 0, "boundaries", boundaries, "a list of at least one epoch")
        check.require(len(values) > len(boundaries), "values", values, f"one longer than boundaries {boundaries}")
        self.boundaries, self.values = boundaries, values
        super().__init__(last_epoch=last_epoch, verbose=verbose)

    def get_lr(self) -> float:
        ahead = (value for value, end in zip(self.values, self.boundaries) if self.last_epoch < end)
        return next(ahead, self.values[-1])


class NaturalExpDecay(LRScheduler):
    """`learning_rate * exp(-gamma * epoch)`."""

    def __init__(self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False) -> None:
        Arguments(self).require(gamma > 0, "gamma", gamma, "positive", AssertionError)
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * math.exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(LRScheduler):
    """`learning_rate / (1 + gamma * epoch)`."""

    def __init__(self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False) -> None:
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr / (1 + self.gamma * self.last_epoch)


class ExponentialDecay(LRScheduler):
    """`learning_rate * gamma ** epoch`."""

    def __init__(self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False) -> None:
        Arguments(self).require(0 < gamma < 1, "gamma", gamma, "above 0 and below 1", AssertionError)
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma**self.last_epoch


class PolynomialDecay(LRScheduler):
    """Falls to `end_lr` as `(1 - epoch / decay_steps) ** power`.

    It then stays there, or with `cycle` stretches the curve by another `decay_steps` each time it reaches the end.
    """

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        check = Arguments(self)
        check.count("decay_steps", decay_steps, AssertionError)
        check.require(power > 0, "power", power, "positive", AssertionError)
        self.decay_steps, self.end_lr, self.power, self.cycle = decay_steps, end_lr, power, cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        laps = max(1, math.ceil(self.last_epoch / self.decay_steps)) if self.cycle else 1
        remaining = max(0.0, 1 - self.last_epoch / (laps * self.decay_steps))
        return self.end_lr + (self.base_lr - self.end_lr) * remaining**self.power


class MultiStepDecay(LRScheduler):
    """Multiplies the rate by `gamma` at each epoch in `milestones`."""

    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        check = Arguments(self)
        check.require(isinstance(milestones, (list, tuple)), "milestones", milestones, "a list or tuple", TypeError)
        check.require(all(a < b for a, b in itertools.pairwise(milestones)), "milestones", milestones, "increasing")
        check.require(gamma < 1, "gamma", gamma, "below 1")
        self.milestones, self.gamma = milestones, gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** bisect.bisect_right(self.milestones, self.last_epoch)


class StepDecay(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, learning_rate: float, step_size: int, gamma: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        check = Arguments(self)
        check.count("step_size", step_size, AssertionError, TypeError)
        check.require(gamma < 1, "gamma", gamma, "below 1")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** (self.last_epoch // self.step_size)


class LambdaDecay(LRScheduler):
    """`learning_rate * lr_lambda(epoch)`."""

    def __init__(
        self, learning_rate: float, lr_lambda: Callable[[int], float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        Arguments(self).require(callable(lr_lambda), "lr_lambda", lr_lambda, "a function of the epoch", TypeError)
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(LRScheduler):
    """`learning_rate * lr_lambda(1) * ... * lr_lambda(epoch)`."""

    # The product so far and its last epoch, so that a step costs one call however long the run.
    _product, _product_epoch = 1.0, 0

    def __init__(
        self, learning_rate: float, lr_lambda: Callable[[int], float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        Arguments(self).require(callable(lr_lambda), "lr_lambda", lr_lambda, "a function of the epoch", TypeError)
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self._product_epoch:
            self._product, self._product_epoch = 1.0, 0
        for epoch in range(self._product_epoch + 1, self.last_epoch + 1):
            self._product, self._product_epoch = self._product * self.lr_lambda(epoch), epoch
        return self.base_lr * self._product


class LinearLR(LRScheduler):
    """`learning_rate` times a factor that moves evenly from `start_factor` to `end_factor` in `total_steps`."""

    def __init__(
        self,
        learning_rate: float,
        total_steps: int,
        start_factor: float = 1.0 / 3,
        end_factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        check = Arguments(self)
        check.require(0 < start_factor <= 1, "start_factor", start_factor, "above 0 and at most 1")
        check.require(0 <= end_factor <= 1, "end_factor", end_factor, "from 0 to 1")
        check.require(total_steps > 0, "total_steps", total_steps, "positive")
        self.total_steps, self.start_factor, self.end_factor = total_steps, start_factor, end_factor
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        done = min(1.0, self.last_epoch / self.total_steps)
        return self.base_lr * (self.start_factor + (self.end_factor - self.start_factor) * done)


class LinearWarmup(LRScheduler):
    """Rises evenly from `start_lr` towards `end_lr`, then follows `learning_rate`: a number or another scheduler."""

    _INNER_STATE = "LinearWarmup_LR"

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        check = Arguments(self)
        usable = isinstance(learning_rate, (Real, LRScheduler))
        check.require(usable, "learning_rate", learning_rate, "a number or an LRScheduler", TypeError)
        check.count("warmup_steps", warmup_steps, AssertionError)
        check.require(end_lr > start_lr, "end_lr", end_lr, f"above start_lr ({start_lr})", AssertionError)
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps
        self.start_lr, self.end_lr = start_lr, end_lr
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        since_warm = self.last_epoch - self.warmup_steps
        if since_warm < 0:
            return self.start_lr + (self.end_lr - self.start_lr) * self.last_epoch / self.warmup_steps
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(since_warm)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        if isinstance(self.learning_rate, LRScheduler):
            return super().state_dict() | {self._INNER_STATE: self.learning_rate.state_dict()}
        return super().state_dict()

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        own = dict(state_dict)
        if isinstance(self.learning_rate, LRScheduler):
            if self._INNER_STATE not in own:
                raise KeyError(f"LinearWarmup.set_state_dict: the state lacks {self._INNER_STATE}; it has {list(own)}.")
            self.learning_rate.set_state_dict(own.pop(self._INNER_STATE))
        super().set_state_dict(own)
