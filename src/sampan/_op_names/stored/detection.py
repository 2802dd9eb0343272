"""What stored programs mean by the ops of detection models."""

from __future__ import annotations

from typing import Any

from sampan._engine.core import dtypes, errors
from sampan._engine.core.types import Shape
from sampan._engine.ops import anchors, regions, shapes, suppression, yolo
from sampan._engine.ops.anchors import Floats
from sampan._engine.ops.shapes import reshape
from sampan._op_names.legacy import _number
from sampan._op_names.rows import alias, stored

_LEVELS = 8  # of a feature pyramid, at most

# Boxes from features


@stored("prior_box", "Input Image -> Boxes Variances", differentiable=False)
def _prior_box(
    x: Any, image: Any, *, min_sizes: Floats, max_sizes: Floats = (), aspect_ratios: Floats, variances: Floats,
    flip: bool = True, clip: bool = True, step_w: float = 0.0, step_h: float = 0.0, offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
) -> Any:  # fmt: skip
    return anchors.prior_box(
        x, image, min_sizes=min_sizes, max_sizes=max_sizes, aspect_ratios=aspect_ratios, variances=variances, flip=flip,
        clip=clip, step_w=step_w, step_h=step_h, offset=offset, min_max_aspect_ratios_order=min_max_aspect_ratios_order,
    )  # fmt: skip


@stored("anchor_generator", "Input -> Anchors Variances", differentiable=False)
def _anchor_generator(
    x: Any, *, anchor_sizes: Floats, aspect_ratios: Floats, variances: Floats, stride: Floats, offset: float = 0.5
) -> Any:
    return anchors.anchor_generator(
        x, anchor_sizes=anchor_sizes, aspect_ratios=aspect_ratios, variances=variances, stride=stride, offset=offset
    )


@stored("box_coder", "PriorBox PriorBoxVar? TargetBox -> OutputBox")
def _box_coder(
    priors: Any, spreads: Any, targets: Any, *, code_type: str = "encode_center_size", box_normalized: bool = True,
    axis: int = 0, variance: Floats = (),
) -> Any:  # fmt: skip
    attrs = {"code_type": code_type, "box_normalized": box_normalized, "axis": axis, "variance": variance}
    return anchors.box_coder(priors, spreads, targets, **attrs)


@stored("yolo_box", "X ImgSize -> Boxes Scores")
def _yolo_box(
    x: Any, sizes: Any, *, anchors: Shape, class_num: int, conf_thresh: float = 0.01, downsample_ratio: int = 32,
    clip_bbox: bool = True, scale_x_y: float = 1.0, iou_aware: bool = False, iou_aware_factor: float = 0.5,
) -> Any:  # fmt: skip
    return yolo.yolo_box(
        x, sizes, anchors=anchors, class_num=class_num, conf_thresh=conf_thresh, downsample_ratio=downsample_ratio,
        clip_bbox=clip_bbox, scale_x_y=scale_x_y, iou_aware=iou_aware, iou_aware_factor=iou_aware_factor,
    )  # fmt: skip


@stored(
    "generate_proposals_v2", "Scores BboxDeltas ImShape Anchors Variances -> RpnRois RpnRoiProbs RpnRoisNum",
    differentiable=False,
)  # fmt: skip
def _generate_proposals(
    scores: Any, deltas: Any, sizes: Any, priors: Any, spreads: Any, *, pre_nms_topN: int, post_nms_topN: int,
    nms_thresh: float, min_size: float, eta: float, pixel_offset: bool = True,
) -> Any:  # fmt: skip
    return suppression.generate_proposals(
        scores, deltas, sizes, priors, spreads, pre_nms_top_n=pre_nms_topN, post_nms_top_n=post_nms_topN,
        nms_thresh=nms_thresh, min_size=min_size, eta=eta, pixel_offset=pixel_offset,
    )  # fmt: skip


# Features from boxes


def _counts(call: str, boxes: Any, counts: Any, images: int = 1) -> Any:
    """Paddle 1 gives the boxes of each image by LoD instead, which one image does not need."""
    if counts is None and images != 1:
        raise errors.unimplemented(call, "with no RoisNum, it takes one image at a time: tensors carry no LoD.")
    return shapes.stack(_number(boxes.shape[0], dtypes.int32), axis=0) if counts is None else counts


@stored("roi_align", "X ROIs RoisNum? -> Out")
def _roi_align(
    x: Any, boxes: Any, counts: Any, *, pooled_height: int = 1, pooled_width: int = 1, spatial_scale: float = 1.0,
    sampling_ratio: int = -1, aligned: bool = False,
) -> Any:  # fmt: skip
    bins = {"pooled_height": pooled_height, "pooled_width": pooled_width, "spatial_scale": spatial_scale}
    counts = _counts("roi_align", boxes, counts, x.shape[0])
    return regions.roi_align(x, boxes, counts, **bins, sampling_ratio=sampling_ratio, aligned=aligned)


@stored("roi_pool", "X ROIs RoisNum? -> Out")
def _roi_pool(
    x: Any, boxes: Any, counts: Any, *, pooled_height: int = 1, pooled_width: int = 1, spatial_scale: float = 1.0
) -> Any:
    bins = {"pooled_height": pooled_height, "pooled_width": pooled_width, "spatial_scale": spatial_scale}
    return regions.roi_pool(x, boxes, _counts("roi_pool", boxes, counts, x.shape[0]), **bins)


@stored("psroi_pool", "X ROIs RoisNum? -> Out")
def _psroi_pool(
    x: Any, boxes: Any, counts: Any, *, output_channels: int, pooled_height: int = 1, pooled_width: int = 1,
    spatial_scale: float = 1.0,
) -> Any:  # fmt: skip
    return regions.psroi_pool(
        x, boxes, _counts("psroi_pool", boxes, counts, x.shape[0]), pooled_height=pooled_height,
        pooled_width=pooled_width, output_channels=output_channels, spatial_scale=spatial_scale,
    )  # fmt: skip


@stored(
    "distribute_fpn_proposals", "FpnRois RoisNum? -> RestoreIndex MultiFpnRois* MultiLevelRoIsNum*",
    differentiable=False,
)  # fmt: skip
def _distribute_fpn_proposals(
    boxes: Any, counts: Any, *, min_level: int, max_level: int, refer_level: int, refer_scale: int,
    pixel_offset: bool = True,
) -> Any:  # fmt: skip
    if not 0 <= max_level - min_level < _LEVELS:
        raise errors.invalid_argument("distribute_fpn_proposals", f"there are no levels {min_level} to {max_level}.")
    *levels, order = suppression.distribute_fpn_proposals(
        boxes, _counts("distribute_fpn_proposals", boxes, counts), min_level=min_level, max_level=max_level,
        refer_level=refer_level, refer_scale=refer_scale, pixel_offset=pixel_offset,
    )  # fmt: skip
    return reshape(order, shape=(boxes.shape[0], 1)), *levels


# Suppression

stored("nms", "Boxes -> KeepBoxesIdxs", differentiable=False)(
    lambda x, *, iou_threshold=1.0: suppression.nms(x, threshold=iou_threshold)
)


@stored("multiclass_nms3", "BBoxes Scores RoisNum? -> Out Index NmsRoisNum", differentiable=False)
def _multiclass_nms(
    boxes: Any, scores: Any, counts: Any, *, score_threshold: float, nms_top_k: int, keep_top_k: int,
    nms_threshold: float = 0.3, normalized: bool = True, nms_eta: float = 1.0, background_label: int = 0,
) -> Any:  # fmt: skip
    return suppression.multiclass_nms3(
        boxes, scores, counts if scores.ndim == 3 else _counts("multiclass_nms", boxes, counts),
        score_threshold=score_threshold, nms_top_k=nms_top_k, keep_top_k=keep_top_k, nms_threshold=nms_threshold,
        normalized=normalized, nms_eta=nms_eta, background_label=background_label,
    )  # fmt: skip


alias("multiclass_nms", "multiclass_nms3")
alias("multiclass_nms2", "multiclass_nms3")


@stored("matrix_nms", "BBoxes Scores -> Out Index RoisNum", differentiable=False)
def _matrix_nms(
    boxes: Any, scores: Any, *, score_threshold: float, nms_top_k: int, keep_top_k: int, post_threshold: float = 0.0,
    use_gaussian: bool = False, gaussian_sigma: float = 2.0, background_label: int = 0, normalized: bool = True,
) -> Any:  # fmt: skip
    return suppression.matrix_nms(
        boxes, scores, score_threshold=score_threshold, nms_top_k=nms_top_k, keep_top_k=keep_top_k,
        post_threshold=post_threshold, use_gaussian=use_gaussian, gaussian_sigma=gaussian_sigma,
        background_label=background_label, normalized=normalized,
    )  # fmt: skip
