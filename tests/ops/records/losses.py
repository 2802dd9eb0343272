import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import checks
from sampan._engine.ops import losses as ops


def reduced(terms, reduction, divisor=None):
    if reduction in ("none", "sum"):
        return terms if reduction == "none" else terms.sum()
    return terms.sum() / (terms.size if divisor is None else divisor or 1)


def log_softmax(x, axis):
    return x - np.logaddexp.reduce(x, axis, keepdims=True)


def nll_loss(x, label, axis, ignore_index, take_log, reduction, smoothing=0):
    labels = label if label.ndim == x.ndim else np.expand_dims(label, axis)
    kept = labels != ignore_index
    logs = np.log(x) if take_log else x
    rows = np.take_along_axis(logs, labels * kept, axis)
    if smoothing:
        rows = (1 - smoothing) * rows + smoothing * logs.mean(axis, keepdims=True)
    rows = np.where(kept, -rows, 0).reshape(label.shape)
    return reduced(rows, reduction, kept.sum() if reduction == "mean_of_kept" else None)


def cross_entropy(x, label, axis, ignore_index, smoothing, reduction):
    peak = x.max(axis, keepdims=True)
    loss = nll_loss(log_softmax(x, axis), label, axis, ignore_index, False, reduction, smoothing)
    return loss, peak, np.exp(x - peak).sum(axis, keepdims=True)


def weigh_by_label(losses, label, weight, ignore_index, smoothing, reduction):
    weights = (np.eye(len(weight))[label] * (1 - smoothing) + smoothing / len(weight)) @ weight
    weights = weights * (label != ignore_index)
    return reduced(losses * weights, reduction, weights.sum())


def soft_cross_entropy(x, target, weight, axis, from_logits, reduction):
    rows = -(target * (log_softmax(x, axis) if from_logits else np.log(x))).sum(axis, keepdims=True)
    if weight is None:
        return reduced(rows, reduction)
    weights = np.expand_dims(np.moveaxis(target, axis, -1) @ weight, axis)
    return reduced(rows * weights, reduction, weights.sum())


def huber_loss(x, target, delta, scale, reduction):
    inner = np.minimum(abs(x - target), delta)
    return reduced(scale * (inner**2 / 2 + delta * (abs(x - target) - inner)), reduction)


def bce_terms(x, target, pos_weight=1):
    return -pos_weight * target * np.log(x) - (1 - target) * np.log(1 - x)


def bce_with_logits(x, target, weight, pos_weight, reduction):
    terms = bce_terms(1 / (1 + np.exp(-x)), target, 1 if pos_weight is None else pos_weight)
    return reduced(terms * (1 if weight is None else weight), reduction)


def focal_loss(x, target, divisor, alpha, gamma, reduction):
    p = 1 / (1 + np.exp(-x))
    weights = (alpha * target + (1 - alpha) * (1 - target)) * (1 - p * target - (1 - p) * (1 - target)) ** gamma
    return reduced(weights * bce_terms(p, target) / (1 if divisor is None else divisor), reduction)


def kl_div(x, target, log_target, reduction):
    terms = np.exp(target) * (target - x) if log_target else target * (np.log(target) - x)
    return reduced(terms, reduction, len(x) if reduction == "batchmean" else None)


def unit(*shape):
    return Numbers(shape, 0.1, 0.9)


def hard(x, label, axis=1, ignore_index=-100, reduction="mean", **attrs):
    return Call(x, label, axis=axis, ignore_index=ignore_index, reduction=reduction, **attrs)


PAIRS = [
    Call((3, 7), (3, 7), reduction="mean"),
    Call((129, 515), (515,), reduction="sum"),
    Call((), (), reduction="none"),
]
SEVEN, IGNORED = np.array(7), np.array(-1)

CASES = [
    OpCase(
        ops.class_label,
        [Call(Fixed((3, 19), 7), SEVEN, np.array(2), call="nll_loss")],
        [dt.int64],
        order=0,
        specials=False,
        rejects=[(Call(np.array([0, -1, 7]), SEVEN, IGNORED, call="cross_entropy"), IndexError, "7 classes.*is 7")],
    ),
    OpCase(
        ops.checked_labels,
        [Call(Fixed((19,), 7), (19, 7), axis=1, ignore_index=2, call="nll_loss")],
        [dt.float32],
        oracle=lambda label, like, ignore_index, **_: np.where(label == ignore_index, -1, label)[:, None],
        order=0,
        rejects=[(Call(Fixed((4,), 7), (3, 7), axis=1, ignore_index=2, call="f"), ValueError, r"must be \[3, 1\]")],
    ),
    OpCase(
        ops.cross_entropy,
        [
            hard((3, 7), Fixed((3,), 7), smoothing=0.0),
            hard((129, 515), Fixed((129, 1), 515, dt.int32), smoothing=0.0, reduction="none"),
            hard((2, 5, 3, 19), Fixed((2, 3, 19), 5), ignore_index=2, smoothing=0.1, reduction="mean_of_kept"),
        ],
        oracle=cross_entropy,
        slack=4,
        rejects=[(hard((2, 7), np.array([0, 7]), smoothing=0.0), IndexError, "but one is 7")],
    ),
    OpCase(
        ops.nll_loss,
        [
            hard((5, 3), Fixed((5,), 3), ignore_index=1, smoothing=0.0, take_log=False, reduction="mean_of_kept"),
            hard(unit(129, 515), Fixed((129,), 515), smoothing=0.1, take_log=True, reduction="none"),
        ],
        oracle=nll_loss,
    ),
    OpCase(
        ops.weigh_by_label,
        [
            Call((7,), Fixed((7,), 4), unit(4), ignore_index=1, smoothing=0.0, reduction="mean"),
            Call((19, 1), Fixed((19, 1), 4), unit(4), ignore_index=-100, smoothing=0.2, reduction="none"),
        ],
        oracle=weigh_by_label,
    ),
    OpCase(
        ops.soft_cross_entropy,
        [
            Call((3, 7), unit(3, 7), unit(7), axis=1, from_logits=True, reduction="mean"),
            Call(unit(19, 5, 3), unit(19, 5, 3), None, axis=1, from_logits=False, reduction="none"),
        ],
        oracle=soft_cross_entropy,
        slack=4,
    ),
    OpCase(
        ops.one_hot,
        [Call(Fixed((3, 7), 19), classes=19)],
        [dt.float32],
        oracle=lambda ids, classes: np.eye(classes)[ids],
        order=0,
        specials=False,
        rejects=[(Call(np.array([0, 3]), classes=3), ValueError, "but one is 3")],
    ),
    OpCase(
        ops.label_smooth,
        [Call((3, 7), (7,), axis=1, epsilon=0.1), Call((3, 19), None, axis=1, epsilon=0.2)],
        oracle=lambda x, prior, axis, epsilon: x + epsilon * ((1 / x.shape[axis] if prior is None else prior) - x),
    ),
    OpCase(ops.mse_loss, PAIRS, oracle=lambda x, y, reduction: reduced(np.square(x - y), reduction), slack=4),
    OpCase(ops.l1_loss, PAIRS, oracle=lambda x, y, reduction: reduced(abs(x - y), reduction), slack=4),
    OpCase(ops.huber_loss, [Call((3, 7), (3, 7), delta=1.5, scale=0.5, reduction="mean")], oracle=huber_loss),
    OpCase(
        ops.probability,
        [Call(unit(3, 19))],
        specials=False,
        rejects=[(Call(np.array([0.5, 1.5], np.float32)), ValueError, "but one is 1.5")],
    ),
    OpCase(ops.bce_terms, [Call(unit(3, 7), unit(3, 7))], oracle=bce_terms, specials=False),
    OpCase(
        ops.bce_loss,
        [Call(unit(3, 7), unit(3, 7), (7,), reduction="sum")],
        oracle=lambda x, target, weight, reduction: reduced(bce_terms(x, target) * weight, reduction),
        specials=False,
        slack=4,
    ),
    OpCase(
        ops.bce_with_logits,
        [
            Call((3, 7), unit(3, 7), unit(3, 7), unit(7), reduction="mean"),
            Call((129, 515), unit(129, 515), None, None, reduction="none"),
        ],
        oracle=bce_with_logits,
    ),
    OpCase(
        ops.focal_loss,
        [
            Call((3, 7), unit(3, 7), unit(1), alpha=0.25, gamma=2.0, reduction="sum"),
            Call((5, 19), unit(5, 19), None, alpha=0.5, gamma=0.5, reduction="none"),
        ],
        (dt.float32, dt.float64),
        focal_loss,
        specials=False,
        slack=4,
    ),
    OpCase(
        checks.not_negative,
        [Call(unit(3, 19), call="loss", what="variance")],
        (dt.float32, dt.float64),
        specials=False,
        rejects=[(Call(np.array([0, -1.5], np.float32), call="loss", what="variance"), ValueError, "but one is -1.5")],
    ),
    OpCase(
        ops.kl_div,
        [
            Call((3, 7), unit(3, 7), log_target=False, reduction="batchmean"),
            Call((5, 19), (5, 19), log_target=True, reduction="none"),
        ],
        oracle=kl_div,
        slack=4,
    ),
]
