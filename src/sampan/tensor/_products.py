"""Products of vectors and matrices, and norms."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from sampan._engine.core import dtypes, errors
from sampan._engine.core.dispatch import apply
from sampan._engine.core.tensor import scalar
from sampan._engine.core.types import same_shape
from sampan._engine.ops import factorizations, matrices, products, summaries
from sampan._engine.ops.basic import where
from sampan.tensor._arguments import DTypeLike, Ints, as_axis, as_dtype, as_ints, as_number, known_shape
from sampan.tensor._calling import api, inplace
from sampan.tensor._points import fitted
from sampan.tensor._promotion import converted, widest
from sampan.tensor._reductions import reduced
from sampan.tensor._shapes import permuted, shaped

if TYPE_CHECKING:
    from sampan.tensor import Tensor


def _require(call: str, ok: object, rule: str, x: Tensor, y: Tensor) -> None:
    if not ok:
        raise errors.invalid_argument(call, f"{rule}, but the shapes are {list(x.shape)} and {list(y.shape)}.")


def product(x: Any, y: Any) -> Tensor:
    """`x @ y`."""
    a, b = x._type, y._type
    if a.dtype is not b.dtype and (a.dtype.inexact or b.dtype.kind == "c"):  # y follows x, unless it is complex
        dtype = widest(a.dtype, b.dtype) if b.dtype.kind == "c" else a.dtype
        x, y = converted(x, dtype), converted(y, dtype)
    if len(a.shape) > 1 and len(b.shape) > 1:
        return apply(products.matmul, (x, y, None))
    fits = b.shape and same_shape(a.shape[-1:], b.shape[-2:][:1])
    _require("matmul", fits, "x's last extent must equal y's first or second to last", x, y)
    result = products.matmul(x if x.ndim > 1 else x[None], y if y.ndim > 1 else y[:, None], None)
    return result[..., slice(None) if x.ndim > 1 else 0, slice(None) if y.ndim > 1 else 0]


@api
def matmul(
    x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False, name: str | None = None, *,
    out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The matrix product over the last two axes, with the others broadcast. Either operand may be a vector."""
    return product(
        products.swapped(x) if transpose_x and x.ndim > 1 else x,
        products.swapped(y) if transpose_y and y.ndim > 1 else y,
    )


@api
def mm(input: Tensor, mat2: Tensor, name: str | None = None) -> Tensor:
    """`matmul` with no transposing."""
    return product(input, mat2)


@api
def bmm(x: Tensor, y: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The products of two equally long batches of matrices."""
    _require("bmm", x.ndim == y.ndim == 3 and x.shape[0] == y.shape[0], "both must be 3-D with one batch size", x, y)
    return product(x, y)


@api
def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """A matrix times a vector."""
    _require("mv", (x.ndim, vec.ndim) == (2, 1), "x must be a matrix and vec a vector", x, vec)
    return product(x, vec)


def plus_scaled(term: Tensor, addend: Tensor, factor: Any) -> Tensor:
    """With a factor of 0, the addend's NaNs stay out, and its gradient is zeros."""
    if factor:
        return term + addend.scale(factor)
    return term if addend.stop_gradient else where(scalar(False, dtypes.bool_), converted(addend, term.dtype), term)


@api
def addmm(
    input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0, name: str | None = None
) -> Tensor:
    """beta * input + alpha * (x @ y)."""
    _require("addmm", x.ndim == y.ndim == 2, "x and y must be matrices", x, y)
    term = product(x, y).scale(alpha)
    return plus_scaled(term, fitted("addmm", input, term._type.shape), beta)


addmm_ = inplace(addmm)


@api
def dot(x: Tensor, y: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The inner product of two vectors, or of each pair of rows."""
    _require("dot", x.ndim in (1, 2) and x._type.shape == y._type.shape, "both must be 1-D or 2-D and alike", x, y)
    terms = x * y
    return terms.sum(-1, terms.dtype)


@api
def outer(x: Tensor, y: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Each element of x times each of y, as a matrix."""
    return shaped(x, (x._type.size, 1)) * shaped(y, (1, y._type.size))


@api
def kron(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The Kronecker product."""
    rank = max(x.ndim, y.ndim)
    left, right = ((1,) * (rank - each.ndim) + known_shape(each) for each in (x, y))
    coarse, fine = [n for extent in left for n in (extent, 1)], [n for extent in right for n in (1, extent)]
    return shaped(shaped(x, coarse) * shaped(y, fine), [a * b for a, b in zip(left, right)])


@api
def cross(x: Tensor, y: Tensor, axis: int = 9, name: str | None = None) -> Tensor:
    """The vector product along an axis, by default the first of extent 3."""
    shape = x._type.shape
    if axis in (9, None):
        axis = shape.index(3) if 3 in shape else 0
    at = as_axis("cross", axis, x.ndim)
    _require("cross", shape == y._type.shape and shape[at : at + 1] == (3,), "both need an axis of extent 3", x, y)
    return x.roll(-1, at) * y.roll(1, at) - x.roll(1, at) * y.roll(-1, at)


@api
def inverse(x: Tensor, name: str | None = None) -> Tensor:
    """The inverse of each matrix."""
    return matrices.inverse(x)


@api
def vector_norm(
    x: Tensor, p: float = 2.0, axis: Ints | None = None, keepdim: bool = False, name: str | None = None, *,
    dtype: DTypeLike | None = None, out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """sum(|x| ** p) ** (1 / p) over the axes. An infinite p gives an extreme, and 0 counts what is not zero."""
    if isinstance(p, str):
        raise errors.invalid_argument("vector_norm", f"p must be a number, but is {p!r}. See matrix_norm.")
    x, p = converted(x, as_dtype("norm", dtype, x.dtype)), float(as_number("norm", "p", p))
    x = x.abs() if x.dtype.kind == "c" else x
    if p == 0:
        return converted(x.count_nonzero(axis, keepdim), x.dtype)
    if math.isinf(p):
        return reduced(summaries.max_ if p > 0 else summaries.min_, "norm", x.abs(), axis, keepdim)
    return reduced(summaries.p_norm, "norm", x, axis, keepdim, ("p", p))


@api
def norm(
    x: Tensor, p: float | str | None = None, axis: Ints | None = None, keepdim: bool = False,
    out: Tensor | None = None, dtype: DTypeLike | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """`vector_norm` or, over a pair of axes, a matrix norm. p is 2 by default, and "fro" is the vector norm for 2."""
    x, p = converted(x, as_dtype("norm", dtype, x.dtype)), 2 if p is None else p
    axes = None if axis is None else as_ints("norm", "axis", axis)
    if len(axes or ()) == 2 or (isinstance(p, str) and p != "fro"):
        return matrix_norm(x, p, axes or tuple(range(x.ndim)), keepdim)
    return vector_norm(x, 2 if isinstance(p, str) else p, axes, keepdim)


@api
def matrix_norm(
    x: Tensor, p: float | str = "fro", axis: Ints = [-2, -1], keepdim: bool = False,  # noqa: B006
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """The norm over a pair of axes: "fro", "nuc", or 1, 2 or infinity, whose negatives take minima for maxima."""
    axes = [as_axis("matrix_norm", at, x.ndim) for at in as_ints("matrix_norm", "axis", axis)]
    if len(axes) != 2 or axes[0] == axes[1] or p not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise errors.invalid_argument("norm", f"there is no norm with p={p!r} over axes {axes}. See vector_norm.")
    if p == "fro":
        return vector_norm(x, 2, axes, keepdim)
    if isinstance(p, str) or abs(p) == 2:
        values = factorizations.singular_values(permuted(x, [at for at in range(x.ndim) if at not in axes] + axes))
        result = values.sum(-1) if p == "nuc" else values.max(-1) if p == 2 else values.min(-1)
        return result.unsqueeze(sorted(axes)) if keepdim else result
    sums = vector_norm(x, 1, axes[0 if abs(p) == 1 else 1], True)
    return reduced(summaries.max_ if p > 0 else summaries.min_, "norm", sums, axes, keepdim)
