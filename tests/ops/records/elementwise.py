import math

import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase, binary, mask, unary
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import arithmetic, basic, complex, logic, transcendental

BITS = dt.INTEGERS | dt.BOOL
CLASH = (Call((2, 3), (4,)), ValueError, r"\[2, 3\] and \[4\] cannot be broadcast")
MIXED = (Call((3,), Fixed((3,))), ValueError, "float32 and int64")
BY_ZERO = (Call(np.arange(40), np.arange(40) - 37), ValueError, "division by zero")
EDGES = Call(np.array([-(2**63), -7, 7, -7, 7, 0]), np.array([-1, 2, -2, -2, 2, 5]))
LIMIT = {"call": "lookup", "what": "id"}

CASES = [
    OpCase(arithmetic.add, binary(), dt.ALL, rejects=[CLASH, MIXED]),
    OpCase(arithmetic.subtract, binary(), dt.NUMBERS),
    OpCase(arithmetic.multiply, binary(), dt.ALL),
    OpCase(arithmetic.divide, binary(0.5, 2), dt.INEXACT),
    OpCase(arithmetic.negative, unary(), dt.NUMBERS),
    OpCase(arithmetic.abs_, unary(), dt.REALS),
    OpCase(arithmetic.sign, unary(), dt.REALS),
    OpCase(arithmetic.maximum, binary(), dt.REALS | dt.BOOL),
    OpCase(arithmetic.minimum, binary(), dt.REALS | dt.BOOL),
    *[OpCase(op, unary()) for op in (arithmetic.floor, arithmetic.ceil, arithmetic.trunc, arithmetic.round_)],
    *[
        OpCase(
            op,
            [Call((3, 7), Numbers((7,), 0.3, 2)), Call((99, 200), Numbers((), -2, -1)), EDGES],
            dt.REALS,
            rejects=[BY_ZERO],
        )
        for op in (arithmetic.floor_divide, arithmetic.remainder)
    ],
    OpCase(arithmetic.power, [*binary(0.3, 2), Call(Fixed((50,), 4, low=-3), Fixed((50,), 9, low=-3))], dt.NUMBERS),
    OpCase(
        arithmetic.pow_,
        [Call(Numbers((3, 11), 0.5, 2), exponent=exponent) for exponent in (2, 0, 1, 3, 4, -1, -2, 0.5, -0.5, 2.7)],
        dt.NUMBERS,
        oracle=lambda x, exponent: x**exponent,
    ),
    OpCase(transcendental.sqrt, unary(0.1), dt.INEXACT),
    OpCase(transcendental.exp, unary(), dt.INEXACT, rejects=[(Call(Fixed((2,))), RuntimeError, "int64 is not supp")]),
    OpCase(transcendental.expm1, unary(), dt.INEXACT),
    OpCase(transcendental.log, unary(0.1), dt.INEXACT),
    OpCase(transcendental.log1p, unary(-0.9), dt.INEXACT),
    OpCase(transcendental.tanh, unary(), dt.INEXACT),
    OpCase(transcendental.sigmoid, unary(), oracle=lambda x: 1 / (1 + np.exp(-x))),
    OpCase(transcendental.erf, unary(), oracle=np.vectorize(math.erf, otypes=[float])),
    OpCase(transcendental.sin, unary(), dt.INEXACT),
    OpCase(transcendental.cos, unary(), dt.INEXACT),
    OpCase(complex.conj, unary(), dt.COMPLEX, generated=False),
    *[OpCase(op, binary(), dt.ALL) for op in (logic.equal, logic.not_equal)],
    *[OpCase(op, binary(), dt.REALS | dt.BOOL) for op in (logic.less_than, logic.less_equal)],
    *[OpCase(op, binary(), BITS) for op in (logic.bitwise_and, logic.bitwise_or, logic.bitwise_xor)],
    OpCase(logic.bitwise_not, unary(), BITS),
    OpCase(
        basic.expect,
        [Call(np.arange(11), np.arange(11))],
        [dt.int64],
        rejects=[(Call(np.array(True), np.array(False)), RuntimeError, "another branch")],
    ),
    OpCase(basic.copy, unary(), dt.ALL),
    OpCase(basic.stop_gradient, unary(), oracle=lambda x: x),
    OpCase(basic.arranged, [Call((2, 3, 5), order=(2, 0, 1)), Call((3, 70, 9, 11), order=(0, 2, 3, 1))]),
    OpCase(basic.cast, [Call(Numbers((3, 7), 0, 9), dtype=dt.float64), Call((300, 99), dtype=dt.float32)], dt.ALL),
    *[
        OpCase(basic.cast, [Call(Numbers((3, 7), 0, 9), dtype=dt.named(to))], dt.ALL, order=0, specials=False)
        for to in ("bool", "uint8", "int64", "float16", "bfloat16")
    ],
    OpCase(basic.cast_like, [Call((3, 7), np.zeros(2))], oracle=lambda x, like: x.astype(like.dtype)),
    OpCase(basic.select, [Call(mask(3, 7), (3, 7), (7,)), Call(mask(130, 1), (), (130, 257))], dt.ALL),
    OpCase(
        basic.constant,
        [Call(value=-1.5, dtype=dt.float32), Call(value=2**40, dtype=dt.int64)],
        [dt.float32],
        oracle=lambda value, dtype: value,
    ),
    OpCase(basic.scalar_like, [Call((2,), value=3)], dt.REALS, oracle=lambda like, value: value),
    OpCase(
        basic.iota,
        [
            Call(shape=(3, 19), steps=(100, 2), dtype=dt.int64),
            Call(shape=(200, 1, 99), steps=(1, 5, 0), dtype=dt.int32),
        ],
        [dt.int64],
        oracle=lambda shape, steps, dtype: np.tensordot(steps, np.indices(shape), 1),
    ),
    OpCase(
        basic.positions,
        [Call((2, 11, 3), axis=1, dtype=dt.int32)],
        oracle=lambda *_, **__: np.arange(11)[None, :, None],
    ),
    OpCase(
        basic.in_range,
        [Call(Fixed((3, 7), 5, low=1), np.array(5), **LIMIT)],
        [dt.int64],
        rejects=[
            (Call(np.array([0] * 20 + [bad]), np.array(5), **LIMIT), ValueError, f"lookup.*less than 5.*{bad}")
            for bad in (5, -1)
        ],
    ),
]
