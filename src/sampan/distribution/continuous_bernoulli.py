"""The continuous Bernoulli distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import sampan as paddle
from sampan._checks import Arguments
from sampan._engine.core.types import same_shape
from sampan._engine.ops.basic import where
from sampan.distribution._shared import check_kind, inside_unit, label, noise, parameters
from sampan.distribution.distribution import _Reparameterised

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["ContinuousBernoulli"]


class ContinuousBernoulli(_Reparameterised):
    """On [0, 1], with a density in proportion to probs ** x * (1 - probs) ** (1 - x).

    The closed forms are 0 / 0 at probs = 0.5, so Taylor series replace them within `lims`.
    """

    def __init__(self, probs: float | Tensor, lims: tuple[float, float] = (0.499, 0.501)) -> None:
        tensor = parameters(self, probs=probs)[0]
        self.probs = inside_unit(tensor if tensor is probs else tensor[None])
        self.dtype, self.lims = label(self.probs), paddle.to_tensor(lims, self.probs.dtype)
        super().__init__(self.probs.shape)

    def _forms(self) -> tuple[Tensor, Tensor, Tensor]:
        """Where the closed forms hold, then a probability that is safe in them, and its logit."""
        closed = (self.probs <= self.lims[0]) | (self.probs > self.lims[1])
        safe = where(closed, self.probs, 0.25)
        return closed, safe, self._probs_to_logits(safe, is_binary=True)

    @property
    def mean(self) -> Tensor:
        (closed, p, logit), gap = self._forms(), self.probs - 0.5
        return where(closed, p / (2 * p - 1) - 1 / logit, 0.5 + gap / 3 + gap**3 * (16 / 45))

    @property
    def variance(self) -> Tensor:
        (closed, p, logit), gap = self._forms(), self.probs - 0.5
        series = 1 / 12 - gap**2 / 15 - gap**4 * (128 / 945)
        return where(closed, p * (p - 1) / (2 * p - 1) ** 2 + logit**-2, series)

    def rsample(self, shape: Sequence[int] = []) -> Tensor:
        return self.icdf(noise(self.probs.detach(), shape))

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._check_values_dtype_in_probs(self.probs, value)
        (closed, p, logit), gap = self._forms(), self.probs - 0.5
        log_factor = where(closed, (logit / (2 * p - 1)).log(), math.log(2) + gap**2 * (4 / 3) + gap**4 * (104 / 45))
        return log_factor + value * self.probs.log() + (1 - value) * (-self.probs).log1p()

    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)  # which is linear in the value

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        value, (closed, _, logit) = self._check_values_dtype_in_probs(self.probs, value).clip(0, 1), self._forms()
        return where(closed, (logit * value).expm1() / logit.expm1(), value)

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        value, (closed, _, logit) = self._check_values_dtype_in_probs(self.probs, value), self._forms()
        return where(closed, (value * logit.expm1()).log1p() / logit, value)

    def kl_divergence(self, other: ContinuousBernoulli) -> Tensor:
        check_kind(self, "other", other, ContinuousBernoulli)
        alike = same_shape(self.batch_shape, other.batch_shape)
        Arguments(self).require(alike, "other's batch shape", other.batch_shape, str(self.batch_shape))
        return -self.entropy() - other.log_prob(self.mean)
