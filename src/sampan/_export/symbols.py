"""The tensors that code is given while it is being exported."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors
from sampan._engine.core.modes import mode
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import UNKNOWN, Array
from sampan._engine.ops.shapes import subscript
from sampan._export import aliases
from sampan._export.extents import Extent, is_pending
from sampan._export.writer import Value
from sampan.tensor import Tensor, _indexing
from sampan.tensor._size import Size

_FEW = 32  # elements of a tensor that may stand for a list of numbers


def exporter() -> Any:
    if mode.tracer is None or not mode.tracer.exports:
        raise errors.invalid_argument(
            "export", "this tensor was made during an export that has ended. It has no value."
        )
    return mode.tracer


def _asked_by_user(depth: int = 2) -> bool:
    return not sys._getframe(depth).f_globals.get("__name__", "").startswith("sampan.")


def for_user(number: Any) -> Any:
    """An extent that is not known is an int64 tensor."""
    if not isinstance(number, Extent):
        return number
    tensor = number.tensor(dtypes.int64)
    tensor._value.entries = np.array(number, object)
    return tensor


class Traced(EngineTensor):
    """A handle on a value, with the engine's plain operators: the bodies of ops get these."""

    _value: Value
    _born: int  # how many branches and loops had been entered when it was made
    _origin: Any = None  # of a view: the tensor, the op and the attributes that gave it

    def _become(self, value: Value) -> None:
        self._value, self._type = value, value.type

    @property
    def _data(self) -> Any:
        exporter()
        raise errors.NotKnownYet("it needs the memory of a tensor that only a run will compute.")

    def _read(self) -> Array:
        if self._value.constant is None:
            raise errors.NotKnownYet(f"it needs the values of a {self._type} tensor, which only a run will compute.")
        return self._value.constant()

    def _numbers(self) -> Array:
        value = self._value
        if value.entries is not None:
            given = [n.trusted() if isinstance(n, Extent) else n for n in value.entries.flat]
            return np.array(given, object).reshape(value.entries.shape)
        if value.constant is not None or not 0 <= self._type.size <= _FEW:
            return self._read()
        numbers, steady = np.empty(value.type.shape, object), exporter().handle(value)
        for index in np.ndindex(numbers.shape):
            numbers[index] = Extent(functools.partial(subscript, steady, index=index), self.dtype, natural=False)
        return numbers


class Symbol(Traced, Tensor):
    """A handle that is a public Tensor. The library sees its unknown extents as `Extent`s, and users as tensors."""

    @property
    def shape(self) -> Size:
        return Size(map(for_user, self._type.shape) if _asked_by_user() else self._type.shape)

    @property
    def size(self) -> Any:
        if self._type.size != UNKNOWN:
            return super().size
        count = Size(self._type.shape).numel()
        return for_user(count) if _asked_by_user() else count

    def is_contiguous(self) -> bool:
        return True

    def _stays(self) -> bool:
        return self._value.constant is None and _asked_by_user(3)

    def item(self, *args: int) -> Any:
        """A value that only a run will tell stays a tensor, as in Paddle. So it does in `numpy` and `tolist`."""
        if not self._stays():
            return super().item(*args)
        return self[args] if len(args) > 1 else self.reshape([-1])[args[0]] if args else self.reshape([])

    def numpy(self) -> Any:
        return self if self._stays() else super().numpy()

    def tolist(self) -> Any:
        def listed(x: Any) -> Any:
            return [listed(row) for row in x] if x.ndim else x

        return listed(self) if self._stays() else super().tolist()

    def _only(self, call: str) -> Any:
        if self._value.constant is None:
            problem = f"{call}() needs the value of a {self._type} tensor, which only a run will compute."
            raise errors.NotKnownYet(problem)
        return super()._only(call)

    def __len__(self) -> int:
        if is_pending(self._type.shape[:1]):
            raise errors.NotKnownYet(f"it needs the first extent of a {self._type} tensor, which is not known.")
        return super().__len__()

    def __iter__(self) -> Iterator[Tensor]:
        return iter([self[at] for at in range(len(self))])

    def __getitem__(self, key: Any) -> Any:
        return exporter().call(_indexing.get, (self, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:  # type: ignore[override]
        aliases.write(exporter(), self, exporter().call(_indexing.replaced, (self, key, value), {}))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return exporter().handle(self._value)

    def __format__(self, format_spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"var {self._value.name} : {self._type}"
