import math

import numpy as np

from ops.case import Call, Numbers, OpCase, unary
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import special as ops

WIDE = (dt.float32, dt.float64)


def scipy(name, *operands):
    from scipy import special  # slow to import, and most tests that load the records do not need it

    return getattr(special, name)(*operands)


def spanning(low, high, constant=False):
    return Numbers((3, 7), low, high, constant)


CASES = [
    OpCase(ops.lgamma, unary(0.1, 9)[:1], WIDE, np.vectorize(math.lgamma)),
    OpCase(
        ops.polygamma,
        [Call(spanning(0.2, 20), n=0), Call(spanning(-2.9, -2.1), n=0), Call(spanning(-2.9, -2.1), n=1)],
        WIDE,
        lambda x, n: scipy("polygamma", n, x),
    ),
    OpCase(
        ops.bessel,
        [Call(spanning(-30, 30), order=1, scaled=True), Call(spanning(-4, 4), order=0, scaled=False)],
        WIDE,
        lambda x, order, scaled: scipy("ive" if scaled else "iv", order, x),
    ),
    OpCase(ops.erfinv, [Call(spanning(-0.99, 0.99))], WIDE, lambda x: scipy("erfinv", x)),
    OpCase(
        ops.incomplete_gamma,
        [
            Call(spanning(0.1, 9, True), spanning(0.1, 9), upper=True),
            Call(spanning(2e5, 2.01e5, True), spanning(2e5, 2.01e5, True), upper=True),
        ],
        WIDE,
        lambda a, x, upper: scipy("gammaincc" if upper else "gammainc", a, x),
        specials=False,
        slack=5,
    ),
]
