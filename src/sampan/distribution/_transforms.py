"""The base of transforms, and those that are built from others."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import sampan as paddle
from sampan._checks import Arguments
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import same_shape
from sampan.distribution import variable
from sampan.distribution._shared import check_kind, sum_last
from sampan.distribution.distribution import Distribution
from sampan.tensor._arguments import as_axis

if TYPE_CHECKING:
    from sampan.tensor import Tensor


class Type(enum.Enum):
    """Whether a transform is one-to-one, onto, both or neither."""

    BIJECTION = "bijection"
    INJECTION = "injection"
    SURJECTION = "surjection"
    OTHER = "other"

    @classmethod
    def is_injective(cls, _type: Type) -> bool:
        return _type in (cls.BIJECTION, cls.INJECTION)


class Transform:
    """A differentiable map of random variables.

    A subclass gives `_forward`, `_inverse`, and `_forward_log_det_jacobian` or `_inverse_log_det_jacobian`.
    """

    _type = Type.INJECTION
    _forward_log_det_jacobian: Any = None
    _inverse_log_det_jacobian: Any = None

    def __init__(self) -> None:
        super().__init__()

    def _is_injective(self) -> bool:
        return Type.is_injective(self._type)

    @property
    def _domain(self) -> variable.Variable:
        return variable.real

    @property
    def _codomain(self) -> variable.Variable:
        return variable.real

    def __call__(self, input: Any) -> Any:
        """Maps a tensor or a distribution. Given a transform, makes the chain of this one and then that."""
        if isinstance(input, Distribution):
            return paddle.distribution.TransformedDistribution(input, [self])
        return ChainTransform([self, input]) if isinstance(input, Transform) else self.forward(input)

    def _checked(self, name: str, value: Tensor, space: variable.Variable) -> Tensor:
        check_kind(self, name, value, EngineTensor)
        rank = space.event_rank
        Arguments(self).require(value.ndim >= rank, f"the shape of {name}", list(value.shape), f"at least {rank}-D")
        return value

    def forward(self, x: Tensor) -> Tensor:
        """The image of x."""
        return self._forward(self._checked("x", x, self._domain))

    def inverse(self, y: Tensor) -> Any:
        """What has the image y."""
        return self._inverse(self._checked("y", y, self._codomain))

    def forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        """The logarithm of the factor by which `forward` stretches volumes at x."""
        self._checked("x", x, self._domain)
        if not self._is_injective():
            raise NotImplementedError(f"{type(self).__name__} is not one-to-one, so it has no forward Jacobian.")
        if self._forward_log_det_jacobian is not None:
            return self._forward_log_det_jacobian(x)
        return -self._defined("_inverse_log_det_jacobian")(self.forward(x))

    def inverse_log_det_jacobian(self, y: Tensor) -> Any:
        """The same for `inverse` at y."""
        self._checked("y", y, self._codomain)
        if self._inverse_log_det_jacobian is not None:
            return self._inverse_log_det_jacobian(y)
        return -self._defined("_forward_log_det_jacobian")(self._inverse(y))

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape that `forward` makes of this one."""
        check_kind(self, "shape", shape, Sequence)
        return self._forward_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape that `inverse` makes of this one."""
        check_kind(self, "shape", shape, Sequence)
        return self._inverse_shape(shape)

    def _defined(self, name: str) -> Any:
        if (method := getattr(self, name)) is None:
            raise NotImplementedError(f"{type(self).__name__} defines the Jacobian in neither direction.")
        return method

    def _log_stretch(self, x: Tensor, spare: int) -> Tensor:
        """The Jacobian's term for events with `spare` more axes than this transform's. A constant counts for each."""
        term, rank = self.forward_log_det_jacobian(x), self._domain.event_rank
        return sum_last(term + sum_last(paddle.zeros_like(x), rank), spare) if spare > 0 else term

    def _forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _forward.")

    def _inverse(self, y: Tensor) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define _inverse.")

    def _forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return shape

    def _inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return shape


def _check_transforms(call: object, transforms: Sequence[Transform]) -> None:
    check_kind(call, "transforms", transforms, Sequence)
    for each in transforms:
        check_kind(call, "each of the transforms", each, Transform)


class ChainTransform(Transform):
    """Each of the transforms in turn."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        _check_transforms(self, transforms)
        self.transforms = transforms
        super().__init__()

    def _is_injective(self) -> bool:
        return all(step._is_injective() for step in self.transforms)

    def _ranks(self) -> tuple[int, int]:
        """The fewest axes of an event that suit every step, and how many they become."""
        needed = gained = 0
        for step in self.transforms:
            needed = max(needed, step._domain.event_rank - gained)
            gained += step._codomain.event_rank - step._domain.event_rank
        return needed, needed + gained

    @property
    def _domain(self) -> variable.Variable:
        first = self.transforms[0]._domain if self.transforms else variable.real
        return variable.Independent(first, self._ranks()[0] - first.event_rank)

    @property
    def _codomain(self) -> variable.Variable:
        last = self.transforms[-1]._codomain if self.transforms else variable.real
        return variable.Independent(last, self._ranks()[1] - last.event_rank)

    def _forward(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda value, step: step.forward(value), self.transforms, x)

    def _inverse(self, y: Tensor) -> Tensor:
        return functools.reduce(lambda value, step: step.inverse(value), reversed(self.transforms), y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        total, rank = paddle.zeros([], x.dtype), self._ranks()[0]
        for step in self.transforms:
            spare = rank - step._domain.event_rank
            total, x, rank = total + step._log_stretch(x, spare), step.forward(x), spare + step._codomain.event_rank
        return total

    def _forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return functools.reduce(lambda value, step: step.forward_shape(value), self.transforms, shape)

    def _inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return functools.reduce(lambda value, step: step.inverse_shape(value), reversed(self.transforms), shape)


class IndependentTransform(ChainTransform):
    """`base`, with `reinterpreted_batch_rank` more axes to an event, over which the Jacobian's terms are summed."""

    def __init__(self, base: Transform, reinterpreted_batch_rank: int) -> None:
        check_kind(self, "base", base, Transform)
        Arguments(self).count("reinterpreted_batch_rank", reinterpreted_batch_rank)
        self._base, self._reinterpreted_batch_rank = base, reinterpreted_batch_rank
        super().__init__([base])

    def _ranks(self) -> tuple[int, int]:
        before, after = super()._ranks()
        return before + self._reinterpreted_batch_rank, after + self._reinterpreted_batch_rank


class StackTransform(Transform):
    """A transform for each position along an axis."""

    def __init__(self, transforms: Sequence[Transform], axis: int = 0) -> None:
        _check_transforms(self, transforms)
        Arguments(self).require(transforms, "transforms", transforms, "at least one", TypeError)
        check_kind(self, "axis", axis, Integral)
        self._transforms, self._axis = transforms, axis

    @property
    def transforms(self) -> Sequence[Transform]:
        return self._transforms

    @property
    def axis(self) -> int:
        return self._axis

    def _is_injective(self) -> bool:
        return all(each._is_injective() for each in self._transforms)

    @property
    def _domain(self) -> variable.Variable:
        return variable.Stack([each._domain for each in self._transforms], self._axis)

    @property
    def _codomain(self) -> variable.Variable:
        return variable.Stack([each._codomain for each in self._transforms], self._axis)

    def _each(self, method: str, value: Tensor) -> Tensor:
        count, axis = len(self._transforms), as_axis("StackTransform", self._axis, value.ndim)
        fits = same_shape(value._type.shape[axis : axis + 1], (count,))
        Arguments(self).require(fits, "the shape", list(value.shape), f"{count} long on axis {axis}")
        pieces = [value[(slice(None),) * axis + (at,)] for at in range(count)]
        results = [getattr(each, method)(piece) for each, piece in zip(self._transforms, pieces)]
        return paddle.stack(paddle.broadcast_tensors(results), self._axis)

    def _forward(self, x: Tensor) -> Tensor:
        return self._each("forward", x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._each("inverse", y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self._each("forward_log_det_jacobian", x)
