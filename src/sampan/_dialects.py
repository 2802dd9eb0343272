"""The results that older releases of Paddle gave, for `sampan run --paddle` and SAMPAN_PADDLE.

Nothing here runs unless one was asked for. Then public functions are wrapped, and a wrapper acts only on calls from
outside Sampan, so Sampan's own code means the same in every dialect.
"""

from __future__ import annotations

import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sampan import tensor, version
from sampan._engine.core import dtypes
from sampan.framework._mode import enable_static, in_dynamic_mode
from sampan.tensor import Tensor
from sampan.tensor._promotion import converted, widest

RELEASES = {"1.8": "1.8.5", "2.4": "2.4.2", "2.6": "2.6.2"}  # oldest first

# A rule is called with the function that it changes, and then with that function's arguments.
_Function = Callable[..., Any]


def _is_whole(value: Any) -> bool:
    return not value.dtype.inexact if isinstance(value, Tensor) else isinstance(value, int | np.integer)


def _each(change: Callable[[Tensor], Any], result: Any) -> Any:
    if type(result) is list or isinstance(result, tuple):
        return getattr(result, "_make", type(result))([_each(change, item) for item in result])
    return change(result) if isinstance(result, Tensor) else result


def _left_dtype(function: _Function, x: Tensor, y: Any) -> Any:
    """The right operand takes the dtype of the left, unless both are floats or it is a Python float."""
    y = tensor.to_tensor(y) if isinstance(y, np.ndarray) else y
    if isinstance(y, Tensor) and y.dtype is not x.dtype:
        kinds = x.dtype.kind + y.dtype.kind
        dtype = widest(x.dtype, y.dtype) if kinds == "ff" or "c" in kinds else x.dtype
        x, y = converted(x, dtype), converted(y, dtype)
    return function(x, bool(y) if type(y) is int and x.dtype is dtypes.bool_ else y)


def _left_float(function: _Function, x: Tensor, y: Any) -> Any:
    floats = isinstance(y, Tensor) and x.dtype.kind == y.dtype.kind == "f"
    return function(x, converted(y, x.dtype) if floats else y)


def _whole_quotient(function: _Function, x: Any, y: Any, *args: Any, **kwargs: Any) -> Any:
    if _is_whole(x) and _is_whole(y) and "rounding_mode" not in kwargs:
        return tensor.divide(x, y, *args, rounding_mode="trunc", **kwargs)
    return function(x, y, *args, **kwargs)


def _signed_remainder(function: _Function, x: Tensor, y: Any) -> Any:
    whole = _is_whole(x) and _is_whole(y)
    return x - tensor.divide(x, y, rounding_mode="trunc") * y if whole else function(x, y)


def _ties_away(function: _Function, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    if args or kwargs.keys() - {"name"} or not isinstance(x, Tensor) or x.dtype.kind != "f":
        return function(x, *args, **kwargs)
    whole = x.trunc()
    rounded = tensor.where((x - whole).abs() >= 0.5, whole + x.sign(), whole)
    return tensor.assign(rounded, x) if function.__name__.endswith("_") else rounded


def _int32(function: _Function, *args: Any, **kwargs: Any) -> Any:
    return converted(function(*args, **kwargs), dtypes.int32)


def _plain_list(function: _Function, x: Tensor) -> Any:
    return list(function(x))


def _input_first(function: _Function, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1:
        return function(**{list(inspect.signature(function).parameters)[1]: args[0]}, **kwargs)
    return function(*args[1::-1], *args[2:], **kwargs)


def _copied(function: _Function, *args: Any, **kwargs: Any) -> Any:
    return _each(Tensor.clone, function(*args, **kwargs)) if in_dynamic_mode() else function(*args, **kwargs)


def _one_element(function: _Function, *args: Any, **kwargs: Any) -> Any:
    def widened(x: Tensor) -> Tensor:
        if x._type.shape != () or x.persistable or (args and x is args[0]):
            return x
        if in_dynamic_mode() and x._node is None:  # a leaf stays one
            return tensor.to_tensor(x.reshape([1]).detach(), stop_gradient=x.stop_gradient)
        return x.reshape([1])

    result = function(*args, **kwargs)
    return map(widened, result) if function.__name__ == "__iter__" else _each(widened, result)


def _operators(names: str) -> str:
    return " ".join(f"Tensor.__{name}__" for name in names.split())


def _with_methods(names: str) -> str:
    return " ".join(f"{home}.{name}" for name in names.split() for home in ("", "tensor", "Tensor"))


_BINARY = _operators("add sub mul truediv floordiv mod pow lt le gt ge eq ne")
_VIEWS = "broadcast_to chunk expand reshape slice split strided_slice t transpose unbind unstack"
_RESULTS = ".* tensor.* Tensor.* linalg.* nn.functional.* metric.accuracy static.accuracy nn.Layer.__call__"

# The last release that had it, the rule, and the names under `paddle` that it changes. Later rows wrap earlier ones.
_DIFFERENCES: list[tuple[str, _Function, str]] = [
    ("1.8", _whole_quotient, _operators("truediv floordiv")),
    ("1.8", _signed_remainder, _operators("mod")),
    ("2.6", _whole_quotient, _with_methods("divide")),
    ("2.6", _left_dtype, _BINARY),
    ("2.4", _left_float, _BINARY),
    ("2.6", _ties_away, _with_methods("round") + " tensor.round_ Tensor.round_"),
    ("2.6", _int32, ".shape tensor.shape"),
    ("2.6", _plain_list, "Tensor.shape"),
    ("2.6", _input_first, "distributed.alltoall distributed.alltoall_single"),
    ("2.4", _copied, _with_methods(_VIEWS) + " Tensor.__getitem__"),
    ("2.4", _one_element, f"{_RESULTS} {_operators('getitem iter')} static.Variable.__getitem__"),
]


def _targets(names: str) -> Iterator[tuple[Any, str]]:
    for dotted in names.split():
        path, _, name = dotted.rpartition(".")
        owner = pkgutil.resolve_name(f"sampan.{path}".rstrip("."))
        if name != "*":
            yield owner, name
            continue
        for each in dir(owner):
            if each[0] != "_" and inspect.isfunction(inspect.getattr_static(owner, each, None)):
                yield owner, each


def _wrap(owner: Any, name: str, rule: _Function) -> None:
    found = getattr(owner, name)
    current: Any = found.fget if isinstance(found, property) else found
    original, earlier = getattr(current, "_dialect", (current, current))
    changed = functools.update_wrapper(functools.partial(rule, earlier), original)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        inside = sys._getframe(1).f_globals.get("__name__", "").startswith("sampan.")
        return (original if inside else changed)(*args, **kwargs)

    vars(wrapper)["_dialect"] = original, changed
    if inspect.ismodule(owner):  # where pickle will look for it
        wrapper.__module__, wrapper.__qualname__ = owner.__name__, name
    setattr(owner, name, property(wrapper) if isinstance(found, property) else wrapper)


def install(dialect: str) -> None:
    """Gives this process the behaviour, and the version, of a release."""
    if dialect not in RELEASES:
        raise ValueError(f"SAMPAN_PADDLE is {dialect!r}, but must be unset or one of: {', '.join(RELEASES)}.")
    version.full_version = RELEASES[dialect]
    version.major, version.minor, version.patch = version.full_version.split(".")
    for last, rule, names in _DIFFERENCES:
        for owner, name in _targets(names) if dialect <= last else ():
            _wrap(owner, name, rule)
    if dialect == "1.8":
        enable_static()
