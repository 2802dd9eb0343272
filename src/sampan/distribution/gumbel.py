"""The Gumbel distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

import sampan as paddle
from sampan.distribution._shared import parameters
from sampan.distribution.distribution import _Reparameterised
from sampan.distribution.transformed_distribution import TransformedDistribution
from sampan.distribution.uniform import Uniform
from sampan.tensor._promotion import converted

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Gumbel"]


class Gumbel(_Reparameterised, TransformedDistribution):
    """The limit of a maximum of many draws. `loc` is the mode."""

    def __init__(self, loc: float | Tensor, scale: float | Tensor) -> None:
        self.loc, self.scale = parameters(self, loc=loc, scale=scale)
        self.base_dist, self.transforms = Uniform(paddle.zeros_like(self.loc), paddle.ones_like(self.loc)), ()
        super().__init__(self.base_dist, self.transforms)

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * np.euler_gamma

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    @property
    def stddev(self) -> Tensor:
        return self.scale * (math.pi / math.sqrt(6))

    def rsample(self, shape: Sequence[int] = []) -> Tensor:
        return self.loc - self.scale * (-self._base.sample(shape).log()).log()

    def log_prob(self, value: Tensor) -> Tensor:
        z = (self.loc - self._check_values_dtype_in_probs(self.loc, value)) / self.scale
        return z - z.exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`, in its dtype."""
        return (-((converted(self.loc, value.dtype) - value) / converted(self.scale, value.dtype)).exp()).exp()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + np.euler_gamma)
