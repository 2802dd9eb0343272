"""Running totals of what an Executor fetches, kept in NumPy."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.fluid._detection_map import DetectionMAP

__all__ = [
    "Accuracy", "Auc", "ChunkEvaluator", "CompositeMetric", "DetectionMAP", "EditDistance", "MetricBase", "Precision",
    "Recall",
]  # fmt: skip


class MetricBase:
    """A metric's state is its attributes whose names have no leading underscore."""

    def __init__(self, name: str | None) -> None:
        self._name = type(self).__name__ if name is None else str(name)

    def __str__(self) -> str:
        return self._name

    def _state(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if not key.startswith("_")}

    def _check(self, **given: Any) -> None:
        for name, value in given.items():
            known = isinstance(value, int | float | np.ndarray | np.generic)
            Arguments(self).require(known, name, value, "a number or an array")

    def reset(self) -> None:
        """Sets the numbers and the arrays of the state to zero, and the rest to None."""
        for key, value in self._state().items():
            if isinstance(value, int | float):
                setattr(self, key, 0 if isinstance(value, int) else 0.0)
            else:
                setattr(self, key, np.zeros_like(value) if isinstance(value, np.ndarray | np.generic) else None)

    def get_config(self) -> dict[str, Any]:
        """The name, and a copy of the state."""
        return {"name": self._name, "states": copy.deepcopy(self._state())}

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Takes in a batch."""
        raise NotImplementedError(f"{type(self).__name__}: a subclass of MetricBase must define update().")

    def eval(self) -> Any:
        """The metric of all the batches since the last reset."""
        raise NotImplementedError(f"{type(self).__name__}: a subclass of MetricBase must define eval().")


class CompositeMetric(MetricBase):
    """Several metrics of the same predictions and labels."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self._metrics: list[MetricBase] = []

    def add_metric(self, metric: MetricBase) -> None:
        Arguments(self).require(isinstance(metric, MetricBase), "metric", metric, "a MetricBase")
        self._metrics.append(metric)

    def reset(self) -> None:
        for metric in self._metrics:
            metric.reset()

    def update(self, preds: Any, labels: Any) -> None:
        for metric in self._metrics:
            metric.update(preds, labels)

    def eval(self) -> list[Any]:
        return [metric.eval() for metric in self._metrics]


class _Binary(MetricBase):
    def _tallies(self, preds: Any, labels: Any) -> tuple[int, int, int]:
        """The true positives, the false ones and the false negatives."""
        self._check(preds=preds, labels=labels)
        guessed, true = np.rint(preds).ravel() == 1, np.ravel(labels) == 1
        return int((guessed & true).sum()), int((guessed & ~true).sum()), int((~guessed & true).sum())


class Precision(_Binary):
    """The share of the predictions that round to 1 whose label is 1."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.tp = self.fp = 0

    def update(self, preds: Any, labels: Any) -> None:
        right, wrong, _ = self._tallies(preds, labels)
        self.tp, self.fp = self.tp + right, self.fp + wrong

    def eval(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)


class Recall(_Binary):
    """The share of the labels of 1 whose prediction rounds to 1."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.tp = self.fn = 0

    def update(self, preds: Any, labels: Any) -> None:
        right, _, missed = self._tallies(preds, labels)
        self.tp, self.fn = self.tp + right, self.fn + missed

    def eval(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)


class Accuracy(MetricBase):
    """The weighted mean of each batch's accuracy."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.value = self.weight = 0.0

    def update(self, value: Any, weight: Any) -> None:
        self._check(value=value, weight=weight)
        Arguments(self).require(np.size(weight) == 1 and weight >= 0, "weight", weight, "one number, zero or more")
        self.value, self.weight = self.value + value * weight, self.weight + weight

    def eval(self) -> Any:
        Arguments(self).require(self.weight, "the total weight", self.weight, "above 0: call update() first")
        return self.value / self.weight


class ChunkEvaluator(MetricBase):
    """Precision, recall and F1 from the counts that `layers.chunk_eval` gives."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.num_infer_chunks: Any = 0
        self.num_label_chunks: Any = 0
        self.num_correct_chunks: Any = 0

    def update(self, num_infer_chunks: Any, num_label_chunks: Any, num_correct_chunks: Any) -> None:
        self._check(inferred=num_infer_chunks, labelled=num_label_chunks, correct=num_correct_chunks)
        self.num_infer_chunks = self.num_infer_chunks + num_infer_chunks
        self.num_label_chunks = self.num_label_chunks + num_label_chunks
        self.num_correct_chunks = self.num_correct_chunks + num_correct_chunks

    def eval(self) -> tuple[Any, Any, Any]:
        correct = float(np.sum(self.num_correct_chunks))
        precision, recall = (correct / n if n else 0 for n in (self.num_infer_chunks, self.num_label_chunks))
        return precision, recall, 2 * precision * recall / (precision + recall) if correct else 0


class EditDistance(MetricBase):
    """The mean of the distances that `layers.edit_distance` gives, and the share that are not 0."""

    def __init__(self, name: str | None) -> None:
        super().__init__(name)
        self.total_distance, self.seq_num, self.instance_error = 0.0, 0, 0

    def update(self, distances: Any, seq_num: Any) -> None:
        self._check(distances=distances, seq_num=seq_num)
        self.total_distance, self.seq_num = self.total_distance + np.sum(distances), self.seq_num + seq_num
        self.instance_error = self.instance_error + seq_num - np.sum(distances == 0)

    def eval(self) -> tuple[Any, Any]:
        Arguments(self).require(self.seq_num, "the number of sequences", 0, "above 0: call update() first")
        return self.total_distance / self.seq_num, self.instance_error / float(np.sum(self.seq_num))


class Auc(MetricBase):
    """The area under the ROC curve. Column 1 of the predictions is the probability of label 1."""

    def __init__(self, name: str | None, curve: str = "ROC", num_thresholds: int = 4095) -> None:
        from sampan import metric

        if curve != "ROC":
            raise errors.unimplemented("Auc", f"only curve='ROC' is supported, not {curve!r}.")
        super().__init__(name)
        self._curve = metric.Auc(curve, num_thresholds)

    def reset(self) -> None:
        self._curve.reset()

    def update(self, preds: Any, labels: Any) -> None:
        self._check(preds=preds, labels=labels)
        self._curve.update(preds, labels)

    def eval(self) -> float:
        return float(self._curve.accumulate())
