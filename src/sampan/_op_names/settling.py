"""Inputs that stand for attributes, as a ShapeTensor does for `shape`. They are read before the op applies."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sampan._engine.core import errors
from sampan._op_names.rows import Description

# A file may also store an attribute as the names of variables. It gets a slot of its own name after this mark.
NAMED = "@"
_LISTS = frozenset({
    "axes", "dim", "ends", "expand_times", "ksize", "offsets", "out_size", "output_shape", "output_size", "paddings",
    "shape", "starts", "strides",
})  # fmt: skip

_SHAPE = "ShapeTensorList shape*, ShapeTensor shape*"
_BOUNDS = (
    "StartsTensorList starts*, StartsTensor starts*, EndsTensorList ends*, EndsTensor ends*, "
    "StridesTensorList strides*, StridesTensor strides*, StepsTensorList steps*"
)
_SIZE = "Scale scale*, OutSize out_size*, SizeTensor out_size*"
# Each type's slots with their attributes, where * marks a list. Of two for one attribute, the later wins.
_SPELT = {
    "reshape2 reshape": "Shape shape*, ShapeTensor shape*",
    "fill_constant uniform_random gaussian_random randint empty": _SHAPE,
    "slice strided_slice set_value": _BOUNDS,
    "expand_v2": "expand_shapes_tensor shape*, Shape shape*",
    "expand": "expand_times_tensor expand_times*, ExpandTimes expand_times*",
    "tile": "repeat_times_tensor repeat_times*, RepeatTimes repeat_times*",
    "unsqueeze2 unsqueeze": "AxesTensorList axes*, AxesTensor axes*",
    "concat": "AxisTensor axis",
    "split": "AxisTensor axis, SectionsTensorList sections*",
    "gather": "Axis axis",
    "top_k top_k_v2": "K k",
    "one_hot one_hot_v2": "depth_tensor depth",
    "pow": "FactorTensor factor",
    "range": "Start start, End end, Step step",
    "linspace": "Start start, Stop stop, Num num",
    "pad3d pad2d": "Paddings paddings*",
    "roll": "ShiftsTensor shifts*",
    "affine_grid": "OutputShape output_shape*",
    "crop_tensor": "ShapeTensor shape*, Shape shape*, OffsetsTensor offsets*, Offsets offsets*",
    "sequence_mask": "MaxLenTensor maxlen",
    "batch_norm sync_batch_norm": "MomentumTensor momentum",
    **{f"{kind}_interp {kind}_interp_v2": _SIZE for kind in ("nearest", "linear", "bilinear", "trilinear", "bicubic")},
}
_SLOTS = {type_: dict(map(str.split, pairs.split(","))) for types, pairs in _SPELT.items() for type_ in types.split()}


def attribute_slots(description: Description) -> dict[str, str]:
    """The op's slots that stand for attributes and are in use, each with its attribute."""
    inputs = description.inputs
    known = _SLOTS.get(description.type.partition("_grad")[0], {})
    found = {slot: attr for slot, attr in known.items() if inputs.get(slot)}
    for slot, names in inputs.items():
        if slot.startswith(NAMED) and names:
            attr = slot.removeprefix(NAMED)
            found[slot] = attr + "*" * (attr in _LISTS)
    return found


def settled(description: Description, value_of: Callable[[str], Any]) -> Description:
    """The same op with plain attributes, given the array behind each name in those slots."""
    if not (slots := attribute_slots(description)):
        return description
    attrs = dict(description.attrs)
    for slot, attr in slots.items():
        arrays = [np.asarray(value_of(name)) for name in description.inputs[slot]]
        numbers = [number for array in arrays for number in array.reshape(-1).tolist()]
        if not attr.endswith("*") and len(numbers) != 1:
            raise errors.invalid_argument(description.type, f"{slot} must be one number, but has {len(numbers)}.")
        attrs[attr.rstrip("*")] = numbers if attr.endswith("*") else numbers[0]
    inputs = {slot: names for slot, names in description.inputs.items() if slot not in slots}
    if description.type == "range":
        dtype = np.asarray(value_of(description.inputs["Start"][0])).dtype.name
        return Description("known_range", inputs, description.outputs, attrs | {"dtype": dtype})
    return Description(description.type, inputs, description.outputs, attrs)
