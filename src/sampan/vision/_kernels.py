"""The detection entries of `paddle._C_ops`: every argument by position, and every output returned."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core.op import Op, parameters
from sampan._engine.ops import anchors, deformable, regions, suppression, yolo
from sampan.tensor._arguments import check_tensor
from sampan.vision._boxes import floats

_OPTIONAL = ("rois_num", "boxes_num", "prior_box_var", "gt_score", "mask")
_INTEGERS = ("anchors", "anchor_mask", "strides", "paddings", "dilations")


def _kernel(op: Op, hints: int = 0) -> Callable[..., Any]:
    """The ops take their inputs and attributes in Paddle's order. Up to `hints` more arguments only tune its kernel."""
    definition: Any = op.body or op.infer_rule
    inputs, attributes = parameters(definition)
    names = inputs + attributes

    def kernel(*arguments: Any) -> Any:
        is_whole = 0 <= len(arguments) - len(names) <= hints
        Arguments(op.name).require(is_whole, "the number of arguments", len(arguments), f"one each for {names}")
        for name, value in zip(inputs, arguments):
            if value is not None or name not in _OPTIONAL:
                check_tensor(op.name, name, value)
        attrs = {
            name: (tuple(value) if name in _INTEGERS else floats(value)) if isinstance(value, list | tuple) else value
            for name, value in zip(attributes, arguments[len(inputs) :])
        }
        return op(*arguments[: len(inputs)], **attrs)

    kernel.__name__, kernel.__doc__ = op.name, op.__doc__
    return kernel


anchor_generator, box_coder, prior_box = map(_kernel, (anchors.anchor_generator, anchors.box_coder, anchors.prior_box))
psroi_pool, roi_align, roi_pool = map(_kernel, (regions.psroi_pool, regions.roi_align, regions.roi_pool))
matrix_nms, multiclass_nms3, nms = map(_kernel, (suppression.matrix_nms, suppression.multiclass_nms3, suppression.nms))
generate_proposals, _distribute = map(_kernel, (suppression.generate_proposals, suppression.distribute_fpn_proposals))
yolo_box, yolo_loss = map(_kernel, (yolo.yolo_box, yolo.yolo_loss))
deformable_conv = _kernel(deformable.deformable_conv, hints=1)


def distribute_fpn_proposals(*arguments: Any) -> tuple[Any, ...]:
    """Each level's boxes, each level's counts by image, and where each box has gone."""
    *found, restore = _distribute(*arguments)
    return found[: len(found) // 2], found[len(found) // 2 :], restore
