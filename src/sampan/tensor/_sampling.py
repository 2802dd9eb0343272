"""Random tensors. Each call takes one key from the stream that `paddle.seed` restarts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sampan._engine.autodiff import inplace
from sampan._engine.core import devices, dtypes, errors, types
from sampan._engine.core.dispatch import apply
from sampan._engine.core.dtypes import DType
from sampan._engine.core.fusing import fused
from sampan._engine.core.op import Op
from sampan._engine.core.random import Generator, generator
from sampan._engine.core.tensor import Number, scalar
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import Shape
from sampan._engine.ops import basic, checks, elementary, ordering, random, sampling
from sampan._engine.ops import complex as parts
from sampan.framework._places import PlaceLike
from sampan.framework.dtype import finfo, iinfo
from sampan.framework.random import Generator as Stream
from sampan.tensor._arguments import (
    DTypeLike,
    Ints,
    as_axis,
    as_dtype,
    as_int,
    as_ints,
    as_number,
    as_shape,
    check_choice,
    check_tensor,
    known_extent,
    known_shape,
)  # fmt: skip
from sampan.tensor._binary import coefficient
from sampan.tensor._calling import api, deferrable, spread
from sampan.tensor._promotion import converted, like

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "bernoulli", "bernoulli_", "binomial", "cauchy_", "exponential_", "gaussian", "gaussian_", "geometric_",
    "log_normal", "log_normal_", "multinomial", "normal", "normal_", "poisson", "rand", "rand_like", "randint",
    "randint_like", "randn", "randn_like", "random_", "randperm", "standard_gamma", "standard_normal", "uniform",
    "uniform_", "uniform_random_batch_size_like",
]  # fmt: skip


def _unit(shape: Shape, dtype: DType, source: Generator = generator) -> Tensor:
    return apply(random.uniform, (source.next_key(),), (("shape", shape), ("dtype", dtype)))


def _scaled(draw: Op, shape: Shape, dtype: DType, source: Generator, factor: Any, shift: Any) -> Tensor:
    wide = dtypes.float32 if dtype in dtypes.HALVES else dtype
    terms = coefficient(factor, wide), coefficient(shift, wide)
    return _drawn_and_scaled(source.next_key(), *terms, draw=draw, shape=shape, dtype=dtype)


@fused("random")
def _drawn_and_scaled(key: Tensor, factor: Tensor, shift: Tensor, *, draw: Op, shape: Shape, dtype: DType) -> Tensor:
    return elementary.scale(draw(key, shape=shape, dtype=dtype), factor, shift)


def _source(call: str, seed: int) -> Generator:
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
    with devices.at(input._type.device):
        return _unit(known_shape(input), as_dtype("rand_like", dtype, input.dtype))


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
    return _scaled(random.uniform, extents, kind, _source("uniform", seed), high - low, low)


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
    extents, source = as_shape("gaussian", shape), _source("gaussian", seed)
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


def _integers(call: str, low: Any, high: Any, shape: Shape, dtype: DType) -> Tensor:
    low, high = as_ints(call, "the bounds", (0, low) if high is None else (low, high))
    if not 0 < high - low < 1 << 63:
        raise errors.invalid_argument(call, f"high must exceed low by 1 to 2**63 - 1, but they are {high} and {low}.")
    drawn = apply(random.integers, (generator.next_key(),), (("shape", shape), ("bound", high - low)))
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
    with devices.at(x._type.device):
        return _integers("randint_like", low, high, known_shape(x), as_dtype("randint_like", dtype, x.dtype))


@api
def randperm(
    n: int, dtype: DTypeLike = "int64", name: str | None = None, *, out: Tensor | None = None,
    device: PlaceLike | None = None, requires_grad: bool = False, pin_memory: bool = False,
) -> Tensor:  # fmt: skip
    """The integers below n in a random order."""
    drawn = apply(sampling.permutation, (generator.next_key(),), (("count", as_shape("randperm", [n])[0]),))
    return converted(drawn, as_dtype("randperm", dtype, dtypes.int64))


def _coins(call: str, x: Tensor, p: Any) -> Tensor:
    chance = basic.stop_gradient(like(call, p, scalar(0, dtypes.float64)))
    if p is x or chance.ndim == 0:  # Paddle lets the tensor `p` of bernoulli_ stray
        problem, error = (
            "each probability must be from 0 to 1.",
            "invalid_argument" if call[-1] == "_" else "out_of_range",
        )
        chance = checks.ensured(call, chance, (chance >= 0) & (chance <= 1), problem, error)
    return converted(random.uniform_like(generator.next_key(), x, dtype=dtypes.float64) < chance, x.dtype)


@api
def bernoulli(x: Tensor, p: float | None = None, name: str | None = None) -> Tensor:
    """1 with the probability that each element gives, or else `p`, and otherwise 0."""
    return _coins("bernoulli", x, x if p is None else p)


@api
def multinomial(
    x: Tensor, num_samples: int = 1, replacement: bool = False, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Positions along the last axis of a vector or matrix, drawn in proportion to its weights."""
    count = as_int("multinomial", "num_samples", num_samples)
    return _weighted(generator.next_key(), x, count=count, replacement=bool(replacement))


@fused("multinomial")
def _weighted(key: Tensor, x: Tensor, *, count: int, replacement: bool) -> Tensor:
    if count < 1 or x.ndim not in (1, 2):
        problem = f"cannot draw {count} from weights of shape {list(x.shape)}. They must be 1-D or 2-D."
        raise errors.invalid_argument("multinomial", problem)
    problem = (
        f"cannot draw {count} from these weights. They must be finite and not negative, and each row needs a "
        "positive one (without replacement, one for each draw)."
    )
    if x._type.shape[-1] in range(1 if replacement else count):
        raise errors.invalid_argument("multinomial", problem)
    x = basic.stop_gradient(x)
    largest = x.max(-1, True)
    enough = largest > 0 if replacement or count == 1 else x.count_nonzero(-1, True) >= count
    usable = (x.min(-1, True) >= 0) & (largest < math.inf) & enough
    unit = checks.ensured("multinomial", converted(largest, dtypes.float64), usable, problem)
    weights = converted(x, dtypes.float64) / unit  # so that no total overflows
    if not replacement and count > 1:
        return ordering.ranking(random.race(key, weights), count=count, descending=True)
    totals = weights.cumsum(-1)
    marks = random.uniform(key, shape=(*known_shape(x)[:-1], count), dtype=dtypes.float64) * totals[..., -1:]
    return ordering.searchsorted(totals, marks, right=True)


@api
def top_p_sampling(
    x: Tensor, ps: Tensor, threshold: Tensor | None = None, topp_seed: Tensor | None = None, seed: int = -1,
    k: int = 0, mode: str = "truncated", return_top: bool = False, name: str | None = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    """Draws from the likeliest entries of each row that make up a share `ps`. Gives their probabilities and positions.

    In "truncated" mode the entry that crosses `ps` counts only up to it. No entry below `threshold` is drawn, unless it
    is the likeliest. `topp_seed` seeds each row, or `seed` all of them. `return_top` adds the results of `topk`.
    """
    call = "top_p_sampling"
    check_choice(call, "mode", mode, "truncated", "non-truncated")
    if x.ndim != 2 or math.prod(known_shape(ps)) != (rows := known_extent(x, 0)):
        problem = f"x must be a matrix, with one of ps for each row, but they are {list(x.shape)} and {list(ps.shape)}."
        raise errors.invalid_argument(call, problem)
    chances, places = x.detach().topk(known_extent(x, 1))
    weights = converted(chances, dtypes.float64)
    if threshold is not None:
        weights = basic.where(chances < like(call, threshold, chances).reshape([-1, 1]), 0, weights)
    totals, reach = weights.cumsum(1), like(call, ps, weights).reshape([rows, 1])
    if mode == "non-truncated":
        reach = basic.where(totals - weights < reach, weights, 0).sum(1, keepdim=True)
    if topp_seed is None:
        marks = _unit((rows, 1), dtypes.float64, _source(call, max(as_int(call, "seed", seed) + 1, 0)))
    else:
        seeds = converted(topp_seed, dtypes.int64).reshape([rows, 1])
        marks = (
            random.bit_field(random.philox(seeds * 0, seeds, seeds * 0), start=0, count=53).astype("float64") / 2**53
        )
    rank = (totals <= marks * reach.minimum(totals[:, -1:])).sum(1, keepdim=True)
    rank = basic.where(totals[:, -1:] > 0, rank, 0)
    drawn = (chances.take_along_axis(rank, 1), places.take_along_axis(rank, 1))
    return (*drawn, *x.detach().topk(k)) if return_top else drawn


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
    return _refilled("normal_", x, lambda x: gaussian(known_shape(x), mean, std, 0, x.dtype))


@api
def bernoulli_(x: Tensor, p: float | Tensor = 0.5, name: str | None = None) -> Tensor:
    """Fills the tensor with 1 with probability `p`, and otherwise 0."""
    return _refilled("bernoulli_", x, lambda x, p: _coins("bernoulli_", x, p), p)


@api
def exponential_(x: Tensor, lam: float = 1.0, name: str | None = None) -> Tensor:
    """Fills the tensor with waiting times at rate `lam`."""
    if not lam > 0:
        raise errors.invalid_argument("exponential_", f"lam must be positive, but is {lam}.")
    return _refilled("exponential_", x, lambda x: (-_unit(known_shape(x), x.dtype)).log1p() / -lam)


@api
def gaussian_(x: Tensor, mean: Number = 0.0, std: float = 1.0, seed: int = 0, name: str | None = None) -> Tensor:
    """Fills the tensor as `gaussian` would."""
    return _refilled("gaussian_", x, lambda x: gaussian(known_shape(x), mean, std, seed, x.dtype))


@api
def log_normal_(x: Tensor, mean: float = 1.0, std: float = 2.0, name: str | None = None) -> Tensor:
    """Fills the tensor as `log_normal` would."""
    return _refilled("log_normal_", x, lambda x: gaussian(known_shape(x), mean, std, 0, x.dtype).exp())


def _open_unit(x: Tensor) -> Tensor:
    """Uniform in (0, 1), in float64, so that a long tail made from it is finite and smooth."""
    types.common_dtype("uniform", dtypes.FLOATS, x._type)
    return random.uniform_like(generator.next_key(), x, dtype=dtypes.float64).clip(2.0**-54)


@api
def cauchy_(x: Tensor, loc: float | Tensor = 0, scale: float | Tensor = 1, name: str | None = None) -> Tensor:
    """Fills the tensor with Cauchy variates."""

    def draw(x: Tensor, loc: Any, scale: Any) -> Tensor:
        return converted(((_open_unit(x) - 0.5) * math.pi).tan() * scale + loc, x.dtype)

    return _refilled("cauchy_", x, draw, loc, scale)


@api
def geometric_(x: Tensor, probs: float | Tensor, name: str | None = None) -> Tensor:
    """Fills the tensor with waits for a success of probability `probs`. As in Paddle, they are not rounded up."""

    def draw(x: Tensor, probs: Any) -> Tensor:
        logs = _open_unit(x).log()
        chance, problem = like("geometric_", probs, logs), "each probability must be above 0 and at most 1."
        chance = checks.ensured("geometric_", chance, (chance > 0) & (chance <= 1), problem)
        return converted(logs / (-chance).log1p(), x.dtype)

    return _refilled("geometric_", x, draw, probs)


def random_(x: Tensor, from_: int = 0, to: int | None = None, *, generator: Any = None) -> Tensor:
    """Fills the tensor with integers in [from_, to), in [0, from_), or else in all that the dtype counts exactly."""
    check_tensor("random_", "x", x)
    if generator is not None and not isinstance(generator, Stream):  # every Generator is the one stream
        raise errors.invalid_type("random_", f"generator must be a paddle.Generator, but is {generator!r:.80}.")
    if to is None and from_ == 0:
        to = {"b": 2}.get(x.dtype.kind) or (int(2 / finfo(x.dtype).eps) if x.dtype.inexact else iinfo(x.dtype).max)
    return _refilled("random_", x, lambda x: _integers("random_", from_, to, known_shape(x), x.dtype))
