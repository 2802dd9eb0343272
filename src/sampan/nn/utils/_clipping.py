"""Clipping gradients in place, between `backward` and `step`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from sampan._checks import Arguments
from sampan._engine.autodiff import leaves
from sampan._engine.core import tape
from sampan._engine.core.tensor import Tensor
from sampan.nn import clip


def _having_gradients(call: str, parameters: Iterable[Any] | Any) -> list[Any]:
    """Each tensor once, so that a shared weight is not counted or scaled twice."""
    unique = {id(param): param for param in ([parameters] if isinstance(parameters, Tensor) else parameters)}
    for param in unique.values():
        Arguments(call).require(isinstance(param, Tensor), "each parameter", type(param), "a tensor", TypeError)
    return [param for param in unique.values() if param._grad is not None]


def clip_grad_norm_(
    parameters: Iterable[Any] | Any, max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Any:
    """Scales the gradients so that their joint norm is at most `max_norm`, and returns the norm that they had."""
    Arguments("clip_grad_norm_").choice("norm_type", norm_type, 0, 1, 2, math.inf)
    Arguments("clip_grad_norm_").non_negative("max_norm", max_norm := float(max_norm))
    grads = [param._grad for param in _having_gradients("clip_grad_norm_", parameters)]
    with tape.recording(False):
        norm, factor = clip._norm_and_factor(grads, max_norm, float(norm_type), margin=1e-6)
        if error_if_nonfinite and not norm.isfinite():
            raise RuntimeError(
                f"clip_grad_norm_: the gradients' norm is {float(norm)}, and a non-finite norm cannot be clipped. "
                "Skip this step, or pass error_if_nonfinite=False to scale by it anyway."
            )
        clip._scale(grads, factor)
        return leaves.owned(norm)


def clip_grad_value_(parameters: Iterable[Any] | Any, clip_value: float) -> None:
    """Limits every element of the gradients to [-clip_value, clip_value]."""
    Arguments("clip_grad_value_").non_negative("clip_value", clip_value := float(clip_value))
    with tape.recording(False):
        for param in _having_gradients("clip_grad_value_", parameters):
            param._grad = clip._clamp(clip._merged(leaves.gradient_of(param)), -clip_value, clip_value)
