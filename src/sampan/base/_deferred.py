"""Calls that cannot be turned into ops while a Program is built, since they compute with extents or with values.

Such a call becomes a single op, which calls the same API function on real tensors in every run. The types of its
results are found by trying it on a few small samples: an extent that changes with them is unknown.
"""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sampan._engine.core import errors, tape, tracing
from sampan._engine.core.random import generator
from sampan._engine.core.tensor import Tensor, from_array
from sampan._engine.core.types import UNKNOWN, TensorType
from sampan.base import _nests

_STAND_INS = (2, 6, 12, 60)
_ENOUGH = 3
_FEW = 8  # an integer tensor of up to this many elements is probably a size, a bound or a count
_WRITES = "in a Program, it cannot change an argument by values or extents that are not known yet."


class Call:
    """A function with all its arguments but the tensors."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self._function, self._leaves = function, _nests.leaves((args, kwargs))
        self._nest = _nests.rebuilt((args, kwargs), iter(self._leaves))  # a copy: the caller may change its lists
        self.name = function.__name__.strip("_")
        self.tensors: list[Any] = [leaf for leaf in self._leaves if isinstance(leaf, Tensor)]

    def __call__(self, tensors: Sequence[Any], through: Callable[..., Any] | None = None) -> Any:
        given = iter(tensors)
        filled = (next(given) if isinstance(leaf, Tensor) else leaf for leaf in self._leaves)
        args, kwargs = _nests.rebuilt(self._nest, filled)
        return through(self._function, args, kwargs) if through else self._function(*args, **kwargs)

    def for_test(self) -> Call:
        """The same call with `training=False`, if the function takes that."""
        signature, twin = inspect.signature(self._function), copy.copy(self)

        def testing(*args: Any, **kwargs: Any) -> Any:
            return self._function(**signature.bind(*args, **kwargs).arguments | {"training": False})

        twin._function = testing if "training" in signature.parameters else self._function
        return twin

    def __repr__(self) -> str:
        return self.name


def _sample(tensor: Any, extent: int, variety: int, number: int) -> Any:
    if tensor._type.strides is not None:
        return tensor
    if tensor._constant is not None:
        return from_array(np.array(tensor._constant))
    shape = [extent if n == UNKNOWN else n for n in tensor.shape]
    size = math.prod(shape)
    values: Any = np.arange(size) % (variety + 1)
    if tensor.dtype.inexact:
        values = (values + 1) / (variety + 1)
    elif tensor.dtype.kind != "b" and tensor._type.size in range(_FEW + 1):
        values = values + number
    return from_array(values.astype(tensor.dtype.numpy).reshape(shape))


def _trials(call: Call, known: Sequence[int]) -> Iterator[tuple[int, list[Any]]]:
    """First with values that vary, then with numbers that equal the unknown extents, then with zeros."""
    for variety, extent in enumerate(_STAND_INS):
        yield extent, [_sample(tensor, extent, variety, 1 + variety * at) for at, tensor in enumerate(call.tensors, 1)]
    for extent in _STAND_INS:
        yield extent, [_sample(tensor, extent, 0, extent) for tensor in call.tensors]
    for extent in (*_STAND_INS, *known, 3, 4, 1):
        yield extent, [_sample(tensor, extent, 0, 0) for tensor in call.tensors]


def result_types(call: Call) -> tuple[Any, list[TensorType]]:
    """One of the call's results, to show how they are nested, and the type of each leaf."""
    known = sorted({n for tensor in call.tensors for n in tensor._type.shape if n > 1})
    results: dict[int, Any] = {}  # by the stand-in for unknown extents
    failures, state = [], generator.state
    with tracing.using(None), tape.recording(False):
        for extent, tensors in _trials(call, known):
            versions = [tensor._storage.version for tensor in tensors]
            try:
                if extent not in results:
                    results[extent] = call(tensors)
            except Exception as error:  # this sample does not suit, but the next may
                failures.append(error)
            if versions != [tensor._storage.version for tensor in tensors]:
                results, failures = {}, [errors.unimplemented(call.name, _WRITES)]
                break
            if len(results) == (_ENOUGH if call.tensors else 1):
                break
    generator.state = state
    if not results:
        raise failures[0]
    found = [[leaf._type for leaf in _nests.leaves(result) if leaf is not None] for result in results.values()]
    if len({tuple(type_.ndim for type_ in types) for types in found}) > 1:
        raise errors.invalid_argument(call.name, "the number or the rank of its results depends on what is not known.")
    if len(results) == 1 and call.tensors:  # with nothing to compare, trust only the extents that an operand has
        trusted = {1, *known} - results.keys()
        found.append([TensorType(tuple(n if n in trusted else UNKNOWN for n in t.shape), t.dtype) for t in found[0]])
    return next(iter(results.values())), [merged(types) for types in zip(*found)]


def merged(types: Sequence[TensorType]) -> TensorType:
    """The type that covers several of one rank."""
    columns = zip(*[type_.shape for type_ in types])
    return TensorType(tuple(column[0] if len(set(column)) == 1 else UNKNOWN for column in columns), types[0].dtype)
