"""The scheduler that watches a metric."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any, Literal

import numpy as np

from sampan._checks import Arguments
from sampan._engine.core.tensor import Tensor
from sampan.optimizer._lr.base import LRScheduler


class ReduceOnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once the metric has not improved by `threshold` for over `patience` epochs.

    It then rests for `cooldown` epochs. It never goes below `min_lr`, and skips a change smaller than `epsilon`.
    """

    def __init__(
        self,
        learning_rate: float,
        mode: Literal["min", "max"] = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: Literal["rel", "abs"] = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        self.mode, self.threshold_mode = str(mode).lower(), str(threshold_mode).lower()
        check = Arguments(self)
        check.choice("mode", self.mode, "min", "max")
        check.require(factor < 1, "factor", factor, "below 1")
        check.choice("threshold_mode", self.threshold_mode, "rel", "abs")
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.min_lr, self.epsilon = cooldown, min_lr, epsilon
        self.best: float | None = None
        self.cooldown_counter = self.num_bad_epochs = 0
        self._start(learning_rate, 0, verbose)

    def state_keys(self) -> None:
        self.keys = ["cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"]

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take this epoch's metric: a number, or a tensor or array of one element."""
        value = self._as_float(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
        elif self.best is None or self._is_better(value, self.best):
            self.best, self.num_bad_epochs = value, 0
        elif self.num_bad_epochs < self.patience:
            self.num_bad_epochs += 1
        else:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            lowered = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - lowered > self.epsilon:
                self._set_rate(lowered)

    def _as_float(self, metrics: Any) -> float:
        check = Arguments("ReduceOnPlateau.step")
        if isinstance(metrics, Tensor):
            metrics = metrics._read()
        if isinstance(metrics, np.ndarray):
            shape = list(metrics.shape)
            check.require(math.prod(shape) == 1, "the shape of metrics", shape, "that of one value", AssertionError)
            return float(metrics.item())
        check.require(isinstance(metrics, Real), "metrics", metrics, "a number, an array or a tensor", TypeError)
        return float(metrics)

    def _is_better(self, current: float, best: float) -> bool:
        if not math.isfinite(best):  # no margin can be taken of it, so one overflow would stay the best for ever
            return math.isfinite(current) and (math.isnan(best) or (best > 0) == (self.mode == "min"))
        margin = self.threshold * best if self.threshold_mode == "rel" else self.threshold
        return current < best - margin if self.mode == "min" else current > best + margin
