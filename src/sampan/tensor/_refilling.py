"""Filling a tensor with random values, in place."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sampan._engine.autodiff import inplace
from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.random import generator
from sampan._engine.core.tensor import Number
from sampan._engine.ops import checks, random
from sampan.framework.dtype import finfo, iinfo
from sampan.framework.random import Generator as Stream
from sampan.tensor._arguments import check_tensor, known_shape
from sampan.tensor._calling import api, deferrable
from sampan.tensor._chances import coins
from sampan.tensor._promotion import converted, like
from sampan.tensor._sampling import gaussian, integer_draws, uniform, unit_draws

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "bernoulli_", "cauchy_", "exponential_", "gaussian_", "geometric_", "log_normal_", "normal_", "random_", "uniform_",
]  # fmt: skip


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
    return _refilled("bernoulli_", x, lambda x, p: coins("bernoulli_", x, p), p)


@api
def exponential_(x: Tensor, lam: float = 1.0, name: str | None = None) -> Tensor:
    """Fills the tensor with waiting times at rate `lam`."""
    if not lam > 0:
        raise errors.invalid_argument("exponential_", f"lam must be positive, but is {lam}.")
    return _refilled("exponential_", x, lambda x: (-unit_draws(known_shape(x), x.dtype)).log1p() / -lam)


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
    return _refilled("random_", x, lambda x: integer_draws("random_", from_, to, known_shape(x), x.dtype))
