"""Distributions whose entropy and divergence follow from a log-normaliser."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import sampan as paddle
from sampan.distribution._shared import sum_last
from sampan.distribution.distribution import Distribution

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """A subclass gives `_natural_parameters`, `_log_normalizer` and, for the entropy, `_mean_carrier_measure`."""

    @property
    def _natural_parameters(self) -> tuple[Tensor, ...]:
        raise self._lacks("_natural_parameters")

    def _log_normalizer(self, *args: Any) -> Tensor:
        raise self._lacks("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> float | Tensor:
        raise self._lacks("_mean_carrier_measure")

    def _tangent(self, ends: Sequence[Tensor | float]) -> Tensor:
        """The tangent to the log-normaliser at the natural parameters, evaluated at `ends`."""
        with paddle.enable_grad():
            starts = [parameter.clone() for parameter in self._natural_parameters]
            for start in starts:
                start.stop_gradient = False
            height = self._log_normalizer(*starts)
            if paddle.in_dynamic_mode():
                slopes = paddle.grad(height.sum(), starts, create_graph=True)
            else:
                slopes = paddle.static.gradients(height.sum(), starts)
        for start, end, slope in zip(starts, ends, slopes):
            height = height + sum_last((end - start) * slope, len(self.event_shape))
        return height

    def entropy(self) -> Tensor:
        return self._tangent([0.0] * len(self._natural_parameters)) - self._mean_carrier_measure
