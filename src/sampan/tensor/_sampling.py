"""Random tensors. Each call takes one key from the stream that `paddle.seed` restarts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan._engine.autodiff import inplace
from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.dtypes import DType
from sampan._engine.core.random import Generator, generator
from sampan._engine.core.tensor import Number
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import Shape
from sampan._engine.ops import basic, ordering, random, sampling
from sampan._engine.ops import complex as parts
from sampan.framework._places import PlaceLike
from sampan.tensor._arguments import DTypeLike, Ints, as_dtype, as_int, as_number, as_shape, known_shape
from sampan.tensor._calling import api, deferrable, spread
from sampan.tensor._conversion import to_tensor
from sampan.tensor._promotion import converted, like

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "bernoulli", "bernoulli_", "binomial", "exponential_", "multinomial", "normal", "normal_", "poisson", "rand",
    "rand_like", "randint", "randint_like", "randn", "randn_like", "randperm", "standard_gamma", "standard_normal",
    "uniform", "uniform_",
]  # fmt: skip


def _unit(shape: Shape, dtype: DType, source: Generator = generator) -> Tensor:
    return random.uniform(source.next_key(), shape=shape, dtype=dtype)


def _gaussian(shape: Shape, dtype: DType) -> Tensor:
    if dtype.kind == "c":  # each part has half the variance
        part = dtypes.float32 if dtype is dtypes.complex64 else dtypes.float64
        return parts.complex_(_gaussian(shape, part), _gaussian(shape, part)) * 0.5**0.5
    return random.normal(generator.next_key(), shape=shape, dtype=dtype)


@spread(0)
@api
def rand(
    shape: Ints, dtype: DTypeLike | None = None, name: str | None = None, *, out: Tensor | None = None,
    device: PlaceLike | None = None, requires_grad: bool = False, pin_memory: bool = False,
) -> Tensor:  # fmt: skip
    """Uniform in [0, 1)."""
    return _unit(as_shape("rand", shape), as_dtype("rand", dtype))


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
    return _unit(input._type.shape, as_dtype("rand_like", dtype, input.dtype))


@api
def randn_like(
    x: Tensor, dtype: DTypeLike | None = None, name: str | None = None, *, device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:  # fmt: skip
    """`randn`, with the shape and by default the dtype of a tensor."""
    return _gaussian(x._type.shape, as_dtype("randn_like", dtype, x.dtype))


@api
def uniform(
    shape: Ints, dtype: DTypeLike | None = None, min: float = 0, max: float = 1.0, seed: int = 0,
    name: str | None = None, *, out: Tensor | None = None, device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:  # fmt: skip
    """Uniform from `min` to `max`. A seed other than 0 gives the same values each time, and leaves the stream alone."""
    low, high, source = as_number("uniform", "min", min), as_number("uniform", "max", max), generator
    if seed:
        source = Generator()
        source.seed(as_int("uniform", "seed", seed))
    return _unit(as_shape("uniform", shape), as_dtype("uniform", dtype), source).scale(high - low, low)


@api
def normal(
    mean: Number | Tensor = 0.0, std: float | Tensor = 1.0, shape: Ints | None = None, name: str | None = None, *,
    out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Normal. If the mean or the deviation is a tensor, that gives the shape and dtype."""
    tensors = [each for each in (mean, std) if isinstance(each, EngineTensor)]
    if not tensors:
        if shape is None:
            raise errors.invalid_argument("normal", "give a shape, or a Tensor as the mean or the deviation.")
        dtype = dtypes.complex64 if isinstance(mean, complex) else as_dtype("normal", None)
        return _gaussian(as_shape("normal", shape), dtype).scale(std, as_number("normal", "mean", mean))
    first = tensors[0]
    deviation = like("normal", std, first)
    if deviation._type.size == first._type.size:
        deviation = deviation.reshape(first.shape)
    extents = types.broadcast_shapes("normal", first._type.shape, deviation._type.shape)
    return _gaussian(extents, first.dtype) * deviation + like("normal", mean, first)


def _integers(call: str, low: Any, high: Any, shape: Shape, dtype: DType) -> Tensor:
    low, high = (as_int(call, "a bound", bound) for bound in ((0, low) if high is None else (low, high)))
    if not 0 < high - low < 1 << 63:
        raise errors.invalid_argument(call, f"high must exceed low by 1 to 2**63 - 1, but they are {high} and {low}.")
    drawn = random.integers(generator.next_key(), shape=shape, bound=high - low)
    return converted(drawn + low if low else drawn, dtype)


@api
def randint(
    low: int = 0, high: int | None = None, shape: Ints = [1],  # noqa: B006
    dtype: DTypeLike | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Integers in [low, high), or in [0, low) with no `high`."""
    return _integers("randint", low, high, as_shape("randint", shape), as_dtype("randint", dtype, dtypes.int64))


@api
def randint_like(
    x: Tensor, low: int = 0, high: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """`randint`, with the shape and by default the dtype of a tensor."""
    return _integers("randint_like", low, high, x._type.shape, as_dtype("randint_like", dtype, x.dtype))


@api
def randperm(
    n: int, dtype: DTypeLike = "int64", name: str | None = None, *, out: Tensor | None = None,
    device: PlaceLike | None = None, requires_grad: bool = False, pin_memory: bool = False,
) -> Tensor:  # fmt: skip
    """The integers below n in a random order."""
    keys = _unit(as_shape("randperm", [n]), dtypes.float64)
    return converted(ordering.ranking(keys, count=None, descending=False), as_dtype("randperm", dtype, dtypes.int64))


def _coins(call: str, x: Tensor, p: Any) -> Tensor:
    chance = to_tensor(p, dtypes.float64)
    if p is x or chance.ndim == 0:  # Paddle lets the tensor `p` of bernoulli_ stray
        _check_chances(call, chance)
    return converted(_unit(x._type.shape, dtypes.float64) < chance, x.dtype)


def _check_chances(call: str, chance: Tensor) -> None:
    if not ((chance >= 0) & (chance <= 1)).all():
        raise errors.invalid_argument(call, "each probability must be from 0 to 1.")


@api
def bernoulli(x: Tensor, p: float | None = None, name: str | None = None) -> Tensor:
    """1 with the probability that each element gives, or else `p`, and otherwise 0."""
    return _coins("bernoulli", x, x if p is None else p)


@api
def multinomial(
    x: Tensor, num_samples: int = 1, replacement: bool = False, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Positions along the last axis of a vector or matrix, drawn in proportion to its weights."""
    weights, count = to_tensor(x, dtypes.float64), as_int("multinomial", "num_samples", num_samples)
    usable = x.ndim in (1, 2) and count > 0 and ((weights >= 0) & weights.isfinite()).all()
    if not usable or not ((weights > 0).sum(-1) >= (1 if replacement else count)).all():
        raise errors.invalid_argument(
            "multinomial",
            f"cannot draw {count} from weights of shape {list(x.shape)}. They must be 1-D or 2-D, finite and not "
            "negative, and each row needs a positive one (without replacement, one for each draw).",
        )
    if not replacement:  # the first to ring of exponential clocks with these rates
        logs = weights.log() - (-(_unit(x._type.shape, dtypes.float64) + 2.0**-54).log()).log()
        return ordering.ranking(logs, count=count, descending=True)
    totals = weights.cumsum(-1).reshape([-1, x.shape[-1]])
    marks = _unit((len(totals), count), dtypes.float64) * totals[:, -1:]
    drawn = [np.searchsorted(row, mark, "right") for row, mark in zip(totals.numpy(), marks.numpy())]
    return to_tensor(np.array(drawn, np.int64).reshape(*x.shape[:-1], count))


@api
def poisson(x: Tensor, name: str | None = None) -> Tensor:
    """Counts of events, at the rate that each element gives."""
    # Paddle gives a gradient of zeros, so that backward through a draw is no error.
    return basic.where(x > math.inf, x, sampling.poisson(generator.next_key(), x))


@api
def standard_gamma(x: Tensor, name: str | None = None) -> Tensor:
    """Gamma variates of scale 1, with the shape parameter that each element gives."""
    return sampling.standard_gamma(generator.next_key(), x)


@api
def binomial(count: Tensor, prob: Tensor, name: str | None = None) -> Tensor:
    """How many of `count` trials succeed, as int64."""
    return sampling.binomial(generator.next_key(), count, prob)


def _refilled(call: str, x: Tensor, draw: Callable[..., Tensor], *arguments: Any) -> Tensor:
    inplace.overwrite(call, x, deferrable(draw)(x, *arguments))
    return x


@api
def uniform_(x: Tensor, min: float = 0, max: float = 1.0, seed: int = 0, name: str | None = None) -> Tensor:
    """Fills the tensor as `uniform` would."""
    return _refilled("uniform_", x, lambda x: uniform(known_shape(x), x.dtype, min, max, seed))


@api
def normal_(x: Tensor, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> Tensor:
    """Fills the tensor as `normal` would."""
    return _refilled("normal_", x, lambda x: _gaussian(x._type.shape, x.dtype).scale(std, mean))


@api
def bernoulli_(x: Tensor, p: float | Tensor = 0.5, name: str | None = None) -> Tensor:
    """Fills the tensor with 1 with probability `p`, and otherwise 0."""
    return _refilled("bernoulli_", x, lambda x, p: _coins("bernoulli_", x, p), p)


@api
def exponential_(x: Tensor, lam: float = 1.0, name: str | None = None) -> Tensor:
    """Fills the tensor with waiting times at rate `lam`."""
    if not lam > 0:
        raise errors.invalid_argument("exponential_", f"lam must be positive, but is {lam}.")
    return _refilled("exponential_", x, lambda x: (-_unit(x._type.shape, x.dtype)).log1p() / -lam)
