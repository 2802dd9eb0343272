"""Rescaling weights, to a given length or to a largest singular value of 1."""

from __future__ import annotations

from typing import Any

from sampan._engine.core import errors, types
from sampan._engine.core.op import composite
from sampan._engine.core.types import Shape
from sampan._engine.ops.activations import floating
from sampan._engine.ops.basic import stop_gradient
from sampan._engine.ops.normalization import normalize
from sampan._engine.ops.reductions import reduce_sum
from sampan._engine.ops.shapes import reshape, reshape_like


@composite(("out", "next_u", "next_v"))
def spectral_norm(weight: Any, u: Any, v: Any, *, axis: int, iterations: int, epsilon: float) -> Any:
    """Refines the singular vectors by power iteration, and divides by u @ weight @ v. Both count as constants."""
    types.check_axes("spectral_norm", [axis], floating("spectral_norm", weight, u, v).shape)
    others = tuple(at for at in range(weight.ndim) if at != axis)
    rows, columns = _only(weight, (axis,)), _only(weight, others)
    if not types.same_shape((u._type.size, v._type.size), (types.product(rows), types.product(columns))):
        problem = f"vectors of shapes {list(u.shape)} and {list(v.shape)} do not fit a weight {list(weight.shape)}."
        raise errors.invalid_argument("spectral_norm", problem)
    left, right = reshape(u, shape=rows), reshape(v, shape=columns)
    for _ in range(iterations):
        right = normalize(reduce_sum(weight * left, axes=(axis,)), axes=others, p=2.0, epsilon=epsilon)
        left = normalize(reduce_sum(weight * right, axes=others), axes=(axis,), p=2.0, epsilon=epsilon)
    left, right = stop_gradient(left), stop_gradient(right)
    sigma = reduce_sum(reduce_sum(weight * right, axes=others) * left, axes=(axis,))
    return weight / sigma, reshape_like(left, u), reshape_like(right, v)


def _only(x: Any, axes: Shape) -> Shape:
    return tuple(extent if axis in axes else 1 for axis, extent in enumerate(x.shape))


@composite()
def weight_norm(v: Any, g: Any, *, axes: Shape) -> Any:
    """v, with its length along `axes` set to g, which has the other axes."""
    kept = tuple(axis for axis in range(v.ndim) if axis not in axes)
    return normalize(v, axes=axes, p=2.0, epsilon=1e-12) * reshape(g, shape=_only(v, kept))
