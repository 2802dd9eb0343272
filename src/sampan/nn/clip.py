"""Gradient clipping, for an optimizer's `grad_clip`. A parameter whose `need_clip` is False is left alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.autodiff.sparse import RowSparse
from sampan._engine.core import dtypes, graph, tape, views
from sampan._engine.core.dispatch import apply
from sampan._engine.core.tensor import scalar
from sampan._engine.ops import updates

__all__ = ["ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"]

_Pairs: TypeAlias = list[tuple[Any, Any]]


def _unwrapped(grad: Any) -> Any:
    """`param.grad` shows a sparse gradient as the tensor of its values, which remembers the rows."""
    return getattr(grad, "_sparse", None) or grad


def _merged(grad: Any) -> Any:
    return grad.merged() if isinstance(grad, RowSparse) else grad


def _values(grad: Any) -> Any:
    return grad.values if isinstance(grad, RowSparse) else grad


def _private(grad: Any) -> Any:
    """A copy to write into, with each row of a sparse gradient listed once."""
    return grad.merged() if isinstance(grad, RowSparse) else ops.copy(grad)


def _norm_and_factor(grads: Sequence[Any], limit: float, order: float = 2, margin: float = 0) -> Any:
    """The norm of all the gradients together, in float32 at least, and the factor that brings it down to `limit`."""
    values = [_values(_merged(grad)) for grad in grads]
    dtype = dtypes.float64 if any(x._type.dtype is dtypes.float64 for x in values) else dtypes.float32
    total, attrs = scalar(0.0, dtype), (("order", order),)
    for x in values:
        if x._type.size:
            total = apply(updates.add_to_norm, (total, x), attrs)
    return updates.clip_factor(total, scalar(limit, dtype), order=order, margin=margin)


def _scale(grads: Iterable[Any], factor: Any) -> None:
    for grad in map(_values, grads):
        if not grad._borrowed:  # a cleared gradient: zeros with no memory of their own
            apply(updates.scale_gradient, (grad, factor))


def _clamp(grad: Any, low: float, high: float) -> Any:
    """Clamps in place and returns the gradient, which is dense if zero lies outside the bounds."""
    if isinstance(grad, RowSparse) and not low <= 0 <= high:
        grad = grad.dense()
    values = _values(grad)
    updates.clamp_gradient(values, scalar(low, values.dtype), scalar(high, values.dtype))
    return grad


def _each(params_grads: _Pairs, clip: Callable[[Any], Any]) -> _Pairs:
    def in_same_form(given: Any) -> Any:
        grad = _unwrapped(given)
        clipped = clip(grad)
        if grad is given or not isinstance(clipped, RowSparse):
            return clipped
        shown = views.detach(clipped.values)
        shown._sparse = clipped
        return shown

    return [(p, in_same_form(g) if getattr(p, "need_clip", True) else g) for p, g in params_grads if g is not None]


class ClipGradBase:
    """Maps (parameter, gradient) pairs to clipped ones. A subclass defines `_dygraph_clip`."""

    def __init__(self) -> None:
        pass

    def __call__(self, params_grads: _Pairs) -> _Pairs:
        with tape.recording(False):
            return self._dygraph_clip(params_grads)

    def _dygraph_clip(self, params_grads: _Pairs) -> _Pairs:
        raise NotImplementedError(f"{type(self).__name__} must define _dygraph_clip(params_grads).")

    def _is_builtin(self) -> bool:
        """Whether only this module's code sees the gradients, which may then be in the engine's own forms."""
        return type(self)._dygraph_clip.__module__ == type(self).__call__.__module__ == __name__


class ClipGradByValue(ClipGradBase):
    """Limits every element to [min, max]. Without `min`, the limits are -max and max."""

    def __init__(self, max: float, min: float | None = None) -> None:
        check = Arguments(self).require
        check(min is not None or max > 0, "max", max, "positive when min is not given", AssertionError)
        self.max, self.min = float(max), float(-max if min is None else min)
        check(self.min <= self.max, "min", min, f"no more than max, {max}")

    def __str__(self) -> str:
        return f"Clip Gradient By Value, min = {self.min:f}, max={self.max:f}"

    def _dygraph_clip(self, params_grads: _Pairs) -> _Pairs:
        return _each(params_grads, lambda grad: _clamp(_private(grad), self.min, self.max))


class ClipGradByNorm(ClipGradBase):
    """Scales down each gradient whose L2 norm is above `clip_norm`."""

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = float(clip_norm)
        Arguments(self).non_negative("clip_norm", self.clip_norm)

    def __str__(self) -> str:
        return f"Gradient Clip By Norm, clip_norm={self.clip_norm:f}"

    def _dygraph_clip(self, params_grads: _Pairs) -> _Pairs:
        def clip(grad: Any) -> Any:
            grad = _private(grad)
            _scale([grad], _norm_and_factor([_values(grad)], self.clip_norm)[1])
            return grad

        return _each(params_grads, clip)


class ClipGradByGlobalNorm(ClipGradBase):
    """Scales all the gradients, in place and by one factor, so that together their L2 norm is at most `clip_norm`.

    With `auto_skip_clip` they are not touched unless the norm is above the limit.
    """

    def __init__(self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False) -> None:
        self.clip_norm, self.group_name, self.auto_skip_clip = float(clip_norm), group_name, auto_skip_clip
        Arguments(self).non_negative("clip_norm", self.clip_norm)
        Arguments(self).flag("auto_skip_clip", auto_skip_clip, AssertionError)

    def __str__(self) -> str:
        return f"Gradient Clip By GlobalNorm, global_norm={self.clip_norm:f}"

    def _dygraph_clip(self, params_grads: _Pairs) -> _Pairs:
        pairs = _each(params_grads, _merged)
        if grads := [_values(g) for p, g in pairs if getattr(p, "need_clip", True)]:
            factor = _norm_and_factor(grads, self.clip_norm)[1]
            if not self.auto_skip_clip or graph.is_symbolic(factor) or factor < 1:
                _scale(grads, factor)
        return pairs


GradientClipBase = ClipGradBase
GradientClipByValue = ClipGradByValue
GradientClipByNorm = ClipGradByNorm
GradientClipByGlobalNorm = ClipGradByGlobalNorm
