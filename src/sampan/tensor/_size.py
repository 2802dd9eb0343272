"""What `shape` and `size` return."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from sampan._engine.core import errors
from sampan._engine.core.types import Shape


class Size(list[int]):
    """A shape: a list of extents that also mixes with tuples."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        found = list.__getitem__(self, key)
        return Size(found) if type(key) is slice else found

    def __eq__(self, other: object) -> bool:
        return list.__eq__(self, list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return list.__ne__(self, list(other) if isinstance(other, tuple) else other)

    def __add__(self, other: Iterable[int]) -> Size:  # type: ignore[override]
        return Size((*self, *other)) if isinstance(other, list | tuple) else NotImplemented

    def __radd__(self, other: Iterable[int]) -> Size:
        return Size((*other, *self)) if isinstance(other, list | tuple) else NotImplemented

    def __mul__(self, count: Any) -> Size:
        return Size(list(self) * count)

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"paddle.Size({list(self)})"


class ElementCount(int):
    """Paddle's `x.size`, which can also be called like PyTorch's `x.size(dim)`."""

    _shape: Shape

    @classmethod
    def of(cls, shape: Shape) -> ElementCount:
        count = cls(math.prod(shape))
        count._shape = shape
        return count

    def __call__(self, dim: int | None = None) -> Any:
        if dim is not None and not -len(self._shape) <= dim < len(self._shape):
            raise errors.out_of_range("size", f"shape {list(self._shape)} has no axis {dim}.")
        return Size(self._shape) if dim is None else self._shape[dim]

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)
