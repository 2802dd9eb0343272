"""The wrong values that take an argument's place, chosen by the right one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import paddle

AXES = {"axis", "axes", "dim", "dims", "axis1", "axis2", "dim0", "dim1", "dim2", "start_axis", "stop_axis", "perm"}
HUGE = 2**31 - 1  # the most that passes a check for 32 bits


class Wrong(NamedTuple):
    name: str
    make: Callable  # from the right value
    refused: bool = False  # no call can give it a meaning
    addresses: bool = False  # it may reach a kernel as an extent or an index


def _fixed(*values, **flags):
    return [Wrong(repr(value), lambda _, value=value: value, **flags) for value in values]


def _longer(x, axis):
    return paddle.concat([x, x], axis)


def _for_tensor(x):
    kind = str(x.dtype).split(".")[-1].lower()
    wrongs = [*_fixed("text", refused=True), *_fixed(None, 1.5)]
    dtypes = ("bool", "float32" if "int" in kind else "int64", "complex64")
    wrongs += [Wrong(dtype, lambda x, dtype=dtype: x.astype(dtype)) for dtype in dtypes]
    shapes = {"a rank more": lambda x: paddle.stack([x, x])}
    if x.ndim:
        shapes |= {"0-D": lambda x: x.flatten()[0], "no rows": lambda x: x[:0], "more rows": lambda x: _longer(x, 0)}
    if x.ndim > 1:
        shapes |= {"a rank less": lambda x: x[0], "no columns": lambda x: x[..., :0]}
        shapes |= {"more columns": lambda x: _longer(x, -1)}
    if x.ndim > 2:
        shapes |= {"no channels": lambda x: x[:, :0], "more channels": lambda x: _longer(x, 1)}
    wrongs += [Wrong(name, lambda x, f=f: f(x).clone(), addresses=True) for name, f in shapes.items()]
    values = (-99, 99, HUGE) if "int" in kind else (np.nan, 1e30) if "float" in kind or "fp" in kind else ()
    return wrongs + [Wrong(f"full of {n}", lambda x, n=n: paddle.full_like(x, n), addresses=True) for n in values]


def _for_integer(name):
    if name in AXES:
        return _fixed(99, -99, "text", refused=True) + _fixed(1.5, None)
    return _fixed(0, -1, -99, 13, HUGE, 2**62, addresses=True) + _fixed(1.5, None, "text")


def _for_sequence(name, values):
    wrongs = [*_fixed(None, "text"), *_fixed([], addresses=True)]
    if values:
        wrongs.append(Wrong("twice as long", lambda items: items + items, addresses=True))
        wrongs.append(Wrong("one shorter", lambda items: items[:-1], addresses=True))
        for wrong in wrongs_for(name, values[-1]):
            ending = lambda items, f=wrong.make: type(items)([*items[:-1], f(items[-1])])  # noqa: E731
            wrongs.append(wrong._replace(name=f"ending in {wrong.name}", make=ending))
    return wrongs


def wrongs_for(name, value):
    if name in ("self", "device", "place", "pin_memory") or name.split("_")[-1] == "name" or isinstance(value, bool):
        return []
    if paddle.is_tensor(value):
        return _for_tensor(value)
    if isinstance(value, int) or (value is None and name in AXES):
        return _for_integer(name)
    if isinstance(value, float):
        return _fixed(0.0, -1.0, np.nan, 1e30, addresses=True) + _fixed(None, "text")
    if isinstance(value, str):
        return _fixed("nonsense", refused=True) + _fixed(3)
    if type(value) in (list, tuple):
        return _for_sequence(name, value)
    if isinstance(value, np.ndarray) and value.ndim:
        return [Wrong("no rows", lambda a: a[:0]), Wrong("a rank more", lambda a: a[None]), *_fixed(None, "text")]
    return [*_fixed(-1, "text"), Wrong("a tensor", lambda _: paddle.ones([7]), addresses=True)]
