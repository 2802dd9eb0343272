"""The uniform distribution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sampan.distribution._shared import common_shape, label, noise
from sampan.distribution.distribution import Distribution

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Uniform"]


class Uniform(Distribution):
    """Even between `low` and `high`."""

    def __init__(self, low: Any, high: Any, name: str | None = None) -> None:
        self.name = name or "Uniform"
        self.low, self.high = self._tensors(low, high)
        self.dtype = label(self.low)
        super().__init__(common_shape(self, self.low, self.high))

    def sample(self, shape: Sequence[int] = [], seed: int = 0) -> Tensor:
        """As in Paddle, these draws have gradients. A seed other than 0 gives the same ones each time."""
        width = self.high - self.low
        return self.low + width * noise(width.detach(), shape, seed=seed)

    def _inside(self, value: Tensor) -> Tensor:
        value = self._check_values_dtype_in_probs(self.low, value)
        return ((self.low < value) & (value < self.high)).astype(value.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._inside(value).log() - self.entropy()

    def probs(self, value: Tensor) -> Tensor:
        return self._inside(value) / (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
