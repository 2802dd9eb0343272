"""Packs kernel launches into one callable, which takes the arrays and returns a status."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sampan._engine.runtime import pool, scheduler
from sampan._engine.runtime.kernel import Compiled
from sampan._engine.runtime.scheduler import Step, Stretch

_METH_FASTCALL = 0x80


@dataclass
class Launch:
    """Each word is a number, a table of numbers, or (position of an array in the call, offset in bytes)."""

    kernel: Compiled
    tasks: int
    words: Sequence[int | list[int] | tuple[int, int]]
    after: Sequence[int]  # the earlier launches that must finish first
    rounds: int = 1  # of `tasks` tasks each


class _Table(np.ndarray[Any, Any]):
    """What the scheduler reads. It has only the kernels' addresses, so it keeps them loaded too."""

    __slots__ = ("kernels",)
    kernels: list[Compiled]


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@functools.cache
def _binder() -> Callable[[object], Callable[..., int]]:
    """A built-in function is twenty times cheaper to call than a ctypes one."""
    method = _MethodDef(b"kernels", scheduler.enter(), _METH_FASTCALL, None)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(method))  # the functions made from it do not own it
    pointer = ctypes.c_void_p
    new = pool.python_function("PyCFunction_NewEx", ctypes.py_object, pointer, ctypes.py_object, pointer)
    return lambda table: new(ctypes.addressof(method), table, None)


def bind(launches: Sequence[Launch], *, brief: bool, wide: bool = False) -> Callable[..., int]:
    """A `brief` stretch keeps the GIL, which would take longer to get back than the kernels take to run.

    A `wide` one is worth sharing with the workers even if each launch is a single task.
    """
    assert len(launches) <= scheduler.MAX_STEPS
    followers: list[list[int]] = [[] for _ in launches]
    for number, launch in enumerate(launches):
        for earlier in launch.after:
            followers[earlier].append(number)
    parallel = wide or any(launch.tasks > 1 for launch in launches)
    ready = len(Stretch) + len(Step) * len(launches)
    table = [pool.address(start=parallel), len(launches), parallel, parallel or not brief, ready, followers.count([])]
    table += [0] * (len(Step) * len(launches))
    roots = sum(1 << number for number, launch in enumerate(launches) if not launch.after)
    table += memoryview(roots.to_bytes((len(launches) + 63) // 64 * 8, "little")).cast("q")
    inward = []  # the words that hold the position of a table, and need its address
    for number, launch in enumerate(launches):
        assert len(launch.words) <= scheduler.MAX_WORDS
        pairs: list[int] = []
        pointing = []
        for word in launch.words:
            if isinstance(word, list):
                pointing.append(len(pairs) + 1)
                pairs += (-1, 8 * len(table))
                table += word
            else:
                pairs += word if isinstance(word, tuple) else (-1, word)
        start, kernel = len(table), launch.kernel
        inward += [start + position for position in pointing]
        table += [*pairs, *followers[number]]
        first = len(Stretch) + len(Step) * number
        step = [kernel.address, launch.tasks * launch.rounds, launch.tasks, kernel.flushes, kernel.most]
        step += [start, len(launch.words)]
        table[first : first + len(Step)] = [*step, len(launch.after), start + len(pairs), len(followers[number])]
    array = _Table(len(table), np.int64)
    array[:], array.kernels = table, [launch.kernel for launch in launches]
    if inward:
        array[inward] += array.ctypes.data
    return _binder()(array)
