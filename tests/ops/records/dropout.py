import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.core.tensor import from_array
from sampan._engine.ops import dropout as ops
from sampan._engine.ops.random import uniform

KEY = Fixed((2,), 1 << 40)


def kept(x, key, p, axes):
    shape = tuple(extent if axis in axes else 1 for axis, extent in enumerate(x.shape))
    return uniform(from_array(key), shape=shape, dtype=dt.float32)._data >= p


def dropout(x, key, p, axes, upscale):
    mask = kept(x, key, p, axes)
    return np.where(mask, x / (1 - float(p)) if upscale else x, 0), mask


def alpha_dropout(x, key, p, axes):
    floor = -1.0507009873554805 * 1.6732632423543772
    scale = (1 - p + floor**2 * p * (1 - p)) ** -0.5
    return scale * np.where(kept(x, key, p, axes), x, floor) - scale * floor * p


P = Numbers((), 0.2, 0.6, constant=True)
WIDE = (dt.float32, dt.float64)

CASES = [
    OpCase(
        ops.dropout,
        [
            Call((3, 7), KEY, P, axes=(0, 1), upscale=True),
            Call((129, 515), KEY, P, axes=(0, 1), upscale=False),
            Call((3, 19, 5), KEY, P, axes=(0, 1), upscale=True),
        ],
        WIDE,
        oracle=dropout,
    ),
    OpCase(ops.alpha_dropout, [Call((3, 7), KEY, P, axes=(0, 1))], WIDE, oracle=alpha_dropout),
]
