"""The ops of stored programs on tensor arrays. While a program runs, an array is a tuple of tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sampan import _op_names
from sampan._engine import ops
from sampan._engine.core import errors
from sampan._engine.core.tensor import from_array
from sampan._op_names import Description

_LONGEST = 1 << 24


def _position(call: str, index: Any, limit: int) -> int:
    if index._type.size != 1 or not 0 <= (position := int(index._read().reshape(()))) < limit:
        raise errors.out_of_range(call, f"the position must be from 0 to {limit - 1}, but is {index._read().tolist()}.")
    return position


def _write(attrs: Mapping[str, Any], *, X: Any, I: Any, Array: Any) -> dict[str, Any]:  # noqa: E741
    if attrs.get("leaves_gaps"):
        gap = _position("write_to_array", I, _LONGEST) - len(Array)
        Array = (*Array, *[from_array(np.empty(0, X.dtype.numpy))] * gap)
    position = _position("write_to_array", I, len(Array) + 1)
    return {"Out": (*Array[:position], X, *Array[position + 1 :])}


def _read(_: Mapping[str, Any], *, X: Any, I: Any) -> dict[str, Any]:  # noqa: E741
    return {"Out": ops.copy(X[_position("read_from_array", I, len(X))])}


def _joined(attrs: Mapping[str, Any], *, X: Any) -> dict[str, Any]:
    if not X:
        raise errors.invalid_argument("tensor_array_to_tensor", "the array is empty, so there is nothing to join.")
    axis, stacked = attrs.get("axis", 0), bool(attrs.get("use_stack"))
    axis += (X[0].ndim + stacked) * (axis < 0)
    extents = [x.shape[axis] if axis < x.ndim else 1 for x in X]
    joined = (ops.shapes.stack if stacked else ops.concat)(*X, axis=axis)
    return {"Out": joined, "OutIndex": from_array(np.array(extents, np.int32))}


def _sliced(attrs: Mapping[str, Any], *, Input: Any) -> dict[str, Any]:
    start, end = attrs["starts"][0], attrs["ends"][0]
    if attrs["gives_array"]:
        return {"Out": Input[start:end]}
    if not -len(Input) <= start < len(Input):
        raise errors.out_of_range("slice", f"an array of {len(Input)} tensors has none at {start}.")
    return {"Out": ops.copy(Input[start])}


# A file has no op that makes an array, and spells the last two as it does for tensors.
RUN: dict[str, Callable[..., dict[str, Any]]] = {
    "write_to_array": _write,
    "read_from_array": _read,
    "lod_array_length": lambda _, *, X: {"Out": from_array(np.array([len(X)], np.int64))},
    "tensor_array_to_tensor": _joined,
    "create_array": lambda _: {"Out": ()},
    "assign_array": lambda _, *, X: {"Out": X},
    "slice_array": _sliced,
    "add_array": lambda _, *, X, Y: {"Out": tuple(map(ops.add, X, Y))},
}


def results_of(description: Description, values: Mapping[str, Any]) -> dict[str, Any]:
    """What an op on arrays writes, by name."""
    spelt = Description(description.type.removesuffix("_array"), description.inputs, {}, description.attrs)
    plain = _op_names.settled(spelt, lambda name: values[name]._read())
    results = RUN[description.type](plain.attrs, **{slot: values[names[0]] for slot, names in plain.inputs.items()})
    return {names[0]: results[slot] for slot, names in description.outputs.items() if slot in results}
