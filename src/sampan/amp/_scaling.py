"""The arithmetic of loss scaling. It is all done on tensors, so that it can be part of a Program or a compiled step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import dtypes, modes
from sampan._engine.core.tensor import scalar
from sampan._engine.ops import updates
from sampan._engine.ops.basic import where
from sampan.optimizer._state import lasting


class LossScale:
    """The scale, and the numbers of good and of skipped steps in a row."""

    def __init__(self, caller: object, initial: float) -> None:
        Arguments(caller).require(0 < initial < math.inf, "init_loss_scaling", initial, "positive and finite")
        self.scale = lasting("loss_scaling", float(initial), dtypes.float32)
        self.good, self.bad = (lasting(name, 0, dtypes.int32) for name in ("num_good_steps", "num_bad_steps"))

    def update(self, finite: Any, growth: float, shrinkage: float, good_steps: int, bad_steps: int) -> None:
        with modes.setting(recording=False, autocast=None):
            good, bad = where(finite, self.good + 1, 0), where(finite, 0, self.bad + 1)
            grows, shrinks, larger = good >= good_steps, bad >= bad_steps, self.scale * growth
            scale = where(grows & (larger < math.inf), larger, self.scale)
            ops.assign(self.scale, where(shrinks, scale * shrinkage, scale))
            ops.assign(self.good, where(grows, 0, good))
            ops.assign(self.bad, where(shrinks, 0, bad))


def unscale(gradients: Sequence[Any], scale: Any) -> None:
    with modes.setting(recording=False, autocast=None):
        factor = 1 / ops.reshape(scale, shape=())
        exact = ops.cast(factor, dtype=dtypes.float64)
        for gradient in gradients:
            updates.scale_gradient(gradient, exact if gradient.dtype is dtypes.float64 else factor)


def all_finite(gradients: Sequence[Any]) -> Any:
    """A 0-D boolean."""
    with modes.setting(recording=False, autocast=None):
        largest = scalar(0, dtypes.float32)
        for gradient in gradients:
            if gradient._type.size:
                largest = updates.add_to_norm(largest, gradient, order=math.inf)
        return largest < math.inf
