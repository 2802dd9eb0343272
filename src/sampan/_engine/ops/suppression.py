"""Choosing among boxes (x1, y1, x2, y2). The results' lengths depend on the values, so these are references.

Where boxes count whole pixels, each side is 1 longer than the difference of its ends. That 1 or 0 is called `extra`.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import primitive
from sampan._engine.core.types import UNKNOWN, Array, TensorType
from sampan._engine.ops.checks import check_shapes
from sampan._engine.ops.overlaps import areas, contest
from sampan._engine.ops.regions import owners

_LARGEST_GROWTH = math.log(1000 / 16)


def _survivors(boxes: Array, threshold: float, extra: int, eta: float = 1) -> Array:
    return np.flatnonzero(contest(boxes, [len(boxes)], "greedy", extra, threshold, eta))


def _best(scores: Array, count: int, above: float = -math.inf) -> Array:
    """The places of the `count` (or, if negative, all) highest scores over a bound, best first. Ties keep order."""
    places = np.flatnonzero(scores > np.float32(above))
    if 0 < count < len(places) // 2:
        places = places[scores[places] >= np.partition(scores[places], -count)[-count]]
    return places[np.argsort(-scores[places], kind="stable")[: count if count >= 0 else None]]


@primitive(differentiable=False)
def nms(x: TensorType, *, threshold: float) -> TensorType:
    """The indices of the boxes that survive, earlier ones going first."""
    check_shapes("nms", boxes=(x, (UNKNOWN, 4)))
    types.common_dtype("nms", dtypes.FLOATS, x)
    return TensorType((UNKNOWN,), dtypes.int64)


nms.reference(lambda x, *, threshold: _survivors(x, threshold, 0))


def _detection_types(dtype: DType, images: int) -> list[TensorType]:
    """Rows of (class, score, box), each row's index, and each image's number of rows."""
    return [
        TensorType((UNKNOWN, 6), dtype),
        TensorType((UNKNOWN, 1), dtypes.int32),
        TensorType((images,), dtypes.int32),
    ]


def _candidates(table: Array, attrs: dict[str, Any]) -> tuple[Array, Array, Array]:
    """From scores [classes, boxes]: the class and the box of each entry worth a look, and how many each class has."""
    labels, places = np.divmod(np.flatnonzero(table > np.float32(attrs["score_threshold"])), table.shape[1])
    starts, scores = np.searchsorted(labels, range(len(table) + 1)), table[labels, places]
    chosen = [
        start + _best(scores[start:stop], attrs["nms_top_k"])
        for label, (start, stop) in enumerate(itertools.pairwise(starts.tolist()))
        if start < stop and label != attrs["background_label"]
    ]
    order = np.concatenate([labels[:0], *chosen])
    return labels[order], places[order], np.bincount(labels[order])


def _joined(parts: list[Array], width: int = 7) -> Array:
    return np.concatenate([np.zeros((0, width)), *parts])


def _detections(images: list[Array]) -> list[Any]:
    rows = _joined(images)
    return [rows[:, :6], rows[:, 6:], [len(image) for image in images]]


def _check_candidates(call: str, bboxes: TensorType, scores: TensorType) -> list[TensorType]:
    check_shapes(call, scores=(scores, (UNKNOWN,) * 3))
    check_shapes(call, bboxes=(bboxes, (scores.shape[0], scores.shape[2], 4)))
    return _detection_types(types.common_dtype(call, dtypes.FLOATS, bboxes, scores), scores.shape[0])


@primitive(("out", "index", "nms_rois_num"), differentiable=False)
def multiclass_nms3(
    bboxes: TensorType,
    scores: TensorType,
    rois_num: TensorType | None,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float,
    normalized: bool,
    nms_eta: float,
    background_label: int,
) -> list[TensorType]:
    """NMS within each class: of boxes [N, M, 4] by scores [N, C, M], or of boxes [M, C, 4] by scores [M, C]."""
    if scores.ndim != 2:
        return _check_candidates("multiclass_nms3", bboxes, scores)
    check_shapes("multiclass_nms3", bboxes=(bboxes, (*scores.shape, 4)), rois_num=(rois_num, (UNKNOWN,)))
    dtype = types.common_dtype("multiclass_nms3", dtypes.FLOATS, bboxes, scores)
    return _detection_types(dtype, 1 if rois_num is None else rois_num.shape[0])


@multiclass_nms3.reference
def _(bboxes: Array, scores: Array, rois_num: Array | None, *, keep_top_k: int, **attrs: Any) -> list[Any]:
    shared, images = scores.ndim == 3, []
    count = len(scores) if shared else 1 if rois_num is None else len(rois_num)
    owner = np.arange(count) if shared else owners("multiclass_nms3", rois_num, count, len(scores))
    ends = np.searchsorted(owner, range(count + 1))
    for image in range(count):
        table = scores[image] if shared else scores[ends[image] : ends[image + 1]].T
        labels, places, sizes = _candidates(table, attrs)
        boxes = bboxes[image].take(places, 0) if shared else bboxes[ends[image] + places, labels]
        kept = np.flatnonzero(
            contest(boxes, sizes, "greedy", not attrs["normalized"], attrs["nms_threshold"], attrs["nms_eta"])
        )
        if not shared:
            kept = kept[np.lexsort((places[kept], labels[kept]))]
        kept = kept[np.sort(_best(table[labels[kept], places[kept]], keep_top_k))]
        labels, places = labels[kept], places[kept]
        indices = image * table.shape[1] + places if shared else (ends[image] + places) * len(table) + labels
        images.append(np.column_stack([labels, table[labels, places], boxes[kept], indices]))
    return _detections(images)


@primitive(("out", "index", "roisnum"), differentiable=False)
def matrix_nms(
    bboxes: TensorType,
    scores: TensorType,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float,
    use_gaussian: bool,
    gaussian_sigma: float,
    background_label: int,
    normalized: bool,
) -> list[TensorType]:
    """Lowers each score by its box's overlap with better ones of its class (Wang et al., SOLOv2)."""
    return _check_candidates("matrix_nms", bboxes, scores)


@matrix_nms.reference
def _(bboxes: Array, scores: Array, *, use_gaussian: bool, **attrs: Any) -> list[Any]:
    images, mode = [], "gaussian" if use_gaussian else "linear"
    for image, (boxes, table) in enumerate(zip(bboxes, scores)):
        labels, places, sizes = _candidates(table, attrs)
        decays = contest(boxes.take(places, 0), sizes, mode, not attrs["normalized"], attrs["gaussian_sigma"])
        lowered = table[labels, places] * (np.exp(decays) if use_gaussian else decays)
        kept = _best(lowered, attrs["keep_top_k"], attrs["post_threshold"])
        images.append(
            np.column_stack([labels[kept], lowered[kept], boxes[places[kept]], image * len(boxes) + places[kept]])
        )
    return _detections(images)


@primitive(("rpn_rois", "rpn_roi_probs", "rpn_rois_num"), differentiable=False)
def generate_proposals(
    scores: TensorType,
    bbox_deltas: TensorType,
    im_shape: TensorType,
    anchors: TensorType,
    variances: TensorType,
    *,
    pre_nms_top_n: int,
    post_nms_top_n: int,
    nms_thresh: float,
    min_size: float,
    eta: float,
    pixel_offset: bool,
) -> list[TensorType]:
    """Moves the best anchors by their deltas, clips them to the image, drops the small ones and applies NMS."""
    call = "generate_proposals"
    check_shapes(call, scores=(scores, (UNKNOWN,) * 4))
    batch, kinds, *grid = scores.shape
    check_shapes(
        call,
        bbox_deltas=(bbox_deltas, (batch, types.product((4, kinds)), *grid)),
        img_size=(im_shape, (batch, UNKNOWN)),
    )
    wanted = types.product((4, kinds, *grid))
    if UNKNOWN not in (wanted, anchors.size, variances.size) and min(anchors.size, variances.size) < wanted:
        problem = f"anchors and variances must be {[*grid, kinds, 4]}, but are {anchors} and {variances}."
        raise errors.invalid_argument(call, problem)
    dtype = types.common_dtype(call, dtypes.FLOATS, scores, bbox_deltas, anchors, variances)
    return [TensorType((UNKNOWN, 4), dtype), TensorType((UNKNOWN, 1), dtype), TensorType((batch,), dtypes.int32)]


@generate_proposals.reference
def _(scores: Array, bbox_deltas: Array, im_shape: Array, anchors: Array, variances: Array, **attrs: Any) -> list[Any]:
    extra, images = int(attrs["pixel_offset"]), []
    for score, deltas, frame in zip(scores, bbox_deltas, im_shape[:, 1::-1].astype(scores.dtype)):
        flat = score.transpose(1, 2, 0).ravel()
        best = _best(flat, attrs["pre_nms_top_n"] or -1)
        pixel, kind = np.divmod(best, len(score))
        anchor, steps = anchors.reshape(-1, 4)[best], deltas.reshape(len(score), 4, -1)[kind, :, pixel]
        steps, size = steps * variances.reshape(-1, 4)[best], anchor[:, 2:] - anchor[:, :2] + extra
        middle = steps[:, :2] * size + (anchor[:, :2] + size / 2)
        half = np.exp(np.minimum(steps[:, 2:], _LARGEST_GROWTH)) * size / 2
        low, high = (np.maximum(np.minimum(edge, frame - extra), 0) for edge in (middle - half, middle + half - extra))
        large = (high - low + extra >= max(attrs["min_size"], 1)).all(1)
        rows = np.column_stack([low, high, flat[best]])[large]
        if attrs["nms_thresh"] > 0:
            rows = rows[_survivors(rows[:, :4], attrs["nms_thresh"], extra, attrs["eta"])]
            rows = rows[: max(attrs["post_nms_top_n"], 0) or None]
        images.append(rows if len(rows) else np.zeros((1, 5)))  # so that no image is left with nothing
    rows = _joined(images, 5)
    return [rows[:, :4], rows[:, 4:], [len(image) for image in images]]


@primitive(("*outs",), differentiable=False)
def distribute_fpn_proposals(
    fpn_rois: TensorType,
    rois_num: TensorType,
    *,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool,
) -> list[TensorType]:
    """Each level's boxes, then each level's counts by image, and last where each box has gone."""
    call, levels = "distribute_fpn_proposals", max_level - min_level + 1
    check_shapes(call, fpn_rois=(fpn_rois, (UNKNOWN, 4)), rois_num=(rois_num, (UNKNOWN,)))
    types.common_dtype(call, dtypes.INDICES, rois_num)
    boxes = TensorType((UNKNOWN, 4), types.common_dtype(call, dtypes.FLOATS, fpn_rois))
    return [
        *[boxes] * levels,
        *[TensorType(rois_num.shape, dtypes.int32)] * levels,
        TensorType((fpn_rois.shape[0], 1), dtypes.int32),
    ]


@distribute_fpn_proposals.reference
def _(fpn_rois: Array, rois_num: Array, *, min_level: int, max_level: int, **attrs: Any) -> list[Any]:
    image = owners("distribute_fpn_proposals", rois_num, len(rois_num), len(fpn_rois))
    scale = np.sqrt(areas(fpn_rois.T, int(attrs["pixel_offset"]))) / attrs["refer_scale"]
    level = np.fmin(np.fmax(np.floor(np.log2(scale + 1e-6) + attrs["refer_level"]), min_level), max_level)
    chosen = [np.flatnonzero(level == number) for number in range(min_level, max_level + 1)]
    counts = [np.bincount(image[places], minlength=len(rois_num)) for places in chosen]
    return [*[fpn_rois[places] for places in chosen], *counts, np.argsort(np.concatenate(chosen))[:, None]]
