"""Losses, each with its reduction, so that no tensor of terms is stored.

A reduction is "none", "sum" or "mean". Losses on class labels also take "mean_of_kept", which leaves ignored labels
out of the divisor. A label tensor has extent 1 along the class axis, or lacks that axis.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine import dsl
from sampan._engine.core import dtypes, errors, graph, types
from sampan._engine.core.op import composite, elementwise
from sampan._engine.core.types import Array
from sampan._engine.dsl import V
from sampan._engine.ops.activations import floating, log_sigmoid, log_softmax, per_channel
from sampan._engine.ops.arithmetic import abs_
from sampan._engine.ops.basic import cast, cast_like, in_range, iota, positions, scalar_like, where
from sampan._engine.ops.complex import modulus
from sampan._engine.ops.logic import equal
from sampan._engine.ops.normalization import widened
from sampan._engine.ops.reductions import count, drop_axes, reduce_max, reduce_sum
from sampan._engine.ops.rows import take_rows
from sampan._engine.ops.shapes import along, reshape_like, subscript
from sampan._engine.ops.transcendental import exp, log, log1p, sigmoid


def _everywhere(x: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim))


def _total(x: Any) -> Any:
    return reduce_sum(x, axes=_everywhere(x)) if x.ndim else x


def _reduced(terms: Any, reduction: str, divisor: Any = None) -> Any:
    if reduction == "none":
        return terms
    if reduction == "mean" and divisor is None:
        divisor = count(terms, axes=_everywhere(terms))
    return drop_axes(_total(terms) if reduction == "sum" else _total(terms) / divisor, _everywhere(terms))


def _or_one(divisor: Any) -> Any:
    """With nothing to average, the loss is zero."""
    return where(equal(divisor, scalar_like(divisor, value=0)), 1, divisor)


# Class labels


def _check_labels(label: Array, classes: Array, ignored: Array, *, call: str) -> Array:
    if (bad := ((label < 0) | (label >= classes)) & (label != ignored)).any():
        raise (errors.out_of_range if call == "cross_entropy" else errors.invalid_argument)(
            call,
            f"each label must be at least 0 and less than the input's {classes} classes, or equal ignore_index "
            f"({ignored}), but one is {label[bad][0]}.",
        )
    return np.where(label == ignored, -1, label).astype(label.dtype)


@elementwise(dtypes.INDICES, _check_labels, differentiable=False)
def class_label(label: V, classes: V, ignored: V, *, call: str) -> V:
    """The label, or -1 if it is the ignored one, or an error if it is out of range. The last two inputs are 0-D."""
    label.f.require(label.eq(ignored) | ((label >= 0) & (label < classes)))
    return dsl.select(label.eq(ignored), -1, label)


class_label.fallible = True


@composite(differentiable=False)
def checked_labels(label: Any, like: Any, *, axis: int, ignore_index: int, call: str) -> Any:
    """`class_label` as int32, which is as wide as float32 and so shares its vectors, to broadcast against `like`."""
    if label.ndim < like.ndim:
        label = subscript(label, index=along(axis, None))
    rows = (*like.shape[:axis], 1, *like.shape[axis + 1 :])
    if not types.same_shape(label.shape, rows):
        raise errors.invalid_argument(
            call,
            f"for input {list(like.shape)} with its classes along axis {axis}, the label must be {list(rows)} or "
            f"{list(rows[:axis] + rows[axis + 1 :])}, but is {list(label.shape)}."
            + (" For a distribution per row, use cross_entropy with soft_label=True." * (label.shape == like.shape)),
        )
    classes, ignored = scalar_like(label, value=like.shape[axis]), scalar_like(label, value=ignore_index)
    return cast(class_label(label, classes, ignored, call=call), dtype=dtypes.int32)


def _is_label(x: Any, labels: Any, axis: int) -> Any:
    return equal(positions(x, axis=axis, dtype=dtypes.int32), labels)


def _smoothed(picked: Any, x: Any, axis: int, smoothing: float) -> Any:
    return picked * (1 - smoothing) + reduce_sum(x, axes=(axis,)) * (smoothing / count(x, axes=(axis,)))


def _label_divisor(labels: Any, like: Any, reduction: str) -> Any:
    if reduction == "mean_of_kept":
        return _or_one(cast_like(_total(cast(labels >= 0, dtype=dtypes.int64)), like))
    return count(like, axes=_everywhere(like)) if reduction == "mean" else None


def _reduced_rows(rows: Any, labels: Any, label: Any, reduction: str) -> Any:
    """Zeroes the ignored rows and reduces. Unreduced, the result has the shape of the label as it was given."""
    rows = where(labels >= 0, rows, 0)
    if reduction == "none":
        return reshape_like(rows, label)
    return _reduced(rows, reduction, _label_divisor(labels, rows, reduction))


@composite(("out", "peak", "total"))
def cross_entropy(x: Any, label: Any, *, axis: int, ignore_index: int, smoothing: float, reduction: str) -> Any:
    """From logits. The log-sum-exp is kept in two parts, peak + log(total): with large logits their sum is coarse."""
    labels = checked_labels(label, x, axis=axis, ignore_index=ignore_index, call="cross_entropy")
    logits = widened(floating("cross_entropy", x))
    peak = reduce_max(logits, axes=(axis,))
    total = reduce_sum(exp(logits - peak), axes=(axis,))
    picked = reduce_sum(where(_is_label(x, labels, axis), logits, 0), axes=(axis,)) - peak
    if smoothing:
        picked = _smoothed(picked, logits - peak, axis, smoothing)
    return cast_like(_reduced_rows(log(total) - picked, labels, label, reduction), x), peak, total


@cross_entropy.derivative
def _(
    dy: Any,
    *,
    x: Any,
    label: Any,
    peak: Any,
    total: Any,
    axis: int,
    ignore_index: int,
    smoothing: float,
    reduction: str,
) -> Any:
    # Forward has checked the labels, and no index here becomes an address.
    label = label if label.ndim == x.ndim else subscript(label, index=along(axis, None))
    labels = cast(where(equal(label, scalar_like(label, value=ignore_index)), -1, label), dtype=dtypes.int32)
    share = widened(reshape_like(dy, label) if reduction == "none" else dy)
    if (divisor := _label_divisor(labels, total, reduction)) is not None:
        share = share / divisor
    dx = exp(widened(x) - peak) * (share / total)
    if smoothing:
        dx, share = dx - share * smoothing / count(dx, axes=(axis,)), share * (1 - smoothing)
    return cast_like(where(labels >= 0, where(_is_label(x, labels, axis), dx - share, dx), 0), x)


@composite()
def nll_loss(
    x: Any, label: Any, *, axis: int, ignore_index: int, smoothing: float, take_log: bool, reduction: str
) -> Any:
    """From log-probabilities or, with `take_log`, from probabilities."""
    call = "cross_entropy" if take_log else "nll_loss"
    labels = checked_labels(label, x, axis=axis, ignore_index=ignore_index, call=call)
    picked = reduce_sum(where(_is_label(x, labels, axis), widened(floating(call, x)), 0), axes=(axis,))
    if take_log:
        picked = log(where(labels >= 0, picked, 1))
    if smoothing:
        logs = log(where(labels >= 0, widened(x), 1)) if take_log else widened(x)
        picked = _smoothed(picked, logs, axis, smoothing)
    return cast_like(_reduced_rows(-picked, labels, label, reduction), x)


@composite()
def weigh_by_label(losses: Any, label: Any, weight: Any, *, ignore_index: int, smoothing: float, reduction: str) -> Any:
    """Reduces losses, shaped as the label, by their classes' weights. A mean is over the sum of those."""
    ignored = equal(label, scalar_like(label, value=ignore_index))
    weights = take_rows(weight, where(ignored, 0, label))
    if smoothing:
        weights = weights * (1 - smoothing) + _reduced(weight, "mean") * smoothing
    weights = where(ignored, 0, weights)
    return _reduced(cast_like(losses, weight) * weights, reduction, _or_one(_total(weights)))


@composite()
def soft_cross_entropy(x: Any, target: Any, weight: Any, *, axis: int, from_logits: bool, reduction: str) -> Any:
    """Against a distribution. A class of probability zero adds nothing, even if the input rules it out."""
    absent = equal(target, scalar_like(floating("cross_entropy", target, x, weight), value=0))
    if from_logits:
        logs = log_softmax(x, axis=axis)
        logs = where(absent & (logs <= -np.inf), 0, logs)
    else:
        logs = log(where(absent & (x <= 0), 1, x))
    rows = -reduce_sum(target * logs, axes=(axis,))
    if weight is None:
        return _reduced(rows, reduction)
    weights = reduce_sum(target * per_channel(weight, x.ndim, axis), axes=(axis,))
    return _reduced(rows * weights, reduction, _or_one(_total(weights)))


@composite(differentiable=False)
def one_hot(ids: Any, *, classes: int) -> Any:
    ids = subscript(ids, index=along(ids.ndim, None))
    ids = in_range(ids, scalar_like(ids, value=classes), call="one_hot", what="index")
    ids = cast(ids, dtype=dtypes.int32) if classes < 1 << 31 else ids  # twice as many to a vector
    return cast(equal(ids, graph.emit(iota, shape=(classes,), steps=(1,), dtype=ids.dtype)), dtype=dtypes.float32)


@composite()
def label_smooth(target: Any, prior: Any, *, axis: int, epsilon: float) -> Any:
    """Mixes in a prior distribution over the classes, by default the uniform one."""
    spread = 1 / count(target, axes=(axis,)) if prior is None else per_channel(prior, target.ndim, axis)
    return floating("label_smooth", target, prior) * (1 - epsilon) + spread * epsilon


# A term per element


@composite()
def mse_loss(x: Any, target: Any, *, reduction: str) -> Any:
    return _reduced((x - target) ** 2, reduction)


@composite()
def l1_loss(x: Any, target: Any, *, reduction: str) -> Any:
    return _reduced((modulus if x.dtype.kind == "c" else abs_)(x - target), reduction)


@composite()
def huber_loss(x: Any, target: Any, *, delta: float, scale: float, reduction: str) -> Any:
    error = floating("smooth_l1_loss", x, target) - target
    near = abs_(error) <= delta
    terms = where(near, 0.5 * where(near, error, 0) ** 2, delta * (abs_(error) - 0.5 * delta))
    return _reduced(terms * scale, reduction)


def _check_probabilities(x: Array) -> Array:
    if (bad := ~((x >= 0) & (x <= 1))).any():
        raise errors.invalid_argument(
            "binary_cross_entropy",
            f"each input must be between 0 and 1, but one is {x[bad][0]}. For logits, use "
            "binary_cross_entropy_with_logits.",
        )
    return x.copy()


@elementwise(dtypes.FLOATS, _check_probabilities)
def probability(x: V) -> V:
    """x itself, or an error if an element is outside [0, 1]."""
    x.f.require((x >= 0) & (x <= 1))
    return x


probability.fallible = True


probability.derivative(lambda dy: dy)


def _floored(logs: Any) -> Any:
    return where(logs < -100, -100, logs)


@composite()
def bce_terms(x: Any, target: Any) -> Any:
    """Logarithms stop at -100 and the gradient's divisor at 1e-12, so a sure and wrong prediction can recover."""
    x = probability(floating("binary_cross_entropy", x, target))
    return (target - 1) * _floored(log1p(-x)) - target * _floored(log(x))


@bce_terms.derivative
def _(dy: Any, *, x: Any, target: Any) -> Any:
    spread = x * (1 - x)
    return dy * (x - target) / where(spread < 1e-12, 1e-12, spread), dy * (_floored(log1p(-x)) - _floored(log(x)))


@composite()
def bce_loss(x: Any, target: Any, weight: Any, *, reduction: str) -> Any:
    terms = bce_terms(x, target)
    return _reduced(terms if weight is None else terms * weight, reduction)


@composite()
def bce_with_logits(x: Any, target: Any, weight: Any, pos_weight: Any, *, reduction: str) -> Any:
    """A target of -100 is ignored, as in Paddle."""
    zero = scalar_like(floating("binary_cross_entropy_with_logits", x, target, weight, pos_weight), value=0)

    def term(share: Any, logit: Any) -> Any:  # an infinite logit on the right side costs 0, not 0 * inf
        return share * log_sigmoid(where(equal(share, zero) & (logit <= -np.inf), 0, logit))

    terms = -term(target if pos_weight is None else target * pos_weight, x) - term(1 - target, -x)
    terms = where(equal(target, zero - 100), 0, terms)
    return _reduced(terms if weight is None else terms * weight, reduction)


@composite()
def focal_loss(x: Any, target: Any, divisor: Any, *, alpha: float, gamma: float, reduction: str) -> Any:
    floating("sigmoid_focal_loss", x, target)
    terms = bce_with_logits(x, target, None, None, reduction="none") * (alpha * target + (1 - alpha) * (1 - target))
    if gamma:
        error = target * sigmoid(-x) + (1 - target) * sigmoid(x)
        right = equal(error, scalar_like(x, value=0))  # where a power below 1 would have an infinite slope
        terms = where(right, 0, terms * where(right, 1, error) ** gamma)
    return _reduced(terms if divisor is None else terms / divisor, reduction)


@composite()
def kl_div(x: Any, target: Any, *, log_target: bool, reduction: str) -> Any:
    """From log-probabilities. It also takes the reduction "batchmean": the sum over the first extent."""
    floating("kl_div", x, target)
    absent = target <= (-np.inf if log_target else 0)
    logs = where(absent, 0, target) if log_target else log(where(absent, 1, target))
    terms = where(absent, 0, (exp(logs) if log_target else target) * (logs - where(absent, 0, x)))
    return _reduced(terms, reduction, count(terms, axes=_everywhere(terms)[:1]) if reduction == "batchmean" else None)
