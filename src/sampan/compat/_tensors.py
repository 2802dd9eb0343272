"""Functions that share a name with one of Paddle's, but take PyTorch's arguments and give its results."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any, NamedTuple

from sampan import linalg, tensor
from sampan._engine.core import errors
from sampan.framework.random import Generator
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_axis, as_ints, known_extent
from sampan.tensor._calling import api, deliver
from sampan.tensor._promotion import converted, widest
from sampan.tensor._sorting import ordered


class MinMaxRetType(NamedTuple):
    values: Tensor
    indices: Tensor


class MedianRetType(NamedTuple):
    values: Tensor
    indices: Tensor


class SortRetType(NamedTuple):
    values: Tensor
    indices: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def _delivered(call: str, result: Any, out: Any) -> Any:
    if out is None:
        return result
    wanted, given = (len(each) if isinstance(each, tuple | list) else None for each in (result, out))
    if wanted != given:
        raise errors.invalid_type(call, f"out must be {'a pair of Tensors' if wanted else 'one Tensor'} here.")
    return deliver(call, result, out)


def _extreme(call: str, x: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    given = dict(zip(("other" if args and isinstance(args[0], Tensor) else "dim", "keepdim"), args)) | kwargs
    if isinstance(x, Tensor) and len(given) == len(args) + len(kwargs):
        if not given:
            return getattr(x, call)()
        if given.keys() == {"other"} and isinstance(given["other"], Tensor):
            return getattr(x, f"{call}imum")(given["other"])
        if given.keys() <= {"dim", "keepdim"} and type(axis := given.get("dim")) is int:
            places = getattr(x, f"arg{call}")(axis, True)
            pair = (x.take_along_axis(places, axis) if x.ndim else x, places)
            return MinMaxRetType(*[each if given.get("keepdim") or not x.ndim else each.squeeze(axis) for each in pair])
    got = ", ".join([type(each).__name__ for each in (x, *args)] + [f"{name}=..." for name in kwargs])
    raise errors.invalid_type(
        f"compat.{call}", f"give (Tensor), (Tensor, other) or (Tensor, dim, keepdim), not ({got})."
    )


def max(input: Tensor, *args: Any, out: Any = None, **kwargs: Any) -> Any:
    """The largest element; with `other`, the larger of each pair; with `dim`, the largest values and their indices."""
    return _delivered("compat.max", _extreme("max", input, args, kwargs), out)


def min(input: Tensor, *args: Any, out: Any = None, **kwargs: Any) -> Any:
    """The counterpart of `max`."""
    return _delivered("compat.min", _extreme("min", input, args, kwargs), out)


def median(input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None) -> Any:
    """The lower middle value and, along `dim`, its index."""
    result = tensor.median(input, dim, keepdim, "min")
    return _delivered("compat.median", result if dim is None else MedianRetType(*result), out)


def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None) -> Any:
    """`median` of the elements that are not NaN."""
    result = tensor.nanmedian(input, dim, keepdim, "min")
    return _delivered("compat.nanmedian", result if dim is None else MedianRetType(*result), out)


@api
def _sorted(x: Tensor, axis: int, descending: bool) -> tuple[Tensor, Tensor]:
    return ordered("sort", x, axis, None, descending)


def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False, out: Any = None) -> SortRetType:
    """The values in order along an axis, and where they were. The order is always stable."""
    return _delivered("compat.sort", SortRetType(*_sorted(input, dim, descending)), out)


def unique(
    input: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False,
    dim: int | None = None,
) -> Any:  # fmt: skip
    """`paddle.unique`, with PyTorch's order of arguments."""
    return tensor.unique(input, False, return_inverse, return_counts, dim, sorted=sorted)


@api
def split(tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Pieces of the listed sizes, or of one size, of which the last may fall short."""
    axis, size = as_axis("split", dim, tensor.ndim), split_size_or_sections
    if isinstance(size, int):
        if size < 1:
            raise AssertionError(f"split: the size of a piece must be positive, but is {size}.")
        extent = known_extent(tensor, axis)
        sizes: Sequence[int] = [builtins.min(size, extent - start) for start in range(0, extent or 1, size)]
    elif builtins.min(sizes := as_ints("split", "the sizes", size), default=0) < 0:
        raise errors.invalid_argument("split", f"no size may be negative, but they are {list(sizes)}.")
    return tuple(tensor.split(list(sizes), axis))


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and values, whatever their dtypes."""
    if not (isinstance(input, Tensor) and isinstance(other, Tensor)):
        raise errors.invalid_type("compat.equal", "both arguments must be Tensors. Use paddle.to_tensor().")
    dtype = widest(input.dtype, other.dtype)
    return bool(tensor.equal_all(converted(input, dtype), converted(other, dtype)))


def slogdet(x: Tensor, out: Any = None) -> SlogdetResult:
    """The sign of each determinant and the logarithm of its magnitude."""
    both = linalg.slogdet(x)
    size = both[1].real() if both.dtype.kind == "c" else both[1].clone()
    return _delivered("compat.slogdet", SlogdetResult(both[0].clone(), size), out)


def seed() -> int:
    """Restarts the random stream from a seed that the system picks, and returns that."""
    return Generator().seed()
