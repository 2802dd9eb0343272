"""The ops of detectors in ONNX."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._op_names.pir.rows import Unsupported
from sampan.onnx._graph import END, Graph, Name, converts


@converts("roi_align")
def _roi_align(
    g: Graph, x: Name, boxes: Name, counts: Name | None, *, pooled_height: int, pooled_width: int, spatial_scale: float,
    sampling_ratio: int, aligned: bool,
) -> Name:  # fmt: skip
    ends = g.CumSum(g.ints(counts), np.int64(0)) if counts else g.extents(boxes, 0)
    before = g.Less(g.Unsqueeze(g.positions(g.extents(boxes, 0)), axes=[1]), ends)
    images = g.ReduceSum(g.cast(g.Not(before), np.int64), axes=[1], keepdims=0)
    mapping = "half_pixel" if aligned else "output_half_pixel" if g.opset >= 16 else None
    return g.RoiAlign(
        x, boxes, images, output_height=pooled_height, output_width=pooled_width, spatial_scale=spatial_scale,
        sampling_ratio=max(sampling_ratio, 0), coordinate_transformation_mode=mapping,
    )  # fmt: skip


@converts("deformable_conv")
def _deformable_conv(
    g: Graph, x: Name, offset: Name, weight: Name, mask: Name | None, *, strides: list[int], paddings: list[int],
    dilations: list[int], deformable_groups: int, groups: int,
) -> Name:  # fmt: skip
    window = {"strides": strides, "pads": paddings * 2, "dilations": dilations}
    return g.DeformConv(x, weight, offset, mask=mask, group=groups, offset_group=deformable_groups, **window)


@converts("yolo_box")
def _yolo_box(
    g: Graph, x: Name, sizes: Name, *, anchors: list[int], class_num: int, conf_thresh: float, downsample_ratio: int,
    clip_bbox: bool, scale_x_y: float, iou_aware: bool, iou_aware_factor: float,
) -> tuple[Name, Name]:  # fmt: skip
    """The work is done on [image, anchor, row, column, field], where pairs are x then y."""
    count, grid = len(anchors) // 2, g.extents(x, 2, 3)

    def by_anchor(start: int, end: int) -> Name:
        spread = g.Reshape(g.part(x, 1, start, end), g.Concat([0, count, -1], grid, axis=0))
        return g.Transpose(spread, perm=[0, 1, 3, 4, 2])

    fields = by_anchor(count * iou_aware, END)
    confidence = g.Sigmoid(g.part(fields, 4, 4, 5))
    if iou_aware:
        overlap = g.Pow(g.Sigmoid(by_anchor(0, count)), iou_aware_factor)
        confidence = g.Mul(g.Pow(confidence, 1 - iou_aware_factor), overlap)
    rows, columns = (g.cast(g.positions(g.extents(x, axis)), x.dtype) for axis in (2, 3))
    across, down = np.eye(2, dtype=x.dtype)
    cells = g.Add(g.Mul(g.Reshape(columns, [-1, 1]), across), g.Mul(g.Reshape(rows, [-1, 1, 1]), down))
    image = g.Reshape(g.cast(g.Gather(sizes, [1, 0], axis=1), x.dtype), [-1, 1, 1, 1, 2])
    cell = g.Div(image, g.cast(g.extents(x, 3, 2), x.dtype))
    offsets = g.Sub(g.Mul(g.Sigmoid(g.part(fields, 4, 0, 2)), scale_x_y), (scale_x_y - 1) / 2)
    centres = g.Mul(g.Add(cells, offsets), cell)
    priors = np.array(anchors, x.dtype).reshape(count, 1, 1, 2) / (2 * downsample_ratio)
    halves = g.Mul(g.Mul(g.Exp(g.part(fields, 4, 2, 4)), priors), cell)
    low, high = g.Sub(centres, halves), g.Add(centres, halves)
    if clip_bbox:
        low, high = g.Relu(low), g.Min(high, g.Sub(image, 1))
    doubtful = g.Less(confidence, conf_thresh)
    boxes, scores = g.Concat(low, high, axis=4), g.Mul(confidence, g.Sigmoid(g.part(fields, 4, 5, END)))
    return g.Reshape(g.Where(doubtful, 0, boxes), [0, -1, 4]), g.Reshape(
        g.Where(doubtful, 0, scores), [0, -1, class_num]
    )


@converts("nms")
def _nms(g: Graph, boxes: Name, *, threshold: float) -> Name:
    """The boxes come best first."""
    scores = g.Neg(g.cast(g.positions(g.extents(boxes, 0)), np.float32))
    kept = g.NonMaxSuppression(
        g.Unsqueeze(boxes, axes=[0]),
        g.Reshape(scores, [1, 1, -1]),
        g.extents(boxes, 0),
        np.array([threshold], np.float32),
    )
    return g.Gather(kept, np.int64(2), axis=1)


def _best(g: Graph, scores: Name, most: int, axis: int) -> list[Name]:
    """The greatest along an axis, and their places. There may be fewer than `most`, and -1 takes them all."""
    extent = g.Gather(g.Shape(scores), [axis])
    return g.TopK(scores, extent if most < 0 else g.Where(g.Less(extent, [most]), extent, [most]), axis=axis, results=2)


@converts("multiclass_nms3")
def _multiclass_nms(
    g: Graph, boxes: Name, scores: Name, counts: Name | None, *, score_threshold: float, nms_top_k: int,
    keep_top_k: int, nms_threshold: float, normalized: bool, nms_eta: float, background_label: int,
) -> tuple[Any, ...]:  # fmt: skip
    """ONNX's op has no limit on its candidates or per image, so scores that miss a cut are set to -inf."""
    if scores.rank != 3 or nms_eta < 1:
        raise Unsupported("with boxes for each class" if scores.rank != 3 else "with nms_eta below 1")

    def cut(values: Name, most: int, axis: int) -> Name:
        best, places = _best(g, values, most, axis)
        return g.ScatterElements(g.Expand(-np.inf, g.Shape(values)), places, best, axis=axis)

    eligible = scores if nms_top_k < 0 else cut(scores, nms_top_k, 2)
    if background_label >= 0:
        labels = g.Reshape(g.positions(g.extents(scores, 1)), [-1, 1])
        eligible = g.Where(g.Equal(labels, [background_label]), -np.inf, eligible)
    corners = boxes if normalized else g.Add(boxes, np.array([0, 0, 1, 1], boxes.dtype))
    limits = np.array([[nms_threshold], [score_threshold]], np.float32)
    kept = g.NonMaxSuppression(corners, eligible, g.extents(boxes, 1), *limits)  # rows of image, class and box
    if keep_top_k >= 0:
        survivors = g.ScatterND(g.Expand(-np.inf, g.Shape(scores)), kept, g.GatherND(scores, kept))
        survivors = g.Reshape(cut(g.Reshape(survivors, [0, -1]), keep_top_k, 1), g.Shape(scores))
        kept = g.Compress(kept, g.Greater(g.GatherND(survivors, kept), -np.inf), axis=0)
    image, label, box = (g.Gather(kept, [column], axis=1) for column in range(3))
    score = g.Unsqueeze(g.GatherND(scores, kept), axes=[1])
    found = g.Concat(g.cast(label, boxes.dtype), score, g.GatherND(boxes, g.Concat(image, box, axis=1)), axis=1)
    places = g.Add(g.Mul(image, g.extents(boxes, 1)), box)
    members = g.cast(g.Equal(image, g.positions(g.extents(boxes, 0))), np.int32)
    return found, g.cast(places, np.int32), g.ReduceSum(members, axes=[0], keepdims=0)
