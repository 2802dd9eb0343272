"""Sums and searches over all the paths through a sequence: CTC, the RNN transducer, Viterbi and beams.

Both losses are `path_sum` over arcs, [batch, steps, jumps, states]. Entry [b, n, k, s] is the log-weight of going
from state s - k to state s at step n. A sequence that has ended waits in its state, at no cost.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan._engine.core import dtypes, errors, graph, types
from sampan._engine.core.op import composite, primitive
from sampan._engine.core.types import UNKNOWN, Array, Shape, TensorType
from sampan._engine.ops.arithmetic import maximum, minimum
from sampan._engine.ops.basic import in_range, iota, positions, scalar_like, stop_gradient, where
from sampan._engine.ops.logic import equal, not_equal
from sampan._engine.ops.normalization import widened
from sampan._engine.ops.reductions import drop_axes, reduce_max, reduce_sum
from sampan._engine.ops.rows import take_rows
from sampan._engine.ops.shapes import EVERYTHING, along, concat, expand, reshape, stack, subscript, transpose, unbind
from sampan._engine.ops.transcendental import exp, log

NEVER = -1e30  # the log-weight of what cannot be reached. With -inf, differences would be NaN.


def _filled(like: Any, value: float, shape: Shape) -> Any:
    return expand(scalar_like(like, value=value), shape=shape)


def _shifted(x: Any, by: int, value: float) -> Any:
    """[batch, states], moved towards later states, or earlier ones if `by` is negative."""
    margin, first = _filled(x, value, (x.shape[0], abs(by))), abs(by) - by
    return subscript(concat(margin, x, margin, axis=1), index=along(1, (first, first + x.shape[1], 1)))


def _counting(shape: Shape, steps: Shape) -> Any:
    return graph.emit(iota, shape=shape, steps=steps, dtype=dtypes.int64)


@composite(outputs=["out", "shares"])
def path_sum(arcs: Any, ends: Any) -> Any:
    """The log of the total weight of the paths from state 0 to each row's end, and each arc's share of that total."""
    batch, _, jumps, states = arcs.shape
    state = _counting((batch, states), (0, 1))
    reached, choices = where(state > 0, scalar_like(arcs, value=NEVER), 0), []
    for weights in unbind(arcs, axis=1):
        terms = stack(*[_shifted(reached, jump, NEVER) for jump in range(jumps)], axis=1) + weights
        terms = where(terms < NEVER, NEVER, terms)
        peak = stop_gradient(reduce_max(terms, axes=(1,)))
        total = reduce_sum(powers := exp(terms - peak), axes=(1,))
        reached = drop_axes(peak + log(total), (1,))
        choices.append(powers / total)
    ending = equal(state, subscript(ends, index=(EVERYTHING, None))) & ~(reached < NEVER / 2)
    visits, shares = where(ending, scalar_like(arcs, value=1), 0), []
    out = where(reduce_sum(visits, axes=(1,)) > 0, reduce_sum(where(ending, reached, 0), axes=(1,)), -math.inf)
    for choice in reversed(choices):
        shares.append(choice * subscript(visits, index=(EVERYTHING, None)))
        visits = sum(_shifted(share, -jump, 0) for jump, share in enumerate(unbind(shares[-1], axis=1)))
    return drop_axes(out, (1,)), stack(*reversed(shares), axis=1)


path_sum.type_rule(lambda arcs, ends: (TensorType(arcs.shape[:1], arcs.dtype), arcs))
path_sum.derivative(lambda dy, *, shares: subscript(dy, index=(EVERYTHING, None, None, None)) * shares)


def _arcs_type(x: TensorType, batch: int, steps: int, jumps: int, states: int) -> TensorType:
    return TensorType((batch, steps, jumps, states), dtypes.float32 if x.dtype in dtypes.HALVES else x.dtype)


def _used_labels(labels: Any, counts: Any, classes: int, blank: int, call: str) -> Any:
    """Checked, and with the blank in place of padding, which may be anything."""
    used = positions(labels, axis=1, dtype=dtypes.int64) < subscript(counts, index=(EVERYTHING, None))
    return in_range(where(used, labels, blank), scalar_like(labels, value=classes), call=call, what="label")


def _picked(x: Any, ids: Any) -> Any:
    return widened(take_rows(reshape(x, shape=(math.prod(x.shape),)), ids))


@composite()
def ctc_arcs(x: Any, labels: Any, lengths: Any, counts: Any, *, blank: int) -> Any:
    """From logits [steps, batch, classes]. The states are the labels with blanks between and around them.

    One step is added, in which a path that has stopped at its last label moves on to the last blank.
    """
    (steps, batch, classes), width = x.shape, labels.shape[1]
    labels = _used_labels(labels, counts, classes, blank, "ctc_loss")
    pairs = reshape(stack(_filled(labels, blank, labels.shape), labels, axis=2), shape=(batch, 2 * width))
    symbols = concat(pairs, _filled(labels, blank, (batch, 1)), axis=1)
    skips = not_equal(symbols, _shifted(symbols, 2, blank)) & not_equal(symbols, scalar_like(labels, value=blank))
    step, lengths = _counting((1, steps + 1, 1), (0, 1, 0)), subscript(lengths, index=(EVERYTHING, None, None))
    rows = minimum(step, scalar_like(step, value=steps - 1)) * batch + _counting((batch, 1, 1), (1, 0, 0))
    # Padding may hold NaN, which must not reach the gradient.
    live = transpose(subscript(step, index=along(1, (0, steps, 1))) < lengths, perm=(1, 0, 2))
    logits = where(live, widened(x), 0)
    peak = stop_gradient(reduce_max(logits, axes=(2,)))
    rest = log(reduce_sum(exp(logits - peak), axes=(2,)))
    scores = _picked(x, rows * classes + subscript(symbols, index=(EVERYTHING, None))) - _picked(peak, rows)
    scores, running = scores - _picked(rest, rows), step < lengths
    closing = where(equal(step, lengths), 0, scalar_like(scores, value=NEVER))
    skipping = where(running & subscript(skips, index=(EVERYTHING, None)), scores, NEVER)
    return stack(where(running, scores, 0), where(running, scores, closing), skipping, axis=2)


@ctc_arcs.type_rule
def _(x: TensorType, labels: TensorType, *_: Any, blank: int) -> TensorType:
    steps, width = x.shape[0], labels.shape[1]
    return _arcs_type(x, x.shape[1], UNKNOWN if steps == UNKNOWN else steps + 1, 3, max(2 * width + 1, UNKNOWN))


@composite()
def transducer_arcs(x: Any, labels: Any, lengths: Any, counts: Any, *, blank: int) -> Any:
    """From log-probabilities [batch, frames, labels + 1, classes]. A state is the number of labels given so far.

    Each step gives a blank, which ends a frame, or the next label. So the frame is the step less the state.
    """
    batch, frames, states, classes = x.shape
    labels = _used_labels(labels, counts, classes, blank, "rnnt_loss")
    arriving = subscript(concat(_filled(labels, blank, (batch, 1)), labels, axis=1), index=(EVERYTHING, None))
    lengths, counts = (subscript(each, index=(EVERYTHING, None, None)) for each in (lengths, counts))
    step, state = _counting((1, frames + states - 1, 1), (0, 1, 0)), _counting((1, 1, states), (0, 0, 1))
    row, zero = _counting((batch, 1, 1), (frames, 0, 0)), scalar_like(labels, value=0)

    def leaving(origin: Any, symbol: Any) -> Any:
        frame = step - origin
        inside = (frame >= 0) & (frame < lengths) & (state <= counts) & (origin >= 0)
        ids = ((row + where(inside, frame, 0)) * states + maximum(origin, zero)) * classes + symbol
        return where(inside, _picked(x, ids), NEVER)

    return stack(where(step >= lengths + counts, 0, leaving(state, blank)), leaving(state - 1, arriving), axis=2)


@transducer_arcs.type_rule
def _(x: TensorType, *_: Any, blank: int) -> TensorType:
    batch, frames, states, _classes = x.shape
    return _arcs_type(x, batch, UNKNOWN if UNKNOWN in (frames, states) else frames + states - 1, 2, states)


@primitive(["scores", "paths"], differentiable=False)
def viterbi_decode(emissions: TensorType, transitions: TensorType, lengths: TensorType, *, bounded: bool) -> Any:
    """Each row's best score and its tags. If `bounded`, the last two rows of `transitions` score ends and starts."""
    return TensorType(emissions.shape[:1], emissions.dtype), TensorType((emissions.shape[0], UNKNOWN), dtypes.int64)


@viterbi_decode.reference
def _(emissions: Array, transitions: Array, lengths: Array, *, bounded: bool) -> Any:
    if (bad := (lengths < 0) | (lengths > emissions.shape[1])).any():
        raise errors.invalid_argument(
            "viterbi_decode", f"each length must be from 0 to {emissions.shape[1]}, but one is {lengths[bad][0]}."
        )
    best, origins = emissions[:, 0] + (transitions[-1] if bounded else 0), {}
    arriving, rows = np.ascontiguousarray(transitions.T), np.arange(len(lengths))
    paths = np.zeros((len(lengths), lengths.max(initial=0)), np.int64)
    for step in range(1, paths.shape[1]):
        options = best[:, None] + arriving
        origins[step] = options.argmax(2)
        new = np.take_along_axis(options, origins[step][..., None], 2)[..., 0] + emissions[:, step]
        best = np.where((step < lengths)[:, None], new, best)
    best = best + np.where((lengths > 0)[:, None], transitions[-2], 0) if bounded else best
    tags = best.argmax(1)
    for step in reversed(range(paths.shape[1])):
        paths[:, step] = np.where(step < lengths, tags, 0)
        tags = np.where(step < lengths, origins[step][rows, tags], tags) if step else tags
    return best.max(1).astype(emissions.dtype), paths


@primitive(differentiable=False)
def gather_tree(ids: TensorType, parents: TensorType) -> TensorType:
    """Follows each beam of the last step back through its parents. Both are [steps, batch, beams]."""
    if ids.ndim != 3 or not types.same_shape(ids.shape, parents.shape):
        shapes = f"{list(ids.shape)} and {list(parents.shape)}"
        raise errors.invalid_argument("gather_tree", f"ids and parents must be [steps, batch, beams], not {shapes}.")
    return TensorType(ids.shape, types.common_dtype("gather_tree", dtypes.INDICES, ids, parents))


@gather_tree.reference
def _(ids: Array, parents: Array) -> Array:
    out, beams = np.empty_like(ids), np.indices(ids.shape[1:])[1]
    for step in reversed(range(len(ids))):
        if (bad := (beams < 0) | (beams >= ids.shape[2])).any():
            raise errors.invalid_argument(
                "gather_tree", f"each parent must be one of the {ids.shape[2]} beams, but one is {beams[bad][0]}."
            )
        out[step], beams = (np.take_along_axis(each[step], beams, 1) for each in (ids, parents))
    return out


viterbi_decode.fallible = gather_tree.fallible = True
