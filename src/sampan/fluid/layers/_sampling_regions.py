"""Choosing the anchors and the regions that a two-stage detector trains on. Boxes are in pixels, with both ends."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sampan import tensor
from sampan._checks import Arguments
from sampan._engine.core import dtypes, errors
from sampan.fluid.layers._boxes import _VARIANCE, divided
from sampan.fluid.layers._calls import layer, shaped
from sampan.fluid.layers._matching import Array, bounds_of, on_arrays
from sampan.tensor import Tensor

__all__ = ["generate_proposal_labels", "retinanet_target_assign", "rpn_target_assign"]


def _overlaps(boxes: Array, truths: Array, extra: int = 1) -> Array:
    def area(low: Array, high: Array) -> Any:
        return (high - low + extra).clip(0).prod(-1)

    a, b = boxes[:, None], truths[None]
    shared = area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
    return shared / np.maximum(area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared, 1e-9)


def _moves(boxes: Array, truths: Array) -> Array:
    """What `box_coder` would encode, pair by pair."""
    sides, wanted = (each[:, 2:] - each[:, :2] + 1 for each in (boxes, truths))
    return np.hstack([(truths[:, :2] + wanted / 2 - boxes[:, :2] - sides / 2) / sides, np.log(wanted / sides)])


def _best(table: Array) -> tuple[Array, Array]:
    """Each row's greatest element and its column, also where an image has no true box."""
    return (table.max(1), table.argmax(1)) if table.shape[1] else (np.zeros(len(table)), np.zeros(len(table), int))


class _Sampler:
    """With no seed, it takes the first ones."""

    def __init__(self, seed: Array | None) -> None:
        self._numbers = None if seed is None else np.random.default_rng(seed)

    def __call__(self, marks: Array, count: int | None) -> Array:
        found = np.flatnonzero(marks)
        return np.sort((found if self._numbers is None else self._numbers.permutation(found))[:count])


def _seed(use_random: bool) -> Tensor | None:
    return tensor.randint(0, 2**62, [1]) if use_random else None


def _each(bounds: Array, *rows: Array) -> Iterator[Any]:
    return zip(*[np.split(each, bounds[1:-1]) for each in rows])


def _anchor_targets(
    anchors: Array, truths: Array, classes: Array | None, crowds: Array, bounds: Array, infos: Array,
    seed: Array | None, batch: int | None, most: int | None, margin: float, high: float, low: float,
) -> list[Array]:  # fmt: skip
    anchors, sample, images = anchors.reshape(-1, 4), _Sampler(seed), []
    classes = np.ones(len(truths)) if classes is None else classes.ravel()
    for image, (boxes, kinds, crowd) in enumerate(_each(bounds, truths, classes, crowds.ravel())):
        boxes, kinds = boxes[crowd == 0] * infos[image, 2], kinds[crowd == 0]
        within = (anchors[:, :2] >= -margin) & (anchors[:, 2:] < infos[image, 1::-1] + margin)
        inside = np.flatnonzero(within.all(1) | (margin < 0))
        table = _overlaps(anchors[inside], boxes)
        best, whose = _best(table)
        chosen = sample((best >= high) | (abs(table - table.max(0, initial=0)) < 1e-5).any(1), most)
        negatives = sample(best < low, None if batch is None else batch - len(chosen))
        # An anchor that is chosen both ways is a negative. A copy with no weight keeps its place among the boxes.
        positives = np.setdiff1d(chosen, negatives)
        placed = np.concatenate([np.repeat(chosen[:1], len(chosen) - len(positives)), positives])
        weights = np.repeat(np.arange(len(placed)) >= len(placed) - len(positives), 4).reshape(-1, 4)
        numbers = inside + image * len(anchors)
        labels = np.concatenate([kinds[whose[positives]], np.zeros(len(negatives))])[:, None]
        moves = _moves(anchors[inside[placed]], boxes[whose[placed]])
        scored = numbers[np.concatenate([positives, negatives])]
        images.append((scored, numbers[placed], labels, moves, weights, [[len(placed) + 1]]))
    return [np.concatenate(column) for column in zip(*images)]


def _assigned(scores: Tensor, moves: Tensor, anchors: Tensor, truths: Tensor, *others: Any) -> list[Tensor]:
    indices, column = shaped([-1], dtypes.int64), shaped([-1, 1], dtypes.int32)
    types = [indices, indices, column, shaped([-1, 4], anchors.dtype), shaped([-1, 4], anchors.dtype), column]
    scored, placed, *targets = on_arrays(_anchor_targets, types, anchors, truths, *others)
    return [tensor.gather(scores, scored), tensor.gather(moves.reshape([-1, 4]), placed), *targets]


@layer
def rpn_target_assign(
    bbox_pred: Tensor, cls_logits: Tensor, anchor_box: Tensor, anchor_var: Tensor, gt_boxes: Tensor, is_crowd: Tensor,
    im_info: Tensor, rpn_batch_size_per_im: int = 256, rpn_straddle_thresh: float = 0.0, rpn_fg_fraction: float = 0.5,
    rpn_positive_overlap: float = 0.7, rpn_negative_overlap: float = 0.3, use_random: bool = True,
) -> tuple[Tensor, ...]:  # fmt: skip
    """For a sample of anchors: the predicted scores and offsets, their targets, and the offsets' weights.

    As in 1.x, `anchor_var` plays no part.
    """
    found = _assigned(
        cls_logits.reshape([-1, 1]), bbox_pred, anchor_box, gt_boxes, None, is_crowd, bounds_of(gt_boxes), im_info,
        _seed(use_random), rpn_batch_size_per_im, int(rpn_fg_fraction * rpn_batch_size_per_im), rpn_straddle_thresh,
        rpn_positive_overlap, rpn_negative_overlap,
    )  # fmt: skip
    return tuple(found[:-1])


@layer
def retinanet_target_assign(
    bbox_pred: Tensor, cls_logits: Tensor, anchor_box: Tensor, anchor_var: Tensor, gt_boxes: Tensor, gt_labels: Tensor,
    is_crowd: Tensor, im_info: Tensor, num_classes: int = 1, positive_overlap: float = 0.5,
    negative_overlap: float = 0.4,
) -> tuple[Tensor, ...]:  # fmt: skip
    """`rpn_target_assign` for all the anchors, with classes for labels, and each image's number of positives plus 1."""
    found = _assigned(
        cls_logits.reshape([-1, num_classes]), bbox_pred, anchor_box, gt_boxes, gt_labels, is_crowd,
        bounds_of(gt_boxes), im_info, None, None, None, -1, positive_overlap, negative_overlap,
    )  # fmt: skip
    return tuple(found)


def _region_targets(
    regions: Array, ends: Array, truths: Array, classes: Array, crowds: Array, bounds: Array, infos: Array,
    seed: Array | None, batch: int, most: int, limits: Sequence[float], spreads: Sequence[float], slots: int,
    agnostic: bool,
) -> list[Array]:  # fmt: skip
    sample, images = _Sampler(seed), []
    for scale, (proposed,), (boxes, kinds, crowd) in zip(
        infos[:, 2], _each(ends, regions), _each(bounds, truths, classes.ravel(), crowds.ravel())
    ):
        candidates = np.vstack([boxes, proposed / scale])
        best, whose = _best(_overlaps(candidates, boxes))
        best[np.flatnonzero(crowd)] = -1
        positives = sample(best >= limits[0], most)
        negatives = sample((best < min(limits[:2])) & (best >= limits[2]), batch - len(positives))
        labels = np.concatenate([kinds[whose[positives]], np.zeros(len(negatives), int)])
        moves, weights = np.zeros((2, len(labels), slots, 4))
        rows = np.flatnonzero(labels > 0)
        places, matched = (rows, 1 if agnostic else labels[rows]), positives[rows]
        moves[places], weights[places] = _moves(candidates[matched], boxes[whose[matched]]) / spreads, 1
        flat = [each.reshape(len(labels), 4 * slots) for each in (moves, weights, weights)]
        images.append(
            ([len(labels)], candidates[np.concatenate([positives, negatives])] * scale, labels[:, None], *flat)
        )
    return [np.concatenate(column) for column in zip(*images)]


@layer
def generate_proposal_labels(
    rpn_rois: Tensor, gt_classes: Tensor, is_crowd: Tensor, gt_boxes: Tensor, im_info: Tensor,
    batch_size_per_im: int = 256, fg_fraction: float = 0.25, fg_thresh: float = 0.25, bg_thresh_hi: float = 0.5,
    bg_thresh_lo: float = 0.0, bbox_reg_weights: Sequence[float] = _VARIANCE, class_nums: int | None = None,
    use_random: bool = True, is_cls_agnostic: bool = False, is_cascade_rcnn: bool = False,
) -> tuple[Tensor, ...]:  # fmt: skip
    """A sample of the proposed and true boxes, with their classes, their offsets by class, and two sets of weights."""
    if is_cascade_rcnn:
        raise errors.unimplemented("generate_proposal_labels", "is_cascade_rcnn=True is not supported.")
    Arguments("generate_proposal_labels").require(class_nums, "class_nums", class_nums, "given")
    wide = shaped([-1, 4 * (class_nums or 0)], rpn_rois.dtype)
    types = [shaped([-1], dtypes.int64), shaped([-1, 4], rpn_rois.dtype), shaped([-1, 1], dtypes.int32), *[wide] * 3]
    counts, *results = on_arrays(
        _region_targets, types, rpn_rois, bounds_of(rpn_rois), gt_boxes, gt_classes, is_crowd, bounds_of(gt_boxes),
        im_info, _seed(use_random), batch_size_per_im, int(batch_size_per_im * fg_fraction),
        (fg_thresh, bg_thresh_hi, bg_thresh_lo), tuple(bbox_reg_weights), class_nums, is_cls_agnostic,
    )  # fmt: skip
    return divided(counts, *results)
