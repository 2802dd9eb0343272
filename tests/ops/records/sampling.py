"""The laws that these draws follow are tested in tests/tensor/test_random_laws.py."""

import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import sampling as ops

KEY = np.array([-12345, 7])
OPTIONS = {"dtypes": (dt.float32, dt.float64, dt.bfloat16), "specials": False, "generated": False}
POSITIVE, NEGATIVE = Numbers((3, 7), 0.1, 0.9), Numbers((3,), -2, -1)

CASES = [
    OpCase(ops.permutation, [Call(KEY, count=9)], [dt.int64]),
    OpCase(ops.poisson, [Call(KEY, POSITIVE)], rejects=[(Call(KEY, NEGATIVE), ValueError, "negative")], **OPTIONS),
    OpCase(
        ops.standard_gamma, [Call(KEY, POSITIVE)], rejects=[(Call(KEY, NEGATIVE), ValueError, "negative")], **OPTIONS
    ),
    OpCase(
        ops.binomial,
        [Call(KEY, Fixed((7,), 50), POSITIVE)],
        rejects=[(Call(KEY, Fixed((3,), 5), NEGATIVE), ValueError, "probability")],
        **OPTIONS,
    ),
]
