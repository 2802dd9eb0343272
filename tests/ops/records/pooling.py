import numpy as np

from ops.case import Call, OpCase
from sampan._engine.ops import pooling
from sampan._engine.ops.pooling import Adaptive, Sliding

X, WINDOW, Y = (2, 3, 5, 4), Sliding((3, 2), (2, 1), ((1, 1), (0, 1))), (2, 3, 3, 4)
MASK = pooling.max_pool.evaluate(np.random.default_rng(0).random(X), window=WINDOW)[1]
CALLS = [
    Call(X, window=WINDOW),
    Call((9, 43, 21, 19), window=Sliding((2, 2), (2, 2), ((0, 0), (0, 0)))),
    Call((2, 9, 12), window=Sliding((3,), (2,), ((1, 1),), ceil_mode=True, exclusive=False)),
    Call((1, 17, 4, 5, 3), window=Sliding((2, 3, 2), (1, 2, 2), "same")),
    Call((2, 8, 7, 3), window=Adaptive((3, 5))),
    Call((0, 3, 4, 4), window=Adaptive((None, 2))),
]
REJECTS = [
    (Call((1, 1, 2, 2), window=Sliding((5, 5), (1, 1), ((0, 0), (0, 0)))), ValueError, "does not fit"),
    (Call((1, 2, 2), window=WINDOW), ValueError, "must be 4-D"),
]

CASES = [
    OpCase(pooling.max_pool, CALLS, rejects=REJECTS),
    OpCase(pooling.avg_pool, CALLS, rejects=REJECTS),
    OpCase(pooling.max_pool_scatter, [Call(Y, MASK, X, window=WINDOW)]),
    OpCase(pooling.max_pool_gather, [Call(X, MASK, window=WINDOW)]),
    OpCase(pooling.avg_pool_spread, [Call(Y, X, window=WINDOW)]),
]
