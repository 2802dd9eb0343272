"""Random tensors of a given shape. Each call takes one key from the stream that `paddle.seed` restarts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sampan import _former_homes
from sampan._engine.core import devices, dtypes, errors, types
from sampan._engine.core.dispatch import apply
from sampan._engine.core.dtypes import DType
from sampan._engine.core.fusing import fused
from sampan._engine.core.op import Op
from sampan._engine.core.random import Generator, generator
from sampan._engine.core.tensor import Number, scalar
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import Shape
from sampan._engine.ops import complex as parts
from sampan._engine.ops import elementary, random, sampling
from sampan.framework._places import PlaceLike
from sampan.framework.dtype import iinfo
from sampan.tensor._arguments import (
    DTypeLike,
    Ints,
    as_axis,
    as_dtype,
    as_int,
    as_ints,
    as_number,
    as_shape,
    known_extent,
    known_shape,
)
from sampan.tensor._binary import coefficient
from sampan.tensor._calling import api, spread
from sampan.tensor._promotion import converted, like

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "gaussian", "log_normal", "normal", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like",
    "randperm", "standard_normal", "uniform", "uniform_random_batch_size_like",
]  # fmt: skip

_HELD = {dtype: range(iinfo(dtype).min, iinfo(dtype).max + 1) for dtype in dtypes.INTEGERS}


def unit_draws(shape: Shape, dtype: DType, source: Generator = generator) -> Tensor:
    return apply(random.uniform, (source.next_key(),), (("shape", shape), ("dtype", dtype)))


def _scaled(draw: Op, shape: Shape, dtype: DType, source: Generator, factor: Any, shift: Any) -> Tensor:
    wide = dtypes.float32 if dtype in dtypes.HALVES else dtype
    terms = coefficient(factor, wide), coefficient(shift, wide)
    return _drawn_and_scaled(source.next_key(), *terms, draw=draw, shape=shape, dtype=dtype)


@fused("random")
def _drawn_and_scaled(key: Tensor, factor: Tensor, shift: Tensor, *, draw: Op, shape: Shape, dtype: DType) -> Tensor:
    return elementary.scale(draw(key, shape=shape, dtype=dtype), factor, shift)


def stream(call: str, seed: int) -> Generator:
    """A seed other than 0 gives the same values each time, and leaves the stream alone."""
    if not seed:
        return generator
    return Generator(as_int(call, "seed", seed))


def _gaussian(shape: Shape, dtype: DType, source: Generator = generator) -> Tensor:
    if dtype.kind == "c":  # each part has half the variance
        part = dtypes.float32 if dtype is dtypes.complex64 else dtypes.float64
        return parts.complex_(_gaussian(shape, part, source), _gaussian(shape, part, source)) * 0.5**0.5
    return random.normal(source.next_key(), shape=shape, dtype=dtype)


@spread(0)
@api
def rand(
    shape: Ints, dtype: DTypeLike | None = None, name: str | None = None, *, out: Tensor | None = None,
    device: PlaceLike | None = None, requires_grad: bool = False, pin_memory: bool = False,
) -> Tensor:  # fmt: skip
    """Uniform in [0, 1)."""
    return unit_draws(as_shape("rand", shape), as_dtype("rand", dtype))


@spread(0)
@api
def randn(
    shape: Ints, dtype: DTypeLike | None = None, name: str | None = None, *, out: Tensor | None = None,
    device: PlaceLike | None = None, requires_grad: bool = False, pin_memory: bool = False,
) -> Tensor:  # fmt: skip
    """Normal, with mean 0 and variance 1."""
    return _gaussian(as_shape("randn", shape), as_dtype("randn", dtype))


@api
def standard_normal(
    shape: Ints, dtype: DTypeLike | None = None, name: str | None = None, *, out: Tensor | None = None,
    device: PlaceLike | None = None, requires_grad: bool = False,
) -> Tensor:  # fmt: skip
    """The same as `randn`."""
    return randn(shape, dtype)


@api
def rand_like(
    input: Tensor, name: str | None = None, *, dtype: DTypeLike | None = None, device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:  # fmt: skip
    """`rand`, with the shape and by default the dtype of a tensor."""
    with devices.at(input._type.device):
        return unit_draws(known_shape(input), as_dtype("rand_like", dtype, input.dtype))


@api
def randn_like(
    x: Tensor, dtype: DTypeLike | None = None, name: str | None = None, *, device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:  # fmt: skip
    """`randn`, with the shape and by default the dtype of a tensor."""
    with devices.at(x._type.device):
        return _gaussian(known_shape(x), as_dtype("randn_like", dtype, x.dtype))


@api
def uniform(
    shape: Ints, dtype: DTypeLike | None = None, min: float = 0, max: float = 1.0, seed: int = 0,
    name: str | None = None, *, out: Tensor | None = None, device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:  # fmt: skip
    """Uniform from `min` to `max`. A seed other than 0 gives the same values each time, and leaves the stream alone."""
    low, high = as_number("uniform", "min", min), as_number("uniform", "max", max)
    extents, kind = as_shape("uniform", shape), as_dtype("uniform", dtype)
    return _scaled(random.uniform, extents, kind, stream("uniform", seed), high - low, low)


@api
def uniform_random_batch_size_like(
    input: Tensor, shape: Ints, dtype: DTypeLike = "float32", input_dim_idx: int = 0, output_dim_idx: int = 0,
    min: float = -1.0, max: float = 1.0, seed: int = 0,
) -> Tensor:  # fmt: skip
    """`uniform`, with one extent of the shape taken from a tensor."""
    call = "uniform_random_batch_size_like"
    extents = list(as_ints(call, "shape", shape))
    extents[as_axis(call, output_dim_idx, len(extents))] = known_extent(input, as_axis(call, input_dim_idx, input.ndim))
    return uniform(extents, dtype, min, max, seed)


@api
def gaussian(
    shape: Ints, mean: Number = 0.0, std: float = 1.0, seed: int = 0, dtype: DTypeLike | None = None,
    name: str | None = None, *, out: Tensor | None = None, device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:  # fmt: skip
    """Normal. A seed other than 0 gives the same values each time, and leaves the stream alone."""
    kind, centre = as_dtype("gaussian", dtype), as_number("gaussian", "mean", mean)
    if isinstance(centre, complex) and kind.kind != "c":
        raise errors.invalid_type("gaussian", f"a complex mean needs a complex dtype, but this is {kind.label}.")
    if kind.kind == "c" and not isinstance(centre, complex):  # Paddle gives a real mean to both parts
        centre = complex(centre, centre)
    extents, source = as_shape("gaussian", shape), stream("gaussian", seed)
    if kind.kind == "c":
        return _gaussian(extents, kind, source).scale(std, centre)
    return _scaled(random.normal, extents, kind, source, std, centre)


@api
def normal(
    mean: Number | Tensor = 0.0, std: float | Tensor = 1.0, shape: Ints | None = None, name: str | None = None, *,
    out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Normal. If the mean or the deviation is a tensor, that gives the shape and dtype."""
    if not (isinstance(mean, EngineTensor) or isinstance(std, EngineTensor)):
        if shape is None:
            raise errors.invalid_argument("normal", "give a shape, or a Tensor as the mean or the deviation.")
        centre, width = as_number("normal", "mean", mean), as_number("normal", "std", std)
        return gaussian(as_shape("normal", shape), centre, width, 0, "complex64" if isinstance(mean, complex) else None)
    first: Any = mean if isinstance(mean, EngineTensor) else std
    first = converted(first, dtypes.complex64) if isinstance(mean, complex) else first
    known_shape(first)
    deviation = like("normal", std, first)
    if deviation._type.size == first._type.size:
        deviation = deviation.reshape(first.shape)
    extents = types.broadcast_shapes("normal", first._type.shape, deviation._type.shape)
    return _gaussian(extents, first.dtype) * deviation + like("normal", mean, first)


@api
def log_normal(
    mean: float | Tensor = 1.0, std: float | Tensor = 2.0, shape: Ints | None = None, name: str | None = None
) -> Tensor:
    """The exponential of `normal`."""
    return normal(mean, std, shape).exp()


def integer_draws(call: str, low: Any, high: Any, shape: Shape, dtype: DType) -> Tensor:
    low, high = as_ints(call, "the bounds", (0, low) if high is None else (low, high))
    if not 0 < high - low < 1 << 63:
        raise errors.invalid_argument(call, f"high must exceed low by 1 to 2**63 - 1, but they are {high} and {low}.")
    if dtype is dtypes.int64 and not low:  # the usual call is one op as it is
        return apply(random.integers, (generator.next_key(),), (("shape", shape), ("bound", high - low)))
    _check_fit(call, low, high, dtype)
    start = scalar(low, dtypes.int64) if low else None
    return _drawn_and_moved(generator.next_key(), start, shape=shape, bound=high - low, dtype=dtype)


@fused("randint")
def _drawn_and_moved(key: Tensor, start: Tensor | None, *, shape: Shape, bound: int, dtype: DType) -> Tensor:
    """One kernel, so that a narrow dtype needs no int64 array."""
    drawn = random.integers(key, shape=shape, bound=bound)
    return converted(drawn if start is None else drawn + start, dtype)


def _check_fit(call: str, low: int, high: int, dtype: DType) -> None:
    if dtype in dtypes.INTEGERS and not _HELD[dtype].start <= low <= high <= _HELD[dtype].stop:
        raise errors.out_of_range(call, f"{dtype.label} cannot hold {low} to {high - 1}. Use a wider dtype.")


@api
def randint(
    low: int = 0, high: int | None = None, shape: Ints = [1],  # noqa: B006
    dtype: DTypeLike | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Integers in [low, high), or in [0, low) with no `high`."""
    return integer_draws("randint", low, high, as_shape("randint", shape), as_dtype("randint", dtype, dtypes.int64))


@api
def randint_like(
    x: Tensor, low: int = 0, high: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """`randint`, with the shape and by default the dtype of a tensor."""
    with devices.at(x._type.device):
        return integer_draws("randint_like", low, high, known_shape(x), as_dtype("randint_like", dtype, x.dtype))


@api
def randperm(
    n: int, dtype: DTypeLike = "int64", name: str | None = None, *, out: Tensor | None = None,
    device: PlaceLike | None = None, requires_grad: bool = False, pin_memory: bool = False,
) -> Tensor:  # fmt: skip
    """The integers below n in a random order."""
    (count,), kind = as_shape("randperm", [n]), as_dtype("randperm", dtype, dtypes.int64)
    _check_fit("randperm", 0, count, kind)
    return converted(apply(sampling.permutation, (generator.next_key(),), (("count", count),)), kind)


if not TYPE_CHECKING:  # a type checker would take any name for present
    __getattr__ = _former_homes.getter(__name__)
