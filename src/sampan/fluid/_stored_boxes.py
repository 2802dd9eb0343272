"""Detections in stored models. Paddle 1.x says whose each is by a LoD, and later releases by a tensor of counts."""

from __future__ import annotations

from typing import Any

from sampan._formats import program_desc as stored
from sampan.base._program import Program
from sampan.fluid import _lod

_COUNTS = {
    "multiclass_nms": "NmsRoisNum", "multiclass_nms2": "NmsRoisNum", "multiclass_nms3": "NmsRoisNum",
    "matrix_nms": "RoisNum",
}  # fmt: skip


def restore_levels(program: Program) -> None:
    """Gives the results of each suppression their LoD, from counts that the op is made to give."""
    for block in program.blocks:
        for op in [op for op in block.ops if op.type in _COUNTS]:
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
            for at, (type_, inputs, result, attrs) in enumerate(steps, block.ops.index(op) + 1):
                block._insert_op(at, type_, inputs, {"Out": result}, attrs)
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
