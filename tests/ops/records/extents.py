import numpy as np

from ops.case import Call, Numbers, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import extents

CASES = [
    OpCase(
        extents.shape_of,
        [Call((3, 7)), Call((0,))],
        dtypes=[dt.float32],
        oracle=lambda like: np.array(like.shape, np.int64),
        order=0,
        generated=False,
    ),
    OpCase(
        extents.fill_like,
        [Call((3, 1), Numbers((2, 3, 7), constant=True)), Call((), Numbers((5,), constant=True))],
        oracle=lambda x, like: np.broadcast_to(x, like.shape),
    ),
]
