"""Metrics whose running totals live in the scope."""

from __future__ import annotations

from typing import Any

from sampan import tensor
from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.autograd import no_grad
from sampan.static._inputs import create_global_var, required_builder
from sampan.tensor import Tensor


def _accumulated(amount: Tensor, shape: list[int], dtype: str) -> Any:
    total = create_global_var(shape, 0, dtype, persistable=True)
    return tensor.assign(total + amount.astype(dtype).reshape(shape), total)


def _area(positives: Tensor, negatives: Tensor) -> Tensor:
    """The chance that a positive lies in a higher bin than a negative, a tie counting as half."""
    above, below = (counts.sum(0).astype("float64") for counts in (positives, negatives))
    return (above * (below.cumsum(0) - below / 2)).sum() / (above.sum() * below.sum()).clip(min=1.0)


def _counted(input: Tensor, label: Tensor, num_thresholds: int) -> list[Tensor]:
    """How many positives, and how many negatives, have their probability in each bin."""
    Arguments("auc").require(input.ndim == 2, "the shape of input", input.shape, "[samples, classes]")
    bins, labels = (input[:, -1] * num_thresholds).astype("int64"), label.flatten()
    zeros = tensor.zeros([num_thresholds + 1], "int64")
    return [zeros.index_add(bins, 0, members.astype("int64")) for members in (labels > 0, labels == 0)]


def auc(
    input: Tensor, label: Tensor, curve: str = "ROC", num_thresholds: int = 4095, topk: int = 1, slide_steps: int = 1,
    ins_tag_weight: Tensor | None = None,
) -> tuple[Tensor, Tensor, list[Any]]:  # fmt: skip
    """The area under the ROC curve of every run so far, that of the last `slide_steps` runs, and their four counts.

    The last column of `input` is the probability of label 1. A batch whose `ins_tag_weight` is 0 is left out.
    """
    required_builder("auc")
    check = Arguments("auc")
    check.count("num_thresholds", num_thresholds)
    check.non_negative("slide_steps", slide_steps)
    if curve != "ROC" or topk != 1:
        raise errors.unimplemented("auc", f"only curve='ROC' and topk=1 are supported, not {curve!r} and {topk}.")
    with no_grad():
        counted = 1 if ins_tag_weight is None else (ins_tag_weight.flatten()[0] != 0).astype("int64")
        windows, totals = [], []
        for found in _counted(input, label, num_thresholds):
            counts = found * counted
            totals.append(_accumulated(counts, [1, num_thresholds + 1], "int64"))
            window = create_global_var([max(slide_steps, 1), num_thresholds + 1], 0, "int64", persistable=True)
            moved = tensor.concat([window[1:], counts.unsqueeze(0)]) if slide_steps else totals[-1]
            windows.append(tensor.assign(moved * counted + window * (1 - counted), window))
        return _area(*totals), _area(*windows), [*windows, *totals]


def ctr_metric_bundle(input: Tensor, label: Tensor, ins_tag_weight: Tensor | None = None) -> tuple[Any, ...]:
    """Running sums of the squared errors, the absolute errors, `input`, its sigmoid, the labels and the samples.

    `ins_tag_weight` scales the sigmoid's sum and the number of samples.
    """
    required_builder("ctr_metric_bundle")
    Arguments("ctr_metric_bundle").require(input.shape == label.shape, "label's shape", label.shape, str(input.shape))
    with no_grad():
        label = label.astype(input.dtype)
        weight = 1 if ins_tag_weight is None else ins_tag_weight.flatten()[0].astype(input.dtype)
        error, ones = input - label, tensor.ones_like(label)
        terms = error * error, error.abs(), input, input.sigmoid() * weight, label, ones * weight
        shapes = [1], [1], [1], [1, 1], [1], [1, 1]
        return tuple(_accumulated(term.sum(), shape, "float32") for term, shape in zip(terms, shapes))
