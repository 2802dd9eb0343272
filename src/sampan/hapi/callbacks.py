"""Callbacks that steer training, and the list that a Model calls."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from sampan._checks import Arguments
from sampan.hapi._callback import Callback, Logs, figure, is_first_rank
from sampan.hapi._reporting import ProgBarLogger, VisualDL, WandbCallback
from sampan.optimizer import lr

__all__ = [
    "Callback", "CallbackList", "EarlyStopping", "LRScheduler", "ModelCheckpoint", "ProgBarLogger", "ReduceLROnPlateau",
    "VisualDL", "WandbCallback", "config_callbacks",
]  # fmt: skip


class ModelCheckpoint(Callback):
    """Saves to `save_dir`: every `save_freq` epochs under the epoch's number, and at the end as "final"."""

    def __init__(self, save_freq: int = 1, save_dir: str | None = None) -> None:
        super().__init__()
        Arguments(self).count("save_freq", save_freq)
        self.save_freq, self.save_dir = save_freq, save_dir

    def _save(self, name: str) -> None:
        if self.save_dir and is_first_rank():
            path = os.path.join(self.save_dir, name)
            if self.params.get("verbose"):
                print(f"save checkpoint at {os.path.abspath(path)}")
            self.model.save(path)

    def on_epoch_begin(self, epoch: Any = None, logs: Logs = None) -> None:
        self.epoch = epoch

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if epoch % self.save_freq == 0:
            self._save(str(epoch))

    def on_train_end(self, logs: Logs = None) -> None:
        self._save("final")


class LRScheduler(Callback):
    """Steps the optimizer's scheduler after each batch or after each epoch."""

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        super().__init__()
        Arguments(self).require(not (by_step and by_epoch), "by_step", by_step, "False if by_epoch is True")
        self.by_step, self.by_epoch = by_step, by_epoch

    def _step(self) -> None:
        if isinstance(schedule := getattr(self.model._optimizer, "_learning_rate", None), lr.LRScheduler):
            schedule.step()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self.by_epoch:
            self._step()

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        if self.by_step:
            self._step()


class _Monitor(Callback):
    """Follows one figure of the validation logs."""

    def __init__(self, monitor: str, mode: str, patience: int, verbose: int, min_delta: float) -> None:
        super().__init__()
        if mode not in ("auto", "min", "max"):
            warnings.warn(f"{type(self).__name__}: mode {mode!r} is not min or max, so it is auto.", stacklevel=3)
            mode = "auto"
        self.monitor, self.mode, self.patience, self.verbose = monitor, mode, patience, verbose
        self.min_delta = abs(min_delta)
        self._sign = -1 if mode == "max" or (mode == "auto" and "acc" in monitor) else 1  # makes lower better

    def _current(self, logs: Logs) -> Any:
        if self.monitor not in (logs or {}):
            known = self.params.get("metrics")
            warnings.warn(f"{type(self).__name__}: monitor is {self.monitor!r}, not one of {known}.", stacklevel=2)
        return figure(logs, self.monitor)

    def _beats(self, current: float, best: float) -> bool:
        return self._sign * current < self._sign * best - self.min_delta

    def _say(self, text: str) -> None:
        if self.verbose > 0 and is_first_rank():
            print(text)


class EarlyStopping(_Monitor):
    """Ends `fit` once `patience` validations in a row have not beaten the best, or `baseline`, by `min_delta`.

    Mode "auto" takes higher as better for a name that contains "acc". The best model goes to fit's `save_dir`.
    """

    def __init__(
        self, monitor: str = "loss", mode: str = "auto", patience: int = 0, verbose: int = 1, min_delta: float = 0,
        baseline: float | None = None, save_best_model: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(monitor, mode, patience, verbose, min_delta)
        self.baseline, self.save_best_model = baseline, save_best_model
        self.save_dir: str | None = None
        EarlyStopping.on_train_begin(self)

    def on_train_begin(self, logs: Logs = None) -> None:
        self.wait_epoch = self.stopped_epoch = 0
        self.best_value = self._sign * math.inf if self.baseline is None else self.baseline

    def on_eval_end(self, logs: Logs = None) -> None:
        if (current := self._current(logs)) is None:
            return
        self.stopped_epoch += 1
        if self._beats(current, self.best_value):
            self.best_value, self.wait_epoch = current, 0
            if self.save_best_model and self.save_dir is not None:
                self.model.save(os.path.join(self.save_dir, "best_model"))
        else:
            self.wait_epoch += 1
        if self.wait_epoch >= max(self.patience, 1):
            self.model.stop_training = True
            self._say(f"Epoch {self.stopped_epoch}: Early stopping. The best {self.monitor} was {self.best_value}.")


class ReduceLROnPlateau(_Monitor):
    """Multiplies the rate by `factor` after `patience` validations with no gain, and then rests for `cooldown`."""

    def __init__(
        self, monitor: str = "loss", factor: float = 0.1, patience: int = 10, verbose: int = 1, mode: str = "auto",
        min_delta: float = 1e-4, cooldown: int = 0, min_lr: float = 0,
    ) -> None:  # fmt: skip
        super().__init__(monitor, mode, patience, verbose, min_delta)
        Arguments(self).require(factor < 1, "factor", factor, "less than 1")
        self.factor, self.cooldown, self.min_lr = factor, cooldown, min_lr
        ReduceLROnPlateau.on_train_begin(self)

    def on_train_begin(self, logs: Logs = None) -> None:
        self.best = self._sign * math.inf
        self.cooldown_counter = self.wait = self.epoch = 0

    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def on_eval_end(self, logs: Logs = None) -> None:
        if (current := self._current(logs)) is None:
            return
        if not isinstance(rate := getattr(self.model._optimizer, "_learning_rate", None), float):
            warnings.warn(f"ReduceLROnPlateau: the learning rate must be a float, but is {rate!r}.", stacklevel=2)
            return
        self.epoch += 1
        if self.in_cooldown():
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        if self._beats(current, self.best):
            self.best, self.wait = current, 0
        elif not self.in_cooldown():
            self.wait += 1
            if self.wait >= self.patience and rate > self.min_lr:
                self.model._optimizer.set_lr(rate := max(rate * self.factor, self.min_lr))
                self.cooldown_counter, self.wait = self.cooldown, 0
                self._say(f"Epoch {self.epoch}: the learning rate falls to {rate}.")


class CallbackList:
    """Tells each callback, in order, of every event. A mode is "train", "eval" or "predict"."""

    def __init__(self, callbacks: Sequence[Callback] | None = None) -> None:
        self.callbacks = list(callbacks or ())

    def append(self, callback: Callback) -> None:
        self.callbacks.append(callback)

    def __iter__(self) -> Iterator[Callback]:
        return iter(self.callbacks)

    def _call(self, event: str, *args: Any) -> None:
        for callback in self.callbacks:
            getattr(callback, event)(*args)

    def set_params(self, params: dict[str, Any]) -> None:
        self._call("set_params", params)

    def set_model(self, model: Any) -> None:
        self._call("set_model", model)

    def on_begin(self, mode: str, logs: Logs = None) -> None:
        self._call(f"on_{mode}_begin", logs)

    def on_end(self, mode: str, logs: Logs = None) -> None:
        self._call(f"on_{mode}_end", logs)

    def on_epoch_begin(self, epoch: int | None = None, logs: Logs = None) -> None:
        self._call("on_epoch_begin", epoch, logs)

    def on_epoch_end(self, epoch: int | None = None, logs: Logs = None) -> None:
        self._call("on_epoch_end", epoch, logs)

    def on_batch_begin(self, mode: str, step: int | None = None, logs: Logs = None) -> None:
        self._call(f"on_{mode}_batch_begin", step, logs)

    def on_batch_end(self, mode: str, step: int | None = None, logs: Logs = None) -> None:
        self._call(f"on_{mode}_batch_end", step, logs)


def config_callbacks(
    callbacks: Any = None, model: Any = None, batch_size: int | None = None, epochs: int | None = None,
    steps: int | None = None, log_freq: int = 2, verbose: int = 2, save_freq: int = 1, save_dir: str | None = None,
    metrics: list[str] | None = None, mode: str = "train",
) -> CallbackList:  # fmt: skip
    """The given callbacks, with a logger, a checkpointer and a scheduler's stepper wherever they lack one."""
    given = list(callbacks) if isinstance(callbacks, list | tuple) else [] if callbacks is None else [callbacks]
    for callback in given:
        Arguments("Model").require(hasattr(callback, "set_model"), "each callback", callback, "a Callback", TypeError)
        if isinstance(callback, EarlyStopping):
            callback.save_dir = save_dir

    def unless_given(default: Callback) -> list[Callback]:
        return [] if any(isinstance(callback, type(default)) for callback in given) else [default]

    first = unless_given(ProgBarLogger(log_freq, verbose)) if verbose else []
    last = unless_given(ModelCheckpoint(save_freq, save_dir)) + unless_given(LRScheduler())
    result, names = CallbackList(first + given + last), [] if mode == "test" else metrics or []
    result.set_model(model)
    result.set_params(
        {"batch_size": batch_size, "epochs": epochs, "steps": steps, "verbose": verbose, "metrics": names}
    )
    return result
