"""The losses, targets and scores that Paddle 1.x keeps in `layers.nn`."""

from __future__ import annotations

from typing import Any

from sampan import tensor
from sampan._checks import Arguments
from sampan.fluid.layers._calls import constant, layer
from sampan.fluid.layers._shapes import extent
from sampan.fluid.layers.sequence_lod import _as_padded
from sampan.fluid.layers.tensor import range as counting
from sampan.nn import functional
from sampan.tensor import Tensor

__all__ = [
    "add_position_encoding", "continuous_value_model", "dice_loss", "label_smooth", "log_loss", "mean_iou", "smooth_l1",
]  # fmt: skip


@layer
def smooth_l1(
    x: Tensor, y: Tensor, inside_weight: Tensor | None = None, outside_weight: Tensor | None = None,
    sigma: float | None = None,
) -> Tensor:  # fmt: skip
    """For each sample, the sum of Huber's loss of inside_weight * (x - y), times `outside_weight`."""
    paired = (inside_weight is None) == (outside_weight is None)
    Arguments("smooth_l1").require(paired, "inside_weight and outside_weight", "just one", "given together")
    gaps = x - y if inside_weight is None else (x - y) * inside_weight.detach()
    Arguments("smooth_l1").require(sigma != 0, "sigma", sigma, "other than 0")
    knee = 1.0 if sigma is None else 1 / sigma**2
    terms = tensor.where(gaps.abs() < knee, gaps * gaps * (0.5 / knee), gaps.abs() - 0.5 * knee)
    terms = terms if outside_weight is None else terms * outside_weight.detach()
    return (terms.sum(list(range(1, x.ndim))) if x.ndim > 1 else terms).unsqueeze(1)


@layer
def log_loss(input: Tensor, label: Tensor, epsilon: float = 0.0001, name: str | None = None) -> Tensor:
    """The binary cross-entropy of probabilities, with `epsilon` added before each logarithm."""
    return functional.log_loss(input, label.detach(), epsilon)


@layer
def dice_loss(input: Tensor, label: Tensor, epsilon: float = 1e-05, name: str | None = None) -> Tensor:
    """The mean of 1 less twice the overlap of the probabilities and the labels over their total."""
    return functional.dice_loss(input, label, epsilon)


@layer
def label_smooth(
    label: Tensor, prior_dist: Tensor | None = None, epsilon: float = 0.1, dtype: Any = "float32",
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """Mixes one-hot rows with a share `epsilon` of `prior_dist`, by default the uniform one."""
    Arguments("label_smooth").require(0 <= epsilon <= 1, "epsilon", epsilon, "between 0 and 1")
    return functional.label_smooth(label.detach(), prior_dist, epsilon)


@layer
def mean_iou(input: Tensor, label: Tensor, num_classes: int) -> tuple[Tensor, Tensor, Tensor]:
    """The mean over the classes that occur of intersection over union, and each class's wrong and right counts."""
    guesses, truths = input.flatten().astype("int64"), label.flatten().astype("int64")
    hits, zeros = (guesses == truths).astype("int32"), tensor.zeros([num_classes], "int32")
    right = zeros.index_add(guesses, 0, hits)
    wrong = zeros.index_add(guesses, 0, 1 - hits).index_add(truths, 0, 1 - hits)
    union = (right + wrong).astype("float32")
    return (
        constant((right.astype("float32") / union.clip(min=1)).sum() / (union > 0).astype("float32").sum()),
        wrong,
        right,
    )


@layer
def add_position_encoding(input: Tensor, alpha: float, beta: float, name: str | None = None) -> Tensor:
    """alpha * [batch, steps, features], plus beta * the sines, and then the cosines, of each step at falling rates."""
    if input.ndim == 2 and getattr(input, "lod_level", False):
        return _as_padded(lambda padded: add_position_encoding(padded, alpha, beta), input)
    width = input.shape[-1]
    fits = input.ndim == 3 and width > 0 and width % 2 == 0
    Arguments("add_position_encoding").require(fits, "the shape", list(input.shape), "[batch, steps, an even number]")
    periods = 10000.0 ** (tensor.arange(width // 2, dtype="float64") / max(width // 2 - 1, 1))
    steps = counting(0, extent(input, 1), 1, "float64")
    angles = steps.unsqueeze(1) / (periods if width > 2 else 10000.0)
    return input * alpha + tensor.concat([angles.sin(), angles.cos()], 1).astype(input.dtype) * beta


@layer
def continuous_value_model(input: Tensor, cvm: Tensor, use_cvm: bool = True) -> Tensor:
    """Turns the first two columns, shows and clicks, into log(shows + 1) and the log of the rate; or drops them."""
    if not use_cvm:
        return input[:, 2:]
    shows, clicks = input[:, :1].detach().log1p(), input[:, 1:2].detach().log1p()
    return tensor.concat([shows, clicks - shows, input[:, 2:]], 1)
