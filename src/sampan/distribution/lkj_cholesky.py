"""The distribution of Lewandowski, Kurowicka and Joe over correlation matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING

import sampan as paddle
from sampan._checks import Arguments
from sampan.distribution._shared import check_kind, label, noise, require_all
from sampan.distribution.dirichlet import Dirichlet
from sampan.distribution.distribution import Distribution
from sampan.nn import functional as F

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["LKJCholesky"]


def _beta_draws(alpha: Tensor, beta: Tensor, shape: Sequence[int]) -> Tensor:
    return Dirichlet(paddle.stack(paddle.broadcast_tensors([alpha, beta]), -1)).sample(shape)[..., 0]


class LKJCholesky(Distribution):
    """The lower Cholesky factor of a correlation matrix C whose density goes as det(C) ** (concentration - 1)."""

    def __init__(self, dim: int = 2, concentration: float | Tensor = 1.0, sample_method: str = "onion") -> None:
        check, given = Arguments(self), self._tensors(concentration)[0]
        check.require(dim >= 2, "dim", dim, "at least 2")
        check_kind(self, "dim", dim, Integral)
        check.choice("sample_method", sample_method, "onion", "cvine")
        self.concentration = require_all(self, given > 0, given, "concentration must be positive.")
        self.dim, self.sample_method, self.dtype = dim, sample_method, label(given)
        super().__init__(given.shape, (dim, dim))

    def sample(self, sample_shape: Sequence[int] = []) -> Tensor:
        identity, halves = paddle.eye(self.dim, dtype=self.dtype), paddle.arange(self.dim, dtype=self.dtype) * 0.5
        first = self.concentration.detach()[..., None, None] + 0.5 * (self.dim - 2) + paddle.zeros_like(identity)
        if self.sample_method == "cvine":  # a partial correlation takes its share of what the row has left
            alpha = first - halves.clip(max=0.5 * (self.dim - 2))
            partial = (2 * _beta_draws(alpha, alpha, sample_shape) - 1).tril(-1)
            left = (1 - partial.square()).sqrt().cumprod(-1)
            return (partial + identity) * paddle.concat([paddle.ones_like(left[..., :1]), left[..., :-1]], -1)
        # Each row gets a direction, and a squared length below the diagonal.
        rows = halves[:, None]
        lengths = _beta_draws(rows.clip(min=0.5), first[..., :1] + 0.5 - rows, sample_shape) * rows.sign()
        return (
            lengths.sqrt() * F.normalize(noise(first, sample_shape, True).tril(-1), axis=-1)
            + identity * (1 - lengths).sqrt()
        )

    def log_prob(self, value: Tensor) -> Tensor:
        rows = paddle.arange(1, self.dim, dtype=self.dtype)
        shapes = self.concentration[..., None] + 0.5 * (self.dim - 1 - rows)
        volumes = rows * (0.5 * math.log(math.pi)) + shapes.lgamma() - (shapes + 0.5 * rows).lgamma()
        return ((2 * shapes - 2) * value.diagonal(0, -2, -1)[..., 1:].log() - volumes).sum(-1)
