"""Draws by the probabilities, weights or rates that a tensor holds."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from sampan._engine.core import dtypes, errors
from sampan._engine.core.fusing import fused
from sampan._engine.core.random import generator
from sampan._engine.core.tensor import scalar
from sampan._engine.ops import basic, checks, ordering, random, sampling
from sampan.tensor._arguments import as_int, check_choice, known_extent, known_shape
from sampan.tensor._calling import api
from sampan.tensor._promotion import converted, like
from sampan.tensor._sampling import stream, unit_draws

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["bernoulli", "binomial", "multinomial", "poisson", "standard_gamma"]


def coins(call: str, x: Tensor, p: Any) -> Tensor:
    chance = basic.stop_gradient(like(call, p, scalar(0, dtypes.float64)))
    if p is x or chance.ndim == 0:  # Paddle lets the tensor `p` of bernoulli_ stray
        problem = "each probability must be from 0 to 1."
        error = "invalid_argument" if call == "bernoulli_" else "out_of_range"
        chance = checks.ensured(call, chance, (chance >= 0) & (chance <= 1), problem, error)
    return converted(random.uniform_like(generator.next_key(), x, dtype=dtypes.float64) < chance, x.dtype)


@api
def bernoulli(x: Tensor, p: float | None = None, name: str | None = None) -> Tensor:
    """1 with the probability that each element gives, or else `p`, and otherwise 0."""
    return coins("bernoulli", x, x if p is None else p)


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
        marks = unit_draws((rows, 1), dtypes.float64, stream(call, max(as_int(call, "seed", seed) + 1, 0)))
    else:
        seeds = converted(topp_seed, dtypes.int64).reshape([rows, 1])
        words = random.philox(seeds * 0, seeds, seeds * 0)
        marks = random.bit_field(words, start=0, count=53).astype("float64") / 2**53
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
