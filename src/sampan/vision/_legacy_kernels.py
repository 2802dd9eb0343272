"""The detection entries of `paddle._legacy_C_ops`, through which PaddleDetection reaches these ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan._legacy_C_ops import _attributes
from sampan.vision import _kernels

_VARIANCES = (0.1, 0.1, 0.2, 0.2)


def _named(kernel: Callable[..., Any], inputs: int, **defaults: Any) -> Callable[..., Any]:
    return lambda *given: kernel(*given[:inputs], *_attributes(kernel.__name__, given[inputs:], **defaults))


anchor_generator = _named(
    _kernels.anchor_generator, 1, anchor_sizes=(), aspect_ratios=(), variances=_VARIANCES, stride=(16, 16), offset=0.5
)
box_coder = _named(_kernels.box_coder, 3, code_type="encode_center_size", box_normalized=True, axis=0, variance=())
generate_proposals_v2 = _named(
    _kernels.generate_proposals, 5, pre_nms_topN=6000, post_nms_topN=1000, nms_thresh=0.5, min_size=0.1, eta=1.0,
    pixel_offset=True,
)  # fmt: skip
matrix_nms = _named(
    _kernels.matrix_nms, 2, score_threshold=0.0, nms_top_k=-1, keep_top_k=-1, post_threshold=0.0, use_gaussian=False,
    gaussian_sigma=2.0, background_label=0, normalized=True,
)  # fmt: skip
multiclass_nms3 = _named(
    _kernels.multiclass_nms3, 3, score_threshold=0.0, nms_top_k=-1, keep_top_k=-1, nms_threshold=0.3, normalized=True,
    nms_eta=1.0, background_label=0,
)  # fmt: skip
prior_box = _named(
    _kernels.prior_box, 2, min_sizes=(), max_sizes=(), aspect_ratios=(), variances=_VARIANCES, flip=True, clip=True,
    step_w=0.0, step_h=0.0, offset=0.5, min_max_aspect_ratios_order=False,
)  # fmt: skip
_distribute = _named(
    _kernels.distribute_fpn_proposals, 2, min_level=2, max_level=5, refer_level=4, refer_scale=224, pixel_offset=True
)


def distribute_fpn_proposals(fpn_rois: Any, rois_num: Any, levels: int, counted: int, /, *attributes: Any) -> Any:
    """The two numbers repeat how many levels the attributes give."""
    boxes, counts, restore = _distribute(fpn_rois, rois_num, *attributes)
    return boxes, restore, counts
