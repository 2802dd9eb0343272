"""Losses that want one score or distance to beat another by a margin."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import dtypes, errors
from sampan._engine.ops.activations import log_sigmoid, relu
from sampan._engine.ops.basic import in_range, where
from sampan._engine.ops.checks import not_negative
from sampan._engine.ops.extents import shape_of
from sampan._engine.ops.rows import take_rows
from sampan.nn.functional._arguments import check_optional
from sampan.nn.functional._losses import (
    check,
    check_class_weight,
    check_rank,
    check_same_shape,
    columns,
    reduced,
    row_labels,
)
from sampan.nn.functional.activation import log_softmax
from sampan.nn.functional.distance import pairwise_distance
from sampan.tensor import Tensor, matmul, minimum, put_along_axis, take_along_axis, zeros_like
from sampan.tensor._arguments import check_tensor
from sampan.tensor._calling import deferrable
from sampan.tensor._promotion import converted


def _hinge(gap: Any) -> Any:
    """Unlike `relu`, it keeps the gradient of a pair that lies just on the margin, as Paddle does in these losses."""
    return gap.clip(0)


def _by_sign(label: Any, similar: Any, dissimilar: Any) -> Any:
    """A label that is neither 1 nor -1 costs nothing."""
    return where(label == 1, similar, where(label == -1, dissimilar, 0))


def margin_ranking_loss(
    input: Tensor, other: Tensor, label: Tensor, margin: float = 0.0, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """max(0, margin - label * (input - other))."""
    check("margin_ranking_loss", input, label, reduction)
    check_tensor("margin_ranking_loss", "other", other)
    gap = other - input
    return reduced(relu(gap * (label if label.dtype.inexact else converted(label, gap.dtype)) + margin), reduction)


def hinge_embedding_loss(
    input: Tensor, label: Tensor, margin: float = 1.0, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """The input where the label is 1, and max(0, margin - input) where it is -1."""
    check("hinge_embedding_loss", input, label, reduction)
    return reduced(_by_sign(label, input, relu(margin - input)), reduction)


def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, label: Tensor, margin: float = 0, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """For each pair of rows, 1 - cosine if the label is 1, and max(0, cosine - margin) if it is -1."""
    check(call := "cosine_embedding_loss", input1, label, reduction)
    check_tensor(call, "input2", input2)
    check_same_shape(call, input1, input2, "the inputs")
    check_rank(call, "each input", input1, "[rows, features] or [features]", 1, 2)
    check_rank(call, "the label", label, "[rows]", 1)
    Arguments(call).require(input1.dtype in dtypes.FLOATS, "the inputs' dtype", input1.dtype, "a float")
    first, second = ((x * x).sum(-1) + 1e-11 for x in (input1, input2))
    cosine = (input1 * input2).sum(-1) / (first * second).sqrt()
    return reduced(_by_sign(label, 1 - cosine, _hinge(cosine - margin)), reduction)


def soft_margin_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """log(1 + exp(-label * input)), for labels of 1 and -1."""
    check("soft_margin_loss", input, label, reduction)
    check_same_shape("soft_margin_loss", input, label)
    return reduced(-log_sigmoid(converted(label, input.dtype) * input), reduction)


def multi_label_soft_margin_loss(
    input: Tensor, label: Tensor, weight: Tensor | None = None, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """Binary cross-entropy from logits, averaged over the last axis before the reduction."""
    check(call := "multi_label_soft_margin_loss", input, label, reduction)
    check_same_shape(call, input, label)
    check_optional(call, "weight", weight)
    label = label if label.dtype.inexact else converted(label, input.dtype)
    terms = (label - 1) * log_sigmoid(-input) - label * log_sigmoid(input)
    return reduced((terms if weight is None else terms * weight).mean(-1), reduction)


def multi_margin_loss(
    input: Tensor,
    label: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """For each row, the sum of max(0, margin - right + wrong) ** p over the wrong classes, over the class count."""
    check(call := "multi_margin_loss", input, label, reduction)
    label = row_labels(call, input, label)
    terms = where(columns(input) == label, 0, _hinge(margin - take_along_axis(input, label, 1, False) + input) ** p)
    if weight is not None:
        check_class_weight(call, weight, input.shape[1])
        terms = terms * take_rows(weight, label)
    return reduced(terms.mean(1), reduction)


@deferrable
def multi_label_margin_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """`multi_margin_loss` summed over several right classes. A row of the label lists them, up to its first -1."""
    check(call := "multi_label_margin_loss", input, label, reduction)
    check_rank(call, "the input", input, "[rows, classes]", 2)
    check_rank(call, "the label", label, "[rows, at most classes]", 2)
    listed = (label == -1).astype("int32").cumsum(1) == 0
    ids = in_range(where(label == -1, 0, label).astype("int64"), shape_of(input)[1], call=call, what="label but -1")
    counts = put_along_axis(zeros_like(input), ids, listed.astype(input.dtype), 1, "add", broadcast=False)
    gaps = 1 - take_along_axis(input, ids, 1, False)[:, :, None] + input[:, None]
    terms = gaps.maximum(gaps.new_zeros([]))  # as in Paddle, a pair just on the margin gets half its gradient
    return reduced(where(listed[:, :, None] & (counts == 0)[:, None], terms, 0).sum(1).mean(1), reduction)


def _triplet(call: str, distance: Any, triple: tuple[Any, Any, Any], margin: float, swap: bool, how: str) -> Tensor:
    anchor, positive, negative = triple
    Arguments(call).choice("reduction", how, "mean", "sum", "none")
    Arguments(call).non_negative("margin", margin)
    for name, x in zip(("input", "positive", "negative"), triple, strict=True):
        check_tensor(call, name, x)
        check_same_shape(call, anchor, x, f"input and {name}")
    near, far = distance(anchor, positive), distance(anchor, negative)
    far = minimum(far, distance(positive, negative)) if swap else far
    near, far = (not_negative(x, call=call, what="distance") for x in (near, far))
    return reduced(_hinge(near - far + margin), how)


def triplet_margin_with_distance_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """max(0, margin + the distance to the positive - the distance to the negative).

    With `swap`, the negative's distance from the positive counts if it is the smaller.
    """
    distance = pairwise_distance if distance_function is None else distance_function
    return _triplet("triplet_margin_with_distance_loss", distance, (input, positive, negative), margin, swap, reduction)


def triplet_margin_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """`triplet_margin_with_distance_loss` with `pairwise_distance`."""

    def distance(x: Tensor, y: Tensor) -> Tensor:
        return pairwise_distance(x, y, p, epsilon)

    return _triplet("triplet_margin_loss", distance, (input, positive, negative), margin, swap, reduction)


def npair_loss(anchor: Tensor, positive: Tensor, labels: Tensor, l2_reg: float = 0.002) -> Tensor:
    """Cross-entropy that draws each anchor to the positives with its label, plus a penalty on the rows' norms."""
    for name, x in (("anchor", anchor), ("positive", positive), ("labels", labels)):
        check_tensor("npair_loss", name, x)
    for name, x in (("anchor", anchor), ("positive", positive)):
        if x.ndim != 2 or 0 in x.shape:
            raise errors.invalid_argument("npair_loss", f"{name} must be a matrix and not empty, but is {x.shape}.")
    alike = (labels.reshape([-1, 1]) == labels.reshape([1, -1])).astype(anchor.dtype)
    scores = log_softmax(matmul(anchor, positive, transpose_y=True))
    check_same_shape("npair_loss", scores, alike, "[anchors, positives] and [labels, labels]")
    penalty = (anchor * anchor).sum(1).mean() + (positive * positive).sum(1).mean()
    return penalty * (l2_reg / 4) - (alike / alike.sum(1, keepdim=True) * scores).sum(1).mean()
