"""The distribution of a choice among classes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import sampan as paddle
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan.distribution._shared import check_kind, divergence, expectation, label, repeated
from sampan.distribution.distribution import Distribution
from sampan.nn import functional as F
from sampan.tensor._arguments import known_shape
from sampan.tensor._calling import deferrable

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Categorical"]


@deferrable
def _chosen(probs: Tensor, shape: Sequence[int]) -> Tensor:
    *extents, classes = known_shape(repeated(probs, shape))
    if 0 in extents:
        return paddle.zeros(extents, "int64")
    rows = probs.reshape([-1, classes])
    return paddle.multinomial(rows, math.prod(extents) // len(rows), True).t().reshape(extents)


class Categorical(Distribution):
    """A class along the last axis of `logits`.

    As in Paddle, `sample`, `entropy` and `kl_divergence` take the softmax of the logits, while `probs` and `log_prob`
    take them as weights, to be divided by their sum.
    """

    def __init__(self, logits: Any, name: str | None = None) -> None:
        self.name, self.logits = name or "Categorical", self._tensors(logits)[0]
        self.dtype = label(self.logits)
        super().__init__(self.logits.shape[:-1])

    @functools.cached_property
    def _prob(self) -> Tensor:
        """Libraries read it. It is made only on demand, since true logits may add up to 0."""
        return self.logits / self.logits.sum(-1, keepdim=True)

    def sample(self, shape: Sequence[int] = []) -> Tensor:
        return _chosen(F.softmax(self.logits.detach()), shape)

    def kl_divergence(self, other: Categorical) -> Tensor:
        """It keeps the axis of the classes."""
        check_kind(self, "other", other, Categorical)
        return divergence(F.log_softmax(self.logits), F.log_softmax(other.logits), -1).unsqueeze(-1)

    def entropy(self) -> Tensor:
        own = F.log_softmax(self.logits)
        return -expectation(own, own, -1)

    def probs(self, value: Tensor) -> Tensor:
        """The shares of the classes in `value`. A vector of classes is looked up in every row."""
        check_kind(self, "value", value, EngineTensor)
        shares = self._prob
        if shares.ndim == 1:
            return shares[value]
        return shares.index_select(value, -1) if value.ndim == 1 else shares.take_along_axis(value, -1)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.probs(value).log()
