import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import scans as ops

WIDE = (dt.float32, dt.float64)


def carried(x, links, axis, reverse):
    totals, links = np.moveaxis(x, axis, 0).copy(), np.moveaxis(links, axis, 0)
    for at in range(1, len(totals))[:: -1 if reverse else 1]:
        source, target = (at, at - 1) if reverse else (at - 1, at)
        totals[target] += links[at] * totals[source]
    return np.moveaxis(totals, 0, axis)


def leaders(x, axis, largest):
    best = max if largest else min

    def line(values):
        return [best(range(end, -1, -1), key=values.__getitem__) for end in range(len(values))]

    return np.apply_along_axis(line, axis, x)


CASES = [
    OpCase(
        ops.carried_sum,
        [
            Call(shape, Numbers(shape, -1, 1), axis=axis, reverse=reverse)
            for shape, axis, reverse in [((3, 7), 1, True), ((22,), 0, False), ((5, 300), 0, True), ((1,), 0, False)]
        ],
        (*WIDE, dt.complex128),
        carried,
        generated=False,
    ),
    OpCase(
        ops.cumprod,
        [Call((3, 5), axis=1), Call((3, 300), axis=0), Call((1,), axis=0)],
        (*WIDE, dt.complex128),
        lambda x, axis: np.cumprod(x, axis),
        generated=False,  # its gradient has no kernel
    ),
    OpCase(
        ops.logcumsumexp,
        [Call((3, 5), axis=1), Call(Numbers((6, 2), -900, 900), axis=0)],
        WIDE,
        lambda x, axis: np.logaddexp.accumulate(x, axis),
        generated=False,
    ),
    OpCase(
        ops.leaders,
        [Call((3, 7), axis=1, largest=True), Call(Fixed((4, 1100), 3), axis=0, largest=False)],
        WIDE,
        leaders,
    ),
]
