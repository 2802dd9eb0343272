"""Roots, exponentials, logarithms and trigonometry."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan._engine.core.dtypes import FLOATS, INEXACT
from sampan._engine.core.op import elementwise
from sampan._engine.core.types import Array
from sampan._engine.dsl import V, vmath
from sampan._engine.ops.complex import conjugate


@elementwise(INEXACT, np.sqrt)
def sqrt(x: V) -> V:
    return x.intrinsic("sqrt")


sqrt.derivative(lambda dy, *, out: dy * 0.5 / conjugate(out))


@elementwise(INEXACT, np.exp)
def exp(x: V) -> V:
    return vmath.exp(x)


exp.derivative(lambda dy, *, out: dy * conjugate(out))


@elementwise(INEXACT, np.expm1)
def expm1(x: V) -> V:
    return vmath.expm1(x)


expm1.derivative(lambda dy, *, out: dy * conjugate(out + 1))


@elementwise(INEXACT, np.log)
def log(x: V) -> V:
    return vmath.log(x)


log.derivative(lambda dy, *, x: dy / conjugate(x))


@elementwise(INEXACT, np.log1p)
def log1p(x: V) -> V:
    return vmath.log1p(x)


log1p.derivative(lambda dy, *, x: dy / conjugate(x + 1))


@elementwise(INEXACT, np.tanh)
def tanh(x: V) -> V:
    return vmath.tanh(x)


tanh.derivative(lambda dy, *, out: dy * conjugate(1 - out**2))


def _sigmoid_array(x: Array) -> Array:
    decay = np.exp(np.where(x.real < 0, x, -x) if x.dtype.kind == "c" else -np.abs(x))
    return np.where(x.real < 0, decay, 1) / (decay + 1)


@elementwise(INEXACT, _sigmoid_array)
def sigmoid(x: V) -> V:
    return vmath.sigmoid(x)


sigmoid.quick_reference = False
sigmoid.derivative(lambda dy, *, out: dy * conjugate(out) * conjugate(1 - out))


@elementwise(FLOATS, np.vectorize(math.erf, otypes=[np.float64]))
def erf(x: V) -> V:
    return vmath.erf(x)


erf.quick_reference = False


@erf.derivative
def _(dy: Any, *, x: Any) -> Any:
    return dy * (2 / math.sqrt(math.pi)) * exp(-(x * x))


@elementwise(INEXACT, np.sin)
def sin(x: V) -> V:
    return vmath.sin(x)


@elementwise(INEXACT, np.cos)
def cos(x: V) -> V:
    return vmath.cos(x)


sin.derivative(lambda dy, *, x: dy * conjugate(cos(x)))
cos.derivative(lambda dy, *, x: -dy * conjugate(sin(x)))
