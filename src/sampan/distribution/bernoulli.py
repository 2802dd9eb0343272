"""The Bernoulli distribution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sampan._engine.ops.basic import where
from sampan.distribution._shared import check_kind, inside_unit, label, noise
from sampan.distribution.exponential_family import ExponentialFamily

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Bernoulli"]


class Bernoulli(ExponentialFamily):
    """1 with the probability `probs`, and otherwise 0."""

    def __init__(self, probs: float | Tensor, name: str | None = None) -> None:
        self.name = name or "Bernoulli"
        self.probs = inside_unit(self._tensors(probs)[0])
        self.logits, self.dtype = self._probs_to_logits(self.probs, is_binary=True), label(self.probs)
        super().__init__(self.probs.shape)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, shape: Sequence[int] = []) -> Tensor:
        return (noise(self.probs.detach(), shape) < self.probs).astype(self.dtype)

    def rsample(self, shape: Sequence[int] = [], temperature: float = 1.0) -> Tensor:
        """The logits of relaxed draws. Their sigmoids near 0 and 1 as the temperature falls."""
        return (self._probs_to_logits(noise(self.probs.detach(), shape), is_binary=True) + self.logits) / temperature

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        value = self._check_values_dtype_in_probs(self.probs, value)
        return where(value < 0, 0, where(value < 1, 1 - self.probs, 1))

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._check_values_dtype_in_probs(self.probs, value)
        return value * self.probs.log() + (1 - value) * (-self.probs).log1p()

    def entropy(self) -> Tensor:
        return -self.log_prob(self.probs)

    def kl_divergence(self, other: Bernoulli) -> Tensor:
        check_kind(self, "other", other, Bernoulli)
        return self.log_prob(self.probs) - other.log_prob(self.probs)
