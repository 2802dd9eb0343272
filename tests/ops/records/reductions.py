import numpy as np

from ops.case import Call, Numbers, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import products, reductions

LAYOUTS = [
    ((3, 11), (1,)),
    ((3, 5, 7), (0, 2)),
    ((1100, 37), (0,)),
    ((40, 1030), (0,)),
    ((3, 70001), (1,)),
    ((90, 6, 9, 11), (0, 2, 3)),
    ((4, 1, 3), (1,)),
    ((), ()),
]


def calls(low=-2, high=2, **attrs):
    return [Call(Numbers(shape, low, high), axes=axes, **attrs) for shape, axes in LAYOUTS]


def others(x, axes):
    return np.prod(x, axes, keepdims=True) / x


EMPTY = Call((0, 3), axes=(0,))

CASES = [
    OpCase(
        reductions.reduce_sum, [*calls(0.1), EMPTY], dt.NUMBERS, rejects=[(Call((2,), axes=(1,)), ValueError, "axes")]
    ),
    OpCase(
        reductions.reduce_prod, [*calls(0.9, 1.1)[:2], Call(Numbers((600, 3), 0.9, 1.1), axes=(0,)), EMPTY], dt.NUMBERS
    ),
    *[
        OpCase(op, calls(), dt.REALS | dt.BOOL, rejects=[(EMPTY, ValueError, "no element")])
        for op in (reductions.reduce_max, reductions.reduce_min)
    ],
    OpCase(
        reductions.product_of_others,
        [Call((2, 4), axes=(1,)), Call((2, 2, 3), axes=(0, 2))],
        [dt.float32, dt.float64],
        oracle=others,
    ),
    OpCase(reductions.count, [Call((3, 5, 7), axes=(0, 2))], oracle=lambda like, axes: 21),
    OpCase(reductions.sum_, calls(0.1, keepdim=False), oracle=lambda x, axes, keepdim: x.sum(axes)),
    OpCase(
        reductions.mean,
        [*calls(keepdim=True), Call((2, 3), axes=(0, 1), keepdim=False)],
        oracle=lambda x, axes, keepdim: x.mean(axes, keepdims=keepdim),
    ),
    OpCase(
        reductions.sum_like,
        [Call((2, 3, 5), Numbers((3, 1), constant=True))],
        oracle=lambda x, like: x.sum((0, 2))[:, None],
    ),
    OpCase(products.as_rows, [Call((2, 3, 4))], oracle=lambda x: x.reshape(6, 4)),
    OpCase(
        products.matmul,
        [
            Call((2, 7, 5), (5, 19), (19,)),
            Call((1, 1), (1, 1), None),
            Call((3, 1, 4, 9), (2, 9, 8), None),
            Call((131, 333), (333, 541), (541,)),
            Call((3, 400), (400, 48), None),
            Call((13, 2501), (2501, 70), (70,)),
            Call((500, 20), (20, 1), None),
            Call((4, 0), (0, 3), (3,)),
            Call((0, 4), (4, 3), None),
        ],
        dt.INEXACT | dt.INDICES,
        oracle=lambda x, y, bias: x @ y + (0 if bias is None else bias),
        rejects=[
            (Call((2, 3), (5, 3), None), ValueError, r"\[2, 3\] and y is \[5, 3\]"),
            (Call((2, 3), (3, 4), (3,)), ValueError, "bias"),
        ],
    ),
]
