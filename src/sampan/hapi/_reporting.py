"""Callbacks that tell of progress: on the terminal, or to another library."""

from __future__ import annotations

import importlib
import time
from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan.hapi._callback import Callback, Logs, figure, is_first_rank
from sampan.hapi.progressbar import ProgressBar


class _Pass:
    """The counts and timings of one pass over some data."""

    def __init__(self, steps: int | None, names: Sequence[str], verbose: int) -> None:
        self.steps, self._names, self._verbose = steps, names, verbose
        self._bar = ProgressBar(steps or None, verbose=verbose)
        self.step = self.samples = 0
        self.shown = (0, 0)  # the step and the samples at the last line
        self.seconds, self._mark = {"reader": 0.0, "batch": 0.0}, time.perf_counter()

    def spent(self, on: str) -> None:
        before, self._mark = self._mark, time.perf_counter()
        self.seconds[on] += self._mark - before

    def show(self, logs: Logs) -> None:
        if self.step == self.shown[0]:
            return
        values = [(name, logs[name]) for name in self._names if logs and name in logs]
        if self._verbose == 3:
            steps, samples = self.step - self.shown[0], self.samples - self.shown[1]
            values += [(f"avg_{on}_cost", f"{seconds / steps:.5f} sec") for on, seconds in self.seconds.items()]
            values.append(("ips", f"{samples / max(sum(self.seconds.values()), 1e-9):.5f} samples/sec"))
        self.shown, self.seconds = (self.step, self.samples), dict.fromkeys(self.seconds, 0.0)
        self._bar.update(self.step, values)


class ProgBarLogger(Callback):
    """Prints every `log_freq` steps. `verbose` is 0 for silence, 1 for a bar, 2 for lines, and 3 to add timings."""

    def __init__(self, log_freq: int = 1, verbose: int = 2) -> None:
        super().__init__()
        Arguments(self).count("log_freq", log_freq)
        self.log_freq, self.verbose = log_freq, verbose
        self.epochs = self.steps = None
        self._passes: dict[str, _Pass] = {}

    def _is_print(self) -> bool:
        return bool(self.verbose) and is_first_rank()

    def _begin(self, mode: str, title: str, facts: Logs) -> None:
        self._passes[mode] = _Pass((facts or {}).get("steps"), (facts or {}).get("metrics", ()), self.verbose)
        if self._is_print():
            print(title)

    def _count(self, mode: str, logs: Logs) -> None:
        run = self._passes[mode]
        run.spent("batch")
        run.step, run.samples = run.step + 1, run.samples + (logs or {}).get("batch_size", 1)
        if run.step % self.log_freq == 0 and run.step != run.steps and self._is_print():
            run.show(logs)

    def _end(self, mode: str, logs: Logs) -> None:
        if self._is_print():
            self._passes[mode].show(logs)
            if mode != "train":
                print(f"{mode.title()} samples: {self._passes[mode].samples}")

    def on_train_begin(self, logs: Logs = None) -> None:
        self.epochs = self.params["epochs"]

    def on_epoch_begin(self, epoch: Any = None, logs: Logs = None) -> None:
        self.epoch, self.steps = epoch, self.params["steps"]
        self._begin("train", f"Epoch {(epoch or 0) + 1}/{self.epochs}", self.params)

    def on_eval_begin(self, logs: Logs = None) -> None:
        self._begin("eval", "Eval begin...", logs)

    def on_predict_begin(self, logs: Logs = None) -> None:
        self._begin("predict", "Predict begin...", logs)

    def on_train_batch_begin(self, step: int, logs: Logs = None) -> None:
        self._passes["train"].spent("reader")

    def on_eval_batch_begin(self, step: int, logs: Logs = None) -> None:
        self._passes["eval"].spent("reader")

    def on_predict_batch_begin(self, step: int, logs: Logs = None) -> None:
        self._passes["predict"].spent("reader")

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        self._count("train", logs)

    def on_eval_batch_end(self, step: int, logs: Logs = None) -> None:
        self._count("eval", logs)

    def on_predict_batch_end(self, step: int, logs: Logs = None) -> None:
        self._count("predict", logs)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._end("train", logs)

    def on_eval_end(self, logs: Logs = None) -> None:
        self._end("eval", logs)

    def on_predict_end(self, logs: Logs = None) -> None:
        self._end("predict", logs)


def _library(callback: Callback, name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(f"{type(callback).__name__} needs the package {name}. Run `pip install {name}`.") from error


class _Exporter(Callback):
    """Passes on the figures of each training step as train/NAME, and those of each validation as eval/NAME."""

    epoch = train_step = 0
    _is_fit = False

    def _write(self, mode: str, step: int, figures: dict[str, Any]) -> None:
        raise NotImplementedError

    def _close(self) -> None:
        raise NotImplementedError

    def _updates(self, logs: Logs, mode: str) -> None:
        found = {f"{mode}/{name}": figure(logs, name) for name in self.params["metrics"]}
        if is_first_rank():
            step = self.train_step if mode == "train" else self.epoch
            self._write(mode, step, {tag: value for tag, value in found.items() if value is not None})

    def on_train_begin(self, logs: Logs = None) -> None:
        self._is_fit, self.train_step = True, 0

    def on_epoch_begin(self, epoch: Any = None, logs: Logs = None) -> None:
        self.epoch = epoch

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        self.train_step += 1
        self._updates(logs, "train")

    def on_eval_end(self, logs: Logs = None) -> None:
        self._updates(logs, "eval")
        if not self._is_fit:
            self._close()

    def on_train_end(self, logs: Logs = None) -> None:
        self._is_fit = False
        self._close()


class VisualDL(_Exporter):
    """Writes the loss and the metrics to a VisualDL log."""

    def __init__(self, log_dir: str) -> None:
        super().__init__()
        self.log_dir = log_dir
        self.writer: Any = None

    def _write(self, mode: str, step: int, figures: dict[str, Any]) -> None:
        if self.writer is None:
            self.writer = _library(self, "visualdl").LogWriter(self.log_dir)
        for tag, value in figures.items():
            self.writer.add_scalar(tag=tag, step=step, value=value)

    def _close(self) -> None:
        if self.writer is not None:
            self.writer.close()
        self.writer = None


class WandbCallback(_Exporter):
    """Logs the loss and the metrics to the open Weights & Biases run, or to one that `wandb.init` makes."""

    def __init__(
        self, project: str | None = None, entity: str | None = None, name: str | None = None, dir: str | None = None,
        mode: str | None = None, job_type: str | None = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__()
        self.wandb = _library(self, "wandb")
        self.wandb_args = dict(
            project=project, entity=entity, name=name, dir=dir, mode=mode, job_type=job_type, **kwargs
        )
        self._run: Any = None
        self._open()

    def _open(self) -> Any:
        if self._run is None and is_first_rank():
            self._run = self.wandb.run or self.wandb.init(**self.wandb_args)
            for mode, axis in _AXES.items():
                self._run.define_metric(axis)
                self._run.define_metric(f"{mode}/*", step_metric=axis)
        return self._run

    run = property(_open)

    def _write(self, mode: str, step: int, figures: dict[str, Any]) -> None:
        self.run.log({_AXES[mode]: step, **figures})

    def _close(self) -> None:
        if self._run is not None:
            self._run.finish()
        self._run = None


_AXES = {"train": "train/step", "eval": "epoch"}
