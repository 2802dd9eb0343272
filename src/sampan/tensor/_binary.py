"""Elementwise arithmetic on two tensors, with broadcasting and promotion."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sampan._engine import ops
from sampan._engine.autodiff import inplace as writes
from sampan._engine.core import dtypes, errors, types
from sampan._engine.core.dispatch import apply
from sampan._engine.core.fusing import fused
from sampan._engine.core.op import Op
from sampan._engine.core.tensor import Number, scalar
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.ops import activations, arithmetic, basic, elementary, transcendental
from sampan.tensor._arguments import as_ints, as_number, as_tensors, check_choice
from sampan.tensor._calling import api, inplace, named, of_caller
from sampan.tensor._promotion import converted, floating, like, promote

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "add", "add_", "add_n", "atan2", "broadcast_shape", "broadcast_shapes", "clamp", "clamp_", "clip", "clip_", "div",
    "div_", "divide", "divide_", "floor_divide", "floor_divide_", "floor_mod", "floor_mod_", "increment", "lerp",
    "lerp_", "maximum", "minimum", "mod", "mod_", "mul", "mul_", "multiply", "multiply_", "pow", "pow_", "remainder",
    "remainder_", "scale", "scale_", "sub", "sub_", "subtract", "subtract_", "true_divide",
]  # fmt: skip

Operand: TypeAlias = "Tensor | Number"


def binary(op: Op, doc: str, call: str = "", swapped: bool = False) -> Callable[..., Tensor]:
    """The public function of an op that needs nothing but promotion."""
    call = call or op.name

    def function(x: Tensor, y: Operand, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
        return apply(op, promote(call, y, x) if swapped else promote(call, x, y))

    return of_caller(api(named(function, call, doc)))


multiply = mul = binary(arithmetic.multiply, "x times y.")
floor_divide = binary(arithmetic.floor_divide, "x over y, rounded down.")
remainder = mod = floor_mod = binary(arithmetic.remainder, "What floor_divide leaves over. It has the sign of y.")
maximum = binary(arithmetic.maximum, "The larger of each pair, or NaN if either is.")
minimum = binary(arithmetic.minimum, "The smaller of each pair, or NaN if either is.")


@api
def add(x: Tensor, y: Operand, name: str | None = None, *, alpha: Number = 1, out: Tensor | None = None) -> Tensor:
    """x plus alpha times y."""
    return apply(arithmetic.add, promote("add", x, y if alpha == 1 else y * alpha))


@api
def subtract(x: Tensor, y: Operand, name: str | None = None, *, alpha: Number = 1, out: Tensor | None = None) -> Tensor:
    """x minus alpha times y."""
    return apply(arithmetic.subtract, promote("subtract", x, y if alpha == 1 else y * alpha))


def quotient(x: Any, y: Any) -> Tensor:
    a, b = promote("divide", x, y)
    if not a._type.dtype.inexact:  # from the operands as given, since 256 would wrap round beside uint8
        a, b = (like("divide", value, scalar(0, dtypes.float32)) for value in (x, y))
    return apply(arithmetic.divide, (a, b))


@api
def divide(
    x: Tensor, y: Operand, name: str | None = None, *, rounding_mode: str | None = None, out: Tensor | None = None
) -> Tensor:
    """x over y. Integers give float32, unless `rounding_mode` is "trunc" or "floor"."""
    if rounding_mode is None:
        return quotient(x, y)
    check_choice("divide", "rounding_mode", rounding_mode, None, "trunc", "floor")
    a, b = promote("divide", x, y)
    if rounding_mode == "trunc" and a.dtype.inexact:
        return arithmetic.trunc(a / b)
    floored = arithmetic.floor_divide(a, b)
    if rounding_mode == "floor":
        return floored
    return floored + converted((floored < 0) & (floored * b != a), a.dtype)


def raised(x: Any, y: Any) -> Tensor:
    base, exponent = promote("pow", x, y)
    if type(y) in (int, float) and y in _QUICK_EXPONENTS and base._type.dtype is not dtypes.bool_:
        return apply(arithmetic.pow_, (base,), (("exponent", y),))
    return apply(arithmetic.power, (base, exponent))


# Any other exponent is an operand, since each value of an attribute needs a plan of its own.
_QUICK_EXPONENTS = frozenset({1, 2, 3, 4, -1, -2, 0.5, -0.5})


@api
def pow(x: Tensor, y: Operand, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """x to the power y. Unlike `**`, it keeps integers as they are for an exponent such as 2.0."""
    return raised(x, int(y) if isinstance(y, float) and y >= 0 and y.is_integer() and not x.dtype.inexact else y)


@api
def atan2(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The angle of the point with ordinate x and abscissa y. Integers give float64."""
    a, b = promote("atan2", x, y)
    return elementary.atan2(*[converted(value, a.dtype if a.dtype.inexact else dtypes.float64) for value in (a, b)])


@api
def clip(
    x: Tensor, min: Operand | None = None, max: Operand | None = None, name: str | None = None, *,
    out: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """x held between two bounds, either of which may be absent."""
    if isinstance(min, _REALS) and isinstance(max, _REALS) and min > max:
        raise errors.invalid_argument("clip", f"max must be at least min, but they are {max} and {min}.")
    if not x._type.dtype.inexact and (_is_fractional(min) or _is_fractional(max)):
        x = floating(x)
    return elementary.clip(x, _bound(x, min), _bound(x, max))


_REALS = (int, float, np.integer, np.floating)


def _is_fractional(bound: Any) -> bool:
    return isinstance(bound, float) or (isinstance(bound, EngineTensor) and bound.dtype.inexact)


def _bound(x: Tensor, bound: Any) -> Any:
    if bound is not None and x._type.dtype in dtypes.INTEGERS:  # one beyond the dtype must not wrap round
        limits = np.iinfo(x.dtype.numpy)
        if isinstance(bound, (int, np.integer)):
            bound = sorted((limits.min, int(bound), limits.max))[1]
        elif isinstance(bound, EngineTensor) and bound.dtype is not x.dtype:
            bound = clip(converted(bound, dtypes.int64), limits.min, limits.max)
    return None if bound is None else like("clip", bound, x)


@api
def scale(
    x: Tensor, scale: Operand = 1.0, bias: float = 0.0, bias_after_scale: bool = True, act: str | None = None,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """scale * x + bias, or scale * (x + bias), in the dtype of x, and then the activation `act`."""
    if act is not None:
        check_choice("scale", "act", act, None, *_ACTIVATIONS)
    dtype = dtypes.float32 if x._type.dtype in dtypes.HALVES else x._type.dtype
    factor, shift = coefficient(scale, dtype), coefficient(bias, dtype)
    result = apply(elementary.scale, (x, factor, shift if bias_after_scale else shift * factor))
    return result if act is None else _ACTIVATIONS[act](result)


def coefficient(value: Any, dtype: dtypes.DType) -> Any:
    if isinstance(value, EngineTensor) and value._type.size == 1:  # unread, so that a graph can hold the call
        return converted(ops.reshape(basic.stop_gradient(value), shape=()), dtype)
    return scalar(as_number("scale", "scale and bias", value), dtype)


_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "relu": activations.relu,
    "sigmoid": transcendental.sigmoid,
    "softmax": lambda x: x.softmax(-1),
    "tanh": transcendental.tanh,
}


@api
def lerp(x: Tensor, y: Tensor, weight: Operand, name: str | None = None) -> Tensor:
    """The point `weight` of the way from x to y."""
    a, b = (floating(value) for value in promote("lerp", x, y))
    return elementary.lerp(a, b, like("lerp", weight, a))


@api
def add_n(inputs: Tensor | Sequence[Tensor], name: str | None = None) -> Tensor:
    """The sum of tensors of one shape. If that holds one element, some of them may be 0-D."""
    terms = as_tensors("add_n", "inputs", inputs if isinstance(inputs, (list, tuple)) else [inputs])
    # Each number of terms is a kernel of its own, and a kernel takes only so many operands.
    return (_total if len(terms) <= 8 else inspect.unwrap(_total))(*terms)


@fused("add_n")
def _total(*terms: Tensor) -> Tensor:
    shapes = [term._type.shape for term in terms]
    if all(term._type.size in (1, types.UNKNOWN) for term in terms):
        shapes = [shape for shape in shapes if shape]
    if not all(types.same_shape(shape, shapes[0]) for shape in shapes):
        raise errors.invalid_argument("add_n", f"the shapes must be equal, but are {[list(x.shape) for x in terms]}.")
    return functools.reduce(add, terms) if len(terms) > 1 else ops.copy(terms[0])


@api
def increment(x: Tensor, value: float = 1.0, name: str | None = None) -> Tensor:
    """Adds a number to a tensor of one element, in place."""
    if x._type.size not in (1, types.UNKNOWN):
        raise errors.invalid_argument("increment", f"x must have one element, but its shape is {list(x.shape)}.")
    return add_(x, like("increment", value, x))


def broadcast_shape(x_shape: Sequence[int], y_shape: Sequence[int]) -> list[int]:
    """The shape that tensors of two shapes broadcast to."""
    call = "broadcast_shape"
    return list(types.broadcast_shapes(call, as_ints(call, "x_shape", x_shape), as_ints(call, "y_shape", y_shape)))


def broadcast_shapes(*shapes: Sequence[int]) -> list[int]:
    """The shape that tensors of any number of shapes broadcast to."""
    call = "broadcast_shapes"
    return list(types.broadcast_shapes(call, (), *[as_ints(call, "a shape", shape) for shape in shapes]))


@api
def true_divide(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`divide` with no rounding."""
    return quotient(input, other)


def with_axis(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The legacy form of a function, in which the operand of lower rank lines up with the other from `axis` on."""
    call = f"_{function.__name__}_with_axis"

    def legacy(x: Tensor, y: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
        if axis == -1 or (gap := abs(x.ndim - y.ndim)) == 0:
            return function(x, y)
        if not 0 <= axis <= gap:
            problem = f"axis must be from -1 to {gap} for shapes {list(x.shape)} and {list(y.shape)}, but is {axis}."
            raise errors.invalid_argument(call, problem)
        trailing = (..., *[None] * (gap - axis))
        return function(x, y[trailing]) if x.ndim > y.ndim else function(x[trailing], y)

    return api(named(legacy, call, f"`{function.__name__}`, broadcast from an axis."))


clamp = clip


def _directly(op: Op) -> Callable[..., bool]:
    def write(x: Tensor, y: Any = None, *rest: Any) -> bool:
        y = scalar(y, x._type.dtype) if type(y) in (int, float) else y
        return not rest and isinstance(y, EngineTensor) and writes.update_in_one_pass(op, x, y)

    return write


def _scale_directly(x: Tensor, scale: Any = 1.0, bias: Any = 0.0, *rest: Any) -> bool:
    if rest or {type(scale), type(bias)} - {int, float} or (dtype := x._type.dtype) in dtypes.HALVES:
        return False
    return writes.update_in_one_pass(elementary.scale, x, scalar(scale, dtype), scalar(bias, dtype))


clip_ = clamp_ = inplace(clip)
scale_, lerp_ = inplace(scale, _scale_directly), inplace(lerp)
sub, div = subtract, divide
add_ = inplace(add, _directly(arithmetic.add))
subtract_ = sub_ = inplace(subtract, _directly(arithmetic.subtract))
multiply_ = mul_ = inplace(multiply, _directly(arithmetic.multiply))
divide_ = div_ = inplace(divide)
floor_divide_ = inplace(floor_divide)
remainder_ = mod_ = floor_mod_ = inplace(remainder)
pow_ = inplace(pow)
