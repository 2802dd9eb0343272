"""The log-normal distribution."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sampan.distribution._shared import check_kind
from sampan.distribution.normal import Normal
from sampan.distribution.transform import ExpTransform
from sampan.distribution.transformed_distribution import TransformedDistribution

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["LogNormal"]


class LogNormal(TransformedDistribution):
    """The exponential of Normal(loc, scale)."""

    _base: Normal

    def __init__(self, loc: Any, scale: Any) -> None:
        super().__init__(Normal(loc, scale), [ExpTransform()])
        self.loc, self.scale = self._base.loc, self._base.scale

    @property
    def mean(self) -> Tensor:
        return (self.loc + 0.5 * self._base.variance).exp()

    @property
    def variance(self) -> Tensor:
        return self._base.variance.expm1() * self.mean.square()

    def entropy(self) -> Tensor:
        return self._base.entropy() + self.loc

    def probs(self, value: Tensor) -> Tensor:
        return self.prob(value)

    def kl_divergence(self, other: LogNormal) -> Tensor:
        check_kind(self, "other", other, LogNormal)
        return self._base.kl_divergence(other._base)
