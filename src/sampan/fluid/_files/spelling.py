"""Respells an exported program for Paddle 1.8, which has no 0-D tensors and lacks some of Paddle 2's ops.

The meaning never changes. An op that has no older spelling stays, and then only later releases can read the file.
"""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sampan._engine.core import dtypes
from sampan._formats.program_desc import Attr, AttrType, BlockDesc, OpDesc, ProgramDesc, VarDesc
from sampan._op_names.rows import CODES
from sampan.fluid._files.boxes import drop_counts

_BOOL, _INT = CODES[dtypes.bool_], CODES[dtypes.int32]
_MIRRORS = {"less_than": "greater_than", "less_equal": "greater_equal", "equal": "equal", "not_equal": "not_equal"}
_NOT_ON_BOOLEANS = "reshape2 slice squeeze2 unsqueeze2 transpose2 gather concat stack split shape".split()  # noqa: SIM905
# Attributes that Paddle 1.8 would pass over, with what it takes them to be.
_ASSUMED: dict[str, dict[str, Any]] = {
    "affine_grid": {"align_corners": True},
    "gather": {"axis": 0},
    "grid_sampler": {"mode": "bilinear", "padding_mode": "zeros", "align_corners": True},
    "roi_align": {"aligned": False},
    "softplus": {"beta": 1.0, "threshold": 20.0},
    "yolo_box": {"iou_aware": False},
    **{type_: {"flatten": False} for type_ in ("arg_max", "arg_min", "cumsum")},
    **{type_: {"data_format": "NCHW"} for type_ in ("pixel_shuffle", "prelu", "temporal_shift")},
}
_LAST = 2**31 - 1
# Besides the elementwise ops, reductions and comparisons, these mean the same whether a number has shape [] or [1].
_INDIFFERENT = frozenset(
    """fill_constant assign_value reshape2 slice squeeze2 unsqueeze2 stack range cast scale assign conditional_block
    select_input while where sqrt rsqrt square abs exp log floor ceil pow clip tanh sigmoid relu sign arg_max arg_min
    fetch expand_v2 write_to_array read_from_array""".split()  # noqa: SIM905
)


def _ints(values: Any) -> Attr:
    return Attr(AttrType.INTS, list(values))


def _product(x: str, y: str, out: list[str]) -> OpDesc:
    return OpDesc("elementwise_mul", {"X": [x], "Y": [y]}, {"Out": out}, {"axis": Attr(AttrType.INT, -1)})


def _operands(op: OpDesc) -> list[str]:
    slots = (*op.inputs.items(), *op.outputs.items())
    return [name for slot, names in slots if slot != "XShape" for name in names]


class _Speller:
    def __init__(self, desc: ProgramDesc) -> None:
        self.desc, self.vars = desc, {var.name: var for block in desc.blocks for var in block.vars}

    def shape(self, op: OpDesc, slot: str) -> list[int]:
        return self.vars[(op.inputs.get(slot) or op.outputs[slot])[0]].shape

    def fresh(self, block: BlockDesc, like: str, **changes: Any) -> str:
        name = f"{like}@{len(self.vars)}"
        self.vars[name] = replace(self.vars[like], name=name, persistable=False, need_check_feed=False, **changes)
        block.vars.append(self.vars[name])
        return name

    def widen_numbers(self) -> None:
        """Gives every 0-D variable shape [1], unless some op would notice."""

        def is_number(var: VarDesc) -> bool:
            return var.dtype is not None and not var.shape

        touching = [
            op
            for block in self.desc.blocks
            for op in block.ops
            if any(is_number(self.vars[name]) for name in _operands(op))
        ]
        families = ("elementwise_", "reduce_", "logical_", *_MIRRORS)
        if not all(op.type in _INDIFFERENT or op.type.startswith(families) for op in touching):
            return
        for op in touching:
            if op.type == "unsqueeze2" and not self.shape(op, "X"):
                op.type, op.attrs = "reshape2", {"shape": _ints(self.shape(op, "Out"))}
            elif op.type == "stack":
                op.type, op.outputs, op.attrs = "concat", {"Out": op.outputs["Y"]}, {"axis": Attr(AttrType.INT, 0)}
            elif op.values().get("shape") == [] and len(op.inputs) <= (op.type == "reshape2"):
                op.attrs["shape"] = op.attrs["shape"]._replace(value=[1])
        for var in filter(is_number, list(self.vars.values())):
            var.shape = [1]

    def rename(self, op: OpDesc) -> None:
        given = op.values()
        if op.type == "matmul_v2":
            x, y = self.shape(op, "X"), self.shape(op, "Y")
            if min(len(x), len(y)) == 2 or (len(x) > 2 and x[:-2] == y[:-2]):
                op.type, op.attrs = "matmul", {f"transpose_{s.upper()}": op.attrs[f"trans_{s}"] for s in "xy"}
                op.attrs["alpha"] = Attr(AttrType.FLOAT, 1.0)
        elif op.type.startswith("reduce_") and len(given.get("dim", ())) == len(self.shape(op, "X")):
            op.attrs["reduce_all"] = Attr(AttrType.BOOLEAN, True)
        elif (
            op.type in _MIRRORS
            and set(self.shape(op, "X")) <= {1}
            and len(self.shape(op, "X")) <= len(self.shape(op, "Y"))
        ):
            op.type, op.inputs = _MIRRORS[op.type], {"X": op.inputs["Y"], "Y": op.inputs["X"]}
        elif op.type == "slice" and len(op.inputs) == 1:
            spans = zip(given["axes"], given["starts"], given["ends"])
            dropped = given.get("decrease_axis", ())
            op.attrs["ends"] = _ints(_LAST if axis in dropped and start == -1 else end for axis, start, end in spans)
        elif op.type.endswith("d_transpose") and any(given["output_padding"]) and given["data_format"] == "NCHW":
            if min(extents := self.shape(op, "Output")[2:]) > 0:
                op.attrs |= {"output_padding": _ints([]), "output_size": _ints(extents)}
        elif op.type == "flip":
            op.type = "reverse"
        elif op.type == "silu":
            op.type, op.attrs = "swish", {"beta": Attr(AttrType.FLOAT, 1.0)}
        elif op.type == "tile" and len(op.inputs) == 1 and len(given["repeat_times"]) == len(self.shape(op, "X")):
            op.type, op.attrs = "expand", {"expand_times": op.attrs["repeat_times"]}
        elif op.type == "top_k_v2" and given["largest"] and given["axis"] in (-1, len(self.shape(op, "X")) - 1):
            op.type, op.attrs = "top_k", {"k": op.attrs["k"]}
        elif op.type in ("bilinear_interp_v2", "nearest_interp_v2") and not given["scale"] and "Scale" not in op.inputs:
            op.type, op.attrs["scale"] = op.type.removesuffix("_v2"), Attr(AttrType.FLOAT, 0.0)
        op.attrs = {name: attr for name, attr in op.attrs.items() if attr.type <= AttrType.LONGS or attr.value != []}

    def is_misread(self, op: OpDesc) -> bool:
        given = op.values()
        if op.type.startswith("reduce_"):  # its kernels do nothing beyond four axes
            return len(self.shape(op, "X")) > 4 and not given["reduce_all"]
        differs = any(given.get(name, value) != value for name, value in _ASSUMED.get(op.type, {}).items())
        return differs or any(given.get("output_padding", ()))

    def expansion(self, block: BlockDesc, op: OpDesc) -> Iterator[OpDesc]:
        """A product with ones."""
        (out,), extents = op.outputs["Out"], op.inputs.get("expand_shapes_tensor")
        shape = [extent if extents or extent >= 0 else 1 for extent in op.values()["shape"]]
        ones, dtype = self.fresh(block, out, shape=shape), Attr(AttrType.INT, self.vars[out].dtype)
        attrs = {"shape": Attr(AttrType.LONGS, shape), "dtype": dtype, "value": Attr(AttrType.FLOAT, 1.0)}
        sizes = [self.fresh(block, extent) for extent in extents or ()]  # -1 keeps an extent, as 1 does here
        yield from (OpDesc("abs", {"X": [extent]}, {"Out": [size]}) for extent, size in zip(extents or (), sizes))
        yield OpDesc("fill_constant", {"ShapeTensorList": sizes} if sizes else {}, {"Out": [ones]}, attrs)
        yield _product(ones, op.inputs["X"][0], [out])

    def broadcast(self, block: BlockDesc, op: OpDesc) -> Iterator[OpDesc]:
        """Gives both operands of a comparison the result's shape. Paddle 1.8 would broadcast some wrongly."""
        (x,), (y,), (out,) = op.inputs["X"], op.inputs["Y"], op.outputs["Out"]
        for slot, own, other in (("X", x, y), ("Y", y, x)):
            ones, op.inputs[slot] = self.fresh(block, other), [self.fresh(block, own, shape=self.vars[out].shape)]
            yield OpDesc("fill_any_like", {"X": [other]}, {"Out": [ones]}, {"value": Attr(AttrType.FLOAT, 1.0)})
            yield _product(own, ones, op.inputs[slot])

    def remainder(self, block: BlockDesc, op: OpDesc) -> Iterator[OpDesc]:
        """Paddle 1.8 gives an integer remainder the dividend's sign. That of remainder + divisor has the divisor's."""
        (y,), (out,) = op.inputs["Y"], op.outputs["Out"]
        signed, moved = self.fresh(block, out), self.fresh(block, out)
        yield replace(op, outputs={"Out": [signed]})
        yield replace(op, type="elementwise_add", inputs={"X": [signed], "Y": [y]}, outputs={"Out": [moved]})
        op.inputs = {"X": [moved], "Y": [y]}

    def respelt(self, block: BlockDesc, op: OpDesc) -> Iterator[OpDesc]:
        def cast(source: str, target: str) -> OpDesc:
            types = [Attr(AttrType.INT, self.vars[name].dtype) for name in (source, target)]
            return OpDesc("cast", {"X": [source]}, {"Out": [target]}, dict(zip(("in_dtype", "out_dtype"), types)))

        def as_integers(slots: dict[str, list[str]]) -> list[tuple[str, str]]:
            chosen = {name: None for names in slots.values() for name in names if self.vars[name].dtype == _BOOL}
            twins = {name: self.fresh(block, name, dtype=_INT) for name in chosen}
            slots.update({slot: [twins.get(name, name) for name in names] for slot, names in slots.items()})
            return list(twins.items())

        self.rename(op)
        if op.type in (*_MIRRORS, *_MIRRORS.values()) and self.vars[op.inputs["X"][0]].dtype != _BOOL:
            x, y = self.shape(op, "X"), self.shape(op, "Y")
            yield from () if x == y or (set(y) <= {1} and len(y) <= len(x)) else self.broadcast(block, op)
        if op.type == "elementwise_mod" and self.vars[op.outputs["Out"][0]].dtype in (_INT, CODES[dtypes.int64]):
            yield from self.remainder(block, op)
        expands, after = op.type == "expand_v2" and "Shape" not in op.inputs, []
        if expands or op.type in _NOT_ON_BOOLEANS:
            yield from (cast(name, twin) for name, twin in as_integers(op.inputs))
            kept = {slot: op.outputs.pop(slot) for slot in ["XShape"] if slot in op.outputs}
            after = [cast(twin, name) for name, twin in as_integers(op.outputs)]
            op.outputs |= kept
        yield from self.expansion(block, op) if expands else [op]
        yield from after


def for_1_8(desc: ProgramDesc) -> ProgramDesc:
    speller = _Speller(copy.deepcopy(desc))
    speller.widen_numbers()
    drop_counts(speller.desc)
    for block in speller.desc.blocks:
        block.ops = [new for op in block.ops for new in speller.respelt(block, op)]
    if misread := sorted({op.type for block in speller.desc.blocks for op in block.ops if speller.is_misread(op)}):
        warnings.warn(
            f"save_inference_model: Paddle 1.8 would run {', '.join(misread)} of this model wrongly. Sampan and later "
            "releases of Paddle run it as it is.",
            stacklevel=3,
        )
    return speller.desc
