"""Student's t distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import sampan as paddle
from sampan._engine.ops.basic import where
from sampan.distribution._shared import noise, parameters, repeated, require_all
from sampan.distribution.distribution import Distribution

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["StudentT"]


class StudentT(Distribution):
    """With `df` degrees of freedom, stretched by `scale` and moved to `loc`."""

    def __init__(self, df: float | Tensor, loc: float | Tensor, scale: float | Tensor, name: str | None = None) -> None:
        self.name = name or "StudentT"
        freedom, self.loc, spread = parameters(self, df=df, loc=loc, scale=scale)
        self.df = require_all(self, freedom >= 0, freedom, "df must not be negative.")
        self.scale = require_all(self, spread >= 0, spread, "scale must not be negative.")
        super().__init__(self.df.shape)

    @property
    def mean(self) -> Tensor:
        return self._if_defined(self.loc)

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / where(self.df > 2, self.df - 2, 1)
        return self._if_defined(where(self.df > 2, finite, math.inf))

    def _if_defined(self, moment: Tensor) -> Tensor:
        """NaN where df is at most 1. A NaN constant would stop FLAGS_check_nan_inf even where none is chosen."""
        defined = self.df > 1
        ones = defined.astype(moment.dtype)
        return where(defined, moment, ones / ones)

    def sample(self, shape: Sequence[int] = []) -> Tensor:
        half = self.df * 0.5
        precision = paddle.standard_gamma(repeated(half.detach(), shape)) / half
        return self.loc + self.scale * noise(half.detach(), shape, True) * precision.rsqrt()

    def _log_normalizer(self) -> Tensor:
        half = self.df * 0.5
        return (self.scale * (self.df * math.pi).sqrt()).log() + half.lgamma() - (half + 0.5).lgamma()

    def log_prob(self, value: Tensor) -> Tensor:
        z = (self._check_values_dtype_in_probs(self.df, value) - self.loc) / self.scale
        return (self.df + 1) * -0.5 * (z.square() / self.df).log1p() - self._log_normalizer()

    def entropy(self) -> Tensor:
        half = self.df * 0.5
        return (half + 0.5) * ((half + 0.5).digamma() - half.digamma()) + self._log_normalizer()
