"""Batch axes taken as part of the event."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sampan._checks import Arguments
from sampan.distribution._shared import check_kind, sum_last
from sampan.distribution.distribution import Distribution

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Independent"]


class Independent(Distribution):
    """`base`, with its last `reinterpreted_batch_rank` batch axes as one joint event."""

    def __init__(self, base: Distribution, reinterpreted_batch_rank: int) -> None:
        check_kind(self, "base", base, Distribution)
        rank, batch = reinterpreted_batch_rank, base.batch_shape
        Arguments(self).require(0 < rank <= len(batch), "reinterpreted_batch_rank", rank, f"from 1 to {len(batch)}")
        self._base, self._reinterpreted_batch_rank = base, rank
        super().__init__(batch[:-rank], batch[-rank:] + base.event_shape)

    @property
    def mean(self) -> Tensor:
        return self._base.mean

    @property
    def variance(self) -> Tensor:
        return self._base.variance

    def sample(self, shape: Sequence[int] = []) -> Tensor:
        return self._base.sample(shape)

    def rsample(self, shape: Sequence[int] = []) -> Tensor:
        return self._base.rsample(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self._base.log_prob(value), self._reinterpreted_batch_rank)

    def entropy(self) -> Tensor:
        return sum_last(self._base.entropy(), self._reinterpreted_batch_rank)
