"""Memory for results. Large blocks are reused, since page faults on fresh memory cost more than most kernels."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import mmap
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan._engine.core import errors
from sampan._engine.core.types import Array, TensorType

_POOLED_FROM = 32 << 10  # bytes; below this, malloc reuses memory well
_KEPT_UP_TO = 1 << 30
_HUGE_PAGE = 2 << 20
_SLACK = 32 << 20
# Blocks start on a page. Staggering the data keeps a kernel's streams from competing for the same cache sets.
_STAGGER = 4096
_offsets = itertools.cycle(range(0, _STAGGER, 320))

# Blocks come back from any thread at any time, so these are changed only by operations that the GIL makes atomic.
_idle: dict[int, list[_Lease]] = collections.defaultdict(list)
_leases: dict[int, _Lease] = {}  # the latest of each block, by the block's id
_peak = _largest = 0


def _size_class(nbytes: int) -> int:
    """Rounds up to one of four sizes per doubling."""
    step = 1 << (nbytes - 1).bit_length() - 3
    return -(-nbytes // step) * step


class _Block(mmap.mmap):
    size_class: int
    offset: int


class _Lease(weakref.ref[Any]):
    """Watches a block's array, and goes on a shelf when the array and all its views have gone.

    The callback is the shelf's own `append`, since a Ctrl-C that lands in a Python callback is lost.
    """

    __slots__ = ("block", "size")
    block: _Block | None  # None for one too large to keep
    size: int


def held() -> tuple[int, int]:
    """The bytes in use, and the bytes kept for reuse."""
    busy = sum(lease.size for lease in list(_leases.values()) if lease() is not None)
    return busy, sum(size * len(blocks) for size, blocks in list(_idle.items()))


def _trim(excess: int) -> None:
    for size, blocks in sorted(_idle.items(), key=lambda entry: -entry[0] * len(entry[1])):
        with contextlib.suppress(IndexError):
            while excess > 0:
                _leases.pop(id(blocks.pop(0).block), None)
                excess -= size


def release() -> None:
    """Gives the idle blocks back to the system."""
    _trim(sys.maxsize)


def _new_block(size: int, type_: TensorType) -> _Block:
    """The pool holds at most half as much again as was ever in use at once."""
    global _peak, _largest
    if size > _largest:  # often a compiled step's scratch, which replaces what its eager runs used
        _largest = size
        _trim(size)
    if any(_idle.values()):
        busy, idle = held()
        _peak = max(_peak, busy + size)
        _trim(busy + idle + size - _peak * 3 // 2 - _SLACK)
    private: dict[str, Any] = {} if sys.platform == "win32" else {"flags": mmap.MAP_PRIVATE}
    for _ in range(2):
        try:
            block = _Block(-1, size + _STAGGER, **private)
        except (OSError, OverflowError):
            release()
            continue
        if size >= _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
            with contextlib.suppress(OSError):
                block.madvise(mmap.MADV_HUGEPAGE)
        block.size_class, block.offset = size, next(_offsets)
        return block
    raise errors.resource_exhausted(
        "allocate", f"no memory for a {type_} tensor ({size:,} bytes). Check its shape, or use a smaller batch."
    )


def aligned(type_: TensorType) -> Array:
    """A lasting array of a dense type, outside the pool, that starts on a cache line."""
    assert type_.strides is not None
    size = type_.dtype.itemsize
    block = np.empty(type_.size * size + 64, np.uint8)
    strides = [stride * size for stride in type_.strides]
    return np.ndarray(type_.shape, type_.dtype.numpy, block, -block.ctypes.data % 64, strides)


def allocator(type_: TensorType) -> Callable[[], Array]:
    """A function that gives uninitialised arrays of a dense type."""
    assert type_.strides is not None
    shape, dtype = type_.shape, type_.dtype.numpy
    strides = None if type_.contiguous else tuple(stride * dtype.itemsize for stride in type_.strides)
    nbytes = type_.size * dtype.itemsize
    if nbytes < _POOLED_FROM:
        if strides is None:
            return functools.partial(np.empty, shape, dtype)
        return lambda: np.ndarray(shape, dtype, None, 0, strides)

    sizes = [_size_class(nbytes)]
    while len(sizes) < 5:  # a block up to twice the size will do
        sizes.append(_size_class(sizes[-1] + 1))
    shelves = [_idle[size] for size in sizes]

    def allocate() -> Array:
        block: Any = None
        for shelf in shelves:
            if shelf:
                try:
                    block = shelf.pop().block  # the newest is the likeliest to be in cache
                    break
                except IndexError:  # another thread was quicker
                    pass
        if block is None:
            block = _new_block(sizes[0], type_)
        array: Array = np.ndarray(shape, dtype, block, block.offset, strides)
        size = block.size_class
        kept = size <= _KEPT_UP_TO
        lease = _Lease(array, _idle[size].append if kept else None)
        lease.block, lease.size = block if kept else None, size
        _leases[id(block)] = lease
        return array

    return allocate
