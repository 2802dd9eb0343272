"""The spellings of sizes, padding and data formats that convolution and pooling share."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from sampan._engine.core import errors
from sampan._engine.core.tensor import Tensor
from sampan._engine.core.types import Shape
from sampan._engine.ops.pooling import Sliding
from sampan._engine.ops.shapes import transpose
from sampan._engine.ops.windows import Pads

Size: TypeAlias = int | Sequence[Any]
Padding: TypeAlias = Size | str

_FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
_LIMIT = 1 << 31


def is_channels_last(call: str, data_format: str, rank: int) -> bool:
    first, last = _FORMATS[rank]
    if data_format not in (first, last):
        raise errors.invalid_argument(call, f"data_format must be {first!r} or {last!r}, but is {data_format!r}.")
    return data_format == last


def channels_first(call: str, x: Any, rank: int, last: bool) -> Any:
    """Checks x, and views it as the ops take images."""
    if not isinstance(x, Tensor):
        raise errors.invalid_argument(call, f"x must be a Tensor, not {type(x).__name__}. Use paddle.to_tensor().")
    if x.ndim != rank + 2:
        raise errors.invalid_argument(
            call, f"x must be {rank + 2}-D ({_FORMATS[rank][last]}), but has shape {list(x.shape)}."
        )
    return transpose(x, perm=(0, rank + 1, *range(1, rank + 1))) if last else x


def channels_last(x: Any) -> Any:
    return transpose(x, perm=(0, *range(2, x.ndim), 1))


def natural(call: str, name: str, value: Any) -> int:
    try:
        if 0 <= (number := operator.index(value)) < _LIMIT:
            return number
    except TypeError:
        pass
    raise errors.invalid_argument(call, f"{name} takes integers from 0 to {_LIMIT - 1}, but got {value!r:.200}.")


def _entries(value: Any) -> Any:
    """The entries of a list, tuple, array or tensor, or None for a single value."""
    if isinstance(value, (list, tuple)):
        return value
    return value.tolist() if getattr(value, "ndim", 0) else None


def per_axis(call: str, name: str, value: Any, rank: int, optional: bool = False) -> tuple[Any, ...]:
    """One number for each spatial axis. With `optional`, an entry may be None."""
    if type(value) is int and 0 <= value < _LIMIT:
        return (value,) * rank
    if (entries := _entries(value)) is None:
        entries = [value] * rank
    if len(entries) != rank:
        raise errors.invalid_argument(call, f"{name} must be one integer or {rank} of them, but is {value!r:.200}.")
    return tuple([None if optional and entry is None else natural(call, name, entry) for entry in entries])


def as_pads(call: str, padding: Any, rank: int, last: bool) -> Pads:
    """Reads "same", "valid", a number, one or two numbers per spatial axis, or a pair for every axis."""
    if isinstance(padding, str):
        if padding.lower() in ("same", "valid"):
            return "same" if padding.lower() == "same" else ((0, 0),) * rank
    elif (entries := _entries(padding)) is None:
        return ((number := natural(call, "padding", padding), number),) * rank
    elif len(entries) == rank + 2 and _entries(entries[0]) is not None:
        pairs = [per_axis(call, "each pair of padding", pair, 2) for pair in entries]
        if any(pairs.pop(-1 if last else 1) + pairs.pop(0)):
            raise errors.invalid_argument(call, f"the batch and channel axes cannot be padded, as in {padding}.")
        return tuple(pairs)
    elif len(entries) in (rank, 2 * rank):
        numbers: Shape = per_axis(call, "padding", entries, len(entries))
        befores, afters = (numbers, numbers) if len(numbers) == rank else (numbers[::2], numbers[1::2])
        return tuple(zip(befores, afters, strict=True))
    raise errors.invalid_argument(
        call,
        f"padding must be 'SAME', 'VALID', an integer, a list of {rank} or {2 * rank} integers, or {rank + 2} pairs, "
        f"but is {padding!r:.200}.",
    )


def as_sliding(
    call: str, rank: int, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool, exclusive: bool, last: bool
) -> Sliding:
    if ceil_mode and isinstance(padding, str) and padding.lower() == "valid":
        raise errors.invalid_argument(call, "padding='VALID' rules out ceil_mode=True. Use padding=0.")
    sizes, pads = per_axis(call, "kernel_size", kernel_size, rank), as_pads(call, padding, rank, last)
    strides = sizes if stride is None else per_axis(call, "stride", stride, rank)
    return Sliding(sizes, strides, pads, bool(ceil_mode) and pads != "same", bool(exclusive))
