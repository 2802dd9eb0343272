"""Maps of random variables, with the Jacobians that densities need."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import sampan as paddle
from sampan._checks import Arguments
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import Shape, broadcast_shapes, same_shape
from sampan.distribution import constraint, variable
from sampan.distribution._shared import check_kind, common_shape, sum_last
from sampan.distribution._transforms import ChainTransform, IndependentTransform, StackTransform, Transform, Type
from sampan.nn import functional as F

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "AbsTransform", "AffineTransform", "ChainTransform", "ExpTransform", "IndependentTransform", "PowerTransform",
    "ReshapeTransform", "SigmoidTransform", "SoftmaxTransform", "StackTransform", "StickBreakingTransform",
    "TanhTransform", "Transform",
]  # fmt: skip


_VECTORS, _SIMPLEX = variable.Independent(variable.real, 1), variable.Variable(False, 1, constraint.simplex)


class AbsTransform(Transform):
    """|x|. Its inverses are pairs, with the negative branch first."""

    _type, _codomain = Type.SURJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return -y, y

    def _inverse_log_det_jacobian(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return paddle.zeros([], y.dtype), paddle.zeros([], y.dtype)


class AffineTransform(Transform):
    """loc + scale * x."""

    _type = Type.BIJECTION

    def __init__(self, loc: Tensor, scale: Tensor) -> None:
        check_kind(self, "loc", loc, EngineTensor)
        check_kind(self, "scale", scale, EngineTensor)
        self._loc, self._scale = loc, scale
        super().__init__()

    @property
    def loc(self) -> Tensor:
        return self._loc

    @property
    def scale(self) -> Tensor:
        return self._scale

    def _forward(self, x: Tensor) -> Tensor:
        return self._loc + self._scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self._loc) / self._scale

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self._scale.abs().log()

    def _forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return broadcast_shapes("AffineTransform", tuple(shape), common_shape(self, self._loc, self._scale))

    _inverse_shape = _forward_shape


class ExpTransform(Transform):
    """exp(x)."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


class PowerTransform(Transform):
    """x ** power."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def __init__(self, power: Tensor) -> None:
        check_kind(self, "power", power, EngineTensor)
        self._power = power
        super().__init__()

    @property
    def power(self) -> Tensor:
        return self._power

    def _forward(self, x: Tensor) -> Tensor:
        return x**self._power

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self._power)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return (self._power * x ** (self._power - 1)).abs().log()

    def _forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return broadcast_shapes("PowerTransform", tuple(shape), self._power._type.shape)

    _inverse_shape = _forward_shape


class ReshapeTransform(Transform):
    """Gives each event another shape."""

    _type = Type.BIJECTION

    def __init__(self, in_event_shape: Sequence[int], out_event_shape: Sequence[int]) -> None:
        check_kind(self, "in_event_shape", in_event_shape, Sequence)
        check_kind(self, "out_event_shape", out_event_shape, Sequence)
        self._in, self._out = tuple(in_event_shape), tuple(out_event_shape)
        alike = math.prod(self._in) == math.prod(self._out)
        Arguments(self).require(alike, "the shapes", (self._in, self._out), "of one size")
        super().__init__()

    @property
    def in_event_shape(self) -> tuple[int, ...]:
        return self._in

    @property
    def out_event_shape(self) -> tuple[int, ...]:
        return self._out

    @property
    def _domain(self) -> variable.Variable:
        return variable.Independent(variable.real, len(self._in))

    @property
    def _codomain(self) -> variable.Variable:
        return variable.Independent(variable.real, len(self._out))

    def _batch(self, shape: Sequence[int], event: Shape) -> Shape:
        rank = len(shape) - len(event)
        fits = rank >= 0 and same_shape(tuple(shape[rank:]), event)
        Arguments(self).require(fits, "the shape", list(shape), f"one that ends in {list(event)}")
        return tuple(shape[:rank])

    def _forward(self, x: Tensor) -> Tensor:
        return x.reshape((*x.shape[: x.ndim - len(self._in)], *self._out))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape((*y.shape[: y.ndim - len(self._out)], *self._in))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return sum_last(paddle.zeros_like(x), len(self._in))

    def _forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._batch(shape, self._in) + self._out

    def _inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._batch(shape, self._out) + self._in


class SigmoidTransform(Transform):
    """1 / (1 + exp(-x))."""

    _codomain = variable.Variable(False, 0, constraint.Range(0.0, 1.0))

    def _forward(self, x: Tensor) -> Tensor:
        return x.sigmoid()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log() - (-y).log1p()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return F.log_sigmoid(x) + F.log_sigmoid(-x)


class TanhTransform(Transform):
    """tanh(x)."""

    _type, _codomain = Type.BIJECTION, variable.Variable(False, 0, constraint.Range(-1.0, 1.0))

    def _forward(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return F.log_sigmoid(2 * x) + F.log_sigmoid(-2 * x) + math.log(4)


def _vectors(call: object, shape: Sequence[int]) -> Sequence[int]:
    Arguments(call).require(len(shape), "the shape", shape, "at least 1-D")
    return shape


class SoftmaxTransform(Transform):
    """The softmax along the last axis. It forgets a common offset, so it has no Jacobian."""

    _type, _domain, _codomain = Type.OTHER, _VECTORS, _SIMPLEX

    def _forward(self, x: Tensor) -> Tensor:
        return F.softmax(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def _forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return _vectors(self, shape)

    _inverse_shape = _forward_shape


def _log_pieces_left(x: Tensor) -> Tensor:
    """log(n), ... log(1) along the last axis: the offsets that make zeros give equal shares."""
    return paddle.ones_like(x).cumsum(-1).flip(-1).log()


class StickBreakingTransform(Transform):
    """From n numbers to n + 1 shares: each breaks a fraction off what is left."""

    _type, _domain, _codomain = Type.BIJECTION, _VECTORS, _SIMPLEX

    def _forward(self, x: Tensor) -> Tensor:
        logits, one = x - _log_pieces_left(x), paddle.ones_like(x[..., :1])
        return paddle.concat([logits.sigmoid(), one], -1) * paddle.concat([one, (-logits).sigmoid().cumprod(-1)], -1)

    def _inverse(self, y: Tensor) -> Tensor:
        pieces = y[..., :-1]
        return pieces.log() - (1 - pieces.cumsum(-1)).log() + _log_pieces_left(pieces)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        logits = x - _log_pieces_left(x)
        return (F.log_sigmoid(logits) + F.log_sigmoid(-logits).cumsum(-1)).sum(-1)

    def _forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return (*_vectors(self, shape)[:-1], shape[-1] + 1)

    def _inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return (*_vectors(self, shape)[:-1], shape[-1] - 1)
