"""What the ops of a Program compute. Most are in the table of op names; those that only a Program has are here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sampan import _op_names
from sampan._engine.core import dtypes
from sampan._engine.core.tensor import from_array
from sampan._engine.core.types import TensorType
from sampan._op_names import EMPTY, Description
from sampan._op_names.rows import dtype_of
from sampan.base import _arrays
from sampan.base._desc import names_in

# Sources have no inputs, and Python gives their one output: given values, a random key, or what a function returns.
VALUES, KEY, LIVE = "assign_value", "seed", "py_value"
SOURCES = frozenset({VALUES, KEY, LIVE})
# Python runs these: control flow, and deferred calls. The gradient of each, to any order, has "_grad" added.
# ON_ARRAY wraps an op on tensor arrays, and only its gradient is found in a Program.
IF, WHILE, CALL, PYLAYER, ON_ARRAY = CONTROLS = "if", "while", "py_call", "pylayer", "on_array"
# A stored program marks its inputs and outputs with ops, which a run passes over.
FEED, FETCH = ENDS = "feed", "fetch"
VERBATIM = "verbatim:"  # before the type of an op that the exporter is to write just as it is spelt


def is_control(type_: str) -> bool:
    return type_.partition("_grad")[0] in CONTROLS


def is_known(type_: str) -> bool:
    return type_ in (*SOURCES, *ENDS, *_arrays.RUN) or is_control(type_) or _op_names.is_known(type_)


def given_values(attrs: Mapping[str, Any]) -> Any:
    """The tensor of an assign_value op. Older programs name the list after its dtype, as in fp32_values."""
    values: Any = next((value for name, value in attrs.items() if name.endswith("values") and np.size(value)), [])
    return from_array(np.array(values, dtype_of(attrs["dtype"]).numpy).reshape(attrs["shape"]))


def results_of(description: Description, tensors: Mapping[str, Any], symbolic: bool = True) -> dict[str, Any]:
    """Applies an op of the table to tensors by name. Returns what it writes, likewise."""
    inputs = {
        slot: [None if name == EMPTY else tensors[name] for name in names] for slot, names in description.inputs.items()
    }
    results = _op_names.perform(description, inputs, symbolic=symbolic)
    return {
        name: tensor
        for slot, names in description.outputs.items()
        for name, tensor in zip(names, results.get(slot, ()))
        if name != EMPTY and tensor is not None
    }


def types_of(description: Description, tensors: Mapping[str, Any]) -> dict[str, TensorType]:
    """The types of the outputs, as far as the description tells them."""
    if description.type == VALUES:
        return dict.fromkeys(names_in(description.outputs), given_values(description.attrs)._type.abstract())
    if description.type == KEY:
        return dict.fromkeys(names_in(description.outputs), TensorType((2,), dtypes.int64))
    if description.type in (LIVE, *ENDS, *_arrays.RUN) or is_control(description.type):
        return {}
    if _op_names.attribute_slots(description) and description.type != "range":
        return {}
    return {name: tensor._type.abstract() for name, tensor in results_of(description, tensors).items()}
