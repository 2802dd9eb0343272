"""The direction and length of a quasi-Newton step (Nocedal and Wright, 2006, algorithms 7.4, 3.5 and 3.6)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_DECREASE, _CURVATURE, _SHORTEST = 1e-4, 0.9, 1e-9


class Point(NamedTuple):
    """A place on the line. `slope` is the derivative along it."""

    step: float
    loss: float
    slope: float
    gradient: Any


def inverse_hessian_times(vector: Any, history: Sequence[Any], initial: Callable[[Any], Any]) -> Any:
    """`history` holds each change in the gradient, its move, and one over their product. `vector` is used up."""
    shares = []
    for change, move, inverse in reversed(history):
        shares.append(inverse * (move @ vector))
        vector -= shares[-1] * change
    vector = initial(vector)
    for change, move, inverse in history:
        vector += (shares.pop() - inverse * (change @ vector)) * move
    return vector


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Where, within bounds, the cubic through two points is lowest."""
    a, b = (a, b) if a.step <= b.step else (b, a)
    try:
        mixed = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step)
        root = math.sqrt(mixed**2 - a.slope * b.slope)
        step = b.step - (b.step - a.step) * (b.slope + root - mixed) / (b.slope - a.slope + 2 * root)
    except (ValueError, ArithmeticError):  # it has no minimum
        step = math.nan
    return (low + high) / 2 if math.isnan(step) else min(max(step, low), high)


def strong_wolfe(probe: Callable[[float], Point], start: Point, step: float, reach: float, tries: int = 25) -> Point:
    """Meets the strong Wolfe conditions, trying `step` first. `reach` is the largest element of the direction."""

    def too_high(point: Point) -> bool:
        return not point.loss <= start.loss + _DECREASE * point.step * start.slope  # or NaN

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    last, point, used = start, probe(step), 0
    while used < tries and not (too_high(point) or (used > 1 and point.loss >= last.loss)):
        if is_flat(point):
            return point
        if point.slope >= 0:
            break
        further = _cubic_minimum(last, point, point.step + 0.01 * (point.step - last.step), 10 * point.step)
        last, point, used = point, probe(further), used + 1
    if used == tries:
        last = start

    best, other = (point, last) if point.loss < last.loss else (last, point)
    was_near_end = False
    for _ in range(used, tries):
        low, high = sorted((best.step, other.step))
        if (high - low) * reach < _SHORTEST:
            break
        step, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        near_end = min(high - step, step - low) < margin
        if near_end and (was_near_end or not low < step < high):  # the interval would hardly shrink
            step, near_end = high - margin if high - step < step - low else low + margin, False
        point, was_near_end = probe(step), near_end
        if too_high(point) or point.loss >= best.loss:
            best, other = (point, best) if point.loss < best.loss else (best, point)
        elif is_flat(point):
            return point
        else:
            best, other = point, best if point.slope * (other.step - best.step) >= 0 else other
    return best
