"""A network with its training loop."""

from __future__ import annotations

import inspect
import itertools
import math
import os
import warnings
from collections.abc import Iterable, Sequence, Sized
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan.base import _nests
from sampan.distributed import DataParallel
from sampan.framework._mode import in_dynamic_mode
from sampan.framework.io import load, save
from sampan.hapi._adapters import Eager, Outcome, Static, amp_options, as_list
from sampan.hapi._callback import is_first_rank
from sampan.hapi.callbacks import CallbackList, EarlyStopping, config_callbacks
from sampan.hapi.model_summary import summary
from sampan.io import DataLoader, Dataset, DistributedBatchSampler, IterableDataset
from sampan.jit._spec import InputSpec
from sampan.metric import Metric
from sampan.nn import Layer

__all__ = ["Model"]


def _loader(data: Any, batch_size: int, workers: int, shuffle: bool = False, drop_last: bool = False) -> Any:
    if isinstance(data, IterableDataset):
        return DataLoader(data, batch_size=batch_size, drop_last=drop_last, num_workers=workers)
    if not isinstance(data, Dataset):
        return data
    sampler = DistributedBatchSampler(data, batch_size, shuffle=shuffle, drop_last=drop_last)
    return DataLoader(data, batch_sampler=sampler, num_workers=workers)


def _length(batches: Any, limit: int | None = None) -> int | None:
    if not isinstance(batches, Sized) or isinstance(getattr(batches, "dataset", None), IterableDataset):
        return None
    return len(batches) if limit is None else min(len(batches), limit)


def _specs(name: str, given: Any) -> list[InputSpec] | None:
    specs = as_list(list(given.values()) if isinstance(given, dict) else given)
    for spec in specs:
        Arguments("Model").require(isinstance(spec, InputSpec), f"each of {name}", spec, "an InputSpec", AssertionError)
    named = [InputSpec(x.shape, x.dtype, f"{name}_{at}") if x.name is None else x for at, x in enumerate(specs)]
    return None if given is None else named


class Model:
    """Trains, evaluates and runs a network. `inputs` and `labels` are InputSpecs, which static mode needs.

    The first fields of a batch go to the network: as many as there are `inputs`, or else as its `forward` has
    parameters. The others are labels, which follow the network's outputs into the loss and the metrics.
    """

    def __init__(self, network: Layer, inputs: Any = None, labels: Any = None) -> None:
        check = Arguments(self).require
        check(isinstance(network, Layer), "network", network, "a Layer", TypeError)
        check(in_dynamic_mode() or inputs is not None, "inputs", None, "given in static mode", TypeError)
        self.network, self.mode, self.stop_training = network, "train", False
        if isinstance(inputs, dict):
            inputs = [inputs[name] for name in inspect.signature(network.forward).parameters if name in inputs]
        self._inputs, self._labels = _specs("inputs", inputs), _specs("labels", labels)
        self._optimizer: Any = None
        self._loss: Any = None
        self._metrics: list[Metric] = []
        self._seen: list[tuple[Any, Any]] | None = None  # the shapes and dtypes of the last inputs
        self._remaining: int | None = None  # samples of the dataset that the ranks have yet to see
        self._samples: int | None = None  # those in the last batch, over all ranks
        self._adapter = Eager(self) if in_dynamic_mode() else Static(self)

    def prepare(self, optimizer: Any = None, loss: Any = None, metrics: Any = None, amp_configs: Any = None) -> None:
        """`amp_configs` is a level, or a dict of "level", `auto_cast`'s custom lists and `GradScaler`'s options."""
        check = Arguments("prepare").require
        check(loss is None or callable(loss), "loss", loss, "a Layer or a function", TypeError)
        for metric in as_list(metrics):
            check(isinstance(metric, Metric), "each metric", metric, "a Metric", AssertionError)
        options = amp_options(amp_configs, isinstance(self._adapter, Static))
        self._optimizer, self._loss, self._metrics = optimizer, loss, as_list(metrics)
        self._adapter.prepare(options)

    def parameters(self, *args: Any, **kwargs: Any) -> list[Any]:
        return self.network.parameters(*args, **kwargs)

    # One batch

    def _begin(self, mode: str, inputs: Any) -> list[Any]:
        self.mode, inputs = mode, as_list(inputs)
        self._seen = [(np.shape(x), getattr(x, "dtype", "float32")) for x in inputs]
        return inputs

    def _reported(self, outcome: Outcome) -> Any:
        self._samples = outcome.samples
        figures = [metric.update(*arrays) for metric, arrays in zip(self._metrics, outcome.computed)]
        return (outcome.values, figures) if outcome.values and figures else outcome.values or figures

    def train_batch(self, inputs: Any, labels: Any = None, update: bool = True) -> Any:
        """Returns the losses or, with metrics, (losses, metrics). With `update=False` gradients only add up."""
        if self._optimizer is None or self._loss is None:
            raise AssertionError("Model: to train, first call prepare() with an optimizer and a loss.")
        return self._reported(self._adapter.train(self._begin("train", inputs), as_list(labels), update))

    def eval_batch(self, inputs: Any, labels: Any = None) -> Any:
        """Returns the losses, the metrics, or both as a pair."""
        return self._reported(self._adapter.evaluate(self._begin("eval", inputs), as_list(labels), self._remaining))

    def predict_batch(self, inputs: Any) -> Any:
        """Returns the outputs, as a list of arrays."""
        return self._reported(self._adapter.predict(self._begin("test", inputs), self._remaining))

    # Loops

    def _metrics_name(self) -> list[str]:
        return ["loss"] * (self._loss is not None) + [name for x in self._metrics for name in as_list(x.name())]

    def _input_count(self, mode: str) -> int | None:
        """Where to cut a batch."""
        if self._inputs is not None:
            return len(self._inputs)
        forward = (self.network._layers if isinstance(self.network, DataParallel) else self.network).forward
        kinds = [parameter.kind for parameter in inspect.signature(forward).parameters.values()]
        if inspect.Parameter.VAR_POSITIONAL in kinds:
            return None if mode == "predict" else -len(self._labels or [None])
        return sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)

    def _logged(self, result: Any) -> dict[str, Any]:
        figures = [figure for metric in self._metrics for figure in as_list(metric.accumulate())]
        if self._loss is not None:
            figures.insert(0, [float(np.mean(loss)) for loss in (result[0] if self._metrics else result)])
        names = self._metrics_name()
        Arguments("Model").require(len(names) == len(figures), "the metrics' names", names, "one for each figure")
        return dict(zip(names, figures))

    def _run(
        self, mode: str, batches: Iterable[Any], callbacks: CallbackList, limit: int | None = None, every: int = 1
    ) -> tuple[dict[str, Any], list[Any]]:
        """One pass. Returns the last logs and, for a prediction, the outputs of each batch."""
        logs: dict[str, Any] = {}
        outputs, count, steps = [], self._input_count(mode), _length(batches, limit)
        shared = self._adapter.ranks > 1 and isinstance(batches, DataLoader) and steps is not None
        self._remaining = len(batches.dataset) if shared else None  # type: ignore[attr-defined]
        for metric in self._metrics:
            metric.reset()
        try:
            for step, batch in enumerate(itertools.islice(batches, limit)):
                fields = _nests.leaves(batch)
                inputs, labels = fields[:count], fields[len(fields[:count]) :]
                callbacks.on_batch_begin(mode, step, logs)
                if mode == "train":
                    logs |= self._logged(self.train_batch(inputs, labels, (step + 1) % every == 0 or step + 1 == steps))
                elif mode == "eval":
                    logs |= self._logged(self.eval_batch(inputs, labels))
                else:
                    outputs.append(self.predict_batch(inputs))
                size = (
                    (np.shape(fields[0]) or (1,))[0] * self._adapter.ranks if self._samples is None else self._samples
                )
                logs |= {"step": step, "batch_size": size}
                if self._remaining is not None:
                    self._remaining = max(self._remaining - size, 0)
                callbacks.on_batch_end(mode, step, logs)
        finally:
            self._remaining = None
        for metric in self._metrics:
            metric.reset()
        return logs, outputs

    def _validate(self, batches: Any, callbacks: CallbackList, limit: int | None = None) -> dict[str, Any]:
        callbacks.on_begin("eval", {"steps": _length(batches, limit), "metrics": self._metrics_name()})
        logs, _ = self._run("eval", batches, callbacks, limit)
        callbacks.on_end("eval", logs)
        return logs

    def fit(
        self, train_data: Any = None, eval_data: Any = None, batch_size: int | Sequence[int] = 1, epochs: int = 1,
        eval_freq: int = 1, log_freq: int = 10, save_dir: str | None = None, save_freq: int = 1, verbose: int = 2,
        drop_last: bool = False, shuffle: bool = True, num_workers: int = 0, callbacks: Any = None,
        accumulate_grad_batches: int = 1, num_iters: int | None = None,
    ) -> None:  # fmt: skip
        """Trains for `epochs` or, if it is given, for `num_iters` batches. Data is a Dataset or an iterable of batches.

        `batch_size` may be a pair, for training and for validation. It and the other loading options apply to Datasets.
        """
        check, sizes = Arguments("fit"), as_list(batch_size)
        check.require(train_data is not None, "train_data", None, "given", AssertionError)
        check.require(len(sizes) in (1, 2), "batch_size", batch_size, "a number or a pair", AssertionError)
        for name, value in (("eval_freq", eval_freq), ("accumulate_grad_batches", accumulate_grad_batches)):
            check.count(name, value)
        batches = _loader(train_data, sizes[0], num_workers, shuffle, drop_last)
        validation, steps, left = _loader(eval_data, sizes[-1], num_workers), _length(batches, num_iters), num_iters
        if num_iters is not None:
            check.count("num_iters", num_iters, AssertionError)
            epochs = math.ceil(num_iters / steps) if steps else epochs
        names = self._metrics_name()
        listeners = config_callbacks(
            callbacks, self, None, epochs, steps, log_freq, verbose, save_freq, save_dir, names
        )
        if validation is None and any(isinstance(listener, EarlyStopping) for listener in listeners):
            warnings.warn("fit: EarlyStopping does nothing without eval_data.", stacklevel=2)

        self.stop_training = False
        logs: dict[str, Any] = {}
        listeners.on_begin("train")
        for epoch in range(epochs):
            listeners.on_epoch_begin(epoch)
            logs, _ = self._run("train", batches, listeners, left, accumulate_grad_batches)
            left = left and left - logs.get("step", -1) - 1
            listeners.on_epoch_end(epoch, logs)
            if validation is not None and epoch % eval_freq == 0:
                logs = self._validate(validation, listeners)
            if self.stop_training or left == 0:
                break
        listeners.on_end("train", logs)

    def evaluate(
        self, eval_data: Any, batch_size: int = 1, log_freq: int = 10, verbose: int = 2, num_workers: int = 0,
        callbacks: Any = None, num_iters: int | None = None,
    ) -> dict[str, Any]:  # fmt: skip
        """Returns each metric over all the data, and as "loss" a list of the last batch's losses."""
        if num_iters is not None:
            Arguments("evaluate").count("num_iters", num_iters, AssertionError)
        names = self._metrics_name()
        listeners = config_callbacks(callbacks, self, log_freq=log_freq, verbose=verbose, metrics=names)
        logs = self._validate(_loader(eval_data, batch_size, num_workers), listeners, num_iters)
        Arguments("evaluate").require(logs, "eval_data", eval_data, "at least one batch")
        return {name: logs[name] for name in names}

    def predict(
        self, test_data: Any, batch_size: int = 1, num_workers: int = 0, stack_outputs: bool = False, verbose: int = 1,
        callbacks: Any = None,
    ) -> list[Any]:  # fmt: skip
        """For each output of the network: a tuple of its batches or, with `stack_outputs`, one array."""
        batches, listeners = (
            _loader(test_data, batch_size, num_workers),
            config_callbacks(callbacks, self, verbose=verbose),
        )
        listeners.on_begin("predict", {"steps": _length(batches)})
        logs, outputs = self._run("predict", batches, listeners)
        listeners.on_end("predict", logs)
        return [_stacked(parts) if stack_outputs else parts for parts in zip(*outputs)]

    # Files and reports

    def _input_specs(self) -> list[InputSpec] | None:
        if self._inputs is not None or self._seen is None:
            return self._inputs
        return [InputSpec(list(shape), dtype, f"inputs_{at}") for at, (shape, dtype) in enumerate(self._seen)]

    def save(self, path: str, training: bool = True) -> None:
        """Writes `path` + ".pdparams", ".pdopt" and ".pdscaler", or with `training=False` a model for inference."""
        path = os.fspath(path)
        Arguments("save").require(os.path.basename(path), "path", path, "a folder and then the start of a file's name")
        if not is_first_rank():
            return
        if not training:
            self._adapter.export(path)
            return
        for extension, state in self._adapter.states().items():
            if state or extension == ".pdparams":
                save(state, path + extension)

    def load(self, path: str, skip_mismatch: bool = False, reset_optimizer: bool = False) -> None:
        """Reads what `save` wrote. `skip_mismatch` passes over weights that are missing or of another shape."""
        stem, extension = os.path.splitext(path := os.fspath(path))
        path = stem if extension in (".pdparams", ".pdopt", ".pdmodel") else path

        def read(extension: str) -> Any:
            return load(path + extension, return_numpy=True) if os.path.exists(path + extension) else None

        if (weights := read(".pdparams")) is None:
            raise AssertionError(f"load: there is no file {path}.pdparams.")
        pairs = []
        for key, tensor in self.network.state_dict().items():
            if key in weights and list(weights[key].shape) == list(tensor.shape):
                pairs.append((tensor, weights[key]))
                continue
            found = f"one of shape {list(weights[key].shape)}" if key in weights else "none"
            problem = f"load: {key} has shape {list(tensor.shape)}, but the file has {found}."
            if not skip_mismatch:
                raise ValueError(f"{problem} Pass skip_mismatch=True to load the rest.")
            warnings.warn(problem, stacklevel=2)
            reset_optimizer = True
        self._adapter.restore(pairs, None if reset_optimizer else read(".pdopt"), read(".pdscaler"))

    def summary(self, input_size: Any = None, dtype: Any = None) -> dict[str, int]:
        """`paddle.summary` of the network, by default on the Model's inputs."""
        sizes = self._input_specs() if input_size is None else input_size
        Arguments("summary").require(sizes is not None, "input_size", None, "given, or else inputs", AssertionError)
        return summary(self.network, sizes, dtype)


def _stacked(parts: Sequence[Any]) -> Any:
    """Batches with one axis become rows, as in Paddle, unless their lengths differ."""
    ragged = parts[0].ndim == 1 and len({part.shape for part in parts}) > 1
    return np.concatenate(parts) if ragged else np.vstack(parts)
