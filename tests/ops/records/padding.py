import numpy as np

from ops.case import Call, OpCase
from sampan._engine.ops import padding


def pad(x, widths, mode, value):
    options = {"constant_values": value} if mode == "constant" else {}
    grown = np.pad(x, np.maximum(widths, 0), {"replicate": "edge", "circular": "wrap"}.get(mode, mode), **options)
    return grown[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in widths)]


CASES = [
    OpCase(
        padding.pad,
        [
            Call((3, 4), widths=((1, 2), (3, 0)), mode="reflect", value=0.0),
            Call((5, 19), widths=((-1, 2), (3, -2)), mode="constant", value=1.5),
            Call((2, 3, 4), widths=((0, 0), (4, 1), (2, 2)), mode="replicate", value=0.0),
            Call((3, 4), widths=((3, 1), (0, 4)), mode="circular", value=0.0),
        ],
        oracle=pad,
    )
]
