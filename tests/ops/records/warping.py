import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import warping


def affine_grid(theta, extents, align_corners):
    y, x = np.meshgrid(*[np.linspace(-1, 1, extent) for extent in extents], indexing="ij")
    return np.einsum("hwk,nik->nhwi", np.stack([x, y, np.ones_like(x)], -1), theta)


def grid_sample(x, grid, **_):
    """Every pixel contributes by a tent around it."""
    tents = [
        (1 - abs((grid[..., at, None] + 1) * (extent - 1) / 2 - np.arange(extent))).clip(0)
        for at, extent in ((1, x.shape[2]), (0, x.shape[3]))
    ]
    return np.einsum("ncij,nhwi,nhwj->nchw", x, *tents)


OPTIONS = {"mode": "bilinear", "padding": "zeros", "align_corners": True}
TABLE, TAPS, ROWS = (5, 3), (2, 4), (4, 3)
IDS, MANY = Fixed(TAPS, 6, low=-1), Fixed((4, 900), 51, low=-1)
CASES = [
    OpCase(warping.blend_rows, [Call(TABLE, IDS, TAPS), Call((50, 37), MANY, MANY.shape)], [dt.float32]),
    OpCase(warping.spread_rows, [Call(ROWS, IDS, TAPS, TABLE)], [dt.float32]),
    OpCase(warping.dot_rows, [Call(ROWS, TABLE, IDS)], [dt.float32]),
    OpCase(
        warping.affine_grid, [Call((2, 2, 3), extents=(3, 4), align_corners=True)], oracle=affine_grid, specials=False
    ),
    OpCase(
        warping.grid_sample,
        [Call((2, 3, 3, 4), Numbers((2, 2, 3, 2), -1.3, 1.3), **OPTIONS)],
        dtypes=[dt.float32],
        oracle=grid_sample,
        specials=False,
        rejects=[(Call((2, 3, 3, 4), (1, 2, 3, 2), **OPTIONS), ValueError, "needs a grid")],
    ),
]
