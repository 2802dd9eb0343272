"""What stands in for `len`, `range`, `min` and their like in rewritten source, where tensors may hold the numbers."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

import sampan
from sampan._engine.core import dtypes, errors
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._export.arrays import TensorArray
from sampan._export.control import is_undecided, truth
from sampan._export.extents import is_pending
from sampan._export.symbols import Traced, for_user


class Counted:
    """A sequence whose length only a run will tell."""

    def __init__(self, count: Any, item: Callable[[Any], Any]) -> None:
        self.count, self.item = count, item

    def __iter__(self) -> Iterator[Any]:
        raise errors.NotKnownYet(
            "a tensor decides the length of this sequence, so only a `for` statement can go over it."
        )

    @staticmethod
    def of(sequence: Any) -> Counted | None:
        if type(sequence) is TensorArray or (isinstance(sequence, Traced) and is_pending(sequence._type.shape[:1])):
            return Counted(_len(sequence), cast(Any, sequence).__getitem__)
        return sequence if type(sequence) is Counted else None


def all_of(values: Iterable[Any]) -> Any:
    return _settling(values, False)


def any_of(values: Iterable[Any]) -> Any:
    return _settling(values, True)


def _settling(values: Iterable[Any], ending: bool) -> Any:
    result: Any = not ending
    for value in values:
        if is_undecided(value):
            result = truth(value) | result if ending else truth(value) & result
        elif bool(value) is ending:
            return ending
    return result


def _len(value: Any) -> Any:
    if isinstance(value, Traced) and value.ndim:
        return for_user(value._type.shape[0])
    if type(value) is Counted:  # an empty range may count backwards
        return STAND_INS[max](value.count, 0)
    return value.length() if type(value) is TensorArray else len(value)


def _range(*bounds: Any) -> Any:
    if not any(map(is_undecided, bounds)):
        return range(*bounds)
    start, stop, step = (_int(n) for n in ((0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]))
    return Counted(stop if len(bounds) == 1 else -((start - stop) // step), lambda at: start + at * step)


def _enumerate(iterable: Any, start: int = 0) -> Any:
    if (counted := Counted.of(iterable)) is None:
        return enumerate(iterable, start)
    return Counted(counted.count, lambda at: (start + at, counted.item(at)))


def _zip(*sequences: Any, **options: Any) -> Any:
    if not any(map(Counted.of, sequences)):
        return zip(*sequences, **options)
    parts = [Counted.of(each) or Counted(len(each), each.__getitem__) for each in sequences]
    count = functools.reduce(STAND_INS[min], [part.count for part in parts])
    return Counted(count, lambda at: tuple(part.item(at) for part in parts))


def _reversed(sequence: Any) -> Any:
    if (counted := Counted.of(sequence)) is None:
        return reversed(sequence)
    return Counted(counted.count, lambda at: counted.item(counted.count - 1 - at))


def _number(kind: type, dtype: dtypes.DType) -> Callable[..., Any]:
    def convert(*args: Any, **kwargs: Any) -> Any:
        return args[0].astype(dtype).reshape([]) if args and is_undecided(args[0]) else kind(*args, **kwargs)

    return convert


def _extreme(plain: Callable[..., Any], name: str) -> Callable[..., Any]:
    def choose(*args: Any, **kwargs: Any) -> Any:
        values = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
        if kwargs or len(values) < 2 or not any(map(is_undecided, values)):
            return plain(*args, **kwargs)
        tensors = [x if isinstance(x, EngineTensor) else sampan.to_tensor(x) for x in values]
        return functools.reduce(getattr(sampan, name), tensors)

    return choose


def _on_tensors(plain: Callable[[Any], Any], function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(STAND_INS[float](x)) if is_undecided(x) else plain(x)


_int = _number(int, dtypes.int64)
STAND_INS: dict[Any, Callable[..., Any]] = {
    len: _len, range: _range, enumerate: _enumerate, zip: _zip, reversed: _reversed, int: _int,
    float: _number(float, dtypes.float32), bool: _number(bool, dtypes.bool_), min: _extreme(min, "minimum"),
    max: _extreme(max, "maximum"), all: all_of, any: any_of, math.sqrt: _on_tensors(math.sqrt, sampan.sqrt),
    math.floor: _on_tensors(math.floor, lambda x: _int(x.floor())),
    math.ceil: _on_tensors(math.ceil, lambda x: _int(x.ceil())),
}  # fmt: skip
