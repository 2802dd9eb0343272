"""Arrays of tensors, which are plain lists."""

from __future__ import annotations

import typing as _typing

from sampan._engine.core import errors as _errors
from sampan._engine.core.tensor import Tensor as _EngineTensor
from sampan.framework._mode import static_builder as _static_builder
from sampan.tensor import _arguments, _conversion, _joining

if _typing.TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["array_length", "array_read", "array_write", "create_array"]


def _checked(call: str, array: _typing.Any) -> list[Tensor]:
    if not isinstance(array, list):
        raise AssertionError(f"{call}: the array must be a list, as from create_array(), not {type(array).__name__}.")
    return array


def _position(call: str, i: _typing.Any) -> int:
    if not isinstance(i, _EngineTensor) or i._type.shape != (1,):
        raise AssertionError(f"{call}: i must be an integer Tensor of shape [1], but is {i!r:.80}.")
    try:
        return _arguments.as_int(call, "i", i)
    except _errors.NotKnownYet:
        raise _errors.unimplemented(
            call, "in a Program, i must be a constant. In a loop, write into a tensor with paddle.scatter instead."
        ) from None


def create_array(dtype: _arguments.DTypeLike, initialized_list: _typing.Sequence[Tensor] | None = None) -> list[Tensor]:
    """A new array, empty or with the given tensors."""
    given = [] if initialized_list is None else initialized_list
    if not isinstance(given, list | tuple) or not all(isinstance(x, _EngineTensor) for x in given):
        raise _errors.invalid_type("create_array", f"initialized_list must be a list of Tensors, not {given!r:.80}.")
    return list(given)


def array_length(array: list[Tensor]) -> _typing.Any:
    """The number of tensors: an integer, or in a Program a variable."""
    length = len(_checked("array_length", array))
    return _conversion.to_tensor([length]) if _static_builder() else length


def array_read(array: list[Tensor], i: Tensor) -> Tensor:
    """The tensor at a position."""
    return _checked("array_read", array)[_position("array_read", i)]


def array_write(x: Tensor, i: Tensor, array: list[Tensor] | None = None) -> list[Tensor]:
    """Stores a tensor at a position, which may be just past the end, and returns the array."""
    array, position = _checked("array_write", [] if array is None else array), _position("array_write", i)
    if not isinstance(x, _EngineTensor) or position > len(array):
        raise AssertionError(f"array_write: cannot store a {type(x).__name__} at {position} of {len(array)} places.")
    if position == len(array):
        array.append(x)
    else:
        array[position] = x
    return array


def _tensor_array_to_tensor(
    input: list[Tensor], axis: int = 1, use_stack: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The tensors joined, and the extent of each along the axis."""
    joined = (_joining.stack if use_stack else _joining.concat)(_checked("tensor_array_to_tensor", input), axis)
    return joined, _conversion.to_tensor([x.shape[axis] for x in input])
