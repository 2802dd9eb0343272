"""The gamma distribution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import sampan as paddle
from sampan.distribution._shared import check_kind, common_shape, label, repeated, x_log_y
from sampan.distribution.distribution import _Reparameterised
from sampan.distribution.exponential_family import ExponentialFamily
from sampan.tensor._promotion import like

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Gamma"]


class Gamma(ExponentialFamily, _Reparameterised):
    """On the positive numbers, with a density in proportion to x ** (concentration - 1) * exp(-rate * x)."""

    def __init__(self, concentration: float | Tensor, rate: float | Tensor) -> None:
        self.concentration, self.rate = self._tensors(concentration, rate)
        self.dtype = label(self.concentration)
        super().__init__(common_shape(self, self.concentration, self.rate))

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, shape: Sequence[int] = []) -> Tensor:
        """As in Paddle, only the rate gets a gradient."""
        alpha = self.concentration.detach() + paddle.zeros_like(self.rate)
        return paddle.standard_gamma(repeated(alpha, shape)) / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        alpha, value = self.concentration, like("Gamma", value, self.rate)
        return x_log_y(alpha - 1, value) - self.rate * value + alpha * self.rate.log() - alpha.lgamma()

    def entropy(self) -> Tensor:
        alpha = self.concentration
        return alpha + alpha.lgamma() - (alpha - 1) * alpha.digamma() - self.rate.log()

    def kl_divergence(self, other: Gamma) -> Tensor:
        check_kind(self, "other", other, Gamma)
        own, others, ratio = self.concentration, other.concentration, other.rate / self.rate
        by_shape = (own - others) * own.digamma() - own.lgamma() + others.lgamma()
        return by_shape + own * (ratio - 1) - others * ratio.log()
