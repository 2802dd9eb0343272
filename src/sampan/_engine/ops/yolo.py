"""YOLOv3's head. For each anchor it has channels x, y, log width, log height, objectness and then the classes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, graph, types
from sampan._engine.core.op import composite, primitive
from sampan._engine.core.types import UNKNOWN, Array, Shape, TensorType
from sampan._engine.ops.activations import log_sigmoid
from sampan._engine.ops.arithmetic import abs_
from sampan._engine.ops.basic import cast_like, constant, positions, where
from sampan._engine.ops.checks import check_shapes
from sampan._engine.ops.reductions import sum_
from sampan._engine.ops.rows import take_rows
from sampan._engine.ops.shapes import along, reshape, stack, subscript, transpose, unbind
from sampan._engine.ops.transcendental import exp, sigmoid


def _check_head(
    call: str, x: TensorType, anchors: Shape, used: int, width: int, class_num: int, downsample: int
) -> None:
    if not anchors or len(anchors) % 2 or min(class_num, downsample, used) < 1:
        raise errors.invalid_argument(
            call,
            "anchors must be pairs (width, height), and class_num, downsample_ratio and the number of anchors in use "
            f"must be positive, but they are {list(anchors)}, {class_num}, {downsample} and {used}.",
        )
    check_shapes(call, x=(x, (UNKNOWN, used * width, UNKNOWN, UNKNOWN)))


@composite(("boxes", "scores"), differentiable=False)
def yolo_box(
    x: Any,
    img_size: Any,
    *,
    anchors: Shape,
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool,
    scale_x_y: float,
    iou_aware: bool,
    iou_aware_factor: float,
) -> Any:
    """With `iou_aware`, the head begins with one more channel for each anchor. Doubtful boxes give only zeros."""
    (batch, _, *grid), kinds = x.shape, len(anchors) // 2
    head = subscript(x, index=along(1, (kinds * iou_aware, None, 1)))
    head = reshape(head, shape=(batch, kinds, 5 + class_num, *grid))
    *codes, objectness = unbind(subscript(head, index=along(2, (0, 5, 1))), axis=2)
    confidence = sigmoid(objectness)
    if iou_aware:
        quality = sigmoid(subscript(x, index=along(1, (0, kinds, 1))))
        confidence = confidence ** (1 - iou_aware_factor) * quality**iou_aware_factor
    doubtful, lows, highs = confidence < conf_thresh, [], []
    for axis in (0, 1):
        frame = reshape(cast_like(subscript(img_size, index=along(1, 1 - axis)), x), shape=(batch, 1, 1, 1))
        sides = stack(*[graph.emit(constant, value=side, dtype=x.dtype) for side in anchors[axis::2]], axis=0)
        cell, step = cast_like(positions(objectness, axis=3 - axis, dtype=dtypes.int32), x), frame / grid[1 - axis]
        middle = (cell + sigmoid(codes[axis]) * scale_x_y - (scale_x_y - 1) / 2) * step
        half = exp(codes[2 + axis]) * reshape(sides, shape=(kinds, 1, 1)) * step / (2 * downsample_ratio)
        low, high = middle - half, middle + half
        lows.append(where(low > 0, low, 0) if clip_bbox else low)
        highs.append(where(high < frame - 1, high, frame - 1) if clip_bbox else high)
    boxes, count = stack(*[where(doubtful, 0, end) for end in lows + highs], axis=4), types.product((kinds, *grid))
    classes = transpose(subscript(head, index=along(2, (5, None, 1))), perm=(0, 1, 3, 4, 2))
    doubtful, confidence = (subscript(each, index=along(4, None)) for each in (doubtful, confidence))
    scores = where(doubtful, 0, confidence * sigmoid(classes))
    return reshape(boxes, shape=(batch, count, 4)), reshape(scores, shape=(batch, count, class_num))


@yolo_box.type_rule
def _(x: TensorType, img_size: TensorType, *, anchors: Shape, class_num: int, **attrs: Any) -> list[TensorType]:
    kinds = len(anchors) // 2
    _check_head("yolo_box", x, anchors, kinds, 5 + class_num + attrs["iou_aware"], class_num, attrs["downsample_ratio"])
    check_shapes("yolo_box", img_size=(img_size, (x.shape[0], 2)))
    dtype, count = types.common_dtype("yolo_box", dtypes.FLOATS, x), types.product((kinds, *x.shape[2:]))
    return [TensorType((x.shape[0], count, width), dtype) for width in (4, class_num)]


@primitive(("ids", "targets", "weights"), differentiable=False)
def yolo_targets(
    head: TensorType,
    gt_box: TensorType,
    gt_label: TensorType,
    gt_score: TensorType | None,
    *,
    anchors: Shape,
    anchor_mask: Shape,
    ignore_thresh: float,
    downsample_ratio: int,
    use_label_smooth: bool,
    scale_x_y: float,
) -> list[TensorType]:
    """The terms [N, count] of the loss of a head [N, anchors, channels, H, W]: an element's place in the flattened
    head, what it should be, and its weight, which is negative for an L1 term.
    """
    counts = types.product((gt_box.shape[1], head.shape[2])), types.product((head.shape[1], *head.shape[3:]))
    shape = (head.shape[0], UNKNOWN if UNKNOWN in counts else sum(counts))
    return [TensorType(shape, dtype) for dtype in (dtypes.int64, head.dtype, head.dtype)]


yolo_targets.fallible = True


def _iou(a: Array, b: Array) -> Array:
    """Of boxes whose first axis is (x, y, width, height)."""
    ends = np.minimum(a[:2] + a[2:] / 2, b[:2] + b[2:] / 2) - np.maximum(a[:2] - a[2:] / 2, b[:2] - b[2:] / 2)
    shared = np.maximum(ends[0], 0) * np.maximum(ends[1], 0)
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


@yolo_targets.reference
def _(
    head: Array,
    gt_box: Array,
    gt_label: Array,
    gt_score: Array | None,
    *,
    anchor_mask: Shape,
    scale_x_y: float,
    **attrs: Any,
) -> list[Array]:
    channels, cells = head.shape[2], np.array(head.shape[:2:-1], head.dtype)
    sizes = np.reshape(attrs["anchors"], (-1, 2)).astype(head.dtype) / (cells * attrs["downsample_ratio"])
    real, objectness = gt_box[..., 2:].min(-1) >= 1e-6, np.zeros_like(head[:, :, 0])
    codes, corners = np.moveaxis(head[:, :, :4], 2, 0), np.indices(head.shape[3:], head.dtype)[::-1, None, None]
    middles = (corners + scale_x_y / (1 + np.exp(-codes[:2])) - (scale_x_y - 1) / 2) / cells.reshape(2, 1, 1, 1, 1)
    guesses = np.concatenate([middles, np.exp(codes[2:]) * sizes[list(anchor_mask)].T[:, None, :, None, None]])
    for image in range(len(head)):
        overlaps = _iou(guesses[:, image].reshape(4, 1, -1), gt_box[image, real[image]].T[:, :, None])
        objectness[image] -= (overlaps > attrs["ignore_thresh"]).any(0).reshape(objectness.shape[1:])

    shared = np.minimum(gt_box[:, :, None, 2:], sizes).prod(-1)
    nearest = (shared / (gt_box[:, :, None, 2:].prod(-1) + sizes.prod(-1) - shared)).argmax(-1)
    matches = nearest[..., None] == np.array(anchor_mask)
    chosen = np.nonzero(real & matches.any(-1))
    boxes, kind = gt_box[chosen], matches.argmax(-1)[chosen]
    score = np.ones_like(boxes[:, 0]) if gt_score is None else gt_score[chosen]
    cell = np.nan_to_num(boxes[:, :2] * cells).clip(0, cells - 1).astype(np.int64)
    objectness[chosen[0], kind, cell[:, 1], cell[:, 0]] = score
    ids, targets, weights = (
        np.zeros((*gt_box.shape[:2], channels), each) for each in (np.int64, head.dtype, head.dtype)
    )
    ids[chosen] = np.ravel_multi_index((chosen[0], kind, np.arange(channels)[:, None], *cell.T[::-1]), head.shape).T
    smoothing = min(1 / (channels - 5), 1 / 40) * attrs["use_label_smooth"]
    classes = np.where(gt_label[chosen][:, None] == np.arange(-1, channels - 5), 1 - smoothing, smoothing)
    targets[chosen] = np.column_stack(
        [boxes[:, :2] * cells - cell, np.log(boxes[:, 2:] / sizes[nearest[chosen]]), classes]
    )
    smallness = 2 - boxes[:, 2:].prod(-1, keepdims=True)
    factors = np.where(
        np.arange(channels) < 4, smallness * np.where(np.arange(channels) < 2, 1, -1), np.arange(channels) > 4
    )
    weights[chosen] = score.clip(0)[:, None] * factors
    # So far, `objectness` holds a true box's score, 0 for background, or -1 for a near miss, which is left out.
    is_object, area = objectness > 1e-5, math.prod(head.shape[3:])
    places = (np.arange(math.prod(head.shape[:2]))[:, None] * channels + 4) * area + np.arange(area)
    terms = (ids, places), (targets, is_object), (weights, np.where(is_object, objectness, objectness > -0.5))
    return [np.hstack([part.reshape(len(head), part.size // max(len(head), 1)) for part in parts]) for parts in terms]


@composite()
def yolo_loss(
    x: Any,
    gt_box: Any,
    gt_label: Any,
    gt_score: Any,
    *,
    anchors: Shape,
    anchor_mask: Shape,
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    use_label_smooth: bool,
    scale_x_y: float,
) -> Any:
    """For each image: an L1 loss on the logarithms of sizes, and cross entropy on everything else."""
    head = reshape(x, shape=(x.shape[0], len(anchor_mask), 5 + class_num, *x.shape[2:]))
    ids, targets, weights = yolo_targets(
        head,
        gt_box,
        gt_label,
        gt_score,
        anchors=anchors,
        anchor_mask=anchor_mask,
        ignore_thresh=ignore_thresh,
        downsample_ratio=downsample_ratio,
        use_label_smooth=use_label_smooth,
        scale_x_y=scale_x_y,
    )
    picked = take_rows(reshape(x, shape=(types.product(x.shape),)), ids)
    misses = where(weights < 0, abs_(picked - targets), log_sigmoid(-picked) + picked * targets)
    return sum_(where(abs_(weights) > 0, -weights * misses, 0), axes=(1,), keepdim=False)


@yolo_loss.type_rule
def _(x: TensorType, gt_box: TensorType, gt_label: TensorType, gt_score: Any, **attrs: Any) -> TensorType:
    anchors, mask, classes = attrs["anchors"], attrs["anchor_mask"], attrs["class_num"]
    _check_head("yolo_loss", x, anchors, len(mask), 5 + classes, classes, attrs["downsample_ratio"])
    if not all(0 <= number < len(anchors) // 2 for number in mask):
        problem = f"anchor_mask must choose among the {len(anchors) // 2} anchors, but is {list(mask)}."
        raise errors.invalid_argument("yolo_loss", problem)
    each = gt_box.shape[:2]
    check_shapes(
        "yolo_loss", gt_box=(gt_box, (x.shape[0], UNKNOWN, 4)), gt_label=(gt_label, each), gt_score=(gt_score, each)
    )
    return TensorType(x.shape[:1], types.common_dtype("yolo_loss", dtypes.FLOATS, x, gt_box, gt_score))
