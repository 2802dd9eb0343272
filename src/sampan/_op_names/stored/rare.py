"""What stored programs mean by losses, checks, matrix functions and other ops that few models have."""

from __future__ import annotations

import math
from typing import Any

from sampan._engine.core import dtypes, errors
from sampan._engine.core.types import Shape
from sampan._engine.ops import (
    activations,
    arithmetic,
    basic,
    checks,
    filling,
    lattices,
    logic,
    losses,
    matrices,
    ordering,
    padding,
    reductions,
    shapes,
    solvers,
    spectral_scaling,
    summaries,
    transcendental,
    unpooling,
)
from sampan._engine.ops.basic import cast, scalar_like
from sampan._engine.ops.shapes import EVERYTHING, reshape, subscript, transpose
from sampan._op_names import legacy
from sampan._op_names.legacy import _axis, _moved, _number
from sampan._op_names.rows import alias, dtype_of, stored
from sampan._op_names.stored.math import _p_norm
from sampan._op_names.stored.shapes import _counting
from sampan.tensor._points import picked, placed

# Losses and metrics


@stored("sigmoid_cross_entropy_with_logits", "X Label pos_weight? -> Out")
def _sigmoid_cross_entropy(
    x: Any, label: Any, weight: Any, *, ignore_index: int = -100, normalize: bool = False
) -> Any:
    counted = cast(logic.not_equal(label, scalar_like(label, value=ignore_index)), dtype=x.dtype)
    loss = losses.bce_with_logits(x, label * counted, None, weight, reduction="none") * counted
    total = reductions.reduce_sum(counted, axes=tuple(range(x.ndim)))
    return loss / arithmetic.maximum(total, scalar_like(x, value=1e-5)) if normalize else loss


stored("bce_loss", "X Label -> Out")(lambda x, label: losses.bce_loss(x, label, None, reduction="none"))


@stored("cross_entropy", "X Label -> Y")
def _cross_entropy(x: Any, label: Any, *, soft_label: bool = False, ignore_index: int = -100) -> Any:
    """Paddle 1's, which takes probabilities."""
    label = label if soft_label else reshape(label, shape=(*x.shape[:-1], 1))
    options = {"soft_label": soft_label, "use_softmax": False, "ignore_index": ignore_index, "axis": -1}
    return legacy._softmax_with_cross_entropy(x, label, **options)[1]


alias("cross_entropy2", "cross_entropy")


@stored("accuracy", "Out Indices Label -> Accuracy Correct Total", differentiable=False)
def _accuracy(_: Any, best: Any, label: Any) -> Any:
    hits = summaries.any_(logic.equal(best, reshape(label, shape=(-1, 1))), axes=(1,), keepdim=False)
    correct = reductions.sum_(cast(hits, dtype=dtypes.int32), axes=(0,), keepdim=False)
    correct = cast(correct, dtype=dtypes.int32)
    return cast(correct, dtype=dtypes.float32) / best.shape[0], correct, _number(best.shape[0], dtypes.int32)


# Checks


@stored("assert", "Cond -> Out", differentiable=False)
def _assert(holds: Any) -> Any:
    problem = "an assertion that was exported with the model does not hold."
    return checks.ensure(holds, holds, call="assert", problem=problem, error="invalid_argument")


stored("is_empty", "X -> Out", differentiable=False)(lambda like: _number(not like._type.size, dtypes.bool_))


@stored("isclose", "Input Other -> Out", differentiable=False)
def _isclose(x: Any, y: Any, *, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    gap = arithmetic.abs_(x - y)
    close = logic.equal(x, y) | ((gap <= arithmetic.abs_(y) * float(rtol) + float(atol)) & (gap < float("inf")))
    return close | (logic.not_equal(x, x) & logic.not_equal(y, y)) if equal_nan else close


# Matrices

stored("inverse", "Input -> Output")(lambda x: matrices.inverse(x))
stored("determinant", "Input -> Out")(lambda x: solvers.determinant(x))
stored("dist", "X Y -> Out")(lambda x, y, *, p=2.0: _p_norm(x - y, porder=p, axis=0, keepdim=False, asvector=True))


@stored("diagonal", "Input -> Out")
def _diagonal(x: Any, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    pair = _axis(axis1, x.ndim), _axis(axis2, x.ndim)
    return matrices.diagonal(transpose(x, perm=(*[at for at in range(x.ndim) if at not in pair], *pair)), offset=offset)


@stored("trace", "Input -> Out")
def _trace(x: Any, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return reductions.sum_(_diagonal(x, offset=offset, axis1=axis1, axis2=axis2), axes=(x.ndim - 2,), keepdim=False)


@stored("diag_v2", "X -> Out")
def _diag(x: Any, *, offset: int = 0, padding_value: float = 0.0) -> Any:
    if x.ndim == 2:
        return matrices.diagonal(x, offset=offset)
    row = padding.pad(reshape(x, shape=(-1,)), widths=((max(offset, 0), max(-offset, 0)),), mode="constant", value=0)
    on_it = logic.equal(reshape(_counting(row.shape[0]), shape=(-1, 1)) + offset, _counting(row.shape[0]))
    return basic.select(on_it, row, scalar_like(x, value=padding_value))


@stored("spectral_norm", "Weight U V -> Out")
def _spectral_norm(weight: Any, u: Any, v: Any, *, dim: int = 0, power_iters: int = 1, eps: float = 1e-12) -> Any:
    out = spectral_scaling.spectral_norm(weight, u, v, axis=dim, iterations=power_iters, epsilon=eps)
    return out if spectral_scaling.spectral_norm.single else out[0]


# Others


@stored("soft_relu", "X -> Out")
def _soft_relu(x: Any, *, threshold: float = 40.0) -> Any:
    return transcendental.log1p(transcendental.exp(activations.hardtanh(x, low=-threshold, high=threshold)))


@stored("unpool", "X Indices -> Out")
def _unpool(x: Any, indices: Any, *, ksize: Shape, strides: Shape, paddings: Shape, output_size: Shape = ()) -> Any:
    least = [(n - 1) * step - 2 * pad + size for n, step, pad, size in zip(x.shape[2:], strides, paddings, ksize)]
    extents = output_size[2 - x.ndim :] if min(output_size, default=0) > 0 else tuple(least)
    return unpooling.max_unpool(x, indices, extents=extents)


alias("unpool3d", "unpool")


@stored("viterbi_decode", "Input Transition Length -> Scores Path", differentiable=False)
def _viterbi_decode(x: Any, transitions: Any, lengths: Any, *, include_bos_eos_tag: bool = True) -> Any:
    return lattices.viterbi_decode(x, transitions, lengths, bounded=include_bos_eos_tag)


@stored("unique", "X -> Out Indices Index Counts", differentiable=False)
def _unique(x: Any, *, dtype: Any = 3, axis: Shape = (), is_sorted: bool = False) -> Any:
    """The elements or slices, where each first occurs, which one each of the input's is, and how often each occurs."""
    if not is_sorted:
        raise errors.unimplemented("unique", "only the sorted form of Paddle 2 is supported.")
    at = _axis(axis[0], x.ndim) if axis and x.ndim else 0
    slices = _moved(x, at, 0) if axis and x.ndim else reshape(x, shape=(-1,))
    count = slices.shape[0]
    rows, order = reshape(slices, shape=(count, math.prod(slices.shape[1:]))), _counting(count)
    for column in reversed(shapes.unbind(rows, axis=1)):  # each sort is stable, so the first column decides last
        keys = picked("unique", column, [order])
        order = picked("unique", order, [ordering.ranking(keys, count=None, descending=False)])
    rows = picked("unique", rows, [order])
    differ = logic.not_equal(subscript(rows, index=((1, None, 1),)), subscript(rows, index=((None, -1, 1),)))
    changes = summaries.any_(differ, axes=(1,), keepdim=False)
    edge = filling.fill(_number(True, dtypes.bool_), shape=(min(count, 1),))
    opens, closes = shapes.concat(edge, changes, axis=0), shapes.concat(changes, edge, axis=0)
    firsts, lasts = (subscript(ordering.nonzero(marks), index=(EVERYTHING, 0)) for marks in (opens, closes))
    numbers = ordering.cumsum(cast(opens, dtype=order.dtype), axis=0, reverse=False) - 1
    places = picked("unique", order, [firsts]), placed("unique", order, [order], numbers), lasts - firsts + 1
    values = _moved(picked("unique", slices, [places[0]]), 0, at)
    return values, *[cast(place, dtype=dtype_of(dtype)) for place in places]
