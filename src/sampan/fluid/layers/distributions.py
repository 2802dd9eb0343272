"""The probability distributions of Paddle 1.x."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan import tensor
from sampan._checks import Arguments
from sampan.fluid.layers._calls import widened
from sampan.fluid.layers._random import _drawn
from sampan.fluid.layers._shapes import extent
from sampan.nn import functional
from sampan.tensor import Tensor

__all__ = ["Categorical", "MultivariateNormalDiag", "Normal", "Uniform"]


class Distribution:
    """Its parameters are variables, or else numbers, lists or arrays, which become float32."""

    def _variables(self, *given: Any) -> list[Tensor]:
        self._of_numbers = all(isinstance(value, float) for value in given)
        for value in given:
            known = isinstance(value, Tensor | float | list | np.ndarray)
            Arguments(self).require(
                known, "each parameter", value, "a float, a list, an array or a Variable", TypeError
            )
        return [widened(x if isinstance(x, Tensor) else tensor.assign(np.asarray(x, "float32"))) for x in given]

    def _noise(self, call: str, shape: Sequence[int], like: Tensor, seed: int, **attrs: Any) -> Tensor:
        if self._of_numbers:
            return _drawn(call, shape, like.dtype, seed=seed, **attrs)
        extents = [extent(like, axis) for axis in range(like.ndim)]
        return _drawn(call, [*shape, *extents], like.dtype, seed=seed, **attrs)

    def _same_kind(self, other: Any) -> Any:
        Arguments(self).require(isinstance(other, type(self)), "other", other, "of the same kind", TypeError)
        return other


class Uniform(Distribution):
    """Uniform from `low` up to `high`."""

    def __init__(self, low: Any, high: Any) -> None:
        self.low, self.high = self._variables(low, high)

    def sample(self, shape: Sequence[int], seed: int = 0) -> Tensor:
        """Draws of shape `shape` followed by that of the parameters."""
        width = self.high - self.low
        return self._noise("uniform_random", shape, width, seed, min=0.0, max=1.0) * width + self.low

    def log_prob(self, value: Tensor) -> Tensor:
        return ((self.low < value) & (value < self.high)).astype(value.dtype).log() - self.entropy()

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()


class Normal(Distribution):
    """Normal, with mean `loc` and deviation `scale`."""

    def __init__(self, loc: Any, scale: Any) -> None:
        self.loc, self.scale = self._variables(loc, scale)

    def sample(self, shape: Sequence[int], seed: int = 0) -> Tensor:
        """Draws of shape `shape` followed by that of the parameters."""
        return self._noise("gaussian_random", shape, self.loc + self.scale, seed) * self.scale + self.loc

    def log_prob(self, value: Tensor) -> Tensor:
        return -((value - self.loc) / self.scale).square() / 2 - self.scale.log() - math.log(2 * math.pi) / 2

    def entropy(self) -> Tensor:
        return (self.scale + tensor.zeros_like(self.loc)).log() + (1 + math.log(2 * math.pi)) / 2

    def kl_divergence(self, other: Normal) -> Tensor:
        ratio = (self.scale / self._same_kind(other).scale).square()
        return (ratio + ((self.loc - other.loc) / other.scale).square() - 1 - ratio.log()) / 2


class Categorical(Distribution):
    """A choice along the last axis, by the softmax of `logits`."""

    def __init__(self, logits: Any) -> None:
        [self.logits] = self._variables(logits)

    def entropy(self) -> Tensor:
        logs = functional.log_softmax(self.logits)
        return -(logs.exp() * logs).sum(-1, keepdim=True)

    def kl_divergence(self, other: Categorical) -> Tensor:
        ours, theirs = (functional.log_softmax(each.logits) for each in (self, self._same_kind(other)))
        return (ours.exp() * (ours - theirs)).sum(-1, keepdim=True)


class MultivariateNormalDiag(Distribution):
    """Normal, where `scale` is the diagonal matrix of the variances."""

    def __init__(self, loc: Any, scale: Any) -> None:
        self.loc, self.scale = self._variables(loc, scale)

    def entropy(self) -> Tensor:
        return (self.scale.diagonal().log() + 1 + math.log(2 * math.pi)).sum(0, keepdim=True) / 2

    def kl_divergence(self, other: MultivariateNormalDiag) -> Tensor:
        theirs = self._same_kind(other).scale.diagonal()
        ratio = self.scale.diagonal() / theirs
        return (ratio + (other.loc - self.loc).square() / theirs - 1 - ratio.log()).sum(0, keepdim=True) / 2
