"""The Laplace distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sampan._engine.ops.basic import where
from sampan.distribution._shared import check_kind, noise, parameters
from sampan.distribution.distribution import _Reparameterised
from sampan.tensor._promotion import like

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Laplace"]


class Laplace(_Reparameterised):
    """With a density in proportion to exp(-|x - loc| / scale)."""

    def __init__(self, loc: float | Tensor, scale: float | Tensor) -> None:
        self.loc, self.scale = parameters(self, loc=loc, scale=scale)
        super().__init__(self.loc.shape)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    @property
    def stddev(self) -> Tensor:
        return math.sqrt(2) * self.scale

    def rsample(self, shape: Sequence[int] = []) -> Tensor:
        return self.icdf(noise(self.scale.detach(), shape))

    def _standard(self, value: float | Tensor) -> Tensor:
        return (like("Laplace", value, self.scale) - self.loc) / self.scale

    def log_prob(self, value: float | Tensor) -> Tensor:
        return -self._standard(value).abs() - (2 * self.scale).log()

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()

    def cdf(self, value: float | Tensor) -> Tensor:
        """The probability of at most `value`."""
        z = self._standard(value)
        tail = 0.5 * where(z < 0, z, -z).exp()
        return where(z < 0, tail, 1 - tail)

    def icdf(self, value: float | Tensor) -> Tensor:
        """The inverse of `cdf`."""
        share = like("Laplace", value, self.scale)
        depth = (2 * where(share < 0.5, share, 1 - share)).log()
        return self.loc + self.scale * where(share < 0.5, depth, -depth)

    def kl_divergence(self, other: Laplace) -> Tensor:
        check_kind(self, "other", other, Laplace)
        gap, ratio = self._standard(other.loc).abs(), self.scale / other.scale
        return ratio * (gap + (-gap).exp()) - ratio.log() - 1
