"""Refusing bad input: shapes in a type rule, and values in ops that pass them on, so that a graph can hold the test."""

from __future__ import annotations

from typing import Any

from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.op import elementwise, primitive
from sampan._engine.core.types import UNKNOWN, Array, Shape, TensorType
from sampan._engine.dsl import V


def check_shapes(call: str, **wanted: tuple[TensorType | None, Shape]) -> None:
    for name, (given, shape) in wanted.items():
        if given is not None and not types.same_shape(given.shape, shape):
            spelt = ", ".join("any" if extent == UNKNOWN else str(extent) for extent in shape)
            raise errors.invalid_argument(call, f"{name} must have shape [{spelt}], but has {list(given.shape)}.")


def _ensured(x: Array, ok: Array, *, call: str, problem: str, error: str) -> Array:
    if not ok.all():
        raise getattr(errors, error)(call, problem)
    return x.copy()


@elementwise(dtypes.ALL, _ensured)
def ensure(x: V, ok: V, *, call: str, problem: str, error: str) -> V:
    """x itself, if `ok` is all true, or else the `error` of core.errors."""
    x.f.require(ok)
    return x


ensure.type_rule(lambda x, ok, **_: TensorType(x.shape, x.dtype))
ensure.derivative(lambda dy: (dy, None))
ensure.fallible = True


def ensured(call: str, x: Any, ok: Any, problem: str, error: str = "invalid_argument") -> Any:
    """`ensure`, for the API. `ok` must broadcast to the shape of x."""
    return ensure(x, ok, call=call, problem=problem, error=error)


@primitive()
def checked(x: TensorType, valid: TensorType, *, call: str, problem: str) -> TensorType:
    """x itself, or a ValueError unless all of `valid` is true. Unlike `ensure`'s, that may have any shape."""
    return x


@checked.reference
def _(x: Array, valid: Array, *, call: str, problem: str) -> Array:
    if not valid.all():
        raise errors.invalid_argument(call, problem)
    return x.copy()


checked.fallible = True
checked.derivative(lambda dy: dy)


def _check_not_negative(x: Array, *, call: str, what: str) -> Array:
    if (bad := x < 0).any():
        raise errors.invalid_argument(call, f"no {what} may be negative, but one is {x[bad][0]}.")
    return x.copy()


@elementwise(dtypes.FLOATS, _check_not_negative)
def not_negative(x: V, *, call: str, what: str) -> V:
    """x itself, or an error that names `call` if an element is below 0."""
    x.f.require(~(x < 0))
    return x


not_negative.fallible = True
not_negative.derivative(lambda dy: dy)
