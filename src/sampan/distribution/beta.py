"""The beta distribution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import sampan as paddle
from sampan.distribution._shared import check_kind, parameters
from sampan.distribution.dirichlet import Dirichlet
from sampan.distribution.exponential_family import ExponentialFamily

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Beta"]


class Beta(ExponentialFamily):
    """On [0, 1], with a density in proportion to x ** (alpha - 1) * (1 - x) ** (beta - 1)."""

    def __init__(self, alpha: float | Tensor, beta: float | Tensor) -> None:
        self.alpha, self.beta = parameters(self, alpha=alpha, beta=beta)
        self._dirichlet = Dirichlet(paddle.stack([self.alpha, self.beta], -1))
        super().__init__(self.alpha.shape)

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]

    def sample(self, shape: Sequence[int] = []) -> Tensor:
        """As in Paddle, a last axis of extent 1 is dropped."""
        draws = self._dirichlet.sample(shape)[..., 0]
        return (draws[..., 0] if draws._type.shape[-1:] == (1,) else draws).clone()

    def log_prob(self, value: Tensor) -> Tensor:
        return self._dirichlet.log_prob(paddle.stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()

    def kl_divergence(self, other: Beta) -> Tensor:
        check_kind(self, "other", other, Beta)
        return self._dirichlet.kl_divergence(other._dirichlet)
