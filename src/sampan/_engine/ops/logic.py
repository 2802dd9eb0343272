"""Comparisons and bitwise operations. On booleans the bitwise ones are the logical ones."""

from __future__ import annotations

import numpy as np

from sampan._engine.core.dtypes import ALL, BOOL, INTEGERS, bool_
from sampan._engine.core.op import elementwise
from sampan._engine.dsl import V


@elementwise(ALL, np.equal, result=bool_, differentiable=False)
def equal(x: V, y: V) -> V:
    return x.eq(y)


@elementwise(ALL, np.not_equal, result=bool_, differentiable=False)
def not_equal(x: V, y: V) -> V:
    return x.ne(y)


@elementwise(ALL, np.less, result=bool_, differentiable=False)
def less_than(x: V, y: V) -> V:
    """Complex numbers are ordered by their real parts, and then by the imaginary ones."""
    return x < y


@elementwise(ALL, np.less_equal, result=bool_, differentiable=False)
def less_equal(x: V, y: V) -> V:
    return x <= y


@elementwise(INTEGERS | BOOL, np.bitwise_and, differentiable=False)
def bitwise_and(x: V, y: V) -> V:
    return x & y


@elementwise(INTEGERS | BOOL, np.bitwise_or, differentiable=False)
def bitwise_or(x: V, y: V) -> V:
    return x | y


@elementwise(INTEGERS | BOOL, np.bitwise_xor, differentiable=False)
def bitwise_xor(x: V, y: V) -> V:
    return x ^ y


@elementwise(INTEGERS | BOOL, np.invert, differentiable=False)
def bitwise_not(x: V) -> V:
    return ~x
