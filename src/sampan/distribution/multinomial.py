"""The multinomial distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import sampan as paddle
from sampan._checks import Arguments
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan.distribution._shared import check_kind, expectation, x_log_y
from sampan.distribution.binomial import Binomial
from sampan.distribution.categorical import Categorical
from sampan.distribution.distribution import Distribution

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Multinomial"]


class Multinomial(Distribution):
    """How often each class comes up in `total_count` choices. `probs` is divided by its sum."""

    def __init__(self, total_count: int, probs: Tensor) -> None:
        Arguments(self).count("total_count", total_count)
        check_kind(self, "probs", probs, EngineTensor)
        Arguments(self).require(probs.ndim, "the shape of probs", [], "at least 1-D")
        self.total_count, self.probs = total_count, probs / probs.sum(-1, keepdim=True)
        super().__init__(probs.shape[:-1], probs.shape[-1:])

    @property
    def mean(self) -> Tensor:
        return self.probs * self.total_count

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: Sequence[int] = []) -> Tensor:
        probs = self.probs.detach()
        chosen = Categorical(probs.log()).sample([self.total_count, *shape])
        return (chosen.unsqueeze(-1) == paddle.ones_like(probs, "int64").cumsum(-1) - 1).sum(0).astype(probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._check_values_dtype_in_probs(self.probs, value)
        return (value.sum(-1) + 1).lgamma() + (x_log_y(value, self.probs) - (value + 1).lgamma()).sum(-1)

    def entropy(self) -> Tensor:
        counts = paddle.arange(self.total_count + 1, dtype=self.probs.dtype).reshape([-1] + [1] * self.probs.ndim)
        factorials = expectation(Binomial(self.total_count, self.probs).log_prob(counts), (counts + 1).lgamma())
        return (factorials - x_log_y(self.mean, self.probs)).sum(-1) - math.lgamma(self.total_count + 1)
