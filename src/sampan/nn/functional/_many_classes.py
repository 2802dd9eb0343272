"""Losses for very many classes: trees, clusters, angular margins and sampled class centres."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence, Sized
from typing import Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import dtypes, errors
from sampan._engine.ops.basic import in_range, scalar_like, where
from sampan._engine.ops.normalization import widened
from sampan.nn.functional._arguments import check_optional
from sampan.nn.functional._losses import check, check_rank, check_same_shape, columns, reduced, row_labels
from sampan.nn.functional.activation import log_sigmoid, log_softmax, softmax
from sampan.nn.functional.input import embedding
from sampan.tensor import Tensor, arange, argsort, masked_select, nonzero, rand, take_along_axis, to_tensor
from sampan.tensor._arguments import check_tensor
from sampan.tensor._calling import deferrable
from sampan.tensor._promotion import converted


def _tree_paths(call: str, input: Tensor, label: Tensor, classes: int, table: Any, code: Any) -> tuple[Any, Any]:
    """The nodes on each row's path, with -1 after its end, and which way it turns at each."""
    if table is None and code is None:
        leaves = row_labels(call, input, label, classes) + classes  # numbered as in a heap, from 1
        ancestors = leaves // to_tensor([[1 << depth for depth in range((classes - 1).bit_length())]])
        return where(ancestors > 1, ancestors // 2 - 1, -1), ancestors % 2
    check_tensor(call, "path_table", table)
    check_tensor(call, "path_code", code)
    check_rank(call, "path_table", table, "[rows, depth]", 2)
    check_same_shape(call, table, code, "path_table and path_code")
    return where((table < 0).astype("int32").cumsum(1) > 0, -1, table), code != 0


def hsigmoid_loss(
    input: Tensor,
    label: Tensor,
    num_classes: int,
    weight: Tensor,
    bias: Tensor | None = None,
    path_table: Tensor | None = None,
    path_code: Tensor | None = None,
    is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Binary cross-entropy summed along each label's path through a tree, by default a complete binary one.

    As in Paddle, logits count as at most 40 in size, and a short path costs log(2) for each level that it lacks.
    """
    check(call := "hsigmoid_loss", input, label, "none")
    check_tensor(call, "weight", weight)
    check_optional(call, "bias", bias)
    check_rank(call, "the input", input, "[rows, features]", 2)
    check_rank(call, "weight", weight, "[nodes, features]", 2)
    Arguments(call).require(num_classes >= 2, "num_classes", num_classes, "at least 2")
    nodes, turns = _tree_paths(call, input, label, int(num_classes), path_table, path_code)
    ids = where(nodes < 0, 0, nodes)
    logits = (embedding(ids, weight, sparse=is_sparse) * input[:, None]).sum(2)
    logits = where(nodes < 0, 0, logits if bias is None else logits + ops.take_rows(bias.flatten(), ids))
    logits = logits + (logits.clip(-40, 40) - logits).detach()
    return -log_sigmoid(where(turns.astype("bool"), logits, -logits)).sum(1, keepdim=True)


def cluster_log_probs(input: Tensor, weights: Sequence[Tensor]) -> Tensor:
    return log_softmax(input @ weights[0] @ weights[1])


@deferrable
def adaptive_log_softmax_with_loss(
    input: Tensor,
    label: Tensor,
    head_weight: Tensor,
    tail_weights: Sequence[Sequence[Tensor]],
    cutoffs: Sequence[int],
    head_bias: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Each label's log-probability, and minus their mean.

    The head scores the classes below `cutoffs[0]` and each cluster of later ones. A cluster's own two weights are
    applied only to the rows whose labels lie in it.
    """
    check(call := "adaptive_log_softmax_with_loss", input, label, "mean")
    if (input.ndim, label.ndim) not in ((2, 1), (1, 0)):
        raise errors.invalid_argument(
            call,
            "the input and the label must be [rows, features] and [rows], or [features] and [], "
            f"but are {list(input.shape)} and {list(label.shape)}.",
        )
    paired = [isinstance(pair, Sized) and len(pair) == 2 for pair in tail_weights]
    fits = len(cutoffs) > 0 and all(paired) and len(paired) >= len(cutoffs) - 1
    Arguments(call).require(fits, "tail_weights", tail_weights, f"a pair for each cluster between cutoffs {cutoffs}")
    rows = input if label.ndim else input[None]
    ids = chosen = row_labels(call, rows, label if label.ndim else label[None], cutoffs[-1])
    within = []
    for cluster, (low, high) in enumerate(itertools.pairwise(cutoffs)):
        inside = (ids >= low) & (ids < high)
        chosen, members = where(inside, cutoffs[0] + cluster, chosen), nonzero(inside[:, 0])[:, 0]
        scores = cluster_log_probs(ops.take_rows(rows, members), tail_weights[cluster])
        picked = where(columns(scores) == ops.take_rows(ids, members) - low, scores, 0).sum(1)
        within.append(ops.add_rows(picked, members, ids[:, 0]))
    head = rows @ head_weight if head_bias is None else rows @ head_weight + head_bias
    out = sum(within, take_along_axis(log_softmax(head), chosen, 1, False)[:, 0])
    return out if label.ndim else out[0], -out.mean()


def _check_alone(call: str, group: Any) -> None:
    """In Paddle a group means that each rank holds some of the classes."""
    if group is False:
        return
    Arguments(call).require(group is None or hasattr(group, "is_member"), "group", group, "a group, None or False")
    distributed = sys.modules.get("sampan.distributed")  # until it is imported, there is no default group
    if (group.nranks if group is not None else distributed.get_world_size() if distributed else 1) > 1:
        raise errors.unimplemented(
            call, "classes cannot be divided among ranks. For data parallelism, pass group=False."
        )


def margin_cross_entropy(
    logits: Tensor,
    label: Tensor,
    margin1: float = 1.0,
    margin2: float = 0.5,
    margin3: float = 0.0,
    scale: float = 64.0,
    group: Any = None,
    return_softmax: bool = False,
    reduction: str | None = "mean",
) -> Any:
    """Cross-entropy of scaled cosines, in which the right class's is cos(margin1 * angle + margin2) - margin3."""
    check(call := "margin_cross_entropy", logits, label, "none")
    known = reduction in ("mean", "sum", "none", None)
    Arguments(call).require(known, "reduction", reduction, "'mean', 'sum', 'none' or None", AssertionError)
    _check_alone(call, group)
    ids, cosines = row_labels(call, logits, label), widened(logits)
    right = take_along_axis(cosines, ids, 1, False)
    if (margin1, margin2) != (1, 0):
        right = (margin1 * right.acos() + margin2).cos()
    scores = where(columns(cosines) == ids, right - margin3, cosines) * scale
    loss = converted(reduced(-take_along_axis(log_softmax(scores), ids, 1, False), reduction), logits.dtype)
    return (loss, converted(softmax(scores), logits.dtype)) if return_softmax else loss


def class_center_sample(label: Tensor, num_classes: int, num_samples: int, group: Any = None) -> tuple[Tensor, Tensor]:
    """Each label's place in a sample of classes, and the sample.

    That holds the classes that occur, in ascending order, then random others until there are `num_samples`.
    """
    check_tensor(call := "class_center_sample", "label", label)
    _check_alone(call, group)
    Arguments(call).require(0 < num_samples <= num_classes, "num_samples", num_samples, f"from 1 to {num_classes}")
    if label.ndim != 1 or label.shape[0] == 0 or label.dtype not in dtypes.INDICES:
        raise errors.invalid_argument(call, f"label must be a vector of integers and not empty, but is {label._type}.")
    label = in_range(label, scalar_like(label, value=num_classes), call=call, what="label")
    classes = arange(num_classes)
    occurs = ops.add_rows(ops.full_like(label, value=1), label, classes) > 0
    order = argsort(where(occurs, (classes - num_classes).astype("float64"), rand([num_classes], "float64")))
    sample = masked_select(order, (classes < num_samples) | (classes < occurs.sum()))
    return ops.take_rows(occurs.astype("int64").cumsum(0) - 1, label).astype(label.dtype), sample.astype(label.dtype)
