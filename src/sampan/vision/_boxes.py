"""The functions of `vision.ops` that make, code and choose boxes (x1, y1, x2, y2)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import sampan
from sampan import Tensor
from sampan._checks import Arguments
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.ops import anchors as anchor_ops
from sampan._engine.ops import checks, suppression, yolo
from sampan.tensor._arguments import as_ints
from sampan.tensor._blaming import explained
from sampan.vision._sampling import tensors


def floats(values: Any) -> tuple[float, ...]:
    return () if values is None else tuple(map(float, np.ravel(values)))


def nms(
    boxes: Tensor,
    iou_threshold: float = 0.3,
    scores: Tensor | None = None,
    category_idxs: Tensor | None = None,
    categories: Sequence[int] | None = None,
    top_k: int | None = None,
) -> Tensor:
    """The indices of the boxes that no better kept box overlaps by more than `iou_threshold`, best first.

    Without scores, earlier boxes are better. With `category_idxs`, only boxes of one of `categories` compete or stay.
    """
    check, threshold = Arguments("nms"), float(iou_threshold)
    count = tensors("nms", boxes=boxes)[0].shape[:1]
    if scores is None:
        check.require(category_idxs is None, "scores", scores, "given along with category_idxs")
        kept = suppression.nms(boxes, threshold=threshold)
    else:
        checks.check_shapes("nms", scores=(tensors("nms", scores=scores)[0]._type, tuple(count)))
        order = sampan.argsort(scores, descending=True)
        if category_idxs is None:
            places = suppression.nms(boxes[order], threshold=threshold)
        else:
            check.require(
                categories is not None, "categories", categories, "given along with category_idxs", AssertionError
            )
            check.require(
                not 0 <= scores.shape[0] < (top_k or 0), "top_k", top_k, "at most the number of boxes", AssertionError
            )
            ranked, labels = boxes[order], category_idxs[order]
            groups = [sampan.nonzero(labels == label)[:, 0] for label in set(as_ints("nms", "categories", categories))]
            winners = [group[suppression.nms(ranked[group], threshold=threshold)] for group in groups]
            places = sampan.sort(sampan.concat([order[:0], *winners]))
        kept = order[places]
    return kept if top_k is None else kept[:top_k]


@explained
def matrix_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    return_rois_num: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Lowers the scores [N, C, M] of boxes [N, M, 4] that overlap better ones of their class.

    Returns rows of (class, score, box), each image's number of rows, and each row's index among all the boxes.
    """
    out, index, counts = suppression.matrix_nms(
        *tensors("matrix_nms", bboxes=bboxes, scores=scores),
        score_threshold=float(score_threshold),
        nms_top_k=int(nms_top_k),
        keep_top_k=int(keep_top_k),
        post_threshold=float(post_threshold),
        use_gaussian=bool(use_gaussian),
        gaussian_sigma=float(gaussian_sigma),
        background_label=int(background_label),
        normalized=bool(normalized),
    )
    return out, counts if return_rois_num else None, index if return_index else None


@explained
def generate_proposals(
    scores: Tensor,
    bbox_deltas: Tensor,
    img_size: Tensor,
    anchors: Tensor,
    variances: Tensor,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    return_rois_num: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Faster R-CNN's proposals from scores [N, A, H, W] and deltas [N, 4A, H, W]: boxes, scores and counts by image."""
    inputs = tensors(
        "generate_proposals",
        scores=scores,
        bbox_deltas=bbox_deltas,
        img_size=img_size,
        anchors=anchors,
        variances=variances,
    )
    boxes, chances, counts = suppression.generate_proposals(
        *inputs,
        pre_nms_top_n=int(pre_nms_top_n),
        post_nms_top_n=int(post_nms_top_n),
        nms_thresh=float(nms_thresh),
        min_size=float(min_size),
        eta=float(eta),
        pixel_offset=bool(pixel_offset),
    )
    return boxes, chances, counts if return_rois_num else None


@explained
def distribute_fpn_proposals(
    fpn_rois: Tensor,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = False,
    rois_num: Tensor | None = None,
    name: str | None = None,
) -> tuple[list[Tensor], Tensor, list[Tensor]]:
    """Sends each box to a level of a feature pyramid: one up from `refer_level` for each doubling of `refer_scale`.

    Returns each level's boxes, each box's index in their concatenation, and each level's counts by image.
    """
    call, levels = "distribute_fpn_proposals", max_level - min_level + 1
    check = Arguments(call)
    check.require(
        min_level > 0 and 1 < levels < 100,
        "the levels",
        (min_level, max_level),
        "positive, and from 2 to 99 in number",
        AssertionError,
    )
    check.require(
        rois_num is not None, "rois_num", rois_num, "a Tensor of each image's number of boxes", AssertionError
    )
    *found, restore = suppression.distribute_fpn_proposals(
        *tensors(call, fpn_rois=fpn_rois, rois_num=rois_num),
        min_level=int(min_level),
        max_level=int(max_level),
        refer_level=int(refer_level),
        refer_scale=int(refer_scale),
        pixel_offset=bool(pixel_offset),
    )
    return found[:levels], restore, found[levels:]


@explained
def prior_box(
    input: Tensor,
    image: Tensor,
    min_sizes: Any,
    max_sizes: Any = None,
    aspect_ratios: Sequence[float] = [1.0],
    variance: Sequence[float] = [0.1, 0.1, 0.2, 0.2],
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[float] = [0.0, 0.0],
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """SSD's boxes [H, W, count, 4] for each pixel of `input`, as parts of the size of `image`, and their variances."""
    step = floats(steps)
    Arguments("prior_box").require(len(step) == 2, "steps", steps, "(width, height)")
    return anchor_ops.prior_box(
        *tensors("prior_box", input=input, image=image),
        min_sizes=floats(min_sizes),
        max_sizes=floats(max_sizes),
        aspect_ratios=floats(aspect_ratios),
        variances=floats(variance),
        flip=bool(flip),
        clip=bool(clip),
        step_w=step[0],
        step_h=step[1],
        offset=float(offset),
        min_max_aspect_ratios_order=bool(min_max_aspect_ratios_order),
    )


@explained
def box_coder(
    prior_box: Tensor,
    prior_box_var: Tensor | Sequence[float],
    target_box: Tensor,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    name: str | None = None,
) -> Tensor:
    """Encodes targets [N, 4] against priors [M, 4] as shifts and log scales [N, M, 4], or decodes those."""
    check = Arguments("box_coder")
    tensors("box_coder", prior_box=prior_box, target_box=target_box)
    spread: Any = prior_box_var
    is_tensor = isinstance(spread, EngineTensor)
    check.require(
        is_tensor or isinstance(spread, list | tuple), "prior_box_var", spread, "a Tensor or 4 numbers", TypeError
    )
    check.require(is_tensor or len(spread) == 4, "prior_box_var", spread, "a Tensor or 4 numbers", AssertionError)
    return anchor_ops.box_coder(
        prior_box,
        spread if is_tensor else None,
        target_box,
        code_type=code_type,
        box_normalized=bool(box_normalized),
        axis=int(axis),
        variance=() if is_tensor else floats(spread),
    )


@explained
def yolo_box(
    x: Tensor,
    img_size: Tensor,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """Decodes a YOLOv3 head into boxes [N, count, 4] in images of `img_size` (height, width), and class scores."""
    return yolo.yolo_box(
        *tensors("yolo_box", x=x, img_size=img_size),
        anchors=as_ints("yolo_box", "anchors", anchors),
        class_num=int(class_num),
        conf_thresh=float(conf_thresh),
        downsample_ratio=int(downsample_ratio),
        clip_bbox=bool(clip_bbox),
        scale_x_y=float(scale_x_y),
        iou_aware=bool(iou_aware),
        iou_aware_factor=float(iou_aware_factor),
    )


@explained
def yolo_loss(
    x: Tensor,
    gt_box: Tensor,
    gt_label: Tensor,
    anchors: Sequence[int],
    anchor_mask: Sequence[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    gt_score: Tensor | None = None,
    use_label_smooth: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> Tensor:
    """YOLOv3's loss for each image. True boxes are (x, y, width, height) as parts of the image; empty ones pad."""
    call = "yolo_loss"
    tensors(call, x=x, gt_box=gt_box, gt_label=gt_label, **{} if gt_score is None else {"gt_score": gt_score})
    return yolo.yolo_loss(
        x,
        gt_box,
        gt_label,
        gt_score,
        anchors=as_ints(call, "anchors", anchors),
        anchor_mask=as_ints(call, "anchor_mask", anchor_mask),
        class_num=int(class_num),
        ignore_thresh=float(ignore_thresh),
        downsample_ratio=int(downsample_ratio),
        use_label_smooth=bool(use_label_smooth),
        scale_x_y=float(scale_x_y),
    )
