"""Ops that work within each sequence, and whose results' shapes follow from their operands'."""

from __future__ import annotations

import math
from typing import Any

from sampan._engine.core import dtypes, errors
from sampan._engine.ops.arithmetic import maximum, minimum
from sampan._engine.ops.basic import cast, cast_like, in_range, positions, scalar_like, stop_gradient, where
from sampan._engine.ops.logic import equal
from sampan._engine.ops.products import matmul
from sampan._engine.ops.recurrent import check_shape
from sampan._engine.ops.reductions import drop_axes, reduce_sum
from sampan._engine.ops.rows import add_rows, take_rows
from sampan._engine.ops.segments import extreme_rows
from sampan._engine.ops.shapes import reshape
from sampan._engine.ops.transcendental import exp, sqrt
from sampan._op_names.stored.rare import _accuracy
from sampan.fluid._sequences import indices
from sampan.fluid._sequences.indices import checked, column, ends, filled, owners, rows_of, windows, with_row
from sampan.fluid._sequences.sweeps import Step, Units, walk
from sampan.fluid._sequences.table import sequence_op, with_rule

POOLS = ("AVERAGE", "SUM", "SQRT", "MAX", "LAST", "FIRST")


def flat(x: Any) -> Any:
    return reshape(x, shape=(x.shape[0], math.prod(x.shape[1:])))


def totals(x: Any, offsets: Any) -> Any:
    """The sum of each sequence's rows."""
    table = add_rows(x, owners(offsets, x), filled(x, 0, offsets.shape[0], *x.shape[1:]))
    return rows_of(table, 0, offsets.shape[0] - 1)


def _peak_step(s: Step, _: None) -> None:
    def compare(u: Units) -> None:
        better = (u["x"] > u["peak"]) | (u["seen"] < 1)
        u["peak"], u["winner"] = u.select(better, u["x"], u["peak"]), u.select(better, u["seen"], u["winner"])
        u["seen"] = u["seen"] + 1

    s.each("x", compare)


def _peak_step_back(s: Step, _: None) -> None:
    def credit(u: Units) -> None:
        u["dx"] = u.select(abs(u["winner"]) < 0.5, u["dy"], 0)
        u["winner"] = u["winner"] - 1

    s.each("dx", credit)


@with_rule("out winner")
def _peaks(x: Any, offsets: Any) -> Any:
    """Of rows that tie, the first gets the gradient."""
    starts, lengths, _, rank = indices.longest_first(offsets)
    states = dict.fromkeys(("peak", "winner", "seen"), x.shape[1])
    found = walk(_peak_step, None, starts, lengths, rows={"x": x}, states=states, results={})
    return take_rows(found["peak"], rank), found["winner"]


@with_rule("out")
def _at_peaks(dy: Any, x: Any, offsets: Any, winner: Any) -> Any:
    """Rows like those of `x` that hold `dy` where the peaks were, and else 0."""
    starts, lengths, order, _ = indices.longest_first(offsets)
    states, rows = {"winner": winner, "dy": take_rows(dy, order)}, {"x": x}
    return walk(_peak_step_back, None, starts, lengths, rows=rows, states=states, results={"dx": x.shape[1]})["dx"]


_peaks.derivative(lambda dy, *, x, offsets, winner: _at_peaks(dy, x, offsets, winner))


@_at_peaks.derivative
def _(dy: Any, *, offsets: Any, winner: Any) -> Any:
    starts, _, _, rank = indices.longest_first(offsets)
    rows = take_rows(cast(winner, dtype=starts.dtype) + column(starts), rank)
    won = equal(take_rows(with_row(rows, -1), owners(offsets, dy)), positions(dy, axis=0, dtype=rows.dtype))
    return totals(where(won, dy, 0), offsets)


@sequence_op("sequence_pool", "X XLoD -> Out", lambda X: X[:-1], roomy="X ->", spare="MaxIndex")
def _(x: Any, offsets: Any, *, pooltype: str = "AVERAGE", pad_value: float = 0.0) -> Any:
    if pooltype not in POOLS:
        raise errors.invalid_argument("sequence_pool", f"pool_type must be one of {POOLS}, but is {pooltype!r}.")
    starts, stops = ends(offsets := checked(offsets, x, call="sequence_pool"))
    lengths = column(stops - starts, x.ndim)
    if x.shape[0] == 0:
        pooled = filled(x, 0, starts.shape[0], *x.shape[1:])
    elif pooltype == "MAX":
        pooled = reshape(_peaks(flat(x), offsets)[0], shape=(starts.shape[0], *x.shape[1:]))
    elif pooltype in ("FIRST", "LAST"):
        pooled = take_rows(x, where(stops > starts, starts if pooltype == "FIRST" else stops - 1, 0))
    else:
        count = cast(maximum(lengths, scalar_like(lengths, value=1)), dtype=x.dtype)
        pooled = totals(x, offsets) / (1 if pooltype == "SUM" else sqrt(count) if pooltype == "SQRT" else count)
    return where(lengths > 0, pooled, pad_value)


@sequence_op("sequence_softmax", "X XLoD -> Out", lambda X: X, roomy="X -> Out")
def _(x: Any, offsets: Any) -> Any:
    check_shape("sequence_softmax", "input", flat(x)._type, (-1, 1), "one number for each row")
    ids = owners(checked(offsets, x, call="sequence_softmax"), x)
    table = filled(x, 0, offsets.shape[0], *x.shape[1:])
    powers = exp(x - take_rows(extreme_rows(stop_gradient(x), ids, table, combine="max"), ids))
    return powers / take_rows(add_rows(powers, ids, table), ids)


def neighbours(call: str, x: Any, offsets: Any, first: int, count: int, outside: float = 0) -> Any:
    """[rows, count, ...]: for each row, those of its sequence from `first` places on."""
    return take_rows(with_row(x, outside), windows(checked(offsets, x, call=call), x, first=first, count=count))


@sequence_op("sequence_conv", "X Filter XLoD -> Out", lambda X: X, roomy="X -> Out")
def _(
    x: Any, weight: Any, offsets: Any, *, contextLength: int, contextStart: int = 0, contextStride: int = 1,
    paddingTrainable: bool = False,
) -> Any:  # fmt: skip
    if contextStride != 1 or paddingTrainable:
        raise errors.invalid_argument("sequence_conv", "filter_stride must be 1, and the padding cannot be trained.")
    check_shape("sequence_conv", "input", x._type, (-1, weight.shape[0] // contextLength), "[rows, features]")
    return matmul(flat(neighbours("sequence_conv", x, offsets, contextStart, contextLength)), weight, None)


@sequence_op("row_conv", "X Filter XLoD -> Out", lambda X: X, roomy="X -> Out")
def _(x: Any, weight: Any, offsets: Any) -> Any:
    check_shape("row_conv", "input", x._type, (-1, weight.shape[1]), "[rows, features]")
    return drop_axes(reduce_sum(neighbours("row_conv", x, offsets, 0, weight.shape[0]) * weight, axes=(1,)), (1,))


@sequence_op("sequence_enumerate", "X XLoD -> Out", lambda X: X, roomy="X -> Out", differentiable=False)
def _(x: Any, offsets: Any, *, win_size: int, pad_value: int = 0) -> Any:
    check_shape("sequence_enumerate", "input", x._type, (-1, 1), "[rows, 1]")
    return flat(neighbours("sequence_enumerate", x, offsets, 0, win_size, pad_value))


@sequence_op("sequence_reverse", "X XLoD -> Y", lambda X: X, roomy="X -> Y")
def _(x: Any, offsets: Any) -> Any:
    return take_rows(x, indices.mirrored(checked(offsets, x, call="sequence_reverse"), x))


@sequence_op("sequence_expand_as", "X Y YLoD -> Out", lambda Y: Y, roomy="Y -> Out")
def spread(x: Any, like: Any, offsets: Any) -> Any:
    ids = owners(checked(offsets, like, x, call="sequence_expand_as"), like)
    return take_rows(x, minimum(ids, scalar_like(ids, value=x.shape[0] - 1)))


@sequence_op("sequence_scatter", "X Ids Updates IdsLoD -> Out", lambda X: X)
def _(x: Any, ids: Any, updates: Any, offsets: Any) -> Any:
    call, width = "sequence_scatter", math.prod(x.shape[1:])
    rows, ids = owners(checked(offsets, ids, x, call=call), ids), cast(reshape(ids, shape=(-1,)), dtype=offsets.dtype)
    places = rows * width + in_range(ids, scalar_like(ids, value=width), call=call, what="index")
    sums = add_rows(reshape(updates, shape=(-1,)), places, reshape(x, shape=(-1,)))
    return x + reshape(sums, shape=x.shape)


@sequence_op("without_slack", "X Offsets -> Out")
def _(x: Any, offsets: Any, *, averaged: bool) -> Any:
    """Rows whose sum, or mean, is that of the real ones. It is its own gradient."""
    count = rows_of(offsets, offsets.shape[0] - 1, offsets.shape[0])
    scaled = x * (x.shape[0] / cast(count, dtype=x.dtype)) if averaged else x
    return where(positions(x, axis=0, dtype=count.dtype) < count, scaled, 0)


@sequence_op("accuracy_without_slack", "Out Indices Label Offsets -> Accuracy Correct Total", differentiable=False)
def _(scores: Any, best: Any, label: Any, offsets: Any) -> Any:
    count = drop_axes(rows_of(offsets, offsets.shape[0] - 1, offsets.shape[0]), (0,))
    label = where(positions(label, axis=0, dtype=count.dtype) < count, label, -1)
    _, correct, total = _accuracy(scores, best, label)
    return cast(correct, dtype=dtypes.float32) / cast(count, dtype=dtypes.float32), correct, cast_like(count, total)
