import math

import numpy as np

from ops.case import Call, Numbers, OpCase, binary
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import checks
from sampan._engine.ops import pairwise as ops

WIDE = (dt.float32, dt.float64)
WORDS = {"call": "draw", "problem": "it must hold.", "error": "invalid_argument"}


def shifted(x, y, kind):
    bits = 8 * x.itemsize

    def one(value, count):
        count = count if 0 <= count < bits else bits
        return value << count if kind == "left" else (value if kind == "arithmetic" else value % 2**bits) >> count

    results = [one(*pair) % 2**bits for pair in zip(x.ravel().tolist(), y.ravel().tolist())]
    return np.array(results, f"u{x.itemsize}").view(x.dtype).reshape(x.shape)


CASES = [
    OpCase(ops.copysign, binary()[:1], WIDE, lambda x, y: np.abs(x) * np.sign(y)),
    OpCase(ops.nextafter, binary()[:1], WIDE, np.vectorize(math.nextafter)),
    OpCase(ops.hypot, binary()[:2], WIDE, lambda x, y: np.sqrt(x * x + y * y)),
    OpCase(ops.logaddexp, binary()[:2], WIDE, np.logaddexp),
    OpCase(
        ops.shift,
        [
            Call(Numbers((5, 9), -9, 9), Numbers((5, 9), -1, 23), kind=kind)
            for kind in ("arithmetic", "logical", "left")
        ],
        (dt.int64, dt.int8, dt.uint8),
        shifted,
    ),
    OpCase(
        ops.gcd,
        [*binary(-20, 20)[:1], Call(np.array([-(2**63), 0, 0]), np.array([-1, 0, -7]))],
        (dt.int64, dt.uint8),
        lambda x, y: np.vectorize(math.gcd)(x.astype(object), y.astype(object)),
    ),
    OpCase(
        checks.ensure,
        [Call((3, 7), np.ones(7, bool), **WORDS)],
        WIDE,
        lambda x, ok, **_: x,
        rejects=[(Call((3, 7), np.arange(7) != 5, **WORDS), ValueError, "draw: it must hold")],
    ),
]
