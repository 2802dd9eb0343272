"""Priors, the coding of boxes against them, and the suppression of overlapping ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan import tensor
from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.base._variable import Variable
from sampan.fluid import _lod
from sampan.fluid.layers._activations import softmax
from sampan.fluid.layers._calls import constant, layer, legacy, operands
from sampan.fluid.layers._images import _counts
from sampan.fluid.layers._shapes import extent, flatten, reshape, shape
from sampan.fluid.layers._windows import conv2d
from sampan.fluid.layers.tensor import range as counting
from sampan.nn import functional
from sampan.tensor import Tensor
from sampan.tensor._blaming import explained

__all__ = [
    "anchor_generator", "box_clip", "box_coder", "box_decoder_and_assign",
    "collect_fpn_proposals", "density_prior_box", "detection_output",
    "distribute_fpn_proposals", "generate_proposals", "iou_similarity", "matrix_nms", "multi_box_head",
    "multiclass_nms", "polygon_box_transform", "prior_box", "yolo_box",
]  # fmt: skip

_VARIANCE = [0.1, 0.1, 0.2, 0.2]
_NO_STEPS = [0.0, 0.0]
_SQUARE = [1.0]


def _floats(values: Any) -> list[float]:
    return [] if values is None else [float(x) for x in (values if isinstance(values, list | tuple) else [values])]


def divided(counts: Tensor, *results: Any) -> Any:
    """In a Program, gives the results a LoD with so many rows for each image."""
    if isinstance(counts, Variable):
        offsets = tensor.concat([tensor.zeros([1], "int64"), counts.astype("int64").cumsum(0)])
        for result in results:
            result._levels = (offsets.name,)
    return constant(results[0]) if len(results) == 1 else tuple(map(constant, results))


def _owners(rows: Tensor) -> Tensor:
    """The number of the image of each row, by its LoD. Without one, each row is an image, unless it is a box."""
    places = counting(0, shape(rows)[0], 1, "int64")
    if bounds := _lod.offsets(rows):
        return tensor.bucketize(places, bounds[-1][1:-1], right=True)
    return places if rows.ndim > 2 else places * 0


@layer
def prior_box(
    input: Tensor, image: Tensor, min_sizes: Any, max_sizes: Any = None, aspect_ratios: Any = _SQUARE,
    variance: Sequence[float] = _VARIANCE, flip: bool = False, clip: bool = False, steps: Sequence[float] = _NO_STEPS,
    offset: float = 0.5, name: str | None = None, min_max_aspect_ratios_order: bool = False,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """SSD's priors around each place of a feature map, and their variances: [H, W, priors, 4] each."""
    Arguments("prior_box").require(len(steps) == 2, "steps", steps, "a width and a height")
    return legacy(
        "prior_box", {"Input": input, "Image": image}, "Boxes Variances", min_sizes=_floats(min_sizes),
        max_sizes=[size for size in _floats(max_sizes) if size > 0], aspect_ratios=_floats(aspect_ratios),
        variances=_floats(variance), flip=flip, clip=clip, step_w=float(steps[0]), step_h=float(steps[1]),
        offset=offset, min_max_aspect_ratios_order=min_max_aspect_ratios_order,
    )  # fmt: skip


def dense_priors(
    grid: Sequence[int], sides: Sequence[int], densities: Any, fixed_sizes: Any, fixed_ratios: Any, clip: bool,
    steps: Sequence[float], offset: float,
) -> Any:  # fmt: skip
    """The boxes of `density_prior_box`, as an array."""
    (rows, columns), (height, width) = grid, sides
    step = np.array(steps if all(steps) else [width / columns, height / rows])
    cell, around = int(step.mean()), []
    for size, density in zip(fixed_sizes, map(int, densities)):
        shifts = (np.arange(density) + 0.5) * (cell // density) - cell / 2
        for ratio in fixed_ratios:
            w, h = size * math.sqrt(ratio) / 2, size / math.sqrt(ratio) / 2
            around += [[x - w, y - h, x + w, y + h] for y in shifts for x in shifts]
    centres = (np.stack(np.meshgrid(range(columns), range(rows)), -1) + offset) * step
    boxes = (np.tile(centres, 2)[:, :, None] + around) / [width, height, width, height]
    return boxes.clip(*((0, 1) if clip else ([0, 0, -np.inf, -np.inf], [np.inf, np.inf, 1, 1])))


@layer
def density_prior_box(
    input: Tensor, image: Tensor, densities: Any = None, fixed_sizes: Any = None, fixed_ratios: Any = None,
    variance: Sequence[float] = _VARIANCE, clip: bool = False, steps: Sequence[float] = _NO_STEPS, offset: float = 0.5,
    flatten_to_2d: bool = False, name: str | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Priors of each size and ratio, on a grid of that size's density around each place. They lie within the image."""
    call, (rows, columns), (height, width) = "density_prior_box", input.shape[2:], image.shape[2:]
    given = all(isinstance(each, list | tuple) for each in (densities, fixed_sizes, fixed_ratios))
    Arguments(call).require(given, "densities, fixed_sizes and fixed_ratios", None, "lists", TypeError)
    Arguments(call).require(len(densities) == len(fixed_sizes), "densities", densities, "one for each fixed size")
    Arguments(call).require(min(rows, columns, height, width) > 0, "the sides", (input, image), "known")
    amounts = [*densities, *fixed_sizes, *fixed_ratios]
    Arguments(call).require(all(n > 0 for n in amounts), "densities, fixed_sizes and fixed_ratios", amounts, "positive")
    boxes = dense_priors((rows, columns), (height, width), densities, fixed_sizes, fixed_ratios, clip, steps, offset)
    boxes = boxes.reshape(-1, 4) if flatten_to_2d else boxes
    return tensor.to_tensor(boxes, input.dtype), tensor.to_tensor(np.broadcast_to(variance, boxes.shape), input.dtype)


@layer
def anchor_generator(
    input: Tensor, anchor_sizes: Any = None, aspect_ratios: Any = None, variance: Sequence[float] = _VARIANCE,
    stride: Sequence[float] | None = None, offset: float = 0.5, name: str | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Faster R-CNN's anchors around each place of a feature map, and their variances: [H, W, anchors, 4] each."""
    Arguments("anchor_generator").require(len(_floats(stride)) == 2, "stride", stride, "a width and a height")
    lists = {"anchor_sizes": anchor_sizes, "aspect_ratios": aspect_ratios, "variances": variance, "stride": stride}
    attrs = {key: _floats(value) for key, value in lists.items()}
    return legacy("anchor_generator", {"Input": input}, "Anchors Variances", offset=offset, **attrs)


def _ssd_sizes(levels: int, base: float, lowest: int, highest: int) -> tuple[list[float], list[float]]:
    step = (highest - lowest) // (levels - 2)
    percents = range(lowest, highest + 1, step)
    return [base * n / 100 for n in (10, *percents)], [base * n / 100 for n in (20, *[n + step for n in percents])]


@explained
def multi_box_head(
    inputs: Sequence[Tensor], image: Tensor, base_size: int, num_classes: int, aspect_ratios: Any,
    min_ratio: int | None = None, max_ratio: int | None = None, min_sizes: Any = None, max_sizes: Any = None,
    steps: Any = None, step_w: Any = None, step_h: Any = None, offset: float = 0.5,
    variance: Sequence[float] = _VARIANCE, flip: bool = True, clip: bool = False, kernel_size: int = 1, pad: int = 0,
    stride: int = 1, name: str | None = None, min_max_aspect_ratios_order: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """SSD's head on several feature maps: offsets [N, priors, 4], scores [N, priors, classes], priors and variances."""
    check, maps = Arguments("multi_box_head").require, operands("multi_box_head", "inputs", inputs)
    if min_sizes is None or max_sizes is None:
        check(len(maps) > 2 and min_ratio and max_ratio, "min_sizes and max_sizes", None, "given", AssertionError)
        min_sizes, max_sizes = _ssd_sizes(len(maps), base_size, min_ratio or 0, max_ratio or 0)
    widths, heights = (steps or each or [0.0] * len(maps) for each in (step_w, step_h))
    ratios = aspect_ratios or [[]] * len(maps)
    check(len(ratios) == len(widths) == len(heights) == len(maps), "ratios and steps", ratios, "one for each input")
    columns = []
    for x, least, most, ratio, *step in zip(maps, min_sizes, max_sizes, ratios, widths, heights):
        options = variance, flip, clip, step, offset, None, min_max_aspect_ratios_order
        priors, variances = prior_box(x, image, least, most, ratio, *options)
        heads = [
            reshape(conv2d(x, priors.shape[2] * n, kernel_size, stride, pad).transpose([0, 2, 3, 1]), [0, -1, n])
            for n in (4, num_classes)
        ]
        columns.append((*heads, flatten(priors, 3), flatten(variances, 3)))
    moves, scores, priors, variances = map(tensor.concat, zip(*columns), (1, 1, 0, 0))
    return moves, scores, constant(priors), constant(variances)


@layer
def iou_similarity(x: Tensor, y: Tensor, box_normalized: bool = True, name: str | None = None) -> Tensor:
    """Intersection over union, of each box of x with each of y."""
    extra, a, b = 0 if box_normalized else 1, x.unsqueeze(1), y.unsqueeze(0)

    def area(low: Tensor, high: Tensor) -> Tensor:
        sides = (high - low + extra).clip(min=0)
        return sides[..., 0] * sides[..., 1]

    shared = area(tensor.maximum(a[..., :2], b[..., :2]), tensor.minimum(a[..., 2:], b[..., 2:]))
    union = area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared
    return _lod.share(x, constant(shared / (union + 1e-10)))


@layer
def box_coder(
    prior_box: Tensor, prior_box_var: Any, target_box: Tensor, code_type: str = "encode_center_size",
    box_normalized: bool = True, name: str | None = None, axis: int = 0,
) -> Tensor:  # fmt: skip
    """The offsets of each target from each prior or, with "decode_center_size", the boxes that offsets stand for."""
    Arguments("box_coder").choice("code_type", code_type, "encode_center_size", "decode_center_size")
    spreads, listed = (prior_box_var, None) if isinstance(prior_box_var, Tensor) else (None, prior_box_var)
    inputs = {"PriorBox": prior_box, "PriorBoxVar": spreads, "TargetBox": target_box}
    attrs = {"code_type": code_type, "box_normalized": box_normalized, "axis": axis, "variance": _floats(listed)}
    return _lod.share(target_box, legacy("box_coder", inputs, "OutputBox", **attrs))


@layer
def box_decoder_and_assign(
    prior_box: Tensor, prior_box_var: Tensor, target_box: Tensor, box_score: Tensor, box_clip: float,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The box that each class's offsets stand for, and that of the best class after the background."""
    moves, priors = reshape(target_box, [0, -1, 4]) * prior_box_var.flatten()[:4], prior_box.unsqueeze(1)
    sides = priors[..., 2:] - priors[..., :2] + 1
    centres, halves = (
        priors[..., :2] + (moves[..., :2] + 0.5) * sides,
        moves[..., 2:].clip(max=box_clip).exp() * sides / 2,
    )
    boxes = tensor.concat([centres - halves, centres + halves - 1], 2)
    best = functional.one_hot(box_score[:, 1:].argmax(1), box_score.shape[1] - 1).astype(boxes.dtype)
    return constant(flatten(boxes)), constant((boxes[:, 1:] * best.unsqueeze(2)).sum(1))


@layer
def box_clip(input: Tensor, im_info: Tensor, name: str | None = None) -> Tensor:
    """Boxes held within their image as it was before scaling. A row of `im_info` is a height, a width and a scale."""
    return _lod.share(input, constant(clipped_to_images(input, im_info, _owners(input))))


def clipped_to_images(boxes: Tensor, infos: Tensor, owners: Tensor) -> Tensor:
    limits = (infos[:, :2] / infos[:, 2:] + 0.5).floor().flip(1) - 1
    limits = tensor.gather(tensor.concat([limits, limits], 1), owners)
    limits = limits.unsqueeze(list(range(1, boxes.ndim - 1))) if boxes.ndim > 2 else limits
    return tensor.minimum(boxes, limits).clip(min=0)


@layer
def polygon_box_transform(input: Tensor, name: str | None = None) -> Tensor:
    """EAST's geometry: 4 times each pixel's column less the even channels, and 4 times its row less the odd ones."""
    channels, rows, columns = (counting(0, extent(input, axis), 1, input.dtype) for axis in (1, 2, 3))
    return constant(4 * tensor.where(channels[:, None, None] % 2 == 0, columns, rows[:, None]) - input)


@layer
def yolo_box(
    x: Tensor, img_size: Tensor, anchors: Sequence[int], class_num: int, conf_thresh: float, downsample_ratio: int,
    clip_bbox: bool = True, name: str | None = None, scale_x_y: float = 1.0,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The boxes and the scores that an output of YOLOv3 stands for."""
    return legacy(
        "yolo_box", {"X": x, "ImgSize": img_size}, "Boxes Scores", anchors=list(anchors), class_num=class_num,
        conf_thresh=conf_thresh, downsample_ratio=downsample_ratio, clip_bbox=clip_bbox, scale_x_y=scale_x_y,
    )  # fmt: skip


def _suppressed(boxes: Tensor, scores: Tensor, **attrs: Any) -> Any:
    inputs = {"BBoxes": boxes, "Scores": scores, "RoisNum": _counts(boxes) if scores.ndim == 2 else None}
    out, index, counts = legacy("multiclass_nms3", inputs, "Out Index NmsRoisNum", **attrs)
    return divided(counts, out, index)


@layer
def multiclass_nms(
    bboxes: Tensor, scores: Tensor, score_threshold: float, nms_top_k: int, keep_top_k: int, nms_threshold: float = 0.3,
    normalized: bool = True, nms_eta: float = 1.0, background_label: int = 0, name: str | None = None,
) -> Tensor:  # fmt: skip
    """The boxes that survive suppression within their class. A row is a label, a score and a box."""
    return _suppressed(
        bboxes, scores, score_threshold=score_threshold, nms_top_k=nms_top_k, keep_top_k=keep_top_k,
        nms_threshold=nms_threshold, normalized=normalized, nms_eta=nms_eta, background_label=background_label,
    )[0]  # fmt: skip


@layer
def matrix_nms(
    bboxes: Tensor, scores: Tensor, score_threshold: float, post_threshold: float, nms_top_k: int, keep_top_k: int,
    use_gaussian: bool = False, gaussian_sigma: float = 2.0, background_label: int = 0, normalized: bool = True,
    return_index: bool = False, name: str | None = None,
) -> Any:  # fmt: skip
    """`multiclass_nms` that lowers the scores of overlapping boxes in place of dropping them."""
    out, index, counts = legacy(
        "matrix_nms", {"BBoxes": bboxes, "Scores": scores}, "Out Index RoisNum", score_threshold=score_threshold,
        post_threshold=post_threshold, nms_top_k=nms_top_k, keep_top_k=keep_top_k, use_gaussian=use_gaussian,
        gaussian_sigma=gaussian_sigma, background_label=background_label, normalized=normalized,
    )  # fmt: skip
    return divided(counts, out, index) if return_index else divided(counts, out)


@layer
def detection_output(
    loc: Tensor, scores: Tensor, prior_box: Tensor, prior_box_var: Tensor, background_label: int = 0,
    nms_threshold: float = 0.3, nms_top_k: int = 400, keep_top_k: int = 200, score_threshold: float = 0.01,
    nms_eta: float = 1.0, return_index: bool = False,
) -> Any:  # fmt: skip
    """SSD's detections: `multiclass_nms` of the decoded boxes, by the softmax of the scores."""
    found = _suppressed(
        box_coder(prior_box, prior_box_var, loc, "decode_center_size"), softmax(scores).transpose([0, 2, 1]),
        score_threshold=score_threshold, nms_top_k=nms_top_k, keep_top_k=keep_top_k, nms_threshold=nms_threshold,
        nms_eta=nms_eta, background_label=background_label,
    )  # fmt: skip
    return found if return_index else found[0]


@layer
def generate_proposals(
    scores: Tensor, bbox_deltas: Tensor, im_info: Tensor, anchors: Tensor, variances: Tensor, pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000, nms_thresh: float = 0.5, min_size: float = 0.1, eta: float = 1.0,
    name: str | None = None, return_rois_num: bool = False,
) -> Any:  # fmt: skip
    """The best regions of a region proposal network and their scores and, if asked, where each image's end."""
    if min_size > 1:
        raise errors.unimplemented("generate_proposals", "a min_size above 1 is not supported.")
    inputs = {"Scores": scores, "BboxDeltas": bbox_deltas, "ImShape": im_info[:, :2], "Anchors": anchors}
    rois, chances, counts = legacy(
        "generate_proposals_v2", inputs | {"Variances": variances}, "RpnRois RpnRoiProbs RpnRoisNum",
        pre_nms_topN=pre_nms_top_n, post_nms_topN=post_nms_top_n, nms_thresh=nms_thresh, min_size=min_size, eta=eta,
    )  # fmt: skip
    found = divided(counts, rois, chances)
    return (*found, counts.astype("int64").cumsum(0)) if return_rois_num else found


@layer
def distribute_fpn_proposals(
    fpn_rois: Tensor, min_level: int, max_level: int, refer_level: int, refer_scale: int, name: str | None = None
) -> tuple[list[Tensor], Tensor]:
    """The regions of each level of a feature pyramid, by their size, and the indices that undo this sorting."""
    from sampan.vision import ops

    counts = _counts(fpn_rois)
    counts = shape(fpn_rois)[:1] if counts is None else counts
    levels, order, each = ops.distribute_fpn_proposals(
        fpn_rois.detach(), min_level, max_level, refer_level, refer_scale, True, counts
    )
    return [divided(found, rois) for rois, found in zip(levels, each)], _lod.share(None, order)


@layer
def collect_fpn_proposals(
    multi_rois: Sequence[Tensor], multi_scores: Sequence[Tensor], min_level: int, max_level: int, post_nms_top_n: int,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """The `post_nms_top_n` best regions of all the levels and all the images, image by image."""
    levels = operands("collect_fpn_proposals", "multi_rois", multi_rois)[: max_level - min_level + 1]
    rois, owners = best_of_levels(levels, multi_scores[: len(levels)], list(map(_owners, levels)), post_nms_top_n)
    if (counts := _counts(levels[0])) is None:
        return constant(rois)
    return divided(counted_by_image(owners, counts), rois)


def best_of_levels(
    levels: Sequence[Tensor], scores: Sequence[Tensor], owners: Sequence[Tensor], count: int
) -> tuple[Tensor, Tensor]:
    """So many regions, image by image, and the image of each."""
    best = tensor.argsort(tensor.concat(scores).flatten(), descending=True, stable=True)[:count]
    images = tensor.concat(owners)
    best = tensor.gather(best, tensor.argsort(tensor.gather(images, best), stable=True))
    return tensor.gather(tensor.concat(levels), best), tensor.gather(images, best)


def counted_by_image(owners: Tensor, like: Tensor) -> Tensor:
    return tensor.zeros_like(like).index_add(owners, 0, tensor.ones_like(owners, like.dtype))
