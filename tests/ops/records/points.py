import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import points as ops

ERROR = {"call": "gather", "error": "out_of_range"}
FORMULAS = {"assign": lambda _, new: new, "add": np.add, "multiply": np.multiply, "max": np.maximum, "min": np.minimum}


def put_one_by_one(table, ids, rows, combine):
    table, rows = table.copy(), np.broadcast_to(rows, ids.shape + table.shape[1:])
    for place in np.ndindex(ids.shape):
        table[ids[place]] = FORMULAS[combine](table[ids[place]], rows[place])
    return table


def spread_out(rows, mask):
    result = np.zeros(mask.shape + rows.shape[1:], rows.dtype)
    result[mask] = rows
    return result


PICKS = np.array([[True, False, True], [False, False, True]])
CASES = [
    OpCase(
        ops.wrap_index,
        [Call(Fixed((3, 7), 5, low=-5), np.array(5), **ERROR)],
        (dt.int64,),
        lambda x, extent, **_: x % extent,
        rejects=[
            (Call(np.array([0, bad]), np.array(5), **ERROR), IndexError, f"gather: index {bad}") for bad in (5, -6)
        ],
    ),
    OpCase(
        ops.row_numbers,
        [Call(Numbers((4, 5, 2), constant=True), Fixed((3, 1), 4, low=-4), Fixed((7,), 5, dt.int32), **ERROR)],
        (dt.float32,),
        lambda like, *indices, **_: np.ravel_multi_index(indices, like.shape[:2], "wrap"),
        rejects=[(Call((4, 5), np.array([1]), np.array([5]), **ERROR), IndexError, "index 5 .* extent 5")],
    ),
    OpCase(
        ops.put_rows,
        [
            *[Call((4, 3), Fixed((2, 3), 4), (2, 3, 3), combine=combine) for combine in FORMULAS],
            Call((4, 3), Fixed((5,), 4), (3,), combine="assign"),
            Call((9,), Fixed((40,), 9), (40,), combine="add"),
            Call((70, 130), Fixed((300,), 70, dt.int32), (300, 130), combine="add"),
        ],
        (dt.float32, dt.float64, dt.int32),
        put_one_by_one,
        generated=False,  # the gradient of an assignment finds repeated ids on NumPy
        rejects=[(Call((4, 3), Fixed((5,), 4), (2, 3), combine="add"), ValueError, "broadcast")],
    ),
    OpCase(
        ops.masked,
        [Call((2, 3, 4), PICKS), Call((2, 3), PICKS), Call((2, 3, 0), PICKS), Call((2, 3), PICKS & False)],
        oracle=lambda x, mask: x[mask],
        generated=False,
    ),
    OpCase(ops.unmasked, [Call((3, 4), PICKS), Call((3,), PICKS)], oracle=spread_out, generated=False),
    OpCase(
        ops.is_last,
        [Call(Fixed((9,), 4)), Call(Fixed((300,), 40))],
        (dt.int64,),
        lambda ids: np.array([id_ not in ids[at + 1 :] for at, id_ in enumerate(ids)]),
        generated=False,
    ),
]
