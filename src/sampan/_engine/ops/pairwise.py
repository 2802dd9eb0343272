"""The less common elementwise functions of two operands."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan._engine import dsl
from sampan._engine.core.dtypes import FLOATS, INTEGERS, float32, float64
from sampan._engine.core.op import composite, elementwise
from sampan._engine.core.types import Array
from sampan._engine.dsl import V, vmath
from sampan._engine.ops.arithmetic import abs_, maximum, sign
from sampan._engine.ops.basic import where
from sampan._engine.ops.logic import equal
from sampan._engine.ops.transcendental import exp, log1p, sigmoid


@elementwise(FLOATS, np.copysign)
def copysign(x: V, y: V) -> V:
    return x.intrinsic("copysign", y)


copysign.derivative(lambda dy, *, x, out: (dy * sign(x) * sign(out), None))


@elementwise({float32, float64}, np.nextafter, differentiable=False)
def nextafter(x: V, y: V) -> V:
    return vmath.libm("nextafter", x, y)


@elementwise(FLOATS, np.hypot)
def hypot(x: V, y: V) -> V:
    if x.dtype is float64:
        return vmath.libm("hypot", x, y)
    a, b = x.to(float64), y.to(float64)  # where the squares cannot overflow
    length = (a * a + b * b).intrinsic("sqrt").to(float32)
    return dsl.select(abs(x).eq(math.inf) | abs(y).eq(math.inf), math.inf, length)


@hypot.derivative
def _(dy: Any, *, x: Any, y: Any, out: Any) -> Any:
    length = where(out > 0, out, 1)
    return dy * (x / length), dy * (y / length)


def _gap(x: Any, y: Any) -> Any:
    """x - y, which is 0 for equal infinities."""
    return where(equal(x, y) & (abs_(x) >= math.inf), 0, x - y)


@composite()
def logaddexp(x: Any, y: Any) -> Any:
    return maximum(x, y) + log1p(exp(-abs_(_gap(x, y))))


logaddexp.derivative(lambda dy, *, x, y: (dy * sigmoid(_gap(x, y)), dy * sigmoid(_gap(y, x))))
logaddexp.broadcasts = True


def _shift_array(x: Array, y: Array, *, kind: str) -> Array:
    x, y = (operand[None] for operand in (x, y))  # so that NumPy 1 does not choose types by a scalar's value
    x, y = (operand if kind == "arithmetic" else operand.view(f"u{x.itemsize}") for operand in (x, y))
    return (x << y if kind == "left" else x >> y)[0]


@elementwise(INTEGERS, _shift_array, differentiable=False)
def shift(x: V, y: V, *, kind: str) -> V:
    """To the "left", or to the right, "arithmetic" or "logical". A negative or too large count shifts out every bit."""
    last = 8 * x.dtype.itemsize - 1
    inside = (y >= 0) & (y <= last)
    count = dsl.select(inside, y, last)
    if kind == "arithmetic" and x.dtype.kind == "i":
        return x >> count
    return dsl.select(inside, x << count if kind == "left" else x.shift_in_zeros(count), 0)


@elementwise(INTEGERS, np.gcd, differentiable=False)
def gcd(x: V, y: V) -> V:
    a, b = (x.f.variable(value) for value in dsl.values.unify(x, y))
    with x.f.forever() as leave_if:
        going = b.value.ne(0)
        leave_if(~going.any())
        divisor = dsl.select(going, abs(b.value), 1)  # never 0 or -1, on which the processor traps
        a.value, b.value = dsl.select(going, b.value, a.value), a.value % divisor
    return abs(a.value)
