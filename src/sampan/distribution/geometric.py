"""The geometric distribution."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING

from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan.distribution._shared import check_kind, noise, parameters, x_log_y
from sampan.distribution.distribution import _Reparameterised
from sampan.tensor._promotion import like

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Geometric"]


class Geometric(_Reparameterised):
    """The failures before the first success, which has the probability `probs` in each trial."""

    def __init__(self, probs: float | Tensor) -> None:
        self.probs = parameters(self, probs=probs)[0]
        super().__init__(self.probs.shape)

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def rsample(self, shape: Sequence[int] = []) -> Tensor:
        return (noise(self.probs.detach(), shape).log() / (-self.probs).log1p()).floor()

    def _count(self, k: int | Tensor) -> Tensor:
        check_kind(self, "k", k, Integral, EngineTensor)
        return like("Geometric", k, self.probs)

    def pmf(self, k: int | Tensor) -> Tensor:
        """The probability of k failures."""
        return (1 - self.probs) ** self._count(k) * self.probs

    def log_pmf(self, k: int | Tensor) -> Tensor:
        """The logarithm of `pmf`."""
        return x_log_y(self._count(k), 1 - self.probs) + self.probs.log()

    def cdf(self, k: int | Tensor) -> Tensor:
        """The probability of at most k failures."""
        return 1 - (1 - self.probs) ** (self._count(k) + 1)

    def entropy(self) -> Tensor:
        return -x_log_y(1 - self.probs, 1 - self.probs) / self.probs - self.probs.log()

    def kl_divergence(self, other: Geometric) -> Tensor:
        """As Paddle defines it: the divergence of one trial. Divide by `probs` for that of the counts."""
        check_kind(self, "other", other, Geometric)
        p, q = self.probs, other.probs
        return x_log_y(p, p / q) + x_log_y(1 - p, (1 - p) / (1 - q))
