"""Checking and normalising arguments. Each function takes the name of the call first, for its error message."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sampan._engine.core import errors
from sampan._engine.core.tensor import Number
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import UNKNOWN, Pending, Shape
from sampan.framework._dtypes import DTypeLike, as_dtype

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "DTypeLike", "Ints", "as_axes", "as_axis", "as_dtype", "as_int", "as_ints", "as_number", "as_shape",
    "as_tensors", "check_choice", "check_tensor", "known_extent", "known_shape",
]  # fmt: skip

Ints: TypeAlias = "int | Sequence[int | Tensor] | Tensor"


def check_tensor(call: str, name: str, value: object) -> None:
    if not isinstance(value, EngineTensor):
        raise errors.invalid_argument(
            call, f"argument '{name}' must be Tensor, but got {type(value).__name__}. Use paddle.to_tensor()."
        )


def known_shape(x: Any) -> Shape:
    """The shape, for arithmetic. In a Program with unknown extents this fails, which puts a `deferrable` call off."""
    for axis in range(x.ndim) if x._type.size == UNKNOWN else ():
        known_extent(x, axis)
    return x._type.shape


def known_extent(x: Any, axis: int) -> int:
    if not isinstance(extent := x._type.shape[axis], Pending) and extent == UNKNOWN:
        raise errors.NotKnownYet(f"axis {axis} of this {x._type} has no extent until the program runs.")
    return extent


def check_choice(call: str, name: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise errors.invalid_argument(call, f"{name} must be one of {list(choices)}, but is {value!r}.")


def as_tensors(call: str, name: str, values: Any) -> tuple[Any, ...]:
    """A list or tuple of at least one tensor."""
    if not isinstance(values, (list, tuple)) or not values:
        got = "an empty one" if isinstance(values, list | tuple) else type(values).__name__
        raise errors.invalid_argument(call, f"argument '{name}' must be a list of Tensors, but got {got}.")
    for value in values:
        if not isinstance(value, EngineTensor):
            check_tensor(call, f"{name}[{[item is value for item in values].index(True)}]", value)
    return tuple(values)


def as_number(call: str, name: str, value: Any) -> Any:
    """A Python number from one, from a NumPy scalar, or from a tensor or array of one element."""
    if type(value) is float or type(value) is int:
        return value
    data = value._numbers() if isinstance(value, EngineTensor) else value
    if isinstance(data, np.ndarray | np.generic) and data.size == 1:
        data = data.item()
    if not isinstance(data, Number | Pending):
        raise errors.invalid_type(call, f"{name} must be a single number, but is {value!r:.80}.")
    return data


def as_int(call: str, name: str, value: Any) -> int:
    if type(value) is int:
        return value
    try:
        number = as_number(call, name, value)
        return number if isinstance(number, Pending) else int(operator.index(number))  # type: ignore[return-value]
    except errors.NotKnownYet:
        raise
    except TypeError:
        raise errors.invalid_type(call, f"{name} must be an integer, but is {value!r:.80}.") from None


def as_ints(call: str, name: str, values: Any) -> Shape:
    """Integers from a sequence, an array or a tensor. A lone integer counts as a sequence of one."""
    if type(values) is int:
        return (values,)
    if not isinstance(values, (list, tuple, range)):
        data = values._numbers() if isinstance(values, EngineTensor) else values
        values = data.tolist() if isinstance(data, np.ndarray) and data.ndim else [values]
    for value in values:
        if type(value) is not int:
            return tuple([as_int(call, f"each entry of {name}", value) for value in values])
    return tuple(values)


def as_shape(call: str, shape: Any) -> Shape:
    """The shape of a new tensor, so with no negative extent."""
    extents = as_ints(call, "shape", shape)
    for extent in extents:
        if extent < 0:
            raise errors.invalid_argument(call, f"no extent may be negative, but the shape is {list(extents)}.")
    return extents


def as_axis(call: str, axis: Any, ndim: int) -> int:
    """An axis counted from 0. A 0-D tensor accepts 0 and -1, which both give 0."""
    if type(axis) is not int:
        axis = as_int(call, "axis", axis)
    rank = ndim or 1
    if not -rank <= axis < rank:
        raise errors.invalid_argument(call, f"axis must be in the range [{-rank}, {rank}), but is {axis}.")
    return axis % rank


def as_axes(call: str, axis: Any, ndim: int) -> Shape:
    """The axes of a reduction, in ascending order. None and [] mean all."""
    if type(axis) is int and -ndim <= axis < ndim:
        return (axis % ndim,)
    if axis is None:
        return tuple(range(ndim))
    given = as_ints(call, "axis", axis)
    axes = sorted({as_axis(call, entry, ndim) for entry in given})
    if len(axes) < len(given):
        raise errors.invalid_argument(call, f"an axis appears twice in {list(given)}.")
    return tuple(axes if axes and ndim else range(ndim))
