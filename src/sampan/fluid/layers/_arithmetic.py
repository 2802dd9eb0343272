"""Elementwise arithmetic, logic, reductions and products."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan import tensor
from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.fluid.layers._calls import activated, into, layer, legacy, operands
from sampan.fluid.layers.tensor import sums
from sampan.tensor import Tensor
from sampan.tensor._calling import named

__all__ = [
    "addcmul", "addmm", "allclose", "bmm", "clamp", "clip", "clip_by_norm", "cos_sim", "cross", "dist", "dot",
    "elementwise_add", "elementwise_div", "elementwise_equal", "elementwise_floordiv", "elementwise_max",
    "elementwise_min", "elementwise_mod", "elementwise_mul", "elementwise_pow", "elementwise_sub", "l2_normalize",
    "logical_and", "logical_not", "logical_or", "logical_xor", "logsumexp", "matmul", "mean", "mul", "reduce_all",
    "reduce_any", "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_sum", "scale", "sum",
]  # fmt: skip


def aligned(call: str, x: Tensor, y: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The operand of lower rank gets axes at its end, so that it starts at `axis` of the other."""
    if axis == -1:
        return x, y
    if x.ndim < y.ndim:
        return aligned(call, y, x, axis)[::-1]
    after = x.ndim - axis - y.ndim
    if axis < 0 or axis >= x.ndim or (after < 0 and set(y.shape[after:]) != {1}):
        raise errors.invalid_argument(call, f"{list(y.shape)} cannot start at axis {axis} of {list(x.shape)}.")
    if after < 0:
        return x, y.squeeze(list(range(after, 0)))
    return x, y.unsqueeze(list(range(y.ndim, y.ndim + after))) if after else y


def _elementwise(kind: str, operation: Callable[[Tensor, Tensor], Tensor], formula: str) -> Callable[..., Tensor]:
    call = f"elementwise_{kind}"

    def function(x: Tensor, y: Tensor, axis: int = -1, act: str | None = None, name: str | None = None) -> Tensor:
        return activated(call, operation(*aligned(call, x, y, axis)), act)

    return layer(named(function, call, f"{formula}. The operand of lower rank starts at `axis` of the other."))


def _quotient(x: Tensor, y: Tensor) -> Tensor:
    return tensor.divide(x, y, rounding_mode="trunc")


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    return tensor.remainder(x, y) if x.dtype.inexact else x - _quotient(x, y) * y


elementwise_add = _elementwise("add", tensor.add, "x + y")
elementwise_sub = _elementwise("sub", tensor.subtract, "x - y")
elementwise_mul = _elementwise("mul", tensor.multiply, "x * y")
elementwise_div = _elementwise(
    "div", lambda x, y: tensor.divide(x, y) if x.dtype.inexact else _quotient(x, y), "x / y, towards 0 for integers"
)
elementwise_max = _elementwise("max", tensor.maximum, "The greater of x and y")
elementwise_min = _elementwise("min", tensor.minimum, "The lesser of x and y")
elementwise_pow = _elementwise("pow", tensor.pow, "x to the power y")
elementwise_floordiv = _elementwise("floordiv", _quotient, "x / y, rounded towards 0 in spite of the name")
elementwise_mod = _elementwise("mod", _remainder, "The remainder of x / y: with y's sign for floats, and x's otherwise")


@layer
def elementwise_equal(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """x == y."""
    return tensor.equal(x, y)


def _logical(call: str, doc: str) -> Callable[..., Tensor]:
    def function(x: Tensor, y: Tensor, out: Tensor | None = None, name: str | None = None) -> Tensor:
        return into(call, getattr(tensor, call)(x, y), out)

    return layer(named(function, call, doc))


logical_and = _logical("logical_and", "Where both hold.")
logical_or = _logical("logical_or", "Where either holds.")
logical_xor = _logical("logical_xor", "Where just one holds.")


@layer
def logical_not(x: Tensor, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """Where x does not hold."""
    return into("logical_not", tensor.logical_not(x), out)


def _reduction(kind: str, what: str) -> Callable[..., Tensor]:
    reduce = getattr(tensor, kind)

    def function(input: Tensor, dim: Any = None, keep_dim: bool = False, name: str | None = None) -> Tensor:
        out = reduce(input, dim, keepdim=keep_dim)
        return out.astype(input.dtype) if input.dtype.kind == "i" and out.dtype is not input.dtype else out

    return layer(named(function, f"reduce_{kind}", f"{what} over the axes `dim`, by default all."))


reduce_sum, reduce_mean = _reduction("sum", "The sum"), _reduction("mean", "The mean")
reduce_max, reduce_min = _reduction("max", "The greatest element"), _reduction("min", "The least element")
reduce_all, reduce_any = _reduction("all", "Whether all hold"), _reduction("any", "Whether any holds")
reduce_prod = _reduction("prod", "The product")


@layer
def mean(x: Tensor, name: str | None = None) -> Tensor:
    """The mean of all elements, with shape [1]."""
    return tensor.mean(x)


@layer
def logsumexp(
    x: Tensor, dim: Any = None, keepdim: bool = False, out: Tensor | None = None, name: str | None = None
) -> Tensor:
    """log(sum(exp(x))) over the axes `dim`, by default all."""
    return into("logsumexp", tensor.logsumexp(x, dim, keepdim), out)


def sum(x: Any) -> Tensor:
    """Adds up variables of one shape."""
    return sums(operands("sum", "x", x))


@layer
def scale(
    x: Tensor, scale: Any = 1.0, bias: float = 0.0, bias_after_scale: bool = True, act: str | None = None,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """x * scale + bias, or (x + bias) * scale."""
    if not isinstance(scale, Tensor):
        return activated("scale", tensor.scale(x, scale, bias, bias_after_scale), act)
    inputs = {"X": x, "ScaleTensor": scale.detach()}
    return activated("scale", legacy("scale", inputs, bias=bias, bias_after_scale=bias_after_scale), act)


@layer
def clip(x: Tensor, min: float, max: float, name: str | None = None) -> Tensor:
    """x held between two bounds."""
    return tensor.clip(x, min, max)


@layer
def clamp(
    input: Tensor, min: Any = None, max: Any = None, output: Tensor | None = None, name: str | None = None
) -> Tensor:
    """`clip`, where a bound may be left out."""
    Arguments("clamp").require(min is not None or max is not None, "min or max", None, "given", AssertionError)
    return into("clamp", tensor.clip(input, min, max), output)


@layer
def clip_by_norm(x: Tensor, max_norm: float, name: str | None = None) -> Tensor:
    """x, shrunk if its norm is over `max_norm`."""
    return x * (max_norm / (x * x).sum().clip(min=max_norm**2).sqrt())


@layer
def l2_normalize(x: Tensor, axis: int | None, epsilon: float = 1e-12, name: str | None = None) -> Tensor:
    """x / sqrt(sum(x * x) + epsilon) along an axis."""
    axis = 0 if x.ndim == 1 else 1 if axis is None else axis
    return x / ((x * x).sum(axis, keepdim=True) + epsilon).sqrt()


@layer
def cos_sim(X: Tensor, Y: Tensor) -> Tensor:
    """The cosine between each row of X and the same row, or the only one, of Y."""
    x, y = X.flatten(1), Y.flatten(1)
    product, left, right = (each.sum(1, keepdim=True) for each in (x * y, x * x, y * y))
    return product / (left.sqrt() * right.sqrt())


@layer
def matmul(
    x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1.0,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """The matrix product, times alpha. A vector is a row on the left and a column on the right."""
    if (transpose_x and x.ndim == 1) or (transpose_y and y.ndim == 1):  # 1.x transposes even those
        out = tensor.matmul(x[None] if x.ndim == 1 else x, y[:, None] if y.ndim == 1 else y, transpose_x, transpose_y)
        out = out.squeeze([at for at, vector in ((-2, x), (-1, y)) if vector.ndim == 1])
    else:
        out = tensor.matmul(x, y, transpose_x, transpose_y)
    return out if alpha == 1 else out * alpha


@layer
def mul(x: Tensor, y: Tensor, x_num_col_dims: int = 1, y_num_col_dims: int = 1, name: str | None = None) -> Tensor:
    """The product of x and y as matrices, whose rows are their first so many axes."""
    for label, each, count in (("x_num_col_dims", x, x_num_col_dims), ("y_num_col_dims", y, y_num_col_dims)):
        Arguments("mul").require(0 < count < each.ndim, label, count, f"from 1 to {each.ndim - 1}")
    return legacy("mul", {"X": x, "Y": y}, x_num_col_dims=x_num_col_dims, y_num_col_dims=y_num_col_dims)


@layer
def bmm(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The products of two batches of matrices."""
    return tensor.bmm(x, y)


@layer
def addmm(
    input: Tensor, x: Tensor, y: Tensor, alpha: float = 1.0, beta: float = 1.0, name: str | None = None
) -> Tensor:
    """alpha * x @ y + beta * input."""
    return tensor.addmm(input, x, y, beta=beta, alpha=alpha)


@layer
def addcmul(
    input: Tensor, tensor1: Tensor, tensor2: Tensor, value: float = 1.0, out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """input + value * tensor1 * tensor2."""
    return into("addcmul", input + tensor1 * tensor2 * value, out)


@layer
def dot(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The inner product along the last axis, which stays."""
    return tensor.dot(x, y).unsqueeze(-1)


@layer
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross product along `dim`, by default the first axis of 3 elements."""
    return tensor.cross(input, other, 9 if dim is None else dim)


@layer
def dist(x: Tensor, y: Tensor, p: float = 2) -> Tensor:
    """The p-norm of x - y."""
    return tensor.dist(x, y, p)


@layer
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """Whether every pair of elements is within the tolerances."""
    return tensor.allclose(input, other, rtol, atol, equal_nan)
