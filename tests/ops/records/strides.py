import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import segments
from sampan._engine.ops import strides as ops

WINDOWS = {"axis": 1, "shape": (3, 3), "steps": (2, 1), "start": 0}
BACKWARDS = {"axis": 0, "shape": (2, 3), "steps": (0, -2), "start": 5}


def positions(shape, steps, start):
    return start + np.tensordot(steps, np.indices(shape), 1)


def added_back(x, like, axis, **placement):
    total = np.zeros(like.shape, x.dtype)
    np.add.at(total, (*[slice(None)] * axis, positions(**placement)), x)
    return total


def extremes(rows, ids, like, combine):
    return np.stack([getattr(rows[ids == at], combine)(0) if at in ids else 0 * rows[0] for at in range(len(like))])


CASES = [
    OpCase(
        ops.strided,
        [Call((2, 7, 2), **WINDOWS), Call((6,), **BACKWARDS)],
        (dt.float32, dt.float64, dt.bfloat16),
        lambda x, axis, **placement: x.take(positions(**placement), axis),
        generated=False,
        rejects=[(Call((5,), **BACKWARDS), ValueError, "from element 1 to 5")],
    ),
    OpCase(
        ops.unstrided,
        [Call((2, 3, 3, 2), Numbers((2, 7, 2), constant=True), **WINDOWS)],
        (dt.float32, dt.float64),
        added_back,
        specials=False,
    ),
    OpCase(
        segments.extreme_rows,
        [Call((7, 3), Fixed((7,), 4), Numbers((5, 3), constant=True), combine=combine) for combine in ("max", "min")],
        (dt.float32, dt.float64),
        extremes,
        rejects=[(Call((1, 3), np.array([5]), (5, 3), combine="max"), ValueError, "5 rows, but one is 5")],
    ),
]
