import numpy as np

from ops.case import Call, Fixed, OpCase, mask
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import ordering as ops

WIDE = (dt.float32, dt.float64)


def ranked(x, count, descending):
    rows = [sorted(range(len(row)), key=row.__getitem__, reverse=descending)[:count] for row in x.tolist()]
    return np.array(rows)


def last_of_commonest(x):
    rows = [(row, max(sorted(row), key=row.count)) for row in x.tolist()]
    return np.array([[len(row) - 1 - row[::-1].index(value)] for row, value in rows])


def inserted(sequence, values, right):
    rows, values = (np.nan_to_num(each, nan=99) for each in (sequence[..., None, :], values[..., None]))
    return (rows <= values if right else rows < values).sum(-1)


GAPPY = np.array([[1, np.nan, 1, 0, np.nan], [2, 5, 2, -1, 2]])
CASES = [
    OpCase(
        ops.ranking,
        [
            Call((3, 7), count=None, descending=False),
            Call(Fixed((3, 40), 4), count=None, descending=True),
            Call((5, 1000), count=3, descending=True),
            Call(Fixed((3, 700), 9, dt.float32, -9), count=None, descending=True),
            Call(Fixed((3, 700), 9, dt.int32, -9), count=None, descending=False),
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
    OpCase(
        ops.cumsum,
        [
            Call((3, 7), axis=1, reverse=False),
            Call((4, 2), axis=0, reverse=True),
            Call((3, 19, 1030), axis=1, reverse=False),
        ],
    ),
    OpCase(
        ops.place_of_rank,
        [Call((3, 7), rank=2), Call(Fixed((3, 40), 4), rank=17), Call(GAPPY, rank=1), Call(GAPPY, rank=4)],
        WIDE,
        lambda x, rank: np.argsort(x, kind="stable")[:, rank, None],
        generated=False,
        rejects=[(Call((3,), rank=3), ValueError, "at least 4")],
    ),
    OpCase(ops.place_of_mode, [Call((3, 7)), Call(Fixed((9, 12), 4))], WIDE, last_of_commonest, generated=False),
    OpCase(
        ops.searchsorted,
        [
            Call(sequence, values, right=right)
            for sequence, values in [
                (np.sort(GAPPY), GAPPY),
                (np.sort(GAPPY), np.tile(GAPPY, 7)),
                (GAPPY[:, :0], GAPPY),
                (np.arange(3.0), GAPPY),
            ]
            for right in (False, True)
        ],
        (dt.float64,),
        inserted,
        specials=False,
        generated=False,
        rejects=[(Call((2, 3), (3, 3), right=False), RuntimeError, "must be a vector")],
    ),
    OpCase(
        ops.isin,
        [Call(Fixed((3, 7), 9, dt.float64), Fixed((4,), 9, dt.float64)), Call(GAPPY, np.tile(GAPPY[0], 9))],
        (dt.float64,),
        lambda x, members: (x[..., None] == members).any(-1),
        specials=False,
        generated=False,
    ),
]
