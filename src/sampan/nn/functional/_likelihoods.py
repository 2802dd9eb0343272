"""Negative log-likelihoods beyond cross-entropy, and the losses of detection and segmentation."""

from __future__ import annotations

import math

from sampan._checks import Arguments
from sampan._engine.core import dtypes, errors, types
from sampan._engine.ops import checks, losses
from sampan._engine.ops.activations import floating
from sampan._engine.ops.basic import in_range, positions, where
from sampan._engine.ops.extents import shape_of
from sampan.nn.functional._arguments import check_optional
from sampan.nn.functional._losses import check, check_rank, check_same_shape, fixed, reduced
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_number, check_tensor
from sampan.tensor._promotion import converted


def log_loss(input: Tensor, label: Tensor, epsilon: float = 1e-4, name: str | None = None) -> Tensor:
    """Unreduced binary cross-entropy of a column of probabilities, with `epsilon` added inside each logarithm."""
    check("log_loss", input, label, "none")
    check_same_shape("log_loss", input, label)
    if input.ndim != 2 or not types.same_extent(input.shape[1], 1):
        raise errors.invalid_argument("log_loss", f"the input must be [rows, 1], but is {list(input.shape)}.")
    floating("log_loss", input, label := fixed(label))
    return (label - 1) * (1 - input + epsilon).log() - label * (input + epsilon).log()


def poisson_nll_loss(
    input: Tensor,
    label: Tensor,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-8,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """rate - label * log(rate), from the rate or its logarithm. `full` adds Stirling's estimate of log(label!)."""
    check(call := "poisson_nll_loss", input, label, reduction)
    check_same_shape(call, input, label)
    Arguments(call).require(epsilon > 0, "epsilon", epsilon, "greater than 0")
    label = label if label.dtype.inexact else converted(label, input.dtype)
    terms = input.exp() - label * input if log_input else input - label * (input + epsilon).log()
    if full:
        many = where(label > 1, label, 1)
        terms = terms + where(label > 1, many * many.log() - many + 0.5 * (2 * math.pi * many).log(), 0)
    return reduced(terms, reduction)


def gaussian_nll_loss(
    input: Tensor,
    label: Tensor,
    variance: Tensor,
    full: bool = False,
    epsilon: float = 1e-6,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """(log(variance) + (input - label) ** 2 / variance) / 2. `full` adds the constant term.

    The variance may have one value for the last axis. It counts as at least `epsilon`, but keeps its gradient.
    """
    check(call := "gaussian_nll_loss", input, label, reduction)
    check_tensor(call, "variance", variance)
    for what, x in (("input", input), ("label", label), ("variance", variance)):
        Arguments(call).require(x.dtype in dtypes.FLOATS, f"the {what}'s dtype", x.dtype, "a float")
    shape = input._type.shape
    if not any(types.same_shape(variance._type.shape, each) for each in (shape, shape[:-1], (*shape[:-1], 1))):
        raise errors.invalid_argument(
            call,
            f"variance must have the input's shape {list(shape)}, or lack its last axis or have 1 there, "
            f"but is {list(variance.shape)}.",
        )
    variance = checks.not_negative(variance, call=call, what="variance")
    variance = variance.unsqueeze(-1) if variance.ndim < input.ndim else variance
    variance = where(variance < epsilon, variance - variance.detach() + epsilon, variance)
    terms = 0.5 * (variance.log() + (input - label) ** 2 / variance)
    return reduced(terms + 0.5 * math.log(2 * math.pi) if full else terms, reduction)


def sigmoid_focal_loss(
    logit: Tensor,
    label: Tensor,
    normalizer: Tensor | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
    name: str | None = None,
) -> Tensor:
    """Binary cross-entropy times the error ** gamma, with positives weighted by `alpha`, over `normalizer`."""
    check(call := "sigmoid_focal_loss", logit, label, reduction)
    check_same_shape(call, logit, label)
    check_optional(call, "normalizer", normalizer)
    if normalizer is not None:
        check_rank(call, "normalizer", normalizer, "0-D or 1-D", 0, 1)
        normalizer = converted(normalizer, logit.dtype)
    alpha, gamma = float(as_number(call, "alpha", alpha)), float(as_number(call, "gamma", gamma))
    return losses.focal_loss(logit, label, normalizer, alpha=alpha, gamma=gamma, reduction=reduction)


def dice_loss(input: Tensor, label: Tensor, epsilon: float = 1e-5, name: str | None = None) -> Tensor:
    """1 - the overlap of probabilities [N, ..., classes] with labels [N, ..., 1], averaged over the batch."""
    check("dice_loss", input, label, "mean")
    typed = input.dtype in dtypes.FLOATS and label.dtype in dtypes.INDICES
    if not (typed and input.ndim > 1 and types.same_shape(label._type.shape, (*input._type.shape[:-1], 1))):
        raise AssertionError(
            "dice_loss: the input must be floats of [N, ..., classes] and the label integers of [N, ..., 1], "
            f"but they are {input._type} and {label._type}."
        )
    axes, label = list(range(1, input.ndim)), converted(label, dtypes.int64)
    label = in_range(label, shape_of(input)[-1], call="dice_loss", what="label")
    truth = (label == positions(input, axis=axes[-1], dtype=dtypes.int64)).astype(input.dtype)
    return (1 - 2 * (input * truth).sum(axes) / (input.sum(axes) + truth.sum(axes) + epsilon)).mean()
