import numpy as np

from ops.case import Call, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import filling as ops
from sampan._engine.ops import matrices, strides

SOME = (dt.float32, dt.float64, dt.int16)
CASES = [
    OpCase(
        ops.fill,
        [Call((3, 1), shape=(2, 3, 7)), Call((), shape=(129, 515)), Call((), shape=(0, 3))],
        SOME,
        lambda x, shape: np.broadcast_to(x, shape),
    ),
    OpCase(
        ops.triangle,
        [Call((2, 3, 7), diagonal=1, lower=True), Call((19, 5), diagonal=-2, lower=False)],
        SOME,
        lambda x, diagonal, lower: (np.tril if lower else np.triu)(x, diagonal),
    ),
    OpCase(
        ops.split_copies,
        [Call((3, 7), sizes=(2, 0, 5), axis=1)],
        SOME,
        lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    ),
    OpCase(ops.unstack, [Call((7, 3), axis=1)], SOME, lambda x, axis: list(np.moveaxis(x, axis, 0))),
    OpCase(
        matrices.diagonal,
        [Call((2, 3, 7), offset=1), Call((5, 3), offset=-3), Call((2, 2), offset=4)],
        SOME,
        lambda x, offset: np.diagonal(x, offset, -2, -1),
        generated=False,
    ),
    OpCase(
        matrices.inverse,
        [Call((2, 3, 3))],
        (dt.float64, dt.complex128),
        specials=False,
        generated=False,
        slack=100,
        rejects=[(Call(np.zeros((2, 2))), ValueError, "singular"), (Call((2, 3)), ValueError, "square")],
    ),
    OpCase(strides.reinterpret, [Call((3, 7), dtype=dt.int32)], (dt.float32,), generated=False),
]
