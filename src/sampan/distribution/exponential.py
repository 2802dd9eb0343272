"""The exponential distribution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sampan.distribution._shared import check_kind, label, noise
from sampan.distribution.distribution import _Reparameterised
from sampan.distribution.exponential_family import ExponentialFamily

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Exponential"]


class Exponential(ExponentialFamily, _Reparameterised):
    """The wait for an event that comes `rate` times in a unit of time."""

    def __init__(self, rate: float | Tensor) -> None:
        self.rate = self._tensors(rate)[0]
        self.dtype = label(self.rate)
        super().__init__(self.rate.shape)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def variance(self) -> Tensor:
        return self.rate**-2

    def rsample(self, shape: Sequence[int] = []) -> Tensor:
        return -noise(self.rate.detach(), shape).log() / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self.rate * value

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        return -(-self.rate * value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        return -(-value).log1p() / self.rate

    def kl_divergence(self, other: Exponential) -> Tensor:
        check_kind(self, "other", other, Exponential)
        return -self.entropy() - other.log_prob(self.mean)
