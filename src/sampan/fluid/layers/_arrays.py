"""Tensor arrays: in a Program, variables that hold any number of tensors, and in dygraph plain lists."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sampan import tensor
from sampan._checks import Arguments
from sampan._engine.core import dtypes
from sampan._engine.core.types import UNKNOWN, TensorType
from sampan._op_names import Description
from sampan.base._builder import builder, current_block
from sampan.base._deferred import merged
from sampan.base._program import Block
from sampan.base._variable import Variable
from sampan.fluid import _lod
from sampan.fluid._mode import SWITCH
from sampan.fluid.layers._calls import layer, operand
from sampan.framework._dtypes import as_dtype
from sampan.framework._mode import in_dynamic_mode
from sampan.tensor import Tensor
from sampan.tensor.array import _tensor_array_to_tensor
from sampan.utils import unique_name

__all__ = ["array_length", "array_read", "array_write", "create_array"]

_POSITION = TensorType((1,), dtypes.int64)


def _declared(block: Block, dtype: Any, index: int | None = None) -> Variable:
    array = Variable(block, name=unique_name.generate("array@"), dtype=dtype, stop_gradient=not dtype.inexact)
    array._is_array, array._levels = True, ()
    block._add(Description("create_array", {}, {"Out": [array.name]}), index)
    return array


def _checked(call: str, array: Any) -> Variable:
    if isinstance(array, list):
        raise TypeError(f"{call}: the array is a list, as one is that was made before any Program began. {SWITCH}")
    Arguments(call).require(getattr(array, "_is_array", False), "array", array, "what create_array gave", TypeError)
    return builder.variable(array)


def _index(call: str, i: Tensor) -> Variable:
    ok = i.dtype in dtypes.INDICES and i._type.size in (1, UNKNOWN)
    Arguments(call).require(ok, "i", i, "an integer Variable of one element", TypeError)
    return builder.variable(i)


def _add(type_: str, inputs: Mapping[str, Variable], results: Mapping[str, TensorType], **attrs: Any) -> list[Variable]:
    made = {slot: builder.temporary(type_, each) for slot, each in results.items()}
    slots = [{slot: [x.name] for slot, x in group.items()} for group in (inputs, made)]
    current_block()._add(Description(type_, slots[0], slots[1], attrs))
    for result in made.values():
        result._levels = ()
    return list(made.values())


def offsets(array: Variable) -> list[Variable]:
    """The arrays that hold the LoD of each tensor, one for each level."""
    return [array.block.var(name) for name in vars(array).get("_offsets", ())]


def create_array(dtype: Any) -> Any:
    """An empty array."""
    return [] if in_dynamic_mode() else _declared(current_block(), as_dtype("create_array", dtype))


def _write(x: Variable, i: Variable, array: Variable) -> None:
    known = array._type.shape is not None and array._type.ndim == x.ndim
    array._type = merged([x._type, array._type]) if known else x._type
    array.stop_gradient = not x.dtype.inexact
    inputs = {"X": [x.name], "I": [i.name], "Array": [array.name]}
    current_block()._add(Description("write_to_array", inputs, {"Out": [array.name]}, {"leaves_gaps": True}))


def array_write(x: Tensor, i: Tensor, array: Any = None) -> Any:
    """Stores x at position i of the array, by default a new one, and returns the array."""
    x, i = operand("array_write", "x", x), operand("array_write", "i", i)
    if in_dynamic_mode():
        return tensor.array_write(tensor.assign(x), i, array)
    array = _checked("array_write", create_array(x.dtype) if array is None else array)
    x, i = builder.variable(x), _index("array_write", i)
    levels, home = _lod.offsets(x), array.block
    while len(offsets(array)) < len(levels):
        start = next(at for at, op in enumerate(home.ops) if array.name in op.output_arg_names)
        vars(array)["_offsets"] = (*vars(array).get("_offsets", ()), _declared(home, dtypes.int64, start).name)
    for value, target in [(x, array), *zip(levels[::-1], offsets(array)[::-1])]:
        _write(value, i, target)
    return array


@layer
def array_read(array: Any, i: Tensor) -> Tensor:
    """The tensor at position i."""
    if in_dynamic_mode():
        return tensor.array_read(array, i)
    array, i = _checked("array_read", array), _index("array_read", i)
    result, *levels = [_add("read_from_array", {"X": x, "I": i}, {"Out": x._type})[0] for x in (array, *offsets(array))]
    result._levels = tuple(level.name for level in levels)
    return result


def array_length(array: Any) -> Any:
    """The number of tensors: in a Program an int64 variable, and in dygraph an integer."""
    if in_dynamic_mode():
        return tensor.array_length(array)
    return _add("lod_array_length", {"X": _checked("array_length", array)}, {"Out": _POSITION})[0]


def joined(array: Any, axis: int, stacked: bool) -> tuple[Tensor, Tensor]:
    """The tensors concatenated or stacked, and the extent of each along the axis."""
    if isinstance(array, list):
        return _tensor_array_to_tensor(array, axis, stacked)
    array, shape = _checked(call := "tensor_array_to_tensor", array), list(array.shape)
    rank = len(shape) + stacked
    Arguments(call).require(-rank <= axis < rank, "axis", axis, f"an axis of the tensors, which are {array._type}")
    shape[axis % rank : axis % rank + 1 - stacked] = [UNKNOWN]
    types = {"Out": TensorType(tuple(shape), array.dtype), "OutIndex": TensorType((UNKNOWN,), dtypes.int32)}
    out, extents = _add(call, {"X": array}, types, axis=axis, use_stack=stacked)
    return out, extents


def assign(source: Variable, target: Variable | None) -> Variable:
    """Makes one array, by default a new one, hold the tensors of another."""
    target = _checked("assign", create_array(source.dtype) if target is None else target)
    if offsets(source):
        raise NotImplementedError("assign: an array of sequences cannot be copied. Write its tensors one by one.")
    target._type = source._type
    current_block()._add(Description("assign_array", {"X": [source.name]}, {"Out": [target.name]}))
    return target
