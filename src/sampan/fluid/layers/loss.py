"""Losses. Most give one for each row, with shape [N, 1]."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan import tensor as _tensor
from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.autograd import no_grad
from sampan.fluid.layers._calls import in_any_mode, layer, legacy, weighted
from sampan.fluid.layers._labelling import edit_distance, warpctc
from sampan.nn import functional
from sampan.nn._param_attr import make_parameter
from sampan.static import nn as static_nn
from sampan.tensor import Tensor

__all__ = [
    "bpr_loss",
    "center_loss",
    "cross_entropy",
    "edit_distance",
    "hsigmoid",
    "huber_loss",
    "kldiv_loss",
    "margin_rank_loss",
    "mse_loss",
    "nce",
    "npair_loss",
    "rank_loss",
    "sampled_softmax_with_cross_entropy",
    "sigmoid_cross_entropy_with_logits",
    "softmax_with_cross_entropy",
    "square_error_cost",
    "teacher_student_sigmoid_loss",
    "warpctc",
]  # fmt: skip

_HUGE = 1e20  # taken from the logit of a class that is left out


@layer
def cross_entropy(input: Tensor, label: Tensor, soft_label: bool = False, ignore_index: int = -100) -> Tensor:
    """-log of the label's probability. `input` holds probabilities, not logits."""
    options: dict[str, Any] = {"soft_label": soft_label, "use_softmax": False, "reduction": "none"}
    if not soft_label and label.ndim == input.ndim and label.shape[-1] not in (1, -1):
        raise errors.invalid_argument(
            "cross_entropy", f"a label of shape {list(label.shape)} must end in 1, or come with soft_label=True."
        )
    return functional.cross_entropy(input, label, ignore_index=-100 if soft_label else ignore_index, **options)


@layer
def softmax_with_cross_entropy(
    logits: Tensor, label: Tensor, soft_label: bool = False, ignore_index: int = -100, numeric_stable_mode: bool = True,
    return_softmax: bool = False, axis: int = -1,
) -> Any:  # fmt: skip
    """`cross_entropy` of the softmax and, with `return_softmax`, that too."""
    return functional.softmax_with_cross_entropy(logits, label, soft_label, ignore_index, True, return_softmax, axis)


@layer
def sigmoid_cross_entropy_with_logits(
    x: Tensor, label: Tensor, ignore_index: int = -100, name: str | None = None, normalize: bool = False
) -> Tensor:
    """The binary cross-entropy of each element. `normalize` divides by the number that are not ignored."""
    call = "sigmoid_cross_entropy_with_logits"
    Arguments(call).require(x.ndim == label.ndim, "the shape of label", list(label.shape), str(list(x.shape)))
    inputs = {"X": x, "Label": label.detach().astype(x.dtype)}
    return legacy(call, inputs, ignore_index=ignore_index, normalize=normalize)


@layer
def square_error_cost(input: Tensor, label: Tensor) -> Tensor:
    """(input - label) squared."""
    return _tensor.square(input - label)


def mse_loss(input: Tensor, label: Tensor) -> Tensor:
    """The mean of `square_error_cost`."""
    return square_error_cost(input, label).mean().reshape([1])


@layer
def huber_loss(input: Tensor, label: Tensor, delta: float) -> Tensor:
    """Half the squared error, which goes on as a straight line beyond `delta`."""
    return legacy("huber_loss", {"X": input, "Y": label}, "Out Residual", delta=float(delta))[0]


@layer
def kldiv_loss(x: Tensor, target: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """target * (log(target) - x), where x holds log-probabilities."""
    return functional.kl_div(x, target.detach(), reduction)


@layer
def rank_loss(label: Tensor, left: Tensor, right: Tensor, name: str | None = None) -> Tensor:
    """RankNet's loss. The label is the chance that `left` ranks higher."""
    return functional.binary_cross_entropy_with_logits(left - right, label.detach(), reduction="none")


@layer
def margin_rank_loss(
    label: Tensor, left: Tensor, right: Tensor, margin: float = 0.1, name: str | None = None
) -> Tensor:
    """max(0, margin - label * (left - right)), for labels of 1 or -1."""
    return functional.relu(margin - label.detach() * (left - right))


@layer
def bpr_loss(input: Tensor, label: Tensor, name: str | None = None) -> Tensor:
    """The mean over the other classes of -log(sigmoid(the label's score - theirs))."""
    chosen = functional.one_hot(label.squeeze(-1), input.shape[-1]).astype(input.dtype)
    terms = functional.softplus(input - (input * chosen).sum(-1, keepdim=True)) * (1 - chosen)
    return terms.sum(-1, keepdim=True) / (input.shape[-1] - 1)


@layer
def npair_loss(anchor: Tensor, positive: Tensor, labels: Tensor, l2_reg: float = 0.002) -> Tensor:
    """The cross-entropy of the similarities of pairs, plus a penalty on the embeddings' norms."""
    return functional.npair_loss(anchor, positive, labels, l2_reg)


@layer
def teacher_student_sigmoid_loss(
    input: Tensor, label: Tensor, soft_max_up_bound: float = 15.0, soft_max_lower_bound: float = -15.0
) -> Tensor:
    """The binary cross-entropy against a click, plus that against a teacher's score if there is one.

    The label is -2 for no click and -1 for a click or, with a score, the click plus the score. Beyond the bounds the
    input gets no gradient.
    """
    label, inside = label.detach(), (input > soft_max_lower_bound) & (input < soft_max_up_bound)
    x, taught = _tensor.where(inside, input, input.detach()), (label >= 0).astype(input.dtype)
    clicked = ((label >= 1) | ((label >= -1) & (label < 0))).astype(input.dtype)
    return functional.softplus(x) * (1 + taught) - x * _tensor.where(label >= 0, label, clicked)


@layer
def center_loss(
    input: Tensor, label: Tensor, num_classes: int, alpha: Any, param_attr: Any, update_center: bool = True
) -> Tensor:
    """Half the squared distance from each row to its class's centre, which moves towards its rows at rate `alpha`."""
    with weighted("center_loss", None, input) as made:
        centers, ids = made.weight(param_attr, [num_classes, *made.extents([1])]), label.flatten()
        centers.stop_gradient = True
        gaps = input - functional.embedding(ids, centers)
        if update_center:
            with no_grad():
                members = functional.one_hot(ids, num_classes).astype(input.dtype).t()
                _tensor.assign(centers + members @ gaps * alpha / (1 + members.sum(1, keepdim=True)), centers)
        return (gaps * gaps).sum(1, keepdim=True) / 2


@layer
def nce(
    input: Tensor, label: Tensor, num_total_classes: int, sample_weight: Tensor | None = None, param_attr: Any = None,
    bias_attr: Any = None, num_neg_samples: int | None = None, name: str | None = None, sampler: str = "uniform",
    custom_dist: Sequence[float] | None = None, seed: int = 0, is_sparse: bool = False,
) -> Tensor:  # fmt: skip
    """The noise-contrastive loss of each row, against `num_neg_samples` (10) classes that `sampler` draws."""
    with in_any_mode():
        return static_nn.nce(
            input, label, num_total_classes, sample_weight, param_attr, bias_attr, num_neg_samples, name, sampler,
            custom_dist, seed, is_sparse,
        )  # fmt: skip


@layer
def hsigmoid(
    input: Tensor, label: Tensor, num_classes: int, param_attr: Any = None, bias_attr: Any = None,
    name: str | None = None, path_table: Tensor | None = None, path_code: Tensor | None = None, is_custom: bool = False,
    is_sparse: bool = False,
) -> Tensor:  # fmt: skip
    """The loss along each label's path in a tree of binary choices: a complete tree, or a custom one."""
    check = Arguments("hsigmoid").require
    check(is_custom or num_classes >= 2, "num_classes", num_classes, "at least 2")
    for label_, path in (("path_table", path_table), ("path_code", path_code)):
        check((path is not None) == is_custom, label_, path, "given if and only if is_custom is True")
    with weighted("hierarchical_sigmoid", name, input) as made:
        nodes = num_classes if is_custom else num_classes - 1
        weight = made.weight(param_attr, [nodes, *made.extents([1])])
        bias = make_parameter(made.name, [nodes, 1], input.dtype, bias_attr, True, None)
        return functional.hsigmoid_loss(input, label, num_classes, weight, bias, path_table, path_code, is_sparse)


@layer
def sampled_softmax_with_cross_entropy(
    logits: Tensor, label: Tensor, num_samples: int, num_true: int = 1, remove_accidental_hits: bool = True,
    use_customized_samples: bool = False, customized_samples: Tensor | None = None,
    customized_probabilities: Tensor | None = None, seed: int = 0,
) -> Tensor:  # fmt: skip
    """The cross-entropy among the true classes and `num_samples` others, drawn without repeats from Zipf's law."""
    if use_customized_samples:
        given = customized_samples is not None and customized_probabilities is not None
        Arguments("sampled_softmax_with_cross_entropy").require(given, "samples and probabilities", None, "given")
        samples, expected = customized_samples, customized_probabilities
    else:
        samples, expected = _zipf_samples(label, logits.shape[-1], num_samples, seed, logits.dtype)
    assert samples is not None and expected is not None
    scores = _tensor.take_along_axis(logits, samples, 1, broadcast=False) - expected.detach().log()
    true, others = scores[:, :num_true], scores[:, num_true:]
    if remove_accidental_hits:
        hits = (samples[:, num_true:, None] == samples[:, None, :num_true]).any(-1)
        others = others - hits.astype(logits.dtype) * _HUGE
    return _tensor.logsumexp(_tensor.concat([true, others], 1), 1, keepdim=True) - true.mean(1, keepdim=True)


def _zipf_samples(label: Tensor, classes: int, count: int, seed: int, dtype: Any) -> tuple[Tensor, Tensor]:
    """The labels followed by one draw for the whole batch, and the chance that such a draw includes each."""
    steps = _tensor.arange(classes + 1, dtype="float64").log1p()
    chances = (steps[1:] - steps[:-1]) / steps[-1]
    # The classes whose exponential clocks ring first are a draw without repeats, and the last tells how long it took.
    clocks = -_tensor.uniform([classes], "float64", 0.0, 1.0, seed).log() / chances
    times, drawn = _tensor.topk(clocks, count, largest=False)
    samples = _tensor.concat([label, _tensor.zeros_like(label[:, :1]) + drawn], 1)
    return samples, (-(-chances * times[-1]).expm1())[samples].astype(dtype)
