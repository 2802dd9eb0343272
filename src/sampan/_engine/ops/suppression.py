"""Choosing among boxes (x1, y1, x2, y2). The results' lengths depend on the values, so these run on NumPy.

Where boxes count whole pixels, each side is 1 longer than the difference of its ends. That 1 or 0 is called `extra`.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import primitive
from sampan._engine.core.types import UNKNOWN, Array, Shape, TensorType
from sampan._engine.ops.regions import owners

_BLOCK = 128  # boxes that are compared at once
_LARGEST_GROWTH = math.log(1000 / 16)


def check_shapes(call: str, **wanted: tuple[TensorType | None, Shape]) -> None:
    for name, (given, shape) in wanted.items():
        if given is not None and not types.same_shape(given.shape, shape):
            spelt = ", ".join("any" if extent == UNKNOWN else str(extent) for extent in shape)
            raise errors.invalid_argument(call, f"{name} must have shape [{spelt}], but has {list(given.shape)}.")


def _areas(sides: Array, extra: int) -> Array:
    """Here and below, `sides` is [4, count]."""
    width, height = sides[2] - sides[0], sides[3] - sides[1]
    return np.where((width < 0) | (height < 0), 0, (width + extra) * (height + extra))


def _overlaps(a: Array, b: Array, extra: int) -> tuple[Array, Array, Array]:
    """The row, the column and the IoU of each pair that touches. Few do, and comparing is far cheaper than dividing."""
    x1, y1, x2, y2 = a[:, :, None]
    rows, columns = np.divmod(np.flatnonzero((b[0] <= x2) & (b[2] >= x1) & (b[1] <= y2) & (b[3] >= y1)), b.shape[1])
    first, second = a.take(rows, 1), b.take(columns, 1)
    width, height = np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2]) + extra
    shared = width * height
    return rows, columns, shared / (_areas(a, extra)[rows] + _areas(b, extra)[columns] - shared)


def _survivors(boxes: Array, threshold: float, extra: int, eta: float = 1, limit: int = -1) -> Array:
    """Takes boxes in order, unless one overlaps a taken one by more than the threshold, which decays by `eta`."""
    sides, bound, done = np.ascontiguousarray(boxes.T), np.float32(threshold), 0
    kept: list[int] = []
    while done < len(boxes) and not 0 <= limit <= len(kept):
        decays = eta < 1 and bound > 0.5
        block = np.arange(done, done := min(done + (1 if decays else _BLOCK), len(boxes)))
        if kept:
            rows, _, iou = _overlaps(sides[:, block], sides.take(kept, 1), extra)
            block = np.delete(block, rows[iou > bound])
        rows, columns, iou = _overlaps(sides[:, block], sides.take(block, 1), extra)
        clashes, alive = (rows < columns) & (iou > bound), [True] * len(block)
        for earlier, later in zip(rows[clashes].tolist(), columns[clashes].tolist()):
            alive[later] &= not alive[earlier]
        kept += block[alive].tolist()
        if decays and len(block):
            bound *= np.float32(eta)
    return np.array(kept[:limit] if limit >= 0 else kept, np.int64)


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


def _rows(label: int, scores: Array, boxes: Array, indices: Array) -> Array:
    return np.column_stack([np.full(len(scores), float(label)), scores, boxes, indices])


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
    ends = [] if shared else np.searchsorted(owners("multiclass_nms3", rois_num, count, len(scores)), range(count + 1))
    for image in range(count):
        table, found = scores[image] if shared else scores[ends[image] : ends[image + 1]].T, []
        for label in np.flatnonzero((table > np.float32(attrs["score_threshold"])).any(1)):
            if label != attrs["background_label"]:
                boxes = bboxes[image] if shared else bboxes[ends[image] : ends[image + 1], label]
                best = _best(table[label], attrs["nms_top_k"], attrs["score_threshold"])
                best = best[
                    _survivors(
                        boxes[best], attrs["nms_threshold"], not attrs["normalized"], attrs["nms_eta"], keep_top_k
                    )
                ]
                best = best if shared else np.sort(best)
                indices = image * len(boxes) + best if shared else (ends[image] + best) * len(table) + label
                found.append(_rows(label, table[label, best], boxes[best], indices))
        rows = _joined(found)
        images.append(rows[np.sort(_best(rows[:, 1], keep_top_k))])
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
def _(bboxes: Array, scores: Array, *, score_threshold: float, background_label: int, **attrs: Any) -> list[Any]:
    images = []
    for image, (boxes, table) in enumerate(zip(bboxes, scores)):
        found = []
        for label in np.flatnonzero((table > np.float32(score_threshold)).any(1)):
            if label != background_label:
                best = _best(table[label], attrs["nms_top_k"], score_threshold)
                lowered = table[label, best] * _decays(boxes[best], **attrs)
                found.append(_rows(label, lowered, boxes[best], image * len(boxes) + best))
        rows = _joined(found)
        images.append(rows[_best(rows[:, 1], attrs["keep_top_k"], attrs["post_threshold"])])
    return _detections(images)


def _decays(boxes: Array, *, normalized: bool, use_gaussian: bool, gaussian_sigma: float, **_: Any) -> Array:
    sides, worst, decays = np.ascontiguousarray(boxes.T), np.zeros_like(boxes[:, 0]), np.ones_like(boxes[:, 0])
    for start in range(0, len(boxes), _BLOCK):
        rows, columns, iou = _overlaps(sides[:, start : start + _BLOCK], sides[:, : start + _BLOCK], not normalized)
        better = (columns < rows + start) & (iou > 0)
        rows, columns, iou = rows[better] + start, columns[better], iou[better]
        np.maximum.at(worst, rows, iou)
        own = worst[columns]  # how far the better box is itself suppressed
        factors = np.exp((own * own - iou * iou) * gaussian_sigma) if use_gaussian else (1 - iou) / (1 - own)
        np.minimum.at(decays, rows, np.fmin(factors, 1))
    return decays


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
            rows = rows[
                _survivors(rows[:, :4], attrs["nms_thresh"], extra, attrs["eta"], attrs["post_nms_top_n"] or -1)
            ]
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
    scale = np.sqrt(_areas(fpn_rois.T, int(attrs["pixel_offset"]))) / attrs["refer_scale"]
    level = np.fmin(np.fmax(np.floor(np.log2(scale + 1e-6) + attrs["refer_level"]), min_level), max_level)
    chosen = [np.flatnonzero(level == number) for number in range(min_level, max_level + 1)]
    counts = [np.bincount(image[places], minlength=len(rois_num)) for places in chosen]
    return [*[fpn_rois[places] for places in chosen], *counts, np.argsort(np.concatenate(chosen))[:, None]]
