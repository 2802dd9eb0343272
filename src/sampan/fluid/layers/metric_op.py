"""Metrics that are computed with the model."""

from __future__ import annotations

from typing import Any

from sampan import tensor as _tensor
from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.autograd import no_grad
from sampan.fluid._mode import building
from sampan.fluid.layers._calls import constant, into, layer, legacy
from sampan.fluid.layers.tensor import create_global_var
from sampan.static._metrics import _area, _counted
from sampan.tensor import Tensor

__all__ = ["accuracy", "auc"]


@layer
def accuracy(
    input: Tensor, label: Tensor, k: int = 1, correct: Tensor | None = None, total: Tensor | None = None
) -> Tensor:
    """The share of rows whose label is among their k best scores. `correct` and `total` get the two counts."""
    Arguments("accuracy").require(input.ndim == 2, "the shape of input", list(input.shape), "[rows, classes]")
    best, places = legacy("top_k", {"X": input.detach()}, "Out Indices", k=k)
    inputs = {"Out": best, "Indices": places, "Label": label.astype("int64")}
    share, *counts = legacy("accuracy", inputs, "Accuracy Correct Total")
    for count, out in zip(counts, (correct, total)):
        into("accuracy", count, out)
    return constant(share)


@layer
def auc(
    input: Tensor, label: Tensor, curve: str = "ROC", num_thresholds: int = 4095, topk: int = 1, slide_steps: int = 1
) -> tuple[Tensor, Tensor, list[Any]]:
    """The area under the ROC curve of every run so far, that of the last `slide_steps` runs, and their four counts.

    The last column of `input` is the probability of label 1. The counts are laid out as in 1.x's checkpoints.
    """
    building("auc")
    if curve != "ROC" or topk != 1:
        raise errors.unimplemented("auc", f"only curve='ROC' and topk=1 are supported, not {curve!r} and {topk}.")
    bins = num_thresholds + 1
    recent = [create_global_var([(1 + slide_steps) * bins + 1], 0, "int64", True) for _ in range(2)]
    totals = [create_global_var([1, bins], 0, "int64", True) for _ in range(2)]
    with no_grad():
        sums = []
        for counts, window, total in zip(_counted(input, label, num_thresholds), recent, totals):
            _tensor.assign(total + counts, total)
            # A ring of each run's counts, then their sum, then the number of runs.
            ring, runs = window[:-1].reshape([1 + slide_steps, bins]), window[-1:]
            if slide_steps:
                turn = (_tensor.arange(slide_steps) == runs % slide_steps).astype("int64").unsqueeze(1)
                ring, runs = ring[:-1] * (1 - turn) + counts * turn, runs + 1
                ring = _tensor.concat([ring, ring.sum(0, keepdim=True)])
            else:
                ring = ring + counts
            sums.append(ring[-1:])
            _tensor.assign(_tensor.concat([ring.flatten(), runs]), window)
        return _area(*totals), _area(*sums), [*recent, *totals]
