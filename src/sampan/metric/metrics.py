"""The metric interface, top-k accuracy, and measures of binary classifiers."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine.autodiff import inplace
from sampan._engine.core import errors, types
from sampan._engine.ops import ordering
from sampan.tensor import Tensor
from sampan.tensor._arguments import check_tensor

__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]


class Metric(abc.ABC):
    """Each batch goes through `compute`, on tensors, and then `update`. `accumulate` gives the figure so far."""

    def __init__(self) -> None:
        super().__init__()

    @abc.abstractmethod
    def reset(self) -> None:
        """Forgets every batch."""

    @abc.abstractmethod
    def update(self, *args: Any) -> Any:
        """Takes in what `compute` returned for one batch."""

    @abc.abstractmethod
    def accumulate(self) -> Any:
        """The figure over all batches since the last reset."""

    @abc.abstractmethod
    def name(self) -> Any:
        """What to call the figure, or each of the figures."""

    def compute(self, *args: Any) -> Any:
        return args


def _hits(call: str, scores: Tensor, label: Tensor, k: int) -> Tensor:
    """For each sample, whether its best class is the label, whether its second best is, and so on up to k."""
    check_tensor(call, "the scores", scores)
    check_tensor(call, "label", label)
    shape = scores._type.shape
    if types.same_shape(label._type.shape, shape) and shape[-1:] > (1,) and label.shape[-1] != types.UNKNOWN:
        label = label.argmax(-1)
    if not shape or not any(types.same_shape(label._type.shape, fit) for fit in (shape[:-1], (*shape[:-1], 1))):
        raise errors.invalid_argument(
            call, f"scores of shape {scores.shape} need one label per row, but the label is {label.shape}."
        )
    best = ordering.ranking(scores, count=k if k < shape[-1] or shape[-1] == types.UNKNOWN else None, descending=True)
    return best == (label if label.ndim == len(shape) else label[..., None]).astype("int64")


class Accuracy(Metric):
    """How often the label is among the k best classes, for each k in `topk`."""

    def __init__(self, topk: Sequence[int] = (1,), name: str | None = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for k in topk:
            Arguments(self).count("each k in topk", k)
        self.topk, self.maxk = topk, max(topk)
        name = name or "acc"
        self._name = [name] if self.maxk == 1 else [f"{name}_top{k}" for k in topk]
        self.reset()

    def reset(self) -> None:
        self.total, self.count = [0.0] * len(self.topk), [0] * len(self.topk)

    def compute(self, pred: Tensor, label: Tensor, *args: Any) -> Tensor:
        """1 where the class of that rank is the label, for the first `maxk` ranks. The label may be one-hot."""
        return _hits("Accuracy", pred, label, self.maxk).astype("float32")

    def update(self, correct: Any, *args: Any) -> Any:
        """Returns this batch's own accuracy."""
        correct = np.asarray(correct)
        samples = int(np.prod(correct.shape[:-1]))
        right = [float(correct[..., :k].sum(dtype=np.float64)) for k in self.topk]
        self.total = [old + new for old, new in zip(self.total, right, strict=True)]
        self.count = [old + samples for old in self.count]
        return _ratios(right, [samples] * len(right))

    def accumulate(self) -> Any:
        return _ratios(self.total, self.count)

    def name(self) -> list[str]:
        return self._name


def _ratios(totals: list[float], counts: list[int]) -> Any:
    ratios = [total / count if count else 0.0 for total, count in zip(totals, counts, strict=True)]
    return ratios[0] if len(ratios) == 1 else ratios


def _arrays(metric: Metric, preds: Any, labels: Any, columns: int) -> tuple[Any, Any]:
    """For each sample, the score of class 1 and the label. A row of `preds` has that many columns."""
    for name, value in (("preds", preds), ("labels", labels)):
        Arguments(metric).require(isinstance(value, Tensor | np.ndarray), name, value, "an array or a Tensor")
    preds, labels = (x._read() if isinstance(x, Tensor) else x for x in (preds, labels))
    if columns == 2 and preds.ndim == 2 and preds.shape[1] >= 2:
        preds, columns = preds[:, 1], 1
    if columns == 2 or preds.size != labels.size:
        raise ValueError(
            f"{type(metric).__name__}: each label needs a row of {columns} scores, but the scores have shape "
            f"{list(preds.shape)} and the labels {list(labels.shape)}."
        )
    return preds.ravel(), labels.ravel()


class _Binary(Metric):
    def __init__(self, name: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._name = name
        self.reset()

    def name(self) -> str:
        return self._name


class Precision(_Binary):
    """The share of the samples that score 0.5 or more whose label is 1."""

    def __init__(self, name: str = "precision", *args: Any, **kwargs: Any) -> None:
        super().__init__(name, *args, **kwargs)

    def reset(self) -> None:
        self.tp = self.fp = 0

    def update(self, preds: Any, labels: Any) -> None:
        scores, labels = _arrays(self, preds, labels, 1)
        chosen = labels[np.floor(scores + 0.5) == 1]
        self.tp, self.fp = self.tp + int((chosen == 1).sum()), self.fp + int((chosen != 1).sum())

    def accumulate(self) -> Any:
        return _ratios([self.tp], [self.tp + self.fp])


class Recall(_Binary):
    """The share of the samples labelled 1 that score more than 0.5."""

    def __init__(self, name: str = "recall", *args: Any, **kwargs: Any) -> None:
        super().__init__(name, *args, **kwargs)

    def reset(self) -> None:
        self.tp = self.fn = 0

    def update(self, preds: Any, labels: Any) -> None:
        scores, labels = _arrays(self, preds, labels, 1)
        found = np.rint(scores[labels == 1]) == 1
        self.tp, self.fn = self.tp + int(found.sum()), self.fn + int((~found).sum())

    def accumulate(self) -> Any:
        return _ratios([self.tp], [self.tp + self.fn])


class Auc(_Binary):
    """The area under the "ROC" or the precision-recall ("PR") curve, from a histogram of the scores of class 1."""

    def __init__(
        self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc", *args: Any, **kwargs: Any
    ) -> None:
        Arguments(self).choice("curve", curve, "ROC", "PR")
        Arguments(self).count("num_thresholds", num_thresholds)
        self._curve, self._num_thresholds = curve, num_thresholds
        super().__init__(name, *args, **kwargs)

    def reset(self) -> None:
        self._stat_pos, self._stat_neg = np.zeros((2, self._num_thresholds + 1))

    def update(self, preds: Any, labels: Any) -> None:
        """`preds` has a row of two probabilities for each sample."""
        scores, labels = _arrays(self, preds, labels, 2)
        scaled = scores.astype(np.float64 if scores.itemsize > 4 else np.float32)
        scaled *= self._num_thresholds
        outside = scores[~((scaled > -1) & (scaled < self._num_thresholds + 1))]
        Arguments(self).require(not outside.size, "scores", outside[:4].tolist(), "from 0 to 1", AssertionError)
        for counts, chosen in ((self._stat_pos, labels != 0), (self._stat_neg, labels == 0)):
            counts += np.bincount(scaled[chosen].astype(np.int64), minlength=len(counts))

    @staticmethod
    def trapezoid_area(x1: Any, x2: Any, y1: Any, y2: Any) -> Any:
        return abs(x1 - x2) * (y1 + y2) / 2.0

    def accumulate(self) -> float:
        hits, misses = (np.concatenate([[0], np.cumsum(x[::-1])]) for x in (self._stat_pos, self._stat_neg))
        if self._curve == "PR":  # each gain in recall counts at the precision that it reaches
            area, whole = np.diff(hits) @ (hits / np.maximum(hits + misses, 1))[1:], hits[-1]
        else:
            area, whole = self.trapezoid_area(misses[1:], misses[:-1], hits[1:], hits[:-1]).sum(), hits[-1] * misses[-1]
        return float(area / whole) if whole else 0.0


def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The share of rows whose label is among the k best classes. `correct` and `total` receive the two counts."""
    Arguments("accuracy").count("k", k)
    found = _hits("accuracy", input, label, k).any(-1)
    counts = found.sum(), found.numel()
    for target, number in zip((correct, total), counts):
        if target is not None:
            inplace.overwrite("accuracy", target, number.astype(target.dtype))
    return counts[0].astype("float32") / counts[1].clip(1).astype("float32")
