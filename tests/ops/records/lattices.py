import itertools

import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase
from ops.records.losses import log_softmax
from ops.records.recurrent import WIDE
from sampan._engine.ops import lattices as ops


def _path_sum(arcs, ends):
    """Forward and backward sums of plain weights."""
    batch, steps, jumps, states = arcs.shape
    ahead, behind = np.zeros((2, batch, steps + 1, states))
    ahead[:, 0, 0], behind[:, -1], weights = 1, np.arange(states) == ends[:, None], np.exp(arcs)
    moves = list(itertools.product(range(steps), range(min(jumps, states))))
    for n, k in moves:
        ahead[:, n + 1, k:] += ahead[:, n, : states - k] * weights[:, n, k, k:]
    shares = np.zeros_like(arcs)
    for n, k in reversed(moves):
        behind[:, n, : states - k] += (onward := behind[:, n + 1, k:] * weights[:, n, k, k:])
        shares[:, n, k, k:] = ahead[:, n, : states - k] * onward
    total = behind[:, 0, 0]
    return np.log(total), shares / np.where(total, total, 1)[:, None, None, None]


def _ctc_arcs(x, labels, lengths, counts, *, blank):
    logs, states = log_softmax(x, axis=2), 2 * labels.shape[1] + 1
    arcs = np.full((x.shape[1], len(x) + 1, 3, states), ops.NEVER)
    for row, (length, count) in enumerate(zip(lengths, counts)):
        symbols = np.full(states, blank)
        symbols[1 : 2 * count : 2] = labels[row, :count]
        arcs[row, :length, :2] = logs[:length, row, None][..., symbols]
        arcs[row, length:, 0] = arcs[row, length, 1] = 0
        for state in range(1, 2 * count, 2):
            if symbols[state] not in (blank, symbols[max(state - 2, 0)]):
                arcs[row, :length, 2, state] = arcs[row, :length, 0, state]
    return arcs


def _transducer_arcs(x, labels, lengths, counts, *, blank):
    arcs = np.full((len(x), x.shape[1] + x.shape[2] - 1, 2, x.shape[2]), ops.NEVER)
    for row, (length, count) in enumerate(zip(lengths, counts)):
        arcs[row, length + count :, 0] = 0
        for t, u in np.ndindex(length, count + 1):
            arcs[row, t + u, 0, u] = x[row, t, u, blank]
            if u < count:
                arcs[row, t + u, 1, u + 1] = x[row, t, u, labels[row, u]]
    return arcs


def _viterbi(emissions, transitions, lengths, *, bounded):
    def score(row, tags):
        edges = bounded * (transitions[-1, tags[0]] + transitions[-2, tags[-1]])
        return emissions[row, range(len(tags)), tags].sum() + transitions[tags[:-1], tags[1:]].sum() + edges

    every = [map(np.array, itertools.product(range(len(transitions)), repeat=length)) for length in lengths]
    best = [max(paths, key=lambda tags: score(row, tags)) for row, paths in enumerate(every)]
    padded = [np.pad(tags, (0, lengths.max() - len(tags))) for tags in best]
    return np.array([score(row, tags) for row, tags in enumerate(best)]), np.array(padded)


def _gather_tree(ids, parents):
    out = np.zeros_like(ids)
    for row, last in np.ndindex(ids.shape[1:]):
        beam = last
        for step in reversed(range(len(ids))):
            out[step, row, last], beam = ids[step, row, beam], parents[step, row, beam]
    return out


LABELS, LENGTHS, COUNTS = np.array([[1, 1], [2, -1]]), np.array([3, 2]), np.array([2, 1])
BAD_LABEL = [(Call((2, 3, 3, 2), LABELS, LENGTHS, COUNTS, blank=0), ValueError, "but one is 2")]
# Finite differences drown in a sum that holds NEVER, so tests/test_sequence_losses.py checks the arcs' derivatives.
CASES = [
    OpCase(
        ops.path_sum,
        [Call((2, 3, 2, 3), Fixed((2,), 3)), Call(Numbers((40, 9, 3, 21), -2, 0), Fixed((40,), 23))],
        WIDE,
        _path_sum,
        specials=False,
        slack=4,
    ),
    OpCase(ops.ctc_arcs, [Call((3, 2, 4), LABELS, LENGTHS, COUNTS, blank=0)], WIDE, _ctc_arcs, 0, False),
    OpCase(
        ops.transducer_arcs,
        [Call((2, 3, 3, 4), LABELS, LENGTHS, COUNTS, blank=3)],
        WIDE,
        _transducer_arcs,
        order=0,
        specials=False,
        rejects=BAD_LABEL,
    ),
    OpCase(
        ops.viterbi_decode,
        [Call((4, 5, 3), (3, 3), np.array([4, 1, 2, 3]), bounded=bounded) for bounded in (True, False)],
        WIDE,
        _viterbi,
        specials=False,
        generated=False,
    ),
    OpCase(
        ops.gather_tree,
        [Call(Fixed((5, 2, 3), 9), Fixed((5, 2, 3), 3))],
        WIDE[:1],
        _gather_tree,
        rejects=[(Call(Fixed((2, 1, 3)), np.full((2, 1, 3), 3)), ValueError, "but one is 3")],
    ),
]
