"""The linear-chain CRF. Its weights are a row for starting with each tag, one for ending, and then the moves."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, graph
from sampan._engine.core.types import Array, product
from sampan._engine.ops.basic import cast, in_range, iota, scalar_like, where
from sampan._engine.ops.logic import equal
from sampan._engine.ops.products import matmul, swapped
from sampan._engine.ops.recurrent import check_shape
from sampan._engine.ops.reductions import reduce_max, reduce_sum
from sampan._engine.ops.rows import add_rows, take_rows
from sampan._engine.ops.shapes import concat, reshape
from sampan._engine.ops.transcendental import exp, log
from sampan.fluid._sequences import indices
from sampan.fluid._sequences.indices import checked, column, columns_of, filled, owners, rows_of, windows, with_row
from sampan.fluid._sequences.sweeps import Step, Units, walk
from sampan.fluid._sequences.table import on_numpy, sequence_op, with_rule
from sampan.fluid._sequences.within import totals


def _chain_step(s: Step, _: None) -> None:
    """The weight's second half is ones, which gives the state's total in every unit."""

    def advance(u: Units) -> None:
        begun = u["begun"] > 0
        scale = u.select(begun, 1 / u["sums", 1], 0)
        u["priors"] = prior = u.select(begun, u["sums", 0] * scale, 1)
        u["befores"] = u["state"] * scale
        u["state"], u["begun"] = prior * u["weights"], u["begun"] + 1

    s.multiply("sums", "state", "moves")
    s.each("state", advance)


def _flow(weights: Any, moves: Any, offsets: Any, reverse: bool) -> tuple[Any, Any]:
    """For each row, how likely the rows before it make each of its tags, and each of the previous row's."""
    count, (starts, lengths, _, _) = moves.shape[0], indices.longest_first(offsets)
    found = walk(
        _chain_step, None, starts, lengths, rows={"weights": weights}, reverse=reverse, slack=1,
        states={"state": count, "begun": count, "sums": 2 * count}, results={"priors": count, "befores": count},
        weights={"moves": concat(moves, filled(moves, 1, count, count), axis=1)},
    )  # fmt: skip
    return found["priors"], found["befores"]


@with_rule("out weights factors priors befores")
def _log_partition(scores: Any, moves: Any, offsets: Any) -> Any:
    """The log of the total weight of each sequence's paths. Weights are scaled at each row, so that none overflows."""
    peaks, top = reduce_max(scores, axes=(1,)), reduce_max(moves, axes=(0, 1))
    weights, factors = exp(scores - peaks), exp(moves - top)
    priors, befores = _flow(weights, factors, offsets, False)
    moved = where(reduce_sum(befores, axes=(1,)) > 0, top, 0)
    terms = log(reduce_sum(priors * weights, axes=(1,))) + peaks + moved
    return totals(terms, offsets), weights, factors, priors, befores


@_log_partition.derivative
def _(dy: Any, *, offsets: Any, weights: Any, factors: Any, priors: Any, befores: Any) -> Any:
    onward = weights * _flow(weights, swapped(factors), offsets, True)[0]
    onward = onward * (take_rows(with_row(dy), owners(offsets, weights)) / reduce_sum(onward * priors, axes=(1,)))
    return onward * priors, factors * matmul(swapped(befores), onward, None), None


def _packed(call: str, x: Any, weight: Any, lengths: Any, offsets: Any) -> tuple[Any, Any, Any, Any, Any]:
    """The scores with those for starting and ending, the moves, the offsets, and the row before each.

    Last, for padded sequences, comes where each row was.
    """
    count, rows = weight.shape[1], None
    shape, meaning = ((-1, count), "[rows, tags]") if lengths is None else ((-1, -1, count), "[batch, steps, tags]")
    check_shape(call, "input", x._type, shape, meaning)
    check_shape(call, "the transitions", weight._type, (count + 2, count), "[tags + 2, tags]")
    if lengths is None:
        offsets = checked(offsets, x, call=call)
    else:
        rows, offsets = indices.packing(lengths, x, call=call)
        x = take_rows(reshape(x, shape=(product(x.shape[:2]), count)), rows)
    near, outside = windows(offsets, x, first=-1, count=3), scalar_like(offsets, value=x.shape[0])
    for side, at in enumerate((0, 2)):
        x = x + where(equal(columns_of(near, at, at + 1), outside), rows_of(weight, side, side + 1), 0)
    return x, rows_of(weight, 2, count + 2), offsets, columns_of(near, 0, 1), rows


@sequence_op(
    "linear_chain_crf", "Emission Transition Label Length? EmissionLoD? -> LogLikelihood", roomy="Emission Label ->",
    spare="Alpha EmissionExps TransitionExps",
)  # fmt: skip
def _(x: Any, weight: Any, label: Any, lengths: Any, offsets: Any) -> Any:
    call, count = "linear_chain_crf", weight.shape[1]
    label = cast(reshape(label, shape=(x._type.size // count,)), dtype=dtypes.int64)
    scores, moves, offsets, previous, rows = _packed(call, x, weight, lengths, offsets)
    label = label if rows is None else take_rows(label, rows)
    label = in_range(label, scalar_like(label, value=count), call=call, what="label")
    own = graph.emit(iota, shape=label.shape, steps=(count,), dtype=dtypes.int64) + label
    move = take_rows(with_row(label, count), previous) * count + column(label)  # a first row's is in a row of zeros
    gold = column(take_rows(reshape(scores, shape=(scores._type.size,)), own))
    gold = gold + take_rows(reshape(with_row(moves), shape=(-1,)), move)
    return _log_partition(scores, moves, offsets)[0] - totals(gold, offsets)


@on_numpy(lambda scores, *_: indices.integers(scores.shape[0]))
def best_tags(scores: Array, moves: Array, offsets: Array) -> Array:
    """Viterbi's path through each sequence. Of paths that tie, it takes the lower tags."""
    tags = np.zeros(len(scores), np.int64)
    for first, end in itertools.pairwise(offsets.tolist()):
        if first < end:
            best, origins = scores[first], {}
            for row in range(first + 1, end):
                options = best[:, None] + moves
                best, origins[row] = options.max(0) + scores[row], options.argmax(0)
            tags[end - 1] = best.argmax()
            for row in reversed(origins):
                tags[row - 1] = origins[row][tags[row]]
    return tags


@sequence_op(
    "crf_decoding", "Emission Transition Label? Length? EmissionLoD? -> ViterbiPath", lambda Emission: Emission,
    roomy="Emission Label -> ViterbiPath", differentiable=False,
)  # fmt: skip
def _(x: Any, weight: Any, label: Any, lengths: Any, offsets: Any) -> Any:
    scores, moves, offsets, _, rows = _packed("crf_decoding", x, weight, lengths, offsets)
    tags = best_tags(scores, moves, offsets)
    if label is not None:
        label = cast(reshape(label, shape=tags.shape), dtype=tags.dtype)
        tags = cast(equal(tags, label if rows is None else take_rows(label, rows)), dtype=tags.dtype)
    if rows is None:
        return column(tags)
    real = owners(offsets, tags) < x.shape[0]
    return reshape(add_rows(where(real, tags, 0), rows, tags), shape=x.shape[:2])
