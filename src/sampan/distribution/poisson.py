"""The Poisson distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import sampan as paddle
from sampan._checks import Arguments
from sampan._engine.core.types import same_shape
from sampan._engine.ops.basic import where
from sampan.distribution._shared import check_kind, counts_up_to, expectation, label, parameters, repeated, x_log_y
from sampan.distribution.distribution import Distribution

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Poisson"]


class Poisson(Distribution):
    """The count of independent events, of which `rate` are expected. A number makes a batch of one."""

    def __init__(self, rate: float | Tensor) -> None:
        tensor = parameters(self, rate=rate)[0]
        self.rate = tensor if tensor is rate else tensor[None]
        self.dtype = label(self.rate)
        super().__init__(self.rate.shape)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, shape: Sequence[int] = []) -> Tensor:
        return paddle.poisson(repeated(self.rate.detach(), shape))

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._check_values_dtype_in_probs(self.rate, value)
        count = where(value < 0, 0, value)
        return where(value < 0, -math.inf, x_log_y(count, self.rate) - self.rate - (count + 1).lgamma())

    def entropy(self) -> Tensor:
        """Summed over the counts up to 30 deviations above the mean."""
        highest = self.rate.max()
        own = self.log_prob(counts_up_to(highest + 30 * highest.clip(min=1).sqrt(), self.rate))
        return -expectation(own, own)

    def kl_divergence(self, other: Poisson) -> Tensor:
        check_kind(self, "other", other, Poisson)
        alike = same_shape(self.batch_shape, other.batch_shape)
        Arguments(self).require(alike, "other's batch shape", other.batch_shape, str(self.batch_shape))
        return x_log_y(self.rate, self.rate) - x_log_y(self.rate, other.rate) - self.rate + other.rate
