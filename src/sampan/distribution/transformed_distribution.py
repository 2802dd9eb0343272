"""A distribution seen through transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sampan._checks import Arguments
from sampan.distribution._shared import check_kind, sum_last
from sampan.distribution._transforms import ChainTransform, Transform
from sampan.distribution.distribution import Distribution

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["TransformedDistribution"]


class TransformedDistribution(Distribution):
    """Draws from `base`, sent through each of the transforms in turn."""

    def __init__(self, base: Distribution, transforms: Sequence[Transform]) -> None:
        check_kind(self, "base", base, Distribution)
        self._base, self._transforms, self._chain = base, transforms, ChainTransform(transforms)
        shape, rank = base.batch_shape + base.event_shape, len(base.event_shape)
        if transforms:
            needed = self._chain._domain.event_rank
            Arguments(self).require(len(shape) >= needed, "the shape of base", shape, f"at least {needed}-D")
            shape, rank = (
                tuple(self._chain.forward_shape(shape)),
                self._chain._codomain.event_rank + max(rank - needed, 0),
            )
        super().__init__(shape[: len(shape) - rank], shape[len(shape) - rank :])

    def sample(self, shape: Sequence[int] = []) -> Tensor:
        return self._chain._forward(self._base.sample(shape))

    def rsample(self, shape: Sequence[int] = []) -> Tensor:
        return self._chain._forward(self._base.rsample(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        stretch: Any = 0.0
        rank = len(self.event_shape)
        for step in reversed(self._transforms):
            value, spare = step.inverse(value), rank - step._codomain.event_rank
            stretch, rank = stretch + step._log_stretch(value, spare), spare + step._domain.event_rank
        return sum_last(self._base.log_prob(value), rank - len(self._base.event_shape)) - stretch
