import numpy as np

from ops.case import Call, Fixed, OpCase, mask
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import ordering as ops

WIDE = (dt.float32, dt.float64)


def ranked(x, count, descending):
    rows = [sorted(range(len(row)), key=row.__getitem__, reverse=descending)[:count] for row in x.tolist()]
    return np.array(rows)


CASES = [
    OpCase(
        ops.ranking,
        [
            Call((3, 7), count=None, descending=False),
            Call(Fixed((3, 40), 4), count=None, descending=True),
            Call((5, 1000), count=3, descending=True),
            Call((5, 1000), count=3, descending=False),
            Call(Fixed((5, 1000), 50), count=3, descending=True),
        ],
        (*WIDE, dt.bfloat16, dt.int32),
        ranked,
        generated=False,
        rejects=[(Call((3,), count=4, descending=True), ValueError, "k must be")],
    ),
    OpCase(ops.nonzero, [Call(mask(3, 7)), Call((0, 2))], WIDE, lambda x: np.stack(x.nonzero(), 1), generated=False),
    OpCase(
        ops.progression,
        [Call(*map(np.array, (1.0, 3.2, 0.5))), Call(*map(np.array, (5, 0, -2)))],
        (dt.float64,),
        specials=False,
        generated=False,
        rejects=[(Call(*map(np.array, (1, 3, 0))), ValueError, "step must not")],
    ),
    OpCase(ops.cumsum, [Call((3, 7), axis=1, reverse=False), Call((4, 2), axis=0, reverse=True)], generated=False),
    OpCase(
        ops.cumprod,
        [Call((3, 5), axis=1), Call((2, 3), axis=0), Call((1,), axis=0)],
        WIDE,
        lambda x, axis: np.cumprod(x, axis),
    ),
]
