"""What several distributions need: checks, noise and sums over events."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import sampan as paddle
from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import Shape, broadcast_shapes
from sampan._engine.ops.basic import where
from sampan._engine.ops.checks import checked
from sampan.tensor._arguments import as_shape, known_shape
from sampan.tensor._calling import deferrable

if TYPE_CHECKING:
    from sampan.tensor import Tensor


def check_kind(call: object, name: str, value: object, *kinds: Any) -> None:
    rule = " or ".join(kind.__name__ for kind in kinds)
    Arguments(call).require(isinstance(value, kinds), name, value, f"a {rule}", TypeError)


def require_all(call: object, valid: Tensor, x: Tensor, problem: str) -> Tensor:
    """x, or a ValueError unless all of `valid` holds. In a Program the check waits for the run."""
    return checked(x, valid, call=type(call).__name__, problem=problem)


def parameters(call: object, **given: float | Tensor) -> list[Tensor]:
    """As tensors of one shape. Numbers, and integer tensors that are not alone, take the first floating dtype."""
    for name, value in given.items():
        check_kind(call, name, value, Real, EngineTensor)
    values: list[Any] = list(given.values())
    dtype = next((x.dtype for x in values if not isinstance(x, Real) and x.dtype.inexact), paddle.get_default_dtype())
    tensors: Any = [x if paddle.is_tensor(x) else paddle.full([], x, dtype) for x in values]
    if len(tensors) > 1:
        tensors = [x if x.dtype.inexact else x.astype(dtype) for x in tensors]
    return list(tensors if len({each._type.shape for each in tensors}) == 1 else paddle.broadcast_tensors(tensors))


def common_shape(call: object, *tensors: Tensor) -> Shape:
    return broadcast_shapes(type(call).__name__, *[tensor._type.shape for tensor in tensors])


def label(x: Tensor) -> str:
    return x.dtype.label


def _draws(shape: Any) -> Shape:
    Arguments("sample").require(isinstance(shape, Iterable), "shape", shape, "a list of integers", TypeError)
    return as_shape("sample", shape)


@deferrable
def repeated(x: Tensor, shape: Sequence[int]) -> Tensor:
    """A parameter for each of the draws in `shape`."""
    return ops.expand(x, shape=_draws(shape) + known_shape(x))


@deferrable
def noise(like: Tensor, shape: Sequence[int], normal: bool = False, seed: int = 0) -> Tensor:
    """Standard normal values, or uniform ones strictly between 0 and 1, shaped as `repeated(like, shape)`."""
    extents = _draws(shape) + known_shape(like)
    if normal:
        return paddle.tensor.random.gaussian(extents, seed=seed, dtype=like.dtype)
    return paddle.uniform(extents, like.dtype, seed=seed).clip(min=paddle.finfo(like.dtype).eps / 4)


def sum_last(x: Tensor, count: int) -> Tensor:
    return x.sum(list(range(-count, 0))) if count > 0 else x


def x_log_y(x: Tensor, y: Tensor) -> Tensor:
    """With 0 log 0 = 0, in the gradient too."""
    return x * where((x == 0) & (y == 0), 1, y).log()


def inside_unit(probs: Tensor) -> Tensor:
    """Keeps a probability from 0 and 1, where it has no logit."""
    eps = paddle.finfo(probs.dtype).eps
    return probs.clip(eps, 1 - eps)


def counts_up_to(highest: Tensor, like: Tensor) -> Tensor:
    """0, 1... along a new leading axis, to sum over a discrete support."""
    return paddle.arange(highest.detach() + 1, dtype=like.dtype).reshape([-1] + [1] * like.ndim)


def expectation(log_probs: Tensor, values: Tensor, axis: int = 0) -> Tensor:
    """The weighted sum along an axis, to which what is impossible adds nothing."""
    return (log_probs.exp() * where(log_probs > -math.inf, values, 0)).sum(axis)


def divergence(own: Tensor, others: Tensor, axis: int = 0) -> Tensor:
    """KL from two tables of log-probabilities. What both rule out gives no NaN, even on the way."""
    return expectation(own, where(own > -math.inf, own, 0) - others, axis)
