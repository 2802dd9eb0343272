"""The named reductions, each a formula over the primitive ones."""

from __future__ import annotations

import math
from typing import Any

from sampan._engine.core import dtypes, types
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import Op, composite
from sampan._engine.core.types import Shape
from sampan._engine.ops.arithmetic import abs_, maximum, sign
from sampan._engine.ops.basic import cast, cast_like, positions, scalar_like, stop_gradient, where
from sampan._engine.ops.logic import equal, not_equal
from sampan._engine.ops.reductions import count, drop_axes, reduce_max, reduce_min, reduce_prod, reduce_sum
from sampan._engine.ops.shapes import EVERYTHING, subscript
from sampan._engine.ops.transcendental import exp, log


def _finished(x: Any, axes: Shape, keepdim: bool) -> Any:
    return x if keepdim else drop_axes(x, axes)


def _restored(x: Any, axes: Shape, keepdim: bool) -> Any:
    """Undoes `_finished`."""
    if keepdim:
        return x
    return subscript(x, index=tuple(None if axis in axes else EVERYTHING for axis in range(x.ndim + len(axes))))


def _attains(x: Any, extreme: Any) -> Any:
    """Which elements the extreme came from. If any is NaN, so is the extreme."""
    return equal(x, extreme) | not_equal(x, x)


@composite()
def max_(x: Any, *, axes: Shape, keepdim: bool) -> Any:
    """Elements that tie share the gradient equally."""
    return _finished(reduce_max(x, axes=axes), axes, keepdim)


@composite()
def min_(x: Any, *, axes: Shape, keepdim: bool) -> Any:
    return _finished(reduce_min(x, axes=axes), axes, keepdim)


@max_.derivative
@min_.derivative
def _(dy: Any, *, x: Any, out: Any, axes: Shape, keepdim: bool) -> Any:
    winners = _attains(x, _restored(out, axes, keepdim))
    return where(winners, _restored(dy, axes, keepdim) / reduce_sum(cast_like(winners, x), axes=axes), 0)


def _first_at(extreme: Op, x: Any, axis: int, keepdim: bool, dtype: DType) -> Any:
    narrow = dtypes.int32 if 0 <= x.shape[axis] < 1 << 31 else dtypes.int64  # twice the lanes
    winners = _attains(x, extreme(x, axes=(axis,)))
    places = where(winners, positions(x, axis=axis, dtype=narrow), (1 << 8 * narrow.itemsize - 1) - 1)
    return _finished(cast(reduce_min(places, axes=(axis,)), dtype=dtype), (axis,), keepdim)


@composite(differentiable=False)
def argmax(x: Any, *, axis: int, keepdim: bool, dtype: DType) -> Any:
    """The first position of the maximum, or of a NaN."""
    return _first_at(reduce_max, x, axis, keepdim, dtype)


@composite(differentiable=False)
def argmin(x: Any, *, axis: int, keepdim: bool, dtype: DType) -> Any:
    return _first_at(reduce_min, x, axis, keepdim, dtype)


@composite()
def prod(x: Any, *, axes: Shape, keepdim: bool) -> Any:
    return _finished(reduce_prod(x, axes=axes), axes, keepdim)


def _tally(flags: Any, axes: Shape) -> Any:
    """Unlike a maximum, a count has a value for no elements."""
    return reduce_sum(cast(flags, dtype=dtypes.int64), axes=axes)


@composite(differentiable=False)
def any_(x: Any, *, axes: Shape, keepdim: bool) -> Any:
    return _finished(_tally(cast(x, dtype=dtypes.bool_), axes) > 0, axes, keepdim)


@composite(differentiable=False)
def all_(x: Any, *, axes: Shape, keepdim: bool) -> Any:
    return _finished(_tally(~cast(x, dtype=dtypes.bool_), axes) < 1, axes, keepdim)


@composite()
def variance(x: Any, *, axes: Shape, keepdim: bool, correction: float) -> Any:
    types.common_dtype("var", dtypes.FLOATS, x._type)
    number = count(x, axes=axes)
    deviation = x - reduce_sum(x, axes=axes) / number
    freedom = maximum(number - correction, scalar_like(x, value=0))
    return _finished(reduce_sum(deviation * deviation, axes=axes) / freedom, axes, keepdim)


@composite()
def logsumexp(x: Any, *, axes: Shape, keepdim: bool) -> Any:
    if any(x.shape[axis] == 0 for axis in axes):
        return _finished(log(reduce_sum(x, axes=axes)), axes, keepdim)
    peak = stop_gradient(reduce_max(x, axes=axes))
    peak = where(abs_(peak) < math.inf, peak, 0)
    return _finished(log(reduce_sum(exp(x - peak), axes=axes)) + peak, axes, keepdim)


@logsumexp.derivative
def _(dy: Any, *, x: Any, out: Any, axes: Shape, keepdim: bool) -> Any:
    total = where(out <= -math.inf, 0, out)  # a row that is wholly masked gets zeros, not NaN
    return _restored(dy, axes, keepdim) * exp(x - _restored(total, axes, keepdim))


@composite()
def p_norm(x: Any, *, p: float, axes: Shape, keepdim: bool) -> Any:
    """For a finite p other than 0. Where the norm or an element is 0, so is the gradient."""
    types.common_dtype("norm", dtypes.FLOATS, x._type)
    return _finished(reduce_sum((x if p == 2 else abs_(x)) ** p, axes=axes) ** (1 / p), axes, keepdim)


@p_norm.derivative
def _(dy: Any, *, x: Any, out: Any, p: float, axes: Shape, keepdim: bool) -> Any:
    dy, norm = _restored(dy, axes, keepdim), _restored(out, axes, keepdim)
    norm = where(norm > 0, norm, 1)
    if p == 2:
        return x * (dy / norm)
    return dy * sign(x) * where(abs_(x) > 0, abs_(x) / norm, 1) ** (p - 1)
