import numpy as np

from ops.case import Call, OpCase
from sampan._engine.ops import resampling
from sampan._engine.ops.resampling import Resizing

HOW = Resizing("linear", (5, 3), None)
CALLS = [
    Call((2, 3, 3, 4), how=HOW),
    Call((3, 43, 21, 19), how=Resizing("nearest", None, (2.0, 1.5))),
    Call((1, 9, 9, 7), how=Resizing("cubic", (4, 3), None, antialias=True)),
    Call((1, 2, 3, 2, 4), how=Resizing("linear", (4, 3, 9), None, align_corners=True)),
    Call((0, 3, 4), how=Resizing("linear", (2,), None)),
]


def stretch(x, sizes, **_):
    grid = np.linspace(0, x.shape[2] - 1, sizes[0])
    return np.apply_along_axis(lambda row: np.interp(grid, np.arange(len(row)), row), 2, x)


ALIGNED = {"mode": "linear", "scales": None, "align_corners": True, "align_mode": 0, "antialias": False}
CASES = [
    OpCase(
        resampling.resample,
        CALLS,
        rejects=[(Call((1, 1, 2, 2), how=Resizing("linear", None, (0.1, 1.0))), ValueError, "cannot be resized")],
    ),
    OpCase(resampling.resample_back, [Call((2, 3, 5, 3), (2, 3, 3, 4), how=HOW)]),
    OpCase(resampling.interpolate, [Call((2, 3, 4), sizes=(6,), **ALIGNED)], oracle=stretch, specials=False),
]
