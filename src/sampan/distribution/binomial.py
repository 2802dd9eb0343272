"""The binomial distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import sampan as paddle
from sampan._engine.ops.basic import where
from sampan.distribution._shared import (
    check_kind,
    counts_up_to,
    divergence,
    expectation,
    inside_unit,
    label,
    parameters,
    repeated,
)
from sampan.distribution.distribution import Distribution
from sampan.tensor._promotion import converted

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Binomial"]


class Binomial(Distribution):
    """The successes in `total_count` trials, each with the probability `probs`."""

    def __init__(self, total_count: int | Tensor, probs: float | Tensor) -> None:
        self.probs, count = parameters(self, probs=parameters(self, probs=probs)[0], total_count=total_count)
        self.total_count, self.dtype = converted(count, self.probs.dtype), label(self.probs)
        super().__init__(self.probs.shape)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: Sequence[int] = []) -> Tensor:
        counts, probs = (repeated(each.detach(), shape) for each in (self.total_count, self.probs))
        return paddle.binomial(counts.astype("int64"), probs).astype(self.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        value, probs = self._check_values_dtype_in_probs(self.probs, value), inside_unit(self.probs)
        possible = (value >= 0) & (value <= self.total_count)
        wins, losses = where(possible, value, 0), where(possible, self.total_count - value, 0)
        ways = (self.total_count + 1).lgamma() - (losses + 1).lgamma() - (wins + 1).lgamma()
        return where(possible, ways + wins * probs.log() + losses * (-probs).log1p(), -math.inf)

    def entropy(self) -> Tensor:
        own = self.log_prob(counts_up_to(self.total_count.max(), self.probs))
        return -expectation(own, own)

    def kl_divergence(self, other: Binomial) -> Tensor:
        """Infinite where this one has more trials."""
        check_kind(self, "other", other, Binomial)
        counts = counts_up_to(self.total_count.max(), self.probs + other.probs)
        total = divergence(self.log_prob(counts), other.log_prob(counts.minimum(other.total_count)))
        return where(self.total_count > other.total_count, math.inf, total)
