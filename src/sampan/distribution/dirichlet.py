"""The Dirichlet distribution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import sampan as paddle
from sampan._checks import Arguments
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan.distribution._shared import check_kind, noise, repeated, x_log_y
from sampan.distribution.exponential_family import ExponentialFamily
from sampan.nn import functional as F

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Dirichlet"]


class Dirichlet(ExponentialFamily):
    """Shares that add up to 1, along the last axis of `concentration`."""

    def __init__(self, concentration: Tensor) -> None:
        check_kind(self, "concentration", concentration, EngineTensor)
        shape = list(concentration.shape)
        Arguments(self).require(shape and 0 not in shape, "the shape of concentration", shape, "1-D or more, not empty")
        self.concentration = concentration
        super().__init__(shape[:-1], shape[-1:])

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)

    def sample(self, shape: Sequence[int] = []) -> Tensor:
        # A gamma draw of a small shape underflows, so its logarithm is built from one of a shape larger by 1.
        alpha = self.concentration.detach()
        logs = paddle.standard_gamma(repeated(alpha + 1, shape)).log() + noise(alpha, shape).log() / alpha
        limits = paddle.finfo(alpha.dtype)
        return F.softmax(logs).clip(limits.tiny, 1 - limits.eps / 2)

    def log_prob(self, value: Tensor) -> Tensor:
        return x_log_y(self.concentration - 1, value).sum(-1) - self._log_normalizer(self.concentration)

    def _mean_logs(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, keepdim=True).digamma()

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.concentration) - ((self.concentration - 1) * self._mean_logs()).sum(-1)

    def kl_divergence(self, other: Dirichlet) -> Tensor:
        check_kind(self, "other", other, Dirichlet)
        own, others = self.concentration, other.concentration
        return self._log_normalizer(others) - self._log_normalizer(own) + ((own - others) * self._mean_logs()).sum(-1)

    @property
    def _natural_parameters(self) -> tuple[Tensor, ...]:
        return (self.concentration,)

    def _log_normalizer(self, *args: Tensor) -> Tensor:
        return args[0].lgamma().sum(-1) - args[0].sum(-1).lgamma()
