"""Places the boxes of a sheet in rows, so that every edge runs downwards and few cross (Sugiyama's method).

A training step has an edge from each layer to its gradient, and those would bury the rest. So an edge that passes many
rows gets no route, and the page draws it only while one of its ends is selected.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

HEIGHT = 46
_ROW, _GAP, _LANE = 80, 22, 4  # from row to row; between boxes; the width of an edge that passes a row
_LONGEST = 24  # rows
_MOST_USES = 16  # of a box whose edges are routed past other rows; a learning rate has hundreds
_WIDEST = 8  # boxes in a row, beyond which they go lower
_SWEEPS = 3
_PULL = 0.9  # towards the middle, or a deep graph drifts sideways layer by layer


class Layout(NamedTuple):
    corners: list[tuple[int, int]]  # the top left one of each box
    routes: dict[tuple[int, int], list[tuple[int, int]]]  # where an edge enters each row that it passes
    size: tuple[int, int]


def _rows(count: int, edges: Sequence[tuple[int, int]], inputs: int) -> list[int]:
    """What follows from the inputs is as high as it can be. The rest, such as work on weights, is above its use."""
    operands, users = [list[int]() for _ in range(count)], [list[int]() for _ in range(count)]
    for source, target in edges:
        operands[target].append(source)
        users[source].append(target)
    rows, follows, lowest = [0] * count, [box < inputs for box in range(count)], 0
    filled: collections.Counter[int] = collections.Counter()
    for box in range(count):
        follows[box] |= any(follows[operand] for operand in operands[box])
        row = max((rows[operand] + 1 for operand in operands[box]), default=0)
        if follows[box] or not users[box]:
            row = row if follows[box] else max(row, lowest)
            while filled[row] >= _WIDEST:
                row += 1
            filled[row] += 1
        rows[box], lowest = row, max(lowest, row)
    for box in reversed(range(count)):
        if users[box] and not any(follows[operand] for operand in operands[box]):
            rows[box] = min(rows[user] for user in users[box]) - 1
    return rows


def _spread(wanted: list[float], widths: list[int]) -> list[float]:
    """The centres nearest to those wanted that keep their order and do not overlap. Those that clash move as one."""
    steps = [(a + b) / 2 + (_GAP if max(a, b) > _LANE else _LANE) for a, b in itertools.pairwise(widths)]
    offsets = [0.0, *itertools.accumulate(steps)]
    pools: list[tuple[float, int, int]] = []  # the weighted sum of where the row should start, the weight, the count
    for centre, offset, width in zip(wanted, offsets, widths):
        weight = 4 if width > _LANE else 1
        total, count = (centre - offset) * weight, 1
        while pools and pools[-1][0] / pools[-1][1] > total / weight:
            earlier = pools.pop()
            total, weight, count = total + earlier[0], weight + earlier[1], count + earlier[2]
        pools.append((total, weight, count))
    starts = [total / weight for total, weight, count in pools for _ in range(count)]
    return [start + offset for start, offset in zip(starts, offsets)]


def place(widths: Sequence[int], edges: Sequence[tuple[int, int]], inputs: int) -> Layout:
    """Each edge goes from a box to a later one. The first boxes are the `inputs`."""
    if not (count := len(widths)):
        return Layout([], {}, (0, 0))
    level, width = _rows(count, edges, inputs), list(widths)
    chains: dict[tuple[int, int], range] = {}
    uses = collections.Counter(source for source, _ in edges)
    for source, target in edges:
        if level[target] - level[source] <= (_LONGEST if uses[source] <= _MOST_USES else 1):
            passed = range(level[source] + 1, level[target])
            chains[source, target] = range(len(level), len(level) + len(passed))
            level += passed
    width += [_LANE] * (len(level) - count)
    above, below = [list[int]() for _ in level], [list[int]() for _ in level]
    for (source, target), chain in chains.items():
        for upper, lower in itertools.pairwise([source, *chain, target]):
            above[lower].append(upper)
            below[upper].append(lower)
    rows = [list[int]() for _ in range(max(level) + 1)]
    for item, depth in enumerate(level):
        rows[depth].append(item)

    x = [0.0] * len(level)

    def settle(row: list[int], *sides: list[list[int]], pull: float = 1, reorder: bool = True) -> None:
        wanted = {}
        for item in row:
            near = [other for side in sides for other in side[item]]
            near = [other for other in near if other < count] or near if item < count else near
            wanted[item] = pull * (sum(x[other] for other in near) / len(near) if near else x[item])
        if reorder:
            row.sort(key=wanted.__getitem__)
        for item, centre in zip(row, _spread([wanted[item] for item in row], [width[item] for item in row])):
            x[item] = centre

    for _ in range(_SWEEPS):
        for row in rows:
            settle(row, above, pull=_PULL)
        for row in reversed(rows):
            settle(row, below, pull=_PULL)
    for row in rows:
        settle(row, above, pull=_PULL)
    for _ in range(_SWEEPS):
        for row in rows:
            settle(row, above, below, reorder=False)
    left = min(centre - extent / 2 for centre, extent in zip(x, width))
    corners = [(round(x[box] - width[box] / 2 - left), level[box] * _ROW) for box in range(count)]
    routes = {edge: [(round(x[item] - left), level[item] * _ROW) for item in chain] for edge, chain in chains.items()}
    right = max(centre + extent / 2 for centre, extent in zip(x, width))
    return Layout(corners, routes, (round(right - left), max(level) * _ROW + HEIGHT))
