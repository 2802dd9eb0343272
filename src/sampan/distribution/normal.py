"""The normal distribution, real or complex."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import sampan as paddle
from sampan._checks import Arguments
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan.distribution._shared import check_kind, common_shape, label, noise
from sampan.distribution.distribution import Distribution

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Normal"]

_LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)


class Normal(Distribution):
    """`scale` is the standard deviation. A complex `loc` makes the distribution circularly symmetric."""

    loc: Tensor
    scale: Tensor

    def __init__(self, loc: Any, scale: Any, name: str | None = None) -> None:
        self.name = name or "Normal"
        self._complex = loc.dtype.kind == "c" if isinstance(loc, EngineTensor) else bool(np.iscomplexobj(loc))
        if self._complex:
            centre: Any = loc if isinstance(loc, EngineTensor) else paddle.to_tensor(loc)
            self.loc, self.scale = centre, self._tensors(scale)[0]
        else:
            self.loc, self.scale = self._tensors(
                np.array(loc, "float32") if isinstance(loc, list | tuple) else loc, scale
            )
        self.dtype = label(self.loc)
        super().__init__(common_shape(self, self.loc, self.scale))

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def sample(self, shape: Sequence[int] = [], seed: int = 0) -> Tensor:
        """As in Paddle, these draws have gradients too. A seed other than 0 gives the same ones each time."""
        return self.loc + self.scale * noise((self.loc + self.scale).detach(), shape, True, seed)

    def rsample(self, shape: Sequence[int] = []) -> Tensor:
        return Normal.sample(self, shape)

    def entropy(self) -> Tensor:
        log_scale = self.scale.log() + paddle.zeros_like(self.loc, self.scale.dtype)
        return 2 * log_scale + (1 + math.log(math.pi)) if self._complex else log_scale + (0.5 + _LOG_ROOT_TAU)

    def log_prob(self, value: Tensor) -> Tensor:
        z = (self._check_values_dtype_in_probs(self.loc, value) - self.loc) / self.scale
        if self._complex:
            return -z.conj() * z - (2 * self.scale.log() + math.log(math.pi))
        return z.square() * -0.5 - (self.scale.log() + _LOG_ROOT_TAU)

    def probs(self, value: Tensor) -> Tensor:
        return self.prob(value)

    def kl_divergence(self, other: Normal) -> Tensor:
        check_kind(self, "other", other, Normal)
        Arguments(self).require(self._complex == other._complex, "other", other.dtype, "complex only if this one is")
        ratio, gap = (self.scale / other.scale).square(), (self.loc - other.loc) / other.scale
        rest = ratio - 1 - ratio.log()
        return gap.conj() * gap + rest if self._complex else 0.5 * (gap.square() + rest)
