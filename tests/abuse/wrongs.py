"""The wrong values that take an argument's place, chosen by the right one."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import paddle

AXES = {"axis", "axes", "dim", "dims", "axis1", "axis2", "dim0", "dim1", "dim2", "start_axis", "stop_axis", "perm"}
HUGE = 2**31 - 1  # the most that passes a check for 32 bits
# Any text is right for these. None of the wrong values is a path outside the current folder.
FREE_TEXT = re.compile(
    r"\w*(path|dir|dirname|file|files|prefix|message|_attr|names)|op_type|update_to|since|reason|name_scope|new_generator"
)
SPARED = ("self", "cls", "device", "place", "pin_memory")
WORKERS = ("num_workers", "process_num", "device_count")  # a large count would be granted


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
    if name in WORKERS:
        return _fixed(-1, None, "text")
    return _fixed(0, -1, -99, 13, HUGE, 2**62, addresses=True) + _fixed(1.5, None, "text")


def _for_sequence(name, values):
    wrongs = [*_fixed(None, "text"), *_fixed([], addresses=True)]
    if values:
        wrongs.append(Wrong("twice as long", lambda items: items + items, addresses=True))
        wrongs.append(Wrong("one shorter", lambda items: items[:-1], addresses=True))
        wrongs += _endings(name, values[-1])
    return wrongs


def _endings(name, last):
    wrongs = wrongs_for(name, last)
    return [wrong._replace(name=f"ending in {wrong.name}", make=partial(_ending_in, wrong.make)) for wrong in wrongs]


def _ending_in(make, items):
    if isinstance(items, dict):
        return items | {(last := list(items)[-1]): make(items[last])}
    return type(items)([*items[:-1], make(items[-1])])


def _for_mapping(name, items):
    wrongs = [*_fixed(None, "text", {}), Wrong("a stray key", lambda items: items | {"nonsense": 1})]
    return wrongs + _endings(name, list(items.values())[-1]) if items else wrongs


def _for_array():
    wrongs = {"no rows": lambda a: a[:0], "a rank more": lambda a: a[None], "a rank less": lambda a: a[0]}
    wrongs |= {"more columns": lambda a: np.concatenate([a, a], -1), "strings": lambda a: a.astype(str)}
    return [Wrong(*each) for each in wrongs.items()] + _fixed(None, "text")


def _is_spared(name, value):
    return name in SPARED or name.split("_")[-1] == "name" or type(value) is bool


def can_be_wrong(parameter):
    starred = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return starred or not (_is_spared(parameter.name, parameter.default) or parameter.annotation == "bool")


def wrongs_for(name, value):
    if _is_spared(name, value):
        return []
    if paddle.is_tensor(value) and value._type.shape is not None:  # a LayerHelper's output has none yet
        return _for_tensor(value)
    if isinstance(value, int) or (value is None and name in AXES):
        return _for_integer(name)
    if isinstance(value, float):
        return _fixed(0.0, -1.0, np.nan, 1e30, addresses=True) + _fixed(None, "text")
    if isinstance(value, str):
        texts = _fixed(None, "", "no/such") if FREE_TEXT.fullmatch(name) else _fixed("nonsense", refused=True)
        return texts + _fixed(3)
    if isinstance(value, dict):
        return _for_mapping(name, value)
    if type(value) in (list, tuple):
        return _for_sequence(name, value)
    if isinstance(value, np.ndarray) and value.ndim:
        return _for_array()
    wrongs = [*_fixed(-1, "text"), Wrong("a tensor", lambda _: paddle.ones([7]), addresses=True)]
    return wrongs if value is None else wrongs + _fixed(None)
