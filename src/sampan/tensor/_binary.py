"""Elementwise arithmetic on two tensors, with broadcasting and promotion."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from sampan._engine.core import dtypes
from sampan._engine.core.dispatch import apply
from sampan._engine.core.op import Op
from sampan._engine.core.tensor import Number
from sampan._engine.ops import arithmetic
from sampan.tensor._arguments import check_choice
from sampan.tensor._calling import api, inplace, named
from sampan.tensor._promotion import converted, floating, promote

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = [
    "add", "add_", "div", "div_", "divide", "divide_", "floor_divide", "floor_divide_", "floor_mod", "floor_mod_",
    "maximum", "minimum", "mod", "mod_", "mul", "mul_", "multiply", "multiply_", "pow", "pow_", "remainder",
    "remainder_", "sub", "sub_", "subtract", "subtract_",
]  # fmt: skip

Operand: TypeAlias = "Tensor | Number"


def binary(op: Op, doc: str, call: str = "", swapped: bool = False) -> Callable[..., Tensor]:
    """The public function of an op that needs nothing but promotion."""
    call = call or op.name

    def function(x: Tensor, y: Operand, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
        return apply(op, promote(call, y, x) if swapped else promote(call, x, y))

    return api(named(function, call, doc))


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
    x, y = promote("divide", x, y)
    return apply(arithmetic.divide, (x, y) if x._type.dtype.inexact else (floating(x), floating(y)))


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
    """x to the power y."""
    return raised(x, y)


sub, div = subtract, divide
add_ = inplace(add)
subtract_ = sub_ = inplace(subtract)
multiply_ = mul_ = inplace(multiply)
divide_ = div_ = inplace(divide)
floor_divide_ = inplace(floor_divide)
remainder_ = mod_ = floor_mod_ = inplace(remainder)
pow_ = inplace(pow)
