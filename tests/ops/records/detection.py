"""Regions, deformable convolution, anchors, suppression and YOLO. tests/oracle/cases/vision.txt has more calls."""

import math
from dataclasses import dataclass

import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import anchors, deformable, overlaps, regions, suppression, yolo

WIDE = (dt.float32, dt.float64)
COUNTS = np.array([3, 2], np.int32)


@dataclass
class Boxes:
    shape: tuple
    low: float = -2

    def draw(self, rng, dtype):
        start = rng.uniform(self.low, 6, (*self.shape[:-1], 2))
        return np.concatenate([start, start + rng.uniform(0.2, 6, start.shape)], -1).astype(dtype.numpy)


def constant(*shape, low=0.1, high=0.9):
    return Numbers(shape, low, high, constant=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def tent(place, extent):
    return np.maximum(1 - abs(np.arange(extent) - place), 0)


def pooled(x, boxes, counts, pool, *, pooled_height, pooled_width, output_channels=None, **_):
    out = np.zeros((len(boxes), output_channels or x.shape[1], pooled_height, pooled_width))
    for region, image in enumerate(np.repeat(x, counts, 0)):
        for place in np.ndindex(pooled_height, pooled_width):
            out[region, :, place[0], place[1]] = pool(
                image, boxes[region, ::-1].reshape(2, 2), np.array(place), out.shape[2:]
            )
    return out


def aligned(*inputs, spatial_scale, sampling_ratio, aligned, **attrs):
    def pool(image, ends, place, bins):
        high, low = ends * spatial_scale - aligned / 2
        size, weights = np.maximum(high - low, 0 if aligned else 1) / bins, []
        for start, step, extent in zip(low + place * size, size, image.shape[1:]):
            count = sampling_ratio if sampling_ratio > 0 else math.ceil(step)
            points = start + (np.arange(count) + 0.5) * step / count
            weights.append(np.mean([tent(np.clip(p, 0, extent - 1), extent) * (-1 <= p <= extent) for p in points], 0))
        return weights[0] @ image @ weights[1]

    return pooled(*inputs, pool, **attrs)


def window(image, first, last):
    (top, left), (bottom, right) = (np.maximum(end, 0).astype(int) for end in (np.floor(first), np.ceil(last)))
    return image[:, top:bottom, left:right]


def largest(*inputs, spatial_scale, **attrs):
    def pool(image, ends, place, bins):
        high, low = np.round(ends * spatial_scale)
        size = (high - low + 1) / bins
        pixels = window(image, low + place * size, low + (place + 1) * size)
        return pixels.max((1, 2)) if pixels.size else 0

    return pooled(*inputs, pool, **attrs)


def sensitive(*inputs, spatial_scale, **attrs):
    def pool(image, ends, place, bins):
        high, low = (np.round(ends) + [[1], [0]]) * spatial_scale
        size, own = (high - low) / bins, image[place[0] * bins[1] + place[1] :: bins[0] * bins[1]]
        pixels = window(own, low + place * size, low + (place + 1) * size)
        return pixels.mean((1, 2)) if pixels.size else 0

    return pooled(*inputs, pool, **attrs)


def deformed(x, offset, filter, mask, *, strides, paddings, dilations, deformable_groups, groups):
    out, (outputs, depth, *taps) = np.zeros((len(x), len(filter), *offset.shape[2:])), filter.shape
    shifts = offset.reshape(len(x), deformable_groups, *taps, 2, *offset.shape[2:])
    for n, c, i, j, row, column in np.ndindex(*x.shape[:2], *taps, *offset.shape[2:]):
        part, own = c * deformable_groups // x.shape[1], np.arange(outputs).reshape(groups, -1)[c // depth]
        place = np.multiply((row, column), strides) + np.multiply((i, j), dilations) - paddings
        down, across = map(tent, place + shifts[n, part, i, j, :, row, column], x.shape[2:])
        gain = 1 if mask is None else mask[n, (part * taps[0] + i) * taps[1] + j, row, column]
        out[n, own, row, column] += filter[own, c % depth, i, j] * (down @ x[n, c] @ across) * gain
    return out


def coded(prior, spread, target, *, code_type, box_normalized, axis, variance):
    spread, extra = np.broadcast_to(variance if spread is None else spread, prior.shape), 1 - box_normalized
    if axis:
        prior, spread = prior[:, None], spread[:, None]
    size = prior[..., 2:] - prior[..., :2] + extra
    if code_type == "encode_center_size":
        low, high = target[:, None, :2], target[:, None, 2:]
        return (
            np.concatenate([((low + high - size) / 2 - prior[:, :2]) / size, np.log((high - low + extra) / size)], -1)
            / spread
        )
    steps = target * spread
    middle, half = prior[..., :2] + (steps[..., :2] + 0.5) * size, np.exp(steps[..., 2:]) * size / 2
    return np.concatenate([middle - half, middle + half - extra], -1)


def iou(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def greedy(boxes, threshold):
    kept = []
    for at, box in enumerate(boxes):
        kept += [at] * all(iou(box, boxes[other]) <= threshold for other in kept)
    return np.array(kept, np.int64)


def guesses(head, anchors, downsample_ratio, scale_x_y):
    """Each prediction's place, channels and box, as parts of the image."""
    cells = np.array(head.shape[:1:-1])
    for kind, row, column in np.ndindex(len(head), *head.shape[2:]):
        codes = head[kind, :, row, column]
        middle = ((column, row) + (sigmoid(codes[:2]) - 0.5) * scale_x_y + 0.5) / cells
        half = np.exp(codes[2:4]) * anchors[kind] / (2 * cells * downsample_ratio)
        yield (kind, row, column), codes, np.concatenate([middle - half, middle + half])


def decoded(x, img_size, *, anchors, class_num, conf_thresh, downsample_ratio, scale_x_y, **_):
    rows, sizes = [], np.reshape(anchors, (-1, 2))
    for head, frame in zip(x.reshape(len(x), len(sizes), -1, *x.shape[2:]), img_size[:, ::-1]):
        for _place, codes, box in guesses(head, sizes, downsample_ratio, scale_x_y):
            ends = np.maximum(box[:2] * frame, 0), np.minimum(box[2:] * frame, frame - 1)
            rows.append(
                np.concatenate([*ends, sigmoid(codes[4]) * sigmoid(codes[5:])]) * (sigmoid(codes[4]) >= conf_thresh)
            )
    return np.split(np.reshape(rows, (len(x), -1, 4 + class_num)), [4], -1)


def lost(x, gt_box, gt_label, gt_score, *, anchors, anchor_mask, class_num, ignore_thresh, downsample_ratio, **attrs):
    def entropy(logit, target):
        return np.sum(np.logaddexp(0, logit) - logit * target)

    losses, sizes, cells = np.zeros(len(x)), np.reshape(anchors, (-1, 2)), np.array(x.shape[:1:-1])
    for n, head in enumerate(x.reshape(len(x), len(anchor_mask), -1, *x.shape[2:])):
        objects, truths = {}, np.concatenate([gt_box[n, :, :2] + side * gt_box[n, :, 2:] for side in (-0.5, 0.5)], 1)
        for box, label, score in zip(gt_box[n], gt_label[n], gt_score[n]):
            pixels = box[2:] * cells * downsample_ratio
            best = np.argmax([iou(np.r_[0, 0, pixels], np.r_[0, 0, size]) for size in sizes])
            if best in anchor_mask:
                kind, (column, row) = anchor_mask.index(best), (box[:2] * cells).astype(int)
                codes, objects[kind, row, column] = head[kind, :, row, column], score
                miss = entropy(codes[:2], box[:2] * cells % 1) + abs(codes[2:4] - np.log(pixels / sizes[best])).sum()
                classes = np.where(np.arange(class_num) == label, 39 / 40, 1 / 40)
                losses[n] += score * ((2 - box[2] * box[3]) * miss + entropy(codes[5:], classes))
        for place, codes, box in guesses(head, sizes[list(anchor_mask)], downsample_ratio, attrs["scale_x_y"]):
            is_background = all(iou(box, truth) <= ignore_thresh for truth in truths)
            losses[n] += (
                objects[place] * entropy(codes[4], 1) if place in objects else is_background * entropy(codes[4], 0)
            )
    return losses


def cut(channels, weights=True):
    """Five regions of 2 x 3 bins in two images of 7 x 9, as `region_bins` would describe them.

    With three channels, each span of columns has one weight for all its pixels.
    """
    rng, parts = np.random.default_rng(channels), [np.array([0, 0, 1, 1, 1])]
    for bins, extent in ((2, 7), (3, 9)):
        spans = np.sort(rng.integers(0, extent + 1, (5, bins, 2)), -1)
        inside = (np.arange(extent) >= spans[..., :1]) & (np.arange(extent) < spans[..., 1:])
        parts += [spans, Given((inside * rng.random(inside.shape))[..., : 1 if bins == channels else None])][
            : 1 + weights
        ]
    return parts


@dataclass
class Given:
    values: np.ndarray

    def draw(self, _, dtype):
        return self.values.astype(dtype.numpy)


def rivals(mode, bound, eta=1.0, extra=0):
    """Groups of 1, 20 and 45 boxes, and padding."""
    sides = Boxes((70, 4), low=2).draw(np.random.default_rng(0), dt.float32).T
    ends = np.repeat([1, 21, 66, 0], [1, 20, 45, 4])
    return Call(
        Given(np.vstack([sides, overlaps.areas(sides, extra)])), ends, mode=mode, extra=extra, bound=bound, eta=eta
    )


def on_numpy(op, *calls, **options):
    return OpCase(op, calls, WIDE, **{"order": 0, "specials": False, "generated": False} | options)


BINS = {"pooled_height": 2, "pooled_width": 3, "spatial_scale": 0.75}
ALIGN = BINS | {"sampling_ratio": -1, "aligned": True}
WINDOW = {"strides": (2, 1), "paddings": (1, 0), "dilations": (1, 2), "deformable_groups": 2, "groups": 2}
CHOICE = {"score_threshold": 0.3, "nms_top_k": 9, "keep_top_k": 12}
VARIANCES = (0.1, 0.1, 0.2, 0.2)
HEAD = {"anchors": (6, 8, 12, 10, 20, 18), "downsample_ratio": 8, "scale_x_y": 1.1}
MATCHING = HEAD | {"anchor_mask": (2, 1), "ignore_thresh": 0.3, "use_label_smooth": True}
TRUTH = (constant(2, 5, 4), Fixed((2, 5), 3, dt.int32), constant(2, 5))

CASES = [
    OpCase(
        overlaps.rivalry,
        [rivals("greedy", 0.75, 0.9), rivals("linear", 2.0, extra=1), rivals("gaussian", 2.0)],
        WIDE,
        specials=False,
    ),
    on_numpy(
        regions.region_bins,
        *[
            Call(
                constant(2, 7, 9, 1), Boxes((5, 4)), COUNTS, call=call, bins=(2, 3), scale=0.5, samples=0, aligned=True
            )
            for call in ("roi_align", "roi_pool")
        ],
    ),
    OpCase(regions.weigh_bins, [Call((2, 7, 9, c), *cut(c)) for c in (3, 149)], WIDE, specials=False),
    OpCase(
        regions.spread_bins, [Call((5, 2, 3, c), *cut(c), constant(2, 7, 9, c)) for c in (3, 149)], WIDE, specials=False
    ),
    OpCase(regions.bin_peaks, [Call((2, 7, 9, c), *cut(c, weights=False)) for c in (3, 37)], WIDE, order=0),
    on_numpy(
        regions.roi_align,
        Call((2, 3, 7, 9), Boxes((5, 4)), COUNTS, **ALIGN),
        Call((2, 3, 7, 9), Boxes((5, 4)), COUNTS, **ALIGN | {"sampling_ratio": 2, "aligned": False}),
        oracle=aligned,
        order=2,
        slack=4,
        rejects=[
            (Call((2, 3, 7, 9), Boxes((4, 4)), COUNTS, **ALIGN), ValueError, r"the 4 boxes, but they are \[3, 2\]")
        ],
    ),
    on_numpy(regions.roi_pool, Call((2, 3, 7, 9), Boxes((5, 4)), COUNTS, **BINS), oracle=largest, order=2),
    on_numpy(
        regions.psroi_pool,
        Call((2, 12, 7, 9), Boxes((5, 4)), COUNTS, **BINS, output_channels=2),
        oracle=sensitive,
        order=2,
    ),
    OpCase(
        deformable.deformable_conv,
        [Call((3, 4, 4, 5), (3, 16, 3, 3), (6, 2, 2, 2), (3, 8, 3, 3), **WINDOW)],
        (dt.float32, dt.float64),
        deformed,
        generated=False,
        specials=False,
        slack=4,
    ),
    on_numpy(
        suppression.nms, *[Call(Boxes((count, 4), low=-20), threshold=0.2) for count in (20, 0, 150)], oracle=greedy
    ),
    on_numpy(
        suppression.multiclass_nms3,
        Call(
            Boxes((2, 20, 4)),
            constant(2, 3, 20),
            None,
            **CHOICE,
            nms_threshold=0.3,
            normalized=True,
            nms_eta=1.0,
            background_label=0,
        ),
    ),
    on_numpy(
        suppression.matrix_nms,
        Call(
            Boxes((2, 20, 4)),
            constant(2, 3, 20),
            **CHOICE,
            post_threshold=0.2,
            use_gaussian=False,
            gaussian_sigma=2.0,
            background_label=0,
            normalized=True,
        ),
    ),
    on_numpy(
        suppression.generate_proposals,
        Call(
            constant(2, 3, 4, 5),
            (2, 12, 4, 5),
            constant(2, 2, low=8, high=12),
            Boxes((4, 5, 3, 4)),
            constant(4, 5, 3, 4),
            pre_nms_top_n=30,
            post_nms_top_n=9,
            nms_thresh=0.5,
            min_size=1.0,
            eta=1.0,
            pixel_offset=False,
        ),
    ),
    on_numpy(
        suppression.distribute_fpn_proposals,
        Call(Boxes((5, 4)), COUNTS, min_level=1, max_level=3, refer_level=2, refer_scale=2, pixel_offset=False),
    ),
    on_numpy(
        anchors.prior_box,
        Call(
            (1, 2, 3, 4),
            (1, 3, 9, 12),
            min_sizes=(2.0,),
            max_sizes=(4.0,),
            aspect_ratios=(2.0,),
            variances=VARIANCES,
            flip=True,
            clip=True,
            step_w=0.0,
            step_h=0.0,
            offset=0.5,
            min_max_aspect_ratios_order=False,
        ),
    ),
    on_numpy(
        anchors.anchor_generator,
        Call(
            (1, 2, 3, 4),
            anchor_sizes=(32.0,),
            aspect_ratios=(0.5, 2.0),
            variances=VARIANCES,
            stride=(8.0, 8.0),
            offset=0.5,
        ),
    ),
    OpCase(
        anchors.box_coder,
        [
            Call(
                Boxes((5, 4)),
                constant(5, 4),
                Boxes((3, 4)),
                code_type="encode_center_size",
                box_normalized=False,
                axis=0,
                variance=(),
            ),
            Call(
                Boxes((5, 4)),
                None,
                (5, 3, 4),
                code_type="decode_center_size",
                box_normalized=True,
                axis=1,
                variance=VARIANCES,
            ),
        ],
        WIDE,
        coded,
        generated=False,
        order=0,
        specials=False,
    ),
    OpCase(
        yolo.yolo_box,
        [
            Call(
                (2, 21, 3, 4),
                Fixed((2, 2), 60, dt.int32, low=30),
                **HEAD,
                class_num=2,
                conf_thresh=0.4,
                clip_bbox=True,
                iou_aware=False,
                iou_aware_factor=0.5,
            )
        ],
        WIDE,
        decoded,
        generated=False,
        order=0,
        specials=False,
    ),
    on_numpy(yolo.yolo_targets, Call((2, 2, 8, 3, 4), *TRUTH, **MATCHING)),
    on_numpy(yolo.yolo_loss, Call((2, 16, 3, 4), *TRUTH, **MATCHING, class_num=3), oracle=lost, order=2),
]
