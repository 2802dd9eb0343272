"""The Moore-Penrose inverse. It has a rule of its own, since the singular vectors have none where values repeat."""

from __future__ import annotations

from typing import Any

from sampan._engine.core.op import composite
from sampan._engine.ops.arithmetic import abs_
from sampan._engine.ops.basic import stop_gradient, where
from sampan._engine.ops.elementary import reciprocal
from sampan._engine.ops.factorizations import as_row, eigh, mirrored, svd
from sampan._engine.ops.matrices import adjoint, times
from sampan._engine.ops.products import swapped
from sampan._engine.ops.reductions import reduce_max


def reciprocals(values: Any, rcond: Any) -> tuple[Any, Any]:
    """1 / values, or 0 for those at most `rcond` times the largest; and which those are."""
    size = abs_(stop_gradient(values))
    dropped = size <= rcond * (reduce_max(size, axes=(size.ndim - 1,)) if size.shape[-1] else size)
    return where(dropped, 0, reciprocal(where(dropped, 1, values))), dropped


@composite()
def pseudo_inverse(x: Any, rcond: Any, *, hermitian: bool) -> Any:
    """With `hermitian`, of the matrix that has x's lower triangle."""
    if hermitian:
        values, left = eigh(x, triangle="L")
        right = left
    else:
        left, values, vh = svd(x, full=False)
        right = adjoint(vh)
    return times(right * as_row(reciprocals(values, rcond)[0], right), adjoint(left))


def _at_constant_rank(dy: Any, x: Any, out: Any) -> Any:
    """Golub and Pereyra, 1973. No product is larger than x, if that is tall."""
    rows, columns = times(adjoint(dy), times(out, adjoint(out))), times(adjoint(out), times(out, adjoint(dy)))
    beside = rows - times(x, times(out, rows)) + columns - times(columns, times(out, x))
    return beside - times(adjoint(out), times(dy, adjoint(out)))


def _turning(dx: Any, x: Any, out: Any, rcond: Any) -> Any:
    """What is added where the dropped values are not zero, and so mix with the others as the vectors turn."""
    u, s, vh = svd(x, full=False)
    inverted, dropped = reciprocals(s, rcond)
    small = as_row(where(dropped, s, 0), u)
    # The dropped part has its value from the factors, which is accurate, and its slope from a form that is smooth at 0.
    smooth = x - times(x, times(out, x))
    rest = stop_gradient(times(u * small, vh)) + (smooth - stop_gradient(smooth))
    first_order = times(rest, times(adjoint(dx), adjoint(out))) + times(adjoint(out), times(adjoint(dx), rest))
    ratios = swapped(small) * as_row(inverted, u)
    ratios, inner = ratios + swapped(ratios), times(times(adjoint(u), dx), adjoint(vh))
    return first_order + times(
        u, times(ratios * ratios * (inner + ratios * adjoint(inner)) / (1 - ratios * ratios), vh)
    )


def _gradient(dy: Any, x: Any, out: Any, rcond: Any) -> Any:
    dx = _at_constant_rank(dy, x, out)
    return dx + _turning(dx, x, out, rcond)


@pseudo_inverse.derivative
def _(dy: Any, *, x: Any, rcond: Any, out: Any, hermitian: bool) -> Any:
    if hermitian:
        dx = _gradient(dy, mirrored(x), out, rcond)
        return (dx + adjoint(dx)) * 0.5, None
    if x.shape[-2] < x.shape[-1]:  # only for speed
        return adjoint(_gradient(adjoint(dy), adjoint(x), adjoint(out), rcond)), None
    return _gradient(dy, x, out, rcond), None
