"""The Cauchy distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import sampan as paddle
from sampan.distribution._shared import check_kind, noise, parameters
from sampan.distribution.distribution import Distribution

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Cauchy"]


class Cauchy(Distribution):
    """`loc` is the median, and `scale` half the distance between the quartiles."""

    def __init__(self, loc: float | Tensor, scale: float | Tensor, name: str | None = None) -> None:
        self.loc, self.scale = parameters(self, loc=loc, scale=scale)
        self.name, self.dtype = name or "Cauchy", self.loc.dtype
        super().__init__(self.loc.shape)

    @property
    def mean(self) -> Tensor:
        raise ValueError("Cauchy: this distribution has no mean. Its median is loc.")

    @property
    def variance(self) -> Tensor:
        raise ValueError("Cauchy: this distribution has no variance or standard deviation.")

    stddev = variance

    def sample(self, shape: Sequence[int] = [], name: str | None = None) -> Tensor:
        with paddle.no_grad():
            return self.rsample(shape)

    def rsample(self, shape: Sequence[int] = [], name: str | None = None) -> Tensor:
        return self.loc + self.scale * ((noise(self.loc.detach(), shape) - 0.5) * math.pi).tan()

    def _standard(self, value: Tensor) -> Tensor:
        return (self._check_values_dtype_in_probs(self.loc, value) - self.loc) / self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standard(value).square().log1p() - (self.scale * math.pi).log()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        return self._standard(value).atan() / math.pi + 0.5

    def entropy(self) -> Tensor:
        return (self.scale * (4 * math.pi)).log()

    def kl_divergence(self, other: Cauchy) -> Tensor:
        check_kind(self, "other", other, Cauchy)
        gap = (self.scale - other.scale).square() + (self.loc - other.loc).square()
        return (gap / (4 * self.scale * other.scale)).log1p()
