"""Matching priors to true boxes, and the losses of detectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import tensor
from sampan._checks import Arguments
from sampan._engine.core import dtypes
from sampan._engine.core.types import TensorType
from sampan.base._deferred import Call
from sampan.fluid import _lod
from sampan.fluid.layers._boxes import box_coder, iou_similarity
from sampan.fluid.layers._calls import constant, layer, shaped
from sampan.fluid.layers._shapes import shape
from sampan.framework._mode import static_builder
from sampan.nn import functional
from sampan.tensor import Tensor
from sampan.tensor._calling import named

__all__ = ["bipartite_match", "sigmoid_focal_loss", "ssd_loss", "target_assign", "yolov3_loss"]

Array = NDArray[Any]


def on_arrays(function: Callable[..., Sequence[Array]], types: Sequence[TensorType], *args: Any) -> list[Tensor]:
    """Calls a function of NumPy arrays, now or in each run. Its results have those types, and no gradient."""

    def call(*given: Any) -> list[Tensor]:
        results = function(*[x.numpy() if isinstance(x, Tensor) else x for x in given])
        return [tensor.to_tensor(np.asarray(x, type_.dtype.numpy)) for x, type_ in zip(results, types, strict=True)]

    if (builder := static_builder()) is None:
        return call(*args)
    deferred = Call(named(call, function.__name__, ""), args, {})
    return [_lod.share(None, constant(result)) for result in builder.defer(deferred, types)]


def bounds_of(rows: Tensor) -> Tensor:
    """Where each image's rows start and end. Without a LoD, they are all of one image."""
    found = _lod.offsets(rows)
    return found[-1] if found else tensor.concat([tensor.zeros([1], "int64"), shape(rows)[:1].astype("int64")])


def _bipartite_match(table: Array, bounds: Array, threshold: float | None) -> tuple[Array, Array]:
    matches = np.full((len(bounds) - 1, table.shape[1]), -1)
    found = np.zeros(matches.shape)
    for match, value, scores in zip(matches, found, np.split(table, bounds[1:-1])):
        free = scores.copy()
        while free.size and free.max() >= 1e-6:
            column, row = divmod(free.T.argmax(), len(free))
            match[column], value[column] = row, free[row, column]
            free[row], free[:, column] = 0, 0
        if threshold is not None and len(scores):
            best = scores.max(0)
            late = (match < 0) & (best >= max(threshold, 1e-6))
            match[late], value[late] = scores.argmax(0)[late], best[late]
    return matches, found


@layer
def bipartite_match(
    dist_matrix: Tensor, match_type: str | None = None, dist_threshold: float | None = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """For each image and column, the row that it is greedily paired with or -1, and that pair's score.

    With "per_prediction", a column that is left over takes its best row if that reaches `dist_threshold` (0.5).
    """
    Arguments("bipartite_match").choice("match_type", match_type, None, "bipartite", "per_prediction")
    threshold = None if match_type != "per_prediction" else 0.5 if dist_threshold is None else dist_threshold
    types = [shaped([-1, dist_matrix.shape[1]], dtype) for dtype in (dtypes.int32, dist_matrix.dtype)]
    matches, found = on_arrays(_bipartite_match, types, dist_matrix, bounds_of(dist_matrix), threshold)
    return matches, found


def _target_assign(
    rows: Array, bounds: Array, matches: Array, absent: float, negatives: Array | None, ends: Array | None
) -> tuple[Array, Array]:
    out, weights = np.full((*matches.shape, rows.shape[2]), absent, rows.dtype), matches >= 0
    images, columns = weights.nonzero()
    out[images, columns] = rows[bounds[images] + matches[images, columns], columns % rows.shape[1]]
    if negatives is not None and ends is not None:
        places = np.repeat(range(len(matches)), np.diff(ends)), negatives.ravel()
        out[places], weights[places] = absent, True
    return out, weights[..., None]


@layer
def target_assign(
    input: Tensor, matched_indices: Tensor, negative_indices: Tensor | None = None, mismatch_value: Any = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """For each image and column, its matched row of `input` or else `mismatch_value`, and whether it counts."""
    Arguments("target_assign").require(input.ndim == 3, "the shape of input", list(input.shape), "3-D")
    leading, negatives = matched_indices.shape, negative_indices
    types = shaped([*leading, input.shape[2]], input.dtype), shaped([*leading, 1], dtypes.float32)
    others = mismatch_value or 0, negatives, None if negatives is None else bounds_of(negatives)
    out, weights = on_arrays(_target_assign, types, input, bounds_of(input), matched_indices, *others)
    return out, weights


@layer
def ssd_loss(
    location: Tensor, confidence: Tensor, gt_box: Tensor, gt_label: Tensor, prior_box: Tensor,
    prior_box_var: Tensor | None = None, background_label: int = 0, overlap_threshold: float = 0.5,
    neg_pos_ratio: float = 3.0, neg_overlap: float = 0.5, loc_loss_weight: float = 1.0, conf_loss_weight: float = 1.0,
    match_type: str = "per_prediction", mining_type: str = "max_negative", normalize: bool = True,
    sample_size: int | None = None,
) -> Tensor:  # fmt: skip
    """SSD's loss for each image: of the matched priors' offsets and classes, and of the hardest of the other priors.

    `sample_size` belongs to a kind of mining that 1.x never offered.
    """
    Arguments("ssd_loss").choice("mining_type", mining_type, "max_negative")
    matches, overlaps = bipartite_match(iou_similarity(gt_box, prior_box), match_type, overlap_threshold)
    classes = _lod.share(gt_box, gt_label.reshape([-1, 1, 1]))
    labels, matched = target_assign(classes, matches, mismatch_value=background_label)
    moves = target_assign(box_coder(prior_box, prior_box_var, gt_box), matches)[0]
    matched = matched.squeeze(2).astype(location.dtype)
    errors = functional.softmax_with_cross_entropy(confidence, labels.astype("int64")).squeeze(2)

    eligible = (matches < 0) & (overlaps < neg_overlap)
    ranks = tensor.argsort(tensor.argsort(tensor.where(eligible, errors.detach(), -1.0), 1, True, stable=True), 1)
    hard = eligible & (ranks < (matched.sum(1, keepdim=True) * neg_pos_ratio).astype("int64"))

    misses = functional.smooth_l1_loss(location, moves, "none").sum(2) * matched
    loss = (errors * (matched + hard.astype(errors.dtype)) * conf_loss_weight + misses * loc_loss_weight).sum(
        1, keepdim=True
    )
    return loss / matched.sum() if normalize else loss


@layer
def yolov3_loss(
    x: Tensor, gt_box: Tensor, gt_label: Tensor, anchors: Sequence[int], anchor_mask: Sequence[int], class_num: int,
    ignore_thresh: float, downsample_ratio: int, gt_score: Tensor | None = None, use_label_smooth: bool = True,
    name: str | None = None, scale_x_y: float = 1.0,
) -> Tensor:  # fmt: skip
    """YOLOv3's loss for each image, at one scale."""
    from sampan.vision import ops

    options = ignore_thresh, downsample_ratio, gt_score, use_label_smooth
    return ops.yolo_loss(x, gt_box, gt_label, anchors, anchor_mask, class_num, *options, scale_x_y=scale_x_y)


@layer
def sigmoid_focal_loss(x: Tensor, label: Tensor, fg_num: Tensor, gamma: float = 2.0, alpha: float = 0.25) -> Tensor:
    """RetinaNet's loss of each row and class, over `fg_num`. Labels count from 1: 0 is the background, -1 ignored."""
    targets = (label.astype("int64") == tensor.arange(1, x.shape[1] + 1)).astype(x.dtype)
    terms = functional.sigmoid_focal_loss(x, targets, None, alpha, gamma, "none")
    return terms * (label != -1).astype(x.dtype) / fg_num.astype(x.dtype).clip(min=1)
