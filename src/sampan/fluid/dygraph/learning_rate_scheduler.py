"""Learning rates that change as training goes on. An optimizer calls one for the rate of each step."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from sampan import tensor
from sampan._checks import Arguments
from sampan.tensor import Tensor

__all__ = [
    "CosineDecay", "ExponentialDecay", "InverseTimeDecay", "LambdaDecay", "LinearLrWarmup", "MultiStepDecay",
    "NaturalExpDecay", "NoamDecay", "PiecewiseDecay", "PolynomialDecay", "ReduceLROnPlateau", "StepDecay",
]  # fmt: skip


def _number(value: Any) -> float:
    return float(np.asarray(value).reshape(()))


class LearningRateDecay:
    """A subclass's `step()` gives the rate at `self.step_num`, which each call then advances."""

    _KEYS: tuple[str, ...] = ("step_num",)

    def __init__(self, begin: int = 0, step: int = 1, dtype: Any = "float32") -> None:
        Arguments(self).numeric(begin=begin, step=step)
        self.step_num, self.step_size, self.dtype = begin, step, dtype

    def __call__(self) -> Tensor:
        rate = self.step()
        self.step_num += self.step_size
        return rate if isinstance(rate, Tensor) else self.create_lr_var(rate)

    def create_lr_var(self, lr: Any) -> Tensor:
        """A number as a variable of shape [1]."""
        return tensor.full([1], _number(lr), self.dtype)

    def step(self, *args: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__}: a subclass of LearningRateDecay must define step().")

    def _state_keys(self) -> None:
        self.keys = list(self._KEYS)

    def state_dict(self) -> dict[str, Any]:
        """What `set_dict` needs to resume."""
        self._state_keys()
        found = {key: getattr(self, key) for key in self.keys if hasattr(self, key)}
        return {key: _number(value) if isinstance(value, Tensor) else value for key, value in found.items()}

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        self._state_keys()
        if missing := [key for key in self.keys if key not in state_dict]:
            raise RuntimeError(f"{type(self).__name__}.set_dict: the state has no {missing[0]}. Is it another decay's?")
        vars(self).update({key: state_dict[key] for key in self.keys})

    set_state_dict = set_dict


class PiecewiseDecay(LearningRateDecay):
    """Each value until the step reaches its boundary, and the last from then on."""

    def __init__(
        self, boundaries: Sequence[int], values: Sequence[float], begin: int, step: int = 1, dtype: Any = "float32"
    ) -> None:
        super().__init__(begin, step, dtype)
        self.boundaries, self.values = boundaries, values

    def step(self, *_: Any) -> Any:
        passed = bisect.bisect_right(self.boundaries, self.step_num)
        return self.create_lr_var(self.values[passed if passed < len(self.boundaries) else -1])


class _ByPeriods(LearningRateDecay):
    def __init__(
        self, learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False, begin: int = 0,
        step: int = 1, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(begin, step, dtype)
        Arguments(self).numeric(learning_rate=learning_rate, decay_steps=decay_steps, decay_rate=decay_rate)
        Arguments(self).require(decay_steps > 0, "decay_steps", decay_steps, "positive")
        self.learning_rate, self.decay_steps = learning_rate, decay_steps
        self.decay_rate, self.staircase = decay_rate, staircase

    def _factor(self, periods: float) -> float:
        raise NotImplementedError

    def step(self, *_: Any) -> Any:
        periods = self.step_num / self.decay_steps
        return self.create_lr_var(self.learning_rate * self._factor(math.floor(periods) if self.staircase else periods))


class NaturalExpDecay(_ByPeriods):
    """learning_rate * exp(-decay_rate * step / decay_steps). `staircase` rounds that quotient down."""

    def _factor(self, periods: float) -> float:
        return math.exp(-self.decay_rate * periods)


class ExponentialDecay(_ByPeriods):
    """learning_rate * decay_rate ** (step / decay_steps). `staircase` rounds that quotient down."""

    def _factor(self, periods: float) -> float:
        return float(self.decay_rate**periods)


class InverseTimeDecay(_ByPeriods):
    """learning_rate / (1 + decay_rate * step / decay_steps). `staircase` rounds that quotient down."""

    def _factor(self, periods: float) -> float:
        return 1 / (1 + self.decay_rate * periods)


class PolynomialDecay(LearningRateDecay):
    """Falls to `end_learning_rate` in `decay_steps`. With `cycle`, it then aims at each next multiple of those."""

    def __init__(
        self, learning_rate: float, decay_steps: int, end_learning_rate: float = 0.0001, power: float = 1.0,
        cycle: bool = False, begin: int = 0, step: int = 1, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(begin, step, dtype)
        check = Arguments(self)
        check.numeric(learning_rate=learning_rate, decay_steps=decay_steps, end_learning_rate=end_learning_rate)
        check.numeric(power=power)
        check.require(decay_steps > 0, "decay_steps", decay_steps, "positive")
        check.require(power >= 0, "power", power, "zero or more")
        self.learning_rate, self.decay_steps = learning_rate, decay_steps
        self.end_learning_rate, self.power, self.cycle = end_learning_rate, power, cycle

    def step(self, *_: Any) -> Any:
        span = self.decay_steps * (max(math.ceil(self.step_num / self.decay_steps), 1) if self.cycle else 1)
        left = max(1 - self.step_num / span, 0) ** self.power
        return self.create_lr_var((self.learning_rate - self.end_learning_rate) * left + self.end_learning_rate)


class CosineDecay(LearningRateDecay):
    """Falls epoch by epoch along half a cosine."""

    def __init__(
        self, learning_rate: float, step_each_epoch: int, epochs: int, begin: int = 0, step: int = 1,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(begin, step, dtype)
        Arguments(self).numeric(learning_rate=learning_rate, step_each_epoch=step_each_epoch, epochs=epochs)
        lengths = (step_each_epoch, epochs)
        Arguments(self).require(min(lengths) > 0, "step_each_epoch and epochs", lengths, "positive")
        self.learning_rate, self.step_each_epoch, self.epochs = learning_rate, step_each_epoch, epochs

    def step(self, *_: Any) -> Any:
        angle = self.step_num // self.step_each_epoch * math.pi / self.epochs
        return self.create_lr_var(self.learning_rate * (math.cos(angle) + 1) / 2)


class NoamDecay(LearningRateDecay):
    """Rises for `warmup_steps`, then falls with the square root of the step."""

    def __init__(
        self, d_model: int, warmup_steps: int, begin: int = 1, step: int = 1, dtype: Any = "float32",
        learning_rate: float = 1.0,
    ) -> None:  # fmt: skip
        super().__init__(begin, step, dtype)
        Arguments(self).numeric(d_model=d_model, warmup_steps=warmup_steps, learning_rate=learning_rate)
        Arguments(self).require(d_model > 0, "d_model", d_model, "positive")
        self.learning_rate, self.d_model, self.warmup_steps = learning_rate, d_model, warmup_steps

    def step(self, *_: Any) -> Any:
        factor = self.step_num / max(self.step_num, self.warmup_steps) ** 1.5
        return self.create_lr_var(self.learning_rate * factor / math.sqrt(self.d_model))


class LinearLrWarmup(LearningRateDecay):
    """Goes from `start_lr` towards `end_lr` for `warmup_steps`, and then is `learning_rate`: a number or a decay."""

    def __init__(
        self, learning_rate: Any, warmup_steps: int, start_lr: float, end_lr: float, begin: int = 1, step: int = 1,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        check = Arguments(self).require
        check(isinstance(learning_rate, Real | LearningRateDecay), "learning_rate", learning_rate, "a rate", TypeError)
        check(end_lr > start_lr, "end_lr", end_lr, f"above start_lr, {start_lr}", AssertionError)
        super().__init__(begin, step, dtype)
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps
        self.start_lr, self.end_lr = start_lr, end_lr

    def __call__(self) -> Tensor:
        rate = super().__call__()
        if isinstance(self.learning_rate, LearningRateDecay):
            self.learning_rate()  # it moves on during the warm-up too
        return rate

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        """The decay that follows is not in the state, but has made as many steps."""
        before, later = self.step_num, self.learning_rate
        super().set_dict(state_dict)
        if hasattr(later, "step_num") and self.step_size:
            later.step_num += (self.step_num - before) // self.step_size * later.step_size

    set_state_dict = set_dict

    def step(self, *_: Any) -> Any:
        if self.step_num < self.warmup_steps:
            return self.start_lr + (self.end_lr - self.start_lr) * self.step_num / self.warmup_steps
        later = self.learning_rate
        if isinstance(later, _Held):
            return later()
        return later.step() if isinstance(later, LearningRateDecay) else later


class _Held(LearningRateDecay):
    """A rate that changes only when the training loop says so."""

    def __init__(self, learning_rate: Any, dtype: Any = "float32") -> None:
        known = isinstance(learning_rate, Real | Tensor)
        Arguments(self).require(known, "learning_rate", learning_rate, "a number", TypeError)
        Arguments(self).non_negative("learning_rate", _number(learning_rate))
        self.dtype, self.learning_rate = dtype, _number(learning_rate)

    def __call__(self) -> Tensor:
        return self.create_lr_var(self.learning_rate)

    def _decaying(self, decay_rate: float) -> float:
        Arguments(self).require(decay_rate < 1, "decay_rate", decay_rate, "below 1")
        return decay_rate


class ReduceLROnPlateau(_Held):
    """Shrinks once `step(loss)` has seen no better loss in more than `patience` calls."""

    _KEYS = ("cooldown_counter", "best_loss", "num_bad_epochs", "epoch_num", "learning_rate")

    def __init__(
        self, learning_rate: Any, mode: str = "min", decay_rate: float = 0.1, patience: int = 10, verbose: bool = False,
        threshold: float = 0.0001, threshold_mode: str = "rel", cooldown: int = 0, min_lr: float = 0,
        eps: float = 1e-08, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, dtype)
        self.mode, self.threshold_mode = mode.lower(), threshold_mode.lower()
        self.decay_rate = self._decaying(decay_rate)
        Arguments(self).choice("mode", self.mode, "min", "max")
        Arguments(self).choice("threshold_mode", self.threshold_mode, "rel", "abs")
        self.patience, self.verbose, self.threshold = patience, verbose, threshold
        self.cooldown, self.min_lr, self.eps = cooldown, min_lr, eps
        self.cooldown_counter = self.num_bad_epochs = self.epoch_num = 0
        self.best_loss: float | None = None

    def _beats(self, loss: float, best: float) -> bool:
        margin = self.threshold * (best if self.threshold_mode == "rel" else 1)
        return loss < best - margin if self.mode == "min" else loss > best + margin

    def step(self, loss: Any) -> None:
        """Call it with the loss of each epoch."""
        self.epoch_num += 1
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            return
        if self.best_loss is None or self._beats(_number(loss), self.best_loss):
            self.best_loss, self.num_bad_epochs = _number(loss), 0
        else:
            self.num_bad_epochs += 1
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            lower = max(self.learning_rate * self.decay_rate, self.min_lr)
            if self.learning_rate - lower > self.eps:
                if self.verbose:
                    print(f"Epoch {self.epoch_num}: the learning rate goes from {self.learning_rate:g} to {lower:g}.")
                self.learning_rate = lower


class _ByEpoch(_Held):
    _KEYS = ("epoch_num", "learning_rate")

    def __init__(self, learning_rate: float) -> None:
        super().__init__(learning_rate)
        self.base_lr = self.learning_rate
        self.epoch(0)

    def epoch(self, epoch: int | None = None) -> None:
        """Moves on to the next epoch, or to that one."""
        self.epoch_num: int = self.epoch_num + 1 if epoch is None else epoch
        self.learning_rate = _number(self.get_lr())

    def get_lr(self) -> Any:
        raise NotImplementedError


class StepDecay(_ByEpoch):
    """Shrinks by `decay_rate` every `step_size` epochs."""

    def __init__(self, learning_rate: float, step_size: int, decay_rate: float = 0.1) -> None:
        Arguments(self).count("step_size", step_size, type_error=TypeError)
        self.step_size, self.decay_rate = step_size, self._decaying(decay_rate)
        super().__init__(learning_rate)

    def get_lr(self) -> Any:
        return self.base_lr * self.decay_rate ** (self.epoch_num // self.step_size)


class MultiStepDecay(_ByEpoch):
    """Shrinks by `decay_rate` at each of the milestones."""

    def __init__(self, learning_rate: float, milestones: Sequence[int], decay_rate: float = 0.1) -> None:
        Arguments(self).require(isinstance(milestones, list | tuple), "milestones", milestones, "a list", TypeError)
        Arguments(self).require(list(milestones) == sorted(set(milestones)), "milestones", milestones, "rising")
        self.milestones, self.decay_rate = milestones, self._decaying(decay_rate)
        super().__init__(learning_rate)

    def get_lr(self) -> Any:
        return self.base_lr * self.decay_rate ** bisect.bisect_right(self.milestones, self.epoch_num)


class LambdaDecay(_ByEpoch):
    """learning_rate * lr_lambda(epoch)."""

    def __init__(self, learning_rate: float, lr_lambda: Callable[[int], float]) -> None:
        Arguments(self).require(callable(lr_lambda), "lr_lambda", lr_lambda, "a function", TypeError)
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate)

    def get_lr(self) -> Any:
        return self.base_lr * self.lr_lambda(self.epoch_num)
