"""Penalties on the size of weights, for an optimizer's `regularization` or a ParamAttr's `regularizer`."""

from __future__ import annotations

from typing import Any

from sampan import regularizer
from sampan.optimizer.optimizer import _FUSED_NORMS, _with_term
from sampan.regularizer import WeightDecayRegularizer

__all__ = [
    "L1Decay", "L1DecayRegularizer", "L2Decay", "L2DecayRegularizer", "WeightDecayRegularizer",
    "append_regularization_ops",
]  # fmt: skip


class _Decay(regularizer._Decay):
    def __init__(self, regularization_coeff: float = 0.0) -> None:
        super().__init__(regularization_coeff)

    @property
    def _regularization_coeff(self) -> float:
        return self._coeff


class L1DecayRegularizer(_Decay, regularizer.L1Decay):
    """Adds `regularization_coeff * sign(weight)` to the gradient."""


class L2DecayRegularizer(_Decay, regularizer.L2Decay):
    """Adds `regularization_coeff * weight` to the gradient."""


L1Decay, L2Decay = L1DecayRegularizer, L2DecayRegularizer
_FUSED_NORMS.update({L1Decay: _FUSED_NORMS[regularizer.L1Decay], L2Decay: _FUSED_NORMS[regularizer.L2Decay]})


def append_regularization_ops(parameters_and_grads: Any, regularization: Any = None) -> list[tuple[Any, Any]]:
    """The pairs, with the term of each parameter's regularizer, or else of the given one, added to its gradient."""
    return [(p, g if g is None else _with_term(p, g, regularization)) for p, g in parameters_and_grads]
