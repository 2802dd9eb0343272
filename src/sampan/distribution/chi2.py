"""The chi-squared distribution."""

from __future__ import annotations

from typing import TYPE_CHECKING

import sampan as paddle
from sampan.distribution._shared import require_all
from sampan.distribution.gamma import Gamma

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Chi2"]


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal variables."""

    def __init__(self, df: float | Tensor) -> None:
        given = self._tensors(df)[0]
        self.df = require_all(self, given > 0, given, "df must be positive.")
        super().__init__(self.df * 0.5, paddle.full_like(self.df, 0.5))
