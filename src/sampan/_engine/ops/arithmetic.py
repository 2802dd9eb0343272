"""Elementwise arithmetic. Operands share one dtype: promotion is the API's business."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine import dsl
from sampan._engine.core import errors
from sampan._engine.core.dtypes import ALL, BOOL, FLOATS, INEXACT, NUMBERS, REALS, bool_
from sampan._engine.core.op import composite, elementwise
from sampan._engine.core.tensor import Number
from sampan._engine.core.types import Array
from sampan._engine.dsl import V, vmath
from sampan._engine.ops import transcendental
from sampan._engine.ops.basic import scalar_like, where
from sampan._engine.ops.complex import conjugate
from sampan._engine.ops.logic import equal
from sampan._engine.ops.shapes import full_like


@elementwise(ALL, np.add)
def add(x: V, y: V) -> V:
    return x | y if x.dtype is bool_ else x + y


add.derivative(lambda dy: (dy, dy))


@elementwise(NUMBERS, np.subtract)
def subtract(x: V, y: V) -> V:
    return x - y


subtract.derivative(lambda dy: (dy, -dy))


@elementwise(ALL, np.multiply)
def multiply(x: V, y: V) -> V:
    return x * y


multiply.derivative(lambda dy, *, x, y: (dy * conjugate(y), dy * conjugate(x)))


@elementwise(INEXACT, np.divide)
def divide(x: V, y: V) -> V:
    return x / y


@divide.derivative
def _(dy: Any, *, x: Any, y: Any) -> Any:
    return dy / conjugate(y), -dy * conjugate(x / y / y)


@elementwise(NUMBERS, np.negative)
def negative(x: V) -> V:
    return -x


negative.derivative(lambda dy: -dy)


@elementwise(REALS, np.abs)
def abs_(x: V) -> V:
    return abs(x)


@abs_.derivative
def _(dy: Any, *, x: Any) -> Any:
    return dy * sign(x)


@elementwise(REALS, np.sign)
def sign(x: V) -> V:
    return dsl.select(x > 0, 1, dsl.select(x < 0, -1, dsl.select(x.eq(0), 0, x)))


@elementwise(REALS | BOOL, np.maximum)
def maximum(x: V, y: V) -> V:
    """NaN if either is."""
    return dsl.select(x.ne(x), x, dsl.maximum(x, y))


@elementwise(REALS | BOOL, np.minimum)
def minimum(x: V, y: V) -> V:
    """NaN if either is."""
    return dsl.select(x.ne(x), x, dsl.minimum(x, y))


def _to_winner(dy: Any, first: Any, second: Any, tie: Any) -> Any:
    share = where(tie, dy * 0.5, 0)
    return where(first, dy, share), where(second, dy, share)


maximum.derivative(lambda dy, *, x, y: _to_winner(dy, x > y, y > x, equal(x, y)))
minimum.derivative(lambda dy, *, x, y: _to_winner(dy, x < y, y < x, equal(x, y)))


@elementwise(FLOATS, np.floor)
def floor(x: V) -> V:
    return x.intrinsic("floor")


@elementwise(FLOATS, np.ceil)
def ceil(x: V) -> V:
    return x.intrinsic("ceil")


@elementwise(FLOATS, np.trunc)
def trunc(x: V) -> V:
    return x.intrinsic("trunc")


@elementwise(FLOATS, np.rint)
def round_(x: V) -> V:
    """Ties go to the even neighbour."""
    return x.intrinsic("rint")


for _step in (sign, floor, ceil, trunc, round_):
    _step.derivative(lambda dy: full_like(dy, value=0))


def _divisor(call: str, y: Array) -> Array:
    if y.dtype.kind in "iu" and not y.all():
        raise errors.invalid_argument(call, "integer division by zero. Check the divisor, or divide as floats.")
    return y


def _floored(x: V, y: V) -> tuple[V, V]:
    """The quotient rounded down, and the remainder with the divisor's sign."""
    if x.dtype.kind == "f":
        rest = x % y
        quotient = ((x - rest) / y).intrinsic("rint")
    else:  # the processor traps on a zero divisor, and on the lowest integer over -1
        x.f.require(y.ne(0))
        flips = y.eq(-1) & (y < 0)
        safe = dsl.select(y.eq(0) | flips, 1, y)
        quotient, rest = dsl.select(flips, -x, x // safe), x % safe
    overshot = rest.ne(0) & ((rest < 0) ^ (y < 0))
    return dsl.select(overshot, quotient - 1, quotient), dsl.select(overshot, rest + y, rest)


@elementwise(REALS, lambda x, y: np.floor_divide(x, _divisor("floor_divide", y)), differentiable=False)
def floor_divide(x: V, y: V) -> V:
    quotient = _floored(x, y)[0]
    return dsl.select(y.eq(0), x / y, quotient) if x.dtype.kind == "f" else quotient


@elementwise(REALS, lambda x, y: np.remainder(x, _divisor("remainder", y)))
def remainder(x: V, y: V) -> V:
    return _floored(x, y)[1]


floor_divide.fallible = remainder.fallible = True
remainder.derivative(lambda dy, *, x, y: (dy, -dy * floor_divide(x, y)))


def _power_array(x: Array, y: Array) -> Array:
    if x.dtype.kind != "i":
        return np.power(x, y)
    return np.where(y < 0, np.where(np.abs(x) == 1, np.power(x, y & 1), 0), np.power(x, np.maximum(y, 0)))


@elementwise(NUMBERS, _power_array)
def power(x: V, y: V) -> V:
    """An integer to a negative power is truncated."""
    if x.dtype.kind == "f":
        return vmath.libm("pow", x, y)
    x, y = dsl.values.unify(x, y)
    result, square, bits = x.f.variable(x.like(1)), x.f.variable(x), x.f.variable(dsl.select(y < 0, y & 1, y))
    with x.f.forever() as leave_if:
        leave_if(~bits.value.ne(0).any())
        result.value = dsl.select((bits.value & 1).ne(0), result.value * square.value, result.value)
        square.value, bits.value = square.value * square.value, bits.value >> 1
    return dsl.select((y < 0) & abs(x).ne(1), 0, result.value)


@power.derivative
def _(dy: Any, *, x: Any, y: Any) -> Any:
    """Each product is kept from 0 * inf where the power is flat: at 0 ** 0, 0.5 ** inf or inf ** -1."""
    zero, infinity = scalar_like(x, value=0), scalar_like(x, value=np.inf)
    lower, whole = power(x, where(equal(y, zero) & equal(x, zero), 1, y - 1)), power(x, y)
    by_base = where(equal(lower, zero) & (equal(y, infinity) | equal(y, -infinity)), 0, y) * lower
    by_exponent = whole * transcendental.log(where(equal(x, zero) | equal(whole, zero), 1, x))
    return dy * conjugate(by_base), dy * conjugate(by_exponent)


@composite()
def pow_(x: Any, *, exponent: Number) -> Any:
    """x to a power that is a Python number. The common ones need no call to the C library."""
    if exponent in (1, 2, 3, 4):
        return {1: x, 2: (square := x * x), 3: square * x, 4: square * square}[int(exponent.real)]
    if x.dtype.inexact and exponent in (-1, -2):
        return 1 / x**-exponent
    if x.dtype.inexact and exponent in (0.5, -0.5):
        return transcendental.sqrt(x) if exponent == 0.5 else 1 / transcendental.sqrt(x)
    return power(x, scalar_like(x, value=exponent))


@pow_.derivative
def _(dy: Any, *, x: Any, exponent: Number) -> Any:
    if exponent in (0, 1):
        return dy * exponent
    return dy * conjugate(exponent * x ** (exponent - 1))
