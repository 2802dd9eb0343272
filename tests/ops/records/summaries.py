import numpy as np

from ops.case import Call, Numbers, OpCase, mask
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import summaries as ops

WIDE = (dt.float32, dt.float64)


def calls(spec=tuple, **attrs):
    forms = [((3, 7), (1,), False), ((5, 3, 19), (0, 2), True), ((), (), False)]
    return [Call(spec(shape), axes=axes, keepdim=keepdim, **attrs) for shape, axes, keepdim in forms]


def reducing(function):
    return lambda x, axes, keepdim: function(x, axis=axes, keepdims=keepdim)


def searches(function):
    forms = [((3, 7), 1, False, dt.int64), ((67, 1031), 1, True, dt.int32), ((9, 35), 0, False, dt.int64)]
    searched = [Call(shape, axis=axis, keepdim=keepdim, dtype=dtype) for shape, axis, keepdim, dtype in forms]
    return searched, (*WIDE, dt.int8), lambda x, axis, keepdim, dtype: function(x, axis, keepdims=keepdim)


FLAGS = [*calls(lambda shape: mask(*shape)), Call((0, 3), axes=(0,), keepdim=False)]
CASES = [
    OpCase(ops.max_, calls(), (*WIDE, dt.int32), reducing(np.max)),
    OpCase(ops.min_, calls(), WIDE, reducing(np.min)),
    OpCase(ops.argmax, *searches(np.argmax)),
    OpCase(ops.argmin, *searches(np.argmin)),
    OpCase(ops.prod, calls(lambda shape: Numbers(shape, 0.7, 1.3))[::2], WIDE, reducing(np.prod)),
    OpCase(ops.any_, FLAGS, (dt.float32,), reducing(np.any)),
    OpCase(ops.all_, FLAGS, (dt.float32,), reducing(np.all)),
    OpCase(
        ops.variance,
        calls(correction=1.0)[:2],
        WIDE,
        lambda x, axes, keepdim, correction: np.var(x, axes, ddof=1, keepdims=keepdim),
    ),
    OpCase(ops.logsumexp, calls(), WIDE, reducing(lambda x, **how: np.log(np.exp(x).sum(**how)))),
    OpCase(
        ops.p_norm,
        [*calls(p=2.0)[:2], calls(p=3.0)[0]],
        WIDE,
        lambda x, p, axes, keepdim: (abs(x) ** p).sum(axes, keepdims=keepdim) ** (1 / p),
    ),
]
