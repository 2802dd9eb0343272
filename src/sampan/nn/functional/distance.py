"""Distances and similarities between vectors."""

from __future__ import annotations

from sampan._checks import Arguments
from sampan._engine.core.fusing import fused
from sampan._engine.ops.activations import floating
from sampan._engine.ops.basic import where
from sampan._engine.ops.normalization import vector_norm, widened
from sampan._engine.ops.reductions import drop_axes
from sampan._engine.ops.rows import take_rows
from sampan._engine.ops.shapes import expand_like
from sampan.tensor import Tensor, multiply, subtract, triu_indices
from sampan.tensor._arguments import as_axis, known_extent
from sampan.tensor._calling import api
from sampan.tensor._promotion import converted, promote

__all__ = ["pairwise_distance", "pdist"]


@api
def pairwise_distance(
    x: Tensor, y: Tensor, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The p-norm of x - y + epsilon along the last axis."""
    gap = floating("pairwise_distance", subtract(x, y))
    wide = widened(gap if gap.ndim else gap[None]) + epsilon
    norm = converted(vector_norm(wide, last := (wide.ndim - 1,), float(p)), gap.dtype)
    return norm if keepdim else drop_axes(norm, last)


@api
def pdist(x: Tensor, p: float = 2.0, name: str | None = None) -> Tensor:
    """The p-norm distance of each row from each later row, as a vector."""
    Arguments("pdist").require(x.ndim == 2, "x's shape", list(x.shape), "[rows, features]", AssertionError)
    first, second = triu_indices(known_extent(x, 0), offset=1).unbind(0)
    return pairwise_distance(take_rows(x, first), take_rows(x, second), p, 0.0)


@api
def cosine_similarity(x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `axis`. The product of their norms counts as at least `eps`."""
    x1, x2 = promote("cosine_similarity", x1, x2)
    return _cosine(x1, x2, axis=as_axis("cosine_similarity", axis, max(x1.ndim, x2.ndim)), eps=float(eps))


@fused("cosine_similarity")
def _cosine(x1: Tensor, x2: Tensor, *, axis: int, eps: float) -> Tensor:
    pair = widened(floating("cosine_similarity", x1)), widened(x2)
    products = multiply(*pair)
    first, second = (expand_like(x * x, products).sum(axis) for x in pair)
    squares = first * second
    return converted(products.sum(axis) / where(squares < eps * eps, eps * eps, squares).sqrt(), x1.dtype)
