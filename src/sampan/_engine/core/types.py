"""Tensor types, and the checks that type rules share."""

from __future__ import annotations

import math
import weakref
from _weakref import _remove_dead_weakref  # type: ignore[attr-defined]
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias, final

import numpy as np

from sampan._engine.core import dtypes, errors
from sampan._engine.core.dtypes import DType

Array: TypeAlias = "np.ndarray[Any, Any]"
Shape: TypeAlias = tuple[int, ...]
UNKNOWN = -1
# Two extents that take the place of an unknown one, to see whether an op's body depends on it.
STAND_INS = (24, 60)
MAX_RANK = 32

# Not a WeakValueDictionary: its callbacks are Python, and a Ctrl-C that lands in a callback is lost.
_interned: dict[tuple[Any, ...], weakref.ref[TensorType]] = {}
_sweep_at = 1024
_recent: dict[tuple[Any, ...], TensorType] = {}  # the types of arrays, as NumPy describes them


def _intern(key: tuple[Any, ...], fresh: TensorType) -> TensorType:
    """`fresh`, unless another thread has just made the same type."""
    global _sweep_at
    if len(_interned) > _sweep_at:
        for old in _interned.copy():
            _remove_dead_weakref(_interned, old)  # atomic, so it cannot take what another thread has just put there
        _sweep_at = 2 * len(_interned) + 1024
    while (type_ := _interned.setdefault(key, weakref.ref(fresh))()) is None:
        _remove_dead_weakref(_interned, key)
    return type_


class Pending:
    """A number that only a run will tell. During an export, each unknown extent is one, and computes like an int."""

    def tensor(self, dtype: DType | None = None) -> Any:
        raise NotImplementedError

    def broadcast(self, other: Any) -> Any:
        """The extent that this one and another are stretched to."""
        raise NotImplementedError


@final
class TensorType:
    """A shape, an element type and, for a tensor that has data, its physical strides in elements and its device.

    Equal types are one object, which makes the look-up in `apply()` cheap. In a symbolic type an extent may be
    `UNKNOWN`, and `shape` or `dtype` may be None; type rules see only the first of these (see `Op.infer`).
    """

    __slots__ = ("__weakref__", "contiguous", "device", "dtype", "ghost", "shape", "size", "strides")
    shape: Shape
    dtype: DType
    strides: Shape | None
    device: int | None  # a GPU's number; None for the host, and in a symbolic type
    size: int
    contiguous: bool
    ghost: Any

    def __new__(
        cls, shape: Shape | None, dtype: DType | None, strides: Shape | None = None, device: int | None = None
    ) -> TensorType:
        if shape is not None and strides is not None:  # a stride that is never stepped along means nothing
            empty = 0 in shape
            strides = tuple([0 if empty or n == 1 else s for n, s in zip(shape, strides, strict=True)])
        key: tuple[Any, ...] = (shape, dtype, strides, device)
        if (reference := _interned.get(key)) is None or (self := reference()) is None:
            self = object.__new__(cls)
            self.shape, self.dtype, self.strides, self.device = key
            self.size = UNKNOWN if shape is None or UNKNOWN in shape else math.prod(shape)
            self.size = UNKNOWN if isinstance(self.size, Pending) else self.size
            self.contiguous = strides is not None and strides == dense_strides(self.shape)
            self.ghost = None
            self = _intern(key, self)
        return self

    @staticmethod
    def of(array: Any) -> TensorType:
        if not isinstance(array, (np.ndarray, np.generic)):  # it is on a device
            return array.type
        if (type_ := _recent.get(key := (array.shape, array.dtype, array.strides))) is None:
            if len(_recent) >= 256:
                _recent.clear()
            strides = tuple([stride // array.itemsize for stride in array.strides])
            type_ = _recent[key] = TensorType(array.shape, dtypes.BY_NUMPY[array.dtype], strides)
        return type_

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def abstract(self) -> TensorType:
        """This type without its layout and device."""
        return self if self.strides is None else TensorType(self.shape, self.dtype)

    def dense(self) -> TensorType:
        return TensorType(self.shape, self.dtype, dense_strides(self.shape), self.device)

    def on(self, device: int | None) -> TensorType:
        return self if device == self.device else TensorType(self.shape, self.dtype, self.strides, device)

    def __repr__(self) -> str:
        return f"{getattr(self.dtype, 'label', '?')}{'[...]' if self.shape is None else list(self.shape)}"


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """Strides of a gapless array whose axes lie in memory in `order`, outermost first (by default, C order)."""
    strides, step = [0] * len(shape), 0 if 0 in shape else 1
    for axis in reversed(range(len(shape)) if order is None else order):
        if shape[axis] != 1:
            strides[axis] = step
        step *= shape[axis]
    return tuple(strides)


def memory_order(strides: Shape) -> Shape:
    """The axes from outermost to innermost in memory. Those that are never stepped along come first."""
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]) or -math.inf))


def same_extent(a: int, b: int) -> bool:
    """Whether two extents are equal, or may turn out to be."""
    return a == b or UNKNOWN in (a, b) or isinstance(a, Pending) or isinstance(b, Pending)


def same_shape(a: Shape, b: Shape) -> bool:
    return a is b or (len(a) == len(b) and all(map(same_extent, a, b)))


def product(extents: Iterable[int]) -> int:
    extents = tuple(extents)
    return UNKNOWN if UNKNOWN in extents else math.prod(extents)


def broadcast_shapes(call: str, *shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result = [1] * rank
    for shape in shapes:
        for axis, extent in enumerate(shape, rank - len(shape)):
            if isinstance(pending := extent, Pending) or isinstance(pending := result[axis], Pending):
                result[axis] = pending.broadcast(result[axis] if pending is extent else extent)
            elif result[axis] == 1 or (result[axis] == UNKNOWN and extent != 1):
                result[axis] = extent
            elif extent not in (1, UNKNOWN, result[axis]):
                listed = " and ".join(str(list(shape)) for shape in shapes)
                raise errors.invalid_argument(
                    call,
                    f"shapes {listed} cannot be broadcast together. Counting from the last dimension, "
                    "extents must be equal or 1.",
                )
    return tuple(result)


def common_dtype(call: str, allowed: Collection[DType], *operands: TensorType | None) -> DType:
    """The element type that all the operands share, which must be one of `allowed`."""
    found = [operand.dtype for operand in operands if operand is not None]
    if any(dtype is not found[0] for dtype in found):
        listed = " and ".join(dict.fromkeys(dtype.label for dtype in found))
        raise errors.invalid_argument(call, f"the operands must have one dtype, but have {listed}. Use astype().")
    if found[0] not in allowed:
        listed = ", ".join(label for label, dtype in dtypes.BY_NAME.items() if dtype in allowed)
        raise errors.no_kernel(call, f"{found[0].label} is not supported. Use astype() to get one of: {listed}.")
    return found[0]


def check_axes(call: str, axes: Iterable[int], shape: Shape) -> None:
    """Ops take distinct axes counted from 0; the API has already turned negative ones round."""
    axes = list(axes)
    if len(set(axes)) < len(axes) or not all(0 <= axis < len(shape) for axis in axes):
        raise errors.invalid_argument(call, f"{axes} are not distinct axes of a tensor of shape {list(shape)}.")


def check_room(call: str, type_: TensorType) -> None:
    """Asks the system for a huge result before planning, whose own tables could exhaust memory and end the process."""
    if (nbytes := type_.size * type_.dtype.itemsize) >= 8 << 30:
        try:
            np.empty(nbytes, np.uint8)  # never touched, so it costs nothing
        except MemoryError:
            problem = f"no memory for a {type_} result ({nbytes:,} bytes). Check the sizes, strides and padding."
            raise errors.resource_exhausted(call, problem) from None


def check_allocation(call: str, type_: TensorType) -> None:
    """Refuses what no machine could hold, before a size overflows an index."""
    if any(extent < 0 for extent in type_.shape) or type_.ndim > MAX_RANK:
        raise errors.invalid_argument(
            call, f"a shape has at most {MAX_RANK} extents, none negative, but this is {list(type_.shape)}."
        )
    if (nbytes := math.prod(max(n, 1) for n in type_.shape) * type_.dtype.itemsize) >= 1 << 47:
        raise errors.resource_exhausted(call, f"a {type_} tensor needs {nbytes:,} bytes. Check its shape.")
