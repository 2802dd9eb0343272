"""Methods that fill a tensor with given values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine import ops
from sampan._engine.autodiff import inplace
from sampan._engine.core import errors, tape, views
from sampan._engine.core.tensor import Number, scalar
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan.framework._adopt import adopt
from sampan.tensor._arguments import as_int, as_number, known_shape
from sampan.tensor._calling import api
from sampan.tensor._dense import DenseTensor

if TYPE_CHECKING:
    from sampan.tensor import Tensor


def set_value(self: Tensor, value: Any) -> None:
    """Copies in a tensor or array of the same shape and dtype. Autograd does not see this, so it suits parameters."""
    source = adopt(value) if isinstance(value, np.ndarray) else value
    source = source._held() if isinstance(source, DenseTensor) else source
    if not isinstance(source, EngineTensor):
        raise AssertionError(f"set_value: the value must be a Tensor or a numeric array, not {type(value).__name__}.")
    if source._type is not self._type and source._type.abstract() is not self._type.abstract():
        raise AssertionError(
            f"set_value: {self.name} is {self._type}, so its shape and dtype do not match {source._type}."
        )
    with tape.recording(False):
        inplace.overwrite("set_value", self, source)


def replace(call: str, x: Tensor, source: Tensor) -> None:
    with tape.recording(False):
        if source._type.abstract() is x._type.abstract():
            inplace.overwrite(call, x, source)
        else:
            share(x, ops.copy(source))


def share(x: Tensor, source: Tensor) -> None:
    """Puts `x` on the memory of `source`. A history or gradient of another shape or dtype is dropped."""
    if source._type.abstract() is not x._type.abstract():
        x._node, x._slot, x._grad = None, 0, None
    views.rebind(x, source)


@api
def copy_(x: Tensor, src: Tensor, blocking: bool = True, *, non_blocking: bool = False) -> Tensor:
    """Takes on the shape and values of a tensor of the same dtype. Autograd does not see this."""
    if src._type.dtype is not x._type.dtype:
        raise errors.precondition_not_met("copy_", f"cannot copy {src._type} into {x._type}. Use astype().")
    replace("copy_", x, src)
    return x


@api
def fill_(x: Tensor, value: Number) -> Tensor:
    """Sets every element."""
    inplace.overwrite("fill_", x, scalar(as_number("fill_", "value", value), x._type.dtype))
    return x


def zero_(x: Tensor) -> Tensor:
    """Sets every element to zero."""
    return fill_(x, 0)


@api
def fill_diagonal_(x: Tensor, value: Number, offset: int = 0, wrap: bool = False, name: str | None = None) -> Tensor:
    """Sets a diagonal of a matrix, or the main one of a cube. With `wrap`, it starts again down a tall matrix."""
    shape, offset = known_shape(x), as_int("fill_diagonal_", "offset", offset)
    if len(shape) < 2 or (len(shape) > 2 and (len(set(shape)) > 1 or offset)):
        raise errors.invalid_argument(
            "fill_diagonal_", f"x must be a matrix, or a cube with no offset, but its shape is {list(shape)}."
        )
    rows = np.arange(shape[0] if wrap else min(shape))
    columns = rows % (shape[1] + 1) + offset
    inside = (columns >= 0) & (columns < shape[1]) & (columns - offset < shape[1])
    x[(rows[inside], *[columns[inside]] * (len(shape) - 1))] = as_number("fill_diagonal_", "value", value)
    return x


class OwnValues(DenseTensor):
    """What `get_tensor()` gives for a tensor, which changes along with it."""

    def _store(self, tensor: Any) -> None:
        replace("set", self._tensor, tensor)

    def _share_data_with(self, tensor: DenseTensor) -> None:
        share(self._tensor, tensor._held())

    def _is_initialized(self) -> bool:
        return self._tensor._is_initialized()

    def _clear(self) -> None:
        self._tensor._clear_data()
