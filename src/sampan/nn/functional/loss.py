"""Losses. `reduction` is "mean", "sum", or "none" for the terms themselves."""

from __future__ import annotations

import operator
from typing import Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import dtypes, errors
from sampan._engine.ops import activations, losses, reductions
from sampan._engine.ops.shapes import along
from sampan.nn.functional._alignment import ctc_loss, rnnt_loss
from sampan.nn.functional._arguments import check_optional
from sampan.nn.functional._likelihoods import (
    dice_loss,
    gaussian_nll_loss,
    log_loss,
    poisson_nll_loss,
    sigmoid_focal_loss,
)
from sampan.nn.functional._losses import REDUCTIONS, as_indices, check, check_class_weight, check_same_shape, fixed
from sampan.nn.functional._many_classes import adaptive_log_softmax_with_loss, hsigmoid_loss, margin_cross_entropy
from sampan.nn.functional._margins import (
    cosine_embedding_loss,
    hinge_embedding_loss,
    margin_ranking_loss,
    multi_label_margin_loss,
    multi_label_soft_margin_loss,
    multi_margin_loss,
    npair_loss,
    soft_margin_loss,
    triplet_margin_loss,
    triplet_margin_with_distance_loss,
)
from sampan.nn.functional._sequences import edit_distance
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_axis
from sampan.tensor._calling import api
from sampan.tensor._promotion import converted, promote

__all__ = [
    "adaptive_log_softmax_with_loss",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cosine_embedding_loss",
    "cross_entropy",
    "ctc_loss",
    "dice_loss",
    "edit_distance",
    "gaussian_nll_loss",
    "hinge_embedding_loss",
    "hsigmoid_loss",
    "kl_div",
    "l1_loss",
    "log_loss",
    "margin_cross_entropy",
    "margin_ranking_loss",
    "mse_loss",
    "multi_label_margin_loss",
    "multi_label_soft_margin_loss",
    "multi_margin_loss",
    "nll_loss",
    "npair_loss",
    "poisson_nll_loss",
    "rnnt_loss",
    "sigmoid_focal_loss",
    "smooth_l1_loss",
    "soft_margin_loss",
    "softmax_with_cross_entropy",
    "square_error_cost",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]


def _cast(tensor: Any, dtype: dtypes.DType) -> Any:
    return None if tensor is None else converted(tensor, dtype)


def _soft_cross_entropy(
    input: Tensor, label: Tensor, weight: Any, reduction: str, axis: int, use_softmax: bool, smoothing: float
) -> Tensor:
    check_same_shape("cross_entropy", input, label)
    label, weight = _cast(fixed(label), input.dtype), _cast(weight, input.dtype)
    if smoothing:
        label = losses.label_smooth(label, None, axis=axis, epsilon=smoothing)
    return losses.soft_cross_entropy(input, label, weight, axis=axis, from_logits=use_softmax, reduction=reduction)


@api
def cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """Cross-entropy from logits or, without `use_softmax`, from probabilities.

    The label holds class numbers or, with `soft_label`, a distribution. With class weights, the mean is over their
    sum. Without, labels equal to `ignore_index` leave the mean's divisor only if that is not negative, as in Paddle.
    """
    call = "cross_entropy"
    check(call, input, label, reduction)
    shape = input._type.shape
    if not shape or len(shape) - label.ndim not in (0, 1):
        raise errors.invalid_argument(
            call, f"the label must have the input's rank or one less, but they are {label.shape} and {input.shape}."
        )
    axis, ignore_index = as_axis(call, axis, len(shape)), operator.index(ignore_index)
    if weight is not None:
        check_class_weight(call, weight, shape[axis])
    if label_smoothing or soft_label:
        rules = Arguments(call)
        rules.require(0 <= label_smoothing <= 1, "label_smoothing", label_smoothing, "between 0 and 1")
        rules.require(ignore_index <= 0 or not soft_label, "ignore_index", ignore_index, "unset with soft labels")
        if label_smoothing and label.ndim < len(shape):
            label = ops.subscript(label, index=along(axis, None))  # Paddle keeps the axis of smoothed losses
        elif soft_label or label._type.shape[axis] != 1:
            return _soft_cross_entropy(input, label, weight, reduction, axis, bool(use_softmax), label_smoothing)

    label, options = as_indices(label), {"ignore_index": ignore_index, "smoothing": float(label_smoothing)}
    how = "none" if weight is not None else "mean_of_kept" if reduction == "mean" and ignore_index >= 0 else reduction
    if use_softmax:
        loss = losses.cross_entropy(input, label, axis=axis, **options, reduction=how)[0]
    else:
        loss = losses.nll_loss(input, label, axis=axis, **options, take_log=True, reduction=how)
    if weight is None:
        return loss
    return losses.weigh_by_label(loss, label, weight, **options, reduction=reduction)


def softmax_with_cross_entropy(
    logits: Tensor,
    label: Tensor,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Any:
    """Unreduced `cross_entropy` that keeps the class axis. It is always computed the stable way."""
    loss = cross_entropy(logits, label, None, ignore_index, "none", soft_label, axis)
    axis = as_axis("softmax_with_cross_entropy", axis, logits.ndim)
    if loss.ndim < logits.ndim:
        loss = ops.subscript(loss, index=along(axis, None))
    return (loss, activations.softmax(logits, axis=axis)) if return_softmax else loss


def nll_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Minus each label's log-probability, with the classes along axis 1. Ignored labels leave the mean."""
    check("nll_loss", input, label, reduction)
    if input.ndim < 2 or input.ndim - label.ndim not in (0, 1):
        raise errors.invalid_argument(
            "nll_loss", f"the input must be [N, C, ...] and the label [N, ...], not {input.shape} and {label.shape}."
        )
    label, options = as_indices(label), {"ignore_index": operator.index(ignore_index), "smoothing": 0.0}
    if label.ndim == input.ndim and label._type.shape[1] == 1:
        label = reductions.drop_axes(label, (1,))
    if weight is None:
        how = "mean_of_kept" if reduction == "mean" else reduction
        return losses.nll_loss(input, label, axis=1, **options, take_log=False, reduction=how)
    check_class_weight("nll_loss", weight, input._type.shape[1])
    loss = losses.nll_loss(input, label, axis=1, **options, take_log=False, reduction="none")
    return losses.weigh_by_label(loss, label, fixed(weight), **options, reduction=reduction)


def mse_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """(input - label) ** 2."""
    check("mse_loss", input, label, reduction)
    return losses.mse_loss(*promote("mse_loss", input, label), reduction=reduction)


def square_error_cost(input: Tensor, label: Tensor) -> Tensor:
    """(input - label) ** 2, unreduced."""
    return mse_loss(input, label, "none")


def l1_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """abs(input - label)."""
    check("l1_loss", input, label, reduction)
    return losses.l1_loss(*promote("l1_loss", input, label), reduction=reduction)


def smooth_l1_loss(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: str | None = None,
) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond. Without `is_huber`, that over `delta`."""
    check("smooth_l1_loss", input, label, reduction)
    check_same_shape("smooth_l1_loss", input, label)
    Arguments("smooth_l1_loss").non_negative("delta", delta)
    if not is_huber and delta == 0:
        return l1_loss(input, label, reduction)
    scale = 1.0 if is_huber else 1 / delta
    return losses.huber_loss(input, label, delta=float(delta), scale=scale, reduction=reduction)


def binary_cross_entropy(
    input: Tensor, label: Tensor, weight: Tensor | None = None, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """-label * log(input) - (1 - label) * log(1 - input), for inputs that are probabilities."""
    call = "binary_cross_entropy"
    check(call, input, label, reduction)
    check_optional(call, "weight", weight)
    check_same_shape(call, input, label)
    return losses.bce_loss(input, fixed(label), _cast(weight, input.dtype), reduction=reduction)


def binary_cross_entropy_with_logits(
    logit: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(logit), computed stably. `pos_weight` scales the term of positive labels."""
    call = "binary_cross_entropy_with_logits"
    check(call, logit, label, reduction)
    check_optional(call, "weight", weight)
    check_optional(call, "pos_weight", pos_weight)
    check_same_shape(call, logit, label)
    weights = _cast(weight, logit.dtype), _cast(fixed(pos_weight), logit.dtype)
    return losses.bce_with_logits(logit, fixed(label), *weights, reduction=reduction)


def kl_div(
    input: Tensor, label: Tensor, reduction: str = "mean", log_target: bool = False, name: str | None = None
) -> Tensor:
    """label * (log(label) - input), for log-probabilities. "batchmean" gives the sum over the batch size."""
    check("kl_div", input, label, reduction, (*REDUCTIONS, "batchmean"))
    check_same_shape("kl_div", input, label)
    return losses.kl_div(*promote("kl_div", input, fixed(label)), log_target=bool(log_target), reduction=reduction)
