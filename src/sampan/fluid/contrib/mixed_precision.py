"""Training a Program in float16, with loss scaling."""

from __future__ import annotations

from typing import Any

from sampan.fluid._mode import building
from sampan.static import amp
from sampan.static.amp import AutoMixedPrecisionLists

__all__ = ["AutoMixedPrecisionLists", "decorate"]


def decorate(
    optimizer: Any, amp_lists: AutoMixedPrecisionLists | None = None, init_loss_scaling: float = 1.0,
    incr_every_n_steps: int = 1000, decr_every_n_nan_or_inf: int = 2, incr_ratio: float = 2.0, decr_ratio: float = 0.8,
    use_dynamic_loss_scaling: bool = True,
) -> Any:  # fmt: skip
    """Wraps an optimizer so that its `minimize` also puts the casts into the program."""
    building("mixed_precision.decorate")
    scaling = init_loss_scaling, incr_every_n_steps, decr_every_n_nan_or_inf, incr_ratio, decr_ratio
    return amp.decorate(optimizer, amp_lists, *scaling, use_dynamic_loss_scaling)
