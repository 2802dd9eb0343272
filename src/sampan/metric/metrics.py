"""The metric interface, and top-k accuracy."""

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

__all__ = ["Accuracy", "Metric", "accuracy"]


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
