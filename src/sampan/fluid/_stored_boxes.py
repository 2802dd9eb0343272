"""Detections in stored models. Paddle 1.x says whose each is by a LoD, and later releases by a tensor of counts."""

from __future__ import annotations

from typing import Any

from sampan._formats import program_desc as stored
from sampan.base._program import Block, Operator, Program
from sampan.fluid import _lod

_COUNTS = {
    "multiclass_nms": "NmsRoisNum", "multiclass_nms2": "NmsRoisNum", "multiclass_nms3": "NmsRoisNum",
    "matrix_nms": "RoisNum",
}  # fmt: skip


_BOXES = dict.fromkeys(("roi_align", "roi_pool", "psroi_pool"), "ROIs") | dict.fromkeys(
    ("multiclass_nms", "multiclass_nms2"), "BBoxes"
)


def _count_boxes(op: Operator) -> None:
    """Tells an op how many of its boxes each image has, if their LoD says."""
    block, boxes = op.block, op.block._var_recursive(op.input(_BOXES[op.type])[0])
    if op.desc._inputs.get("RoisNum") or not (levels := _lod.offsets(boxes)):
        return
    if op.type in _COUNTS and block._var_recursive(op.input("Scores")[0]).ndim == 3:  # an image for each row
        return
    starts, ends, wide, counts = (
        block.create_var(name=f"{op.output('Out')[0]}@{label}", shape=[-1], dtype=dtype, stop_gradient=True)
        for label, dtype in (("starts", "int64"), ("ends", "int64"), ("lengths", "int64"), ("boxes", "int32"))
    )
    steps: Any = (
        ("slice", {"Input": levels[-1]}, starts, {"axes": [0], "starts": [0], "ends": [-1]}),
        ("slice", {"Input": levels[-1]}, ends, {"axes": [0], "starts": [1], "ends": [2**31 - 1]}),
        ("elementwise_sub", {"X": ends, "Y": starts}, wide, {}),
        ("cast", {"X": wide}, counts, {"out_dtype": "int32"}),
    )
    _insert(block, block.ops.index(op), steps)
    op.desc.set_input("RoisNum", [counts.name])
    _lod.share(None, block._var_recursive(op.output("Out")[0]))


def _insert(block: Block, start: int, steps: Any) -> None:
    for at, (type_, inputs, result, attrs) in enumerate(steps, start):
        block._insert_op(at, type_, inputs, {"Out": result}, attrs)


def restore_levels(program: Program) -> None:
    """Gives each op on boxes counts from their LoD, and the results of each suppression a LoD from its counts."""
    for block in program.blocks:
        for op in list(block.ops):
            if op.type in _BOXES:
                _count_boxes(op)
            if op.type not in _COUNTS:
                continue
            out, slot = op.output("Out")[0], _COUNTS[op.type]
            counts, wide, sums, zero = (
                block.create_var(name=f"{out}@{label}", shape=[-1], dtype=dtype, stop_gradient=True)
                for label, dtype in (("counts", "int32"), ("wide", "int64"), ("sums", "int64"), ("zero", "int64"))
            )
            if slot not in op.output_names or not op.output(slot):
                op.desc.set_output(slot, [counts.name])
            offsets = _lod.companion(block, out, 0)
            steps: Any = (
                ("cast", {"X": op.output(slot)}, wide, {"out_dtype": "int64"}),
                ("cumsum", {"X": wide}, sums, {"axis": 0}),
                ("fill_constant", {}, zero, {"shape": [1], "dtype": "int64", "value": 0}),
                ("concat", {"X": [zero, sums]}, offsets, {"axis": 0}),
            )
            _insert(block, block.ops.index(op) + 1, steps)
            for name in (name for each in {"Out", "Index"} & set(op.output_names) for name in op.output(each)):
                block.var(name)._levels = (offsets.name,)


def drop_counts(desc: stored.ProgramDesc) -> None:
    """Spells each suppression as 1.8 does, unless another op needs its counts."""
    ops = [op for block in desc.blocks for op in block.ops]
    read = {name for op in ops for names in op.inputs.values() for name in names}
    for op in ops:
        if op.type in _COUNTS and "RoisNum" not in op.inputs and read.isdisjoint(op.outputs.get(_COUNTS[op.type], ())):
            op.outputs.pop(_COUNTS[op.type], None)
            op.type = op.type.replace("nms3", "nms2")
