"""The base class of callbacks."""

from __future__ import annotations

from numbers import Number
from typing import Any, TypeAlias

from sampan import distributed

Logs: TypeAlias = "dict[str, Any] | None"


def is_first_rank() -> bool:
    """Of several processes, only the first prints and writes."""
    return distributed.get_rank() == 0


def figure(logs: Logs, name: str) -> Any:
    """The number logged under a name, or the first of several, or None."""
    value = (logs or {}).get(name)
    value = value[0] if isinstance(value, list | tuple) and value else value
    return value if isinstance(value, Number) else None


class Callback:
    """Override the events that you need. `logs` holds "loss", the metrics so far, "step" and "batch_size".

    `self.model` is the Model, and `self.params` holds "epochs", "steps", "verbose" and the names of the "metrics".
    """

    def __init__(self) -> None:
        self.model: Any = None
        self.params: dict[str, Any] = {}

    def set_params(self, params: dict[str, Any]) -> None:
        self.params = params

    def set_model(self, model: Any) -> None:
        self.model = model

    def on_train_begin(self, logs: Logs = None) -> None:
        """At the start of `fit`."""

    def on_train_end(self, logs: Logs = None) -> None:
        """At the end of `fit`."""

    def on_eval_begin(self, logs: Logs = None) -> None:
        """Before a pass over validation data. `logs` holds "steps" and "metrics"."""

    def on_eval_end(self, logs: Logs = None) -> None:
        """After that pass."""

    def on_predict_begin(self, logs: Logs = None) -> None:
        """At the start of `predict`. `logs` holds "steps"."""

    def on_predict_end(self, logs: Logs = None) -> None:
        """At the end of `predict`."""

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        """Before a pass over the training data."""

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        """After that pass, and before any validation."""

    def on_train_batch_begin(self, step: int, logs: Logs = None) -> None:
        """When a training batch has been loaded."""

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        """After its update."""

    def on_eval_batch_begin(self, step: int, logs: Logs = None) -> None:
        """When a validation batch has been loaded."""

    def on_eval_batch_end(self, step: int, logs: Logs = None) -> None:
        """After its metrics."""

    def on_predict_batch_begin(self, step: int, logs: Logs = None) -> None:
        """When a batch to predict has been loaded."""

    def on_predict_batch_end(self, step: int, logs: Logs = None) -> None:
        """After its outputs."""
