"""Detections in stored models. Paddle 1.x says whose each is by a LoD, and later releases by a tensor of counts."""

from __future__ import annotations

from typing import Any

from sampan import tensor
from sampan._engine.core import errors
from sampan._formats import program_desc as stored
from sampan._op_names import Description
from sampan._op_names.stored.detection import _generate_proposals
from sampan.base._program import Operator
from sampan.base._variable import Variable
from sampan.fluid import _lod
from sampan.fluid._files.table import PREFIX, old
from sampan.fluid.layers._boxes import best_of_levels, clipped_to_images, counted_by_image

_SUPPRESSIONS = {
    "multiclass_nms": "NmsRoisNum", "multiclass_nms2": "NmsRoisNum", "multiclass_nms3": "NmsRoisNum",
    "matrix_nms": "RoisNum",
}  # fmt: skip
# By type: the slot of the boxes that it reads, and the slot for their counts.
_READS = {
    **dict.fromkeys(("roi_align", "roi_pool", "psroi_pool"), ("ROIs", "RoisNum")),
    **dict.fromkeys(("multiclass_nms", "multiclass_nms2"), ("BBoxes", "RoisNum")),
    "distribute_fpn_proposals": ("FpnRois", "RoisNum"),
    PREFIX + "box_clip": ("Input", "RoisNum"),
    PREFIX + "collect_fpn_proposals": ("MultiLevelRois", "MultiLevelRoIsNum"),
}
# By type: the slots of the results that have a row for each box, and the slot for their counts.
_GIVES = {
    **{type_: (("Out", "Index"), slot) for type_, slot in _SUPPRESSIONS.items()},
    "distribute_fpn_proposals": (("MultiFpnRois",), "MultiLevelRoIsNum"),
    PREFIX + "collect_fpn_proposals": (("FpnRois",), "RoisNum"),
    PREFIX + "generate_proposals": (("RpnRois", "RpnRoiProbs"), "RpnRoisNum"),
    "generate_proposals_v2": (("RpnRois", "RpnRoiProbs"), "RpnRoisNum"),
}


def _owners(rows: Any, counts: Any) -> Any:
    return tensor.bucketize(tensor.arange(rows.shape[0]), counts.astype("int64").cumsum(0), right=True)


@old("box_clip", "Input ImInfo RoisNum? -> Output", False)
def _(boxes: Any, infos: Any, counts: Any) -> Any:
    if counts is None:  # then each row is an image, unless it is a box
        return clipped_to_images(boxes, infos, tensor.arange(boxes.shape[0]) * int(boxes.ndim > 2))
    return clipped_to_images(boxes, infos, _owners(boxes, counts))


@old("collect_fpn_proposals", "MultiLevelRois* MultiLevelScores* MultiLevelRoIsNum* -> FpnRois RoisNum", False)
def _(*operands: Any, post_nms_topN: int) -> Any:
    levels, scores, counts = (operands[len(operands) // 3 * at :][: len(operands) // 3] for at in range(3))
    rois, owners = best_of_levels(levels, scores, list(map(_owners, levels, counts)), post_nms_topN)
    return rois, counted_by_image(owners, counts[0])


@old(
    "generate_proposals", "Scores BboxDeltas ImInfo Anchors Variances -> RpnRois RpnRoiProbs RpnRoisNum RpnRoisLod",
    False,
)  # fmt: skip
def _(
    scores: Any, deltas: Any, infos: Any, priors: Any, spreads: Any, *, pre_nms_topN: int, post_nms_topN: int,
    nms_thresh: float, min_size: float, eta: float,
) -> Any:  # fmt: skip
    if min_size > 1:
        raise errors.unimplemented("generate_proposals", "a min_size above 1 is not supported.")
    rois, chances, counts = _generate_proposals(
        scores, deltas, infos[:, :2], priors, spreads, pre_nms_topN=pre_nms_topN, post_nms_topN=post_nms_topN,
        nms_thresh=nms_thresh, min_size=min_size, eta=eta, pixel_offset=True,
    )  # fmt: skip
    return rois, chances, counts, counts.astype("int64").cumsum(0)


def _new_counts(op: Operator, label: str) -> Variable:
    name = f"{op.output_arg_names[0]}@{len(op.block.ops)}@{label}"
    return op.block.create_var(name=name, shape=[-1], dtype="int32", stop_gradient=True)


def lengths_before(op: Operator, rows: Variable) -> str:
    """Adds an op before this one, and names its result: how many rows each sequence, or image, has."""
    counts, offsets = _new_counts(op, "lengths").name, [x.name for x in _lod.offsets(rows)[-1:]]
    inputs = {"X": [rows.name]} | ({"Offsets": offsets} if offsets else {})
    op.block._add(Description(PREFIX + "counts", inputs, {"Out": [counts]}), op.idx)
    return counts


def _count_operands(op: Operator) -> None:
    """Tells an op how many of its boxes each image has, if their LoD says."""
    (source, slot), find = _READS[op.type], op.block._var_recursive
    boxes = list(map(find, op.input(source)))
    if op.type in _SUPPRESSIONS and find(op.input("Scores")[0]).ndim == 3:  # an image for each row
        return
    # The loader lets the boxes stand in for counts that an op cannot do without.
    given = op.desc._inputs.get(slot)
    if given == op.input(source) or (not given and boxes[0].lod_level):
        op.desc.set_input(slot, [lengths_before(op, rows) for rows in boxes])
    for name in op.output_arg_names:
        _lod.share(boxes[0] if op.type == PREFIX + "box_clip" else None, op.block._find_var_recursive(name))


def _divide_results(op: Operator) -> None:
    """Gives the boxes that an op finds a LoD, from their counts."""
    (slots, counting), block, outputs = _GIVES[op.type], op.block, op.desc._outputs
    groups = list(zip(*[outputs[slot] for slot in slots if outputs.get(slot)]))
    if not outputs.get(counting):
        op.desc.set_output(counting, [_new_counts(op, f"counts{at}").name for at in range(len(groups))])
    for results, counts in zip(groups, op.output(counting)):
        offsets = _lod.companion(block, results[0], 0).name
        block._add(Description(PREFIX + "offsets", {"X": [counts]}, {"Out": [offsets]}), op.idx + 1)
        for name in results:
            block._var_recursive(name)._levels = (offsets,)


def restore_levels(op: Operator) -> None:
    """For an op of a program that has just been loaded. It leaves any that is not on boxes."""
    if op.type in _READS:
        _count_operands(op)
    if op.type in _GIVES:
        _divide_results(op)


def drop_counts(desc: stored.ProgramDesc) -> None:
    """Spells each suppression as 1.8 does, unless another op needs its counts."""
    ops = [op for block in desc.blocks for op in block.ops]
    read = {name for op in ops for names in op.inputs.values() for name in names}
    for op in ops:
        slot = _SUPPRESSIONS.get(op.type)
        if slot and "RoisNum" not in op.inputs and read.isdisjoint(op.outputs.get(slot, ())):
            op.outputs.pop(slot, None)
            op.type = op.type.replace("nms3", "nms2")
